"""Samples, probabilities and predictions respect point masses, bounds, integers and one-hot groups."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import torchtam
from torchtam.network import BayesianNetwork, read_bif

ROW_COUNT = 3000
DISTRIBUTIONS = {
    "positive": (lambda x, rng: rng.gamma(2, np.exp(0.3 * x)), 0, np.inf),
    "proportion": (lambda x, rng: expit(x + rng.normal(size=len(x))), 0, 1),
    "percentage": (lambda x, rng: 100 * expit(1 + x + rng.normal(size=len(x))), 0, 100),
    "censored": (lambda x, rng: (25 + 10 * x + 10 * rng.normal(size=len(x))).clip(5, 40), 5, 40),
    "count": (lambda x, rng: rng.poisson(np.exp(2 + 0.8 * x)), 0, np.inf),
    "zero-inflated": (
        lambda x, rng: (rng.random(len(x)) < expit(x)) * rng.lognormal(3 - 0.5 * x, 0.7),
        0,
        np.inf,
    ),
}


def fit_distribution(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame({"x": x, "y": DISTRIBUTIONS[name][0](x, rng)})
    return BayesianNetwork.fit([("x", "y")], frame), frame


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_samples_and_predictions_stay_in_the_support(name):
    (network, frame), (draw, low, high) = fit_distribution(name), DISTRIBUTIONS[name]
    sample, predicted = network.sample(20_000, seed=0), network.predict({"x": [-9.0, 0.5, 9.0]}, "y")
    for values in (sample[:, 1], predicted):
        assert low <= values.min() and values.max() <= high
    assert bool((sample[:, 1] % 1 == 0).all()) == (name == "count")
    assert (sample[:, 1] == low).double().mean() == pytest.approx((frame["y"] == low).mean(), abs=0.015)
    expected = draw(np.full(100_000, 0.5), np.random.default_rng(1)).mean()
    assert predicted[1].item() == pytest.approx(expected, rel=0.06)
    assert network.do({"x": 0.5}).query("y").mean == pytest.approx(predicted[1].item(), rel=0.02)

    copy = BayesianNetwork.from_state_dict(network.state_dict())
    assert torch.equal(copy.sample(20_000, seed=0), sample) and torch.equal(copy(frame), network(frame))
    scores = network(frame[:50].assign(y=[low - 1, *frame["y"][1:50]]))
    assert scores.isfinite().all() and scores[0] < scores[1:].min()
    (scores.sum() + predicted.sum()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_probabilities_sum_to_one_over_the_support():
    def compute_conditional(network, values):
        rows = {"x": np.full(len(values), -1.0), "y": values}
        return (network(rows) - network({"x": [-1.0], "y": [np.nan]})).exp()

    assert compute_conditional(fit_distribution("count")[0], np.arange(300)).sum().item() == pytest.approx(1)
    densities = compute_conditional(fit_distribution("zero-inflated")[0], np.arange(40_000) / 20)
    assert densities[0].item() == pytest.approx(expit(1), abs=0.03)
    assert (densities[0] + densities[1:].sum() / 20).item() == pytest.approx(1, abs=2e-3)


def test_a_zero_inflated_target_is_predicted_from_its_child():
    rng = np.random.default_rng(0)
    amount = (rng.random(200_000) < 0.4) * rng.lognormal(0, 0.5, 200_000)
    signal = amount + rng.normal(size=200_000)
    network = BayesianNetwork.fit([("amount", "signal")], {"amount": amount[:4000], "signal": signal[:4000]})
    predicted, is_exact = network.predict({"signal": [-1.0, 0.5, 2.0]}, "amount", return_exact=True)
    expected = [amount[abs(signal - value) < 0.05].mean() for value in (-1, 0.5, 2)]
    assert is_exact.all() and predicted.tolist() == pytest.approx(expected, abs=0.06)


def simulate_zones(drop_first=False):
    rng = np.random.default_rng(0)
    age = rng.normal(size=ROW_COUNT)
    zone = (np.c_[age, -age, 0 * age] + rng.gumbel(size=(ROW_COUNT, 3))).argmax(1)
    y = np.array([0, 1, 3])[zone] + rng.normal(size=ROW_COUNT)
    frame = pd.DataFrame({"age": age, "zone": np.array(list("abc"))[zone], "y": y})
    return pd.get_dummies(frame, dtype=int, drop_first=drop_first)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("is_learned", [False, True])
def test_a_one_hot_group_is_one_variable(drop_first, is_learned):
    frame, graph = simulate_zones(drop_first), [("age", "zone_b"), ("zone_c", "y")]
    if is_learned:
        graph = torchtam.learn(frame, temporal_order=[["age"], ["zone_b"], ["y"]])
    network, members = BayesianNetwork.fit(graph, frame), list(frame.filter(like="zone"))
    network = BayesianNetwork.from_state_dict(network.state_dict())
    assert set(network.edges) == {edge for name in members for edge in [("age", name), (name, "y")]}
    assert network.names == list(frame)
    assert set(network.sample(500, seed=0)[:, 2:].sum(1).tolist()) == ({0, 1} if drop_first else {1})
    assert network.query("y", {"zone_c": 1}).mean == pytest.approx(3, abs=0.1)
    assert network.query("zone_b", {"zone_c": 1}).probabilities[1] == 0
    assert network.do({"zone_b": 1}).query("y").mean == pytest.approx(1, abs=0.1)
    assert network.do({"zone_b": 1}).query("age").mean == pytest.approx(0, abs=0.05)
    # Given age 1, a has e^2 times the probability of b.
    excluded = BayesianNetwork.from_state_dict(network.do({"zone_c": 0}).state_dict())
    assert excluded.query("y", {"age": 1.0}).mean == pytest.approx(expit(-2), abs=0.1)
    assert (excluded.sample(200, seed=0)[:, -1] == 0).all()
    predicted = network.predict({"age": [1.0], "zone_c": [0]}, "zone_b")
    assert predicted[0, 1].item() == pytest.approx(expit(-2), abs=0.03)

    zone = frame["zone_b"] + 2 * frame["zone_c"]
    labelled = frame[["age", "y"]].assign(zone=np.array(list("abc"))[zone])
    expected = BayesianNetwork.fit([("age", "zone"), ("zone", "y")], labelled)(labelled)
    torch.testing.assert_close(network(frame), expected, atol=0.01, rtol=0)
    assert network(frame[:1].assign(zone_b=1, zone_c=1)).item() == -np.inf
    with pytest.raises(ValueError, match="cannot have these values together"):
        network.do({"zone_b": 1, "zone_c": 1})


def test_a_cycle_through_a_one_hot_group_is_refused():
    with pytest.raises(ValueError, match=r"cycle through one-hot columns.*zone_a"):
        BayesianNetwork.fit([("zone_a", "y"), ("y", "zone_b")], simulate_zones())


def test_a_bif_file_keeps_one_hot_columns_exclusive(tmp_path):
    frame = simulate_zones().drop(columns="age").eval("y = y > 1")
    network = BayesianNetwork.fit([("zone_a", "y")], frame)
    network.to_bif(tmp_path / "zones.bif")
    copy = read_bif(tmp_path / "zones.bif")
    assert copy.query("zone_a", {"zone_c": 1}).probabilities[1] == 0
    assert copy.query("y", {"zone_c": 1}).probabilities[True] == pytest.approx(
        frame["y"][frame["zone_c"] == 1].mean(), abs=0.01
    )


def test_supports_groups_and_unseen_values_work_on_a_gpu(cuda):
    frame = simulate_zones()[:600]
    frame = frame.assign(spent=(frame["y"] > 1) * frame["y"] ** 2, visits=abs(2 * frame["age"]) // 1)
    data = torch.tensor(frame.to_numpy(float))
    edges, devices = [(0, 2), (2, 1), (0, 6), (6, 5), (2, 5)], (data.cuda(), data)
    found, expected = (BayesianNetwork.fit(edges, rows) for rows in devices)
    data[0, 6] = 12
    for compute in (lambda network, rows: network(rows), lambda network, rows: network.predict(rows, 5)):
        result = compute(found, data[:20].cuda())
        assert result.is_cuda
        torch.testing.assert_close(result.cpu(), compute(expected, data[:20]), atol=1e-2, rtol=1e-3)
    assert (found.do({3: 0, 6: 12}).sample(20, seed=0)[:, [2, 4]].sum(1) == 1).all()
