"""What time itself explains: cycles, the calendar, trends, shifts and wandering levels.

Patterns join one at a time, for as long as taking one out of the series makes their own past predict them
clearly better. A stationary series therefore keeps all that it has. What is found in any series is taken
out of all, since a pattern too faint to prove in one may still be shared.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags
from torchtam.temporal.cycles import Cycle, cycles
from torchtam.temporal.patterns import FEE, Calendar, Clock, Pattern, Trend, calendars, evidence, trends
from torchtam.temporal.regression import log_tail
from torchtam.temporal.removal import Removal, carry_over
from torchtam.temporal.shifts import Shift, shifts
from torchtam.temporal.wandering import wandering, whole

MOST_PATTERNS = 40
_MOST_OWN_PATTERNS = 8
_MOST_COEFFICIENTS = 400
"""Room for a level on each day of the year."""
_MOST_CELLS = 1 << 26
_ROWS_PER_COEFFICIENT = 4
_LONG_RECORDING = 200
"""Rows, from which a recording is also searched for patterns of its own."""
UNIT_ROOT = 20
"""A series that forgets fewer times than this in all its rows may be hiding a trend in its memory."""
_SPURIOUS = 8
_WINDING = 4
"""A trend of a higher degree may be an imitation of wandering."""
_SLOW = 16
"""A cycle with fewer turns may be a stretch of wandering."""
_UNSETTLED = 3


class Finding(NamedTuple):
    what: str
    series: Flags
    """Those that show it by themselves."""


class Background:
    """The patterns that all recordings share, and then those of each long one."""

    def __init__(self, values: Tensor, clock: Clock, *, has_levels: bool = False) -> None:
        """`values` is [series, rows], centred. With `has_levels`, each recording has its own level."""
        shared, self.findings = _search(Removal(values, clock, width=whole(clock) * has_levels))
        self._fits, self.width = [(slice(None), shared)], shared.width
        for start, stop in pairwise(clock.bounds.tolist() if clock.n_recordings > 1 else ()):
            if stop - start >= _LONG_RECORDING:
                part = shared.left[:, start:stop]
                alone = Removal(part - part.mean(1, keepdim=True), clock.of_rows(slice(start, stop)))
                own, findings = _with_patterns(alone, FEE + math.log(clock.n_recordings), _MOST_OWN_PATTERNS)
                self._fits += [(slice(start, stop), own)] * bool(findings)
                self.findings += [Finding("patterns of single recordings", one.series) for one in findings]
        self.size = sum(fit.size for _, fit in self._fits)
        self.fit = shared if len(self._fits) == 1 else Removal(self.remove(values), clock)
        """Its `left` and `surprises` are what time does not explain."""

    def settled(self) -> Flags:
        """False for the rows next to a shift, which is no clean step if it passes through the system."""
        settled = np.ones(len(self.fit.clock.tick), bool)
        for rows, fit in self._fits:
            for tick in (tick for one in fit.patterns if isinstance(one, Shift) for tick in one.ticks):
                settled[rows] &= abs(fit.clock.tick - tick) > _UNSETTLED
        return settled

    def remove(self, values: Tensor) -> Tensor:
        """Any series on this clock, less the same patterns."""
        values = values.clone()
        for rows, fit in self._fits:
            values[:, rows] = fit.remove(values[:, rows])
        return values


def _search(fit: Removal) -> tuple[Removal, list[Finding]]:
    fit, findings = _with_patterns(fit, FEE)
    drifts = any(_is_drift(one, fit.clock) for one in fit.patterns)
    plain = tuple(one for one in fit.patterns if not (isinstance(one, Trend) and one.degree > _WINDING))
    widths = wandering(
        (fit if len(plain) == len(fit.patterns) else replace(fit, patterns=plain)).left,
        fit.clock,
        drifts=drifts,
    )
    if np.isinf(widths).all():
        return _generous(fit), _distinct(fit, findings)
    fit = replace(fit, width=int(widths.min()))
    # Shifts and trends that only imitated the wandering go.
    for index in reversed(range(len(findings))):
        without = fit.without_pattern(index)
        if _profit(fit, without, fit.patterns[index]) < FEE:
            fit = without
            del findings[index]
    fit, further = _with_patterns(fit, FEE)
    what = f"a level that wanders over {fit.clock.duration(fit.width)} or more"
    level = Finding(
        "a level for each recording" if fit.width == whole(fit.clock) else what, np.isfinite(widths)
    )
    return fit, [*_distinct(fit, findings + further), level]


def _is_drift(pattern: Pattern, clock: Clock) -> bool:
    if isinstance(pattern, Cycle):
        return bool(pattern.frequency * clock.tick.max() < _SLOW)
    return isinstance(pattern, Trend) or (isinstance(pattern, Shift) and pattern.size == 1)


def _generous(fit: Removal) -> Removal:
    """With a trend of twice the degree. What is left of one is too faint to prove, and yet shared."""
    degree = max((one.degree for one in fit.patterns if isinstance(one, Trend)), default=0)
    return fit.with_pattern(Trend(2 * degree + 1, degree + 1)) if degree else fit


def _with_patterns(fit: Removal, fee: float, limit: int = MOST_PATTERNS) -> tuple[Removal, list[Finding]]:
    """Forward selection. There is one finding for each pattern that is added.

    A pattern is not fitted again while its last profit is below the best one (Minoux 1978).
    """
    findings, n_rows, dated = [], len(fit.clock.tick), list(calendars(fit.clock))
    room = min(n_rows / _ROWS_PER_COEFFICIENT, _MOST_CELLS / n_rows, _MOST_COEFFICIENTS)
    room += replace(fit, patterns=()).size
    profits: defaultdict[tuple[str, int, float], float] = defaultdict(lambda: math.inf)
    while len(fit.patterns) < limit:
        best, most = fit, fee
        proposed = *(one for one in dated if one.is_promising(fit.surprises)), *_proposals(fit)
        named = {(one.describe(fit.clock), one.size, one.rivals): one for one in proposed}
        for name in sorted(named, key=profits.__getitem__, reverse=True):
            if fit.size + named[name].size <= room and (best is fit or profits[name] > most):
                richer = fit.with_pattern(named[name])
                profits[name] = _profit(richer, fit, named[name])
                if profits[name] > most:
                    best, most = richer, profits[name]
        if best is fit:
            break
        pattern = best.patterns[-1]
        findings.append(Finding(pattern.describe(fit.clock), log_tail(best.gains(fit), pattern.size) < -FEE))
        fit, dated = best, [one for one in dated if one is not pattern]
    return fit, findings


def _proposals(fit: Removal) -> Iterator[Pattern]:
    """Quick looks spare a stationary series every fit."""
    left, follows = fit.left, fit.follows
    changes = torch.addcmul(left[:, 1:], left[:, :-1], carry_over(left, follows), value=-1).mul_(follows)
    yield from cycles(torch.nn.functional.pad(changes, (1, 0)), fit.clock)
    latest_cycles = {one.frequency: one for one in fit.patterns if isinstance(one, Cycle)}
    latest_calendars = {one.name: one for one in fit.patterns if isinstance(one, Calendar)}
    for latest in (latest_cycles, latest_calendars):
        yield from (one._replace(rivals=1, swell=one.swell + 1) for one in latest.values())
    yield from (found := list(shifts(fit.surprises, fit.memory, fit.clock)))
    if found or fit.forgettings.min() < UNIT_ROOT:
        yield from trends(list(fit.patterns))


def _profit(richer: Removal, poorer: Removal, pattern: Pattern) -> float:
    gains = richer.gains(poorer)
    if isinstance(pattern, Trend):  # any curve seems to fit a random walk (Dickey and Fuller 1979)
        gains /= np.where(richer.forgettings < UNIT_ROOT * (1 + pattern.degree / 2), _SPURIOUS, 1)
    return evidence(gains, pattern.size) - math.log(pattern.rivals)


def _distinct(fit: Removal, findings: list[Finding]) -> list[Finding]:
    """Cycles that only refine another go under its name."""
    found = [pattern for pattern in fit.patterns if isinstance(pattern, Cycle)]
    n_ticks = int(fit.clock.tick.max()) + 1
    return [
        one._replace(
            what=next(c for c in (*found, pattern) if pattern.refines(c, n_ticks)).describe(fit.clock)
        )
        if isinstance(pattern, Cycle)
        else one
        for pattern, one in zip(fit.patterns, findings, strict=True)
    ]
