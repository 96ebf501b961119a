"""The result that users hold."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import torch

from torchtam.atomic import FilePath, write_atomically
from torchtam.data.table import Column, Name
from torchtam.graphs.dag import ancestors, layers, topological_order
from torchtam.graphs.equivalence import cpdag
from torchtam.graphs.pag import ENDS, Relation

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Direction = Literal["data", "prior", "assumed"]


class GraphKindError(ValueError, AttributeError):
    """A PAG was asked for what only a DAG has, or the reverse. `hasattr` then answers False."""


class Edge(NamedTuple):
    source: Name
    target: Name
    strength: float
    """I(source; target | the target's other parents), in nats."""
    direction: Direction
    """What fixes it: the data, decisively; prior knowledge; or nothing firm."""
    confidence: float | None = None
    """The chance that the edge is there and that what it says is true. None in a file of version 1."""
    sign: int | None = None
    """+1 or -1 if the target rises or falls with the source, and otherwise 0. None in a file of version 1."""
    relation: Relation | None = None
    """What the edge says if hidden causes were allowed for, and otherwise None."""

    @property
    def meaning(self) -> str:
        """The edge in words, such as "smoking causes tar"."""
        from torchtam.report.summary import meaning

        return meaning(self)


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """How the graph varies over subsamples of the rows. Tensors are [d, d], in input column order."""

    replicates: int
    direction_frequency: torch.Tensor
    """The share of replicates with the edge i -> j. A PAG's symmetric edge counts a half each way."""
    consensus: torch.Tensor
    """The adjacencies that most replicates hold: an acyclic graph, or for a PAG a symmetric matrix."""

    @property
    def adjacency_frequency(self) -> torch.Tensor:
        """The share of replicates that join i and j in either direction."""
        return self.direction_frequency + self.direction_frequency.T

    def to(self, device: torch.device | str) -> "Bootstrap":
        return Bootstrap(self.replicates, self.direction_frequency.to(device), self.consensus.to(device))


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    """A learned causal graph over every input column: a DAG, or after `hidden_causes=True` a PAG.

    Exports and pictures import what they need when called, which keeps `learn` quick to start.

    Example:
        >>> import torchtam
        >>> found = torchtam.learn(torchtam.simulate.example_table())
        >>> found
        Structure(10 columns, 11 edges, 5,000 rows)
        >>> [edge.target for edge in found.edge_table if edge.source == "roadworks"]
        ['traffic']
        >>> found.adjacency.shape
        torch.Size([10, 10])
    """

    columns: tuple[Column, ...]
    edge_table: tuple[Edge, ...]
    n_rows: int
    settings: dict[str, Any] = field(default_factory=dict)
    """The options that `learn` ran with."""
    notes: tuple[str, ...] = ()
    """What a reader of this graph should know, such as why it is empty."""
    cut_short: bool = False
    """Whether `time_limit` ended the search."""
    order_contradicted: bool = False
    """Whether the data decisively preferred a graph that breaks TAM's entropy order."""
    bootstrap: Bootstrap | None = None
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    placed_layers: tuple[tuple[int, ...], ...] = ()
    """The layers in which `method="tam"` placed the columns."""

    @property
    def names(self) -> list[Name]:
        return [column.name for column in self.columns]

    @property
    def edges(self) -> list[tuple[Name, Name]]:
        return [(edge.source, edge.target) for edge in self.edge_table]

    @property
    def is_pag(self) -> bool:
        """Whether this is a partial ancestral graph, which allows for hidden causes."""
        return bool(self.settings.get("hidden_causes"))

    @property
    def pag(self) -> torch.Tensor:
        """int8 [d, d], where [i, j] is the mark at j's end: 0 no edge, 1 circle, 2 arrowhead, 3 tail.

        Example:
            >>> import torchtam
            >>> table = torchtam.simulate.example_table()
            >>> pair = {name: table[name] for name in ("roadworks", "traffic")}
            >>> found = torchtam.learn(pair, hidden_causes=True)
            >>> found.pag.tolist(), found.edge_table[0].meaning
            ([[0, 1], [1, 0]], 'traffic and roadworks: undecided')
        """
        if not self.is_pag:
            raise GraphKindError("this result is a DAG and has no pag; learn with hidden_causes=True")
        marks = np.zeros((len(self.columns),) * 2, np.int8)
        for edge, (a, b) in zip(self.edge_table, self._ends.T, strict=True):
            marks[b, a], marks[a, b] = ENDS[edge.relation or "undecided"]
        return torch.tensor(marks, device=self.device)

    @property
    def layers(self) -> list[list[int]]:
        """Column indices, each in a later layer than its parents.

        These are TAM's own layers after `method="tam"`, and otherwise the earliest possible.
        """
        return [list(layer) for layer in self.placed_layers] or layers(self._matrix)

    @property
    def adjacency(self) -> torch.Tensor:
        """Boolean [d, d], where [i, j] means i -> j."""
        return torch.tensor(self._matrix, device=self.device)

    @property
    def cpdag(self) -> torch.Tensor:
        """`adjacency` with both entries set where the equivalence class and any experiments leave it open."""
        return torch.tensor(cpdag(self._matrix, [c.experiment for c in self.columns]), device=self.device)

    @property
    def edge_index(self) -> torch.Tensor:
        """int64 [2, edges] in the order of `edges`: sources above targets, as PyTorch Geometric has them."""
        return torch.tensor(self._arrows, device=self.device)

    @property
    def topological_order(self) -> list[int]:
        """Column indices, each after its parents."""
        return topological_order(self._matrix)

    def ancestor_mask(self, *, include_self: bool = True) -> torch.Tensor:
        """Boolean [d, d] whose row i marks the ancestors of i, the columns that i may read.

        This is the layout of `scaled_dot_product_attention`'s mask and of `nn.Linear`'s weight.
        """
        mask = torch.tensor(ancestors(self._matrix).T, device=self.device)
        return mask.fill_diagonal_(include_self)

    def to(self, device: torch.device | str) -> "Structure":
        """The same result, giving its tensors on `device`."""
        bootstrap = self.bootstrap.to(device) if self.bootstrap else None
        return replace(self, device=torch.device(device), bootstrap=bootstrap)

    def summary(self) -> str:
        """The size of the graph, its surest edges under each label, how columns were read, and the notes."""
        from torchtam.report.summary import summary

        return summary(self)

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the graph in layers, on `ax` or on a new pyplot figure that fits it."""
        from torchtam.report.drawing import draw
        from torchtam.report.figure import plot

        return plot(draw(self), ax)

    def save(self, path: FilePath) -> None:
        """Write the whole result as JSON, which `torchtam.load` reads."""
        from torchtam.api.saving import to_json

        if (suffix := Path(path).suffix.lower()[1:]) in ("bif", "dot", "graphml", "html"):
            raise ValueError(f"save writes JSON; for a .{suffix} file use to_{suffix}")
        write_atomically(path, to_json(self))

    def to_networkx(self) -> "nx.Graph":
        """Every column as a node, with `kind`, `layer` and any `missing_codes`. Edges are as in edges.csv.

        A DAG gives a DiGraph. A PAG gives an undirected Graph, which cannot pass for a DAG. It has no
        layers, and its edges hold their `source` and `target`.
        """
        from torchtam.report.exports import to_networkx

        return to_networkx(self)

    def to_graphml(self, path: FilePath | None = None) -> str:
        from torchtam.graphs.formats import graphml_text

        return _also_written(graphml_text(self.to_networkx()), path)

    def to_dot(self, path: FilePath | None = None) -> str:
        from torchtam.report.exports import to_dot

        return _also_written(to_dot(self), path)

    def to_html(self, path: FilePath | None = None) -> str:
        """The self-contained report."""
        from torchtam.report.structure_page import structure_page

        return _also_written(structure_page(self), path)

    def to_bif(self, path: FilePath, data: Any) -> None:
        """Write the graph with probability tables fitted to `data`."""
        from torchtam.network import BayesianNetwork

        BayesianNetwork.fit(self, data).to_bif(path)

    def __repr__(self) -> str:
        from torchtam.report.summary import headline

        return f"Structure({headline(self)})"

    def _repr_html_(self) -> str:
        from torchtam.report.structure_page import notebook_view

        return notebook_view(self)

    @cached_property
    def _ends(self) -> np.ndarray:
        position = {name: i for i, name in enumerate(self.names)}
        return np.array([[position[edge[end]] for edge in self.edges] for end in (0, 1)], np.int64)

    @property
    def _arrows(self) -> np.ndarray:
        """All that reads the result as a DAG starts here."""
        if self.is_pag:
            raise GraphKindError(
                "this needs a DAG, and the result is a PAG; use its pag or edge_table, "
                "or learn without hidden_causes"
            )
        return self._ends

    @cached_property
    def _matrix(self) -> np.ndarray:
        matrix = np.zeros((len(self.columns),) * 2, bool)
        matrix[*self._arrows] = True
        return matrix


def load(path: FilePath) -> Structure:
    """Read a file written by `Structure.save`, or the structure.json of an `--out` folder.

    Example:
        >>> import torchtam
        >>> found = torchtam.learn(torchtam.simulate.example_table())
        >>> found.save("structure.json")
        >>> torchtam.load("structure.json").edge_table == found.edge_table
        True
    """
    from torchtam.api.saving import from_json

    file = Path(path).expanduser()
    try:
        return from_json((file / "structure.json" if file.is_dir() else file).read_bytes())
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def _also_written(text: str, path: FilePath | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text
