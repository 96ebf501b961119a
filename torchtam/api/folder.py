"""A Structure as the folder that `torchtam learn --out` writes."""

from pathlib import Path

from torchtam.api.saving import to_json
from torchtam.api.structure import Structure
from torchtam.atomic import FilePath
from torchtam.report.folder import STRUCTURE_FILES, write_files
from torchtam.report.spreadsheet import csv_text
from torchtam.report.structure_page import structure_page
from torchtam.report.tables import edge_rows


def write_folder(structure: Structure, out: FilePath, *, input_path: FilePath | None = None) -> None:
    """Write edges.csv, structure.json and report.html."""
    contents = {
        "edges.csv": csv_text(*edge_rows(structure)),
        "structure.json": to_json(structure),
        "report.html": structure_page(structure, Path(input_path).name if input_path else None),
    }
    write_files(out, contents, input_path=input_path, openings=STRUCTURE_FILES)
