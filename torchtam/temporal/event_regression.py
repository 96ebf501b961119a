"""Regression tests for event logs.

A type's rate is regressed on exponentially decaying counts of the events that certainly precede the current
tick of its timestamps. The Gram matrix of those counts has a closed form, so the cost does not depend on the
number of ticks, and precise timestamps give a test in continuous time.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Flags, Floats, Int64
from torchtam.data.limits import check_memory
from torchtam.temporal.event_rates import EventRates
from torchtam.temporal.events import FURTHER_RATES, TESTED_RATES, EventLog, faded_counts
from torchtam.temporal.regression import NodeColumns, RegressionTests, Tests
from torchtam.temporal.timestamps import Grid

_INSTANTS = 1e12
"""Continuous time is treated as this many rows."""


class _History:
    """The decaying count of each type at each of `decay_rates`, constant within each tick of `grid`.

    Column `type * len(decay_rates) + rate index` holds one count. A constant 1 follows the last.
    """

    def __init__(self, log: EventLog, grid: Grid, decay_rates: Floats) -> None:
        self._grid, self._type_count, self._decay_rates = grid, log.n_types, decay_rates
        self._log, self._owners = log, np.arange(log.n_types).repeat(len(decay_rates))
        resolutions = log.resolutions[log.types]
        # Timestamps may be truncated or rounded, so a more precise event must lie half a tick earlier.
        margins = np.where(resolutions < grid.resolution, grid.resolution / 2, 0)
        ticks = grid.round_up(log.timestamps + resolutions + margins)
        recordings = log.recordings
        kept = np.flatnonzero(ticks <= grid.round_down(log.times[log.last])[recordings])
        kept = kept[np.argsort(recordings[kept] + 1j * ticks[kept], kind="stable")]
        # Complex numbers sort lexicographically. A leading entry of no recording keeps every search in range.
        self._keys = np.r_[-1, recordings[kept] + 1j * ticks[kept]]
        self._types = np.r_[0, log.types[kept]]
        is_first = np.diff(self._keys.real, prepend=-2) > 0
        rates_per_tick = decay_rates * grid.resolution
        self._before = faded_counts(
            self._keys.imag.copy(), self._types, is_first, log.n_types, rates_per_tick
        )[0]

    def evaluate(self, recordings: Int64, ticks: Floats) -> Floats:
        """Return the [ticks, columns] values at `ticks` of `recordings`."""
        latest = self._find_latest(recordings, ticks)
        values, rate_count = self._before[latest], len(self._decay_rates)
        counts = values[:, :-1].reshape(len(latest), self._type_count, rate_count, copy=False)
        counts[np.arange(len(latest)), self._types[latest]] += 1
        keys = self._keys[latest]
        ages = np.where(keys.real == recordings, ticks - keys.imag, np.inf) * self._grid.resolution
        exponents = np.outer(ages, self._decay_rates)
        counts *= np.exp(-exponents, where=exponents < 70, out=np.zeros_like(exponents))[:, None]
        return values

    def integrate_products(self) -> Floats:
        """Return the [columns, columns] integrals of products over all recordings.

        A product of two counts decays at the sum of their rates. So its integral is the sum of its jumps,
        less its final value, times the integral of that decay.
        """
        log, owners, rates = self._log, self._owners, np.tile(self._decay_rates, self._type_count)
        final, remainders = self._evaluate_ends(np.arange(log.first.sum()), log.times[log.last])
        types = self._types[1:]
        totals = np.bincount(types, minlength=self._type_count)[owners]
        jumps = np.stack([self._before[1:][types == one, :-1].sum(0) for one in range(self._type_count)])[
            owners
        ]
        jumps = jumps + jumps.T + totals * (owners == owners[:, None])
        products = (jumps - final.T @ final) * self._grid.integrate_decay(rates + rates[:, None])
        products += (final.T * remainders) @ final
        sums = (totals - final.sum(0)) * self._grid.integrate_decay(rates) + remainders @ final
        return np.block([[products, sums[:, None]], [sums, log.durations.sum()]])

    def integrate_bins(self, bins: EventRates) -> Floats:
        """Return the [columns, bins] integrals over each of `bins`."""
        final, remainders = self._evaluate_ends(bins.recordings, bins.ends)
        latest = self._find_latest(bins.recordings, self._grid.round_down(bins.ends))
        bin_count = len(latest)
        cells = self._types[1:] * (bin_count + 1) + np.searchsorted(latest, np.arange(1, len(self._types)))
        jumps = np.bincount(cells, minlength=self._type_count * (bin_count + 1)).reshape(self._type_count, -1)
        decay = self._grid.integrate_decay(np.tile(self._decay_rates, self._type_count))[:, None]
        outstanding = final.T * (decay - remainders)
        integrals = jumps[self._owners, :-1] * decay - outstanding + np.roll(outstanding, 1, 1) * ~bins.first
        return np.vstack([integrals, bins.lengths])

    def _find_latest(self, recordings: Int64, ticks: Floats) -> Int64:
        return np.searchsorted(self._keys, recordings + 1j * ticks, side="right") - 1

    def _evaluate_ends(self, recordings: Int64, times: Floats) -> tuple[Floats, Floats]:
        """Return the counts at `times`, and the time since the start of each one's tick."""
        ticks = self._grid.round_down(times)
        return self.evaluate(recordings, ticks)[:, :-1], times - self._grid.to_times(ticks)


