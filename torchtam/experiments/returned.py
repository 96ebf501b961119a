"""The graphs that plug-ins return, as matrices over a table's columns."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch

from torchtam.graphs.given import read_graph
from torchtam.graphs.matching import is_matrix, square_matrix

_FITTED = ("structure_", "causal_graph_", "graph_", "adjacency_")
"""Not `adjacency_matrix_`, which some libraries transpose."""


def matrix_of(graph: Any, columns: Sequence[Any]) -> torch.Tensor:
    """Boolean, with both entries set for an undirected edge; or for a PAG, its marks."""
    graph = next((getattr(graph, key) for key in _FITTED if hasattr(graph, key)), graph)
    nodes, own = _from_matrix(graph, len(columns)) if is_matrix(graph) else _from_graph(graph)
    if own.diagonal().any():
        raise ValueError(f"it has an edge from {nodes[own.diagonal().argmax()]!r} to itself")
    whole = np.zeros((len(columns),) * 2, own.dtype)
    whole[np.ix_(*[_positions(nodes, columns)] * 2)] = own
    return torch.from_numpy(whole)


def _from_graph(graph: Any) -> tuple[list[Any], np.ndarray]:
    if hasattr(graph, "is_directed"):
        graph = graph if graph.graph.get("kind") == "pag" else graph.to_directed()
    elif not (hasattr(graph, "edge_table") or hasattr(graph, "columns") or isinstance(graph, list | set)):
        raise ValueError(
            "it must be a result, a networkx graph, a list of edges, an adjacency matrix, "
            f"or an object that holds one as {', '.join(_FITTED)}"
        )
    given = read_graph(graph, acyclic=False)
    return given.names, given.marks if given.is_pag else given.dag


def _from_matrix(matrix: Any, n_columns: int) -> tuple[list[Any], np.ndarray]:
    labels = list(getattr(matrix, "columns", ()))
    if hasattr(matrix, "loc") and set(matrix.index) == set(labels):
        matrix = matrix.loc[labels]
    elif hasattr(matrix, "loc") and list(matrix.index) != list(range(len(matrix))):
        raise ValueError("its rows and its columns have different labels")
    cells = square_matrix(matrix.toarray() if hasattr(matrix, "toarray") else matrix).astype(float)
    if labels == list(range(len(labels))) and len(cells) != n_columns:
        raise ValueError(f"it has {len(cells)} nodes, and the table has {n_columns} columns")
    if np.isnan(cells).any():
        raise ValueError("it holds NaN")
    edges = cells != 0
    # Scores before a threshold, or another library's marks, would pass for undirected edges.
    if (cells[edges & edges.T & ~np.eye(len(cells), dtype=bool)] != 1).any():
        raise ValueError(
            "a pair has weights both ways; [i, j] must be 0 unless i -> j, and an undirected edge is two 1s"
        )
    return labels or list(range(n_columns)), edges


def _positions(nodes: Sequence[Any], columns: Sequence[Any]) -> list[int]:
    """Nodes are the columns' names, or else their numbers."""
    position = {str(name): index for index, name in enumerate(columns)}
    if not (unknown := [node for node in nodes if str(node) not in position]):
        return [position[str(node)] for node in nodes]
    if all(isinstance(node, Integral) and 0 <= int(node) < len(columns) for node in nodes):
        return list(nodes)
    raise ValueError(f"it names {unknown[0]!r}, which is not a column of the table")
