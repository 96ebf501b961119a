"""Intervals where a normal approximation or a low-order basis fails."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import torchtam
from torchtam.effects.variance import Estimate, pool_estimates

CONFOUNDED = [("z", "t"), ("z", "y"), ("t", "y")]


def count_covered(estimate_effect, expected, seed_count):
    intervals = (estimate_effect(np.random.default_rng(seed)).interval for seed in range(seed_count))
    return sum(low <= expected <= high for low, high in intervals)


@pytest.mark.parametrize("event_counts", [(0, 9), (2, 9), (0, 450)])
def test_rare_events_get_nearly_the_interval_of_newcombe(event_counts):
    sizes = 100, 900
    y = np.concatenate([np.arange(size) < count for count, size in zip(event_counts, sizes, strict=True)])
    treated, control = (stats.binomtest(*pair) for pair in zip(event_counts, sizes, strict=True))
    first, second = (
        np.abs(arm.proportion_ci(method="wilson") - np.array(arm.statistic)) for arm in (treated, control)
    )
    expected = treated.statistic - control.statistic + np.hypot(first, second[::-1]) * [-1, 1]
    result = torchtam.effect({"t": np.repeat([1, 0], sizes), "y": y}, "t", "y", [("t", "y")])
    assert result.interval == pytest.approx(expected, abs=0.003)


def test_few_degrees_of_freedom_get_the_exact_t_quantile():
    assert Estimate(0, 1, 3, (), ()).compute_interval(0.95) == pytest.approx((-3.1824, 3.1824), abs=1e-4)


def test_pooling_follows_the_rules_of_rubin():
    pooled = pool_estimates([Estimate(value, 2, 1e12, (0, 0), (0, 0)) for value in (1, 2, 3)])
    assert pooled[:3] == pytest.approx((2, 2 + 4 / 3, 2 * (1 + 2 / (4 / 3)) ** 2))


def test_the_average_slope_of_a_logarithmic_response_is_covered():
    def estimate_effect(rng):
        z, noise, error = rng.normal(size=(3, 1000))
        t = np.exp(0.6 * z + 0.8 * noise)
        return torchtam.effect({"z": z, "t": t, "y": np.log(t) + z + error}, "t", "y", CONFOUNDED)

    assert count_covered(estimate_effect, np.exp(0.5), 20) >= 17  # the mean of 1 / t


def test_poor_overlap_along_an_index_of_several_columns_is_covered():
    def estimate_effect(rng):
        z = rng.normal(size=(3, 800))
        index = z.sum(0) / np.sqrt(3)
        t = rng.random(800) < expit(3 * index)
        table = dict(zip("abc", z, strict=True)) | {
            "t": t,
            "y": t + 2 * np.tanh(2 * index) + rng.normal(size=800),
        }
        return torchtam.effect(table, "t", "y", [("t", "y"), *((a, b) for a in "abc" for b in "ty")])

    assert count_covered(estimate_effect, 1, 16) >= 13
