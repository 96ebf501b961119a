"""The keywords of `torchtam.File` as flags, for every command that reads a table."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchtam.data.file_options import File

FILE_FLAGS = ("sep", "header", "decimal", "sheet", "missing", "encoding")
FORMATS = "CSV, TSV, Parquet, xlsx, Stata, SPSS, SAS, ARFF or .npy"


def add_file_flags(parser: Any) -> None:
    add = parser.add_argument_group("reading FILE (default: found from the file)").add_argument
    add("--sep", metavar="CHAR", help="the character between cells, or tab, or space for any run of blanks")
    add("--header", metavar="ROW", type=row, help="the row of column names, counted from 1, or none")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by its name or counted from 1")
    add("--missing", metavar="CELL", nargs="+", action="extend", help="further spellings of a missing cell")
    add("--encoding", metavar="CODEC", help="the text encoding, such as utf-8, cp1252, cp932 or gb18030")


def stated_file(arguments: argparse.Namespace) -> "File":
    """FILE, with the flags that were given."""
    from torchtam.data.file_options import File

    return File(arguments.file, **{flag: getattr(arguments, flag, None) for flag in FILE_FLAGS})


def row(text: str) -> int:
    """argparse names this function when it refuses a value."""
    return False if text.lower() == "none" else int(text)
