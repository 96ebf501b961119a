import csv
import logging
import shlex

import pytest
from joblib.externals.loky import get_reusable_executor

from torchtam.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs `torchtam` in an empty folder and gives its exit status."""
    monkeypatch.chdir(tmp_path)
    get_reusable_executor().shutdown()  # joblib's workers would stay in an earlier test's folder
    root = logging.getLogger()
    monkeypatch.setattr(root, "handlers", [])  # Hydra installs its own
    level = root.level
    yield lambda line: main(shlex.split(line))
    root.setLevel(level)


@pytest.fixture
def reported(command, tmp_path):
    """The rows of results.csv for the folder `sweep`."""

    def rows():
        assert command("report sweep") == 0
        with (tmp_path / "sweep" / "results.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return rows
