"""The paper's two ways to order variables by conditional entropy.

Both place nodes until none is left, and give each the boundary it has among the nodes placed before it.
The min-entropy order (Theorem C.5) places the node of least conditional entropy. TAM (Algorithm 3) places
a layer: it goes down the nodes by conditional entropy, and masks those that depend on one it has taken.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats
from torchtam.information.source import padded
from torchtam.search.boundaries import Boundary, BoundarySearch, Scanned, merit, shrink
from torchtam.search.knowledge import Parents

_MOST_DRIFTS = 2
"""Giving up at the second costs edges where noise is only a little unequal."""
_DIGITS = 10
"""Entropies that differ by rounding alone must tie."""


class OrderedGraph(NamedTuple):
    order: list[int]
    parents: list[Parents]
    layers: Sequence[list[int]] = ()


class Placement:
    """The nodes placed so far, and the boundary of every other node among them."""

    def __init__(self, search: BoundarySearch) -> None:
        self.search, self.scanner = search, search.scanner
        self.order: list[int] = []
        self._layers: list[list[int]] = []
        self.families: dict[int, Scanned] = {}
        d = self.scanner.n_nodes
        self._placed: set[int] = set()
        self._entropy = np.empty(d)
        self._passed_over: dict[int, set[int]] = {}
        self._waiting_for = self.scanner.knowledge.precedes.sum(0)
        self._update(list(range(d)))

    def __iter__(self) -> Iterator[Floats]:
        """Until all are placed: each node's conditional entropy, or infinity if it may not be next."""
        while len(self.order) < len(self._entropy):
            if self.scanner.out_of_time():
                self.place_the_rest()
                return
            self.scanner.report("ordering", len(self.order), len(self._entropy))
            yield np.where(self._waiting_for == 0, self._entropy, np.inf)

    def place(self, nodes: list[int]) -> None:
        self._mark(nodes)
        self._update(self._stale(nodes))

    def place_the_rest(self) -> None:
        """With the boundaries that they have now."""
        while ready := _ascending(np.where(self._waiting_for == 0, self._entropy, np.inf), below=np.inf):
            self._mark(ready)

    def graph(self) -> OrderedGraph:
        parents = [self.families[node].parents for node in range(len(self.order))]
        return OrderedGraph(self.order, self._prune(parents), self._layers)

    def unpruned(self) -> OrderedGraph:
        """For when there is no time to prune."""
        self.scanner.watch.cut_short = True
        return OrderedGraph(self.order, [self.families[node].parents for node in range(len(self.order))])

    def _prune(self, conditions: list[Parents]) -> list[Parents]:
        """A fixed kappa is the paper's PPS, which never shrinks."""
        return conditions if self.search.kappa is not None else shrink(self.scanner, conditions)

    def _stale(self, placed: list[int]) -> list[int]:
        return sorted(node for node, others in self._passed_over.items() if not others.isdisjoint(placed))

    def _find(self, nodes: list[int]) -> dict[int, Boundary]:
        return self.search.grow(nodes, self._placed)

    def _update(self, nodes: list[int]) -> None:
        for node, boundary in self._find(nodes).items() if nodes else ():
            self.families[node], self._passed_over[node] = boundary
            self._entropy[node] = round(boundary.family.entropy, _DIGITS)

    def _mark(self, nodes: list[int]) -> None:
        self.order += nodes
        self._layers.append(nodes)
        self._placed.update(nodes)
        self._waiting_for[nodes] = -1
        for node in nodes:
            del self._passed_over[node]
        if self.scanner.knowledge.orders_nodes:
            self._waiting_for -= self.scanner.knowledge.precedes[nodes].sum(0)


