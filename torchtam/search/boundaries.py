"""Markov boundary search (PPS): add the best candidate until none helps, then drop what has become idle.

All nodes advance together, so one step of the search is one batched scan. Scans do not depend on which
nodes are placed, and are cached.
"""

import math
from collections.abc import Collection, Container, Iterable
from typing import NamedTuple

import numpy as np

from torchtam.information.source import Scan
from torchtam.search.knowledge import Parents
from torchtam.search.scanner import Batch, Scanner, ranked

_CACHE_BYTES = 256 << 20
_BYTES_PER_FAMILY, _BYTES_PER_CANDIDATE = 400, 40


class Scanned(NamedTuple):
    """What a scan says about one node and one set of parents."""

    parents: Parents
    entropy: float
    helpful: list[int]
    """The candidates that pass kappa, best first."""
    dependent: list[int]
    """The candidates that pass omega."""


class Boundary(NamedTuple):
    family: Scanned
    passed_over: set[int]
    """Unavailable nodes that the search would have taken. The boundary stands until one is placed."""


def merit(scan: Scan, threshold: float | None) -> tuple[np.ndarray, float]:
    """What to compare with what: information with a numeric threshold, else evidence with zero."""
    return (scan.evidence, 0.0) if threshold is None else (scan.information, threshold)


class BoundarySearch:
    def __init__(self, scanner: Scanner, kappa: float | None = None, omega: float | None = None) -> None:
        self.scanner, self.kappa, self.omega = scanner, kappa, omega
        self._cache: list[dict[Parents, Scanned]] = [{} for _ in range(scanner.n_nodes)]
        self._cached_bytes = 0
        self._required = scanner.knowledge.required_parents

    def grow(self, nodes: Iterable[int], available: Container[int]) -> dict[int, Boundary]:
        """Each node's boundary among the available nodes."""
        if self._cached_bytes > _CACHE_BYTES:
            self._cache, self._cached_bytes = [{} for _ in self._cache], 0
        found = {}
        growing = [(node, self._required[node], set[int]()) for node in nodes]
        while growing:
            may_grow, waiting = not self.scanner.watch.cut_short, []
            for node, parents, passed_over in growing:
                known = self._cache[node]
                while family := known.get(parents):
                    helpful = family.helpful
                    best = next(filter(available.__contains__, helpful), None) if may_grow else None
                    passed_over.update(helpful if best is None else helpful[: helpful.index(best)])
                    if best is None:
                        found[node] = Boundary(family, passed_over)
                        break
                    parents = tuple(sorted((*parents, best)))
                else:
                    waiting.append((node, parents, passed_over))
            if growing := waiting:
                self._fetch([(node, parents) for node, parents, _ in waiting])
                self.scanner.out_of_time()
        return found

    def _fetch(self, families: list[tuple[int, Parents]]) -> None:
        queries = iter(families)
        for batch in self.scanner.scan(families):
            for facts, (node, parents) in zip(self._facts(batch), queries, strict=False):
                self._cache[node][parents] = Scanned(parents, *facts)

    def _facts(self, batch: Batch) -> Iterable[tuple[float, list[int], list[int]]]:
        helpful = dependent = ranked(batch, *merit(batch.scan, self.kappa))
        if self.omega != self.kappa:
            dependent = ranked(batch, *merit(batch.scan, self.omega))
        self._cached_bytes += _BYTES_PER_FAMILY * len(helpful) + _BYTES_PER_CANDIDATE * sum(
            map(len, dependent)
        )
        return zip(batch.scan.entropy[:, -1].tolist(), helpful, dependent, strict=True)


def shrink(
    scanner: Scanner, parents: list[Parents], kappa: float | None = None, spared: Collection[int] = ()
) -> list[Parents]:
    """Drop each node's weakest parent for as long as it lacks evidence, or `kappa` nats of information."""
    parents, required = list(parents), scanner.knowledge.required_parents
    nodes = [node for node in range(len(parents)) if node not in spared]
    least = -math.inf if kappa is None else kappa
    while nodes:
        contributions = scanner.members([(node, parents[node]) for node in nodes])
        shrunk = []
        for node, of_node in zip(nodes, contributions, strict=True):
            idle = [
                (evidence, parent)
                for parent, (information, evidence) in zip(parents[node], of_node, strict=True)
                if (evidence < 0 or information < least) and parent not in required[node]
            ]
            if idle:
                parents[node] = tuple(parent for parent in parents[node] if parent != min(idle)[1])
                shrunk.append(node)
        nodes = shrunk
    return parents
