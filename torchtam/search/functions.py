"""Columns that are functions of several others, which a search by regression tends to take for their causes.

Any member of a deterministic relation fits as its effect, and the scores differ only by approximation error.
The member that leaves the others least dependent is preferred: of a sum, the total; of a ratio, the quotient.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import compress, permutations
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats
from torchtam.graphs.dag import from_parents
from torchtam.information.measured import MeasuredSource
from torchtam.information.regression import BLUR
from torchtam.information.source import Family, Indices
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.scanner import Found, Outcome, Scanner
from torchtam.search.verdict import DECISIVE_NATS

_MANY_CHILDREN = 12
_EXACT_NATS = -math.log(BLUR) / 2 - 1e-6
_MIN_INFORMATION = 2.5
"""Nats per row, an R² of 0.993. Rounding and approximation errors leave less than that unexplained."""
_MIN_CONTRIBUTION = 0.5
"""Nats per row. A parent or a set of nonlinear terms that adds less is no part of the relation."""
_MAX_NONLINEAR_ARGUMENTS = 3
_DEPENDENCE_TERMS = 4


class Function(NamedTuple):
    """A deterministic relation, as the family of its preferred effect."""

    family: Family
    allowance: float
    """Nats that the searched family gains over this one from approximation error alone."""
    barred: Parents = ()
    """Nodes that may not be further parents, since they would only fit that error."""


def search_with_families(
    found: Found, search: Callable[[Knowledge], Found], functions: list[Function], hubs: Iterable[Family] = ()
) -> Found:
    """Run `search` with the families of `functions` and `hubs` required, and keep that unless it is worse."""
    scanner, outcome = found
    knowledge, allowance = scanner.knowledge, DECISIVE_NATS
    for (node, parents), nats, barred in (*functions, *(Function(hub, 0.0) for hub in hubs)):
        searched = {*outcome.parents[node]}
        is_leaf = {*parents} <= searched and not any(node in one for one in outcome.parents)
        if (is_leaf or knowledge.required[parents, node].all()) and searched.isdisjoint(barred):
            continue
        if (stricter := knowledge.requiring(node, parents)) is not knowledge:
            stricter.permitted[barred, node] = stricter.required[barred, node]
            knowledge, allowance = stricter, allowance + nats
    if knowledge is scanner.knowledge:
        return found

    # A function adds no information to its arguments, so it has children only where the score needs them.
    permitted, nodes = knowledge.permitted.copy(), range(scanner.n_nodes)
    permitted[effects := [function.family[0] for function in functions]] = False
    childless = replace(knowledge, permitted=permitted | knowledge.required)
    best, min_score = found, scanner.families(nodes, outcome.parents).score.sum() - allowance
    for constraints in (knowledge, childless) if functions else (knowledge,):
        result = search(constraints)
        scores = result[0].families(nodes, result[1].parents).score
        # The allowance holds for the first search's terms, which may differ from the second's.
        scores[effects] = scanner.families(effects, [result[1].parents[node] for node in effects]).score
        if scores.sum() > min_score:
            best, min_score = result, max(min_score, scores.sum() - DECISIVE_NATS)
    return best[0].keep(best[1])


def find_functions(scanner: Scanner, source: MeasuredSource, outcome: Outcome) -> Iterator[Function]:
    """Yield the deterministic relations among the numeric families of `outcome`. `scanner` reads `source`."""
    nodes = range(scanner.n_nodes)
    entropies = scanner.families(nodes, [()] * len(nodes)).entropy
    is_predictable = entropies - scanner.families(nodes, outcome.parents).entropy > _MIN_INFORMATION
    families = [(node, outcome.parents[node]) for node in np.flatnonzero(is_predictable).tolist()]
    for (node, parents), contributions in zip(families, scanner.members(families), strict=True):
        arguments = tuple(compress(parents, [one.information > _MIN_CONTRIBUTION for one in contributions]))
        members = [node, *arguments]
        variables = scanner.source.original[members]
        if len(arguments) < 2 or source.gram.is_nominal[variables].any():
            continue
        if source.is_curved and len(arguments) > _MAX_NONLINEAR_ARGUMENTS:
            continue
        others = [_exclude(members, member) for member in members]
        information = entropies[members] - scanner.families(members, others).entropy
        is_nonlinear = information[0] > _compute_predictability(source, variables, 0)[0] + _MIN_CONTRIBUTION
        if information[0] < _MIN_INFORMATION or not (
            is_nonlinear or _is_exact(source, variables, information)
        ):
            continue

        # The most predictable member leaves the others with the least total correlation.
        predictability = _compute_predictability(source, variables, _DEPENDENCE_TERMS * source.is_curved)
        index = np.argmax(predictability * (information > min(_MIN_INFORMATION, information[0] / 2)))
        barred = _find_neighbors(outcome.parents, node, members) if is_nonlinear else ()
        unbarred = tuple(parent for parent in parents if parent not in barred)
        allowance = scanner.families([node] * 2, [parents, unbarred]).score @ [1, -1]
        allowance += _score_complete_graph(scanner, node, arguments)
        allowance -= _score_complete_graph(scanner, members[index], others[index])
        yield Function((members[index], others[index]), float(allowance), barred)


def _is_exact(source: MeasuredSource, variables: Indices, information: Floats) -> bool:
    """Return whether the `information` of `variables` given each other leaves only rounding error."""
    resolutions = map(source.compute_resolution, variables.tolist())
    return information[0] > _EXACT_NATS or any(map(operator.lt, np.exp(-information), resolutions))


def _compute_predictability(source: MeasuredSource, variables: Indices, term_count: int) -> Floats:
    """Return the Gaussian information of each of `variables` given the others.

    Each enters as its normal score and cosines of that, `term_count` in all, or if that is 0 as its value.
    """
    gram, design = source.grams.of(variables[0]), source.terms.design
    terms = gram.start[variables, None]
    if term_count:  # a continuous column's first term is its value
        terms = (
            terms + np.isin(variables, design.measured)[:, None] + np.arange(min(design.size - 1, term_count))
        )
    precision = np.linalg.inv(gram.matrix[np.ix_(terms.ravel(), terms.ravel())] + BLUR * np.eye(terms.size))
    return np.linalg.slogdet(np.einsum("iaib->iab", precision.reshape(terms.shape * 2)))[1] / 2


def _find_neighbors(parents: list[Parents], node: int, members: list[int]) -> Parents:
    """Return the other nodes that are adjacent to `members`, except through an edge into `node`."""
    dag = from_parents(parents)
    dag[:, node] = False
    return tuple(
        sorted({*np.flatnonzero(dag[members].any(0) | dag[:, members].any(1)).tolist()} - {*members})
    )


def _score_complete_graph(scanner: Scanner, effect: int, arguments: Parents) -> float:
    """Return the score of the best complete graph in which `effect` is last. Exact models would all tie."""
    orders = permutations(arguments) if len(arguments) <= _MAX_NONLINEAR_ARGUMENTS else [arguments]
    return max(
        scanner.families(nodes, [sorted(nodes[:index]) for index in range(len(nodes))]).score.sum()
        for nodes in ([*order, effect] for order in orders)
    )


def _exclude(members: list[int], excluded: int) -> Parents:
    return tuple(sorted({*members} - {excluded}))


def find_hubs(scanner: Scanner, outcome: Outcome) -> Iterator[Family]:
    """Yield the families of nodes whose many weak causes were taken for children.

    No few of them show a collider. But each is more informative about their effect given all the others than
    alone, and a true child is less so.
    """
    dag, alone = from_parents(outcome.parents), scanner.source.pairwise.evidence
    for node in np.flatnonzero(dag.sum(1) >= _MANY_CHILDREN).tolist():
        neighbours = tuple(np.flatnonzero(dag[node] | dag[:, node]).tolist())
        (together,) = scanner.members([(node, neighbours)])
        causes = [
            other
            for other, added in zip(neighbours, together, strict=True)
            if added.evidence > max(alone[node, other], 0)
        ]
        if dag[node, causes].sum() >= _MANY_CHILDREN / 2:
            yield node, tuple(causes)
