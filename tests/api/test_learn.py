import numpy as np
import pytest
import torch
from sklearn.metrics import mutual_info_score
from tables import additive, edges_of, network, sample

import torchtam
from torchtam.api import progress
from torchtam.api.bootstrap import consensus
from torchtam.search import boundaries
from torchtam.search.knowledge import Knowledge


@pytest.fixture(scope="module")
def data():
    """0 -> 1 -> 2, and 3 -> 5 <- 4."""
    dag = np.zeros((6, 6), bool)
    dag[[0, 1, 3, 4], [1, 2, 5, 5]] = True
    return sample(dag, 4000, np.random.default_rng(0), additive)


def directions(structure):
    return {(edge.source, edge.target): edge.direction for edge in structure.edge_table}


def test_each_edge_says_what_fixes_its_direction(data):
    collider = {(3, 5): "data", (4, 5): "data"}
    assert directions(torchtam.learn(data)) == {(0, 1): "assumed", (1, 2): "assumed", **collider}
    informed = torchtam.learn(data, temporal_order=[[2], [1]])
    assert directions(informed) == {(2, 1): "prior", (1, 0): "prior", **collider}


def test_strength_is_the_information_given_the_other_parents(data):
    strengths = {edge[:2]: edge.strength for edge in torchtam.learn(data, estimator="plugin").edge_table}
    assert strengths[0, 1] == pytest.approx(mutual_info_score(data[:, 0], data[:, 1]))
    strata = [data[data[:, 4] == level] for level in (0, 1)]
    expected = sum(len(rows) / len(data) * mutual_info_score(rows[:, 3], rows[:, 5]) for rows in strata)
    assert strengths[3, 5] == pytest.approx(expected)


def test_constant_columns_stay_isolated_and_the_data_unchanged(data):
    tensor = torch.tensor(np.insert(data, 2, 7, axis=1), dtype=torch.float32, requires_grad=True)
    before = tensor.detach().clone()
    found = torchtam.learn(tensor)
    assert found.edges == [(0, 1), (1, 3), (4, 6), (5, 6)]
    assert found.layers == [[0, 2, 4, 5], [1, 6], [3]]
    assert torch.equal(tensor, before)


@pytest.mark.parametrize(
    ("table", "options", "reason"),
    [
        (np.random.default_rng(0).integers(3, size=(500, 4)), {}, "more than chance explains in 500 rows"),
        (np.ones((9, 3), int), {}, "fewer than two columns"),
        (np.tile([[0, 0], [1, 1]], (50, 1)), {"max_parents": 0}, "max_parents is 0"),
    ],
)
def test_an_empty_graph_says_why(table, options, reason):
    found = torchtam.learn(table, **options)
    assert found.edges == []
    assert reason in found.notes[-1]


@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
def test_a_time_limit_is_reported_only_if_it_bites(data, method):
    hurried = torchtam.learn(data, method=method, time_limit=0)
    assert hurried.cut_short
    assert "cut short" in hurried.notes[0]
    assert not torchtam.learn(data, method=method, time_limit=600).cut_short


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ges"},
        {"masking": None},
        {"estimator": "magic"},
        {"kappa": -1},
        {"omega": "auto"},
        {"effort": float("nan")},
        {"bootstrap": 2.5},
        {"max_parents": True},
        {"seed": -1},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_a_bad_option_is_refused_by_name(data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        torchtam.learn(data, **options)


def test_a_misspelled_keyword_is_refused_by_name(data):
    with pytest.raises(TypeError, match="metod"):
        torchtam.learn(data, metod="tam")


def test_only_a_long_run_shows_a_bar(data, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", 600)
    torchtam.learn(data, progress=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    torchtam.learn(data, progress=True)
    assert "ordering" in capsys.readouterr().err


def test_a_full_cache_changes_nothing(monkeypatch):
    table, _ = network(0, d=15)
    expected = torchtam.learn(table, method="tam").edge_table
    monkeypatch.setattr(boundaries, "_CACHE_BYTES", 0)
    assert torchtam.learn(table, method="tam").edge_table == expected


def test_the_bootstrap_repeats_and_agrees_on_strong_edges(data):
    found, again = (torchtam.learn(data, bootstrap=12) for _ in range(2))
    assert found.bootstrap.replicates == 12
    assert torch.equal(found.bootstrap.consensus, found.adjacency)
    assert (found.bootstrap.adjacency_frequency[found.adjacency] == 1).all()
    assert torch.equal(found.bootstrap.direction_frequency, again.bootstrap.direction_frequency)


def test_independent_columns_have_an_empty_consensus():
    table = np.random.default_rng(0).integers(3, size=(1000, 25))
    assert not torchtam.learn(table, bootstrap=20).bootstrap.consensus.any()


def test_the_consensus_reverses_the_weakest_edge_of_a_cycle():
    counts = np.array([[0, 10, 4], [0, 0, 9], [6, 1, 0]])
    assert edges_of(consensus(counts, 10, Knowledge.from_names(range(3)))) == {(0, 1), (1, 2), (0, 2)}
