"""What time itself explains of the rates of events.

Patterns are found in counts per bin, as in any series. Only they are constant within a bin: the events keep
their exact times.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Floats, Int64
from torchtam.temporal.background import Background, Finding
from torchtam.temporal.events import EventLog
from torchtam.temporal.patterns import BRIEF, Clock
from torchtam.temporal.regression import log_tail
from torchtam.temporal.wandering import whole

_BINS_PER_TIMESCALE = 2
_BURST = 30
"""Timescales for which events that excite each other may raise their own rate."""
_SLOWEST_BURST = 40
"""A timescale fitted to a wandering rate is too long, so a burst must also fit so often in a recording."""
_FEWEST_BINS = 2048
_CHEAP_BINS = 8192
_MOST_BINS = 1 << 16
_MOST_CELLS = 1 << 20
_MIN_RELATIVE_RATE = 0.02
_FEW_RECORDINGS = 30
"""So few recordings cannot show that their rates are equal, and a level for each costs little."""


class EventRates:
    """Each recording is cut into bins of nearly one length."""

    def __init__(
        self, log: EventLog, timescale: float, origin: np.datetime64 | None, device: torch.device
    ) -> None:
        """`origin` is the date of time 0, if the times are dates."""
        starts, durations, self._device = log.times[log.first], log.durations, device
        wanted = max(_BINS_PER_TIMESCALE * durations.sum() / timescale, _FEWEST_BINS)
        affordable = max(len(log.times) / 2, _CHEAP_BINS)  # the work must follow the size of the log
        step = durations.sum() / min(wanted, affordable, _MOST_BINS, _MOST_CELLS / log.n_types)
        sizes = 2 * np.rint(durations / step / 2).astype(np.int64).clip(1)
        firsts, recording = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
        depth, lengths = (
            np.arange(sizes.sum()) - firsts[recording],
            np.maximum(durations, 1e-9 * step) / sizes,
        )
        self.lengths: Floats = lengths[recording]
        self.ends: Floats = starts[recording] + (depth + 1) * self.lengths
        self.first, self.recordings = depth == 0, recording
        self.ends[firsts + sizes - 1] = log.times[log.last]
        self._half_sizes = (sizes // 2).repeat(2)
        own = log.recordings
        places = ((log.times - starts[own]) / lengths[own]).astype(np.int64)
        self.bins = firsts[own] + np.minimum(places, sizes[own] - 1)
        """Of each event."""

        dates = None if origin is None else origin + (1e6 * (self.ends - self.lengths / 2)).astype("m8[us]")
        ticks = np.rint((starts - starts.min()) / step).astype(np.int64)[recording] + depth
        brief = max(int(min(_BURST * timescale / step, sizes.max() / _SLOWEST_BURST)), BRIEF)
        unit = "time units" if origin is None else "seconds"
        clock = Clock.of(ticks, recording, depth, dates, step, unit, brief)
        # The first and last events only say when a recording was watched.
        cells = (log.types * len(depth) + self.bins)[~(log.first | log.last)]
        self.counts = np.bincount(cells, minlength=log.n_types * len(depth)).reshape(log.n_types, -1)
        # Roots keep a burst from passing for a shift.
        rates = self._tensor(np.sqrt(self.counts * step / np.maximum(self.lengths, step / 2)))
        differs = _find_unequal_rates(log)
        has_levels = bool(differs.any()) or 1 < len(sizes) <= _FEW_RECORDINGS
        self.background = Background(rates - rates.mean(1, keepdim=True), clock, has_levels=has_levels)
        self.has_levels = has_levels and self.background.width == whole(clock)
        """Whether each recording has one rate for each type, and no wandering level has replaced that."""
        if self.has_levels:
            self.background.findings.append(Finding("a level for each recording", differs[:-1]))
        self._floor = step / 2

    def explained(self, integrals: np.ndarray) -> Floats:
        """[functions, bins]: what time explains of each function, from its integral over each bin."""
        means = self._tensor(integrals / np.maximum(self.lengths, self._floor))
        means -= means.mean(1, keepdim=True)
        explained = (means - self.background.remove(means)).cpu().numpy()
        if self.has_levels:
            remainder = integrals - explained * self.lengths
            explained += self._average(remainder, 2 * self._half_sizes[::2])
            explained -= remainder.sum(1, keepdims=True) / self.lengths.sum()
        return explained

    def center_events(self, residuals: Floats, target: int, bins: Int64) -> Floats:
        """Return [events, functions]: what to subtract from functions at the events of `target` in `bins`.

        `residuals` holds the [functions, bins] integrals that `explained` leaves. A recording's level
        multiplies the patterns in time, so the means are weighted by those. A level that is fitted to a whole
        recording also depends on its future, which biases the tests (Nickell 1981). The split-panel jackknife
        (Dhaene and Jochmans 2015) cancels that: twice the recording's mean, less that of the event's half.
        """
        sizes, profile = 2 * self._half_sizes[::2], self.profiles[target]
        levels = self._average(profile[None] * self.lengths, sizes)[0]
        weights = (1 + profile - levels).clip(_MIN_RELATIVE_RATE)
        starts = self._half_sizes.cumsum() - self._half_sizes
        sums = np.add.reduceat(residuals * weights, starts, 1).T
        totals = np.add.reduceat(self.lengths * weights, starts)[:, None]
        halves = np.searchsorted(starts, bins, side="right") - 1
        means = (sums[::2] + sums[1::2]) / (totals[::2] + totals[1::2])
        return (2 * means.repeat(2, 0) - sums / totals)[halves]

    def _average(self, integrals: Floats, sizes: Int64) -> Floats:
        """Return the [functions, bins] means over consecutive groups of `sizes` bins."""
        starts = sizes.cumsum() - sizes
        return (np.add.reduceat(integrals, starts, 1) / np.add.reduceat(self.lengths, starts)).repeat(
            sizes, 1
        )

    @cached_property
    def profiles(self) -> Floats:
        """[types, bins]: the rate that time explains, as a multiple of the type's mean rate."""
        rates = self.explained(self.counts) + self.counts.sum(1, keepdims=True) / self.lengths.sum()
        rates = rates.clip(1e-300)
        return rates / (rates @ self.lengths / self.lengths.sum())[:, None]

    def _tensor(self, array: Floats) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def _find_unequal_rates(log: EventLog) -> Flags:
    """Return [types + 1]: whether the rate of each type, and then the total, differs between recordings.

    It does if the counts in the first and last thirds of a recording correlate, which bursts do not cause.
    """
    durations, is_inner = log.durations, ~(log.first | log.last)
    recordings = log.recordings[is_inner]
    if len(durations) < 4:
        return np.zeros(log.n_types + 1, bool)
    durations = durations.clip(1e-9 * durations.mean())
    positions = (log.times[is_inner] - log.times[log.first][recordings]) / durations[recordings]
    cells, residuals = log.types[is_inner] * len(durations) + recordings, []
    for is_in_third in (positions < 1 / 3, positions > 2 / 3):
        by_type = np.bincount(cells[is_in_third], minlength=log.n_types * len(durations)).reshape(
            log.n_types, -1
        )
        counts = np.vstack([by_type, by_type.sum(0)])
        residuals.append((counts - np.outer(counts.sum(1), durations / durations.sum())) / np.sqrt(durations))
    early, late = residuals
    correlations = (early * late).sum(1) / np.sqrt((early**2).sum(1) * (late**2).sum(1)).clip(1e-300)
    statistics = np.arctanh(correlations.clip(0, 1 - 1e-9)) ** 2 * (len(durations) - 3)
    # The total's threshold is lenient, because a missed difference causes false edges.
    return log_tail(statistics, 1) < np.log(np.r_[np.full(log.n_types, 0.01 / log.n_types), 0.05])
