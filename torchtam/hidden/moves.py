"""Changes to a graph that no climb would make, since they pay only once the hidden nodes are fitted anew."""

from collections.abc import Collection, Iterable

import numpy as np

from torchtam.hidden.climbing import Rules
from torchtam.hidden.model import Model, ParentLists
from torchtam.information.source import NONE

_LONELY = 0.3
"""How often an edge is tried without a triangle, where each triangle counts 1."""
_GROWTH = 0.8
"""The chance that a group takes one more member."""


class Move:
    """One change near an anchor node, to the copy `graph` and to `model`."""

    def __init__(self, graph: ParentLists, model: Model, rules: Rules, random: np.random.Generator) -> None:
        self.graph, self._model, self._rules, self._random = graph.copy(), model, rules, random
        self.touched = np.zeros(len(graph), bool)
        self.imputed: list[int] = []

    def make(self, anchor: int) -> bool:
        """Make one of the changes that are possible here, and say whether there was any."""
        for index in self._random.permutation(len(_KINDS)).tolist():
            _KINDS[index](self, anchor)
            if self.touched.any():
                return True
        return False

    def join(self, group: list[int]) -> None:
        """A hidden node that was not in use, if there is one, replaces the edges within the group."""
        is_used = np.zeros(len(self.graph) + 1, bool)
        is_used[self.graph] = is_used[: self._model.n_shown] = True
        if len(group) > 1 and (hidden := int(is_used[:-1].argmin())):
            self._model.guess(hidden, group, self._random)
            self.imputed.append(hidden)
            for member in group:
                self._edit(member, take=[hidden], drop=group)

    def _take_over(self, anchor: int) -> None:
        """The anchor only stood in for a hidden cause of itself and most of its neighbours."""
        others = [node for node in sorted(self._neighbours(anchor)) if self._random.random() < _GROWTH]
        self.join([anchor, *others])

    def _confound(self, anchor: int) -> None:
        """The anchor, a neighbour and some that they share have a hidden cause."""
        around = {other: self._neighbours(other) for other in self._neighbours(anchor)}
        if not around:
            return
        weights = np.array([len(theirs & around.keys()) + _LONELY for theirs in around.values()])
        partner = list(around)[np.argmin(self._random.exponential(size=len(weights)) / weights)]
        group, joinable = [anchor, partner], around[partner] & around.keys()
        while joinable and self._random.random() < _GROWTH:
            group.append(member := self._pick(joinable))
            joinable.remove(member)
        self.join(group)

    def _adopt(self, anchor: int) -> None:
        """The anchor depends on a neighbour's hidden cause, and not on that one's children."""
        if hidden := self._hidden_near(self._neighbours(anchor)):
            self._edit(hidden, drop=[anchor])
            self._edit(anchor, take=[hidden], drop=self._children(hidden))

    def _reroute(self, anchor: int) -> None:
        """A parent acts on the anchor through its hidden cause."""
        if hidden := self._hidden_near([anchor]):
            parent = self._pick(self._parents(anchor))
            self._edit(anchor, drop=[parent])
            self._edit(hidden, take=[parent] if self._random.random() < 0.5 else [])

    def _vary(self, anchor: int) -> None:
        if hidden := self._hidden_near([anchor]):
            self._model.vary(hidden, anchor, self._random)
            self.imputed.append(hidden)
            self.touched[hidden] = True

    def _dissolve(self, anchor: int) -> None:
        """The anchor stands in for its hidden cause."""
        if hidden := self._hidden_near([anchor]):
            for child in self._children(hidden):
                self._edit(child, take=[anchor] if child != anchor else self._parents(hidden), drop=[hidden])
            self._edit(hidden, drop=self._parents(hidden))

    def _hidden_near(self, nodes: Iterable[int]) -> int:
        """A hidden parent of one of the nodes, or 0."""
        hidden = {parent for node in nodes for parent in self._parents(node) if parent >= self._model.n_shown}
        return self._pick(hidden) if hidden else 0

    def _edit(self, node: int, take: Iterable[int] = (), drop: Iterable[int] = ()) -> None:
        """As far as the rules allow."""
        rules = self._rules
        kept = self._parents(node) - {parent for parent in drop if not rules.must_keep[node, parent]}
        taken = [parent for parent in sorted(take) if rules.may_take[node, parent] and parent not in kept]
        parents = [*sorted(kept), *taken][: rules.most_parents[node]]
        self.graph[node] = parents + [NONE] * (self.graph.shape[1] - len(parents))
        self.touched[node] = True

    def _parents(self, node: int) -> set[int]:
        return set(self.graph[node].tolist()) - {NONE}

    def _children(self, node: int) -> set[int]:
        return set((self.graph == node).nonzero()[0].tolist())

    def _neighbours(self, node: int) -> set[int]:
        return self._parents(node) | self._children(node)

    def _pick(self, nodes: Collection[int]) -> int:
        return sorted(nodes)[int(self._random.random() * len(nodes))]


_KINDS = (
    Move._take_over,
    Move._confound,
    Move._confound,
    Move._adopt,
    Move._adopt,
    Move._reroute,
    Move._vary,
    Move._dissolve,
)
