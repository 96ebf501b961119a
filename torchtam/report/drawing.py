"""The picture of a structure as boxes and curves, in pixels, which SVG and matplotlib both render."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import networkx as nx
import numpy as np

from torchtam.data.table import Column
from torchtam.graphs.pag import ENDS, TAIL
from torchtam.report.described import DescribedEdge, DescribedGraph, edge_ends
from torchtam.report.layout import Arrangement, arrange
from torchtam.report.lines import Line
from torchtam.report.summary import counted, printable
from torchtam.report.trust import label_of, tag

MOST_EDGES = 600
MOST_LONE_NODES = 200

THINNEST = 0.7
FONT_SIZE = 13
LINE_HEIGHT = 15
LINE_CHARACTERS = 22
PORT_HEIGHT = 14
"""The room for one arrowhead and its tag on the side of a box."""
TAG_FONT_SIZE = 10
TAG_SIZE = 44 + 12j
HEAD_ROOM = 15
NODE_GAP = 13
PART_GAP = 26
MARGIN = 8

_LINE = re.compile(rf".{{1,{LINE_CHARACTERS}}}(?:$|(?<=[ _./-]))|.{{{LINE_CHARACTERS}}}")


FILLS = {"categorical": "#e6eefa", "ordinal": "#e2f3ee", "continuous": "#f0e9f8", "ignored": "#ffffff"}
INK, OUTLINE, FADED = "#16202b", "#8493a5", "#6b7785"


@dataclass(frozen=True)
class Box:
    node: int
    column: Column
    lines: list[str]
    corner: complex
    """The top left. A point is x + iy, with y growing downwards."""
    size: complex


@dataclass(frozen=True)
class Arrow(Line):
    edge: DescribedEdge
    ends: tuple[int, int]
    """The source and the target."""

    @property
    def tag_centre(self) -> complex:
        """On the level stretch before the head, which no other edge crosses."""
        return self.head[0] - HEAD_ROOM - TAG_SIZE.real / 2


@dataclass(frozen=True)
class Drawing:
    boxes: list[Box]
    arrows: list[Arrow]
    size: complex
    omitted: str = ""
    """What was left out to keep the picture readable."""

    @property
    def edges(self) -> list[DescribedEdge]:
        return [arrow.edge for arrow in self.arrows]


def draw(structure: DescribedGraph) -> Drawing:
    """Each connected part by itself, the largest first, and below them the columns without an edge."""
    table, ends = structure.edge_table, edge_ends(structure)
    strongest = sorted(range(len(table)), key=lambda k: -table[k].strength)[:MOST_EDGES]
    widths = line_widths(table)
    lines = _rightwards([_unplaced(table[k], ends[k], widths[k]) for k in strongest])
    connected = sorted(nx.connected_components(nx.Graph(list(lines))), key=len, reverse=True)
    parts = [_draw_part(structure.columns, sorted(nodes), lines) for nodes in connected]
    joined = {node for pair in ends for node in pair}
    lone = [_box(node, column) for node, column in enumerate(structure.columns) if node not in joined]

    width = max([part.size.real for part in parts] + [400 if len(structure.columns) < 20 else 1000])
    chips = [Drawing([box], [], box.size) for box in lone[:MOST_LONE_NODES]]
    groups = [_shelved(parts, width, PART_GAP), _shelved(chips, width, NODE_GAP)]
    whole = _shelved([group for group in groups if group.boxes], 0, PART_GAP)
    left_out = {"weaker edge": len(table) - MOST_EDGES, "unconnected column": len(lone) - MOST_LONE_NODES}
    omitted = " and ".join(counted(count, noun) for noun, count in left_out.items() if count > 0)
    margin = complex(MARGIN, MARGIN)
    return replace(
        _moved(whole, margin), size=whole.size + 2 * margin, omitted=omitted and f"Not drawn: {omitted}."
    )


def line_widths(edges: Sequence[DescribedEdge]) -> list[float]:
    """They grow as the root of the strength, which for weak edges is like a correlation."""
    top = max((edge.strength for edge in edges if 0 < edge.strength < math.inf), default=1.0)
    widest = np.interp(len(edges), [30, 200], [4.2, 2.4]).item()  # a crowded picture needs a finer pen
    shares = [min(edge.strength / top, 1) if edge.strength > 0 else 0 for edge in edges]
    return [THINNEST + (widest - THINNEST) * math.sqrt(share) for share in shares]


def _unplaced(edge: DescribedEdge, ends: tuple[int, int], width: float) -> Arrow:
    return Arrow(label_of(edge), ENDS[edge.relation or "causes"], width, np.empty(0), edge, ends)


def _rightwards(arrows: list[Arrow]) -> dict[tuple[int, int], Arrow]:
    """By their left and right nodes. Causes point right, and another edge turns if it would close a cycle."""
    placed, graph = {}, nx.empty_graph({node for arrow in arrows for node in arrow.ends}, nx.DiGraph)
    for arrow in sorted(arrows, key=lambda arrow: list(ENDS.values()).index(arrow.marks)):
        left, right = arrow.ends
        if nx.has_path(graph, right, left):
            left, right, arrow = right, left, replace(arrow, marks=arrow.marks[::-1])
        graph.add_edge(left, right)
        placed[left, right] = arrow
    return placed


def _draw_part(columns: Sequence[Column], nodes: list[int], lines: dict[tuple[int, int], Arrow]) -> Drawing:
    dag = np.array([[(source, target) in lines for target in nodes] for source in nodes])
    boxes = [_box(node, columns[node]) for node in nodes]
    is_marked = np.isin(nodes, [left for (left, _), arrow in lines.items() if arrow.marks[0] != TAIL])
    n_ports = np.maximum(dag.sum(0), is_marked * dag.sum(1)).tolist()  # bare tails may crowd together
    heights = [max(box.size.imag, PORT_HEIGHT * n + 4) for box, n in zip(boxes, n_ports, strict=True)]
    plan = arrange(dag, [height + NODE_GAP for height in heights])
    approach = HEAD_ROOM + (TAG_SIZE.real if any(tag(arrow.edge) for arrow in lines.values()) else 0)
    left, right = _column_sides(plan, boxes, approach + (HEAD_ROOM if is_marked.any() else 0))
    for item, box in enumerate(boxes):
        column = plan.column[item]
        corner = complex(left[column], plan.y[item] - heights[item] / 2)
        boxes[item] = replace(box, corner=corner, size=complex(right[column] - left[column], heights[item]))

    exits, entries = _ports(plan, heights, 0, 1), _ports(plan, heights, -1, -2)
    arrows = []
    for pair, route in plan.routes.items():
        points = [complex(right[plan.column[route[0]]], exits[pair])]
        for item in route[1:-1]:
            sides = left[plan.column[item]] - approach, right[plan.column[item]]
            points += [complex(side, plan.y[item]) for side in sides]
        tip = complex(left[plan.column[route[-1]]], entries[pair])
        arrow = lines[nodes[pair[0]], nodes[pair[1]]]
        arrows.append(replace(arrow, points=np.array([*points, tip - approach, tip])))
    return Drawing(boxes, arrows, complex(right[-1], plan.height))


def _column_sides(plan: Arrangement, boxes: list[Box], approach: float) -> tuple[list[float], list[float]]:
    """A column is as wide as its widest name, and further from the next where edges climb far."""
    widths, climbs = np.zeros((2, max(plan.column) + 1))
    np.maximum.at(widths, plan.column[: len(boxes)], [box.size.real for box in boxes])
    for route in plan.routes.values():
        for a, b in pairwise(route):
            climbs[plan.column[a]] = max(climbs[plan.column[a]], abs(plan.y[a] - plan.y[b]))
    left = [0.0, *accumulate((widths + approach + np.clip(climbs / 5, 34, 156)).tolist())][:-1]
    return left, (left + widths).tolist()


def _ports(plan: Arrangement, heights: list[float], end: int, beside: int) -> dict[tuple[int, int], float]:
    """Where each route's `end` meets its box. Routes share the side in the order of the items `beside` it."""
    at_node = defaultdict(list)
    for pair, route in sorted(plan.routes.items(), key=lambda entry: plan.y[entry[1][beside]]):
        at_node[route[end]].append(pair)
    return {
        pair: plan.y[node] + (i - (len(pairs) - 1) / 2) * min(PORT_HEIGHT, (heights[node] - 4) / len(pairs))
        for node, pairs in at_node.items()
        for i, pair in enumerate(pairs)
    }


