"""The resolution of each event type's timestamps, and what is known of the order of tied events."""

import math
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats, Int64

_COMMON_RESOLUTIONS = (*10.0 ** np.arange(-9, 4), 60, 3600, 86_400)
_MIN_RELATIVE_RESOLUTION = 1e-13
"""Of the largest timestamp, so that tick indices are exact in float64."""
_MAX_RESOLUTION_COUNT = 4
"""Each distinct resolution needs a Gram matrix."""
_PHASE_TOLERANCE = 0.01
_MIN_ROUNDED_FRACTION = 0.25
"""A type counts as rounded if this fraction of its events is, as after a change of logger."""
_GRID_LOG_P = -14.0
_SAMPLE_SIZE = 2000
_TIE_FALSE_POSITIVE_RATE = 0.001


class Grid(NamedTuple):
    """Tick k is the half-open interval from `origin` + k * `resolution` to the next tick."""

    resolution: float
    origin: float
    tolerance: float = _PHASE_TOLERANCE
    """The fraction of a tick by which a timestamp may precede the start of its tick."""

    def snap(self, timestamps: Floats) -> Floats:
        """Return the index of the tick that each of `timestamps` denotes."""
        return np.floor((timestamps - self.origin) / self.resolution + self.tolerance)

    def round_down(self, times: Floats) -> Floats:
        """Return the index of the tick that contains each of `times`."""
        return np.floor((times - self.origin) / self.resolution)

    def round_up(self, times: Floats) -> Floats:
        """Return the index of the first tick that starts at or after each of `times`."""
        return np.ceil((times - self.origin) / self.resolution - _PHASE_TOLERANCE)

    def to_times(self, ticks: Floats) -> Floats:
        """Return the start time of each of `ticks`."""
        return self.origin + ticks * self.resolution

    def integrate_decay(self, rates: Floats) -> Floats:
        """Return the integral of a unit count that decays at each of `rates`, tick by tick."""
        return self.resolution / -np.expm1(-rates * self.resolution)


class Ties(NamedTuple):
    """Pairs of types that share a tick more often than chance. Both fields are [types, types]."""

    is_tied: Flags
    precedes: Flags
    """Whether the row's type is known to come first within a tick."""


def infer_grids(times: Floats, types: Int64, gaps: Floats) -> tuple[list[Grid], Int64]:
    """Return the distinct timestamp grids, finest first, and the index of each type's grid.

    `gaps` holds the positive differences between consecutive `times` of a recording.
    """
    finest = Grid(max(_fit_spacing(gaps), _MIN_RELATIVE_RESOLUTION * times.max()), 0.0, 0.5)
    by_type = np.split(times[np.argsort(types, kind="stable")], np.bincount(types).cumsum()[:-1])
    type_grids = [_find_coarsest_grid(own, finest) for own in by_type]
    for index, grid in enumerate(type_grids):
        finer = [own for own, other in zip(by_type, type_grids, strict=True) if other == finest]
        if grid != finest and _is_schedule(by_type[index], grid, finer):
            type_grids[index] = finest
    grids: list[Grid] = []
    for grid in sorted(type_grids, reverse=True):
        if not grids or grid.resolution < (1 - _PHASE_TOLERANCE) * grids[-1].resolution:
            grids.append(grid)
    grids = grids[:_MAX_RESOLUTION_COUNT][::-1]
    limits = [grid.resolution for grid in grids]
    return grids, np.searchsorted(limits, [grid.resolution for grid in type_grids])


def _fit_spacing(gaps: Floats, spacing: float | None = None) -> float:
    """Refine `spacing`, by default the smallest of `gaps`, on ever longer gaps to average out float error."""
    spacing = spacing or float(gaps.min())
    for max_multiple in (1.5, 1e2, 1e4, 1e6):
        multiples = np.rint(gaps / spacing)
        is_used = (multiples > 0) & (multiples < max_multiple) & (abs(gaps / spacing - multiples) < 0.15)
        if is_used.any():
            spacing = float(gaps[is_used].sum() / multiples[is_used].sum())
    return spacing


