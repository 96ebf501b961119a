"""A directed mixed graph as a matplotlib figure. Feedback has no layers, so the nodes sit on a circle."""

import math
import textwrap

import networkx as nx
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path

from torchtam.report.described import MixedGraph
from torchtam.report.drawing import FILLS, INK, OUTLINE
from torchtam.report.summary import printable

KINDS = {
    "directed": ("-|>", "#2b5d9b", 0.08, "drives"),
    "bidirected": ("<|-|>", "#c8551b", 0.25, "share a hidden driver"),
}
"""Arrow heads, colour, curvature and meaning."""

_NODE_POINTS = 14


def draw(graph: MixedGraph, dashed: MixedGraph | None = None, figure: Figure | None = None) -> Figure:
    nodes = _around(graph)
    angles = math.pi / 2 - 2 * math.pi * np.arange(len(nodes)) / max(len(nodes), 1)
    place = dict(zip(nodes, np.exp(1j * angles).tolist(), strict=True))
    inches = min(max(6, len(nodes) / 6), 30)
    figure = figure or pyplot.figure()
    figure.set_size_inches(inches, inches)
    ax = figure.add_axes((0, 0, 1, 1), xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), aspect="equal")
    ax.set_axis_off()

    keys = {}
    for kind, (heads, colour, bend, meaning) in KINDS.items():
        uncertain = set(getattr(dashed, kind, ()))
        for a, b in getattr(graph, kind):
            if a == b:
                arrow = FancyArrowPatch(path=_loop(place[a], 2 * bend + 0.2))
            else:
                arrow = FancyArrowPatch(
                    _xy(place[a]), _xy(place[b]), connectionstyle=f"arc3,rad={bend}", shrinkA=9, shrinkB=9
                )
            arrow.set(arrowstyle=heads, color=colour, mutation_scale=14, linewidth=1.2)
            keys[meaning] = Line2D([], [], color=colour)
            if (a, b) in uncertain:
                arrow.set(linestyle=(0, (4, 3)), alpha=0.8)
                keys["absent from some equivalent graph"] = Line2D([], [], color=INK, linestyle="--")
            ax.add_artist(arrow)

    for node, point in place.items():
        ax.plot(*_xy(point), "o", markersize=_NODE_POINTS, color=FILLS["continuous"], markeredgecolor=OUTLINE)
        left, crowded = point.real < -0.01, len(nodes) > 24
        ax.text(
            *_xy(point * (1 + 0.6 / inches)),
            textwrap.fill(
                printable(node), 24 if crowded else 13, max_lines=1 if crowded else 3, placeholder="…"
            ),
            rotation=math.degrees(np.angle(-point if left else point)) if crowded else 0,
            rotation_mode="anchor",
            ha="right" if left else "left" if crowded or point.real > 0.01 else "center",
            va="center",
            color=INK,
            parse_math=False,
            usetex=False,
        )
    if keys:
        ax.legend(keys.values(), keys, loc="lower left", frameon=False)
    return figure


def _around(graph: MixedGraph) -> list[object]:
    """An order that keeps neighbours close, and so the edges short."""
    skeleton = nx.Graph()
    skeleton.add_nodes_from(graph.nodes)
    skeleton.add_edges_from(graph.directed + graph.bidirected)
    return list(nx.dfs_preorder_nodes(skeleton))


def _loop(point: complex, size: float) -> Path:
    """Towards the centre, since the label is on the other side."""
    corners = point * (1 - np.array([0.05 + 0.03j, size + 0.6j * size, size - 0.6j * size, 0.05 - 0.03j]))
    return Path([_xy(corner) for corner in corners], [Path.MOVETO] + [Path.CURVE4] * 3)


def _xy(point: complex) -> tuple[float, float]:
    return point.real, point.imag
