"""A structure as a graph for other libraries."""

import networkx as nx

from torchtam.graphs.formats import dot_text
from torchtam.graphs.pag import ARROWHEAD, CIRCLE, ENDS, TAIL
from torchtam.report.described import DescribedGraph
from torchtam.report.drawing import line_widths
from torchtam.report.summary import taken_as_missing, treated_as
from torchtam.report.tables import edge_rows
from torchtam.report.trust import LABELS, tag


def to_networkx(structure: DescribedGraph) -> nx.Graph:
    """A PAG is undirected, since other libraries take every edge of a DiGraph for a cause."""
    graph = nx.Graph(kind="pag") if structure.is_pag else nx.DiGraph()
    for column in structure.columns:
        graph.add_node(column.name, kind=treated_as(column))
        if column.missing_codes:  # as text, since GraphML has no lists
            graph.add_node(column.name, missing_codes=taken_as_missing(column))
    for depth, layer in enumerate(() if structure.is_pag else structure.layers):
        graph.add_nodes_from((structure.columns[node].name for node in layer), layer=depth)
    header, rows = edge_rows(structure)
    first = 0 if structure.is_pag else 2  # an undirected graph forgets which end is the source
    for row in rows:  # GraphML has no None
        known = {key: cell for key, cell in zip(header[first:], row[first:], strict=True) if cell is not None}
        graph.add_edge(*row[:2], **known)
    return graph


def to_dot(structure: DescribedGraph) -> str:
    graph = to_networkx(structure)
    for edge, width in zip(structure.edge_table, line_widths(structure.edge_table), strict=True):
        _, colour, is_claim = LABELS[edge.direction]
        shapes = {TAIL: "none", CIRCLE: "odot", ARROWHEAD: "normal" if is_claim else "empty"}
        tail, head = (shapes[mark] for mark in ENDS[edge.relation or "causes"])
        graph.edges[edge.source, edge.target].update(
            {"dir": "both", "arrowtail": tail} if edge.relation else {},
            penwidth=round(width, 2),
            color=colour,
            style="solid" if is_claim else "dashed",
            arrowhead=head,
            label=tag(edge),
        )
    return dot_text(graph)