class _TestsByTarget:
    """Sends each query to the tests of its target."""

    def __init__(self, tests: list[RegressionTests]) -> None:
        self._tests, self.n_nodes = list(dict.fromkeys(tests)), len(tests)
        self._indices = np.array([self._tests.index(one) for one in tests])

    def log_p(self, targets: Int64, given: Flags) -> Floats:
        log_p = np.zeros(given.shape)
        for index in np.unique(self._indices[targets]):
            queries = self._indices[targets] == index
            log_p[queries] = self._tests[index].log_p(targets[queries], given[queries])
        return log_p

    def evident(self, threshold: float) -> Flags:
        return np.zeros((self.n_nodes,) * 2, bool)


def build_event_tests(
    log: EventLog, timescales: Floats, baseline: EventRates | None, device: torch.device
) -> Tests:
    """Return tests of effects that last about `timescales` [3], beyond what `baseline` explains."""
    tests: dict[int, RegressionTests] = {}
    for index, grid in enumerate(log.grids):
        resolved = np.maximum(timescales, grid.resolution / np.array(TESTED_RATES))
        decay_rates = _choose_decay_rates(resolved, log.durations.max())
        tests |= _build_grid_tests(log, index, decay_rates, baseline, device)
    return _TestsByTarget([tests[target] for target in range(log.n_types)])


def _choose_decay_rates(timescales: Floats, max_duration: float) -> Floats:
    """Return the tested decay rates, followed by those that only the given types have."""
    tested = 1 / timescales
    further = np.array(FURTHER_RATES) / np.array(TESTED_RATES)[[0, -1, -1]] * tested[[0, -1, -1]]
    between = np.sqrt(tested[:-1] * tested[1:])[tested[:-1] > 10 * tested[1:]]
    # A count that barely decays within a recording would repeat the next slowest one.
    return np.r_[tested, between, further[further * max_duration > 1]]


