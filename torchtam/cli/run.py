"""`torchtam run`: an experiment or a sweep, through Hydra."""

import argparse
from typing import Any


def add_command(subparsers: Any) -> None:
    # With no character that starts an option, every argument reaches Hydra, --help too.
    parser = subparsers.add_parser(
        "run", help="run an experiment or, with -m, a Hydra sweep", add_help=False, prefix_chars="\0"
    )
    parser.add_argument("overrides", nargs="*")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from torchtam.experiments.launch import launch

    launch(arguments.overrides)
