"""Event logs, and the time scales on which their events excite each other."""

from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats, Int64
from torchtam.compiled import kernel
from torchtam.temporal.timestamps import Grid, Ties, find_ties, infer_grids

TESTED_RATES = (4, 1, 1 / 4)
FURTHER_RATES = (16, 1 / 16, 1 / 64)
"""In units of the time scale. Given types are seen through these too, so that nothing stands in for them."""

MIN_EVENTS = 50
MAX_TYPES = 500
_MIXTURE_CELLS = 1 << 25
_CLEARLY = 30
"""Nats."""


class EventLog(NamedTuple):
    """Events in order of recording and time. A recording is watched from its first event to its last."""

    times: Floats
    """Drawn uniformly within each event's tick, because times on a grid would look dependent."""
    timestamps: Floats
    """The start of each event's tick."""
    types: Int64
    first: Flags
    n_types: int
    grids: list[Grid]
    grid_indices: Int64
    """[types]"""
    ties: Ties

    @property
    def resolutions(self) -> Floats:
        """The length of a tick for each type."""
        return np.array([grid.resolution for grid in self.grids])[self.grid_indices]

    @property
    def recordings(self) -> Int64:
        return self.first.cumsum() - 1

    @property
    def last(self) -> Flags:
        return np.append(self.first[1:], True)

    @property
    def durations(self) -> Floats:
        return self.times[self.last] - self.times[self.first]

    def head(self, n_events: int) -> "EventLog":
        fields = ("times", "timestamps", "types", "first")
        return self._replace(**{name: getattr(self, name)[:n_events] for name in fields})


def event_log(times: Floats, types: Int64, recordings: Int64) -> EventLog:
    n_types = int(types.max(initial=-1)) + 1
    if n_types > MAX_TYPES:
        raise ValueError(
            f"There are {n_types:,} event types, and the limit is {MAX_TYPES}. Merge or drop some."
        )
    if (inner := len(times) - 2 * len(np.unique(recordings))) < MIN_EVENTS:
        raise ValueError(
            f"Too few events: {max(inner, 0)} lie between the first and last of a recording, and at least "
            f"{MIN_EVENTS} must. Record for longer, or pool several recordings with `recording`."
        )
    order = np.lexsort((types, times, recordings))
    first = np.append(True, np.diff(recordings[order]) != 0)
    gaps = np.diff(times[order])[~first[1:]]
    if not gaps.any():
        raise ValueError("All the events of each recording have the same time, so none can precede another.")
    grids, grid_indices = infer_grids(times[order], types[order], gaps[gaps > 0])
    timestamps, lengths = np.empty_like(times), np.empty_like(times)
    ties = Ties(*np.zeros((2, n_types, n_types), bool))
    for index, grid in enumerate(grids):
        is_on_grid = grid_indices[types] == index
        ticks = grid.snap(times)
        timestamps[is_on_grid], lengths[is_on_grid] = grid.to_times(ticks[is_on_grid]), grid.resolution
        # A pair is tied on the coarser of its two grids, and can be ordered only if they are the same.
        is_tied, precedes = find_ties(ticks, types, recordings, n_types)
        ties.is_tied[:] |= is_tied & (np.maximum.outer(grid_indices, grid_indices) == index)
        ties.precedes[:] |= precedes & np.outer(grid_indices == index, grid_indices == index)
    timestamps, types, recordings = timestamps[order], types[order], recordings[order]
    times = timestamps + lengths[order] * np.random.default_rng(0).random(len(times))
    order = np.lexsort((times, recordings))
    return EventLog(times[order], timestamps[order], types[order], first, n_types, grids, grid_indices, ties)


def best_timescales(log: EventLog, baselines: Floats | None = None) -> Floats:
    """How long a quick, a middling and a slow effect last, each to within a factor of three.

    They lie around the decay time with which a Hawkes process fits best, and further apart if a mixture of
    decay times fits clearly better. `baselines` is the rate that time explains at each event, as a multiple
    of its type's mean.
    """
    log = log.head(min(max(20_000, 500 * log.n_types), 10_000_000 // log.n_types))
    gaps = np.diff(log.times)[~log.first[1:]]
    shortest = np.quantile(gaps[gaps > 0], 0.02)
    longest = max(min(log.durations.max() / 10, 30 * log.n_types * gaps.mean()), shortest)
    scales = shortest * 3.0 ** np.arange(np.log(longest / shortest) // np.log(3) + 1)
    steady = (
        np.ones(len(log.times)) if baselines is None else baselines[: len(log.times)]
    ) / log.durations.sum()
    alone = np.array([_hawkes_fit(log, scales[[index]], steady)[0] for index in range(len(scales))])
    # Where no scale is clearly best, the extremes would make the least reliable tests.
    best = int(np.argmax(alone - abs(np.log(scales / gaps.mean()))))
    around = scales[best] / np.array(TESTED_RATES)

    spaced = scales[best % 2 :: 2]
    if len(log.times) * log.n_types * len(spaced) > _MIXTURE_CELLS:
        return around
    likelihood, caused = _hawkes_fit(log, spaced, steady)
    if likelihood < alone[best] + _CLEARLY or not caused.any():
        return around
    quick, middle, slow = spaced[np.searchsorted(caused.cumsum() / caused.sum(), (1 / 6, 1 / 2, 5 / 6))]
    return np.array([min(quick, middle / 4), middle, max(slow, middle * 4)])


def _hawkes_fit(log: EventLog, scales: Floats, steady: Floats) -> tuple[float, Floats]:
    """Expectation maximisation on every other event: the likelihood of the rest, up to a constant, and the
    number of events that other types caused at each scale.

    Without holding events out, a very short scale would win by fitting coincidences.
    """
    shares, ends = faded_counts(log.times, log.types, log.first, log.n_types, 1 / scales)
    totals, scale = np.bincount(log.types, minlength=log.n_types), np.tile(scales, log.n_types)
    shares[:, :-1] /= (totals.repeat(len(scales)) - ends.sum(0)).clip(1e-9) * scale
    shares[:, -1] = steady
    likelihood, caused = 0.0, np.zeros(len(scales))
    for target in np.flatnonzero(totals > 1):
        rows, weights = shares[log.types == target], np.append(np.ones(len(scale)), len(scale))
        fitted, held_out = np.ascontiguousarray(rows[::2]), rows[1::2]
        for _ in range(20):
            weights = weights * ((1 / (fitted @ weights)) @ fitted)
        likelihood += np.log(held_out @ weights + 0.1 / log.durations.sum()).sum()
        caused += np.delete(weights[:-1].reshape(log.n_types, -1), target, 0).sum(0)
    return likelihood, caused


@kernel
def faded_counts(
    times: Floats, types: Int64, first: Flags, n_types: int, rates: Floats
) -> tuple[Floats, Floats]:
    """Each type's count at each rate: just before each event, then a 1, and at each recording's end."""
    k = len(rates)
    before = np.zeros((len(times), n_types * k + 1))
    ends = np.zeros((np.count_nonzero(first), n_types * k))
    recording = -1
    for event in range(len(times)):
        recording += first[event]
        before[event, -1] = 1
        for j in range(k):
            fade = 0.0 if first[event] else np.exp((times[event - 1] - times[event]) * rates[j])
            for column in range(j, n_types * k, k):
                faded = ends[recording, column] * fade
                before[event, column] = ends[recording, column] = faded if faded > 1e-30 else 0.0
            ends[recording, types[event] * k + j] += 1
    return before, ends
