"""Families take the forms that the search scores."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scans import ask, source
from scipy import stats

import torchtam
from torchtam.network import BayesianNetwork, read_bif

N = 6000
LAWS = {
    "curve": lambda x, z: stats.norm(np.sin(2 * x) + z, 0.5),
    "product": lambda x, z: stats.norm(x * z, 0.5),
    "scale": lambda x, z: stats.lognorm(0.5, scale=np.exp(x / 2 + z / 2)),
    "spread": lambda x, z: stats.norm(z, np.exp(x / 2)),
}


def draw(law, seed, n=N):
    x, z = np.random.default_rng(seed).normal(size=(2, n))
    return np.column_stack([x, z, LAWS[law](x, z).rvs(random_state=seed)])


def fitted(data, **options):
    structure = torchtam.learn(
        data, required_edges=[(0, 2), (1, 2)], forbidden_edges=[(0, 1), (1, 0)], **options
    )
    return BayesianNetwork.fit(structure, data)


def log_density(network, rows):
    cells = dict(enumerate(torch.from_numpy(rows).T))
    return network.families[2].log_prob(cells[2], cells).detach().numpy()


@pytest.mark.parametrize("law", LAWS)
class TestEachLaw:
    def test_new_rows_score_nearly_as_under_the_true_law(self, law):
        x, z, y = (rows := draw(law, 1)).T
        assert log_density(fitted(draw(law, 0)), rows).mean() == pytest.approx(
            LAWS[law](x, z).logpdf(y).mean(), abs=0.03
        )

    def test_the_density_sums_to_one_and_samples_follow_it(self, law):
        network, grid = fitted(draw(law, 0)), np.linspace(-10, 20, 60_001)
        mass = (
            np.exp(log_density(network, np.column_stack([0.5 + 0 * grid, 1 + 0 * grid, grid]))).cumsum()
            / 2000
        )
        assert mass[-1] == pytest.approx(1, abs=2e-3)
        drawn = network.do({0: 0.5, 1: 1.0}).sample(4000, seed=0)[:, 2].numpy()
        assert stats.kstest(drawn, lambda y: np.interp(y, grid, mass)).pvalue > 0.001

    def test_a_state_loads_into_a_network_of_another_form(self, law):
        data = draw(law, 0)
        network, linear = fitted(data), fitted(data, estimator="gaussian")
        assert linear(data).mean() < network(data).mean() - 0.1
        linear.load_state_dict(network.state_dict())
        for copy in (linear, BayesianNetwork.from_state_dict(network.state_dict())):
            assert torch.equal(copy(data), network(data))

    def test_gradients_reach_the_rows(self, law):
        assert torch.autograd.gradcheck(
            fitted(draw(law, 0)), torch.tensor(draw(law, 1, 4), requires_grad=True)
        )


@pytest.mark.parametrize("law", ["curve", "scale"])
def test_a_family_gains_what_the_search_scored(law):
    data = draw(law, 0)
    structure = torchtam.learn(data)
    alone = BayesianNetwork.fit(replace(structure, edge_table=()), data)
    gain = (log_density(fitted(data), data) - log_density(alone, data)).mean()
    scan = ask(source(*data.T), 2, [0, 1], [])
    assert gain == pytest.approx(ask(source(*data.T), 2, [], []).entropy[0] - scan.entropy[0], abs=0.01)


def test_the_gaussian_estimator_gives_least_squares_in_the_columns_units():
    data = draw("curve", 0) * [10, 0.1, 3] + [1000, 0, -5]
    family = fitted(data, estimator="gaussian").families[2]
    expected = np.linalg.lstsq(np.column_stack([data[:, :2], np.ones(N)]), data[:, 2])[0]
    assert [*family.slopes[0].tolist(), family.intercept.item()] == pytest.approx(expected, rel=1e-5)


def test_an_ordinal_node_is_an_ordered_probit(tmp_path):
    random, cuts = np.random.default_rng(0), np.array([-1, 0, 0.5, 2])
    cause = random.integers(3, size=N)
    frame = pd.DataFrame(
        {"cause": np.array(list("abc"))[cause], "answer": np.digitize(cause + random.normal(size=N), cuts)}
    )
    network = BayesianNetwork.fit(
        torchtam.learn(frame, ordinal="answer", required_edges=[("cause", "answer")]), frame
    )
    assert sum(parameter.numel() for parameter in network.families[1].parameters()) == 6
    for shift, level in enumerate("abc"):
        found = network.do({"cause": level}).query("answer").probabilities
        assert list(found.values()) == pytest.approx(
            np.diff(stats.norm.cdf(cuts - shift), prepend=0, append=1), abs=0.02
        )
    network.to_bif(tmp_path / "survey.bif")
    for copy in (read_bif(tmp_path / "survey.bif"), BayesianNetwork.from_state_dict(network.state_dict())):
        assert copy.columns[1].ordered
        torch.testing.assert_close(copy(frame), network(frame))


def test_a_code_for_no_answer_is_missing_to_the_network_too():
    data = draw("curve", 0)
    coded, holed = (
        np.where(np.arange(N)[:, None] % 9 == np.arange(3), filler, data) for filler in (-999, np.nan)
    )
    assert torch.equal(fitted(coded)(coded[:20]), fitted(holed)(holed[:20]))


def test_a_version_1_state_loads_whole():
    saved = torch.load(Path(__file__).with_name("state-version-1.pt"), weights_only=True)
    state, rows = saved["state"], saved["rows"]
    network = BayesianNetwork.from_state_dict(state)
    frame = network.to_frame(network.sample(500, seed=0))
    forbidden = [
        (a, b) for a in network.names for b in network.names if a != b and (a, b) not in network.edges
    ]
    refitted = BayesianNetwork.fit(
        torchtam.learn(frame, required_edges=network.edges, forbidden_edges=forbidden), frame
    )
    refitted.load_state_dict(state)
    for copy in (network, refitted):
        torch.testing.assert_close(copy(rows), saved["log_prob"])


@pytest.mark.parametrize("seed", [0, 25, 37])
def test_noise_that_vanishes_on_one_side_keeps_the_fit_finite(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=30)
    data = {"x": x, "y": np.where(x > 0, random.normal(size=30), 1e-9 * random.normal(size=30))}
    network = BayesianNetwork.fit(torchtam.learn(data, required_edges=[("x", "y")]), data)
    assert network.log_prob(data).isfinite().all()


def test_a_version_2_state_gives_the_same_numbers():
    saved = torch.load(Path(__file__).with_name("state-version-2.pt"), weights_only=True)
    network, rows = BayesianNetwork.from_state_dict(saved["state"]), saved["rows"]
    refitted = BayesianNetwork.fit(
        network.edges, network.to_frame(network.sample(500, seed=0)), ordinal="grade"
    )
    refitted.load_state_dict(saved["state"])
    for copy in (network, refitted):
        torch.testing.assert_close(copy(rows), saved["log_prob"])
        torch.testing.assert_close(copy.sample(12, seed=1), saved["sample"])
        for name, expected in saved["predictions"].items():
            torch.testing.assert_close(copy.predict(rows, name), expected)
