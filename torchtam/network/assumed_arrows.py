"""Which answers after an intervention depend on an arrow whose direction the data left open.

With those arrows undirected, a node's distribution is unidentified if a possibly causal path from an
intervened node to it starts with one (Perkovic, Kalisch and Maathuis 2017), or if it is a descendant in some
orientations only.
"""

from collections.abc import Collection, Sequence

from torchtam.data.table import Column
from torchtam.graphs.dag import reached
from torchtam.network.families import Mechanism
from torchtam.network.group_nodes import Indicator

Arrow = tuple[int, int]


class AssumedArrows:
    """The consequences of the `assumed` arrows for `families`, some of which are interventions."""

    def __init__(
        self, columns: Sequence[Column], families: Sequence[Mechanism], assumed: Collection[Arrow]
    ) -> None:
        self._columns, self._blamed = columns, dict[int, Arrow]()
        self._intervened = {node for node, family in enumerate(families) if family.is_intervened}
        self._free = {node for node, c in enumerate(columns) if c.kind != "ignored"} - self._intervened
        if not (assumed and self._intervened):
            return
        edges = {(parent, node) for node, family in enumerate(families) for parent in family.parents}
        self._free -= {node for node, family in enumerate(families) if self._is_held(family)}
        firm, possible, self._adjacent = ([set[int]() for _ in families] for _ in range(3))
        for source, target in edges.union(assumed):
            self._adjacent[source].add(target)
            self._adjacent[target].add(source)
            possible[source].add(target)
            if (source, target) in assumed:
                possible[target].add(source)
            else:
                firm[source].add(target)
        descendants = set[int]().union(*(reached(node, firm, self._free) for node in self._intervened))
        for arrow in sorted(assumed, key=self._intervened.isdisjoint):
            for start, end in (arrow, arrow[::-1]):
                if start in descendants and end in self._free:
                    affected = reached(end, possible, self._free)
                    if start not in self._intervened:
                        affected = set() if end in descendants else affected - descendants
                    self._blamed = dict.fromkeys(affected, arrow) | self._blamed

    def check_any_answer(self) -> None:
        """Raise ValueError if an assumed arrow affects every node that was not intervened on."""
        if self._blamed.keys() >= self._free:
            self.check_all_answers()

    def check_all_answers(self) -> None:
        """Raise ValueError if an assumed arrow affects any node."""
        self._check_nodes(self._blamed)

    def check_answer(self, target: int, evidence: Collection[int]) -> None:
        """Raise ValueError if an assumed arrow affects `target`, or `evidence` that is connected to it."""
        if self._blamed and target in self._free:
            self._check_nodes([target, *reached(target, self._adjacent, self._free).intersection(evidence)])

    def _is_held(self, family: Mechanism) -> bool:
        """Return whether `family` is a one-hot column of an intervened variable."""
        return isinstance(family, Indicator) and family.parents[0] in self._intervened

    def _check_nodes(self, nodes: Collection[int]) -> None:
        for node in filter(self._blamed.__contains__, nodes):
            source, target = (self._columns[end].name for end in self._blamed[node])
            raise ValueError(
                f"the effect of do on {self._columns[node].name!r} depends on the arrow"
                f" {source!r} -> {target!r}, whose direction is assumed and may be the reverse: fix it with"
                " temporal_order= or required_edges= in learn, or accept it by fitting a plain list of edges,"
                " such as structure.edges"
            )
