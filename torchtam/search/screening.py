"""Shortlists for wide tables, where most columns have nothing to say about a given node.

A few scans of each node look at every column. The best candidates they find, and the nodes that found it,
form the shortlist for all its other scans.
"""

from torchtam.information.source import padded
from torchtam.search.knowledge import Parents
from torchtam.search.scanner import Scanner, ranked

NARROW = 128
"""Up to this many nodes, a full scan costs no more than packing a shortlist."""

_LENGTH = 32
"""Longer lists find no more, and a third of this loses edges."""
_FOUND_PER_SCAN = 12
"""With fewer, a hub's neighbours crowd each other out."""
_BLANKET_STEPS = 3
"""Spouses show from the second step on, and steps past the third add nothing."""


class Screen:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._ranks: list[dict[int, float]] = [{} for _ in range(scanner.n_nodes)]
        self._widened: set[tuple[int, Parents]] = set()

    def make_shortlists(self) -> None:
        """Conditioning on the strongest neighbours brings out the columns that they share a child with."""
        families = dict(enumerate(self._scanner.knowledge.required_parents))
        for _ in range(_BLANKET_STEPS):
            best = self._scan(list(families.items()))
            families = {node: tuple(sorted((*families[node], new))) for node, new in best.items()}

    def widen(self, parents: list[Parents]) -> None:
        self._scan(list(enumerate(parents)))

    def _scan(self, families: list[tuple[int, Parents]]) -> dict[int, int]:
        """Scan these families against every column, once each. Returns each node's best candidate."""
        scanner, best = self._scanner, dict[int, int]()
        families = [family for family in families if family not in self._widened]
        if scanner.n_nodes <= NARROW or not families:
            return best
        self._widened.update(families)
        for batch in scanner.scan(families, everyone=True):
            lists = ranked(batch, batch.scan.evidence, 0.0, _FOUND_PER_SCAN)
            for node, found in zip(batch.targets.tolist(), lists, strict=True):
                for rank, other in enumerate(found):
                    best.setdefault(node, other)
                    self._note(node, other, rank)
                    self._note(other, node, rank + 0.5)
            if scanner.out_of_time():
                break
        scanner.shortlists = padded([sorted(ranks, key=ranks.__getitem__)[:_LENGTH] for ranks in self._ranks])
        return best

    def _note(self, node: int, other: int, rank: float) -> None:
        self._ranks[node][other] = min(rank, self._ranks[node].get(other, rank))
