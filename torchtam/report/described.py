"""What this package reads of a graph. The results that users hold fit these shapes, and live above it."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

from torchtam.data.table import Column, Name
from torchtam.graphs.pag import Relation


class DescribedEdge(Protocol):
    """One arrow, and how far it can be trusted."""

    @property
    def source(self) -> Name: ...
    @property
    def target(self) -> Name: ...
    @property
    def strength(self) -> float: ...
    @property
    def direction(self) -> str: ...
    @property
    def confidence(self) -> float | None: ...
    @property
    def sign(self) -> int | None: ...
    @property
    def relation(self) -> Relation | None: ...


class Resampling(Protocol):
    """How a graph varies over subsamples. Tensors are [d, d]."""

    @property
    def replicates(self) -> int: ...
    @property
    def direction_frequency(self) -> Tensor: ...
    @property
    def consensus(self) -> Tensor: ...


class Learned(Protocol):
    """What any result says of its data and its run."""

    @property
    def columns(self) -> Sequence[Column]: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...
    @property
    def notes(self) -> Sequence[str]: ...


class DescribedGraph(Learned, Protocol):
    """A DAG or a PAG over the columns of a table. Only a DAG has layers."""

    @property
    def edge_table(self) -> Sequence[DescribedEdge]: ...
    @property
    def is_pag(self) -> bool: ...
    @property
    def layers(self) -> Sequence[Sequence[int]]: ...
    @property
    def n_rows(self) -> int: ...
    @property
    def bootstrap(self) -> Resampling | None: ...


def edge_ends(structure: DescribedGraph) -> list[tuple[int, int]]:
    """The positions of each edge's source and target."""
    position = {column.name: i for i, column in enumerate(structure.columns)}
    return [(position[edge.source], position[edge.target]) for edge in structure.edge_table]


class MixedGraph(Protocol):
    """A graph that may have cycles, with edges a -> b and a <-> b."""

    @property
    def nodes(self) -> list[Any]: ...
    @property
    def directed(self) -> list[tuple[Any, Any]]: ...
    @property
    def bidirected(self) -> list[tuple[Any, Any]]: ...

    def without_loops(self) -> "MixedGraph": ...


class Processes(Learned, Protocol):
    """Which processes drive which. A row of `edge_table` is source, target, kind, line and p-value."""

    @property
    def graph(self) -> MixedGraph: ...
    @property
    def dashed(self) -> MixedGraph: ...
    @property
    def edge_table(self) -> Sequence[tuple[Any, Any, str, str, float]]: ...
    @property
    def allowed_for(self) -> Sequence[tuple[str, Sequence[Any]]]: ...

    def headline(self) -> str: ...
