"""Turning an Arrow column of any type into a block of numbers."""

from itertools import chain
from typing import Any
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from torchtam.data.arrow import all_match, factorize, from_strings, null_where, to_numpy
from torchtam.data.block import ArrowColumn, Block, Origin
from torchtam.data.kinds import FEW_VALUES, is_named_as_identifier, rarely_repeats
from torchtam.data.limits import MAX_LEVELS
from torchtam.data.numerals import read_numbers, strays
from torchtam.data.table import Kind, Name

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d?[- ]{_MONTH}[- ]\d+"
_DATE_OR_TIME = rf"(?:{_DAY}|{_MONTH} \d\d?, \d{{4}})(?:[T ,].*)?|\d\d?:\d\d:\d\d.*"


def column_block(column: ArrowColumn, override: Kind | None, observed: int = 0) -> Block:
    """If the cells are only the distinct ones of a column, `observed` is how many it has in all."""
    name, cells, unordered_as = column
    if pa.types.is_dictionary(cells.type):
        is_listed = cells.type.ordered or unordered_as
        cells, listings = _decoded(cells)
        if override != "continuous":
            return _labelled(name, *factorize(cells), "categories")._replace(
                order=_common_order(listings) if is_listed else None,
                declared=list(dict.fromkeys(chain.from_iterable(listings))),
                unordered_as=unordered_as,
            )
    kind = cells.type
    if pa.types.is_nested(kind):
        raise ValueError(f"column {name!r} holds lists or records: give each variable a column of its own")
    if pa.types.is_duration(kind):
        return _numeric(name, pc.cast(cells, pa.int64()), "numbers")
    if pa.types.is_temporal(kind):
        if override == "categorical":
            block = _labelled(name, *factorize(pc.cast(cells, pa.large_string())), "text")
            return block._replace(order=block.labels.to_pylist())  # ISO dates sort as text
        ticks = pc.cast(cells, pa.int32() if kind.bit_width == 32 else pa.int64())
        return _numeric(name, pc.cast(ticks, pa.float64(), safe=False), "dates")
    if pa.types.is_boolean(kind):
        return _numeric(name, pc.cast(cells, pa.uint8()), "booleans")
    if pa.types.is_integer(kind) or pa.types.is_float32(kind):
        return _numeric(name, cells, "numbers")
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return _numeric(name, pc.cast(cells, pa.float64()), "numbers")
    return _text(name, _spelled(cells), override, observed or len(cells) - cells.null_count)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _decoded(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[list[Any]]]:
    """Categories as plain numbers, booleans or text, which can be sorted and saved, and each batch's list."""
    kind = cells.type.value_type
    plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    labels = [c.dictionary if plain else _spelled(c.dictionary) for c in cells.chunks]
    chunks = [own.take(chunk.indices) for own, chunk in zip(labels, cells.chunks, strict=True)]
    listings = [own.drop_null().to_pylist() for own in labels]
    return pa.chunked_array(chunks, kind if plain else pa.large_string()), listings


def _common_order(orders: list[list[Any]]) -> list[Any] | None:
    """Each batch has its own categories. They make one scale if the longest holds the others in order."""
    longest = max(orders, key=len, default=[])

    def fits(order: list[Any]) -> bool:
        rest = iter(longest)
        return all(label in rest for label in order)

    return longest if all(map(fits, orders)) else None


def _spelled(cells: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray | pa.Array:
    """The cells as text. Bytes, intervals and the like are spelled as Python prints them."""
    if _is_text(cells.type):
        return pc.cast(cells, pa.large_string())
    return null_where(pc.is_null(cells), from_strings(list(map(str, cells.to_pylist()))))


def _numeric(name: Name, cells: pa.ChunkedArray, origin: Origin) -> Block:
    return Block([name], to_numpy(cells)[:, None], origin)


def _text(name: Name, cells: pa.ChunkedArray, override: Kind | None, observed: int) -> Block:
    indices, labels = factorize(cells)
    labels = pc.utf8_trim_whitespace(labels)
    labels = null_where(pc.match_like(labels, ""), labels)
    if override == "categorical" or (override is None and len(labels) <= 2):
        return _labelled(name, indices, labels, "text")
    if readings := read_numbers(labels):
        # Measurements that a stray "n/a" turned into text, not whole numbers that serve as labels.
        numbers = next(iter(readings.values()))
        measured = len(labels) > FEW_VALUES and pa.types.is_floating(numbers.type)
        if override or measured or rarely_repeats(observed, len(labels)):
            return _numeric(name, pc.take(numbers, indices), "numbers")
    elif all_match(labels, _DATE_OR_TIME) and override is None:
        return _labelled(name, indices, labels, "dates")
    elif len(labels) > FEW_VALUES and not is_named_as_identifier(name):
        _refuse_spoilt_numbers(name, labels)
    return _labelled(name, indices, labels, "text")


def _refuse_spoilt_numbers(name: Name, labels: pa.Array) -> None:
    """Taken for text, a column of measurements with a typing error would silently lose its edges."""
    others, n_numbers = strays(labels)
    if n_numbers > FEW_VALUES and 0 < len(others) <= max(n_numbers // 20, 2):
        raise ValueError(
            f"column {name!r} holds numbers, but also {others[0].as_py()[:60]!r}:"
            " correct such cells, name them with --missing, or make the column categorical"
        )
    if len(others) == 0:
        point, comma = (labels.filter(pc.match_substring_regex(labels, rf"^-?\d*[{m}]\d\d?$")) for m in ".,")
        if len(point) and len(comma):
            raise ValueError(
                f"column {name!r} mixes decimal marks, as in {point[0].as_py()!r} and {comma[0].as_py()!r}:"
                " use one of them, or make the column categorical"
            )


def _labelled(name: Name, indices: pa.ChunkedArray, labels: pa.Array, origin: Origin) -> Block:
    """Merges equal labels and sorts them, so that the codes do not depend on the order of the rows."""
    if len(labels) <= MAX_LEVELS:
        if _is_text(labels.type) and not pc.all(pc.string_is_ascii(labels), min_count=0).as_py():
            # A no-break space, or an accent stored apart from its letter, looks the same on screen.
            spaced = pc.replace_substring_regex(labels, r"\p{Zs}", " ").to_pylist()
            composed = from_strings([normalize("NFC", label or "") for label in spaced])
            labels = null_where(pc.is_null(labels), composed)
        merged = pc.unique(pc.drop_null(labels)).sort()
        indices, labels = pc.take(pc.index_in(labels, value_set=merged), indices), merged
    return Block([name], to_numpy(indices)[:, None], origin, labels)
