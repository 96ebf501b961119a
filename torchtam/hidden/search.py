"""From the default's DAG to graphs with hidden causes.

A MAG needs an edge, and its coefficients, for every pair that a hidden cause joins. Most of those edges are
too weak to be found one by one. So the search keeps the causes themselves, as nodes of a DAG (Elidan and
others 2000), and the MAG is read off at the end.
"""

import math
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats
from torchtam.data.table import Table
from torchtam.graphs.ancestral import Mixed, maximal_ancestral
from torchtam.graphs.dag import from_parents
from torchtam.hidden.chain import Chain, Visit
from torchtam.hidden.climbing import Rules, edge_gains
from torchtam.hidden.model import Model, ParentLists, ScoreCache
from torchtam.hidden.triangles import Triangles
from torchtam.information.choice import is_regression, source_for
from torchtam.information.discrete import CountSource
from torchtam.information.source import NONE, Indices, Source, padded
from torchtam.parallel import thread_map
from torchtam.search.canonical import renumbered
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.plan import Plan
from torchtam.search.scanner import Outcome, Scanner
from torchtam.search.supports import Pair

_N_CHAINS = 2
_STAGES = 8
_FEWEST_NODES = 20
"""Smaller graphs get the work of this many, which costs little."""
_SPARE_PARENTS = 8


class Findings(NamedTuple):
    """Graphs list each node's parents, and the hidden nodes follow the shown ones."""

    n_shown: int
    graph: list[Parents]
    gains: dict[Pair, float]
    """What each arrow adds to its family."""
    rivals: list[list[Parents]]
    """Where the chains stood after every other stage."""


def search_hidden(
    scanner: Scanner,
    start: Outcome,
    source: Source,
    table: Table,
    observed: Floats,
    prior: Knowledge,
    plan: Plan,
) -> Findings:
    """`source` reads `table`, which has no holes. `observed` is the share of each variable's cells that
    were not drawn. `prior` is the user's own, as `mag_of` takes it.
    """
    d, width = scanner.n_nodes, max(map(len, start.parents)) + _SPARE_PARENTS
    unexplained = _barred_pairs(scanner, start.parents, prior)
    n_hidden = d // 3 + 3 + len(unexplained)
    model = _model_for(source, table, scanner.source.original, start.parents, n_hidden, observed)
    graph = np.full((d + n_hidden, width), NONE, np.int32)
    graph[:d, : width - _SPARE_PARENTS] = padded(start.parents)
    rules = _rules(scanner.knowledge, model, graph)
    n_trials = math.ceil(plan.effort * model.trials_per_node * max(d, _FEWEST_NODES) / _STAGES)

    def obeys(parents: list[Parents]) -> bool:
        """Paths through hidden nodes add arrows to the MAG, which no rule on families can foresee."""
        if any(
            not {*kept} <= {*own}
            for kept, own in zip(scanner.knowledge.required_parents, parents, strict=False)
        ):
            return False
        try:
            return prior.admits(mag_of(parents, d, prior).directed)
        except ValueError:  # a cycle through the required edges of a column that was not searched
            return False

    def run(index: int) -> list[Visit]:
        check = None if _has_only_an_order(prior) else obeys
        chain, visits = Chain(model, rules, graph, check, np.random.default_rng([plan.seed, index])), []
        for pair in unexplained:
            chain.join(pair)
        for stage in range(_STAGES):
            if not index:
                scanner.report("seeking hidden causes", stage, _STAGES)
            chain.run(n_trials, scanner.out_of_time)
            visits += [chain.visit()] if stage % 2 else []
        return visits

    visits = [visit for visits in thread_map(run, range(_N_CHAINS)) for visit in visits]
    spared = {*start.spared, *np.flatnonzero(_is_derived(scanner.knowledge)).tolist()}
    triangles = Triangles(scanner.on(source), spared, obeys)
    graphs, gains = zip(*(triangles.opened(visit.graph) for visit in visits), strict=True)
    best = np.argmax(np.round(np.add(gains, [visit.score for visit in visits]), 3))
    return Findings(d, graphs[best], visits[best].gains, list(graphs))


def mag_of(graph: list[Parents], n_shown: int, prior: Knowledge) -> Mixed:
    """Over the nodes of `prior`: those that were searched, then others with their required edges alone."""
    room = 0, len(prior.required) - n_shown
    shown = Mixed.of(from_parents(graph), range(n_shown, len(graph)))
    directed, bidirected = (np.pad(edges, room) for edges in shown)
    return maximal_ancestral(Mixed(directed | prior.required, bidirected))


def _model_for(
    source: Source, table: Table, variables: Indices, parents: list[Parents], n_hidden: int, observed: Floats
) -> Model:
    """Each is imported on use, so that a table pays for its own alone."""
    if isinstance(source, CountSource):
        from torchtam.hidden.classes import ClassModel

        return ClassModel.of(table, variables, n_hidden, observed)
    from torchtam.hidden.terms import linear_model

    source = source if is_regression(source) else source_for(table, estimator=None, unit_free=True)
    assert is_regression(source)
    return linear_model(source, variables, renumbered(enumerate(parents), variables), n_hidden, observed)


def _rules(knowledge: Knowledge, model: Model, start: ParentLists) -> Rules:
    """An edge of the default's that this model cannot see, such as one that only widens the noise, stays."""
    d, size = model.n_shown, len(start)
    must_keep, follows, may_take = (
        np.ascontiguousarray(np.pad(matrix.T, (0, size - d)))
        for matrix in (knowledge.required, knowledge.precedes, knowledge.permitted)
    )
    nodes, slots = np.nonzero(
        edge_gains(model, ScoreCache.fresh(d, size, np.random.default_rng(0)), start) < 0
    )
    must_keep[nodes, start[nodes, slots]] = follows[nodes, start[nodes, slots]] = True
    may_take[:d, d:], may_take[d:, :d] = ~_is_derived(knowledge)[:, None], knowledge.permitted.any(1)
    may_take[d:, d:] = ~np.eye(size - d, dtype=bool)
    most_parents = np.full(size, start.shape[1] - 1, np.int32)
    is_limited = np.flatnonzero(knowledge.most_parents < np.minimum(d, most_parents[:d]))
    most_parents[is_limited] = knowledge.most_parents[is_limited]
    return Rules(may_take, must_keep, follows, np.asarray(follows.any(1)), most_parents)


def _barred_pairs(scanner: Scanner, parents: list[Parents], prior: Knowledge) -> list[list[int]]:
    """Those that depend on each other, though neither may cause the other. The clearest come first."""
    d = scanner.n_nodes
    is_barred = np.triu(~(prior.permitted | prior.permitted.T)[:d, :d], 1)
    if not is_barred.any():
        return []
    evidence = np.vstack(
        [batch.scan.evidence[:, :-1] for batch in scanner.scan(list(enumerate(parents)), everyone=True)]
    )
    evidence = np.minimum(evidence, evidence.T) * is_barred
    return list(np.argwhere(evidence > 0)[np.argsort(-evidence[evidence > 0], kind="stable")][:d].tolist())


def _is_derived(knowledge: Knowledge) -> Flags:
    return np.asarray(knowledge.required.any(0) & (knowledge.permitted == knowledge.required).all(0))


def _has_only_an_order(prior: Knowledge) -> bool:
    d = len(prior.required)
    is_free = prior.permitted | prior.precedes.T | np.eye(d, dtype=bool)
    return bool(is_free.all() and (prior.most_parents >= d - 1).all())
