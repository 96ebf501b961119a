"""Columns that are functions of several others, and interactions without a linear effect."""

import numpy as np
import pytest

import torchtam

FUNCTIONS = {
    "body mass index": lambda a, b, c: a / b**2,
    "rounded ratio": lambda a, b, c: (20 * a / b**2).round(1),
    "product": lambda a, b, c: a * b,
    "signed ratio": lambda a, b, c: (a - 3) / b,
    "three factors": lambda a, b, c: a * b / c,
    "rounded sum": lambda a, b, c: (a + b + c).round(1),
}


def count_matches(simulate, expected, seed_count=5):
    results = (torchtam.learn(simulate(np.random.default_rng(seed))) for seed in range(seed_count))
    return sum(set(result.edges) == expected for result in results)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_independent_columns_is_their_effect(name):
    def simulate(rng):
        a, b, c = rng.lognormal([[1.1], [0.5], [0.5]], [[0.3], [0.2], [0.3]], (3, 1000))
        return {"a": a, "b": b, "c": c, "f": FUNCTIONS[name](a, b, c)}

    arguments = "abc" if name in ("three factors", "rounded sum") else "ab"
    assert count_matches(simulate, {(argument, "f") for argument in arguments}) >= 4


def test_a_ratio_keeps_a_child_of_its_own():
    def simulate(rng):
        weight, height = rng.normal([[75], [1.7]], [[12], [0.1]], (2, 1500))
        ratio = weight / height**2
        return {"weight": weight, "height": height, "ratio": ratio, "risk": ratio / 5 + rng.normal(size=1500)}

    assert count_matches(simulate, {("weight", "ratio"), ("height", "ratio"), ("ratio", "risk")}) >= 4


def simulate_moderation(rng, probabilities, slopes, row_count=1500):
    group, (x, noise) = rng.choice(len(slopes), row_count, p=probabilities), rng.normal(size=(2, row_count))
    return {"group": np.array(list("abcde"))[group], "x": x, "y": np.take(slopes, group) * x + noise / 2}


@pytest.mark.parametrize(
    ("probabilities", "slopes"),
    [
        ([0.5, 0.5], [1, -1]),
        ([0.93, 0.07], [1, -1]),
        ([0.4, 0.3, 0.3], [1, -1, 1]),
        ([0.3, 0.3, 0.4], [1, 0, -1]),
        ([0.2] * 5, [1, -1, 0.5, -0.5, 0]),
    ],
)
def test_a_group_that_sets_a_slope_is_a_parent_of_the_response(probabilities, slopes):
    expected = {("group", "y"), ("x", "y")}
    assert count_matches(lambda rng: simulate_moderation(rng, probabilities, slopes), expected) >= 4


def test_an_arrow_that_only_the_units_decide_is_assumed():
    for seed in range(6):
        result = torchtam.learn(simulate_moderation(np.random.default_rng(seed), [0.5, 0.5], [1, -1]))
        assert {edge.direction for edge in result.edge_table if edge.source == "x"} == {"assumed"}


@pytest.mark.parametrize(
    "compute_deviation", [lambda b: np.exp(b / 2), lambda b: 0.4 + (b > 0), lambda b: 1 + np.tanh(b) * 0.7]
)
def test_a_parent_of_the_mean_is_not_joined_to_a_parent_of_the_variance(compute_deviation):
    def simulate(rng):
        a, b, noise = rng.normal(size=(3, 1500))
        return {"a": a, "b": b, "y": a + compute_deviation(b) * noise * 0.7}

    assert count_matches(simulate, {("a", "y"), ("b", "y")}) >= 4


def test_a_parity_is_found_beside_continuous_columns():
    rng = np.random.default_rng(0)
    (a, b, c), (x, noise) = rng.random((3, 2000)) < 0.5, rng.normal(size=(2, 2000))
    data = {"a": a, "b": b, "c": c, "y": a ^ b ^ c ^ (rng.random(2000) < 0.1), "x": x, "z": x + noise}
    edges = [edge for edge in torchtam.learn(data).edges if {*edge} != {"x", "z"}]
    # The four columns are exchangeable, so any one of them may be the effect.
    assert len(edges) == 3
    assert len({target for _, target in edges}) == 1
    assert {name for edge in edges for name in edge} == {*"abcy"}
