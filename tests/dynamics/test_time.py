"""What time itself explains makes no edge, hides no effect, and is reported."""

import changing
import numpy as np
import pandas as pd
import pytest
import torch
from changing import DAYS, EVENTS, SERIES, STEPS, false_or_missed, memory
from scipy import stats

from torchtam.dynamics import event_tests, learn, learn_events, series_tests
from torchtam.simulate import processes
from torchtam.temporal.event_rates import EventRates
from torchtam.temporal.events import FURTHER_RATES, TESTED_RATES, event_log
from torchtam.temporal.lags import own_memory
from torchtam.temporal.patterns import Clock
from torchtam.temporal.removal import Removal
from torchtam.temporal.shifts import Shift


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def edges(result):
    return [link[:2] for link in result.edge_table]


def patterns(result):
    return [allowance.pattern for allowance in result.allowed_for]


@pytest.mark.parametrize("kind", SERIES | EVENTS)
@pytest.mark.parametrize("effect", [0, 1])
def test_only_a_real_effect_makes_an_edge(kind, effect):
    assert false_or_missed(kind, range(4), effect) <= 0.5


@pytest.mark.parametrize(
    "simulator", [processes.autoregression, processes.binary_autoregression, processes.ornstein_uhlenbeck]
)
def test_a_stationary_system_is_left_alone(simulator):
    systems = (simulator(processes.random_system(5, seed=seed), 2000, seed=seed) for seed in range(10))
    assert sum(bool(series_tests(values).allowed_for) for values, _ in systems) <= 1


def test_each_pattern_is_named_with_its_processes(rng):
    values = memory(rng, 0)
    values[:, :2] += 2 * np.sin(2 * np.pi * STEPS / 12)
    values[700:, 4] += 10
    assert sorted(learn(values).allowed_for) == [
        ("a cycle of 12 steps", (0, 1)),
        ("a level shift after 700 steps", (4,)),
    ]


def test_dates_name_the_calendar_and_the_day_of_a_shift(rng):
    values = memory(rng, 0) + changing.weekends(rng) + 10 * (DAYS.get_loc("2017-02-03") <= STEPS)
    assert sorted(patterns(learn(changing.dated(values)))) == [
        "a level shift at 2017-02-03",
        "the day of the week",
    ]


def test_office_hours_follow_the_clock_on_the_wall(rng):
    hours = pd.date_range("2024-03-01", periods=len(STEPS), freq="h", tz="Europe/Paris")
    values = memory(rng, 0) + 5 * np.isin(hours.hour, range(9, 17))[:, None]
    assert patterns(learn(values, time=hours)) == ["the hour of the day"]


def test_a_rhythm_of_events_is_named_in_their_unit(rng):
    hours, types = EVENTS["daily events"](rng, 0)
    (pattern,) = patterns(learn_events(hours, types))
    assert pattern.endswith("time units") and float(pattern.split()[3]) == pytest.approx(24, rel=0.01)


def test_bursts_are_not_a_change_of_rate():
    system = processes.random_system(5, hidden=2, edges_per_node=1.5, seed=501)
    times, types, _ = processes.hawkes(system, 4000, hidden=2, seed=501)
    assert 1 / 3 < event_tests(times, types).settings["timescale"] < 3


def test_quick_effects_do_not_hide_a_slow_one(rng):
    causes = rng.uniform(0, 1e6, (2, 2000))
    quick, slow = causes + rng.exponential([[0.1], [100]], causes.shape)
    result = learn_events(np.r_[causes.ravel(), quick, slow], np.arange(4).repeat(2000))
    assert edges(result) == [(0, 2), (1, 3)]
    assert result.settings["quickest"] < 1 and result.settings["slowest"] > 30


def test_long_recordings_may_each_have_their_own_phase(rng):
    recordings = [memory(rng, 1)[:600] + 3 * changing.wave(rng, 24)[:600] for _ in range(4)]
    assert edges(learn(recordings, level=0.01)) == [(0, 1)]


def test_a_column_that_time_determines_has_no_edges(rng):
    frame = changing.dated(memory(rng, 1) + changing.weekends(rng))
    result = learn(frame.assign(weekday=DAYS.day_name(), month=DAYS.month), level=0.01)
    assert edges(result) == [(0, 1)]
    assert sum("Time alone determines" in note for note in result.notes) == 2


