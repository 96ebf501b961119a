"""Choosing between the entropy order's graph and the refined one, a neighbourhood at a time."""

import math
from statistics import median

import numpy as np

from torchtam.arrays import Floats
from torchtam.graphs.dag import components, from_parents, is_acyclic
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.orders import OrderedGraph
from torchtam.search.scanner import Scanner

DECISIVE_NATS = 3.0
_EQUAL_ENTROPY_NATS = 5.0
"""What it says for a family that its entropy matches the others', where most do match."""
_MOST = 0.7
"""Nearly all nodes match or few do, so the exact share matters little."""


def keep_unless_beaten(
    scanner: Scanner, first: OrderedGraph, refined: OrderedGraph, gains: Floats
) -> tuple[list[Parents], bool]:
    """`first`, with the refined families wherever they gain decisively; else noise would settle near ties.

    Also says whether such a gain came from breaking the first graph's order.
    """
    gains = gains + _equal_entropy_gains(scanner, first, refined)
    parents, beaten = choose_by_neighbourhood(scanner.knowledge, first.parents, refined.parents, gains)
    position = {node: place for place, node in enumerate(first.order)}
    return parents, any(position[p] > position[node] for node in beaten for p in refined.parents[node])


def choose_by_neighbourhood(
    knowledge: Knowledge, first: list[Parents], second: list[Parents], gains: Floats
) -> tuple[list[Parents], list[int]]:
    """`first` wherever `second` does not gain decisively, and the nodes at which it does."""
    differing: list[set[int]] = [set() for _ in gains]
    for node, (old, new) in enumerate(zip(first, second, strict=True)):
        for other in set(old) ^ set(new):
            differing[node].add(other)
            differing[other].add(node)
    parents, beaten, undecided = list(second), list[int](), []
    for group in components(differing):
        if gains[group].sum() < DECISIVE_NATS:
            undecided.append(group)
        else:
            beaten += group
    # Restoring all at once is the common case, and may be acyclic where no single group is.
    for nodes in [[node for group in undecided for node in group], *undecided]:
        restored = list(parents)
        for node in nodes:
            restored[node] = first[node]
        if restored != parents and is_acyclic(restored):
            parents = restored
    if knowledge.orders_nodes and not knowledge.admits(from_parents(parents)):
        parents = second
    return parents, beaten


def _equal_entropy_gains(scanner: Scanner, first: OrderedGraph, refined: OrderedGraph) -> Floats:
    """Equal conditional entropies identify a graph even where a sparser one fits as well (condition C3)."""
    nodes = [*range(scanner.n_nodes)] * 2
    entropy = scanner.families(nodes, first.parents + refined.parents).entropy.reshape(2, -1)
    if not have_equal_entropies(entropy[0], scanner.source.n_rows):
        return np.zeros(scanner.n_nodes)
    matches = _are_near(entropy, median(entropy[0].tolist()), scanner.source.n_rows)
    return _EQUAL_ENTROPY_NATS * (matches[1] * 1.0 - matches[0])


def have_equal_entropies(entropies: Floats, n_rows: int) -> bool:
    return bool(_are_near(entropies, median(entropies.tolist()), n_rows).mean() >= _MOST)


def _are_near(entropies: Floats, centre: float, n_rows: int) -> np.ndarray:
    return abs(entropies - centre) < 1.5 / math.sqrt(n_rows)
