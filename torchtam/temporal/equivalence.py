"""Markov equivalence of directed mixed graphs, on their edge matrices.

Each class has one member that contains all the others. Deciding equivalence takes every conditioning
set, so the work doubles with each node of a connected component.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from torchtam.arrays import Flags
from torchtam.temporal.packed import Queries, connected_sources, every_query
from torchtam.temporal.separation import closure

MAX_COMPONENT = 18


class Edges(NamedTuple):
    """Boolean [n, n] matrices. `directed[a, b]` is a -> b, and `bidirected` is symmetric."""

    directed: Flags
    bidirected: Flags

    @classmethod
    def empty(cls, n: int) -> "Edges":
        return cls(np.zeros((n, n), bool), np.zeros((n, n), bool))

    @classmethod
    def with_siblings(cls, directed: Flags) -> "Edges":
        """These edges, and a <-> b wherever they run both ways."""
        return cls(directed, directed & directed.T)

    def __and__(self, other: "Edges") -> "Edges":
        return Edges(self.directed & other.directed, self.bidirected & other.bidirected)

    def __invert__(self) -> "Edges":
        return Edges(~self.directed, ~self.bidirected)

    def listed(self) -> Iterator[tuple[bool, int, int]]:
        """(is bidirected, a, b) for each directed edge, then once for each bidirected one."""
        yield from ((False, a, b) for a, b in np.argwhere(self.directed).tolist())
        yield from ((True, a, b) for a, b in np.argwhere(np.triu(self.bidirected)).tolist())

    def flipped(self, is_bidirected: bool, a: int, b: int) -> "Edges":
        """A copy with this edge added if it is absent, and removed if it is present."""
        directed, bidirected = self.directed.copy(), self.bidirected.copy()
        if is_bidirected:
            bidirected[a, b] = bidirected[b, a] = not bidirected[a, b]
        else:
            directed[a, b] = not directed[a, b]
        return Edges(directed, bidirected)

    def tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.from_numpy(self.directed), torch.from_numpy(self.bidirected)


def saturated(edges: Edges, queries: Queries, barred: Edges | None = None) -> Edges:
    """Add every edge but the `barred` that leaves the answers to these queries as they are."""
    answers = connected_sources(*edges, *queries)
    separated = ~(answers | queries.given)
    inseparable = np.stack([~(separated & target).any(1) for target in queries.targets], axis=1)
    for edge in (Edges.with_siblings(inseparable) & ~edges & ~(barred or edges)).listed():
        larger = edges.flipped(*edge)
        if np.array_equal(connected_sources(*larger, *queries), answers):
            edges = larger
    return edges


def maximal(edges: Edges) -> Edges:
    """The largest equivalent graph."""
    return _by_component(edges, saturated)


def dashed(edges: Edges) -> Edges:
    """The edges of the maximal graph that some equivalent graph lacks."""
    return _by_component(maximal(edges), dispensable)


def dispensable(largest: Edges, queries: Queries) -> Edges:
    """The edges of a saturated graph that can each be removed without changing these queries' answers."""
    answers = connected_sources(*largest, *queries)
    found = Edges.empty(len(largest.directed))
    for edge in largest.listed():
        if np.array_equal(connected_sources(*largest.flipped(*edge), *queries), answers):
            found = found.flipped(*edge)
    return found


def components(edges: Edges) -> list[np.ndarray]:
    joined = closure(torch.from_numpy(edges.directed | edges.directed.T | edges.bidirected)).numpy()
    return [np.flatnonzero(row) for node, row in enumerate(joined) if row.argmax() == node]


def _by_component(edges: Edges, transform: Callable[[Edges, Queries], Edges]) -> Edges:
    parts = components(edges)
    if (largest := max(map(len, parts), default=0)) > MAX_COMPONENT:
        raise ValueError(
            f"Markov equivalence is decided over every conditioning set, for at most {MAX_COMPONENT} "
            f"connected nodes, and this graph connects {largest}. Use project() to keep fewer nodes, or "
            "separability(), which contains the maximal graph and has no limit."
        )
    whole = Edges.empty(len(edges.directed))
    for nodes in parts:
        block = np.ix_(nodes, nodes)
        part = Edges(edges.directed[block], edges.bidirected[block])
        whole.directed[block], whole.bidirected[block] = transform(part, every_query(len(nodes)))
    return whole
