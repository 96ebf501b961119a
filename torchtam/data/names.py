"""Names and levels as users write them."""

from collections.abc import Iterable
from typing import Any
from unicodedata import normalize


def spelling(name: object) -> str:
    """The same for any spacing, and for either way of writing an accent."""
    return normalize("NFC", " ".join(str(name).split()))


def is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def as_list(value: Any) -> list[Any]:
    """A lone name, or any collection of them, as plain Python values."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return list(plain) if is_several(plain) else [plain]


def fold_case(level: Any) -> Any:
    """Return `level` without differences of case or character width, if it is text."""
    return normalize("NFKC", level).casefold() if isinstance(level, str) else level