class BackwardPlacement(Placement):
    """Algorithms 1 and 5: condition on all placed nodes, and drop the idle ones when a node is placed."""

    def unpruned(self) -> OrderedGraph:
        return super().unpruned()._replace(parents=self.scanner.knowledge.required_parents)

    def _prune(self, conditions: list[Parents]) -> list[Parents]:
        knowledge, kappa = self.scanner.knowledge, self.search.kappa
        parents = []
        for node, members in enumerate(conditions):
            (added,) = self.scanner.members([(node, members)])
            margins = np.array([one.evidence if kappa is None else one.information - kappa for one in added])
            margins[knowledge.required[list(members), node]] = np.inf
            best = np.argsort(-margins, kind="stable")[: knowledge.most_parents[node]]
            parents.append(tuple(sorted(members[index] for index in best if margins[index] >= 0)))
        return parents

    def _stale(self, placed: list[int]) -> list[int]:
        return sorted(self._passed_over)

    def _find(self, nodes: list[int]) -> dict[int, Boundary]:
        knowledge, placed = self.scanner.knowledge, np.zeros(self.scanner.n_nodes, bool)
        placed[self.order] = True
        usable = knowledge.permitted & placed[:, None] | knowledge.required
        sets = [tuple(np.flatnonzero(usable[:, node]).tolist()) for node in nodes]
        scan = self.scanner.source.scan(np.array(nodes, np.int32), padded(sets))
        merits, threshold = merit(scan, self.search.omega)
        return {
            node: Boundary(Scanned(members, entropy, [], np.flatnonzero(row >= threshold).tolist()), set())
            for node, members, entropy, row in zip(
                nodes, sets, scan.entropy[:, -1], merits[:, :-1], strict=True
            )
        }


def min_entropy(placement: Placement) -> OrderedGraph:
    for entropy in placement:
        placement.place([int(entropy.argmin())])
    return placement.graph()


def tam_of_near_ties(placement: Placement) -> OrderedGraph:
    """Between the two: a layer holds only the nodes whose entropies nearly tie for the least.

    The further the least entropy drifts, the less the order means, and the more counts as a tie. If it
    drifts from early on, the order is not worth finishing, which saves a third of a fit's batches.
    """
    noise, first, n_drifts = 1 / math.sqrt(placement.scanner.source.n_rows), None, 0
    for entropy in placement:
        least = entropy.min()
        first = least if first is None else first
        drift = abs(least - first)
        n_drifts += bool(drift > 3 * noise)
        if n_drifts > _MOST_DRIFTS and 2 * len(placement.order) < len(entropy):
            placement.place_the_rest()
        else:
            placement.place(_masked_layer(placement, _ascending(entropy, below=least + noise + drift / 2)))
    return placement.graph()


def tam(placement: Placement, *, joint_masking: bool = False) -> OrderedGraph:
    for entropy in placement:
        ready = _ascending(entropy, below=np.inf)
        placement.place((_jointly_masked_layer if joint_masking else _masked_layer)(placement, ready))
    return placement.graph()


def _ascending(entropy: Floats, below: float) -> list[int]:
    nodes = np.flatnonzero(entropy < below)
    return nodes[np.argsort(entropy[nodes], kind="stable")].tolist()


def _masked_layer(placement: Placement, ready: list[int]) -> list[int]:
    """The masking test is an entry of the scan that each boundary stopped on, so it needs no data."""
    layer: dict[int, None] = {}
    for node in ready:
        if layer.keys().isdisjoint(placement.families[node].dependent):
            layer[node] = None
    return list(layer)


def _jointly_masked_layer(placement: Placement, ready: list[int]) -> list[int]:
    """Mask on the information in the whole layer so far."""
    layer: list[int] = []
    while ready:
        layer.append(ready.pop(0))
        if not ready or placement.scanner.out_of_time():
            break
        parents = [placement.families[node].parents for node in ready]
        scan = placement.scanner.families(ready * 2, parents + [(*members, *layer) for members in parents])
        entropy, score = scan.entropy.reshape(2, -1), scan.score.reshape(2, -1)
        omega = placement.search.omega
        masked = score[1] >= score[0] if omega is None else entropy[0] - entropy[1] >= omega
        ready = [node for node, is_masked in zip(ready, masked, strict=True) if not is_masked]
        if omega is None:  # a whole layer dilutes the evidence for one of its members
            ready = [node for node in ready if layer[-1] not in placement.families[node].dependent]
    return layer
