from collections import Counter

import networkx as nx
import pytest
import torch

from torchtam import simulate
from torchtam.simulate.graphs import GRAPHS


def dags(graph, d, count, **options):
    return torch.stack([simulate.random_dag(graph, d, seed=seed, **options) for seed in range(count)])


@pytest.mark.parametrize("graph", GRAPHS)
@pytest.mark.parametrize("d", [2, 3, 25])
def test_graphs_are_acyclic_and_all_but_erdos_renyi_are_trees(graph, d):
    for dag in dags(graph, d, 10):
        drawn = nx.DiGraph(dag.numpy())
        assert nx.is_directed_acyclic_graph(drawn)
        assert graph == "er" or nx.is_tree(drawn)


@pytest.mark.parametrize("graph", GRAPHS)
def test_the_order_of_the_nodes_tells_nothing(graph):
    drawn = dags(graph, 20, 100)
    assert drawn.triu().sum() / drawn.sum() == pytest.approx(0.5, abs=0.06)


def test_every_poly_tree_is_as_likely():
    counts = Counter(dag.numpy().tobytes() for dag in dags("tree", 4, 2560))
    assert len(counts) == 4**2 * 2**3  # Cayley's formula, times the directions
    assert sum((count - 20) ** 2 / 20 for count in counts.values()) < 182  # chi-square(127) at 0.999


@pytest.mark.parametrize("edges_per_node", [0.5, 1, 3])
def test_erdos_renyi_has_the_expected_number_of_edges(edges_per_node):
    drawn = dags("er", 30, 200, edges_per_node=edges_per_node)
    assert drawn.sum() / 200 == pytest.approx(30 * edges_per_node, rel=0.05)


def test_scale_free_hubs_point_the_way_asked():
    inward, outward = dags("sf", 200, 5, edges_per_node=2), dags("sf-out", 200, 5, edges_per_node=2)
    assert inward.sum(2).max() == 2 == outward.sum(1).max()
    # Without preferential attachment the largest hub would have about 2 ln 200 edges.
    assert inward.sum(1).amax(1).min() > 25 < outward.sum(2).amax(1).min()


def test_a_chain_is_one_path():
    assert nx.dag_longest_path_length(nx.DiGraph(simulate.random_dag("chain", 9, seed=0).numpy())) == 8


@pytest.mark.parametrize(
    ("graph", "d", "edges_per_node", "key"),
    [
        ("ring", 5, 1, "graph"),
        ("er", 1, 1, "d"),
        ("er", 5, -1, "edges"),
        ("tree", 5, 2, "edges"),
        ("sf", 5, 1.5, "edges"),
    ],
)
def test_bad_graphs_are_refused_by_name(graph, d, edges_per_node, key):
    with pytest.raises(ValueError, match=f"^{key}"):
        simulate.random_dag(graph, d, edges_per_node=edges_per_node, seed=0)
