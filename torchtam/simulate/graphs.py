"""Random DAGs."""

import heapq
from collections.abc import Callable

import numpy as np
import torch

from torchtam.simulate.seeds import GRAPH, generator_for, uniform


def random_dag(graph: str, d: int, *, edges_per_node: float = 1, seed: int) -> torch.Tensor:
    """Boolean [d, d] on the CPU, where [i, j] means i -> j. The order of the nodes tells nothing.

    `graph` is "tree" (a poly-tree), "er" (Erdős-Rényi), "sf" (scale-free, hubs are children), "sf-out"
    (hubs are parents) or "chain".

    Example:
        >>> from torchtam import simulate
        >>> dag = simulate.random_dag("tree", 5, seed=0)
        >>> dag.shape, int(dag.sum())
        (torch.Size([5, 5]), 4)
    """
    check_graph(graph, d, edges_per_node)
    generator = generator_for(seed, GRAPH)
    dag = GRAPHS[graph](d, edges_per_node, generator)
    order = _uniform(generator, d).argsort()
    return torch.from_numpy(dag[np.ix_(order, order)])


def check_graph(graph: str, d: int, edges_per_node: float) -> None:
    if graph not in GRAPHS:
        raise ValueError(f"graph must be one of {', '.join(GRAPHS)}, not {graph!r}")
    if d < 2:
        raise ValueError(f"d must be at least 2, not {d}")
    if not 0 <= edges_per_node <= d:
        raise ValueError(f"edges_per_node must be between 0 and d, not {edges_per_node}")
    if graph in ("tree", "chain") and edges_per_node != 1:
        raise ValueError(f"edges_per_node must be 1 for a {graph}, not {edges_per_node}")
    if graph in ("sf", "sf-out") and edges_per_node % 1:
        raise ValueError(f"edges_per_node must be whole for a scale-free graph, not {edges_per_node}")


def _poly_tree(d: int, _edges_per_node: float, generator: torch.Generator) -> np.ndarray:
    """The tree of a random Prüfer sequence, so each labelled tree is as likely, with random directions."""
    sequence = (_uniform(generator, d - 2) * d).astype(int)
    mentions = np.bincount(sequence, minlength=d)
    leaves = np.flatnonzero(mentions == 0).tolist()
    tree = np.zeros((d, d), bool)
    for node in sequence.tolist():
        tree[heapq.heappop(leaves), node] = True
        mentions[node] -= 1
        if not mentions[node]:
            heapq.heappush(leaves, node)
    tree[leaves[0], leaves[1]] = True
    flipped = tree & (_uniform(generator, d, 1) < 0.5)  # each row holds at most one edge
    return (tree ^ flipped) | flipped.T


def _erdos_renyi(d: int, edges_per_node: float, generator: torch.Generator) -> np.ndarray:
    return np.triu(_uniform(generator, d, d) < 2 * edges_per_node / (d - 1), 1)


def _hubs_as_children(d: int, edges_per_node: float, generator: torch.Generator) -> np.ndarray:
    """Each new node points at earlier ones, drawn in proportion to one plus their number of parents."""
    dag, weight = np.zeros((d, d), bool), np.ones(d)
    for new in range(1, d):
        # The winners of a race of exponential clocks are a weighted sample without replacement.
        clocks = -np.log1p(-_uniform(generator, new)) / weight[:new]
        dag[new, clocks.argsort()[: int(edges_per_node)]] = True
        weight += dag[new]
    return dag


def _hubs_as_parents(d: int, edges_per_node: float, generator: torch.Generator) -> np.ndarray:
    return _hubs_as_children(d, edges_per_node, generator).T


def _chain(d: int, _edges_per_node: float, _generator: torch.Generator) -> np.ndarray:
    return np.eye(d, k=1, dtype=bool)


def _uniform(generator: torch.Generator, *shape: int) -> np.ndarray:
    return uniform(generator, *shape).numpy()


GRAPHS: dict[str, Callable[[int, float, torch.Generator], np.ndarray]] = {
    "tree": _poly_tree,
    "er": _erdos_renyi,
    "sf": _hubs_as_children,
    "sf-out": _hubs_as_parents,
    "chain": _chain,
}
