"""Numbers as people write them: 1,234.5 and 1.234,5, 12 %, $40, (7) and n/a."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from torchtam.data.arrow import all_match, null_where, try_cast

NUMBER_TYPES = (pa.int8(), pa.int64(), pa.float64())
MISSING = r"|NA|[Nn]/[Aa]|NaN|nan|NaT|NULL|<NA>|\\N|\?|#N/A|#(?:DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?"
"""How files spell a missing cell in any column."""
MISSING_NUMBER = (
    MISSING + "|(?i:none|null|nil|n[.]?[ad][.]?|nan|missing|unknown)|[-.*\N{EN DASH}\N{EM DASH}]+"
)
"""Among numbers these are missing too. Among words they are levels."""

_PLAIN_SPELLINGS = (
    (r"\x{2212}", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
    (r"^\+", ""),
    (r"\b[ '\x{2019}](\d{3})", r"\1"),
    (r"^(-?)(\p{Sc}) ?(.*)$", r"\1\3\2"),
)
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_INFINITY = "(?i:inf(?:inity)?)"
_DIGITS = rf"-?(?:[.,]?\d[\d.,]*{_EXPONENT}|{_INFINITY})"
_UNIT = r" ?(?:[\p{Sc}%\x{B0}\pL][\pL/]{0,5})?"
_GROUPED = r"[1-9]\d{0,2}(?:%s\d{2,3})*%s\d{3}"  # pairs too, as in India's 12,34,567
_WRITTEN_WITH = {
    mark: rf"-?(?:(?:\d*|{_GROUPED % (group, group)})(?:{point}\d*)?{_EXPONENT}|{_INFINITY})"
    for mark, point, group in ((".", r"\.", ","), (",", ",", r"\."))
}

looks_numeric = re.compile(r"[-+\u2212(]?[$€£¥]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[%€)-]?").fullmatch
looks_missing = re.compile(MISSING_NUMBER).fullmatch


def read_numbers(text: pa.Array) -> dict[str, pa.Array]:
    """Trimmed text as numbers, under each decimal mark that fits every cell. Empty if it is not numbers."""
    if not pc.any(pc.match_substring_regex(text, r"\p{Nd}")).as_py():
        return {}
    text = _without_missing(text)
    if (numbers := try_cast(text, *NUMBER_TYPES)) is None and (text := _bare_digits(text)) is None:
        return {}
    readings = {}
    for mark, group in (".,", ",."):
        if mark == "." and numbers is not None:
            readings[mark] = numbers
        elif all_match(text, _WRITTEN_WITH[mark]):
            plain = pc.replace_substring(pc.replace_substring(text, group, ""), mark, ".")
            readings[mark] = try_cast(plain, *NUMBER_TYPES)
    return {mark: values for mark, values in readings.items() if values is not None}


def may_be_thousands(text: pa.ChunkedArray) -> bool:
    """Whether the points in these numbers could be those of 1.234,5."""
    return all_match(text, _WRITTEN_WITH[","])


def strays(text: pa.Array) -> tuple[pa.Array, int]:
    """The cells that are neither numbers nor missing, and how many are numbers."""
    text = pc.drop_null(_without_missing(text))
    others = text.filter(pc.invert(pc.match_substring_regex(text, f"^{_DIGITS}$")))
    return others, len(text) - len(others)


def _without_missing(text: pa.Array) -> pa.Array:
    return null_where(pc.match_substring_regex(text, f"^(?:{MISSING_NUMBER})$"), text)


def _bare_digits(text: pa.Array) -> pa.Array | None:
    """Signs, digits, points and commas only, or None unless all cells are numbers in the same unit."""
    if all_match(text, _DIGITS):
        return text
    if not all_match(text, rf"[^\pL]*\p{{Nd}}.*|-?{_INFINITY}"):
        return None
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _PLAIN_SPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    if not all_match(text, _DIGITS + _UNIT):
        return None
    digits, units = pc.extract_regex(text, f"^(?P<digits>{_DIGITS}) ?(?P<unit>.*)$").flatten()
    return digits if pc.count_distinct(units).as_py() == 1 else None
