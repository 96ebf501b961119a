"""Putting the levels of an encoded categorical column in the order of its scale."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import torch

from torchtam.data.block import Encoded
from torchtam.data.names import spelling
from torchtam.data.table import Column

NO_AND_YES = {("n", "y"), ("no", "yes"), ("f", "t"), ("false", "true")}
"""The pairs of text levels whose order needs no declaration."""


def as_ordinal(
    encoded: Encoded, stated: Sequence[Any] | None, own: Sequence[Any] | None, reason: str
) -> Encoded:
    """The order is the one that the user stated, or else that of the column's type, or else by value."""
    column, row = encoded
    order = own if stated is None else stated
    ranks = _values(column) if order is None else _places(column, order, may_repeat=stated is None)
    rising = sorted(range(len(ranks)), key=ranks.__getitem__)
    codes = row if isinstance(row, torch.Tensor) else torch.from_numpy(row)
    # A missing cell keeps the last code. In place, since the encoders' rows often share one array.
    renumbered = codes.new_tensor([*rising, len(rising)]).argsort().to(codes.dtype)
    codes.copy_(renumbered[codes.int()])
    levels = tuple(column.levels[code] for code in rising)
    return Encoded(replace(column, reason=reason, levels=levels, ordered=True), row)


def _values(column: Column) -> Sequence[Any]:
    name, levels = column.name, column.levels
    if not isinstance(levels[0], str):
        return levels
    from torchtam.data.arrow import from_strings
    from torchtam.data.numerals import read_numbers

    for numbers in read_numbers(from_strings(levels)).values():
        if not numbers.null_count:
            return numbers.to_pylist()
    if tuple(sorted(map(str.lower, levels))) not in NO_AND_YES:
        raise ValueError(
            f"column {name!r} holds text such as {levels[0][:60]!r}, which has no order: list its levels from"
            f" lowest to highest, with ordinal={{{name!r}: [LEVEL, ...]}} or --levels {name!r} LEVEL..."
        )
    return list(map(str.lower, levels))


def _places(column: Column, order: Sequence[Any], *, may_repeat: bool) -> list[int]:
    numeric = not isinstance(column.levels[0], str)
    keys = [level_key(level, numeric) for level in order]
    counts = Counter(keys)
    if not may_repeat and (repeated := [order[i] for i, key in enumerate(keys) if counts[key] > 1]):
        raise ValueError(f"the order of column {column.name!r} repeats the level {repeated[0]!r}")
    places = {key: place for place, key in enumerate(keys)}
    if absent := [level for level in column.levels if level_key(level, numeric) not in places]:
        raise ValueError(f"the order of column {column.name!r} lacks {absent[0]!r}, which is in the data")
    return [places[level_key(level, numeric)] for level in column.levels]


def level_key(level: Any, numeric: bool) -> str | float:
    """What the spellings of a level share. A command line gives numbers and booleans as text."""
    text = spelling(level)
    if numeric:
        with suppress(ValueError):
            number = float({"false": "0", "true": "1"}.get(text.lower(), text))
            return number if number.is_integer() else f"{number:.6g}"  # float32 rounds a level such as 0.1
    with suppress(ValueError):
        return str(datetime.fromisoformat(text))
    return text
