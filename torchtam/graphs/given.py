"""A graph as users bring it: a result, a networkx graph, a list of edges or a file of edges."""

import json
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchtam.data.names import spelling
from torchtam.data.table import Name
from torchtam.graphs.dag import Adjacency, parent_sets
from torchtam.graphs.formats_json import from_plain
from torchtam.graphs.pag import ARROWHEAD, ENDS, TAIL, Marks

EdgeRow = Mapping[str, Any]
"""An edge's `source` and `target`, and perhaps its `direction` and `relation`."""


class GivenGraph(NamedTuple):
    names: list[Name]
    """The graph's own nodes, in the order of the table's columns."""
    marks: Marks
    """As in a PAG. A DAG has only tails and arrowheads."""
    is_assumed: Adjacency
    """[source, target]: the edges that are labelled `assumed`. An edge without a label is trusted."""
    is_pag: bool

    @property
    def dag(self) -> Adjacency:
        if self.is_pag:
            raise ValueError("this needs a DAG, and the graph is a PAG; learn without hidden_causes")
        return np.asarray(self.marks == ARROWHEAD)

    def over(self, names: Sequence[Name]) -> "GivenGraph":
        """With these nodes in this order. They include its own, and the others get no edge."""
        own = {name: index for index, name in enumerate(self.names)}
        order = np.ix_(*[[own.get(name, -1) for name in names]] * 2)
        marks, is_assumed = np.pad(self.marks, (0, 1))[order], np.pad(self.is_assumed, (0, 1))[order]
        return GivenGraph(list(names), marks, is_assumed, self.is_pag)


def read_graph(graph: Any, columns: Sequence[Name] | None = None, *, acyclic: bool = True) -> GivenGraph:
    """Raises ValueError for a node that is not among the `columns`, if there are any, and for a cycle.

    Without `acyclic`, a pair that is listed both ways has two arrowheads.
    """
    nodes, rows, is_pag = _parts(graph)
    named = dict.fromkeys([*nodes, *(row[end] for row in rows for end in ("source", "target"))])
    found = _matched(named, columns)
    wanted = set(found.values())
    names = [name for name in (named if columns is None else columns) if name in wanted]
    position = {name: index for index, name in enumerate(names)}
    is_pag |= any(_word(row, "relation") for row in rows)

    marks, (is_assumed, causes) = (
        np.zeros((len(names),) * 2, np.int8),
        np.zeros((2, len(names), len(names)), bool),
    )
    for row in rows:
        a, b = (position[found[row[end]]] for end in ("source", "target"))
        edge, relation = f"the edge of {names[a]!r} and {names[b]!r}", _word(row, "relation") or "causes"
        if relation not in ENDS:
            raise ValueError(f"{edge} has relation {relation!r}, not one of {', '.join(ENDS)}")
        if is_pag and marks[a, b] and (marks[b, a], marks[a, b]) != ENDS[relation]:
            raise ValueError(f"{edge} is listed twice, with different meanings")
        marks[b, a], marks[a, b] = ENDS[relation]
        causes[a, b], is_assumed[a, b] = marks[b, a] == TAIL or a == b, _word(row, "direction") == "assumed"
    marks[causes] = ARROWHEAD
    if acyclic:
        _refuse_cycles(causes, names)
    return GivenGraph(names, marks, is_assumed, is_pag)


def _parts(graph: Any) -> tuple[list[Name], list[EdgeRow], bool]:
    """The nodes, where they are listed apart from the edges; the edges; and whether it says it is a PAG."""
    if hasattr(graph, "edge_table"):
        return graph.names, [edge._asdict() for edge in graph.edge_table], graph.is_pag
    if isinstance(graph, str | PathLike):
        return _parts_of_file(Path(graph).expanduser())
    if hasattr(graph, "is_directed"):
        is_pag = graph.graph.get("kind") == "pag"
        if not (is_pag or graph.is_directed()):
            raise ValueError("the graph is undirected; give a networkx.DiGraph")
        rows = [{"source": a, "target": b} | more for a, b, more in graph.edges(data=True)]
        return list(graph), rows if is_pag else [row | {"relation": None} for row in rows], is_pag
    if hasattr(graph, "columns") and {"source", "target"} <= set(graph.columns):
        known = [key for key in ("source", "target", "direction", "relation") if key in graph.columns]
        return (
            [],
            [
                dict(zip(known, cells, strict=True))
                for cells in zip(*(graph[key] for key in known), strict=True)
            ],
            False,
        )
    if not isinstance(graph, Iterable) or isinstance(graph, Mapping) or hasattr(graph, "shape"):
        kind = type(graph).__name__
        raise ValueError(
            f"a graph must be a result, a networkx.DiGraph, a list of edges or a file, not {kind}"
        )
    return [], [_row(edge) for edge in graph], False


def _row(edge: Any) -> EdgeRow:
    if hasattr(edge, "relation"):
        return dict(edge._asdict())
    if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
        raise ValueError(f"an edge must be a (source, target) pair, not {edge!r}")
    return dict(zip(("source", "target"), edge.tolist() if hasattr(edge, "tolist") else edge, strict=True))


def _parts_of_file(path: Path) -> tuple[list[Name], list[EdgeRow], bool]:
    from torchtam.data.edges import read_edge_rows
    from torchtam.data.files import naming

    if path.suffix.lower() != ".json":
        return [], list(read_edge_rows(path / "edges.csv" if path.is_dir() else path)), False
    with naming(path):
        try:
            saved = json.loads(path.read_bytes())
            rows: list[EdgeRow] = [
                edge | {end: from_plain(edge[end]) for end in ("source", "target")} for edge in saved["edges"]
            ]
            names = [from_plain(column["name"]) for column in saved["columns"]]
            return names, rows, bool(saved["settings"].get("hidden_causes"))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError("it is not a structure saved by torchtam") from error


def _word(row: EdgeRow, key: str) -> Any:
    return str(row.get(key) or "").strip().lower()


def _matched(nodes: Iterable[Name], columns: Sequence[Name] | None) -> dict[Name, Name]:
    """Each node's column. A file spells every name as text, perhaps with other spaces or accents."""
    if columns is None:
        return {node: node for node in nodes}
    exact, spelled = {name: name for name in columns}, {spelling(name): name for name in columns}
    try:
        return {node: exact[node] if node in exact else spelled[spelling(node)] for node in nodes}
    except KeyError as error:
        raise ValueError(f"the graph names {error.args[0]!r}, which is not a column of the table") from None


def _refuse_cycles(causes: Adjacency, names: list[Name]) -> None:
    try:
        TopologicalSorter(dict(enumerate(parent_sets(causes)))).prepare()
    except CycleError as error:
        cycle = " -> ".join(repr(names[node]) for node in error.args[1])
        raise ValueError(f"the graph has a cycle, {cycle}; drop or reverse one of its edges") from None
