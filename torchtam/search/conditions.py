"""Edges that only the differences between experimental conditions put there.

An experiment seldom moves its target alone: it is run on another day, or its drug has other effects. Columns
that shift together then look related. So the condition is offered to each node as a parent, in place of
those that say nothing within it (after Eaton and Murphy 2007; Mooij, Magliacane and Claassen 2020).
"""

from collections.abc import Sequence

import numpy as np

from torchtam.data.conditions import varies_within, with_conditions
from torchtam.data.table import Table
from torchtam.information.choice import is_regression, source_for
from torchtam.information.source import Source
from torchtam.search.boundaries import shrink
from torchtam.search.canonical import CanonicalSource, renumbered
from torchtam.search.knowledge import Knowledge
from torchtam.search.scanner import Found, Outcome, Scanner

_CLEAR_NATS = 10.0
"""The condition also stands in for weak parents that the search missed, and gains a little from that."""


def within_conditions(table: Table, estimator: str | None, scanner: Scanner, outcome: Outcome) -> Found:
    if (wider := with_conditions(table)) is None or scanner.out_of_time():
        return scanner, outcome
    source = source_for(wider, estimator=estimator, unit_free=True)
    if is_regression(source) and source.is_curved:
        source = source.with_products(renumbered(enumerate(outcome.parents), scanner.source.original + 1))[0]
    return scanner.keep(_without_shifts(scanner, outcome, source, varies_within(wider)))


def _without_shifts(scanner: Scanner, outcome: Outcome, source: Source, is_varied: Sequence[bool]) -> Outcome:
    """`source` has the condition as its first variable, and then those that `scanner` reads."""
    d, variables = scanner.n_nodes, np.append(scanner.source.original + 1, 0).astype(np.int32)
    required = np.pad(scanner.knowledge.required, (0, 1))
    required[d, :d] = True
    for node, parents in enumerate(outcome.parents):  # a dose that the condition fixes cannot be told from it
        required[[parent for parent in parents if not is_varied[variables[parent]]], node] = True
    rules = Knowledge(required, ~np.eye(d + 1, dtype=bool), required, np.full(d + 1, d, np.int32))
    penalties = scanner.source.edge_penalties
    penalties = None if penalties is None else np.pad(penalties, (1, 0))
    wider = Scanner(CanonicalSource(source, variables, penalties), rules, scanner.watch)

    hubs = outcome.spared if source.entropy_orients else ()  # no table can hold their families
    settled = {d, *hubs, *(node for node in range(d) if not outcome.parents[node])}
    within = shrink(wider, [*((*parents, d) for parents in outcome.parents), ()], spared=settled)
    nodes = [node for node in range(d) if len(within[node]) <= len(outcome.parents[node])]
    kept = [within[node][:-1] for node in nodes]
    scores = wider.families(nodes * 2, [within[node] for node in nodes] + kept).score.reshape(2, -1)
    before = scanner.families(nodes, [outcome.parents[node] for node in nodes]).score
    gains = scores[0] - np.maximum(scores[1], before)
    shifted = {
        node: fewer for node, fewer, gain in zip(nodes, kept, gains, strict=True) if gain > _CLEAR_NATS
    }
    graph = [shifted.get(node, parents) for node, parents in enumerate(outcome.parents)]
    return outcome._replace(parents=graph, shifted=list(shifted))