def _build_grid_tests(
    log: EventLog, grid_index: int, decay_rates: Floats, baseline: EventRates | None, device: torch.device
) -> dict[int, RegressionTests]:
    """Return the tests of each target type whose timestamps lie on grid `grid_index`."""
    grid, type_count, duration = log.grids[grid_index], log.n_types, log.durations.sum()
    check_memory(24 * type_count * len(decay_rates) * len(log.times), "the history of every event")
    history = _History(log, grid, decay_rates)
    gram, is_target = history.integrate_products(), log.grid_indices == grid_index
    integrals = None if baseline is None else history.integrate_bins(baseline)
    intercept = len(gram) - 1

    events = np.flatnonzero(is_target[log.types])
    types, recordings, ticks = log.types[events], log.recordings[events], grid.snap(log.timestamps[events])
    values = history.evaluate(recordings, ticks)
    del history
    keys = recordings + 1j * ticks
    members = [np.flatnonzero(types == one) for one in range(type_count)]

    # A type that is known to come first also contributes its count in the current tick.
    leaders = np.flatnonzero(log.ties.precedes.any(1) & is_target)
    if len(leaders):
        values = np.column_stack([values, *(_count_equal(keys[members[one]], keys) for one in leaders)])
        starts = np.maximum(log.timestamps[events], log.times[log.first][recordings])
        exposures = (
            np.minimum(log.timestamps[events] + grid.resolution, log.times[log.last][recordings]) - starts
        )
        rows = np.stack([exposures[members[one]] @ values[members[one]] for one in leaders])
        gram = np.vstack([np.hstack([gram, rows[:, : len(gram)].T]), rows])
        if baseline is not None and integrals is not None:
            bins, bin_count = baseline.bins[events], len(baseline.ends)
            totals = [np.bincount(bins[members[one]], exposures[members[one]], bin_count) for one in leaders]
            integrals = np.vstack([integrals, *totals])

    # The first and last events only delimit a recording.
    is_inner = ~(log.first | log.last)[events]
    members = [own[is_inner[own]] for own in members]
    # The residual count of each event's tick, before the regression explains any of it.
    tick_counts = [_count_equal(keys[own], keys[own]).astype(float) for own in members]
    expected = np.zeros((type_count, len(gram)))
    if baseline is not None and integrals is not None:
        explained = baseline.explained(integrals)
        explained[intercept] = 0
        shared = (integrals - explained * baseline.lengths / 2) @ explained.T
        gram -= shared + shared.T
        values -= explained.T[baseline.bins[events]]
        residuals = integrals - explained * baseline.lengths
        residuals -= residuals.sum(1, keepdims=True) * baseline.lengths / duration
        rates = baseline.explained(baseline.counts)
        # Patterns are fitted by generalized least squares, so the residuals are not orthogonal to them.
        if not baseline.has_levels:
            expected = (rates * is_target[:, None]) @ residuals.T
        for one, own in enumerate(members):
            bins = baseline.bins[events[own]]
            tick_counts[one] -= grid.resolution * rates[one, bins]
            if baseline.has_levels and len(own):
                values[own] -= baseline.center_events(residuals, one, bins)
                own_columns = slice(one * len(decay_rates), (one + 1) * len(decay_rates))
                values[own, own_columns] += _compute_self_influence(log, events[own], grid, decay_rates)

    blocks = [values[own].T for own in members]
    cross = np.stack([block.sum(1) for block in blocks]) - expected
    gram = np.block([[gram * _INSTANTS / duration, cross.T], [cross, np.diag(list(map(len, members)))]])
    read_rows = partial(
        _read_rows,
        [torch.as_tensor(block, device=device) for block in blocks],
        [float(own.sum()) for own in tick_counts],
        cross * (_INSTANTS * grid.resolution / duration),
    )
    counts = np.arange(intercept).reshape(type_count, -1)
    responses = np.arange(len(gram) - type_count, len(gram))[:, None]
    layout = NodeColumns(counts, counts[:, : len(TESTED_RATES)], responses, np.array([intercept]))
    tests = RegressionTests(gram, _INSTANTS, layout, np.ones(type_count, bool), read_rows)
    if baseline is not None:
        profiles = baseline.profiles
        tests.inflation = (profiles * baseline.lengths @ profiles.T / baseline.lengths.sum()).clip(1)

    same_tick = np.full(type_count, -1)
    same_tick[leaders] = intercept + 1 + np.arange(len(leaders))
    return {
        target: tests.add_columns(np.where(is_leader, same_tick, -1)) if is_leader.any() else tests
        for target, is_leader in enumerate(log.ties.precedes.T)
        if is_target[target]
    }


def _compute_self_influence(log: EventLog, events: Int64, grid: Grid, decay_rates: Floats) -> Floats:
    """Return [events, rates]: what each of `events` itself adds to the mean that `center_events` subtracts.

    Without it, that mean is a leave-one-out mean, which is unbiased however few events a recording has.
    """
    recordings = log.recordings[events]
    durations = log.durations[recordings].clip(grid.resolution)
    to_end = log.times[log.last][recordings] - log.times[events]
    to_half = np.where(to_end > durations / 2, to_end - durations / 2, to_end)
    delays = log.timestamps[events] + grid.resolution - log.times[events]
    whole, half = (-np.expm1(-np.outer((span - delays).clip(0), decay_rates)) for span in (to_end, to_half))
    return 2 * (whole - half) * grid.integrate_decay(decay_rates) / durations[:, None]


def _count_equal(keys: np.ndarray, queries: np.ndarray) -> Int64:
    """Return how many of the sorted `keys` equal each of `queries`."""
    return np.searchsorted(keys, queries, side="right") - np.searchsorted(keys, queries)


def _read_rows(
    blocks: list[Tensor],
    squared_counts: list[float],
    cross: Floats,
    target: int,
    columns: Int64,
    slopes: Floats,
) -> tuple[Tensor, Tensor]:
    """Return `columns` at the events of `target`, and residuals that allow for clustering within a tick.

    The dispersion is the residual sum of squares of the counts per tick, over its Poisson expectation.
    """
    block = blocks[target]
    residual_squares = squared_counts[target] - cross[target, columns[: len(slopes)]] @ slopes[:, 0]
    dispersion = max(residual_squares / max(block.shape[1], 1), 1)
    return block[columns], torch.full_like(block[:1], dispersion**0.5)
