"""Reading a file of edges. Its cells are names, so none is taken for a number, a hole or a total."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pyarrow as pa

from torchtam.data.file_options import File
from torchtam.data.files import TYPED, naming, read_table
from torchtam.data.layout import Fields, Layout

_HEADINGS = {"from": "source", "to": "target"}
# Where the list separator is a semicolon or a tab, a spreadsheet starts new cells inside ours.
FORMULA_START = r"(?:^|(?<=[;\t\r\n])){guard}(?=[\s\"]*[=+\-@])"
_GUARD = re.compile(FORMULA_START.format(guard="'"))


def read_edge_rows(path: str | PathLike[str]) -> list[dict[str, str]]:
    """Each row by its headings, among which are `source` and `target`."""
    file = Path(path).expanduser()
    table = read_table(file) if file.suffix.lower() in TYPED else None
    with naming(file):
        if table is None:
            from torchtam.data.delimited import read_cells

            names, columns, _ = read_cells(file, _layout, File(file, encoding=File.of(path).encoding))
        else:
            names, columns = _layout([table.column_names], 0).names, table.columns
        cells = zip(*(column.cast(pa.string()).fill_null("").to_pylist() for column in columns), strict=True)
        rows = [dict(zip(names, (_GUARD.sub("", cell) for cell in row), strict=False)) for row in cells]
        rows = [row for row in rows if (row["source"] + row["target"]).strip()]
        for row in rows:
            if not (row["source"].strip() and row["target"].strip()):
                raise ValueError(f"the edge of {row['source'] + row['target']!r} has only one end")
        return rows


def _layout(head: Sequence[Fields], width: int) -> Layout:
    for index, row in enumerate(head):
        names = [_HEADINGS.get(name := cell.strip().lower(), name) for cell in row]
        if {"source", "target"} <= set(names):
            return Layout(names, index + 1)
    raise ValueError("a file of edges needs the columns source and target")
