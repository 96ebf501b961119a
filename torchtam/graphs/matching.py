"""Two graphs, in any of the forms that users hold, as matrices over the same nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from torchtam.graphs.ancestral import Mixed
from torchtam.graphs.dag import Adjacency
from torchtam.graphs.given import GivenGraph, read_graph
from torchtam.graphs.pag import Marks, pag_of


def matched_arrows(estimate: Any, truth: Any) -> tuple[Adjacency, Adjacency]:
    return _aligned(estimate, truth, _matrix)


def matched_marks(estimate: Any, truth: Any) -> tuple[Marks, Marks]:
    return _aligned(estimate, truth, _marks)


def _aligned(estimate: Any, truth: Any, read: Callable[[Any], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Graphs with names are matched by them. A list of edges need not name every node."""
    graphs: list[Any] = [
        _Labelled(g) if hasattr(g, "columns") and is_matrix(g) else g for g in (estimate, truth)
    ]
    whole = [graph for graph in graphs if _has_names(graph) or is_matrix(graph)]
    if len(whole) < 2:
        if whole:
            names = whole[0].names if _has_names(whole[0]) else list(range(len(whole[0])))
        else:
            names = list(
                {str(name): name for one in graphs for name in read_graph(one, acyclic=False).names}.values()
            )
        graphs = [
            one if is_matrix(one) else read_graph(one, names, acyclic=False).over(names) for one in graphs
        ]
    first, second = map(read, graphs)
    if first.shape != second.shape:
        raise ValueError(f"the graphs have {len(first)} and {len(second)} nodes")
    if _is_matched_by_name(graphs):
        order = _places(graphs[0].names, graphs[1].names, "the graphs have different node names")
        second = second[np.ix_(order, order)]
    return first, second


class _Labelled:
    """A frame's matrix, with its rows in the order of its columns."""

    def __init__(self, frame: Any) -> None:
        self.names, self.cells = list(frame.columns), square_matrix(frame)
        self.shape = self.cells.shape
        rows = list(getattr(frame, "index", self.names))
        if rows != list(range(len(rows))) or set(rows) == set(self.names):
            self.cells = self.cells[_places(self.names, rows, "a matrix has different names on its two axes")]

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self.cells


def _is_matched_by_name(graphs: Sequence[Any]) -> bool:
    """Beside a frame's names, the numbers 0, 1, 2 and so on are only positions."""
    if not all(map(_has_names, graphs)):
        return False
    is_numbered = any(list(graph.names) == list(range(len(graph.names))) for graph in graphs)
    has_frame = any(isinstance(graph, _Labelled) for graph in graphs)
    return not (is_numbered and has_frame) or {*map(str, graphs[0].names)} == {*map(str, graphs[1].names)}


def _places(names: Sequence[Any], among: Sequence[Any], complaint: str) -> list[int]:
    """A file spells every name as text."""
    position = {str(name): index for index, name in enumerate(among)}
    if odd := position.keys() ^ set(map(str, names)):
        raise ValueError(f"{complaint}, such as {min(odd)!r}")
    if len(position) < len(among):
        raise ValueError("a graph has two nodes of one name")
    return [position[str(name)] for name in names]


def _has_names(graph: Any) -> bool:
    """In older versions of torch every tensor has `names`, which are those of its dimensions."""
    return hasattr(graph, "names") and not isinstance(graph, torch.Tensor)


def is_matrix(graph: Any) -> bool:
    """Two pairs of numbers could be either, and are edges if they are tuples that name a third node."""
    if not isinstance(graph, list | tuple):
        return hasattr(graph, "shape") and not {"source", "target"} <= set(getattr(graph, "columns", ()))
    is_square = bool(graph) and all(hasattr(row, "__len__") and len(row) == len(graph) for row in graph)
    cells = [cell for row in graph for cell in row] if is_square else [""]
    are_pairs = len(graph) == 2 and isinstance(graph[0], tuple)
    return not any(isinstance(cell, str) or (are_pairs and cell not in (0, 1)) for cell in cells)


def _matrix(graph: Any) -> Adjacency:
    if isinstance(graph, GivenGraph):
        return graph.dag
    return square_matrix(graph.adjacency if hasattr(graph, "edge_table") else graph) != 0


def _marks(graph: Any) -> Marks:
    if hasattr(graph, "names") and not is_matrix(graph):
        graph = graph if isinstance(graph, GivenGraph) else read_graph(graph)
        return graph.marks if graph.is_pag else pag_of(Mixed.of(graph.dag))
    marks = square_matrix(graph)
    if not np.isin(marks, range(4)).all() or ((marks == 0) != (marks.T == 0)).any() or marks.diagonal().any():
        raise ValueError(
            "a PAG needs a mark of 1, 2 or 3 at both ends of each edge; simulate.true_pag gives that of a DAG"
        )
    return marks


def square_matrix(graph: Any) -> np.ndarray:
    matrix = graph.detach().cpu().double().numpy() if isinstance(graph, torch.Tensor) else np.asarray(graph)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"a graph must be a Structure or a square matrix, not of shape {matrix.shape}")
    return matrix
