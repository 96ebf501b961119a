"""Arranging a DAG in columns, after Sugiyama, Tagawa and Toda (1981).

A long edge gets a waypoint in each column that it crosses, so it passes between the nodes. Sweeps reorder
the columns to cut crossings, then move each item as near to its neighbours as the order allows.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import networkx as nx
import numpy as np

from torchtam.graphs.dag import Adjacency

WAYPOINT_HEIGHT = 9.0
SWEEPS = 12


@dataclass(frozen=True)
class Arrangement:
    """Items are the nodes, in their given order, and after them the waypoints."""

    column: list[int]
    y: list[float]
    """Of each item's centre. The topmost edge of any item is at zero."""
    height: float
    routes: dict[tuple[int, int], list[int]]
    """The items along each edge, its ends included."""


def arrange(dag: Adjacency, heights: Sequence[float]) -> Arrangement:
    """Every edge leads to a later column. `heights` is the room that each node needs."""
    column = _columns(dag)
    routes = {}
    for source, target in np.argwhere(dag).tolist():
        crossed = range(column[source] + 1, column[target])
        routes[source, target] = [source, *range(len(column), len(column) + len(crossed)), target]
        column += crossed
    before: list[list[int]] = [[] for _ in column]
    after: list[list[int]] = [[] for _ in column]
    for route in routes.values():
        for left, right in pairwise(route):
            after[left].append(right)
            before[right].append(left)
    neighbours = [left + right for left, right in zip(before, after, strict=True)]
    sizes = [*heights, *[WAYPOINT_HEIGHT] * (len(column) - len(heights))]

    n_starts = 4 if len(column) < 2000 else 1
    starts = {k * (len(dag) - 1) // 3 for k in range(n_starts)}
    orders = [_untangled(_walk(start, column, neighbours), before, after) for start in sorted(starts)]
    y = _positions(min(orders, key=lambda order: _crossings(order, after)), neighbours, sizes)
    top = min(centre - size / 2 for centre, size in zip(y, sizes, strict=True))
    bottom = max(centre + size / 2 for centre, size in zip(y, sizes, strict=True))
    return Arrangement(column, [centre - top for centre in y], bottom - top, routes)


def _columns(dag: Adjacency) -> list[int]:
    """The layering with the least total edge length (Gansner et al. 1993).

    Its dual is a flow, and an edge that carries any must join neighbouring columns.
    """
    edges = np.argwhere(dag).tolist()
    graph = nx.DiGraph()
    graph.add_nodes_from(
        (node, {"demand": net}) for node, net in enumerate((dag.sum(0) - dag.sum(1)).tolist())
    )
    graph.add_edges_from(edges, weight=-1)
    flow = nx.network_simplex(graph)[1]
    graph.add_edges_from([(target, source) for source, target in edges if flow[source][target]], weight=1)
    graph.add_edges_from((("start", node) for node in range(len(dag))), weight=0)
    distance = nx.single_source_bellman_ford_path_length(graph, "start")
    return [-distance[node] for node in range(len(dag))]


def _walk(start: int, column: list[int], neighbours: list[list[int]]) -> list[list[int]]:
    """A first order, depth first, so that each branch stays together."""
    order: list[list[int]] = [[] for _ in range(max(column) + 1)]
    waiting, seen = [*range(len(column)), start], set()
    while waiting:
        if (item := waiting.pop()) not in seen:
            seen.add(item)
            order[column[item]].append(item)
            waiting += neighbours[item]
    return order


def _untangled(order: list[list[int]], before: list[list[int]], after: list[list[int]]) -> list[list[int]]:
    """The best order met in sweeps that sort each column by the mean place of its neighbours."""
    place = {item: i for items in order for i, item in enumerate(items)}
    best, fewest = [list(items) for items in order], _crossings(order, after)
    for sweep in range(SWEEPS):
        columns, fixed = (order[::-1], after) if sweep % 2 else (order, before)
        for items in columns:
            linked = [item for item in items if fixed[item]]  # the others keep their places
            ranked = iter(sorted(linked, key=lambda item: _mean([place[other] for other in fixed[item]])))
            items[:] = [next(ranked) if fixed[item] else item for item in items]
            place.update((item, i) for i, item in enumerate(items))
            _swap_neighbours(items, place, (before, after))
        if (crossings := _crossings(order, after)) < fewest:
            best, fewest = [list(items) for items in order], crossings
    return best


def _swap_neighbours(items: list[int], place: dict[int, int], sides: Sequence[list[list[int]]]) -> None:
    """Exchange each item with the next unless that adds crossings."""
    for i in range(len(items) - 1):
        upper, lower = items[i : i + 2]
        offsets = [place[a] - place[b] for side in sides for a in side[upper] for b in side[lower]]
        if sum((offset > 0) - (offset < 0) for offset in offsets) >= 0:
            items[i : i + 2] = lower, upper
            place[lower], place[upper] = i, i + 1


def _crossings(order: list[list[int]], after: list[list[int]]) -> int:
    place = {item: i for items in order for i, item in enumerate(items)}
    total = 0
    for items in order:
        ends: list[int] = []
        for end in (end for item in items for end in sorted(place[other] for other in after[item])):
            position = bisect_right(ends, end)
            total += len(ends) - position
            ends.insert(position, end)
    return total


def _positions(order: list[list[int]], neighbours: list[list[int]], sizes: list[float]) -> list[float]:
    y = [0.0] * len(sizes)
    for sweep in range(2 * SWEEPS):
        for items in order[::-1] if sweep % 2 else order:
            # Less the room taken above it, an item's position need only not fall below the one before.
            bottoms = accumulate(sizes[item] for item in items)
            packed = [bottom - sizes[item] / 2 for item, bottom in zip(items, bottoms, strict=True)]
            wanted = [_mean([y[other] for other in neighbours[item]]) for item in items]
            shifts = _non_decreasing([a - b for a, b in zip(wanted, packed, strict=True)])
            for item, least, shift in zip(items, packed, shifts, strict=True):
                y[item] = least + shift
    return y


def _non_decreasing(values: list[float]) -> list[float]:
    """The nearest such sequence in least squares, by pooling adjacent violators."""
    pools: list[tuple[float, int]] = []
    for total in values:
        count = 1
        while pools and pools[-1][0] / pools[-1][1] > total / count:
            earlier_total, earlier_count = pools.pop()
            total, count = total + earlier_total, count + earlier_count
        pools.append((total, count))
    return [total / count for total, count in pools for _ in range(count)]


def _mean(values: Sequence[float]) -> float:
    return sum(values) / max(len(values), 1)
