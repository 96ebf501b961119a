"""Structures with stated edges, for tests of what is done with a result."""

from dataclasses import replace
from itertools import cycle, pairwise

from torchtam.api.structure import Edge, Structure
from torchtam.data.encoding import encode
from torchtam.data.table import Column

ODD_NAMES = [
    "blood pressure (mmHg)",
    'say "hi"',
    "back\\",
    "a:b",
    "<script>alert(1)</script>",
    "=1+1",
    "größe 身長",
    "two\nlines",
    "node",
    "table",
    "$x$ & %y &lt;",
    "a,b;{c}|d // e",
    "a b",
    "a_b",
    7,
]


def structure_over(names, edges, **fields):
    columns = tuple(Column(name, "categorical", "text", ("no", "yes")) for name in names)
    kinds = ["data", "assumed", "prior"]
    table = tuple(Edge(*edge, 1 / (k + 2), kinds[k % 3]) for k, edge in enumerate(edges))
    return Structure(columns, table, 100, **fields)


def rated(structure, confidences=(0.97, 0.52, 0.8), signs=(1, -1, 0)):
    """With these confidences and signs, in turn."""
    trust = zip(structure.edge_table, cycle(confidences), cycle(signs))
    return replace(structure, edge_table=tuple(e._replace(confidence=c, sign=s) for e, c, s in trust))


def odd_structure():
    """A chain through names that break formats, and a last column with no edge."""
    return rated(structure_over([*ODD_NAMES, "alone"], list(pairwise(ODD_NAMES))))


def structure_for(data, edges, **kinds):
    table = encode(data, **kinds)
    return Structure(table.columns, tuple(Edge(*edge, 0.1, "data") for edge in edges), table.n_rows)


def pag_over(names, edges, **fields):
    """Each edge is a source, a target, a relation and a direction."""
    table = tuple(
        Edge(a, b, 1 / (k + 2), direction, 0.9, 1, how) for k, (a, b, how, direction) in enumerate(edges)
    )
    return replace(structure_over(names, [], settings={"hidden_causes": True}, **fields), edge_table=table)
