"""Parents without a linear effect: a group that sets the sign of a slope, a cause of the variance, a parity.

The linear search does not see them, and the nonlinear search at first takes them for children.
"""

from collections.abc import Iterator

import numpy as np

from torchtam.graphs.dag import from_parents, is_acyclic
from torchtam.information.measured import MeasuredSource
from torchtam.information.source import Family
from torchtam.search.canonical import CanonicalSource
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.lookahead import LookAhead
from torchtam.search.pool import Pool
from torchtam.search.scanner import Scanner

_TIE_NATS = 6.0
"""Equivalent interaction models share no parameterization, so their scores differ by a few nats."""


def list_reversals(
    parents: list[Parents], linear: list[Parents], knowledge: Knowledge
) -> Iterator[tuple[Family, int]]:
    """For each edge of `parents` that `linear` lacks, yield the families that reverse it, and its head."""
    linear_dag = from_parents(linear)
    for child, of_child in enumerate(parents):
        for node in of_child:
            if not (linear_dag[node, child] or linear_dag[child, node]):
                neighbors = np.flatnonzero(linear_dag[node] | linear_dag[:, node]).tolist()
                for others in ({*parents[node], *of_child}, linear[node], neighbors):
                    members = tuple(sorted({*others, child} - {node}))
                    if len(members) > 1 and knowledge.allows(node, members):
                        yield (node, members), child


def find_parities(
    scanner: Scanner, source: MeasuredSource, parents: list[Parents], effort: float
) -> list[Family]:
    """Return families of nominal nodes whose parents act only jointly, from contingency tables."""
    if source.counts is None:
        return []
    variables = scanner.source.original
    nodes = np.flatnonzero(variables < source.counts.n_variables).astype(np.int32)
    index_of = {node: index for index, node in enumerate(nodes.tolist())}
    pool = Pool(knowledge := scanner.knowledge.among(nodes))
    counted = Scanner(CanonicalSource(source.counts, variables[nodes]), knowledge, scanner.watch, pool)
    capacity = np.where(source.gram.is_nominal[variables[nodes]], source.log_levels[variables[nodes]], np.inf)
    start = [tuple(index_of[one] for one in parents[node] if one in index_of) for node in nodes.tolist()]
    LookAhead(counted, capacity, effort).beyond(start)

    families = []
    for index in np.flatnonzero(pool.families.n_families).tolist():
        scores = pool.families.scores[index, : pool.families.n_families[index]]
        best = pool.parents(index, pool.families.masks.item(index, scores.argmax()))
        if len({*best} - {*start[index]}) > 1 and scores.max() > 0:
            families.append((nodes.item(index), tuple(nodes[[*best]].tolist())))
    return families


def orient_symmetric_interactions(
    scanner: Scanner, source: MeasuredSource, parents: list[Parents]
) -> list[Parents]:
    """Return `parents` with each interaction that fits equally both ways pointing to the larger variance.

    If x is normal, (x, ±x + noise) has the same distribution as its mirror image up to scale. Only the units
    then tell the two apart: as in TAM, the cause is taken to have less entropy. `scanner` reads `source`.
    """
    variables, continuous = scanner.source.original, source.terms.design.measured
    products = {frozenset(pair) for pair in source.gram.products[:, 1:3].tolist()}
    for node in range(len(parents)):
        if len(parents[node]) != 2 or frozenset(variables[[*parents[node]]].tolist()) not in products:
            continue
        for cause, moderator in (parents[node], parents[node][::-1]):
            pair = variables.item(node), variables.item(cause)
            if not all(one in continuous for one in pair) or np.diff([*map(source.get_deviation, pair)]) <= 0:
                continue
            mirrored = _reverse_ancestors(parents, cause)
            mirrored[cause], mirrored[node] = tuple(sorted((node, moderator))), ()
            changed = [one for one in range(len(parents)) if mirrored[one] != parents[one]]
            if not (is_acyclic(mirrored) and scanner.knowledge.admits(from_parents(mirrored))):
                continue
            scores = [
                scanner.families(changed, [graph[one] for one in changed]).score
                for graph in (parents, mirrored)
            ]
            if scores[1].sum() > scores[0].sum() - _TIE_NATS:
                if scanner.pool:  # so that the margin of the arrow reflects the tie
                    for graph, of_graph in zip((parents, mirrored), scores, strict=True):
                        scanner.pool.add(changed, [graph[one] for one in changed], of_graph)
                parents = mirrored
                break
    return parents


def _reverse_ancestors(parents: list[Parents], node: int) -> list[Parents]:
    """Return `parents` with the chain of single parents above `node` reversed."""
    reversed_parents = list(parents)
    while len(parents[node]) == 1:
        (parent,) = parents[node]
        reversed_parents[parent], node = (node,), parent
    return reversed_parents
