"""A run never overwrites an edited file in its output directory, and leaves no temporary file behind."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from made_up_structures import odd_structure, structure_over

import torchtam
from torchtam.api.folder import write_folder
from torchtam.atomic import write_atomically
from torchtam.cli import main
from torchtam.report.folder import check_folder

EDITS = {
    "reversed": ("edges.csv", b"a,b,", b"b,a,"),
    "deleted": ("edges.csv", rb"b,c,.*\n", b""),
    "appended": ("edges.csv", rb"\Z", b"a,c\r\n"),
    "direction": ("edges.csv", b",data,", b",prior,"),
    "json": ("structure.json", b'"target": "b"', b'"target": "c"'),
}


def replace_bytes(path, pattern, replacement):
    content, count = re.subn(pattern, replacement, path.read_bytes())
    assert count
    path.write_bytes(content)


def remove_checksums(directory):
    """Make the output that of a release that wrote none."""
    replace_bytes(directory / "report.html", rb"<!-- sha256 .*\n", b"")


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_file_is_not_overwritten(tmp_path, edit, has_checksums):
    write_folder(structure_over("abc", ["ab", "bc"]), tmp_path)
    if not has_checksums:
        remove_checksums(tmp_path)
    name, pattern, replacement = EDITS[edit]
    replace_bytes(tmp_path / name, pattern, replacement)
    expected = read_directory(tmp_path)
    with pytest.raises(ValueError, match=f"{name}.* has been edited"):
        write_folder(structure_over("abc", []), tmp_path)
    assert read_directory(tmp_path) == expected


def test_the_same_edit_in_both_files_is_not_overwritten(tmp_path):
    write_folder(structure_over("abc", ["ab"]), tmp_path)
    replace_bytes(tmp_path / "edges.csv", b"a,b,", b"a,c,")
    replace_bytes(tmp_path / "structure.json", *EDITS["json"][1:])
    with pytest.raises(ValueError, match="has been edited"):
        check_folder(tmp_path, input_path=None)


def test_unedited_output_without_checksums_is_replaced(tmp_path):
    for structure in (odd_structure(), structure_over([0, 1], [(0, 1)]), structure_over("ab", [])):
        write_folder(structure, tmp_path)
        assert torchtam.load(tmp_path).edges == structure.edges
        remove_checksums(tmp_path)


def test_the_command_refuses_before_it_reads_the_input(tmp_path, capsys):
    write_folder(structure_over("abc", ["ab"]), tmp_path)
    replace_bytes(tmp_path / "edges.csv", b"a,b,", b"b,a,")
    assert main(["learn", str(tmp_path / "absent.csv"), "--out", str(tmp_path)]) == 1
    assert "edges.csv has been edited" in capsys.readouterr().err


@pytest.mark.parametrize("has_checksums", [True, False])
def test_edited_dynamics_edges_are_not_overwritten(tmp_path, capsys, has_checksums):
    rain, noise = np.random.default_rng(0).normal(size=(2, 500))
    pd.DataFrame({"rain": rain, "river": np.roll(rain, 1) + noise}).to_csv(tmp_path / "t.csv", index=False)
    command = ["dynamics", str(tmp_path / "t.csv"), "--out", str(tmp_path / "out")]
    for _ in range(2):
        assert main(command) == 0
        if not has_checksums:
            remove_checksums(tmp_path / "out")
    replace_bytes(tmp_path / "out" / "edges.csv", b"rain,river", b"river,rain")
    assert main(command) == 1
    assert "has been edited" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL and flock")
def test_the_next_write_removes_the_temporary_files_of_a_killed_writer(tmp_path):
    code = (
        "import os, sys; from torchtam.atomic import write_atomically\n"
        "os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
        "write_atomically(sys.argv[1], 'lost')"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "first"]).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 1
    (tmp_path / ".other-program.tmp").touch()
    write_atomically(tmp_path / "second", "kept")
    assert read_directory(tmp_path) == {".other-program.tmp": b"", "second": b"kept"}


def test_a_write_leaves_the_temporary_file_of_a_running_writer(tmp_path, monkeypatch):
    def write_concurrently(_descriptor):
        monkeypatch.undo()
        write_atomically(tmp_path / "inner", "2")

    monkeypatch.setattr(os, "fsync", write_concurrently)
    write_atomically(tmp_path / "outer", "1")
    assert read_directory(tmp_path) == {"outer": b"1", "inner": b"2"}
