"""A structure in words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from torchtam.data.table import Column
from torchtam.report.described import DescribedEdge, DescribedGraph
from torchtam.report.trust import LABELS, RELATIONS, facts

MOST_NAMES = 20
"""In one line of a summary."""
MOST_EDGES_NAMED = 3
"""For each label, in a summary."""
WIDEST_ALIGNED = 60

_SEPARATOR = re.compile(r"  \(| ([o<]?-\??>|o-o) ")


def headline(structure: DescribedGraph) -> str:
    sizes = {"column": len(structure.columns), "edge": len(structure.edge_table), "row": structure.n_rows}
    kind = ", hidden causes allowed for" if structure.is_pag else ""
    return ", ".join(counted(count, noun) for noun, count in sizes.items()) + kind


def summary(structure: DescribedGraph) -> str:
    lines = [headline(structure)]
    for heading, edges in _groups(structure):
        if edges:
            lines.append(f"{heading} ({len(edges):,}): {listed(edges, MOST_EDGES_NAMED)}")
    decisions = defaultdict(list)
    for column in structure.columns:
        decisions[treated_as(column), column.reason].append(column.name)
    for (kind, reason), names in sorted(decisions.items()):
        lines.append(f"{kind} ({reason}): {listed(names, MOST_NAMES)}")
    if gaps := sorted((c for c in structure.columns if c.missing), key=lambda column: -column.missing):
        lines.append("missing cells: " + listed([f"{c.name} ({c.missing:,})" for c in gaps], MOST_NAMES))
    if coded := [f"{c.name} ({taken_as_missing(c)})" for c in structure.columns if c.missing_codes]:
        lines.append("taken as missing: " + listed(coded, MOST_NAMES))
    if bootstrap := structure.bootstrap:
        consensus = counted(int((bootstrap.consensus | bootstrap.consensus.T).triu().sum()), "edge")
        lines.append(f"bootstrap: {counted(bootstrap.replicates, 'replicate')}, {consensus} in the consensus")
    return "\n".join(lines + [f"note: {printable(note)}" for note in structure.notes])


def edge_lines(structure: DescribedGraph) -> list[str]:
    """Every edge, in the order of the names, with the labels in a column unless names are long."""
    edges = sorted(
        structure.edge_table, key=lambda e: [(isinstance(n, str), n) for n in (e.source, e.target)]
    )
    arrows = [stated(edge) for edge in edges]
    width = max((len(arrow) for arrow in arrows if len(arrow) <= WIDEST_ALIGNED), default=0)
    return [f"{arrow:{width}}  ({_grounds(edge)})" for edge, arrow in zip(edges, arrows, strict=True)]


def stated(edge: DescribedEdge) -> str:
    """Such as "a -> b", or in a PAG "a o-> b: b does not cause a"."""
    arrow = RELATIONS[edge.relation or "causes"].arrow(LABELS[edge.direction])
    symbols = f"{_unambiguous(edge.source)} {arrow} {_unambiguous(edge.target)}"
    return f"{symbols}: {meaning(edge)}" if edge.relation else symbols


def meaning(edge: DescribedEdge) -> str:
    """An assumed arrow of a DAG names no cause."""
    relation = edge.relation or ("causes" if LABELS[edge.direction].is_claim else "undecided")
    return RELATIONS[relation].sentence.format(a=_unambiguous(edge.source), b=_unambiguous(edge.target))


def treated_as(column: Column) -> str:
    return "ordinal" if column.ordered else column.kind


def taken_as_missing(column: Column) -> str:
    return ", ".join(str(code).removesuffix(".0") for code in column.missing_codes)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(values: Sequence[object], most: int) -> str:
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(printable(value) for value in values[:most]) + rest


def printable(value: object) -> str:
    """Text on one line, with escapes for characters that a terminal would obey."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _groups(structure: DescribedGraph) -> Iterator[tuple[str, list[str]]]:
    """A DAG's edges by label and a PAG's by relation, the surest first."""
    ranked = sorted(structure.edge_table, key=lambda edge: (-(edge.confidence or 0), -edge.strength))
    if structure.is_pag:
        ranked.sort(key=lambda edge: not LABELS[edge.direction].is_claim)
        for relation, wording in RELATIONS.items():
            yield wording.heading, [f"{meaning(e)} ({_grounds(e)})" for e in ranked if e.relation == relation]
    else:
        for direction, label in LABELS.items():
            yield f"direction {label.words}", [_in_brief(e) for e in ranked if e.direction == direction]


def _in_brief(edge: DescribedEdge) -> str:
    return stated(edge) + (f" ({', '.join(known)})" if (known := facts(edge)) else "")


def _grounds(edge: DescribedEdge) -> str:
    return ", ".join([edge.direction, *facts(edge)])


def _unambiguous(name: object) -> str:
    """Quoted if it could break the line, command a terminal, or pass for another part of the line."""
    text = str(name)
    return text if text.isprintable() and not _SEPARATOR.search(text) else repr(text)
