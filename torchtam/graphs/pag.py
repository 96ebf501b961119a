"""Partial ancestral graphs (PAGs): what all the MAGs with the same independences have in common.

A PAG is a matrix of marks, where [i, j] is the mark at j's end of the edge between i and j. An arrowhead says
that j is no ancestor of i, a tail that it is one, and a circle that the MAGs disagree. Zhang's rules (2008),
which are complete, find the marks on which they agree. Rules 5 to 7 concern selection bias, and are left out.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from torchtam.graphs.ancestral import Mixed
from torchtam.graphs.dag import Adjacency, ancestors, parent_sets

Marks = NDArray[np.int8]
NO_EDGE, CIRCLE, ARROWHEAD, TAIL = range(4)

Relation = Literal["causes", "may_cause", "confounded", "undecided"]
ENDS: dict[Relation, tuple[int, int]] = {
    "causes": (TAIL, ARROWHEAD),
    "may_cause": (CIRCLE, ARROWHEAD),
    "confounded": (ARROWHEAD, ARROWHEAD),
    "undecided": (CIRCLE, CIRCLE),
}
"""The marks at the source and at the target."""


def marks_of(mag: Mixed) -> Marks:
    return (ARROWHEAD * (mag.directed | mag.bidirected) + TAIL * mag.directed.T).astype(np.int8)


def pag_of(mag: Mixed, known: Adjacency | None = None) -> Marks:
    """The PAG of a MAG. `known` flags marks of the MAG that are certain on other grounds."""
    return _Rules(mag, known).marks()


def some_mag(marks: Marks) -> Mixed:
    """A MAG of the class: circles become tails, or arrowheads that make no new collider (Zhang 2008)."""
    is_head, is_apart = marks == ARROWHEAD, (marks == NO_EDGE) & ~np.eye(len(marks), dtype=bool)
    directed, undecided = is_head & ~is_head.T, (marks == CIRCLE) & (marks.T == CIRCLE)
    while undecided.any():
        is_open = undecided.any(0)
        sinks = np.flatnonzero(is_open & ~ancestors(directed)[:, is_open].any(1))
        colliders = [is_apart[undecided[sink]][:, undecided[sink] | is_head[:, sink]].sum() for sink in sinks]
        sink = sinks[np.argmin(colliders)]
        directed[undecided[sink], sink] = True
        undecided[sink] = undecided[:, sink] = False
    return Mixed(directed, is_head & is_head.T)


def relations(pag: Marks) -> Iterator[tuple[int, int, Relation]]:
    """Each edge once. Where its marks are alike, the source is the lower node."""
    named = {ends: relation for relation, ends in ENDS.items()}
    for a, b in np.argwhere(pag).tolist():
        ends = pag.item(b, a), pag.item(a, b)
        if ends in named and (a < b or ends[0] != ends[1]):
            yield a, b, named[ends]


class _Rules:
    """The MAG holds every mark already, so a rule need only say which of them to reveal."""

    def __init__(self, mag: Mixed, known: Adjacency | None) -> None:
        self._true = marks_of(mag)
        self._adjacent = parent_sets(self._true != NO_EDGE)
        # For each node, the neighbours whose edge has this mark at the node.
        self._circles = [set(others) for others in self._adjacent]
        self._heads: list[set[int]] = [set() for _ in self._adjacent]
        self._tails: list[set[int]] = [set() for _ in self._adjacent]
        for b, into in enumerate(parent_sets(self._true == ARROWHEAD)):
            for a in self._adjacent[b]:
                is_collider = a in into and len(into - self._adjacent[a]) > 1
                if is_collider or (known is not None and known[a, b]):
                    self._reveal(a, b)
        while self._apply(self._by_rules_1_to_4) or self._apply(self._by_rules_8_to_10):
            pass

    def marks(self) -> Marks:
        marks = self._true.copy()
        for b, others in enumerate(self._circles):
            marks[list(others), b] = CIRCLE
        return marks

    def _apply(self, is_fixed: Callable[[int, int], bool]) -> bool:
        n_revealed = 0
        for b, others in enumerate(self._circles):
            for a in list(others):
                if is_fixed(a, b):
                    self._reveal(a, b)
                    n_revealed += 1
        return n_revealed > 0

    def _reveal(self, a: int, b: int) -> None:
        """The mark at b. Without selection bias, a tail faces an arrowhead."""
        self._circles[b].discard(a)
        if self._true.item(a, b) == ARROWHEAD:
            self._heads[b].add(a)
        else:
            self._tails[b].add(a)
            self._reveal(b, a)

    def _by_rules_1_to_4(self, a: int, b: int) -> bool:
        adjacent, heads, tails = self._adjacent, self._heads, self._tails
        if heads[b] - adjacent[a] - {a}:  # b is no collider
            return True
        if any(a in heads[c] and (c in tails[a] or b in tails[c]) for c in heads[b]):  # b is no ancestor of a
            return True
        between = heads[b] & self._circles[a]
        return any(len(between - adjacent[c]) > 1 for c in between) or self._is_discriminated(a, b)

    def _is_discriminated(self, a: int, b: int) -> bool:
        """Whether colliders that are all parents of a lead to b from a node that is not adjacent to a."""
        heads, tails = self._heads, self._tails
        colliders = [c for c in self._adjacent[b] if a in tails[c] and b in heads[c]]
        for c in colliders:
            if heads[c] - self._adjacent[a]:
                return True
            colliders += [e for e in heads[c] if a in tails[e] and c in heads[e] and e not in colliders]
        return False

    def _by_rules_8_to_10(self, a: int, b: int) -> bool:
        """Whether b must be an ancestor of a: of two ways to a that do not collide at b, one leaves b."""
        if b not in self._heads[a]:
            return False
        goals = {a} | {c for c in self._heads[a] if a in self._tails[c]}
        ways = {c for c in self._adjacent[b] - self._heads[b] if self._leads(b, c, goals)}
        return bool(ways & self._tails[b]) or any(
            c not in self._adjacent[e] for c, e in combinations(ways, 2)
        )

    def _leads(self, a: int, b: int, goals: set[int]) -> bool:
        """Whether a -> b would force a directed path to one of the goals."""
        steps, seen = [(a, b)], set()
        for earlier, node in steps:
            if node in goals:
                return True
            for later in self._adjacent[node] - self._heads[node] - self._adjacent[earlier] - {earlier}:
                if (node, later) not in seen:
                    seen.add((node, later))
                    steps.append((node, later))
        return False
