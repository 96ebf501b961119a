"""Fixed effects and cluster-robust intervals, against dense regressions and exact tests."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import signal, stats

import torchtam
from torchtam.effects.fixed_effects import FixedEffects

RANDOMIZED = [("t", "y")]
CONFOUNDED = [("z", "t"), ("z", "y"), ("t", "y")]


def simulate_confounding(labels, group_effects, row_count, seed=0):
    """The treatment has no effect."""
    rng = np.random.default_rng(seed)
    group = rng.integers(len(labels), size=row_count)
    confounder = group_effects[group]
    t, y = confounder + rng.logistic(size=row_count) > 0, confounder + rng.normal(size=row_count)
    return pd.DataFrame({"z": labels[group], "t": t, "y": y})


def simulate_trial(labels, treated_count, seed=0):
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(len(labels)), 40)
    t = (rng.permutation(len(labels)) < treated_count)[school]
    y = 0.6 * rng.normal(size=len(labels))[school] + rng.normal(size=len(school))
    return pd.DataFrame({"unit": labels[school], "t": t, "y": y})


def assert_no_effect(result, max_width):
    width = result.interval[1] - result.interval[0]
    assert abs(result.estimate) < 0.75 * width < 0.75 * max_width


def test_crossed_fixed_effects_equal_a_weighted_one_hot_regression():
    rng = np.random.default_rng(0)
    factors = [rng.integers(count, size=300) for count in (7, 40, 3)]
    weights, values = rng.exponential(size=300), rng.normal(size=300)
    one_hot = np.hstack([np.eye(factor.max() + 1)[factor] for factor in factors])
    projection = one_hot @ np.linalg.pinv(one_hot * weights[:, None] ** 0.5, rcond=1e-9) * weights**0.5
    fixed_effects = FixedEffects(list(map(torch.tensor, factors)), torch.tensor(weights))
    assert fixed_effects.project(torch.tensor(values)).numpy() == pytest.approx(projection @ values, abs=1e-6)
    gradient = fixed_effects.project_transposed(torch.tensor(values)).numpy()
    assert gradient == pytest.approx(values @ projection, abs=1e-5)


@pytest.mark.parametrize(
    ("labels", "keywords"),
    [
        (np.arange(1, 41), {"graph": CONFOUNDED}),
        (np.arange(14) * 7 + 101, {"graph": CONFOUNDED}),
        (np.arange(1, 41), {}),
        (np.char.add("s", np.arange(500).astype(str)), {"temporal_order": ["z", "t", "y"]}),
        (pd.date_range("2023-01-01", periods=730), {}),
    ],
)
def test_group_confounding_is_removed(labels, keywords):
    table = simulate_confounding(labels, np.random.default_rng(1).normal(size=len(labels)), 3000)
    result = torchtam.effect(table, "t", "y", **keywords)
    assert result.adjusted_for == ("z",)
    assert_no_effect(result, 0.3)


@pytest.mark.parametrize("labels", [np.arange(1000), np.char.add("s", np.arange(1000).astype(str))])
def test_stated_groups_are_adjusted_for_when_their_effect_is_too_weak_to_detect(labels):
    table = simulate_confounding(labels, 0.3 * np.random.default_rng(1).normal(size=1000), 4000)
    centred = (
        table[["t", "y"]].astype(float).groupby(table.z).transform(lambda column: column - column.mean())
    )
    expected = centred.t @ centred.y / (centred.t @ centred.t)
    assert torchtam.effect(table, "t", "y", CONFOUNDED).estimate == pytest.approx(expected, abs=0.04)


def test_trend_and_weekday_are_removed_with_one_row_per_date():
    rng, days = np.random.default_rng(0), np.arange(1500)
    confounder = np.sin(days / 58) + 1.5 * (days % 7 > 4)
    t, y = confounder + rng.logistic(size=1500) > 0.5, confounder + rng.normal(size=1500)
    table = pd.DataFrame({"z": pd.date_range("2020-01-01", periods=1500), "t": t, "y": y})
    assert_no_effect(torchtam.effect(table, "t", "y", CONFOUNDED), 0.35)


def test_a_date_in_a_later_tier_is_not_adjusted_for():
    table = simulate_confounding(pd.date_range("2023-01-01", periods=300), np.zeros(300), 1000)
    assert torchtam.effect(table, "t", "y", temporal_order=["t", "y", "z"]).adjusted_for == ()


@pytest.mark.parametrize("labels", [np.arange(1, 31), np.array(list("abcdefgh")), np.arange(14) * 7 + 101])
def test_a_balanced_cluster_trial_gets_the_t_test_of_its_cluster_means(labels):
    table = simulate_trial(labels, len(labels) // 2)
    means = table.groupby("unit").mean()
    expected = stats.ttest_ind(means.y[means.t == 1], means.y[means.t == 0]).confidence_interval()
    result = torchtam.effect(table, "t", "y", RANDOMIZED)
    assert result.interval == pytest.approx(tuple(expected), abs=0.05 * (expected.high - expected.low))
    assert "correlation within unit" in str(result)


def test_clusters_can_be_declared_or_turned_off():
    table = simulate_trial(np.arange(30), 15)
    detected = torchtam.effect(table, "t", "y", RANDOMIZED).interval
    declared = torchtam.effect(table[["t", "y"]], "t", "y", RANDOMIZED, clusters=table.unit.to_numpy())
    assert declared.interval == pytest.approx(detected)
    independent = stats.ttest_ind(table.y[table.t], table.y[~table.t]).confidence_interval()
    disabled = torchtam.effect(table, "t", "y", RANDOMIZED, clusters=False)
    assert disabled.interval == pytest.approx(tuple(independent), abs=0.005)


def test_a_cluster_trial_needs_no_graph():
    table = simulate_trial(np.array(list("abcdefghij")), 5)
    assert torchtam.effect(table, "t", "y").interval == pytest.approx(
        torchtam.effect(table, "t", "y", RANDOMIZED).interval
    )


def test_intervals_cover_under_serial_correlation():
    def is_covered(seed):
        t, noise = signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=(2, 600)))
        table = {"day": pd.date_range("2020-01-01", periods=600), "t": t > 0, "y": noise}
        low, high = torchtam.effect(pd.DataFrame(table), "t", "y", RANDOMIZED).interval
        return low < 0 < high

    assert sum(map(is_covered, range(40))) >= 35  # 20 for independent rows


def test_row_order_changes_nothing():
    table = simulate_confounding(np.arange(200), np.random.default_rng(1).normal(size=200), 1200)
    table["day"] = pd.date_range("2020-01-01", periods=1200)
    expected, shuffled = (
        torchtam.effect(rows, "t", "y", CONFOUNDED) for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert shuffled.interval == pytest.approx(expected.interval, abs=1e-6)
    assert shuffled.answers[0].unmatched == pytest.approx(expected.answers[0].unmatched)


@pytest.mark.usefixtures("cuda")
def test_a_gpu_gives_the_interval_of_the_cpu():
    rng = np.random.default_rng(0)
    table = simulate_confounding(np.arange(40), rng.normal(size=40), 600)
    table = table.assign(day=pd.date_range("2020-01-01", periods=600), m=table.y + rng.normal(size=600))
    table.loc[table.m > 2, "y"] = np.nan
    graph = [*CONFOUNDED, ("day", "t"), ("day", "y")]
    result, expected = (torchtam.effect(table, "t", "y", graph, device=device) for device in ("cuda", "cpu"))
    assert result.interval == pytest.approx(expected.interval, abs=1e-6)
