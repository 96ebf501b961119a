"""Whether a column is categorical, continuous or of no use. No rule looks at the order of the rows."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from torchtam.data.block import Block, Origin
from torchtam.data.limits import MAX_LEVELS
from torchtam.data.names import as_list, is_several
from torchtam.data.table import Kind, Name

FEW_VALUES = 12
"""Numbers with no more values than this are categories, if the values repeat."""
HIGHEST_CODE = 24
"""So are whole numbers that count from 0 or 1 to no more than this."""
MIN_REPEATS = 3
MANY_LABELS = 200
LABELLED_CODES = "labelled codes"
UNDECIDED = ("integer codes", "codes", "few distinct values", LABELLED_CODES)
"""The reasons of categorical columns whose numbers may be amounts after all."""

Selection = Iterable[Name] | Name | None
Scales = Selection | Mapping[Any, Iterable[Any] | None]
"""Ordinal columns: their names, or for each name its levels from lowest to highest."""
Overrides = dict[str, Kind]
"""The kinds that the user asked for, by the column's name as text."""

_KIND_OF_OPTION: dict[str, Kind] = {
    "categorical": "categorical",
    "continuous": "continuous",
    "ordinal": "categorical",
    "ignore": "ignored",
}
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid)([\W_]|$)|^unnamed: 0$)|[a-z](Id|ID)$")


class Profile(NamedTuple):
    """What the rules know about a column's observed cells."""

    name: Name
    observed: int
    distinct: int
    """For a column with fractions, any count past FEW_VALUES will do."""
    low: float
    high: float
    whole: bool


Rule = Callable[[Profile, Origin, Kind | None], tuple[Kind, str]]
"""Like `decide`."""


class Request(NamedTuple):
    """What the user asked for one column."""

    option: str
    order: list[Any] | None = None

    @property
    def kind(self) -> Kind:
        return _KIND_OF_OPTION[self.option]


def read_requests(**selections: Scales) -> dict[str, Request]:
    """By the column's name as text."""
    requests: dict[str, Request] = {}
    for option, selection in selections.items():
        orders = selection if option == "ordinal" and isinstance(selection, Mapping) else {}
        for name in [] if selection is None else as_list(selection):
            order = orders.get(name) if orders else None
            if order is not None and (isinstance(order, Set) or not is_several(order)):
                raise ValueError(f"ordinal needs a list of the levels of {name!r}, not {order!r}")
            request = Request(option, None if order is None else as_list(order))
            if (first := requests.setdefault(str(name), request).option) != option:
                raise ValueError(f"column {name!r} cannot be in both {first} and {option}")
    return requests


def check_requests(requests: dict[str, Request], names: Sequence[Name]) -> None:
    if requests and (unknown := requests.keys() - map(str, names)):
        name = min(unknown)
        raise ValueError(f"{requests[name].option} names {name!r}, which is not a column")


def is_named_as_identifier(name: Name) -> bool:
    return bool(_IDENTIFIER_NAME.search(str(name)))


def decide(profile: Profile, origin: Origin, override: Kind | None) -> tuple[Kind, str]:
    """A column's kind and the reason for it."""
    name = profile.name
    if override == "ignored":
        return override, "as requested"
    if profile.observed == 0:
        return "ignored", "empty"
    if math.isinf(profile.low) or math.isinf(profile.high):
        raise ValueError(f"column {name!r} holds an infinite value: remove it or make it missing")
    if profile.distinct == 1:
        return "ignored", "constant"
    if override == "continuous" and origin in ("text", "categories"):
        raise ValueError(f"column {name!r} cannot be continuous: it holds {origin}, not numbers")
    kind, reason = (override, "as requested") if override else _by_rule(profile, origin)
    if kind == "categorical" and profile.distinct > MAX_LEVELS:
        raise ValueError(
            f"column {name!r} has {profile.distinct:,} levels, past the limit of {MAX_LEVELS:,}:"
            " drop it, or make it continuous if it holds measurements"
        )
    return kind, reason


def levels_of(block: Block, distinct: list[Any], whole: bool) -> tuple[Any, ...]:
    """What a block's distinct cells stand for."""
    if block.labels is not None:
        labels = block.labels.tolist()
        return tuple(labels[int(index)] for index in distinct)
    if block.origin == "booleans":
        return tuple(map(bool, distinct))
    return tuple(map(int, distinct) if whole else distinct)


def rarely_repeats(observed: int, distinct: int) -> bool:
    """Whether so many labels are unique that they name rows rather than groups of rows."""
    if distinct <= FEW_VALUES:
        return distinct == observed > MIN_REPEATS
    return distinct > MAX_LEVELS or observed < distinct * (8 if distinct > MANY_LABELS else 2)


def _by_rule(profile: Profile, origin: Origin) -> tuple[Kind, str]:
    if origin == "dates":
        return "ignored", "dates or times"
    if origin in ("text", "categories") and rarely_repeats(profile.observed, profile.distinct):
        return "ignored", "identifiers or free text"
    if origin == "integer codes" and not _may_be_codes(profile):
        origin = "numbers"
    if profile.distinct > FEW_VALUES and profile.whole and is_named_as_identifier(profile.name):
        # A store_id sorts the rows into groups, where a patient_id all but names them.
        groups = profile.distinct <= min(MANY_LABELS, profile.observed // 10)
        return ("categorical", "group labels") if groups else ("ignored", "identifiers")
    if origin != "numbers":
        return "categorical", origin
    if _has_few_values(profile):
        return "categorical", "codes" if profile.whole else "few distinct values"
    if not profile.whole:
        return "continuous", "measurements"
    if profile.distinct == profile.observed and _is_consecutive(profile):
        return "ignored", "row numbers"
    if _are_identifiers(profile):
        return "ignored", "identifiers"
    return "continuous", "whole numbers with many values"


def _may_be_codes(profile: Profile) -> bool:
    if profile.distinct <= FEW_VALUES:
        return True
    if profile.distinct == profile.observed or profile.distinct > MAX_LEVELS:
        return False
    # A short table misses some of the codes, but not most of them.
    dense = profile.low in (0, 1) and profile.high < 2 * profile.distinct
    return dense or profile.observed >= MIN_REPEATS * profile.distinct


def _has_few_values(profile: Profile) -> bool:
    counts_up = profile.whole and profile.low in (0, 1)
    has_repeats = profile.distinct < profile.observed
    if counts_up and profile.high <= 5 and (has_repeats or profile.high == profile.low + 1):
        return True
    if profile.distinct == 2 and profile.whole and has_repeats:
        return True
    few = profile.distinct <= FEW_VALUES or (counts_up and profile.high <= HIGHEST_CODE)
    return few and profile.observed >= MIN_REPEATS * profile.distinct


def _is_consecutive(profile: Profile) -> bool:
    return profile.high - profile.low + 1 == profile.distinct


def _are_identifiers(profile: Profile) -> bool:
    if profile.distinct < profile.observed:
        return False
    # The birthday problem: measurements this close together would have repeated some value.
    expected_ties = profile.observed**2 / (2 * (profile.high - profile.low + 1))
    fixed_width = profile.low >= 1e9 and len(str(int(profile.low))) == len(str(int(profile.high)))
    return expected_ties > 8 or (fixed_width and profile.observed > FEW_VALUES)
