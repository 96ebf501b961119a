"""One chain of changes, each kept or undone by Metropolis's rule."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats
from torchtam.hidden.climbing import Rules, edge_gains, settle
from torchtam.hidden.model import Model, ParentLists, ScoreCache, parents_in
from torchtam.hidden.moves import Move
from torchtam.information.source import NONE
from torchtam.search.knowledge import Parents
from torchtam.search.supports import Pair

_HEAT = 0.25
"""Nats: enough to wander among graphs that score alike."""
_PLAIN_WEIGHT = 0.5
"""How often a node is tried for having parents, where each of its triangles counts 1."""


class Visit(NamedTuple):
    graph: list[Parents]
    score: float
    gains: dict[Pair, float]
    """What each arrow adds to its family."""


class Chain:
    """Changes are made to a second model, which the first catches up with or resets."""

    def __init__(
        self,
        model: Model,
        rules: Rules,
        graph: ParentLists,
        obeys: Callable[[list[Parents]], bool] | None,
        random: np.random.Generator,
    ) -> None:
        self._model, self._trial, self._rules, self._obeys = model.copy(), model.copy(), rules, obeys
        self._memory, self._random = ScoreCache.fresh(model.n_shown, len(graph), random), random
        self.graph, self.score = graph, -math.inf
        self._try(graph.copy(), np.arange(len(graph)) < model.n_shown, [], -math.inf)

    def run(self, n_trials: int, is_late: Callable[[], bool]) -> None:
        """Hidden causes leave triangles behind, so their corners are tried most."""
        weights = _triangles(self.graph) + _PLAIN_WEIGHT * (self.graph[:, 0] != NONE)
        if not weights.any():
            return
        for anchor in self._random.choice(len(weights), n_trials, p=weights / weights.sum()).tolist():
            if is_late():
                return
            move = Move(self.graph, self._trial, self._rules, self._random)
            if move.make(anchor):
                self._try(
                    move.graph, move.touched, move.imputed, self.score - _HEAT * self._random.exponential()
                )

    def join(self, group: list[int]) -> None:
        move = Move(self.graph, self._trial, self._rules, self._random)
        move.join(group)
        self._try(move.graph, move.touched, move.imputed, self.score)

    def visit(self) -> Visit:
        graph, gains = self.graph, edge_gains(self._model, self._memory, self.graph)
        slots = np.argwhere(graph != NONE).tolist()
        return Visit(
            parents_in(graph), self.score, {(graph.item(*at), at[0]): gains.item(*at) for at in slots}
        )

    def _try(self, graph: ParentLists, movers: Flags, imputed: list[int], needed: float) -> None:
        keys = self._memory.keys
        old_keys = keys.copy()
        keys[imputed] = self._random.integers(1, 1 << 64, size=len(imputed), dtype=np.uint64)
        score = settle(self._trial, self._memory, self._rules, graph, movers, needed)
        changed = np.union1d(np.flatnonzero(keys != old_keys), imputed).astype(np.intp)
        if score > needed and (not self._obeys or self._obeys(parents_in(graph))):
            self._model.take(self._trial, changed)
            self.graph, self.score = graph, score
        else:
            self._trial.take(self._model, changed)
            keys[:] = old_keys


def _triangles(graph: ParentLists) -> Floats:
    """How many each node is a corner of."""
    counts, parents = [0.0] * len(graph), list(map(set, parents_in(graph)))
    for node, of_node in enumerate(parents):
        for parent in of_node:
            for shared in of_node & parents[parent]:
                for corner in (node, parent, shared):
                    counts[corner] += 1
    return np.array(counts)
