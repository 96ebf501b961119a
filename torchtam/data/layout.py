"""Finding the table in a sheet of text cells, among titles, units, totals and blank rows."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from functools import reduce
from itertools import dropwhile, pairwise
from math import inf
from string import ascii_uppercase
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from torchtam.data.cells import type_columns
from torchtam.data.file_options import File
from torchtam.data.names import spelling
from torchtam.data.numerals import looks_missing, looks_numeric

HEAD_ROWS = 200
"""The header must lie within this many rows of the top."""

_VOTING_COLUMNS = 64
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_NOTE = re.compile(r"\D\S*\s+\S")
_REMARK = re.compile(r"# ?\S+ ?[:=]+ ")

Fields = Sequence[str]


class Layout(NamedTuple):
    names: list[str]
    """Empty for a column without a name."""
    first_row: int
    """Where the data starts."""


def find_layout(head: Sequence[Fields], width: int, stated: File) -> Layout:
    """`head` holds a sheet's first rows, and `width` is the number of cells in a row of data."""
    header, holes, rows = stated.header, dict.fromkeys(stated.missing_spellings, "NA"), {}
    for i, row in enumerate(head):
        cells = [holes.get(cell, cell) for cell in map(str.strip, row)]
        if any(cells) and (i + 1 >= header if header else not _is_comment(cells, width)):
            rows[i] = (cells + [""] * width)[:width]
    if not rows or (header and header - 1 not in rows):
        raise ValueError(f"--header {header} is not a row of names" if header else "the file is empty")
    indices = list(rows)
    used = [j for j in range(width) if any(rows[i][j] for i in indices[len(rows) // 2 :])]

    def filled(i: int) -> int:
        return sum(bool(rows[i][j]) for j in used[1:])  # the corner above row labels is often blank

    def is_title(i: int) -> bool:  # or "Exported:", "today"
        return 2 * filled(i) < len(used) - 1 or (rows[i][0].endswith(":") and not all(rows[i][2:]))

    def follows_blank_row(i: int) -> bool:
        return i > 0 and not any(map(str.strip, head[i - 1]))

    indices = indices if header else list(dropwhile(is_title, indices)) or indices
    columns, first = _Columns([rows[i] for i in indices], used[:_VOTING_COLUMNS]), indices[0]
    if not (columns.is_header(rows[first]) if header is None else header):
        while first - 1 in rows and columns.votes(rows[first - 1])[1] == 0:
            first -= 1  # a sparse row of data, not a title
        if header is None and first - 1 in rows and 1 < len(head[first - 1]) < width:
            raise _too_few_names(head[first - 1], width)
        return Layout([str(j) if j in used else "" for j in range(width)], first)

    labels = [first]
    for above, i in pairwise(indices):
        is_label = filled(i) > filled(above) or columns.has_words_above_numbers(rows[i])
        like, unlike = columns.votes(rows[i])
        is_label = is_label or (header is None and unlike > 1 and follows_blank_row(i))
        if not is_label or like:  # units, or the names under a row of groups
            break
        labels.append(i)
    if header is None and not any(
        map(follows_blank_row, indices[len(labels) + 1 :][:1])
    ):  # not double-spaced
        # Text that a blank row separates from the table is a note, however many cells it fills.
        first = max(filter(follows_blank_row, labels), default=first)
        labels = [i for i in labels if i >= first]
    # Among comments, numpy's header is the last.
    best = first if header else max(labels, key=lambda i: (filled(i), i if rows[i][0][:1] == "#" else inf))
    names = list(map(spelling, rows[best]))
    if used and len(head[best]) <= used[-1]:
        # R writes no cell above its row names.
        if len(head[best]) < width - 1 or len({rows[i][0] for i in indices[1:]}) < len(indices) - 1:
            raise _too_few_names(head[best], width)
        names = ["", *names[:-1]]
    return Layout([names[0].removeprefix("# "), *names[1:]], labels[-1] + 1)


def _is_comment(row: Fields, width: int) -> bool:
    """A header may start with a # too, but it has a name for each column and no `key: value`."""
    fits = len(row) == width or (len(row) == width - 1 and row[0][:2] != "# ")  # rows may end in a separator
    return row[0][:1] == "#" and (not fits or bool(_REMARK.match(" ".join(row))))


def _too_few_names(header: Fields, width: int) -> ValueError:
    return ValueError(
        f"the header has {len(header)} names but the rows have {width} cells:"
        " name every column and put quotes around cells that hold the separator, or give --sep or --header"
    )


class _Columns:
    """Tells rows of labels from rows of data, by whether their cells resemble the rest of their columns."""

    def __init__(self, rows: Sequence[Fields], used: Sequence[int]) -> None:
        self.rows = rows
        self.numeric: list[int] = []
        self.repeating: dict[int, Counter[str]] = {}
        for j in used:
            cells = [row[j] for row in rows if not looks_missing(row[j])]
            later = cells[len(cells) // 2 :]
            if 2 * len([*filter(looks_numeric, later)]) > len(later):
                self.numeric.append(j)
            elif 2 * len(counts := Counter(cells)) <= len(cells) + 2:
                self.repeating[j] = counts

    def votes(self, row: Fields) -> tuple[int, int]:
        """How many cells belong in their columns, and how many do not."""
        belong = [bool(looks_numeric(row[j])) for j in self.numeric if not looks_missing(row[j])]
        belong += [counts[row[j]] > 1 for j, counts in self.repeating.items() if not looks_missing(row[j])]
        return sum(belong), len(belong) - sum(belong)

    def is_header(self, row: Fields) -> bool:
        like, unlike = self.votes(row)
        lettered = len(row) > 1 and list(row) == list(ascii_uppercase[: len(row)])
        return unlike >= like or lettered or self.has_words_above_numbers(row) or self._names_by_number(row)

    def has_words_above_numbers(self, row: Fields) -> bool:
        return any(not looks_missing(row[j]) and not looks_numeric(row[j]) for j in self.numeric)

    def _names_by_number(self, row: Fields) -> bool:
        """pandas' 0, 1, 2, ..., years or wavelengths: a rising row among others that do not rise."""
        numbers = self._rising(row)
        if len(numbers) < 2:
            return False
        others = [self._rising(other) for other in self.rows[1:]]
        counts_up = all(b == a + 1 for a, b in pairwise(numbers)) and numbers[0].is_integer()
        return numbers not in others if counts_up else len(numbers) > 5 and not any(others)

    def _rising(self, row: Fields) -> list[float]:
        try:
            numbers = [float(row[j].replace(",", ".")) for j in self.numeric if row[j]]
        except ValueError:
            return []
        return numbers if all(a < b for a, b in pairwise(numbers)) else []


def build_table(
    names: Fields,
    columns: list[pa.ChunkedArray],
    stated: File,
    ignored: Container[str],
    usual_mark: str | None,
) -> pa.Table:
    """The typed table in the text below the header. Empties `columns`, freeing each once typed."""
    n_rows = _count_rows_above_notes(columns)
    n_rows = _rows_above_total([column[:n_rows] for column in columns])
    handed_over = (columns.pop(0)[:n_rows] for _ in range(len(columns)))
    spelled = [name or f"Unnamed: {j}" for j, name in enumerate(names)]
    typed = type_columns(spelled, handed_over, stated, ignored, usual_mark)
    kept = [j for j, column in enumerate(typed) if names[j] or column.null_count < n_rows]
    table = pa.Table.from_arrays([typed[j] for j in kept], [spelled[j] for j in kept])
    if kept and all(column.null_count for column in table.columns):
        return table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
    return table


def _count_rows_above_notes(columns: Sequence[pa.ChunkedArray]) -> int:
    """Count the rows above any trailing ones that are blank, or hold only a note in their first cell."""
    row_count = len(columns[0])
    first, *others = [column for column in columns if column.null_count < row_count] or columns
    for index in reversed(range(max(row_count - HEAD_ROWS, 0), row_count) if others else ()):
        if any(column[index].is_valid for column in others):
            break
        note = first[index].as_py()
        if note and (not _NOTE.match(note) or pc.any(pc.match_substring(first[:index], note)).as_py()):
            break  # a number, an identifier or a level
        row_count = index
    return row_count


def _rows_above_total(columns: Sequence[pa.ChunkedArray]) -> int:
    n_rows = len(columns[0])
    top = max(n_rows - HEAD_ROWS, 0)
    for column in columns[:2]:
        labels = [(cell or "").strip() for cell in column[top:].to_pylist()]
        while labels and not labels[-1]:
            labels.pop()
        if labels and _TOTAL.fullmatch(labels[-1]):
            last = top + len(labels) - 1
            is_a_level = pc.any(pc.match_substring(column[:last], labels[-1])).as_py()
            if not is_a_level and not any(columns[-1][last + 1 :].to_pylist()):
                return last
    return n_rows
