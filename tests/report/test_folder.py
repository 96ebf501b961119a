import csv
import errno
import io
import os
from dataclasses import replace

import pytest
import torch
from made_up_structures import odd_structure, structure_over

import torchtam
from torchtam.api.folder import write_folder
from torchtam.api.structure import Bootstrap
from torchtam.atomic import write_atomically
from torchtam.report.folder import STRUCTURE_FILES, check_folder
from torchtam.report.spreadsheet import csv_text


def test_a_run_replaces_an_earlier_run_and_leaves_other_files(tmp_path):
    out = tmp_path / "new" / "folder"
    frequency = torch.tensor([[0, 0.7, 0], [0.2, 0, 0.6], [0, 0, 0]])
    structure = structure_over("abc", ["ab"], bootstrap=Bootstrap(10, frequency, frequency > 0.5))
    write_folder(odd_structure(), out)
    (out / "mine.txt").write_text("kept")
    write_folder(structure, out)
    assert {path.name for path in out.iterdir()} == {*STRUCTURE_FILES, "mine.txt"}
    assert (out / "edges.csv").read_text().splitlines()[1:] == ["a,b,0.5,data,,,0.9,0.7"]
    assert "the graph lacks" in (out / "report.html").read_text()
    write_folder(replace(structure, edge_table=()), out)
    assert torchtam.load(out).edges == []


@pytest.mark.parametrize("name", STRUCTURE_FILES)
def test_a_file_that_is_not_ours_stops_every_write(tmp_path, name):
    (tmp_path / name).write_text("source,target\nx,y\n")
    with pytest.raises(ValueError, match=f"{name} is not a result"):
        write_folder(odd_structure(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["source,target\nx,y\n"]


def test_the_input_is_never_replaced_even_under_another_name(tmp_path):
    write_folder(odd_structure(), tmp_path)
    (tmp_path / "link.csv").symlink_to(tmp_path / "edges.csv")
    with pytest.raises(ValueError, match="is the input"):
        check_folder(tmp_path, input_path=tmp_path / "link.csv")


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "data.csv").touch()
    with pytest.raises(ValueError, match="is not a folder"):
        check_folder(tmp_path / "data.csv" / "out", input_path=None)


def test_a_spreadsheet_sees_no_formula():
    cells = ["=1+1", "+a", "-a", "@a", " =a", "a;=b", "a-b", 'a,"b"', -1.5, None]
    _, row = csv.reader(io.StringIO(csv_text(["header"], [cells])))
    assert row == ["'=1+1", "'+a", "'-a", "'@a", "' =a", "a;'=b", "a-b", 'a,"b"', "-1.5", ""]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError("no space left")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("n_that_fit", range(3))
def test_a_disk_that_fills_leaves_the_whole_old_folder_and_names_the_file(tmp_path, monkeypatch, n_that_fit):
    def fsync(_descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    write_folder(structure_over("ab", []), tmp_path)
    before, room = {path: path.read_bytes() for path in tmp_path.iterdir()}, iter(range(n_that_fit))
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=["edges.csv", "structure.json", "report.html"][n_that_fit]):
        write_folder(structure_over("ab", ["ab"]), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_replaced_file_stays_private(tmp_path):
    (tmp_path / "file").touch(mode=0o600)
    write_atomically(tmp_path / "file", b"new")
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600
