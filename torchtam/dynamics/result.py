"""What learning from a series or an event log returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from torchtam.data.table import Column
from torchtam.dynamics.dmg import DMG
from torchtam.temporal.equivalence import Edges, dispensable
from torchtam.temporal.independence import Allowance
from torchtam.temporal.search import FoundEdges

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Link(NamedTuple):
    source: Any
    target: Any
    kind: Literal["directed", "bidirected"]
    line: Literal["solid", "dashed"]
    """Dashed if a graph without this edge would explain the data equally well."""
    p_value: float
    """The largest among the tests of this pair, which is the one least in the edge's favour."""


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Which processes drive which. Every process that varies is taken to drive itself.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> values, truth = simulate.autoregression([[1, 1], [0, 1]], 2000)
        >>> result = dynamics.learn(values)
        >>> [(link.source, link.target, link.kind) for link in result.edge_table]
        [(0, 1, 'directed')]
    """

    nodes: list[Any]
    settings: dict[str, Any]
    notes: tuple[str, ...]
    columns: tuple[Column, ...]
    """What was done with each column of a series."""
    allowed_for: tuple[Allowance, ...]
    """What time itself explains: each `pattern`, and the `processes` in which it is clear."""
    _variables: list[Any] = field(repr=False)
    _found: FoundEdges = field(repr=False)

    @cached_property
    def graph(self) -> DMG:
        """The maximal graph of the class that agrees best with the tests, loops included."""
        return self._named(self._found.edges)

    @cached_property
    def dashed(self) -> DMG:
        """The edges of `graph` that some equivalent graph lacks."""
        return self._named(dispensable(self._found.edges, self._found.queries) & ~self._found.known.required)

    @cached_property
    def edge_table(self) -> list[Link]:
        """Every edge but the loops: the directed ones, then the bidirected ones."""
        targets, given, log_p = self._found.evidence
        weakest = np.full((len(self._variables),) * 2, -np.inf)
        np.maximum.at(weakest, targets, np.where(given, -np.inf, log_p))
        one_way = np.exp(weakest.T)
        index = {node: i for i, node in enumerate(self._variables)}
        links = []
        for kind, p_values in (("directed", one_way), ("bidirected", np.maximum(one_way, one_way.T))):
            dashed = set(getattr(self.dashed, kind))
            for a, b in getattr(self.graph.without_loops(), kind):
                line = "dashed" if (a, b) in dashed else "solid"
                links.append(Link(a, b, kind, line, float(p_values[index[a], index[b]])))  # type: ignore[arg-type]
        return links

    def headline(self) -> str:
        kinds = [link.kind for link in self.edge_table]
        return (
            f"Processes: {len(self.nodes)}. Directed edges: {kinds.count('directed')}. "
            f"Bidirected edges (a hidden common driver): {kinds.count('bidirected')}."
        )

    def plot(self) -> "Figure":
        return self.graph.without_loops().plot(self.dashed)

    def _named(self, edges: Edges) -> DMG:
        varying = DMG.from_matrices(self._variables, *edges)
        return DMG(self.nodes, varying.directed, varying.bidirected)
