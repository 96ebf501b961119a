"""Rows with values beyond those of the training data."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import torchtam
from torchtam.network import BayesianNetwork


@pytest.mark.parametrize(
    ("draw", "effect", "values", "tolerance"),
    [
        (lambda rng: rng.normal(size=1000), lambda x: 2 * x, [-20, 20], 1),
        (lambda rng: rng.uniform(0, 10, 1000), lambda x: 30 - 2 * x, [-20, 30], 1),
        (lambda rng: rng.lognormal(size=1000), lambda x: 2 * x, [100], 3),
        (lambda rng: rng.lognormal(size=1000), np.log, [100, 1000], 1),
        (lambda rng: rng.poisson(2, 1000), lambda x: 2 * x, [2.5, 12, 30], 1),
        (lambda rng: rng.poisson(0.1, 1000), lambda x: 2 * x, [6], 1),
    ],
    ids=["linear", "positive", "long-tailed", "logarithmic", "count", "rare count"],
)
def test_effects_extrapolate(draw, effect, values, tolerance):
    x = draw(rng := np.random.default_rng(0))
    network = BayesianNetwork.fit([("x", "y")], {"x": x, "y": effect(x) + 0.5 * rng.normal(size=1000)})
    predicted = network.predict({"x": values}, "y")
    assert predicted.tolist() == pytest.approx(effect(np.array(values)), abs=tolerance)


@pytest.mark.parametrize("noise", [stats.t(3), stats.expon(-1)], ids=["long-tailed", "skewed"])
def test_a_linear_effect_extrapolates_under_noise_that_is_not_normal(noise):
    x = np.random.default_rng(0).normal(size=2000)
    network = BayesianNetwork.fit([("x", "y")], {"x": x, "y": x + noise.rvs(2000, random_state=0)})
    network = BayesianNetwork.from_state_dict(network.state_dict())
    assert network.predict({"x": [-10.0, 0.0, 10.0]}, "y").tolist() == pytest.approx([-10, 0, 10], abs=0.7)
    grid = np.linspace(-50, 50, 10_001)
    mass = network.do({"x": 0.0})({"x": 0 * grid, "y": grid}).exp().cumsum(0).detach().numpy() / 100
    sample = network.do({"x": 0.0}).sample(2000, seed=0)[:, 1]
    assert mass[-1] == pytest.approx(1, abs=1e-3)
    assert stats.kstest(sample, lambda y: np.interp(y, grid, mass)).pvalue > 0.001


def simulate_visits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    visits = rng.poisson(np.exp(0.4 + 0.3 * x))
    is_ill = rng.logistic(size=1000) < visits - 2
    return pd.DataFrame({"x": x, "visits": visits, "y": visits / 2 + rng.normal(size=1000), "ill": is_ill})


EDGES = [("x", "visits"), ("visits", "y"), ("visits", "ill")]


def test_an_unseen_count_is_evidence_and_an_intervention():
    frame = simulate_visits()
    network = BayesianNetwork.from_state_dict(BayesianNetwork.fit(EDGES, frame).state_dict())
    assert network.columns[1].kind == "categorical"
    rows = frame[:4].assign(visits=[1, 15, np.nan, 20], y=[0.5, 7.5, 1, 10])
    scores = network(rows)
    assert scores.isfinite().all() and scores[0] > scores[1]
    torch.testing.assert_close(scores, torch.cat([network(rows[i : i + 1]) for i in range(4)]))
    assert network.predict(rows, "y")[[1, 3]].tolist() == pytest.approx([7.5, 10], abs=0.7)
    assert network.predict(rows, "ill")[3, 1] > 0.9
    assert network.query("x", {"visits": 15}).mean > 0.7
    assert network.query("y", {"visits": 15}).mean == pytest.approx(7.5, abs=0.7)

    intervened = network.do({"visits": 15})
    assert set(map(id, intervened.parameters())) < set(map(id, network.parameters()))
    for copy in (intervened, BayesianNetwork.from_state_dict(intervened.state_dict())):
        sample = copy.to_frame(copy.sample(2000, seed=0))
        assert (sample["visits"] == 15).all() and sample["y"].mean() == pytest.approx(7.5, abs=0.7)
    assert intervened.do({"visits": 20}).query("y").mean == pytest.approx(10, abs=0.7)


def test_a_probability_table_uses_the_nearest_level():
    frame = simulate_visits()[["visits", "ill"]].clip(upper=2).astype(int)
    network = BayesianNetwork.fit([("visits", "ill")], frame)
    assert network.families[1].is_table
    intervened = BayesianNetwork.from_state_dict(network.do({"visits": 5}).state_dict())
    expected = frame["ill"][frame["visits"] == 2].mean()
    assert intervened.query("ill").probabilities[1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("option", ["categorical", "ordinal"])
def test_a_declared_column_refuses_an_unseen_number(option):
    network = BayesianNetwork.fit(EDGES, simulate_visits(), **{option: "visits"})
    with pytest.raises(ValueError, match="'visits' has no level 15"):
        network.predict({"visits": [15]}, "y")


def test_declared_missing_values_are_missing_in_new_rows():
    frame = simulate_visits()
    network = BayesianNetwork.from_state_dict(BayesianNetwork.fit(EDGES, frame, missing=77).state_dict())
    assert torch.equal(network(frame[:3].assign(visits=77)), network(frame[:3].assign(visits=np.nan)))


@pytest.mark.parametrize("edge", [("y", "rare"), ("rare", "y")])
def test_a_column_that_was_observed_twice_does_not_dominate(edge):
    frame = simulate_visits()[:100][["x", "y"]].eval("y = x + y / 5").assign(rare=[0.3, 1.7] + [np.nan] * 98)
    network = BayesianNetwork.fit([("x", "y"), edge], frame, continuous="rare")
    predicted = network.predict(frame.assign(rare=0.9), "y").detach().numpy()
    assert np.std(predicted - frame["y"]) < 0.5


def test_do_refuses_only_answers_that_an_assumed_arrow_changes():
    rng = np.random.default_rng(0)
    treatment = rng.normal(size=1000)
    frame = pd.DataFrame({"treatment": treatment, "outcome": treatment + rng.normal(size=1000)})
    structure = torchtam.learn(frame)
    network = BayesianNetwork.from_state_dict(BayesianNetwork.fit(structure, frame).state_dict())
    with pytest.raises(ValueError, match=r"'(treatment|outcome)' -> .* assumed .* temporal_order="):
        network.do({"treatment": 1.0})
    assert network.do({"treatment": 1.0, "outcome": 2.0}).sample(1).tolist() == [[1, 2]]
    assert BayesianNetwork.fit(structure.edges, frame).do({"treatment": 1.0}).sample(1)[0, 0] == 1
    ordered = torchtam.learn(frame, temporal_order=[["treatment"], ["outcome"]])
    mean = BayesianNetwork.fit(ordered, frame).do({"treatment": 1.0}).query("outcome").mean
    assert mean == pytest.approx(1, abs=0.1)

    frame = pd.DataFrame(rng.normal(size=(200, 6)), columns=list("txabcd"))
    rows = ["x t assumed", "t a data", "t b data", "a b assumed", "c b assumed", "d c data"]
    graph = pd.DataFrame(map(str.split, rows), columns=["source", "target", "direction"])
    network = BayesianNetwork.fit(graph, frame).do({"t": 1.0})
    for name in "abd":
        assert np.isfinite(network.query(name, samples=100).mean)
    for name, arrow in [("x", "'x' -> 't'"), ("c", "'c' -> 'b'")]:
        with pytest.raises(ValueError, match=arrow):
            network.query(name)
    with pytest.raises(ValueError, match="'c' -> 'b'"):
        network.predict({"c": [0.0]}, "b")
    with pytest.raises(ValueError, match="assumed"):
        network.sample(1)
