"""Giving types to a file's columns of text.

Some spellings can be read in two ways: 1,234 is a fraction or a thousand, and NA or * is a missing cell or a
level. A file keeps to one convention, so the columns that leave no doubt decide for the others.
"""

import re
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from torchtam.data.arrow import all_match, factorize, from_numpy, from_strings, null_where, to_numpy, try_cast
from torchtam.data.file_options import File
from torchtam.data.kinds import FEW_VALUES, MIN_REPEATS
from torchtam.data.numerals import MISSING, NUMBER_TYPES, may_be_thousands, read_numbers

_ONE_MARK = (["."], [","])
# As spreadsheets (27:32:33), pandas (1 days 03:32:33) and Python (1 day, 3:32:33) write it.
_DURATION = (
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
)
_WORD_TYPES = [pa.bool_(), *(pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))]


class _Parsed(NamedTuple):
    numbers: dict[str, pa.Array]
    """Under each decimal mark that fits, or under "" for whole numbers. Empty for words."""
    indices: pa.ChunkedArray | None = None
    """Into `numbers` and `text`, which then hold each distinct spelling once."""
    text: pa.Array = None


def type_columns(
    names: Sequence[str],
    columns: Iterable[pa.ChunkedArray],
    stated: File,
    ignored: Container[str],
    usual_mark: str | None,
) -> list[pa.ChunkedArray]:
    """`usual_mark` is the decimal mark to assume if no column shows one, or None to refuse a guess."""
    parsed = [_parse(column, stated.missing_spellings) for column in columns]
    shown = {name: min(c.numbers) for name, c in zip(names, parsed, strict=True) if [*c.numbers] in _ONE_MARK}
    # An ignored column may settle the decimal mark, but never contradicts the others.
    marks = {mark for name, mark in shown.items() if name not in ignored} or set(shown.values())
    mark = stated.decimal or (marks.pop() if len(marks) == 1 else usual_mark)
    holes = set().union(*map(_holes, parsed))
    typed = []
    for name, (numbers, indices, text) in zip(names, parsed, strict=True):
        if len(numbers) == 2 and mark is None and name not in ignored:
            _refuse_doubtful_number(name, text)
        cells = numbers.get(mark or ".", next(iter(numbers.values()))) if numbers else _words(text, holes)
        typed.append(cells if indices is None else pc.take(cells, indices))
    return typed


def _parse(column: pa.ChunkedArray, missing: Sequence[str]) -> _Parsed:
    if (plain := try_cast(column, *NUMBER_TYPES)) is not None:
        is_whole = pa.types.is_integer(plain.type)
        if is_whole or not may_be_thousands(column):
            return _Parsed({"" if is_whole else ".": plain})
    indices, text = factorize(column)
    text = pc.utf8_trim_whitespace(pc.utf8_rtrim(text, "\0"))  # fixed-width exports pad with NUL
    text = null_where(pc.is_in(text, value_set=from_strings(missing)), text) if missing else text
    return _Parsed({} if _none_is_a_level(text, len(column)) else read_numbers(text), indices, text)


def _holes(column: _Parsed) -> set[str]:
    """The spellings that this column proves to be missing cells. "None" may be an answer elsewhere."""
    if column.indices is None:
        return set()
    if not column.numbers:
        is_shown = pc.any(pc.match_like(column.text, "NA")).as_py() and not _are_abbreviations(column.text)
        return {"NA"} if is_shown else set()
    unread = column.text.filter(pc.is_null(next(iter(column.numbers.values())))).drop_null()
    return {spelling for spelling in unread.to_pylist() if spelling.lower() not in ("none", "nil")}


def _words(text: pa.Array, holes: set[str]) -> pa.Array:
    spellings = MISSING if "NA" in holes else MISSING.replace("|NA|", "|")
    if holes - {"NA"}:
        wider = "|".join([spellings, *map(re.escape, holes)])
        # Beside other signs, as in + and - or * and **, a sign is a level.
        signs = text.filter(pc.match_substring_regex(text, r"^[[:punct:]\x{2010}-\x{2212}]+$"))
        spellings = wider if all_match(signs, wider) else spellings
    words = null_where(pc.match_substring_regex(text, f"^(?:{spellings})$"), text)
    if (seconds := _parse_durations(words)) is not None:
        return seconds
    typed = try_cast(words, *_WORD_TYPES)
    return pc.cast(words, pa.large_string()) if typed is None else typed


def _parse_durations(text: pa.Array) -> pa.Array | None:
    """Return `text` in seconds if it holds only durations, of which at least one is no time of day."""
    if not all_match(text, _DURATION) or text.null_count == len(text):
        return None
    fields = pc.extract_regex(text, f"^{_DURATION}$").flatten()
    days, hours, minutes, seconds = (
        to_numpy(pc.cast(pc.utf8_lpad(field, 1, "0"), pa.float64())) for field in fields
    )
    total_seconds = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if not (pc.any(pc.match_substring(text, "day")).as_py() or (total_seconds > 24 * 3600).any()):
        return None
    return null_where(pc.is_null(text), from_numpy(total_seconds))


def _none_is_a_level(text: pa.Array, n_rows: int) -> bool:
    """None, 1 and 2 are answers to a question, but None among measurements is a hole."""
    few = len(text) <= min(FEW_VALUES, n_rows // MIN_REPEATS)
    return few and pc.any(pc.match_like(text, "none", ignore_case=True)).as_py()


def _refuse_doubtful_number(name: str, text: pa.Array) -> None:
    """1,234 beside 987, where the decimal mark changes more than the column's unit."""
    numbers = text.filter(pc.match_substring_regex(text, "[1-9]"))
    marked = numbers.filter(pc.match_substring_regex(numbers, r"\d[.,]\d"))
    if 0 < len(marked) < len(numbers):
        raise ValueError(
            f"in column {name!r}, {marked[0].as_py()!r} could have a decimal mark or a thousands separator:"
            " give the decimal mark with --decimal"
        )


def _are_abbreviations(text: pa.Array) -> bool:
    words = text.filter(pc.invert(pc.match_substring_regex(text, f"^(?:{MISSING})$")))
    answers = pc.match_substring_regex(words, "^(?:YES|NO|ON|OFF|LOW|HIGH|TRUE|FALSE)$")
    return len(words) > 0 and all_match(words, "[A-Z]{2,5}") and not pc.any(answers).as_py()
