"""Adjustment sets against their definitions, with networkx's d-separation as the only tool."""

from itertools import chain, combinations, permutations, product

import networkx as nx
import numpy as np
import pytest
from brute_ancestral import as_dag, equivalent_mags, sparse_seeds, true_pag, with_hidden
from tables import random_dag

from torchtam.graphs.adjustment import dag_adjustments, pag_adjustments
from torchtam.graphs.ancestral import Mixed
from torchtam.graphs.equivalence import cpdag
from torchtam.graphs.pag import ARROWHEAD, TAIL


def subsets(nodes):
    return map(set, chain.from_iterable(combinations(nodes, size) for size in range(len(nodes) + 1)))


def is_valid(dag, x, y, given):
    """The adjustment criterion of Shpitser, VanderWeele and Robins (2010)."""
    paths = list(nx.all_simple_paths(dag, x, y))
    forbidden = {below for path in paths for node in path[1:] for below in {node, *nx.descendants(dag, node)}}
    back_doors = nx.restricted_view(dag, [], [(x, path[1]) for path in paths])
    return not forbidden & given and nx.is_d_separator(back_doors, x, y, given)


def optimal(dag, x, y):
    on_paths = {node for path in nx.all_simple_paths(dag, x, y) for node in path[1:]}
    parents = {parent for node in on_paths for parent in dag.predecessors(node)}
    return tuple(sorted(parents - on_paths - {x})) if on_paths else None


@pytest.mark.parametrize("seed", range(15))
def test_a_dag_gives_the_valid_set_of_least_variance(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(6, 0.45, rng)
    totals = np.linalg.inv(np.eye(6) - dag * rng.uniform(0.3, 1, (6, 6)))
    covariance, graph = totals.T @ totals, nx.DiGraph(dag)

    def slope_and_variance(x, y, given):
        inverse = np.linalg.inv(covariance[np.ix_([x, *given], [x, *given])])
        slopes = inverse @ covariance[[x, *given], y]
        return slopes[0], inverse[0, 0] * (covariance[y, y] - slopes @ covariance[[x, *given], y])

    for x, y in permutations(range(6), 2):
        ((found, _),) = dag_adjustments(dag, np.zeros_like(dag), x, y)
        assert found == optimal(graph, x, y)
        if found is not None:
            valid = [z for z in subsets(set(range(6)) - {x, y}) if is_valid(graph, x, y, z)]
            least = min(slope_and_variance(x, y, z)[1] for z in valid)
            assert slope_and_variance(x, y, found) == pytest.approx((totals[x, y], least))
            assert set(dag_adjustments(dag, np.zeros_like(dag), x, y, keep_causes=True)[0][0]) in valid


@pytest.mark.parametrize("seed", range(40))
def test_open_arrows_give_the_optimal_set_of_every_member_of_the_class(seed):
    dag = random_dag(6, 0.4, np.random.default_rng(seed))
    partial = cpdag(dag)
    is_open, members = dag & partial.T, []
    for turns in product([False, True], repeat=int(is_open.sum())):
        turned = np.zeros_like(dag)
        turned[is_open] = turns
        other = dag & ~turned | turned.T
        if nx.is_directed_acyclic_graph(nx.DiGraph(other)) and (cpdag(other) == partial).all():
            members.append(nx.DiGraph(other))
    for x, y in permutations(range(6), 2):
        found = [adjustment.covariates for adjustment in dag_adjustments(dag, is_open, x, y)]
        assert set(found) == {optimal(member, x, y) for member in members}
        assert found[0] == optimal(nx.DiGraph(dag), x, y)


def canonical_dags(marks, x):
    """A MAG as a DAG, and again with a hidden cause beside each arrow from x that the MAG can conceal."""
    mag = Mixed(marks.T == TAIL, (marks == ARROWHEAD) & (marks.T == ARROWHEAD))
    yield as_dag(mag)
    for child in np.flatnonzero(mag.directed[x]).tolist():
        dag = as_dag(mag)
        dag.add_edges_from([("hidden", x), ("hidden", child)])
        apart = np.argwhere(np.triu(marks == 0, 1)).tolist()
        if all(
            nx.find_minimal_d_separator(dag, a, b, restricted=set(range(5))) is not None for a, b in apart
        ):
            yield dag


@pytest.mark.parametrize("seed", sparse_seeds(25))
def test_a_pag_gives_a_set_exactly_when_one_is_valid_in_every_graph_of_its_class(seed):
    mags = list(equivalent_mags(nx.DiGraph(with_hidden(seed)), 5))
    for x in range(5):
        dags = [dag for marks in mags for dag in canonical_dags(marks, x)]
        for y, keep_causes in product(set(range(5)) - {x}, [False, True]):
            found = pag_adjustments(true_pag(seed), x, y, keep_causes=keep_causes)
            if not any(nx.has_path(dag, x, y) for dag in dags):
                assert found[0].covariates is None
                continue
            valid = [z for z in subsets(set(range(5)) - {x, y}) if all(is_valid(d, x, y, z) for d in dags)]
            assert set(found[0].covariates) in valid if found else not valid


def test_a_treatment_among_very_many_assumed_arrows_is_refused():
    dag = np.triu(np.ones((14, 14), bool), 1)
    with pytest.raises(ValueError, match="too many answers"):
        dag_adjustments(dag, dag, 5, 13)


@pytest.mark.parametrize("seed", range(25))
def test_unobserved_nodes_leave_a_set_exactly_when_an_observed_one_is_valid(seed):
    rng = np.random.default_rng(seed)
    dag = random_dag(6, 0.5, rng)
    graph, unobserved = nx.DiGraph(dag), set(rng.choice(6, 2, replace=False).tolist())
    for x, y in permutations(set(range(6)) - unobserved, 2):
        if nx.has_path(graph, x, y):
            valid = [z for z in subsets(set(range(6)) - {x, y} - unobserved) if is_valid(graph, x, y, z)]
            result = dag_adjustments(dag, np.zeros_like(dag), x, y, unobserved=unobserved)
            assert set(result[0].covariates) in valid if result else not valid


def test_an_assumed_edge_to_an_unobserved_node_leaves_the_effect_unidentified():
    dag, is_assumed = np.triu(np.ones((3, 3), bool), 1), np.zeros((3, 3), bool)
    assert dag_adjustments(dag, is_assumed, 0, 2, unobserved=[1])[0].covariates == ()
    is_assumed[0, 1] = True
    assert dag_adjustments(dag, is_assumed, 0, 2, unobserved=[1]) == []
