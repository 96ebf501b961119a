"""Orders and reachability in a DAG, given as a Boolean matrix where [i, j] means i -> j."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

Adjacency = NDArray[np.bool_]


def layers(dag: Adjacency) -> list[list[int]]:
    """The sources, then the sources of what remains, and so on. A cycle raises ValueError."""
    waiting_for = dag.sum(0)
    found = []
    while (layer := np.flatnonzero(waiting_for == 0)).size:
        found.append(layer.tolist())
        waiting_for -= dag[layer].sum(0)
        waiting_for[layer] = -1
    if (waiting_for > 0).any():
        raise ValueError("the graph has a cycle")
    return found


def topological_order(dag: Adjacency) -> list[int]:
    return [node for layer in layers(dag) for node in layer]


def ancestors(dag: Adjacency) -> Adjacency:
    """[i, j] means that a directed path leads from i to j."""
    above = dag.T.copy()
    for node in topological_order(dag):
        above[node] |= above[dag[:, node]].any(0)
    return above.T


def parent_sets(dag: Adjacency) -> list[set[int]]:
    parents: list[set[int]] = [set() for _ in dag]
    for source, target in np.argwhere(dag).tolist():
        parents[target].add(source)
    return parents


def from_parents(parents: Sequence[Collection[int]]) -> Adjacency:
    dag = np.zeros((len(parents),) * 2, bool)
    dag.flat[
        [source * len(parents) + target for target, sources in enumerate(parents) for source in sources]
    ] = True
    return dag


def is_acyclic(parents: Sequence[Collection[int]]) -> bool:
    try:
        TopologicalSorter(dict(enumerate(parents))).prepare()
    except CycleError:
        return False
    return True


def components(neighbours: Sequence[set[int]]) -> list[list[int]]:
    """The connected components of an undirected graph, without its isolated nodes."""
    found: list[list[int]] = []
    seen: set[int] = set()
    for start, others in enumerate(neighbours):
        if others and start not in seen:
            found.append(sorted(reached(start, neighbours)))
            seen.update(found[-1])
    return found


def reached(node: int, neighbours: Sequence[set[int]], within: set[int] | None = None) -> set[int]:
    """A node and all that it leads to. Over spouses that is its district, and over parents its ancestry."""
    found, waiting = {node}, [node]
    while waiting:
        new = neighbours[waiting.pop()] - found
        waiting += (new := new if within is None else new & within)
        found |= new
    return found
