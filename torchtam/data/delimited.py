"""Reading CSV, TSV and their kin. CleverCSV settles a doubtful separator, and Arrow parses."""

import csv
import io
import re
from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from statistics import multimode

import pyarrow as pa
import pyarrow.csv

from torchtam.data.file_options import File
from torchtam.data.layout import HEAD_ROWS, Fields, Layout, build_table, find_layout
from torchtam.data.limits import check_memory, check_size
from torchtam.data.text import Text, allow_long_fields

_SEPARATORS = "\t;,| "
_SAMPLE_ROWS, _SAMPLE_WIDTH = 30, 400
_HEAD_CHARACTERS = 1 << 19
_BLOCK_BYTES = 1 << 24
_BLANK = "\x1a\x00 \t\r\n"
_ALIGNED_NUMBERS = re.compile(r"(?:^|\s)[-+.]*\d[\d.]*  +[-+.]*\d")


def read_delimited(path: Path, stated: File, ignored: Container[str]) -> pa.Table:
    names, columns, separator = read_cells(path, partial(find_layout, stated=stated), stated)
    if not columns:
        raise ValueError("the file has a header but no rows")
    return build_table(names, columns, stated, ignored, usual_mark="." if separator in ", " else None)


@allow_long_fields()
def read_cells(
    path: Path, layout_of: Callable[[Sequence[Fields], int], Layout], stated: File
) -> tuple[list[str], list[pa.ChunkedArray], str]:
    """The headings, the columns as text or none if there is no row, and the separator."""
    text, above = Text(path, stated.codec), (stated.header or 1) - 1
    with text.open("replace") as file:
        lines = [*islice(file, above + 20), *file.readlines(_HEAD_CHARACTERS)]
    lines[:above] = ["\n" for _ in lines[:above]]
    lines = _truncate_outside_quotes(lines, above + HEAD_ROWS)
    if not any(line.strip(_BLANK + _SEPARATORS + '"') for line in lines):
        raise ValueError(
            f"--header {above + 1} is past the end of the file" if above else "the file is empty"
        )
    separator = stated.separator or _separator(lines)
    reader = csv.reader(_tidy(lines, separator), delimiter=separator, skipinitialspace=True)
    head, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    widths = [len(row) for row in head if any(map(str.strip, row))]
    width = max(multimode(widths[len(widths) // 3 :]), default=1)
    check_size(text.n_lines - 1, width)
    check_memory(2 * text.n_bytes + 5 * text.n_lines * width, "reading the file")
    names, first_row = layout_of(head, width)
    if first_row == len(head):
        return names, [], separator

    skipped = ends[first_row - 1] if first_row else 0
    if separator == " " or any(f'{separator} "' in line for line in lines):
        columns = _parse(_without_padding(text, separator, skipped), "utf-8", separator, skipped, width)
    else:
        columns = _parse(text.stream(), text.encoding, separator, skipped, width)
    for last in columns[-1][-1:].to_pylist():  # an open quote swallows the rest of the file into one cell
        if last and last.count("\n") > 1 and all(separator in line for line in last.splitlines()[1:]):
            raise ValueError(f"the quote before {last[:60]!r} is never closed")
    return names, columns, separator


def _truncate_outside_quotes(lines: list[str], line_count: int) -> list[str]:
    """Return the first `line_count` lines, and any more that complete a quoted cell."""
    quote_counts = enumerate(accumulate(line.count('"') for line in lines), 1)
    return lines[
        : next((end for end, count in quote_counts if end >= line_count and count % 2 == 0), line_count)
    ]


def _separator(lines: list[str]) -> str:
    if declared := re.fullmatch(r'"?sep=(.)"?[\r\n]+', lines[0]):
        return declared[1]
    # Quoted text is left out, since the sample may end inside it.
    unquoted = re.sub(r'"[^"]*"', "text", "".join(lines)).splitlines()
    rows = [row[:_SAMPLE_WIDTH].strip(" ") for row in unquoted if row.strip(_BLANK + _SEPARATORS)]
    rows = [row for row in rows if not row.startswith("# ")][:_SAMPLE_ROWS] or [""]
    common = [c for c in _SEPARATORS if 2 * sum(c in row for row in rows) > len(rows)]
    if common == [" "]:  # or a single column, whose labels hold spaces
        return " " if " " in rows[0] or any(map(str.isdigit, rows[-1])) else ","
    if common == ["\t", " "] and 2 * sum(bool(_ALIGNED_NUMBERS.search(row)) for row in rows) > len(rows):
        return " "
    candidates = [c for c in common if c != " "] or [","]
    if len(candidates) == 1:
        return candidates[0]
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(rows), delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def _tidy(lines: Iterable[str], separator: str) -> Iterable[str]:
    """Blanks that align columns are not cells, and a comment's # stays with its first word."""
    aligned = (re.sub(r'^# +([^ "]+)', r'"# \1"', re.sub(r"\s", " ", line.strip())) + "\n" for line in lines)
    return aligned if separator == " " else lines


def _without_padding(text: Text, separator: str, skipped: int) -> pa.NativeFile:
    """The rows without spaces after separators, which Arrow would take for cells or for their start."""
    content = io.StringIO()
    with text.open() as file:
        content.writelines("\n" for _ in islice(file, skipped))
        rows = csv.reader(_tidy(file, separator), delimiter=separator, skipinitialspace=True)
        csv.writer(content, delimiter=separator).writerows(r for r in rows if not (r and r[0][:2] == "# "))
    return pa.BufferReader(content.getvalue().encode())


def _parse(
    file: pa.NativeFile, encoding: str, separator: str, skipped: int, width: int
) -> list[pa.ChunkedArray]:
    """Every cell as text. Blank rows, comments and the notes below the table are left out."""
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.startswith("#") or not row.text.strip(_BLANK + separator):
            return "skip"
        ragged.append(row)
        may_be_a_note = row.actual_columns == 1 and "\n" not in row.text and len(ragged) < HEAD_ROWS
        return "skip" if may_be_a_note else "error"

    names = list(map(str, range(width)))
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=_BLOCK_BYTES, skip_rows=skipped, column_names=names, encoding=encoding
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        table = pyarrow.csv.read_csv(file, reading, parsing, as_text)
        if not ragged or ragged[0].number > skipped + table.num_rows:
            return table.columns
    except pa.ArrowInvalid:
        if not ragged:
            raise
    row = ragged[0]
    raise ValueError(
        f"row {row.number} has {row.actual_columns} cells where the others have {width}: {row.text[:60]!r};"
        f" correct it, or give --sep if cells are not separated by {separator!r}, or --header"
    )
