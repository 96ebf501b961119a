"""Reading Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Container, Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from torchtam.data.arrow import factorize, from_strings, null_where
from torchtam.data.file_options import File
from torchtam.data.layout import HEAD_ROWS, build_table, find_layout
from torchtam.data.limits import check_memory, check_size
from torchtam.data.names import spelling

_SCIENTIFIC = r"^-?\d\.\d{17}e[-+]\d+$"
_ISO_DURATION = re.compile(r"PT(\d+)H(\d\d)M(\d\d(?:\.\d+)?)S")
_ODF_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

MergedRange = tuple[int, int, int]
"""The first row, the last row and the first column of merged cells, as indices from cell A1."""


def read_workbook(path: Path, stated: File, ignored: Container[str]) -> pa.Table:
    is_ods = False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_memory(4 * sum(member.file_size for member in archive.infolist()), "reading the workbook")
            is_ods = "content.xml" in archive.namelist()
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
            load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=not is_ods)
            if stated.sheet is None:
                sheet = _choose_data_sheet([*map(load_sheet, _list_visible_sheets(workbook))])
            else:
                sheet = load_sheet(_resolve_sheet_name(workbook, stated.sheet))
    except CalamineError as error:
        raise ValueError(f"not a workbook that can be read ({error})") from error
    check_size(sheet.height, sheet.width)
    check_memory(64 * sheet.height * sheet.width, "reading the workbook")
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)  # --header counts the blank rows above too
    merged = (
        _read_ods_merged_ranges(path, sheet.name)
        if is_ods
        else ((first, last, column) for (first, column), (last, _) in sheet.merged_cell_ranges)
    )
    head = [[""]] * top + [list(map(_format_label, row)) for row in rows[: HEAD_ROWS + (stated.header or 0)]]
    names, first_row = find_layout(head, sheet.width, stated)
    first_row -= top
    # A value is only repeated downwards: cells merged across columns are titles, group names and notes.
    for first, last, column in ((first - top, last - top, column - left) for first, last, column in merged):
        if not (0 <= first < len(rows) and 0 <= column < sheet.width):
            continue
        if first >= first_row:
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column] if any(cell != "" for cell in row) else ""
        elif last == first_row - 1:  # a name that spans a header of several rows
            names[column] = names[column] or spelling(_format_label(rows[first][column]))
    columns = [from_strings([_format_value(row[j]) for row in rows[first_row:]]) for j in range(sheet.width)]
    blanked = [pa.chunked_array([null_where(pc.match_like(text, ""), text)]) for text in columns]
    table = build_table(names, blanked, stated, ignored, usual_mark=".")
    return pa.table([_shorten_numeric_levels(column) for column in table.columns], schema=table.schema)


def _resolve_sheet_name(workbook: CalamineWorkbook, stated: str | int) -> str:
    names = workbook.sheet_names
    numbered = {str(number): name for number, name in enumerate(names, 1)}
    if (name := str(stated) if str(stated) in names else numbered.get(str(stated))) is None:
        raise ValueError(f"--sheet {stated!r} is none of the sheets {', '.join(map(repr, names))}")
    return name


def _list_visible_sheets(workbook: CalamineWorkbook) -> list[str]:
    return [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]


def _choose_data_sheet(sheets: list[CalamineSheet]) -> CalamineSheet:
    """Return the sheet with by far the most cells: the others hold notes and code books."""
    most = max((sheet.height * sheet.width for sheet in sheets), default=0)
    if most == 0:
        raise ValueError("the workbook is empty")
    large = [sheet for sheet in sheets if 2 * sheet.height * sheet.width >= most]
    if len(large) > 1:
        names = ", ".join(repr(sheet.name) for sheet in large)
        raise ValueError(f"the sheets {names} each hold a table: choose one with --sheet")
    return large[0]


def _read_ods_merged_ranges(path: Path, sheet_name: str) -> Iterator[MergedRange]:
    """Yield the ranges of an OpenDocument sheet that span rows, which calamine does not report."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if not re.search(rb"""number-rows-spanned=["'](?!1["'])""", content):
        return
    for sheet in ElementTree.fromstring(content).iter(f"{_ODF_TABLE}table"):
        row_index = 0
        for row in (
            sheet.iter(f"{_ODF_TABLE}table-row") if sheet.get(f"{_ODF_TABLE}name") == sheet_name else ()
        ):
            column_index = 0
            for cell in row:
                if (span := int(cell.get(f"{_ODF_TABLE}number-rows-spanned", 1))) > 1:
                    yield row_index, row_index + span - 1, column_index
                column_index += int(cell.get(f"{_ODF_TABLE}number-columns-repeated", 1))
            row_index += int(row.get(f"{_ODF_TABLE}number-rows-repeated", 1))


def _format_value(cell: Any) -> str:
    """Cells go through text, since one column may hold both numbers and numbers typed as text."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    elif isinstance(cell, str) and (duration := _ISO_DURATION.fullmatch(cell)):
        return ":".join(duration.groups())  # calamine leaves OpenDocument's times past 24 hours as text
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer():
        return str(int(cell))
    return f"{cell:.17e}"  # never mistaken for thousands, as 1.234 could be


def _format_label(cell: Any) -> str:
    """Format a name or a level, with a fraction to the 15 digits that a spreadsheet shows."""
    text = _format_value(cell)
    return f"{float(text):.15g}" if re.match(_SCIENTIFIC, text) else text


def _shorten_numeric_levels(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo the scientific notation of `_format_value` in a column that stays text."""
    if column.type != pa.large_string() or not pc.any(pc.match_substring_regex(column, _SCIENTIFIC)).as_py():
        return column
    indices, levels = factorize(column)
    return pc.take(from_strings([*map(_format_label, levels.to_pylist())]), indices)
