"""Functions of time that may explain a series, and how the most promising of each kind is found."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats, Int64
from torchtam.temporal.calendar import calendar_fields
from torchtam.temporal.regression import log_tail

FEE = math.log(200)
"""Nats that a pattern must show beyond the best that chance offers among its kind."""
BRIEF = 16
_DEGREES = (1, 2, 4, 8, 12)
_ROWS_PER_GROUP = 4
_FEW_GROUPS = 31
_TICKS_PER_ROW = 16


class Clock(NamedTuple):
    """When each complete row was taken. Rows are in order of recording, then of time."""

    tick: Int64
    """Steps since the earliest row. Recordings share ticks."""
    recording: Int64
    depth: Int64
    """How many rows precede it without a break."""
    dates: np.ndarray | None = None
    step: float = 1
    unit: str = "steps"
    """A step lasts `step` of these."""
    brief: int = BRIEF
    """Steps. A change of level that is over sooner belongs to the system."""

    @classmethod
    def of(cls, tick: Int64, *others: Any) -> "Clock":
        """Breaks are shortened if they would make the rows a small part of the ticks."""
        tick = tick - tick.min()
        if tick.max() > (most := _TICKS_PER_ROW * len(tick)):
            distinct, index = np.unique(tick, return_inverse=True)
            gaps = np.diff(distinct, prepend=0)
            tick = gaps.clip(max=most // np.count_nonzero(gaps > 1)).cumsum()[index]
        return cls(tick, *others)

    @property
    def bounds(self) -> Int64:
        """The first row of each recording, and then the number of rows."""
        return np.flatnonzero(np.diff(self.recording, prepend=-1, append=-1))

    @property
    def n_recordings(self) -> int:
        return len(self.bounds) - 1

    def of_rows(self, rows: slice) -> "Clock":
        dates = None if self.dates is None else self.dates[rows]
        return Clock.of(
            self.tick[rows], self.recording[rows], self.depth[rows], dates, self.step, self.unit, self.brief
        )

    def gather(self, values: Tensor) -> Tensor:
        """[series, ticks]: the sum of the rows at each tick."""
        if len(self.tick) == self.tick.max() + 1 == self.depth[-1] + 1:
            return values
        ticks = torch.as_tensor(self.tick, device=values.device)
        return values.new_zeros(len(values), int(self.tick.max()) + 1).index_add_(1, ticks, values)

    def moment(self, tick: int) -> str:
        if self.dates is None:
            return self.duration(tick)
        return np.datetime_as_string(self.dates[np.abs(self.tick - tick).argmin()], "s").removesuffix(
            "T00:00:00"
        )

    def duration(self, steps: float) -> str:
        length, unit = steps * self.step, self.unit
        if unit == "seconds":
            units = {"days": 86_400, "hours": 3600, "minutes": 60}
            unit = next((name for name, seconds in units.items() if length >= 2 * seconds), unit)
            length /= units.get(unit, 1)
        return f"{length:,.0f} {unit}" if length >= 1000 else f"{length:.4g} {unit}"


class Pattern(Protocol):
    @property
    def size(self) -> int:
        """The coefficients that it adds for each series."""

    @property
    def rivals(self) -> float:
        """How many like it were looked at."""

    def columns(self, ticks: Tensor) -> Tensor:
        """[size, rows]"""

    def describe(self, clock: Clock) -> str: ...


def evidence(statistics: Floats, degrees: float) -> float:
    """Nats against chance in the largest of the series' chi-squares. A sum would need unrelated series."""
    return -float(log_tail(np.array(statistics.max()), degrees)) - math.log(len(statistics))


class Trend(NamedTuple):
    """Chebyshev polynomials, whose first dozen follow any smooth growth or decay."""

    degree: int
    size: int
    rivals: float = len(_DEGREES)

    def columns(self, ticks: Tensor) -> Tensor:
        degrees = torch.arange(self.degree - self.size + 1, self.degree + 1, device=ticks.device)
        return (degrees[:, None] * (2 * ticks / ticks.max() - 1).acos()).cos()

    def describe(self, clock: Clock) -> str:
        return "a smooth trend"


def trends(chosen: list[Pattern]) -> Iterator[Trend]:
    reached = max((pattern.degree for pattern in chosen if isinstance(pattern, Trend)), default=0)
    return (Trend(degree, degree - reached) for degree in _DEGREES if degree > reached)


class Calendar(NamedTuple):
    """A level for each weekday, each month, or the like."""

    name: str
    groups: Int64
    size: int
    rivals: float = 9
    swell: int = 0
    """The degree of a polynomial that multiplies the levels, as their amplitude slowly changes."""

    def columns(self, ticks: Tensor) -> Tensor:
        groups = torch.as_tensor(self.groups, device=ticks.device)
        levels = (groups == torch.arange(1, self.size + 1, device=ticks.device)[:, None]).double()
        if not self.swell:
            return levels
        return (levels - levels.mean(1, keepdim=True)) * Trend(self.swell, 1).columns(ticks)

    def describe(self, clock: Clock) -> str:
        return f"the {self.name}"

    def is_promising(self, surprises: Tensor) -> bool:
        """Small groupings are cheap to fit. A large one must first show in the means of the surprises."""
        if self.size < _FEW_GROUPS:
            return True
        groups = torch.as_tensor(self.groups, device=surprises.device)
        sums = surprises.new_zeros(len(surprises), self.size + 1).index_add_(1, groups, surprises)
        return evidence((sums.square() / groups.bincount()).sum(1).cpu().numpy(), self.size) > FEE


def calendars(clock: Clock) -> Iterator[Calendar]:
    seen = set()
    for name, field in {} if clock.dates is None else calendar_fields(clock.dates).items():
        _, firsts, groups = np.unique(field, return_index=True, return_inverse=True)
        if 1 < len(firsts) <= len(field) / _ROWS_PER_GROUP and (key := firsts[groups].tobytes()) not in seen:
            seen.add(key)
            yield Calendar(name, groups, len(firsts) - 1)
