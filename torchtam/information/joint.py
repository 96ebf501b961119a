"""Entropy and information of sets of columns, from scans and the chain rule."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from torchtam.arrays import Floats
from torchtam.data.table import Table
from torchtam.information.choice import source_for
from torchtam.information.source import NONE, Indices, batches

ColumnSet = tuple[int, ...]
"""Positions among all of a table's columns."""

# A set of columns has the union of its members' kinds.
_CATEGORICAL, _CONTINUOUS, _MIXED = 1, 2, 3
_KINDS = {"ignored": 0, "categorical": _CATEGORICAL, "continuous": _CONTINUOUS}


def measure(
    table: Table,
    groups: Sequence[ColumnSet],
    given: Sequence[ColumnSet],
    candidates: Indices | None,
    estimator: str | None,
) -> Floats:
    """I(group; candidate | given) as [groups, candidates], or else H(group | given) as [groups, 1].

    `candidates` has one row for all groups, or one column. Ignored columns count as constants.
    """
    table = replace(table, columns=tuple(replace(column, ordered=False) for column in table.columns))
    values = np.zeros((len(groups), 1 if candidates is None else candidates.shape[1]))
    for rows, queries in _by_complete_rows(table, groups):
        if rows is not None and not len(rows):
            values[queries] = np.nan
            continue
        steps = [(query, *step) for query in queries for step in _chain(table, groups[query], given[query])]
        if steps:
            owners, targets, conditions = map(list, zip(*steps, strict=True))
            families = np.full((len(steps), 1 + max(map(len, conditions))), NONE, np.int32)
            for family, target, known in zip(families, targets, conditions, strict=True):
                family[: 1 + len(known)] = target, *known
            lists = candidates if candidates is None or len(candidates) == 1 else candidates[owners]
            part = table if rows is None else table.subsample(rows)
            np.add.at(values, owners, _measure_families(part, families, lists, estimator))
    return values


def _by_complete_rows(
    table: Table, groups: Sequence[ColumnSet]
) -> Iterator[tuple[torch.Tensor | None, list[int]]]:
    """Queries with the rows that they may use. The steps of a chain add up only if they share their rows."""
    by_holes = defaultdict(list)
    for query, group in enumerate(groups):
        holes = frozenset(member for member in group if table.columns[member].missing) if group[1:] else ()
        by_holes[holes or None].append(query)
    for members, queries in by_holes.items():
        if members is None:
            yield None, queries
            continue
        complete = ~table.select(sorted(members)).holes().any(0)
        yield complete.nonzero()[:, 0], queries


def _chain(table: Table, group: ColumnSet, given: ColumnSet) -> Iterator[tuple[int, ColumnSet]]:
    """Each member that is not yet known, with what is known before it."""
    known = {member: None for member in given if table.columns[member].kind != "ignored"}
    for member in group:
        if member not in known and table.columns[member].kind != "ignored":
            yield member, tuple(known)
            known[member] = None


def _measure_families(
    table: Table, families: Indices, lists: Indices | None, estimator: str | None
) -> Floats:
    """A family is a target, then its given columns. No entry depends on the kinds of columns outside it."""
    kinds = np.array(
        [*(_KINDS[column.kind] for column in table.columns), 0], np.int8
    )  # padding indexes the last
    own = families[:, :1]
    entries = own if lists is None else lists
    needs = np.bitwise_or.reduce(kinds[families], 1, keepdims=True) | kinds[entries]
    is_new = kinds[entries] > 0
    for members in families.T[1:]:
        is_new = is_new & (entries != members[:, None])

    values = np.zeros(needs.shape)
    for kind in (_CATEGORICAL, _CONTINUOUS, _MIXED):
        wanted = is_new & (needs == kind)
        queries, slots = np.flatnonzero(wanted.any(1)), np.flatnonzero(wanted.any(0))
        if len(queries):
            block = np.ix_(queries, slots)
            some = None if lists is None else lists[:, slots] if len(lists) == 1 else lists[block]
            values[block] += np.where(wanted[block], _scan(table, families[queries], some, estimator), 0)
    if lists is not None:
        values[(lists == own) & (kinds[own] == _CONTINUOUS)] = np.inf
    return values


def _scan(table: Table, families: Indices, lists: Indices | None, estimator: str | None) -> Floats:
    """Ask a source that is built on the columns in use alone."""
    used = np.union1d(families, families if lists is None else lists)
    used = used[used != NONE]
    part = table if len(used) == len(table.columns) else table.select(used.tolist())
    variable = np.full(len(table.columns) + 1, NONE, np.int32)
    variable[used[part.variables]] = np.arange(len(used))
    if estimator is None and len(part.values):
        from torchtam.information.nonlinear import NonlinearEstimator

        families, lists = variable[families], None if lists is None else variable[lists]
        model = NonlinearEstimator(part, families, lists)
        return (
            model.compute_entropy(families)[:, None]
            if lists is None
            else model.compute_information(families, lists)
        )

    source = source_for(part, estimator=estimator, unit_free=False, exact=True)
    shape = len(families), 0 if lists is None else lists.shape[1]
    candidates = np.broadcast_to(NONE if lists is None else variable[lists], shape).astype(np.int32)
    families, parts = variable[families], []
    for batch in batches(*shape):
        some, listed = families[batch], candidates[batch]
        is_everyone = np.array_equal(listed[0], np.arange(len(used)))  # which back ends keep prepared
        scan = source.scan(some[:, 0].copy(), some[:, 1:].copy(), None if is_everyone else listed)
        alone = scan.entropy[:, -1:]
        parts.append(
            alone if lists is None else np.where(listed == some[:, :1], alone, scan.information[:, :-1])
        )
    return np.concatenate(parts)
