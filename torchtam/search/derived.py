"""Columns that others determine: copies, coarser versions such as an age band, and pairings of two.

Left alone, they would take over the edges of the columns that they were made from.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from torchtam.arrays import Floats
from torchtam.information.choice import is_regression
from torchtam.information.source import NONE, Scan, Source
from torchtam.search.canonical import CanonicalSource
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.orientation import NO_ENTROPY

_ALL_INFORMATION = 8.0
"""Nats that two continuous columns share only if one restates the other."""


def exact_pairs(ordered: CanonicalSource, source: Source, capacity: Floats) -> Scan:
    """Only counts tell whether a category is determined: to a regression, one shared level says it all."""
    nodes = np.flatnonzero(np.isfinite(capacity))
    if not is_regression(source) or not len(nodes):
        return ordered.pairwise
    fields, variables = np.array(ordered.pairwise), ordered.original
    slots = np.append(np.where(np.isfinite(capacity), variables, NONE), NONE)
    fields[:, nodes] = np.array(source.counted_pairs())[:, variables[nodes]][:, :, slots]
    return Scan(*fields)


def attach_derived(
    pairwise: Scan, capacity: Floats, knowledge: Knowledge
) -> tuple[Knowledge, dict[int, int]]:
    """Make each derived column's origins its only parents. Returns each copy's original too.

    Copies and combinations say nothing new, so they get no children. Pairs that prior knowledge treats
    differently are left alone.
    """
    entropy, information, evidence = (field[:, :-1] for field in pairwise[:3])
    determined = ((abs(entropy) < NO_ENTROPY) | (information > _ALL_INFORMATION)) & (evidence > 0)
    np.fill_diagonal(determined, False)
    pairs = [pair for pair in np.argwhere(determined).tolist() if _may_attach(knowledge, *pair)]
    copies: dict[int, int] = {}
    # A column that still equals another where that one was set is the copy.
    rank = [(not number, node) for node, number in enumerate(knowledge.experiments or [0] * len(capacity))]
    for node, origin in pairs:
        is_copy = (
            rank[origin] < rank[node] and determined[origin, node] and not {node, origin} & copies.keys()
        )
        if is_copy and _have_the_same_options(knowledge, node, origin):
            copies[node] = origin

    alone, coarser = pairwise.entropy[:, -1], defaultdict(list)
    for node, origin in pairs:
        if (
            alone[origin] > alone[node]
            and not determined[origin, node]
            and not {node, origin} & copies.keys()
        ):
            coarser[origin].append(node)
    leaves: dict[int, Parents] = {copy: (original,) for copy, original in copies.items()}
    for node, parts in coarser.items():
        is_free = node not in copies.values() and knowledge.allows(node, tuple(parts))
        if is_free and not leaves.keys() & parts and _is_combination(pairwise, capacity, node, parts):
            leaves[node] = tuple(parts)
    origins = dict(leaves)
    # Of several origins, the coarsest is the nearest. Origins have more entropy, so no cycle can form.
    for origin in sorted(coarser.keys() - leaves.keys(), key=lambda origin: (alone[origin], origin)):
        for node in coarser[origin]:
            origins.setdefault(node, (origin,))
    if not origins:
        return knowledge, copies

    required, permitted, precedes = map(
        np.copy, (knowledge.required, knowledge.permitted, knowledge.precedes)
    )
    permitted[list(leaves)] = permitted[:, list(origins)] = False
    for node, parents in origins.items():
        permitted[node, parents] = False
    for node, parents in origins.items():
        required[parents, node] = permitted[parents, node] = precedes[parents, node] = True
    return replace(knowledge, required=required, permitted=permitted, precedes=precedes), copies


def _is_combination(pairwise: Scan, capacity: Floats, node: int, parts: list[int]) -> bool:
    """Whether the node just pairs up two columns. One more level than a part is an indicator's origin."""
    if len(parts) != 2 or np.isinf(capacity[[node, *parts]]).any():
        return False
    together = pairwise.entropy[parts[0], -1] + pairwise.entropy[parts[1], parts[0]]
    spare_levels = round(np.exp(capacity[node]) - np.exp(capacity[parts].max()))
    return bool(abs(together - pairwise.entropy[node, -1]) < NO_ENTROPY) and spare_levels > 1


def _may_attach(knowledge: Knowledge, node: int, origin: int) -> bool:
    if not knowledge.allows(node, (origin,)):
        return False
    pair, precedes = [node, origin], knowledge.precedes
    return not knowledge.orders_nodes or (
        not (knowledge.required[pair].any() or knowledge.required[:, pair].any())
        and all(np.array_equal(*view[pair]) for view in (precedes, precedes.T))
    )


def _have_the_same_options(knowledge: Knowledge, node: int, origin: int) -> bool:
    """Whether the two differ in their permitted edges only by the edges between them."""
    views = knowledge.permitted, knowledge.permitted.T
    return all(set(np.flatnonzero(view[node] != view[origin])) <= {node, origin} for view in views)
