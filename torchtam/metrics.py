"""Distances between an estimated graph and the true one.

Each argument is a Structure, a networkx.DiGraph, a list of edges, a file of edges or a square matrix (tensor,
array or lists) in which [i, j] means i -> j and an undirected edge has both entries set. The metrics of PAGs
take matrices of marks instead, as in `Structure.pag`, and read any other DAG as its PAG. Graphs with names,
labelled frames among them, are matched by name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchtam.graphs.dag import ancestors
from torchtam.graphs.equivalence import cpdag
from torchtam.graphs.matching import matched_arrows, matched_marks
from torchtam.graphs.pag import ARROWHEAD, TAIL

__all__ = ["causal_precision", "cpdag_shd", "f1", "pag_shd", "precision", "recall", "shd"]


def shd(estimate: Any, truth: Any) -> int:
    """The structural Hamming distance: pairs of nodes whose edge is missing, extra or directed otherwise.

    Example:
        >>> from torchtam import metrics
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # 0 -> 1 -> 2
        >>> fork = [[0, 0, 0], [1, 0, 1], [0, 0, 0]]  # 0 <- 1 -> 2
        >>> metrics.shd(fork, chain)
        1
    """
    return _n_differing(*matched_arrows(estimate, truth))


def cpdag_shd(estimate: Any, truth: Any, *, experiments: Sequence[int] | None = None) -> int:
    """The SHD between equivalence classes. A matrix with an undirected edge is taken as a class already.

    `experiments` narrow the classes. They are each column's `experiment`, and by default the estimate's own.

    Example:
        >>> from torchtam import metrics
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # 0 -> 1 -> 2
        >>> fork = [[0, 0, 0], [1, 0, 1], [0, 0, 0]]  # 0 <- 1 -> 2
        >>> metrics.cpdag_shd(fork, chain)
        0
    """
    if experiments is None:
        experiments = (
            [column.experiment for column in estimate.columns] if hasattr(estimate, "edge_table") else ()
        )
    return shd(*(g if (g & g.T).any() else cpdag(g, experiments) for g in matched_arrows(estimate, truth)))


def precision(estimate: Any, truth: Any, *, directed: bool = True) -> float:
    """The share of estimated edges that are true, or 1 if there are none.

    Example:
        >>> from torchtam import metrics
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # 0 -> 1 -> 2
        >>> part = [[0, 1, 0], [0, 0, 0], [0, 0, 0]]  # 0 -> 1
        >>> metrics.precision(part, chain)
        1.0
    """
    right, estimated, _ = _counts(estimate, truth, directed)
    return right / estimated if estimated else 1.0


def recall(estimate: Any, truth: Any, *, directed: bool = True) -> float:
    """The share of true edges that were found, or 1 if there are none.

    Example:
        >>> from torchtam import metrics
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # 0 -> 1 -> 2
        >>> part = [[0, 1, 0], [0, 0, 0], [0, 0, 0]]  # 0 -> 1
        >>> metrics.recall(part, chain)
        0.5
    """
    right, _, true = _counts(estimate, truth, directed)
    return right / true if true else 1.0


def f1(estimate: Any, truth: Any, *, directed: bool = True) -> float:
    """The harmonic mean of precision and recall.

    Example:
        >>> from torchtam import metrics
        >>> chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]  # 0 -> 1 -> 2
        >>> fork = [[0, 0, 0], [1, 0, 1], [0, 0, 0]]  # 0 <- 1 -> 2
        >>> metrics.f1(fork, chain), metrics.f1(fork, chain, directed=False)
        (0.5, 1.0)
    """
    right, estimated, true = _counts(estimate, truth, directed)
    return 2 * right / (estimated + true) if estimated + true else 1.0


def pag_shd(estimate: Any, truth: Any) -> int:
    """The pairs of nodes whose marks differ between two PAGs.

    Example:
        >>> from torchtam import metrics
        >>> collider = [[0, 2, 0], [1, 0, 1], [0, 2, 0]]  # 0 o-> 1 <-o 2
        >>> bold = [[0, 2, 0], [3, 0, 1], [0, 2, 0]]  # 0 -> 1 <-o 2
        >>> metrics.pag_shd(bold, collider)
        1
    """
    return _n_differing(*matched_marks(estimate, truth))


def causal_precision(estimate: Any, truth: Any) -> float:
    """The share of a PAG's edges a -> b for which the true PAG has a directed path, or 1 if there are none.

    A claim that the true PAG leaves open counts as wrong, since no amount of data would support it.

    Example:
        >>> from torchtam import metrics
        >>> truth = [[0, 2, 0], [3, 0, 1], [0, 2, 0]]  # 0 -> 1 <-o 2
        >>> bold = [[0, 2, 0], [3, 0, 3], [0, 2, 0]]  # 0 -> 1 <- 2
        >>> metrics.causal_precision(bold, truth)
        0.5
    """
    claimed, true = ((pag == ARROWHEAD) & (pag.T == TAIL) for pag in matched_marks(estimate, truth))
    return precision(claimed, ancestors(true))


def _n_differing(first: np.ndarray, second: np.ndarray) -> int:
    differs = first != second
    return int(np.triu(differs | differs.T).sum())


def _counts(estimate: Any, truth: Any, directed: bool) -> tuple[int, int, int]:
    found, true = (
        graph if directed else np.triu(graph | graph.T) for graph in matched_arrows(estimate, truth)
    )
    return int((found & true).sum()), int(found.sum()), int(true.sum())
