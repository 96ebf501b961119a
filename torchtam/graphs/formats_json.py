"""Names, levels and settings as strict JSON that reads back with its types.

Whatever JSON has no exact form for becomes an object with one key, the name of its type.
"""

import math
import reprlib
from collections.abc import Callable, Hashable, Mapping
from dataclasses import asdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import torch

from torchtam.data.table import Column

_SEQUENCES = ("levels", "missing_codes")
Requirement = tuple[str, Callable[[Any], bool]]
"""What a field must hold, in words and as a test. Tests go by type, since JSON's true would pass for 1."""
COUNT: Requirement = "a count", lambda value: type(value) is int and value >= 0
FLAG: Requirement = "true or false", lambda value: type(value) is bool


def list_of(what: str, holds: Callable[[Any], bool]) -> Requirement:
    return f"a list of {what}", lambda value: type(value) is list and all(map(holds, value))


_COLUMN_FIELDS: dict[str, Requirement] = {
    "name": ("a name", lambda value: isinstance(value, Hashable)),
    "reason": ("text", lambda value: type(value) is str),
    "levels": list_of("levels", lambda level: isinstance(level, Hashable)),
    "missing": COUNT,
    "ordered": FLAG,
    "missing_codes": list_of("numbers", lambda code: type(code) in (int, float)),
    "experiment": COUNT,
}
_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": bytes.fromhex,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "microseconds": lambda count: timedelta(microseconds=count),
    "tuple": lambda items: tuple(map(from_plain, items)),
    "set": lambda items: frozenset(map(from_plain, items)),
    "dict": lambda pairs: {from_plain(key): from_plain(value) for key, value in pairs},
}


def to_plain(value: Any) -> Any:
    """A value of a type not listed here, such as a pandas Interval, is kept as its text."""
    match value:
        case np.generic() | np.ndarray() | torch.Tensor():
            return to_plain(value.tolist())
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | int() | float() | str():
            return value
        case Decimal() | UUID():
            return {type(value).__name__.lower(): str(value)}
        case bytes():
            return {"bytes": value.hex()}
        case datetime():
            return {"datetime": value.isoformat()}
        case date() | time():
            return {"date" if isinstance(value, date) else "time": value.isoformat()}
        case timedelta():
            return {"microseconds": value // timedelta(microseconds=1)}
        case list() | range():
            return [to_plain(item) for item in value]
        case tuple():
            return {"tuple": to_plain(list(value))}
        case set() | frozenset():
            return {"set": to_plain(sorted(value, key=repr))}
        case Mapping():
            return {"dict": to_plain([list(pair) for pair in value.items()])}
    return str(value)


def from_plain(plain: Any) -> Any:
    if isinstance(plain, dict):
        ((kind, content),) = plain.items()
        return _READERS[kind](content)
    return [from_plain(item) for item in plain] if isinstance(plain, list) else plain


def column_to_plain(column: Column) -> dict[str, Any]:
    fields = asdict(column) | {key: list(getattr(column, key)) for key in _SEQUENCES}
    return {key: to_plain(value) for key, value in fields.items()}


def column_from_plain(plain: dict[str, Any]) -> Column:
    """Raises ValueError for a field that holds the wrong thing, as in a file that was edited."""
    fields = {key: from_plain(value) for key, value in plain.items()}
    check_fields(fields, _COLUMN_FIELDS, f"column {fields['name']!r}")
    fields |= {key: tuple(fields[key]) for key in _SEQUENCES if key in fields}
    return Column(**fields)


def check_fields(fields: Mapping[str, Any], rules: Mapping[str, Requirement], owner: str) -> None:
    """A field that is absent, as in an earlier version, is not checked."""
    for key, (expected, holds) in rules.items():
        if key in fields and not holds(fields[key]):
            raise ValueError(f"{owner} has {key} {reprlib.repr(fields[key])}, not {expected}")
