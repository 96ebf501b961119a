"""Markov equivalence classes.

DAGs with the same adjacencies and the same unshielded colliders imply the same independences. The CPDAG
of a class directs the edges on which all its members agree; Meek's rules (1995) derive them.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from torchtam.graphs.dag import Adjacency, parent_sets


class PartialDag:
    """The class of a DAG, which `direct` narrows down one choice at a time.

    `experiments` has equal numbers for nodes that were always set together, or never. An edge between
    others is fixed, since some experiment set one end alone (Hauser and Bühlmann 2012).
    """

    def __init__(self, parents: Sequence[Collection[int]], experiments: Sequence[int] = ()) -> None:
        self.adjacent = [set(of_node) for of_node in parents]
        for node, of_node in enumerate(parents):
            for parent in of_node:
                self.adjacent[parent].add(node)
        self.open = [set(nodes) for nodes in self.adjacent]
        self.parents: list[set[int]] = [set() for _ in parents]
        self.direct(
            (parent, node)
            for node, of_node in enumerate(parents)
            for parent in of_node
            if len(set(of_node) - self.adjacent[parent]) > 1
            or (experiments and experiments[parent] != experiments[node])
        )

    def direct(self, edges: Iterable[tuple[int, int]]) -> None:
        """Direct those of the edges that are open, and every edge that this forces."""
        touched: set[int] = set()
        for source, target in edges:
            touched |= self._fix(source, target)
        while touched:
            node = touched.pop()
            for other in list(self.open[node]):
                if self._is_forced(node, other):
                    touched |= self._fix(node, other)
                elif self._is_forced(other, node):
                    touched |= self._fix(other, node)

    def matrix(self) -> Adjacency:
        """An open edge has both entries set."""
        matrix = np.zeros((len(self.parents),) * 2, bool)
        for node, parents in enumerate(self.parents):
            matrix[list(parents | self.open[node]), node] = True
        return matrix

    def _fix(self, source: int, target: int) -> set[int]:
        """Returns the nodes whose open edges may be forced now."""
        if target not in self.open[source]:
            return set()
        self.open[source].remove(target)
        self.open[target].remove(source)
        self.parents[target].add(source)
        return {source, target} | self.open[source]

    def _is_forced(self, a: int, b: int) -> bool:
        """Whether b -> a would lead to a cycle or a new collider: Meek's rules 1 to 4."""
        if self.parents[a] - self.adjacent[b] or any(a in self.parents[c] for c in self.parents[b]):
            return True
        between = self.parents[b] & self.open[a]
        return any(len(between - self.adjacent[c]) > 1 for c in between) or any(
            (self.parents[c] & self.open[a]) - self.adjacent[b] for c in self.parents[b] & self.adjacent[a]
        )


def cpdag(dag: Adjacency, experiments: Sequence[int] = ()) -> Adjacency:
    """`dag` with both entries set where its equivalence class leaves the direction open."""
    return PartialDag(parent_sets(dag), experiments).matrix()


def member(partial: Adjacency) -> Adjacency:
    """A DAG of a class (Dor and Tarsi 1992). PC's graph may have none, and then gets a DAG that is near."""
    dag, rest, waiting = np.zeros_like(partial), partial.copy(), list(range(len(partial)))

    def faults_as_sink(node: int) -> tuple[int, int]:
        """The arrows that would turn, and the new colliders."""
        adjacent, is_open = rest[node] | rest[:, node], rest[node] & rest[:, node]
        apart = adjacent & ~(rest[is_open] | rest.T[is_open])
        return (rest[node] & ~is_open).sum(), apart.sum() - is_open.sum()

    while waiting:
        waiting.remove(sink := min(waiting, key=faults_as_sink))
        dag[:, sink] = rest[sink] | rest[:, sink]
        rest[sink] = rest[:, sink] = False
    return dag
