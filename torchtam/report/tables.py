"""A structure's edges and columns as rows, for edges.csv and the report alike."""

from collections.abc import Sequence
from typing import Any

from torchtam.report.described import DescribedGraph, edge_ends
from torchtam.report.summary import listed, meaning, taken_as_missing, treated_as

Sheet = tuple[list[str], Sequence[Sequence[Any]]]
"""A header, and the rows under it."""

FREQUENCIES = ["adjacency_frequency", "direction_frequency"]


def edge_rows(structure: DescribedGraph) -> Sheet:
    header = ["source", "target", "strength", "direction", "confidence", "sign"]
    rows: list[tuple[Any, ...]] = [
        (e.source, e.target, float(e.strength), e.direction, _as(float, e.confidence), _as(int, e.sign))
        for e in structure.edge_table
    ]
    if structure.is_pag:
        header[2:2] = "relation", "meaning"
        rows = [
            (*row[:2], e.relation, meaning(e), *row[2:])
            for e, row in zip(structure.edge_table, rows, strict=True)
        ]
    if not structure.bootstrap:
        return header, rows
    shares = _frequencies(structure, edge_ends(structure))
    return header + FREQUENCIES, [(*row, *of_edge) for row, of_edge in zip(rows, shares, strict=True)]


def consensus_only_rows(structure: DescribedGraph) -> Sheet:
    """The edges of the bootstrap's consensus between columns that the graph does not join."""
    assert structure.bootstrap
    names = [column.name for column in structure.columns]
    joined = set(map(frozenset, edge_ends(structure)))
    consensus = structure.bootstrap.consensus.triu() if structure.is_pag else structure.bootstrap.consensus
    pairs = [pair for pair in consensus.nonzero().tolist() if frozenset(pair) not in joined]
    shares = _frequencies(structure, pairs)
    rows = [(names[i], names[j], *of_edge) for (i, j), of_edge in zip(pairs, shares, strict=True)]
    return ["source", "target", *FREQUENCIES], rows


def column_rows(structure: DescribedGraph) -> Sheet:
    rows = [
        (str(c.name), treated_as(c), c.reason, c.missing or None, len(c.levels) or None, listed(c.levels, 6))
        for c in structure.columns
    ]
    header = ["column", "treated as", "why", "missing cells", "levels", "values"]
    if not any(codes := [taken_as_missing(column) for column in structure.columns]):
        return header, rows
    return [*header, "taken as missing"], [(*row, own) for row, own in zip(rows, codes, strict=True)]


def _as(kind: type, number: float | None) -> Any:
    return None if number is None else kind(number)


def _frequencies(structure: DescribedGraph, pairs: Sequence[Sequence[int]]) -> list[tuple[float, float]]:
    assert structure.bootstrap
    share = structure.bootstrap.direction_frequency.cpu().double().numpy()
    return [(round(float(share[i, j] + share[j, i]), 6), round(float(share[i, j]), 6)) for i, j in pairs]