def _box(node: int, column: Column) -> Box:
    lines = [line.strip() for line in _LINE.findall(printable(column.name))] or [""]
    if len(lines) > 3:  # long names often differ only at the end
        lines = [*lines[:2], "…" + printable(column.name)[1 - LINE_CHARACTERS :]]
    width = FONT_SIZE * max(sum(map(_character_width, line)) for line in lines)
    return Box(node, column, lines, 0j, complex(max(width + 14, 30), LINE_HEIGHT * len(lines) + 9))


def _character_width(character: str) -> float:
    """In ems, erring on the wide side, since the reader's font is unknown."""
    if character in "MWmw@%…" or unicodedata.east_asian_width(character) in "WF":
        return 1.0
    return 0.38 if character in " !'(),-./:;I[]fijlrt|" else 0.74 if character.isupper() else 0.64


def _shelved(parts: Sequence[Drawing], width: float, gap: float) -> Drawing:
    """Side by side, starting a new shelf where the next would pass `width`."""
    moved, x, y, right, bottom = [], 0.0, 0.0, 0.0, 0.0
    for part in parts:
        if x and x + part.size.real > width:
            x, y = 0.0, bottom + gap
        moved.append(_moved(part, complex(x, y)))
        right, bottom = max(right, x + part.size.real), max(bottom, y + part.size.imag)
        x += part.size.real + gap
    boxes, arrows = [b for part in moved for b in part.boxes], [a for part in moved for a in part.arrows]
    return Drawing(boxes, arrows, complex(right, bottom))


def _moved(drawing: Drawing, offset: complex) -> Drawing:
    boxes = [replace(box, corner=box.corner + offset) for box in drawing.boxes]
    arrows = [replace(a, points=a.points + offset) for a in drawing.arrows]
    return replace(drawing, boxes=boxes, arrows=arrows)