def _find_coarsest_grid(times: Floats, grid: Grid) -> Grid:
    """Return the coarsest grid that holds significantly more of `times` than the finer `grid` explains."""
    finest, gaps = grid.resolution, np.diff(np.unique(times))
    # One step of Euclid's algorithm finds the common divisor of the gaps even if no gap equals it.
    differences = np.diff(np.sort(gaps), prepend=0)
    differences = differences[differences > grid.resolution / 2]
    candidates = list(_COMMON_RESOLUTIONS)
    if len(differences) and differences.min() > 1.5 * grid.resolution:
        candidates.append(_fit_spacing(gaps, float(differences.min())))
    sample = times[:: len(times) // _SAMPLE_SIZE + 1]
    for resolution in sorted(candidates):
        if not 1.5 * grid.resolution < resolution <= np.ptp(sample) / 4:
            continue
        # The tolerance admits float error, but not a quick response to events on the grid.
        tolerance = min(max(2 * finest / resolution, _PHASE_TOLERANCE / 100), _PHASE_TOLERANCE)
        origin = _find_modal_phase(sample, resolution, tolerance)
        on_grid = sample[abs(((sample - origin) / resolution + 0.5) % 1 - 0.5) < tolerance]
        fraction = len(on_grid) / len(sample)
        chance = grid.resolution / resolution + 2 * tolerance
        if fraction > chance + _MIN_ROUNDED_FRACTION * (1 - chance):
            # Chernoff's bound on the binomial tail. A burst within one tick is one observation.
            divergence = fraction * math.log(fraction / chance)
            divergence += (1 - fraction) * math.log(max(1 - fraction, 1e-300) / (1 - chance))
            tick_count = len(np.unique(np.rint((on_grid - origin) / resolution)))
            if -divergence * (tick_count - 1) / fraction < _GRID_LOG_P:
                grid = Grid(float(resolution), origin)
    return grid


def _find_modal_phase(times: Floats, period: float, tolerance: float) -> float:
    """Return the mode of `times` modulo `period`, to within `tolerance` periods."""
    phases = np.sort(times % period)
    phases = np.r_[phases - period, phases]
    stops = np.searchsorted(phases, phases + tolerance * period)
    start = int((stops - np.arange(len(phases))).argmax())
    return float(phases[(start + stops[start]) // 2])


def _is_schedule(times: Floats, grid: Grid, precise_types: list[Floats]) -> bool:
    """Return whether `times` are exact although they lie on `grid`, as those of a cron job are.

    Rounding produces duplicates, and cannot synchronize other types with the grid (Rayleigh's test).
    """
    if len(np.unique(times)) < len(times):
        return False
    return any(
        abs(np.exp(2j * np.pi * other / grid.resolution).sum()) ** 2 > -_GRID_LOG_P * len(other)
        for other in precise_types
    )


def find_ties(ticks: Floats, types: Int64, recordings: Int64, type_count: int) -> Ties:
    """Find the pairs of types with excess ties, and which of each pair comes first.

    The arguments have one entry per event, in the order of the user's log. A pair is ordered by its events in
    adjacent ticks, or by the log if that is chronological within ticks too.
    """
    by_recording = np.argsort(recordings, kind="stable")
    is_chronological = bool(
        ((np.diff(ticks[by_recording]) >= 0) | (np.diff(recordings[by_recording]) > 0)).all()
    )
    order = by_recording if is_chronological else np.lexsort((ticks, recordings))
    ticks, types, recordings = ticks[order], types[order], recordings[order]
    steps = np.where(np.diff(recordings) > 0, 4, np.diff(ticks).clip(max=4)).astype(np.int64)
    if not ((steps == 0) & (np.diff(types) != 0)).any():
        return Ties(*np.zeros((2, type_count, type_count), bool))

    from scipy import sparse, special

    threshold = -special.ndtri(_TIE_FALSE_POSITIVE_RATE / type_count**2)
    rows = np.r_[0, steps].cumsum() + 2
    counts = sparse.csr_array((np.ones(len(rows)), (rows, types)), (rows[-1] + 3, type_count))
    # Differences over two ticks cancel slow changes of rate. Neighbouring ones overlap, hence the factor 2.
    differences = counts[2:] - counts[:-2]
    squares = differences.power(2)
    excess = (differences.T @ differences).toarray() / 2
    is_tied = 2 * excess > threshold * np.sqrt(2 * (squares.T @ squares).toarray())
    np.fill_diagonal(is_tied, False)
    lead = (counts[1:-1].T @ differences).toarray()
    lead_error = np.sqrt((counts[1:-1].power(2).T @ squares).toarray())
    precedes = lead > threshold * np.minimum(lead_error, lead_error.T)

    if is_chronological and is_tied.any():
        earlier = _count_ordered_pairs(rows, types, type_count)
        cubes = (counts.power(2).T @ counts).toarray()
        order_error = np.sqrt((cubes + cubes.T + earlier + earlier.T) / 3)  # of a Mann-Whitney statistic
        is_listed_first = earlier - earlier.T > np.maximum(threshold * order_error, excess / 2)
        # A log that is sorted by type within ticks never lists a pair in both orders.
        is_interleaved = np.triu(earlier * earlier.T, 1).any()
        if is_interleaved and not (is_tied & is_listed_first & precedes.T).any():
            precedes |= is_listed_first
    return Ties(is_tied, precedes & is_tied)


def _count_ordered_pairs(rows: Int64, types: Int64, type_count: int) -> Floats:
    """Return [types, types] counts of the pairs with equal `rows` in which the row's type is listed first."""
    starts, pair_counts = np.searchsorted(rows, rows), np.zeros((type_count, type_count))
    for event_type in np.unique(types):
        totals = np.r_[0, (types == event_type).cumsum()]
        pair_counts[event_type] = np.bincount(types, totals[:-1] - totals[starts], type_count)
    return pair_counts
