"""Prior knowledge, as the constraints that every search obeys."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from torchtam.graphs.dag import Adjacency, ancestors, layers

Parents = tuple[int, ...]
"""Sorted, so that a set has one spelling."""

Pairs = Iterable[tuple[Hashable, Hashable]]


@dataclass(frozen=True)
class Knowledge:
    """In each matrix, [i, j] speaks of i as a cause of j."""

    required: Adjacency
    permitted: Adjacency
    precedes: Adjacency
    """The pairs that every order must respect."""
    most_parents: NDArray[np.int32]
    experiments: tuple[int, ...] = ()
    """As `PartialDag` takes them."""

    @classmethod
    def from_names(
        cls,
        names: Sequence[Hashable],
        required_edges: Pairs = (),
        forbidden_edges: Pairs = (),
        temporal_order: Iterable[Iterable[Hashable]] = (),
        max_parents: int | None = None,
    ) -> "Knowledge":
        """Raises ValueError for an unknown name or a contradiction."""
        d = len(names)
        position = {name: index for index, name in enumerate(names)}

        def locate(group: Iterable[Hashable], option: str) -> list[int]:
            try:
                return [position[name] for name in group]
            except KeyError as error:
                raise ValueError(f"{option} names {error.args[0]!r}, which is not a column") from None

        required, permitted = np.zeros((d, d), bool), ~np.eye(d, dtype=bool)
        for edge in required_edges:
            required[tuple(locate(edge, "required_edges"))] = True
        for edge in forbidden_edges:
            permitted[tuple(locate(edge, "forbidden_edges"))] = False
        earlier, placed = np.zeros((d, d), bool), list[int]()
        for tier in (locate(tier, "temporal_order") for tier in temporal_order):
            if repeated := set(tier) & set(placed):
                raise ValueError(f"temporal_order puts {names[min(repeated)]!r} in two tiers")
            earlier[np.ix_(placed, tier)] = True
            placed += tier
        most_parents = np.full(d, d if max_parents is None else min(max_parents, d), np.int32)
        if not required.any():
            return cls(required, permitted & ~earlier.T if placed else permitted, earlier, most_parents)

        for clash, reason in [
            (np.eye(d, dtype=bool), "is a loop"),
            (~permitted, "is also forbidden"),
            (earlier.T, "runs against temporal_order"),
            (required.sum(0) > most_parents, f"gives its target more parents than max_parents={max_parents}"),
        ]:
            for source, target in np.argwhere(required & clash):
                raise ValueError(f"the required edge {names[source]!r} -> {names[target]!r} {reason}")
        try:
            precedes = ancestors(required | earlier)
        except ValueError:
            culprits = "required_edges and temporal_order" if placed else "required_edges"
            raise ValueError(f"{culprits} form a cycle") from None
        return cls(required, permitted & ~precedes.T, precedes, most_parents)

    def among(self, nodes: Sequence[int] | NDArray[np.int32]) -> "Knowledge":
        """The constraints on these nodes alone, renumbered in this order."""
        required, permitted, precedes = (
            matrix[nodes].take(nodes, axis=1) for matrix in (self.required, self.permitted, self.precedes)
        )
        left_out = self.required.sum(0, dtype=np.int32)[nodes] - required.sum(0, dtype=np.int32)
        experiments = tuple(self.experiments[node] for node in nodes) if self.experiments else ()
        return Knowledge(required, permitted, precedes, self.most_parents[nodes] - left_out, experiments)

    def under(self, experiments: Sequence[int], always_set: Sequence[int]) -> "Knowledge":
        """Nothing shows the causes of a node that was always set, so it keeps only its required parents."""
        permitted = self.permitted.copy()
        permitted[:, always_set] = self.required[:, always_set]
        return replace(self, permitted=permitted, experiments=tuple(experiments))

    def requiring(self, node: int, parents: Parents) -> "Knowledge":
        """With these further required edges, or as it is if they contradict it."""
        required = self.required.copy()
        required[list(parents), node] = True
        if not self.admits(required):
            return self
        precedes = ancestors(required | self.precedes)
        return replace(self, required=required, permitted=self.permitted & ~precedes.T, precedes=precedes)

    @cached_property
    def required_parents(self) -> list[Parents]:
        parents: list[Parents] = [()] * len(self.required)
        for source, target in np.argwhere(self.required).tolist():
            parents[target] += (source,)
        return parents

    @cached_property
    def orders_nodes(self) -> bool:
        return bool(self.precedes.any())

    def admits(self, dag: Adjacency) -> bool:
        if (dag & ~self.permitted).any() or (self.required & ~dag).any():
            return False
        try:
            layers(dag | self.precedes)
        except ValueError:
            return False
        return bool((dag.sum(0) <= self.most_parents).all())

    def is_tested(self, a: int, b: int) -> bool:
        """Whether some experiment set one of the two without the other."""
        return bool(self.experiments) and self.experiments[a] != self.experiments[b]

    def allows(self, node: int, parents: Parents) -> bool:
        return (
            len(parents) <= self.most_parents.item(node)
            and all(self.permitted.item(parent, node) for parent in parents)
            and all(parent in parents for parent in self.required_parents[node])
        )
