import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from tables import edges_of, random_dag

from torchtam import metrics
from torchtam.graphs.dag import ancestors, layers, parent_sets
from torchtam.graphs.equivalence import PartialDag, cpdag


def colliders(edges):
    adjacent = {frozenset(edge) for edge in edges}
    return {(a, b, c) for a, c in edges for b, c2 in edges if c == c2 and a < b and {a, b} not in adjacent}


def members(dag):
    """The equivalence class, by trying every orientation."""
    edges = edges_of(dag)
    for choice in itertools.product(*[(edge, edge[::-1]) for edge in edges]):
        if colliders(choice) == colliders(edges) and nx.is_directed_acyclic_graph(nx.DiGraph(choice)):
            yield set(choice)


@pytest.mark.parametrize("seed", range(60))
def test_a_class_is_the_union_of_its_members_with_and_without_known_edges(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(5, 0.7, rng)
    everyone = list(members(dag))
    assert edges_of(cpdag(dag)) == set().union(*everyone)

    known = {edge for edge in sorted(edges_of(dag)) if rng.random() < 0.3}
    graph = PartialDag(parent_sets(dag))
    graph.direct(known)
    assert edges_of(graph.matrix()) == set().union(*(member for member in everyone if known <= member))


@pytest.mark.parametrize("seed", range(5))
def test_layers_and_ancestors_match_networkx(seed):
    dag = random_dag(12, 0.25, np.random.default_rng(seed))
    graph = nx.DiGraph(dag)
    assert layers(dag) == [sorted(layer) for layer in nx.topological_generations(graph)]
    assert edges_of(ancestors(dag)) == set(nx.transitive_closure_dag(graph).edges)


def test_metrics_on_a_reversed_chain_with_an_extra_edge():
    chain = np.eye(4, k=1)
    estimate = torch.tensor([[0, 0, 0, 0], [1, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]])
    assert (metrics.shd(estimate, chain), metrics.cpdag_shd(estimate, chain)) == (2, 1)
    assert (metrics.precision(estimate, chain), metrics.recall(estimate, chain)) == (2 / 4, 2 / 3)
    assert (metrics.f1(estimate, chain), metrics.f1(estimate, chain, directed=False)) == (4 / 7, 6 / 7)
    assert metrics.cpdag_shd(chain + chain.T, chain) == 0
    with pytest.raises(ValueError, match="4 and 3 nodes"):
        metrics.shd(chain, np.eye(3))
