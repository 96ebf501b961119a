"""Ancestral graphs by their definitions, with networkx's d-separation as the only tool."""

from functools import cache
from itertools import chain, combinations, islice, product

import networkx as nx
import numpy as np
from tables import random_dag

from torchtam.graphs.ancestral import Mixed, maximal_ancestral
from torchtam.graphs.pag import ARROWHEAD, CIRCLE, TAIL


def with_hidden(seed, n_shown=5):
    """A DAG whose first nodes are shown. Each of the others has two or three children."""
    rng = np.random.default_rng(seed)
    d = n_shown + rng.integers(1, 4)
    dag = np.zeros((d, d), bool)
    dag[:n_shown, :n_shown] = random_dag(n_shown, rng.uniform(0.15, 0.45), rng)
    for hidden in range(n_shown, d):
        dag[hidden, rng.permutation(n_shown)[: 2 + (rng.random() < 0.2)]] = True
        if not nx.has_path(nx.DiGraph(dag), hidden, parent := rng.integers(d)) and rng.random() < 0.4:
            dag[parent, hidden] = True
    return dag


def sparse_seeds(count, n_shown=5, most_edges=6):
    """Seeds whose graphs have few enough edges to try every kind of each."""
    seeds = (seed for seed in range(10**6) if _n_edges(with_hidden(seed, n_shown), n_shown) <= most_edges)
    return list(islice(seeds, count))


def _n_edges(dag, n_shown):
    mag = maximal_ancestral(Mixed.of(dag, range(n_shown, len(dag))))
    return mag.directed.sum() + mag.bidirected.sum() // 2


def as_dag(graph):
    dag = nx.DiGraph(graph.directed)
    for a, b in np.argwhere(np.triu(graph.bidirected)).tolist():
        dag.add_edges_from([((a, b), a), ((a, b), b)])
    return dag


def statements(n):
    for a, b in combinations(range(n), 2):
        others = set(range(n)) - {a, b}
        for given in chain.from_iterable(combinations(others, size) for size in range(n - 1)):
            yield a, b, given


def independences(dag, n):
    return {(a, b, given) for a, b, given in statements(n) if nx.is_d_separator(dag, a, b, set(given))}


def true_marks(dag, n):
    """Of the MAG: an edge for each pair that no set separates, with a tail at each ancestor."""
    marks, separable = np.zeros((n, n), np.int8), {(a, b) for a, b, _ in independences(dag, n)}
    for a, b in set(combinations(range(n), 2)) - separable:
        for one, other in ((a, b), (b, a)):
            marks[other, one] = TAIL if nx.has_path(dag, one, other) else ARROWHEAD
    return marks


def equivalent_mags(dag, n):
    """The marks of every MAG with the DAG's independences, by trying every kind of each edge."""
    true, wanted = true_marks(dag, n), independences(dag, n)
    pairs = np.argwhere(np.triu(true))
    for ends in product([(TAIL, ARROWHEAD), (ARROWHEAD, TAIL), (ARROWHEAD, ARROWHEAD)], repeat=len(pairs)):
        marks = np.zeros_like(true)
        marks[*pairs.T[::-1]], marks[*pairs.T] = np.reshape(ends, (-1, 2)).T
        if (_colliders(marks) != _colliders(true)).any():
            continue
        other = as_dag(Mixed(marks.T == TAIL, (marks == ARROWHEAD) & (marks.T == ARROWHEAD)))
        if nx.is_directed_acyclic_graph(other) and _is_ancestral(other, marks):
            is_same = (
                nx.is_d_separator(other, a, b, set(z)) == ((a, b, z) in wanted) for a, b, z in statements(n)
            )
            if all(is_same):
                yield marks


@cache
def true_pag(seed, n_shown=5):
    members = np.array(list(equivalent_mags(nx.DiGraph(with_hidden(seed, n_shown)), n_shown)))
    return np.where((members == members[0]).all(0), members[0], CIRCLE)


def _is_ancestral(dag, marks):
    return not any(nx.has_path(dag, b, a) for a, b in np.argwhere(marks == ARROWHEAD).tolist())


def _colliders(marks):
    """The unshielded ones, which equivalent graphs share."""
    heads = marks == ARROWHEAD
    return heads[:, None] & heads & (marks == 0)[:, :, None] & ~np.eye(len(marks), dtype=bool)[:, :, None]


def some_mag(pag):
    """Circles become tails, and the undecided edges a DAG with no new collider (Zhang 2008, Theorem 2)."""
    heads, undecided = pag == ARROWHEAD, nx.Graph((pag == CIRCLE) & (pag.T == CIRCLE))
    directed, order = heads & ~heads.T, []
    for _ in pag:  # by maximum cardinality search
        node = max(set(undecided) - set(order), key=lambda node: len(set(undecided[node]) & set(order)))
        directed[[other for other in undecided[node] if other in order], node] = True
        order.append(node)
    return Mixed(directed, heads & heads.T)
