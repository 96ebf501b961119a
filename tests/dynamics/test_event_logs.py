"""Rounded timestamps, tied events and unequal recordings cause no edge and hide no effect."""

import numpy as np
import pytest
from scipy import stats

from torchtam.dynamics import event_tests, learn_events
from torchtam.temporal.events import FURTHER_RATES, TESTED_RATES, event_log


def simulate_log(seed, effects=(), delay=1.0, horizon=6000):
    """Return chronological times and types. Half of a source's events cause one of its target."""
    rng = np.random.default_rng(seed)
    times = list(rng.uniform(0, horizon, (4, 1500)))
    for source, target in effects:
        causes = times[source][rng.random(len(times[source])) < 0.5]
        times[target] = np.r_[times[target], causes + rng.exponential(delay, len(causes))]
    types, times = np.arange(4).repeat(list(map(len, times))), np.concatenate(times)
    return np.sort(times), types[times.argsort()]


def simulate_users(seed, user_count, mean_count, has_effect, amplitude):
    """Return times, types and users, whose lognormal activity multiplies a daily cycle of `amplitude`."""
    rng = np.random.default_rng(seed)
    users = np.arange(user_count).repeat(rng.poisson(mean_count * rng.lognormal(0, 0.8, user_count)))
    times, types = rng.uniform(0, 100, len(users)), rng.integers(4, size=len(users))
    is_kept = rng.random(len(users)) < (1 + amplitude * np.sin(times * np.pi / 12)) / (1 + amplitude)
    times, types, users = times[is_kept], types[is_kept], users[is_kept]
    is_cause = (types == 0) & (rng.random(len(users)) < 0.3 * has_effect)
    effects = times[is_cause] + rng.exponential(0.5, is_cause.sum())
    return np.r_[times, effects], np.r_[types, np.ones(len(effects), int)], np.r_[users, users[is_cause]]


def learn_edges(times, types, recording=None):
    return [link[:2] for link in learn_events(times, types, recording=recording, level=0.005).edge_table]


@pytest.mark.parametrize("resolutions", [(0.001, 1, 1, 1), (0.25, 0.25, 7, 60), (1, 1, 5, 5)])
def test_each_resolution_is_inferred_and_causes_no_edge(resolutions):
    times, types = simulate_log(0, horizon=20_000)
    lengths = np.array(resolutions)[types]
    times = np.floor(times / lengths) * lengths + 1.7e9
    log = event_log(times - times.min(), types, np.zeros(len(times), int))
    assert log.resolutions == pytest.approx(resolutions, rel=1e-3)
    assert learn_edges(times, types) == []


@pytest.mark.parametrize("rounding", [np.floor, np.rint])
@pytest.mark.parametrize("effect", [(0, 1), (1, 0), (1, 2)])
def test_an_effect_keeps_its_direction_across_resolutions(rounding, effect):
    times, types = simulate_log(1, [effect])
    assert learn_edges(np.where(types == 0, times.round(3), rounding(times)), types) == [effect]


def test_a_schedule_is_not_a_resolution():
    rng = np.random.default_rng(0)
    jobs = 60.0 * np.flatnonzero(rng.random(2000) < 0.3)
    times = np.r_[jobs, jobs + rng.exponential(2, len(jobs))].round(3)
    assert learn_edges(times, np.arange(2).repeat(len(jobs))) == [(0, 1)]


def test_a_chronological_log_orders_tied_events():
    times, types = simulate_log(2, [(2, 0), (0, 1)], delay=0.001)
    assert learn_edges(np.floor(times), types) == [(0, 1), (2, 0)]


@pytest.mark.parametrize("sort_key", ["ascending type", "descending type", "random"])
def test_ties_in_unknown_order_are_reported_and_cause_no_edge(sort_key):
    times, types = simulate_log(3, [(1, 0)], delay=0.001)
    keys = {"ascending type": types, "descending type": -types, "random": np.sin(1e6 * times)}
    order = np.lexsort((keys[sort_key], np.floor(times)))
    result = learn_events(np.floor(times)[order], types[order], level=0.005)
    assert not result.edge_table
    assert "unknown order: 0 with 1." in result.notes[-1]


def test_adjacent_ticks_overrule_a_log_that_is_sorted_by_type():
    times, types = simulate_log(4, [(1, 0)], delay=0.5)
    order = np.lexsort((types, np.floor(times)))
    assert learn_edges(np.floor(times)[order], types[order]) == [(1, 0)]


def test_the_statistic_for_rounded_times_matches_an_explicit_design():
    times, types = simulate_log(5, [(0, 1)], delay=8)
    times, types = np.floor(times[types < 2]), types[types < 2]
    ticks = np.arange(times[0], times[-1] + 1)

    def compute_features(event_type, rates):
        ages = ticks[:, None] - times[types == event_type] - 1
        return np.column_stack(
            [np.exp(-rate * np.where(ages >= 0, ages, np.inf) / 8).sum(1) for rate in rates]
        )

    known = np.column_stack([np.ones(len(ticks)), compute_features(1, TESTED_RATES + FURTHER_RATES)])
    counts = (ticks[:, None] == times[1:-1][types[1:-1] == 1]).sum(1)
    columns = np.column_stack([counts, compute_features(0, TESTED_RATES)])
    residuals = columns - known @ np.linalg.lstsq(known, columns, rcond=None)[0]
    tested, dispersion = residuals[:, 1:], max((residuals[:, 0] ** 2).sum() / counts.sum(), 1)
    score = counts @ tested
    expected = score @ np.linalg.solve((tested.T * counts) @ tested, score) / dispersion
    assert stats.chi2.isf(event_tests(times, types, timescale=8).p_value(0, 1), 3) == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize(
    ("user_count", "mean_count", "amplitude"), [(100, 30, 0), (800, 6, 0), (150, 60, 0.9)]
)
@pytest.mark.parametrize("has_effect", [False, True])
def test_unequal_recordings_cause_no_edge_and_hide_no_effect(user_count, mean_count, amplitude, has_effect):
    assert (
        learn_edges(*simulate_users(0, user_count, mean_count, has_effect, amplitude))
        == [(0, 1)] * has_effect
    )
