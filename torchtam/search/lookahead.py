"""Pair look-ahead, for parents that are invisible one at a time.

A parent can hide completely only behind a nearly uniform one, as in a parity. So the nodes that look like
pure noise are scanned given one more column, a pivot, which shows every candidate's effect jointly with it.
"""

import numpy as np

from torchtam.arrays import Floats
from torchtam.search.knowledge import Parents
from torchtam.search.scanner import Scanner, ranked

_NEARLY_UNIFORM = 80.0
"""Nats over all rows. A column further from uniform than this lets the other parent show."""
_BUDGET = 400_000
"""Queries times candidates, at the default effort."""
_NEAR_MISSES = (3, 1, 1, 1)
"""How many candidates to follow at each depth. Three or more weak parents show only together."""


class LookAhead:
    """Shows the scanner's pool the hidden pairs. `capacity` is each node's greatest possible entropy."""

    def __init__(self, scanner: Scanner, capacity: Floats, effort: float) -> None:
        self._scanner, self._capacity = scanner, capacity
        self._budget = int(effort * _BUDGET / scanner.n_nodes)
        self._pivots = self._nearly_uniform(scanner.source.pairwise.entropy[:, -1])
        self._done: set[tuple[int, Parents]] = set()
        self._pairs: set[tuple[int, int]] = set()

    def beyond(self, parents: list[Parents]) -> None:
        if not self._pivots or self._scanner.out_of_time():
            return
        entropy = self._scanner.families(self._pivots, [parents[node] for node in self._pivots]).entropy
        residual = np.full(len(parents), -np.inf)
        residual[self._pivots] = entropy
        families = [(node, parents[node]) for node in self._nearly_uniform(residual)]
        families = [family for family in families if family not in self._done]
        self._done.update(families)
        self._scanner.scan_for_pool(self._with_pivots(families), everyone=True)
        self._follow_near_misses(families[: self._budget // 16])

    def _nearly_uniform(self, entropy: Floats) -> list[int]:
        shortfall = np.round(self._capacity - entropy, 9) * self._scanner.source.n_rows
        return np.argsort(shortfall, kind="stable")[: np.sum(shortfall < _NEARLY_UNIFORM)].tolist()

    def _with_pivots(self, families: list[tuple[int, Parents]]) -> list[tuple[int, Parents]]:
        """Dependence is symmetric, so one order of each pair is enough."""
        wanted = []
        # Any three columns include two of equal parity, so half of the pairs reach every triple.
        for parity in (0, 1):
            for node, parents in families:
                for pivot in self._pivots:
                    if len(self._pairs) >= self._budget:
                        break
                    pair = min(node, pivot), max(node, pivot)
                    if sum(pair) % 2 == parity and pair not in self._pairs and pivot not in parents:
                        given = tuple(sorted((*parents, pivot)))
                        if self._scanner.knowledge.allows(node, given):
                            self._pairs.add(pair)
                            wanted.append((node, given))
        return sorted(wanted)

    def _follow_near_misses(self, families: list[tuple[int, Parents]]) -> None:
        """Grow past the point where the evidence stops, along the candidates that came closest."""
        for width in _NEAR_MISSES:
            if not families or self._scanner.out_of_time():
                return
            batches = self._scanner.scan(families, everyone=True)
            closest = [
                best for batch in batches for best in ranked(batch, batch.scan.evidence, -np.inf, width)
            ]
            grown = zip(families, closest, strict=True)
            families = sorted(
                {(node, tuple(sorted((*given, new)))) for (node, given), best in grown for new in best}
            )
