"""Order refinement: climb on the pool, scan the families that the climb used, and repeat.

The climb needs no data, and each round sends all its new families to the source as one batch.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from torchtam.graphs.dag import Adjacency
from torchtam.search.climbing import DRAWS_PER_KICK, explore
from torchtam.search.knowledge import Parents
from torchtam.search.orders import OrderedGraph
from torchtam.search.plan import Plan
from torchtam.search.scanner import Outcome, Scanner

_ROUNDS = 2
"""Idle ones. A second mends about one error in a hundred, and more mend none."""
_KICKS_PER_NODE = 2
"""Without kicks the climb stops at a wrong order, with a third more errors on standard networks."""
_FEWEST_NODES = 24
"""Smaller graphs get the work of this many. With less, a few measured columns stop at a wrong order."""
_MOST_ROUNDS = 30
"""A bound on the time, for tables that no sparse graph explains."""
_PROGRESS_NATS = 3.0
"""A round that gains this much does not count against the effort."""

Node = int
Mask = int


class Refinement:
    """On the scanner's pool, which holds what every earlier scan showed."""

    def __init__(self, scanner: Scanner, plan: Plan) -> None:
        assert scanner.pool
        self._scanner, self._knowledge, self.pool = scanner, scanner.knowledge, scanner.pool
        self._random, self._effort = np.random.default_rng(plan.seed), plan.effort
        self._is_bound: Adjacency = np.logical_or(
            self._knowledge.precedes.any(0), self._knowledge.precedes.any(1)
        )
        self._hubs: set[tuple[Node, Parents]] = set()
        self._visited: set[tuple[Node, Mask]] = set()
        self._surrounded: set[tuple[Node, Parents]] = set()
        self._order = np.empty(0, np.int64)
        self._parents: list[Parents] = []
        self.scores = np.empty(0)

    def add_hub(self, node: Node, parents: Parents, score: float) -> None:
        """Pool a family that is too large to learn from by scanning it or its neighbours."""
        self.pool.add([node], [parents], [score])
        self._hubs.add((node, parents))
        self._surrounded.add((node, parents))

    def run_twice(
        self, start: OrderedGraph, looks: Sequence[Callable[[list[Parents]], None]]
    ) -> OrderedGraph:
        """Each of `looks` scans around a graph. A better graph may show them where else to look."""
        for is_first_pass in (True, False):
            n_scans = self._scanner.n_scans
            for look in looks:
                look(start.parents)
            if is_first_pass or self._scanner.n_scans > n_scans:
                start = self.run(start, self._effort)
        return start

    def run(self, start: OrderedGraph, effort: float, most_edges: float = math.inf) -> OrderedGraph:
        """Leaves the score of each node's family in `scores`. Stops early on a graph past `most_edges`."""
        self._order, d = np.array(start.order, np.int64), max(len(start.order), _FEWEST_NODES)
        self._explore(0)
        patience, idle_rounds = round(_ROUNDS * effort), 0
        for index in range(round(_MOST_ROUNDS * effort)):
            if idle_rounds >= patience or self._scanner.out_of_time():
                break
            self._scanner.report("refining", index, index + patience - idle_rounds)
            before = self.scores.sum()
            self._scan([*self._around_current(), *sorted(self._most_promising(d))])
            self._explore(_KICKS_PER_NODE * d)
            self._scanner.keep(Outcome(self._parents))
            idle_rounds += bool(self.scores.sum() - before < _PROGRESS_NATS)
            if sum(map(len, self._parents)) > most_edges:
                break
        return OrderedGraph(self._order.tolist(), self._parents)

    def _explore(self, n_kicks: int) -> None:
        if self._parents:  # the pool may have given their bits away
            self.pool.add(range(len(self._parents)), self._parents, self.scores)
        families, draws = self.pool.families, self._random.integers(1 << 40, size=(n_kicks, DRAWS_PER_KICK))
        choice, self._visits = explore(families, self._knowledge.precedes, self._is_bound, self._order, draws)
        chosen = np.arange(len(choice)), choice
        self._parents = [self.pool.parents(*family) for family in enumerate(families.masks[chosen].tolist())]
        self.scores = families.scores[chosen]

    def _around_current(self) -> Iterator[tuple[Node, Parents]]:
        """Each family in use, less each parent, and with that parent as the child."""
        fresh = [family for family in enumerate(self._parents) if family not in self._surrounded]
        self._surrounded.update(fresh)
        knowledge = self._knowledge
        for node, parents in fresh:
            yield node, parents
            for index, parent in enumerate(parents):
                if not knowledge.required.item(parent, node):
                    others = parents[:index] + parents[index + 1 :]
                    yield node, others
                    swapped = tuple(sorted({*others, node, *knowledge.required_parents[parent]}))
                    if knowledge.allows(parent, swapped):
                        yield parent, swapped

    def _most_promising(self, most: int) -> Iterator[tuple[Node, Parents]]:
        """The unscanned families of the orders that came closest to being kept."""
        families, visits = self.pool.families, self._visits
        live = np.arange(visits.shape[1]) < families.n_families[:, None]
        nodes, indices = np.nonzero(live & (visits < np.inf))
        best = np.argsort(visits[nodes, indices], kind="stable")
        for key in zip(nodes[best].tolist(), families.masks[nodes, indices][best].tolist(), strict=True):
            if key not in self._visited:
                self._visited.add(key)
                family = key[0], self.pool.parents(*key)
                if self._is_new(family):
                    yield family
                    if not (most := most - 1):
                        return

    def _scan(self, wanted: Iterable[tuple[Node, Parents]]) -> None:
        self._scanner.scan_for_pool(list(filter(self._is_new, dict.fromkeys(wanted))))

    def _is_new(self, family: tuple[Node, Parents]) -> bool:
        return family not in self._scanner.scanned and family not in self._hubs
