import sys

from torchtam.cli import main

sys.exit(main())
