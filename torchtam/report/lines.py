"""One edge as a curve with a mark at either end, in a picture or its legend. A point is x + iy."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from torchtam.graphs.pag import ARROWHEAD, ENDS, TAIL
from torchtam.report.described import DescribedEdge
from torchtam.report.trust import LABELS, RELATIONS, Label, label_of

KEY_SIZE = 40 + 14j


class Shape(NamedTuple):
    outline: np.ndarray
    """A polygon, whose first corner touches the box."""
    fill: str


@dataclass(frozen=True)
class Line:
    label: Label
    marks: tuple[int, int]
    """At the left and at the right."""
    width: float
    points: np.ndarray
    """From left to right. The line is level at each."""

    @property
    def curve(self) -> np.ndarray:
        """A start, then two control points and an end for each cubic piece. It stops at the marks."""
        left, right = (max(self._length(mark) - 1, 0) for mark in self.marks)
        curve = [self.points[0] + left]
        for a, b in pairwise([*curve, *self.points[1:-1], self.points[-1] - right]):
            reach = (b - a).real / 2
            curve += [a + reach, b - reach, b]
        return np.array(curve)

    @property
    def shapes(self) -> list[Shape]:
        """The arrowheads and circles, from left to right."""
        ends = zip(self.marks, self.points[[0, -1]], (1, -1), strict=True)
        return [self._shape(mark, tip, inwards) for mark, tip, inwards in ends if mark != TAIL]

    @property
    def head(self) -> np.ndarray:
        return self.shapes[-1].outline

    def _length(self, mark: int) -> float:
        return 0 if mark == TAIL else 8 + self.width if mark == ARROWHEAD else 8 + self.width / 2

    def _shape(self, mark: int, tip: complex, inwards: int) -> Shape:
        length, half = self._length(mark), 3.4 + self.width / 2
        if mark == ARROWHEAD:
            corners = np.array([0, complex(length, -half), complex(length, half)])
            return Shape(tip + inwards * corners, self.label.colour if self.label.is_claim else "#fff")
        return Shape(tip + inwards * length / 2 * (1 - np.exp(2j * np.pi * np.arange(20) / 20)), "#fff")


def keys(edges: Sequence[DescribedEdge]) -> dict[str, Line]:
    """A legend's words, each with a sample. Only for the relations and labels in use."""
    points = np.array([1, KEY_SIZE.real - 1]) + 1j * KEY_SIZE.imag / 2
    relations = {edge.relation for edge in edges}
    labels = {edge.direction: label_of(edge) for edge in edges}
    plain = Label("", "#000", True)
    return {
        f"a {wording.arrow(plain)} b: {wording.sentence.format(a='a', b='b')}": Line(
            plain, ENDS[relation], 1.5, points
        )
        for relation, wording in RELATIONS.items()
        if relation in relations
    } | {
        f"direction {label.words}": Line(label, (TAIL, TAIL if any(relations) else ARROWHEAD), 2.5, points)
        for label in map(labels.get, LABELS)
        if label
    }
