"""Learning with each set of indicator columns as the one variable that it encodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from torchtam.api.structure import Bootstrap, Structure
from torchtam.data.table import Table
from torchtam.graphs.dag import Adjacency, ancestors
from torchtam.preprocessing.one_hot import OneHot, merged
from torchtam.report.summary import MOST_NAMES, listed
from torchtam.search.knowledge import Knowledge


class OneHotGroups:
    """`table` and `knowledge` are what to learn from, and `spread` gives the result for the input's columns.

    Where prior knowledge cannot hold of a group as a whole, its columns are searched one by one. The edges
    among them go only afterwards, or the search would join them through other columns.
    """

    def __init__(self, table: Table, knowledge: Knowledge, groups: Sequence[OneHot]) -> None:
        self._columns, self._groups = table.columns, groups
        self._merged, self._required, self.knowledge = list[OneHot](), knowledge.required, knowledge
        for group in self._groups:
            if shared := _shared(self.knowledge, list(group)):
                self.knowledge = shared
                self._merged.append(group)
        self.table = merged(table, self._merged) if self._merged else table

    def spread(self, found: Structure) -> Structure:
        """An edge of a variable becomes an edge of each of its indicators."""
        if not self._groups:
            return found
        names, firsts = found.names, list(range(len(found.names)))
        members = {name: [position] for position, name in enumerate(names)}
        for group in self._merged:
            members[names[group[0]]] = list(group)
            for position in group:
                firsts[position] = group[0]
        is_kept = np.ones_like(self._required)
        for block in (np.ix_(group, group) for group in self._groups):
            is_kept[block] = self._required[block] | self._required[block].T
        edges = {
            (a, b): edge._replace(source=names[a], target=names[b])
            for edge in found.edge_table
            for a, b in product(members[edge.source], members[edge.target])
            if is_kept[a, b]
        }
        if bootstrap := found.bootstrap:
            matrices = bootstrap.direction_frequency, bootstrap.consensus
            spread = (matrix[firsts][:, firsts] * matrix.new_tensor(is_kept) for matrix in matrices)
            bootstrap = Bootstrap(bootstrap.replicates, *spread)
        return replace(
            found,
            columns=self._columns,
            edge_table=tuple(edges[pair] for pair in sorted(edges)),
            notes=(*found.notes, *self._notes()),
            bootstrap=bootstrap,
        )

    def _notes(self) -> Iterator[str]:
        for group in self._groups:
            names = listed([repr(self._columns[position].name) for position in group], MOST_NAMES)
            yield (
                f"{names} encode one variable, so no edge joins them."
                + " Each has that variable's edges." * (group in self._merged)
            )


def _shared(knowledge: Knowledge, group: list[int]) -> Knowledge | None:
    """With the first column bound by what binds any, or None if that would cost an edge or make a cycle."""
    first = group[0]
    if (
        knowledge.most_parents.min() < len(knowledge.required)
        or knowledge.required[np.ix_(group, group)].any()
    ):
        return None
    required, precedes, barred = (
        _gathered(matrix, group) for matrix in (knowledge.required, knowledge.precedes, ~knowledge.permitted)
    )
    was_open = knowledge.permitted[group].any(0) | knowledge.permitted[:, group].any(1)
    if (was_open & barred[first] & barred[:, first]).any() or (required & barred).any():
        return None
    try:
        precedes = ancestors(precedes) if knowledge.orders_nodes else precedes
    except ValueError:
        return None
    permitted = ~(barred | precedes.T | np.eye(len(barred), dtype=bool))
    return replace(knowledge, required=required, permitted=permitted, precedes=precedes)


def _gathered(matrix: Adjacency, group: list[int]) -> Adjacency:
    """With the pairs of the group's columns moved to its first, and none within the group."""
    gathered, first = matrix.copy(), group[0]
    gathered[first], gathered[:, first] = matrix[group].any(0), matrix[:, group].any(1)
    gathered[group[1:]] = gathered[:, group[1:]] = gathered[first, first] = False
    return gathered
