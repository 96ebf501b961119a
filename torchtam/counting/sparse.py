"""Counting row by row, where most counts would be zero. Time and memory follow the rows."""

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Int32, Int64
from torchtam.compiled import int64, kernel, step
from torchtam.counting.cells import CodeTable, Grouping, Unsigned, group_rows
from torchtam.counting.counter import Lookups
from torchtam.counting.vectors import add_terms


@kernel
def sum_sparse(
    columns: CodeTable,
    terms: Lookups,
    cells: Grouping,
    queries: Int32,
    lists: Int32,
    wanted: NDArray[np.bool_],
    sums: Int64,
) -> None:
    """Add to the `wanted` [queries, candidates + 1] entries of the sums that `sum_dense` describes."""
    n_rows = columns.codes.shape[1]
    no_candidate = np.zeros(n_rows, columns.codes.dtype)
    tallies = np.zeros((3, len(cells.seen) + 1), np.int32)
    counts = np.empty((4, max(n_rows, len(cells.seen)) + 1), np.int32)
    whole = counts[:, :0]  # no count is split further
    for query in range(len(queries)):
        target, n_strata = queries[query, 0], int64(-1)
        cell_terms = terms.cells[terms.kind[target]]
        for index in range(sums.shape[2]):
            if wanted[query, index]:
                if n_strata < 0:
                    n_strata = group_rows(cells, columns, target, queries[query, 1:])
                column = lists[query % len(lists), index] if index < lists.shape[1] else -1
                codes = columns.codes[column] if column >= 0 else no_candidate
                missing = columns.n_levels[column] if column >= 0 else 1
                n_cells, n_joined_cells, n_joined_strata = _tally(
                    cells, n_strata, codes, missing, tallies, counts
                )
                add_terms(sums[query, 0, index], cell_terms, counts[0, :n_joined_cells], whole)
                add_terms(sums[query, 0, index], terms.strata, counts[1, :n_joined_strata], whole)
                if sums.shape[1] > 1:
                    add_terms(sums[query, 1, index], cell_terms, counts[2, :n_cells], whole)
                    add_terms(sums[query, 1, index], terms.strata, counts[3, :n_strata], whole)
                    by_level = tallies[2, : columns.n_levels[target] + 1]
                    _total_by_level(cells, columns.codes[target], counts[2, :n_cells], by_level)
                    add_terms(sums[query, 2, index], cell_terms, by_level[:-1], whole)
                    add_terms(sums[query, 2, index], terms.strata, by_level[-1:], whole)


@step
def _tally(
    cells: Grouping, n_strata: int, codes: Int32, missing: int, tallies: Int32, counts: Int32
) -> tuple[int, int, int]:
    """List the counts of cells and of strata, split by a candidate and then merely where it is observed.

    Returns the lengths of the third list, the first and the second.
    """
    in_cell, in_stratum = tallies[0], tallies[1]
    n_joined_cells = n_joined_strata = int64(0)
    for stratum in range(n_strata):
        first, last = int64(cells.first[stratum]), int64(cells.first[stratum + 1])
        for cell in range(first, last):
            rows = cells.rows[cells.start[cell] : cells.start[cell + 1]]
            for row in rows:
                in_cell[codes[row]] += 1
                in_stratum[codes[row]] += 1
            counts[2, cell], in_cell[missing] = len(rows) - in_cell[missing], 0
            n_joined_cells = _drain(rows, codes, in_cell, counts[0], n_joined_cells)
        rows = cells.rows[cells.start[first] : cells.start[last]]
        counts[3, stratum], in_stratum[missing] = len(rows) - in_stratum[missing], 0
        n_joined_strata = _drain(rows, codes, in_stratum, counts[1], n_joined_strata)
    return int64(cells.first[n_strata]), n_joined_cells, n_joined_strata


@step
def _drain(rows: Unsigned, codes: Int32, tally: Int32, listed: Int32, length: int) -> int:
    """Move the tallies that these rows touched to the end of a list."""
    for row in rows:
        listed[length] = count = tally[codes[row]]
        length += count != 0
        tally[codes[row]] = 0
    return length


@step
def _total_by_level(cells: Grouping, target_codes: Int32, counts: Int32, by_level: Int32) -> None:
    """The last entry is the total of all."""
    for level in range(len(by_level)):
        by_level[level] = 0
    for cell, count in enumerate(counts):
        by_level[target_codes[cells.rows[cells.start[cell]]]] += count
        by_level[-1] += count
