"""Hidden causes of any shape, which show only as an independence that no DAG can hold.

If a -> b <-> c, a DAG must join a to c as well. So each side of a triangle that some set separates is taken
out in turn, and the third corner becomes a collider in every way. Scans score the result as an ancestral
graph: a signed sum of family scores over its heads and tails (Hu and Evans 2024).
"""

from collections.abc import Callable, Collection, Iterator
from itertools import chain, combinations, product
from typing import NamedTuple

from torchtam.graphs.dag import reached
from torchtam.hidden.climbing import SURCHARGE_NATS
from torchtam.information.source import Family
from torchtam.search.knowledge import Parents
from torchtam.search.scanner import Scanner

_LARGEST_DISTRICT = 4
"""In larger ones the sum can exceed the likelihood of any distribution, and a search would exploit that."""
_MOST_PAIRED = 4


class _Opening(NamedTuple):
    """An edge, and the third corners of some of its triangles."""

    a: int
    corners: tuple[int, ...]
    c: int


class _Graph(NamedTuple):
    """A hidden root with two children is a pair of spouses here. Other hidden nodes stay parents."""

    parents: list[set[int]]
    spouses: list[set[int]]

    @classmethod
    def of(cls, families: list[Parents], n_shown: int) -> "_Graph":
        graph = cls([set(parents) for parents in families], [set() for _ in families])
        for hidden in range(n_shown, len(families)):
            children = {node for node, parents in enumerate(families) if hidden in parents}
            if len(children) == 2 and max(children) < n_shown and not families[hidden]:
                for child in children:
                    graph.parents[child].remove(hidden)
                    graph.spouses[child] |= children - {child}
        return graph

    def families(self) -> list[Parents]:
        pairs = [(a, b) for b, spouses in enumerate(self.spouses) for a in sorted(spouses) if a < b]
        parents = [sorted(of_node) for of_node in self.parents] + [[] for _ in pairs]
        for hidden, pair in enumerate(pairs, len(self.parents)):
            for child in pair:
                parents[child].append(hidden)
        return list(map(tuple, parents))

    def with_edges(self, *edges: tuple[int, str, int]) -> "_Graph":
        graph = _Graph(list(self.parents), list(self.spouses))
        for a, kind, b in edges:
            for node, other, arrow in ((a, b, "<-"), (b, a, "->")):
                graph.parents[node] = graph.parents[node] - {other} | ({other} if kind == arrow else set())
                graph.spouses[node] = graph.spouses[node] - {other} | ({other} if kind == "<->" else set())
        return graph

    def are_adjacent(self, a: int, b: int) -> bool:
        return a in self.parents[b] or b in self.parents[a] or a in self.spouses[b]


