"""From the best graph to its PAG, and the chance that what each edge says is true.

As for a DAG, that is the chance of the edge times the chance of its marks, each a logistic regression fitted
to simulations by scripts/calibrate_confidence.py.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchtam.graphs.dag import Adjacency, from_parents
from torchtam.graphs.pag import CIRCLE, Relation, marks_of, pag_of, relations
from torchtam.hidden.search import Findings, mag_of
from torchtam.search.confidence import chance, levelling
from torchtam.search.directions import misfit_of
from torchtam.search.knowledge import Knowledge
from torchtam.search.verdict import DECISIVE_NATS

EDGE_WEIGHTS = (-1.58, 0.8, 1.98, -0.73, 3.22)
MARK_WEIGHTS = (0.16, 0.75, 2.25, -0.16, 1.73, -0.21, -2.07, -1.65)
_SURE, _MOST_MISFIT = 0.9, 0.5


class Claim(NamedTuple):
    source: int
    target: int
    relation: Relation
    is_given: bool
    """Whether prior knowledge fixes its marks."""
    gain: float
    """The nats that its own arrow adds, or 0 if it only follows from hidden nodes."""
    edge_votes: float
    """The share of the rival MAGs that have the edge."""
    mark_votes: float
    """The share that have its arrowheads and tails too."""
    n_triangles: int
    misfit: float
    """Of the whole graph, with its hidden nodes."""

    @property
    def confidence(self) -> float:
        of_edge = chance(EDGE_WEIGHTS, edge_features(self))
        has_free_marks = self.relation != "undecided" and not self.is_given
        return of_edge * chance(MARK_WEIGHTS, mark_features(self)) if has_free_marks else of_edge

    @property
    def is_decisive(self) -> bool:
        """Simulations vouch for the confidence only where the model fits about as well as it does them."""
        return self.relation != "undecided" and self.confidence >= _SURE and self.misfit < _MOST_MISFIT


def claims(found: Findings, prior: Knowledge) -> Iterator[Claim]:
    # A required edge has its tail, and a column that may not cause another has an arrowhead.
    known, mag = prior.required.T | ~prior.permitted.T, mag_of(found.graph, found.n_shown, prior)
    np.fill_diagonal(known, False)
    pag = pag_of(mag, known)
    unaided = pag_of(mag) if known.any() else pag
    rivals = [marks_of(mag_of(graph, found.n_shown, prior)) for graph in found.rivals]
    gains = {pair: gain for pair, gain in found.gains.items() if max(pair) < found.n_shown}
    dag, triangles = from_parents(found.graph), _triangles(pag > 0)
    misfit = misfit_of(_triangles(dag | dag.T)[dag].tolist(), found.gains.values())
    for a, b, relation in relations(pag):
        ends = [end for end in ((a, b), (b, a)) if pag[end] != CIRCLE]
        joining = [rival for rival in rivals if rival[a, b]]
        agreeing = [rival for rival in joining if all(rival[end] == pag[end] for end in ends)]
        yield Claim(
            a,
            b,
            relation,
            bool(ends) and all(known[end] or unaided[end] == CIRCLE for end in ends),
            gains.get((a, b), gains.get((b, a), 0.0)),
            len(joining) / max(len(rivals), 1),
            len(agreeing) / max(len(rivals), 1),
            triangles.item(a, b),
            misfit,
        )


def edge_features(of: Claim) -> tuple[float, ...]:
    return 1, levelling(of.gain / DECISIVE_NATS, 30), of.gain == 0, math.log1p(of.n_triangles), of.edge_votes


def mark_features(of: Claim) -> tuple[float, ...]:
    return (
        *edge_features(of)[:-1],
        of.mark_votes,
        of.misfit,
        of.relation == "causes",
        of.relation == "confounded",
    )


def _triangles(adjacent: Adjacency) -> np.ndarray:
    """At each pair."""
    return (adjacent.astype(np.float32) @ adjacent).astype(np.int32)
