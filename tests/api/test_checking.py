from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import torchtam
from torchtam import simulate
from torchtam.data.encoding import encode
from torchtam.graphs.implied import implied_independences
from torchtam.information.significance import Significance
from torchtam.information.tails import chi_square_log_tail

EDGES = [(0, 2), (1, 2), (2, 3), (0, 4), (3, 4), (4, 5)]


def table(model, n_rows=1000):
    return simulate.sample(nx.to_numpy_array(nx.DiGraph(EDGES), range(6)), model, n_rows, seed=0).data.numpy()


def pairs(violations):
    return [{violation.first, violation.second} for violation in violations]


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("model", simulate.models.MODELS)
def test_a_true_graph_passes_and_a_deleted_edge_comes_first(model, holes):
    data = table(model)
    data = np.where(np.random.default_rng(0).random(data.shape) < holes, np.nan, data)
    assert torchtam.check(EDGES, data) == []
    found = torchtam.check([edge for edge in EDGES if edge != (3, 4)], data)
    assert pairs(found)[0] == {3, 4}
    assert [violation.p_value for violation in found] == sorted(violation.p_value for violation in found)


def test_every_implied_independence_is_a_d_separation_and_every_missing_edge_has_one():
    for seed in range(40):
        dag = simulate.random_dag("er", 9, edges_per_node=1.5, seed=seed).numpy()
        hidden = np.argsort(-dag.sum(1))[: seed % 3].tolist()
        shown, pag = np.setdiff1d(range(9), hidden), simulate.true_pag(dag, hidden).numpy()
        graph, separated = nx.DiGraph(dag), set()
        for (node, given), others in implied_independences(pag).items():
            for other in others:
                assert nx.is_d_separator(graph, {shown[node]}, {shown[other]}, set(shown[list(given)]))
                separated.add((min(node, other), max(node, other)))
        assert separated == {pair for pair in combinations(range(len(pag)), 2) if not pag[pair]}


@pytest.mark.parametrize("kind", ["thin strata", "rare levels", "curves", "weights"])
def test_p_values_are_no_smaller_than_chance(kind):
    """One target and 300 candidates, all children of the same parents."""
    random, weights = np.random.default_rng(0), None
    if kind == "curves":
        parents = random.normal(size=(1000, 2))
        a, b = parents.T[..., None]
        children = np.sin(2 * a) + np.tanh(a * b) + np.exp(b / 2) * random.normal(size=(1000, 301))
    else:
        parents = random.integers(15 if kind == "thin strata" else 3, size=(1000, 2))
        chances = np.where(parents.sum(1, keepdims=True) % 2, 0.005, 0.03 if kind == "rare levels" else 0.6)
        children = random.binomial(2, chances, (1000, 301))
        weights = np.exp(children[:, 0] + random.normal(size=1000)) if kind == "weights" else None
    significance = Significance(encode(np.hstack([parents, children]), weights=weights), seed=0)
    p_values = np.exp(significance.log_p_values(2, (0, 1), list(range(3, 303))))
    assert np.mean(p_values < 0.05) <= 0.05
    assert p_values.min() > 0.05 / 300


def test_tails_agree_with_scipy_and_keep_their_order_past_the_smallest_float():
    statistics = torch.tensor([0.5, 30, 1300, 1440, 1e5], dtype=torch.float64)
    tails = chi_square_log_tail(statistics, statistics.new_tensor(7))
    assert tails[:4].tolist() == pytest.approx(stats.chi2.logsf(statistics[:4], 7), rel=1e-5)
    assert -np.inf < tails[4] < tails[3]


def test_weights_undo_a_selection():
    random = np.random.default_rng(0)
    data = random.integers(2, size=(4000, 2))
    chances = np.where(data[:, 0] == data[:, 1], 0.8, 0.2)
    is_drawn, graph = random.random(4000) < chances, nx.empty_graph(2, nx.DiGraph)
    assert pairs(torchtam.check(graph, data[is_drawn])) == [{0, 1}]
    assert torchtam.check(graph, data[is_drawn], weights=1 / chances[is_drawn]) == []


def test_rows_in_which_a_column_was_set_do_not_count_against_it():
    a, b = np.random.default_rng(0).normal(size=(2, 1000))
    was_set = np.arange(1000) < 300
    data = {"a": a + 3 * was_set, "b": b + 3 * was_set, "set": np.where(was_set, "a", "")}
    graph = nx.empty_graph("ab", nx.DiGraph)
    assert pairs(torchtam.check(graph, data)) == [{"a", "b"}]
    assert torchtam.check(graph, data, intervened=np.c_[was_set, was_set, was_set & False]) == []


def test_a_pag_passes_where_no_dag_of_its_edges_does():
    a, d, hidden, *noise = np.random.default_rng(0).normal(size=(5, 3000))
    data = {"a": a, "b": a + hidden + noise[0], "c": d + hidden + noise[1], "d": d}
    assert torchtam.check(torchtam.learn(data, hidden_causes=True), data) == []
    assert pairs(torchtam.check([("a", "b"), ("b", "c"), ("d", "c")], data)) == [{"a", "c"}]


def test_a_result_brings_its_columns_and_other_columns_take_no_part():
    frame = pd.DataFrame(simulate.example_table()).assign(one=1, id=lambda frame: range(len(frame)))
    assert torchtam.check(torchtam.learn(frame), frame[frame.columns[::-1]]) == []
    assert torchtam.check([("weather", "traffic"), ("one", "traffic")], frame) == []
    (violation,) = torchtam.check([("weather", "arrival"), ("arrival", "traffic")], frame)
    assert str(violation).startswith("'weather' and 'traffic' are dependent given 'arrival' (p ")


def test_bad_options_get_one_line():
    data = table("table")
    with pytest.raises(ValueError, match="alpha must be"):
        torchtam.check(EDGES, data, alpha=5)
    with pytest.raises(ValueError, match="leave ordinal out"):
        torchtam.check(torchtam.learn(data), data, ordinal=[0])


def test_answers_on_a_scale_may_be_readings_of_finer_causes():
    cause, *noise = np.random.default_rng(0).normal(size=(3, 5000))
    answers = np.digitize(np.c_[cause, cause + noise[0] / 2, cause + noise[1] / 2], [-1.2, -0.4, 0.4, 1.2])
    assert torchtam.check([(0, 1), (0, 2)], answers) == []
    assert pairs(torchtam.check([(0, 1), (0, 2)], answers, categorical=[0])) == [{1, 2}]
    assert pairs(torchtam.check([(0, 1), (1, 2)], answers)) == [{0, 2}]
