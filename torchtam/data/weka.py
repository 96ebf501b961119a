"""Reading Weka's ARFF files with liac-arff, whose syntax is stricter than Weka's."""

import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import arff
import pyarrow as pa

from torchtam.data.labelled import BYTES_PER_CELL, build_arrow_table, check_fits
from torchtam.data.limits import check_memory
from torchtam.data.text import Text, allow_long_fields
from torchtam.data.value_labels import build_categorical_column, build_plain_column

WEIGHT_COLUMN = "instance_weight"

_QUOTED = r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_COMMENT = re.compile(rf"""{_QUOTED}|(?<![^\s}}'"])%.*""")
_SEPARATOR = re.compile(rf"{_QUOTED}|\s*,\s*|\s+")
_INSTANCE_WEIGHT = re.compile(r"[,\s]\s*\{\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*\}$")
_ATTRIBUTE = re.compile(r"""@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\w*)(.*)""", re.IGNORECASE)
_TYPES = {
    "date": "string",
    "integer": "numeric",
    "real": "numeric",
}  # liac-arff truncates an integer's fraction


@allow_long_fields()
def read_arff(path: Path, encoding: str | None) -> pa.Table:
    """Read the table in `path`. Unequal instance weights become a last column, WEIGHT_COLUMN."""
    text = Text(path, encoding)
    check_memory(text.n_bytes * BYTES_PER_CELL // 4, "reading the file")
    with text.open() as file:
        lines = _NormalizedLines(file)
        try:
            content = arff.load(lines, return_type=arff.DENSE_GEN)
            check_fits(text.n_lines, len(content["attributes"]))  # a sparse row is short
            column_cells = list(zip(*content["data"], strict=True))
        except arff.ArffException as error:
            # Its own str() has no line for a row, and fails on a row that holds a %.
            raise ValueError(error.message.replace("%d", str(lines.line_number), 1).strip()) from error
    if not column_cells:
        raise ValueError("the file has a header but no rows")
    columns = [
        build_categorical_column(name, cells, {level: level for level in kind}, "categories")
        if isinstance(kind, list)
        else build_plain_column(name, cells)
        for (name, kind), cells in zip(content["attributes"], column_cells, strict=True)
    ]
    if len(set(lines.weights)) > 1:
        columns.append(build_plain_column(WEIGHT_COLUMN, lines.weights))
        warnings.warn(
            f"{path}: the instance weights are read as the column {WEIGHT_COLUMN!r};"
            " they apply only if weights= (--weights) names it",
            stacklevel=2,
        )
    return build_arrow_table(columns)


class _NormalizedLines:
    """Iterates over `lines` in liac-arff's syntax, and collects each row's instance weight in `weights`."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._lines = lines
        self.line_number = 0
        self.weights: list[float] = []

    def __iter__(self) -> Iterator[str]:
        is_data = False
        for line in self._lines:
            self.line_number += 1
            line = (_COMMENT.sub(r"\1", line) if "%" in line else line).strip()
            if line and is_data:
                yield self._normalize_row(line)
            else:
                is_data = is_data or line.lower().startswith("@data")
                yield _normalize_declaration(line)

    def _normalize_row(self, row: str) -> str:
        weight = _INSTANCE_WEIGHT.search(row) if row.endswith("}") else None
        self.weights.append(float(weight[1]) if weight else 1.0)
        row = row[: weight.start()].rstrip() if weight else row
        return row if row.startswith("{") else _separate_with_commas(row)


def _normalize_declaration(line: str) -> str:
    if not (attribute := _ATTRIBUTE.match(line)):
        return " ".join(line.split(None, 1))
    name, kind, levels = attribute.groups()
    if not kind and levels.startswith("{") and levels.endswith("}"):
        levels = "{" + _separate_with_commas(levels[1:-1].strip()) + "}"
    return f"@attribute {name} {_TYPES.get(kind.lower(), kind) or levels}"


def _separate_with_commas(values: str) -> str:
    """Weka also accepts tabs and spaces between values."""
    return (
        _SEPARATOR.sub(lambda match: match[1] or ",", values) if " " in values or "\t" in values else values
    )