@pytest.mark.parametrize("bend", [np.square, np.abs, lambda x: np.cos(2 * x)])
def test_a_curved_effect_is_found_and_blocks_its_paths(bend):
    values = memory(np.random.default_rng(1), 0)
    values[1:, 1] += bend(values[:-1, 0]) / 2
    values[2:, 2] += bend(values[:-2, 0]) / 2
    assert edges(learn(values, level=0.01)) == [(0, 1), (0, 2)]


def test_codes_are_missing_cells_and_repeated_rows_stay(rng):
    values = memory(rng, 1)
    values[500] = values[100]
    coded = values.copy()
    coded[[5, 900], 0], coded[1200, 1] = -999, 9999
    values[[5, 900], 0] = values[1200, 1] = np.nan
    result = learn(coded)
    assert result.edge_table == learn(values).edge_table and (0, 1) in edges(result)
    assert [column.missing_codes for column in result.columns[:3]] == [(-999,), (9999,), ()]


def test_counts_are_measurements_and_codes_are_not(rng):
    values = np.column_stack([rng.poisson([2, 30], (500, 2)), rng.integers(6, size=500)])
    assert [column.kind for column in learn(values).columns] == ["continuous", "continuous", "categorical"]


def test_own_memory_is_least_squares_on_the_unbroken_rows(rng):
    values, depth = memory(rng, 0).T.copy(), np.arange(len(STEPS)) % 300
    found, rows = own_memory(torch.from_numpy(values), depth), np.flatnonzero(depth >= 9)
    past = np.column_stack([values[3, rows - lag] for lag in range(1, 10)])
    slopes, (left,), *_ = np.linalg.lstsq(past, values[3, rows], rcond=None)
    assert found.filters[3, 1:].numpy() == pytest.approx(-slopes, abs=1e-8)
    assert float(found.noise[3]) == pytest.approx(left / len(rows))


def test_a_shift_puts_no_jump_into_a_random_walk(rng):
    walks, ticks = torch.from_numpy(changing.walk(rng, 5).T.copy()), STEPS[:, 0]
    left = Removal(walks, Clock(ticks, 0 * ticks, ticks), (Shift((1000,), 1),)).left
    assert left.diff().abs().max() < 5


@pytest.mark.parametrize("width", [0, 50])
def test_patterns_added_and_dropped_one_by_one_fit_as_they_do_together(rng, width):
    values, ticks = torch.from_numpy(changing.memory(rng, 1).T.copy()), STEPS[:, 0]
    clock, shifts = (
        Clock(ticks, ticks // 1200, ticks % 1200),
        [Shift(at, 1) for at in [(9,), (70, 900), (400,)]],
    )
    stepwise = Removal(values, clock, width=width)
    for shift in shifts:
        stepwise = stepwise.with_pattern(shift)
    together = Removal(values, clock, (shifts[0], shifts[2]), width)
    torch.testing.assert_close(stepwise.without_pattern(1).left, together.left)


def test_the_event_statistic_under_a_rhythm_matches_fine_bins(rng):
    times, types = EVENTS["daily events"](rng, 1)
    times, types = times[(types < 2) & (times < 300)], types[(types < 2) & (times < 300)]
    log = event_log(times, types, np.zeros(len(times), int))
    rates = EventRates(log, 1, None, torch.device("cpu"))
    grid = (rates.ends[:, None] - rates.lengths[:, None] * (np.arange(12) + 0.5) / 12).ravel()

    def features(at):
        columns = []
        for kind, speeds in ((1, TESTED_RATES + FURTHER_RATES), (0, TESTED_RATES)):
            ages = at[:, None] - log.times[log.types == kind]
            columns += [np.exp(-speed * np.where(ages > 0, ages, np.inf)).sum(1) for speed in speeds]
        return np.array([np.ones(len(at)), *columns])

    fine, own = features(grid), np.flatnonzero(log.types[1:-1] == 1) + 1
    explained = rates.explained(fine.reshape(10, -1, 12).mean(2) * rates.lengths)
    fine, seen = fine - explained.repeat(12, 1), features(log.times[own]) - explained[:, rates.bins[own]]
    slopes = np.linalg.lstsq(fine[:7].T, fine[7:].T, rcond=None)[0].T
    terms = seen[7:] - slopes @ seen[:7]
    expected = (rates.explained(rates.counts)[1] * rates.lengths).repeat(12) / 12
    score = terms.sum(1) - (fine[7:] - slopes @ fine[:7]) @ expected
    statistic = score @ np.linalg.solve(terms @ terms.T, score)
    assert rates.background.findings
    found = event_tests(times, types, timescale=1).p_value(0, 1)
    assert stats.chi2.isf(found, 3) == pytest.approx(statistic, rel=0.05)
