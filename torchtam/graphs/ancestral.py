"""Graphs with hidden common causes (Richardson and Spirtes 2002), without selection bias.

Hiding nodes of a DAG leaves a mixed graph: arrows, and bidirected edges between nodes with a hidden common
cause. Its maximal ancestral graph (MAG) has the same independences, and an edge wherever no set separates a
pair. That edge is an arrow if one end is an ancestor of the other, and otherwise bidirected.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from torchtam.graphs.dag import Adjacency, ancestors, components, parent_sets, reached, topological_order


class Mixed(NamedTuple):
    directed: Adjacency
    """Acyclic."""
    bidirected: Adjacency
    """Symmetric. A pair may have an arrow as well."""

    @classmethod
    def of(cls, dag: Adjacency, hidden: Collection[int] = ()) -> "Mixed":
        """The latent projection of a DAG on its other nodes, in their order (Verma and Pearl 1990)."""
        directed, bidirected = dag.copy(), np.zeros_like(dag)
        for node in reversed(topological_order(dag)):
            if node in hidden:
                directed[directed[:, node]] |= directed[node]
                bidirected |= np.outer(directed[node], directed[node])
        np.fill_diagonal(bidirected, False)
        shown = [node for node in range(len(dag)) if node not in hidden]
        return cls(directed[np.ix_(shown, shown)], bidirected[np.ix_(shown, shown)])


def m_separated(graph: Mixed, first: Iterable[int], second: Iterable[int], given: Iterable[int] = ()) -> bool:
    """Whether no walk joins the two sets that has all its colliders, and no other node, in `given`."""
    return not m_connected(graph, first, given)[list(second)].any()


def m_connected(graph: Mixed, first: Iterable[int], given: Iterable[int] = ()) -> Adjacency:
    """[nodes]: where such walks from `first` end. A given node counts if the others leave it connected."""
    is_given, leaving = np.zeros((2, len(graph.directed)), bool)
    is_given[list(given)] = leaving[list(first)] = True
    at_tail, at_head = leaving, np.zeros_like(leaving)
    while True:
        through_head = np.where(is_given, at_head, at_tail)
        through_tail = (at_head | at_tail) & ~is_given
        tails = at_tail | graph.directed[:, through_head].any(1)
        heads = at_head | graph.directed[through_tail].any(0) | graph.bidirected[through_head].any(0)
        if (tails == at_tail).all() and (heads == at_head).all():
            return heads | tails
        at_tail, at_head = tails, heads


def maximal_ancestral(graph: Mixed) -> Mixed:
    """The MAG. Two nodes are inseparable if colliders that are their own ancestors join them."""
    is_ancestor, spouses = ancestors(graph.directed), parent_sets(graph.bidirected)
    directed, bidirected = graph.directed.copy(), np.zeros_like(graph.directed)
    for nodes in components(spouses):
        above = {node: {node, *np.flatnonzero(is_ancestor[:, node]).tolist()} for node in nodes}
        for b in nodes:
            own = list(reached(b, spouses, above[b]))
            directed[:, b] = graph.directed[:, own].any(1)
            directed[own, b], directed[b, b] = True, False
            for a in nodes:
                if a not in above[b] and b not in above[a]:
                    bidirected[a, b] = a in reached(b, spouses, above[a] | above[b])
    return Mixed(directed, bidirected)
