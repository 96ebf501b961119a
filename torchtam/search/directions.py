"""How far each arrow of a graph can be trusted.

Three amounts speak for an arrow, all in nats: the evidence for its edge; its margin over the best order with
its ends reversed; and its support, the dependences that the equivalence class derives its direction from.
Sampling noise asks a few nats of each. A model that fits imperfectly asks more, in proportion to the rows,
and gives itself away by the edges that patch it: they are faint, or they close triangles.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from torchtam.graphs.dag import components, from_parents, topological_order
from torchtam.graphs.equivalence import PartialDag
from torchtam.information.choice import is_regression
from torchtam.information.source import Source
from torchtam.search.canonical import CanonicalSource, renumbered
from torchtam.search.climbing import reversal_losses
from torchtam.search.knowledge import Parents
from torchtam.search.orientation import covered_turns
from torchtam.search.scanner import Outcome, Scanner
from torchtam.search.supports import Pair, derive_supports
from torchtam.search.verdict import DECISIVE_NATS, have_equal_entropies

_FAINT_NATS = 10.0
_MOST_MISFIT = 0.04
"""Nats per row."""


class Grounds(NamedTuple):
    information: float
    evidence: float
    margin: float
    support: float
    """Zero unless the equivalence class fixes the direction."""
    shape: float
    """What the shapes of curves and noise say for a direction that the class leaves open."""
    class_odds: float
    """Roughly, the members of the class that point an open edge this way, for each that does not."""
    misfit: float
    """From 0 to 1."""
    bar: float
    """What noise and misfit could explain."""
    n_triangles: int
    n_versions: int
    """The pairs of columns that it could as well join, if an end has exact copies."""
    is_fixed: bool
    """By the equivalence class."""
    is_counted: bool
    has_equal_entropies: bool
    """Whether TAM's assumption visibly holds."""
    is_unchecked: bool
    """Whether the order rests on that assumption alone, and it does not. Only experiments count then."""

    @property
    def is_decisive(self) -> bool:
        return (
            self.n_versions == 1
            and self.support > DECISIVE_NATS
            and min(self.evidence, self.margin) > self.bar
        )


def weigh_arrows(
    scanner: Scanner, outcome: Outcome, completed: Source, is_refined: bool
) -> dict[Pair, Grounds]:
    """`completed` is the source that the search read, which has no holes."""
    source, knowledge, parents = scanner.source, scanner.knowledge, outcome.parents
    source = source if source.inner is completed else CanonicalSource(completed, source.original)
    added = {
        (parent, node): contribution
        for node, contributions in enumerate(scanner.members(list(enumerate(parents))))
        for parent, contribution in zip(parents[node], contributions, strict=True)
    }
    if not added:
        return {}
    graph = PartialDag(parents, knowledge.experiments)
    evidence = {pair: contribution.evidence for pair, contribution in added.items()}
    triangles = {(a, b): len(graph.adjacent[a] & graph.adjacent[b]) for a, b in added}
    misfit = misfit_of(triangles.values(), evidence.values())
    entropies = scanner.families(range(len(parents)), parents).entropy if source.entropy_orients else None
    is_equal = entropies is not None and have_equal_entropies(entropies, source.n_rows)

    order = topological_order(from_parents(parents) | knowledge.precedes)
    tested = [pair for pair in added if knowledge.is_tested(*pair)]
    margins = _margins(scanner, order, list(added) if is_refined or is_equal else tested)
    supports, shapes = {pair: margins[pair] for pair in tested}, {}
    if is_refined or is_equal:
        supports = derive_supports(source, graph, parents, order, evidence, supports)
        shapes = _shapes(scanner, source, graph, parents, order)
    # Where prior knowledge barred rival orders, a margin would credit the data with it.
    barred, copies = ~knowledge.permitted, [copy for copy, _ in outcome.copies]
    np.fill_diagonal(barred, False)
    barred[copies] = barred[:, copies] = False
    is_barred = np.logical_or(barred.any(0), barred.any(1)).tolist()
    for (a, b), margin in margins.items():
        if is_barred[a] or is_barred[b] or margin == np.inf:
            margins[a, b] = min(margin, supports.get((a, b), 0.0))

    odds = _class_odds(graph, parents, order)
    n_copies = Counter(original for _, original in outcome.copies)
    return {
        (a, b): Grounds(
            information=added[a, b].information,
            evidence=evidence[a, b],
            margin=margins.get((a, b), 0.0),
            support=supports.get((a, b), 0.0),
            shape=shapes.get((a, b), 0.0),
            class_odds=odds.get((a, b), 1.0),
            misfit=misfit,
            bar=DECISIVE_NATS + _MOST_MISFIT * source.n_rows * misfit,
            n_triangles=triangles[a, b],
            n_versions=1 if (b, a) in outcome.copies else (1 + n_copies[a]) * (1 + n_copies[b]),
            is_fixed=a in graph.parents[b],
            is_counted=source.entropy_orients,
            has_equal_entropies=is_equal,
            is_unchecked=not (is_refined or is_equal),
        )
        for a, b in added
    }


def misfit_of(triangles: Collection[int], evidence: Collection[float]) -> float:
    """From the triangles at each edge, and the nats for each."""
    n_patches = sum(triangles) / 2 + 3 * sum(nats < _FAINT_NATS for nats in evidence)
    return min(n_patches / max(len(evidence), 1), 1) ** 2


def _margins(scanner: Scanner, order: list[int], arrows: list[Pair]) -> dict[Pair, float]:
    if not arrows or not scanner.pool:
        return {}
    precedes = scanner.knowledge.precedes.copy()
    is_bound = np.logical_or(precedes.any(0), precedes.any(1))
    losses = reversal_losses(scanner.pool.families, precedes, is_bound, np.array(order), np.array(arrows))
    return dict(zip(arrows, losses.tolist(), strict=True))


def _class_odds(graph: PartialDag, parents: list[Parents], order: list[int]) -> dict[Pair, float]:
    """A tree of open edges has one member for each root, and an edge turns if the root lies below it."""
    size = {node: len(component) for component in components(graph.open) for node in component}
    below, odds = {node: {node} for node in size}, {}
    for b in reversed(order):
        for a in graph.open[b].intersection(parents[b]):
            odds[a, b] = size[b] / len(below[b]) - 1
            below[a] |= below[b]
    return odds


def _shapes(
    scanner: Scanner, source: CanonicalSource, graph: PartialDag, parents: list[Parents], order: list[int]
) -> dict[Pair, float]:
    """What reversing a covered edge would lose. Any other open edge turns only after one of those."""
    inner = source.inner
    if not (
        is_regression(inner)
        and inner.is_curved
        and (turns := list(covered_turns(parents, scanner.knowledge)))
    ):
        return {}
    scores = inner.shaped_scores(renumbered([family for turn in turns for family in turn], source.original))
    losses = (scores.reshape(-1, 4) @ [1, 1, -1, -1]).tolist()
    shapes = {(turn[0][0], turn[1][0]): loss for turn, loss in zip(turns, losses, strict=True)}
    for b in order:
        for a in set(parents[b]) - graph.parents[b]:
            earlier = [(c, a) for c in parents[a]] + [(c, b) for c in parents[b]]
            shapes.setdefault((a, b), max(shapes.get(pair, 0.0) for pair in earlier))
    return shapes
