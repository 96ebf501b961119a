"""How far an edge can be trusted, in the words and the lines that every view shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from torchtam.graphs.pag import Relation
from torchtam.report.described import DescribedEdge


class Label(NamedTuple):
    words: str
    """They follow "direction"."""
    colour: str
    is_claim: bool
    """Whether the arrow says which end is the cause. Any other is grey and dashed, with a hollow head."""

    @property
    def arrow(self) -> str:
        return "->" if self.is_claim else "-?>"


LABELS = {
    "data": Label("fixed by the data", "#17427a", True),
    "prior": Label("from prior knowledge", "#1a7f58", True),
    "assumed": Label("assumed, may be the reverse", "#858b94", False),
}


class Wording(NamedTuple):
    heading: str
    symbol: str
    sentence: str
    """Of a source a and a target b."""

    def arrow(self, label: Label) -> str:
        return self.symbol.replace("->", label.arrow)


RELATIONS: dict[Relation, Wording] = {
    "causes": Wording("causes", "->", "{a} causes {b}"),
    "may_cause": Wording("possible causes", "o->", "{b} does not cause {a}"),
    "confounded": Wording("hidden causes", "<->", "{a} and {b} share a hidden cause"),
    "undecided": Wording("undecided", "o-o", "{a} and {b}: undecided"),
}


class Sign(NamedTuple):
    symbol: str
    """In brackets, since a bare minus would pass for a dash of the line."""
    word: str


SIGNS = {1: Sign("(+)", "positive"), -1: Sign("(\N{MINUS SIGN})", "negative")}


def label_of(edge: DescribedEdge) -> Label:
    """A PAG's edge has more rivals than its reverse."""
    label = LABELS[edge.direction]
    return (
        label._replace(words="assumed, may be otherwise") if edge.relation and not label.is_claim else label
    )


def facts(edge: DescribedEdge) -> list[str]:
    """The confidence and the sign, such as ["confidence 93%", "positive"], as far as the edge has them."""
    confidence = [] if edge.confidence is None else [f"confidence {percent(edge.confidence)}%"]
    return confidence + ([SIGNS[edge.sign].word] if edge.sign else [])


def tag(edge: DescribedEdge) -> str:
    """The same in the room beside an arrowhead, such as "93% (+)"."""
    confidence = [] if edge.confidence is None else [f"{percent(edge.confidence)}%"]
    return " ".join(confidence + ([SIGNS[edge.sign].symbol] if edge.sign else []))


def tag_key(edges: Sequence[DescribedEdge]) -> list[str]:
    """Lines that explain the tags, if there are any."""
    claim = "its marks are right" if any(edge.relation for edge in edges) else "points this way"
    lines = [
        f"%: confidence that the edge is there and {claim}",
        f"{SIGNS[1].symbol} or {SIGNS[-1].symbol}: the target rises or falls with the source",
    ]
    return lines if any(map(tag, edges)) else []


def percent(confidence: float) -> int:
    """Rounded down, so that nothing short of certainty reads as 100."""
    return math.floor(round(100 * confidence, 6))
