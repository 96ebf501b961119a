"""Directed mixed graphs: which processes drive which, and which share a hidden driver."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torchtam.data.names import is_several
from torchtam.temporal import equivalence
from torchtam.temporal.equivalence import Edges
from torchtam.temporal.separation import best_separators, connected

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure

Node = Hashable
NodePair = tuple[Any, Any]


class DMG:
    """An immutable graph with edges a -> b and a <-> b. Cycles and loops of both kinds are allowed.

    Example:
        >>> from torchtam import dynamics
        >>> graph = dynamics.DMG("abc", directed=[("a", "b"), ("b", "c")])
        >>> graph.separated(["a"], ["c"]), graph.separated(["a"], ["c"], ["b"])
        (False, True)
    """

    def __init__(
        self, nodes: Iterable[Node], directed: Iterable[NodePair] = (), bidirected: Iterable[NodePair] = ()
    ) -> None:
        self._position: dict[Node, int] = {}
        for node in nodes:
            if node in self._position:
                raise ValueError(f"The node {node!r} is listed twice.")
            self._position[node] = len(self._position)
        self._edges = Edges.empty(len(self._position))
        for a, b in map(self._positions, directed):
            self._edges.directed[a, b] = True
        for a, b in map(self._positions, bidirected):
            self._edges.bidirected[a, b] = self._edges.bidirected[b, a] = True

    @classmethod
    def from_matrices(cls, nodes: Iterable[Node], directed: Any, bidirected: Any = False) -> "DMG":
        """From [n, n] arrays in which a non-zero [i, j] means i -> j, and i <-> j."""
        graph = cls(nodes)
        graph._edges.directed[:] = np.asarray(directed)
        graph._edges.bidirected[:] = np.logical_or(np.asarray(bidirected), np.asarray(bidirected).T)
        return graph

    @property
    def nodes(self) -> list[Any]:
        return list(self._position)

    @property
    def directed(self) -> list[NodePair]:
        """(source, target) pairs, in the order of `nodes`."""
        return self._pairs(self._edges.directed)

    @property
    def bidirected(self) -> list[NodePair]:
        """Each pair once, in the order of `nodes`."""
        return self._pairs(np.triu(self._edges.bidirected))

    def matrices(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Boolean [n, n] copies of the directed edges and the (symmetric) bidirected ones."""
        return torch.tensor(self._edges.directed), torch.tensor(self._edges.bidirected)

    def separated(self, A: Iterable[Node], B: Iterable[Node], C: Iterable[Node] = ()) -> bool:
        """Whether A's past adds nothing to C's past in predicting B's next step. Not symmetric."""
        return bool(self.separated_batch(self._mask(A), self._mask(B), self._mask(C)))

    def separated_batch(self, A: torch.Tensor, B: torch.Tensor, C: torch.Tensor) -> torch.Tensor:
        """`separated` for Boolean masks [..., nodes] that broadcast together, on their device."""
        if any(mask.dtype != torch.bool or mask.shape[-1:] != (len(self._position),) for mask in (A, B, C)):
            raise ValueError(f"A, B and C must be Boolean tensors of shape [..., {len(self._position)}].")
        directed, bidirected = (matrix.to(A.device) for matrix in self._edges.tensors())
        return ~(connected(directed, bidirected, A, C) & B).any(-1)

    def project(self, observed: Iterable[Node]) -> "DMG":
        """The graph on `observed` that has the same separations among them."""
        kept = self._positions(observed)
        directed, bidirected = (matrix.copy() for matrix in self._edges)
        for hidden in set(range(len(directed))) - set(kept):
            children = directed[hidden].copy()
            shared = np.outer(children, children | bidirected[hidden])
            bidirected |= shared | shared.T
            directed |= np.outer(directed[:, hidden], children)
        nodes, block = self.nodes, np.ix_(kept, kept)
        return DMG.from_matrices([nodes[i] for i in kept], directed[block], bidirected[block])

    def separability(self) -> "DMG":
        """a -> b where no set separates b from a, and a <-> b where that holds both ways."""
        edges = self._edges.tensors()
        inseparable = np.zeros_like(self._edges.directed)
        for a, source in enumerate(torch.eye(len(inseparable), dtype=torch.bool)):
            inseparable[a] = connected(*edges, source, best_separators(*edges, a)).diagonal().numpy()
        return DMG.from_matrices(self.nodes, *Edges.with_siblings(inseparable))

    def maximal(self) -> "DMG":
        """The equivalent graph that contains all the others: the most that data can identify."""
        return DMG.from_matrices(self.nodes, *equivalence.maximal(self._edges))

    def dashed(self) -> "DMG":
        """The maximal graph's edges that some equivalent graph lacks. They may not all go together."""
        return DMG.from_matrices(self.nodes, *equivalence.dashed(self._edges))

    def solid(self) -> "DMG":
        """The edges that every equivalent graph has."""
        edges = equivalence.maximal(self._edges) & ~equivalence.dashed(self._edges)
        return DMG.from_matrices(self.nodes, *edges)

    def equivalent(self, other: "DMG") -> bool:
        """Whether the two graphs have the same nodes and the same separations."""
        return self == other or (
            self.separability() == other.separability() and self.maximal() == other.maximal()
        )

    def without_loops(self) -> "DMG":
        distinct = ~np.eye(len(self._position), dtype=bool)
        return DMG.from_matrices(self.nodes, *(matrix & distinct for matrix in self._edges))

    def to_networkx(self) -> "nx.MultiDiGraph":
        """Edges have the key and `kind` "directed" or "bidirected". The latter appear in both directions."""
        import networkx as nx

        graph = nx.MultiDiGraph()
        graph.add_nodes_from(self.nodes)
        for kind, matrix in self._edges._asdict().items():
            graph.add_edges_from((a, b, kind, {"kind": kind}) for a, b in self._pairs(matrix))
        return graph

    def plot(self, dashed: "DMG | None" = None) -> "Figure":
        """Draw the graph. `g.maximal().plot(g.dashed())` draws g's equivalence class."""
        from torchtam.report.dmg_plot import draw

        return draw(self, dashed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DMG) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"DMG({self.nodes}, directed={self.directed}, bidirected={self.bidirected})"

    def _identity(self) -> tuple[frozenset[Any], ...]:
        return frozenset(self.nodes), frozenset(self.directed), frozenset(map(frozenset, self.bidirected))

    def _positions(self, nodes: Iterable[Node]) -> list[int]:
        try:
            return [self._position[node] for node in nodes]
        except KeyError as error:
            raise ValueError(f"{error.args[0]!r} is not a node of this graph.") from None

    def _mask(self, nodes: Any) -> torch.Tensor:
        mask = np.zeros(len(self._position), bool)
        mask[self._positions(nodes if is_several(nodes) else [nodes])] = True
        return torch.from_numpy(mask)

    def _pairs(self, matrix: np.ndarray) -> list[NodePair]:
        nodes = self.nodes
        return [(nodes[a], nodes[b]) for a, b in np.argwhere(matrix).tolist()]
