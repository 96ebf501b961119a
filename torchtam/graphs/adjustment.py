"""Which nodes to adjust for, to find the total effect of a treatment on an outcome.

Both kinds of graph start from a large valid set, and drop the members that say nothing of the outcome once
the treatment and the others are known. That keeps the set valid and can only lower the variance. In a DAG it
leaves the optimal set: the parents of the nodes on causal paths, less those nodes and the treatment (Henckel,
Perković and Maathuis 2022; Witte and others 2020).
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from torchtam.graphs.ancestral import Mixed, m_connected
from torchtam.graphs.dag import Adjacency, parent_sets, reached
from torchtam.graphs.pag import ARROWHEAD, NO_EDGE, TAIL, Marks, some_mag

MOST_ORIENTATIONS = 256


class Adjustment(NamedTuple):
    covariates: tuple[int, ...] | None
    """None if no causal path leads to the outcome, so that the effect is 0."""
    assuming: tuple[tuple[int, int], ...] = ()
    """The way that each assumed arrow at the treatment is taken to point."""


def dag_adjustments(
    dag: Adjacency,
    is_assumed: Adjacency,
    treatment: int,
    outcome: int,
    *,
    keep_causes: bool = False,
    unobserved: Collection[int] = (),
) -> list[Adjustment]:
    """Return one adjustment for each orientation of the assumed edges at `treatment`, the drawn one first.

    The treatment's parents are a valid set, so no other edge matters (IDA: Maathuis, Kalisch and Bühlmann
    2009). What they separate from the treatment may join them. `keep_causes` never drops the parents.
    The list is empty if some orientation has no valid set without the `unobserved` nodes.
    """
    graph, others = Mixed(dag, np.zeros_like(dag)), set(range(len(dag))) - {treatment}
    near_outcome = reached(outcome, parent_sets(dag | dag.T), others)
    doubtful = sorted(_nodes(is_assumed[treatment] | is_assumed[:, treatment]) & near_outcome)
    possible_children, results = parent_sets(dag.T | is_assumed), dict[object, Adjustment]()
    for parents in _possible_parents(dag, is_assumed, treatment, doubtful):
        valid, covariates = parents | _nodes(~m_connected(graph, [treatment], parents)), None
        kept = parents if keep_causes else set()
        if outcome not in valid and outcome in reached(treatment, possible_children, others - parents):
            covariates = _pruned(graph, valid, treatment, outcome, kept)
        if covariates and not set(covariates).isdisjoint(unobserved):
            oriented = _orient_around(dag, is_assumed, treatment, parents)
            mixed = Mixed(oriented, np.zeros_like(dag))
            if (covariates := _find_valid_set(mixed, oriented, treatment, outcome, kept, unobserved)) is None:
                return []
        arrows = tuple((node, treatment) if node in parents else (treatment, node) for node in doubtful)
        results.setdefault(covariates, Adjustment(covariates, arrows))
    return list(results.values())


def pag_adjustments(
    pag: Marks, treatment: int, outcome: int, *, keep_causes: bool = False, unobserved: Collection[int] = ()
) -> list[Adjustment]:
    """Return an adjustment without `unobserved` nodes that is valid in every graph of the class, or none.

    This is the generalised adjustment criterion of Perković, Textor, Kalisch and Maathuis (2018).
    """
    may_cause = (pag != NO_EDGE) & (pag.T != ARROWHEAD)
    if not (first_steps := _find_first_steps(may_cause, treatment, outcome)):
        return [Adjustment(None)]
    if not all(_is_visible(pag, treatment, step) for step in first_steps):
        return []
    kept = _nodes(pag[treatment]) if keep_causes else set()
    covariates = _find_valid_set(some_mag(pag), may_cause, treatment, outcome, kept, unobserved)
    return [] if covariates is None else [Adjustment(covariates)]


def _find_first_steps(may_cause: Adjacency, treatment: int, outcome: int) -> set[int]:
    """Return the nodes that follow `treatment` on a possibly causal path to `outcome`."""
    others = set(range(len(may_cause))) - {treatment}
    return _nodes(may_cause[treatment]) & reached(outcome, parent_sets(may_cause), others)


def _find_valid_set(
    graph: Mixed,
    may_cause: Adjacency,
    treatment: int,
    outcome: int,
    kept: set[int],
    unobserved: Collection[int],
) -> tuple[int, ...] | None:
    """Return a valid set of observed nodes, or None if there is none.

    If any set is valid, so are the observed ancestors of the two ends that do not descend from a causal path
    (van der Zander, Liśkiewicz and Textor 2019).
    """
    above, below = parent_sets(may_cause), parent_sets(may_cause.T)
    first_steps = _find_first_steps(may_cause, treatment, outcome)
    forbidden = {treatment, outcome, *unobserved}.union(*(reached(step, below) for step in first_steps))
    valid = (reached(outcome, above) | reached(treatment, above)) - forbidden
    back_doors = graph._replace(directed=graph.directed.copy())
    back_doors.directed[treatment, list(first_steps)] = False
    if m_connected(back_doors, [treatment], valid)[outcome]:
        return None
    return _pruned(graph, valid, treatment, outcome, valid & kept)


def _orient_around(dag: Adjacency, is_assumed: Adjacency, node: int, parents: set[int]) -> Adjacency:
    """Return `dag` with these `parents` of `node`. Assumed edges that would close a cycle are reversed."""
    oriented, neighbours = dag.copy(), _nodes(dag[node] | dag[:, node])
    oriented[node] = oriented[:, node] = False
    oriented[list(parents), node] = oriented[node, list(neighbours - parents)] = True
    trusted_parents = parent_sets(dag & ~is_assumed)
    is_earlier = np.zeros(len(dag), bool)
    is_earlier[list(set().union(*(reached(parent, trusted_parents) for parent in parents)))] = True
    is_later = np.zeros_like(is_earlier)
    is_later[list(reached(node, parent_sets(oriented.T), _nodes(~is_earlier)))] = True
    backward = oriented & np.outer(is_later, is_earlier)
    return np.asarray(oriented & ~backward | backward.T)


def _pruned(
    graph: Mixed, valid: set[int], treatment: int, outcome: int, kept: Iterable[int]
) -> tuple[int, ...]:
    return tuple(sorted((valid & _nodes(m_connected(graph, [outcome], {treatment, *valid}))).union(kept)))


def _possible_parents(
    dag: Adjacency, is_assumed: Adjacency, node: int, doubtful: list[int]
) -> list[set[int]]:
    """Turning may close no cycle with trusted arrows, and make no new collider of two assumed ones."""
    drawn, trusted = _nodes(dag[:, node]), parent_sets(dag & ~is_assumed)
    neighbours = drawn | _nodes(dag[node])
    may_meet = dag | dag.T | np.outer(dag[:, node], dag[:, node])
    choices = [set[int]()]
    for other in doubtful:
        choices += [chosen | {other} for chosen in choices if may_meet[other, list(chosen)].all()]
        if len(choices) > MOST_ORIENTATIONS:
            raise ValueError(
                f"{len(doubtful)} arrows at the treatment are assumed, which leaves too many answers;"
                " say which columns come before it, with tiers or a graph of your own"
            )
    above = {other: reached(other, trusted) & neighbours for other in drawn.union(doubtful)}
    possible = [chosen | drawn.difference(doubtful) for chosen in choices]
    acyclic = [parents for parents in possible if all(above[parent] <= parents for parent in parents)]
    return sorted(acyclic, key=lambda parents: len(parents ^ drawn))


def _is_visible(pag: Marks, source: int, target: int) -> bool:
    """Whether the edge is an arrow whose ends can share no hidden cause (Zhang 2008): colliders that are
    parents of the target lead into the source from a node that is not adjacent to the target.
    """
    heads, parents = pag == ARROWHEAD, _nodes(pag[target] == TAIL)
    colliders = reached(source, parent_sets(heads & heads.T), parents)
    return source in parents and bool(heads[pag[target] == NO_EDGE][:, list(colliders)].any())


def _nodes(flags: np.ndarray) -> set[int]:
    return set(np.flatnonzero(flags).tolist())