class Triangles:
    """`spared` nodes keep their families. `obeys` says whether prior knowledge admits a graph."""

    def __init__(
        self, scanner: Scanner, spared: Collection[int], obeys: Callable[[list[Parents]], bool]
    ) -> None:
        self._scanner, self._spared, self._obeys = scanner, set(spared), obeys
        self._scores: dict[Family, float] = {}

    def opened(self, families: list[Parents]) -> tuple[list[Parents], float]:
        """The graph with as many triangles opened as pay, and what that gains."""
        d = self._scanner.n_nodes
        graph, frozen, total, before = _Graph.of(families, d), set[int](), 0.0, -1.0
        for members in (reached(node, graph.spouses) for node in range(d)):
            has_hidden_parent = any(parent >= d for node in members for parent in graph.parents[node])
            if has_hidden_parent or members & self._spared or len(members) > _LARGEST_DISTRICT:
                frozen |= members
        while total > before and not self._scanner.out_of_time():
            before = total
            for opening in self._separable(graph, frozen):
                graph, gain = self._best([graph, *_rivals(graph, frozen, opening)], frozen, opening)
                total += gain
        return graph.families(), total

    def _separable(self, graph: _Graph, frozen: set[int]) -> list[_Opening]:
        """Where an edge lacks evidence without one or two of its corners, the clearest first."""
        tests = {}
        for c in sorted(set(range(self._scanner.n_nodes)) - frozen):
            into = sorted(graph.parents[c] | graph.spouses[c])
            for a in into:
                shared = [b for b in into if b not in frozen and graph.are_adjacent(a, b)]
                for corners in (*combinations(shared, 1), *combinations(shared[:_MOST_PAIRED], 2)):
                    given = graph.parents[c] - {a, *corners}
                    tests[_Opening(a, corners, c)] = (
                        (c, tuple(sorted(given | {a}))),
                        (c, tuple(sorted(given))),
                    )
        self._fetch(chain.from_iterable(tests.values()))
        evidence = {key: self._scores[joined] - self._scores[alone] for key, (joined, alone) in tests.items()}
        return sorted((key for key in tests if evidence[key] < -SURCHARGE_NATS), key=evidence.__getitem__)

    def _best(self, graphs: list[_Graph], frozen: set[int], opening: _Opening) -> tuple[_Graph, float]:
        """With its gain over the first. A change of ancestors may alter the heads of any district."""
        married = (node for node, spouses in enumerate(graphs[0].spouses) if spouses)
        nodes = {opening.a, *opening.corners, opening.c, *married} - frozen
        sums = [[_ways(head, tail) for head, tail in _heads(graph, nodes)] for graph in graphs]
        self._fetch(family for heads in sums for ways in heads for way in ways for family in way)
        totals = [
            sum(max(map(self._sum, ways)) for ways in heads)
            - SURCHARGE_NATS * sum(map(len, graph.spouses)) / 2
            for graph, heads in zip(graphs, sums, strict=True)
        ]
        ranked = sorted(range(len(graphs)), key=lambda index: -round(totals[index] - totals[0], 3))
        best = next(index for index in ranked if not index or self._obeys(graphs[index].families()))
        return graphs[best], totals[best] - totals[0]

    def _sum(self, signs: dict[Family, int]) -> float:
        return sum(sign * self._scores[family] for family, sign in signs.items())

    def _fetch(self, families: Iterator[Family]) -> None:
        if new := [family for family in dict.fromkeys(families) if family not in self._scores]:
            scan = self._scanner.families(*zip(*new, strict=True))
            self._scores.update(zip(new, scan.score.tolist(), strict=True))


def _rivals(graph: _Graph, frozen: set[int], opening: _Opening) -> Iterator[_Graph]:
    """The graphs without the edge, in which its corners are colliders."""
    a, corners, c = opening
    if not graph.are_adjacent(a, c) or not all(graph.are_adjacent(end, b) for end in (a, c) for b in corners):
        return
    for from_a, *from_c in product(("->", "<->"), repeat=1 + len(corners)):
        edges = [
            edge for b, kind in zip(corners, from_c, strict=True) for edge in ((a, from_a, b), (c, kind, b))
        ]
        rival = graph.with_edges((a, "", c), *edges)
        is_kept = a not in frozen or (rival.parents[a], rival.spouses[a]) == (
            graph.parents[a],
            graph.spouses[a],
        )
        is_small = all(len(reached(b, rival.spouses)) <= _LARGEST_DISTRICT for b in corners)
        if (
            is_kept
            and is_small
            and not any(b in reached(p, rival.parents) for b in corners for p in rival.parents[b])
        ):
            yield rival


def _heads(graph: _Graph, nodes: set[int]) -> Iterator[tuple[set[int], set[int]]]:
    """Each set that holds no member's ancestor and shares a district among its ancestors, with its tail: the
    rest of that district, and the parents of it all.
    """
    for first in sorted(nodes):
        if not graph.spouses[first]:
            yield {first}, graph.parents[first]
            continue
        ancestry = {
            node: reached(node, graph.parents) for node in reached(first, graph.spouses) if node >= first
        }
        for others in _subsets(sorted(ancestry.keys() - {first})):
            head = {first, *others}
            joined = reached(first, graph.spouses, set().union(*(ancestry[node] for node in head)))
            if head <= joined and all(ancestry[node] & head == {node} for node in head):
                yield head, joined.union(*(graph.parents[node] for node in joined)) - head


def _ways(head: set[int], tail: set[int]) -> list[dict[Family, int]]:
    """The head's term as signed families of each member. Entropies agree on it, but curves need not."""
    return [
        {
            (target, tuple(sorted({*tail, *some}))): (-1) ** (len(head) - 1 - len(some))
            for some in _subsets(sorted(head - {target}))
        }
        for target in sorted(head)
    ]


def _subsets(nodes: list[int]) -> Iterator[tuple[int, ...]]:
    return chain.from_iterable(combinations(nodes, size) for size in range(len(nodes) + 1))
