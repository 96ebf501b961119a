"""The tests from data, against regressions on an explicit design and against their nominal level."""

import numpy as np
import pytest
import torch
from scipy import stats

from torchtam.dynamics import event_tests, series_tests
from torchtam.information.tails import chi_square_log_tail
from torchtam.simulate import processes
from torchtam.temporal.events import FURTHER_RATES, TESTED_RATES, event_log
from torchtam.temporal.series import FADING

# 1 drives 0, and the hidden 3 drives 1 and 2, so 0 can stand in for the older past of 1.
STAND_IN = [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 1, 1]]


def residuals(columns, known):
    return columns - known @ np.linalg.lstsq(known, columns, rcond=None)[0]


def explicit_design(values, step, source, target, given):
    """The response and the tested features, less their fit on nine lags of the given columns."""
    rows = np.flatnonzero(step >= 9)
    past = [values[rows - lag, node] for node in given for lag in range(1, 10)]
    known = np.column_stack([np.ones(len(rows)), step[rows], *past])
    faded = sum(weight * values[rows - lag, source] for lag, weight in enumerate(FADING, 3))
    tested = np.column_stack([values[rows - 1, source], values[rows - 2, source], faded])
    return residuals(values[rows, target], known), residuals(tested, known), len(rows) - known.shape[1] - 3


@pytest.mark.parametrize(("source", "target", "given"), [(0, 1, [1]), (2, 0, [0, 1]), (2, 1, [0, 1])])
@pytest.mark.parametrize("length", [1200, 40])
def test_continuous_series_get_the_f_test(source, target, given, length):
    values = processes.autoregression(STAND_IN, 1200, hidden=1).values.numpy()
    y, tested, spare = explicit_design(values, np.arange(1200) % length, source, target, given)
    left = (residuals(y, tested) ** 2).sum()
    wanted = stats.f.sf((y @ y - left) / 3 / (left / spare), 3, spare)
    tests = series_tests(values.reshape(-1, length, 3))
    assert tests.p_value(source, target, given) == pytest.approx(wanted, rel=1e-3)


def test_shared_volatility_gets_the_sandwich_test():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 8)) * np.exp(rng.normal(size=40)).repeat(100)[:, None]
    p_values = series_tests(values, lags=2).p_values([(b, []) for b in range(8)])
    assert (p_values < 0.05).sum() <= 7  # of 56, where the F-test rejects most
    confirmed = 0
    for source in range(1, 8):
        y, tested, _ = explicit_design(values, np.arange(4000), source, 0, [0])
        if (y @ y - (residuals(y, tested) ** 2).sum()) / y.var() > 8:
            terms = y[:, None] * tested
            statistic = terms.sum(0) @ np.linalg.solve(terms.T @ terms, terms.sum(0))
            assert p_values[0, source] == pytest.approx(stats.chi2.sf(statistic, 3), rel=1e-6)
            confirmed += 1
    assert confirmed


def test_event_statistic_matches_fine_bins():
    times, types, _ = processes.hawkes([[1, 1], [0, 1]], 400)
    log = event_log(times.numpy(), types.numpy(), np.zeros(len(times), int))

    def features(at, kind, rates):
        ages = at[:, None] - log.times[log.types == kind]
        return np.column_stack([np.exp(-rate * np.where(ages > 0, ages, np.inf)).sum(1) for rate in rates])

    def design(at):
        known = np.column_stack([np.ones(len(at)), features(at, 1, TESTED_RATES + FURTHER_RATES)])
        return known, features(at, 0, TESTED_RATES)

    slopes = np.linalg.lstsq(*design(np.linspace(log.times[0], log.times[-1], 40_000)), rcond=None)[0]
    known, tested = design(log.times[1:-1][log.types[1:-1] == 1])
    terms = tested - known @ slopes
    statistic = terms.sum(0) @ np.linalg.solve(terms.T @ terms, terms.sum(0))
    found = event_tests(times, types, timescale=1).p_value(0, 1)
    assert stats.chi2.isf(found, 3) == pytest.approx(statistic, rel=0.02)


@pytest.mark.parametrize(
    "simulator",
    [
        processes.autoregression,
        processes.binary_autoregression,
        processes.ornstein_uhlenbeck,
        processes.hawkes,
    ],
)
def test_true_nulls_have_uniform_p_values_beside_a_hidden_process(simulator):
    p_values = []
    for seed in range(12):
        *data, truth = simulator(STAND_IN, 2000, hidden=1, seed=seed)
        tests = series_tests(*data) if len(data) == 1 else event_tests(*data)
        for a, b, given in [(0, 1, [1]), (0, 2, [1, 2]), (2, 0, [0, 1])]:
            assert truth.separated(a, b, given)
            p_values.append(tests.p_value(a, b, given))
        assert tests.p_value(1, 0) < 0.05
    assert stats.kstest(p_values, "uniform", alternative="greater").pvalue > 0.01


def test_log_tail_stays_ordered_past_underflow():
    statistics = torch.tensor([0, 5, 1300, 1500, 1e5, 1e7], dtype=torch.float64)
    log_p = chi_square_log_tail(statistics, torch.tensor(3, dtype=torch.float64))
    assert log_p[:3].tolist() == pytest.approx(stats.chi2.logsf([0, 5, 1300], 3))
    assert log_p.isfinite().all() and (log_p.diff() < 0).all()
