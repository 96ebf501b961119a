"""Counting families whose tables are mostly filled.

The rows are sorted into the cells of a family, and one popcount down a cell's packed rows counts every
level of every candidate. Neighbouring queries share that pass: it is made for all their variables together,
and each query's table is a marginal of the result.
"""

from typing import NamedTuple

import numpy as np

from torchtam.arrays import Bytes, Int32, Int64
from torchtam.compiled import claim, int64, kernel, step
from torchtam.counting.cells import LONG, CodeTable, Grouping, allocate_grouping, group_rows
from torchtam.counting.counter import Lookups
from torchtam.counting.panel import MOST_PACKED_CODES, Panel, bits_of, pack
from torchtam.counting.vectors import BLOCK, MOST_ROWS, WORD, add_counts, add_terms, count_bits

TOO_SPARSE = 2

_ROWS_PER_SHARED_CELL = 40
_MOST_SHARED_COUNTS = 1 << 20
_MOST_COUNTS = 1 << 24
_LOOKUPS_PER_TALLY = 6
_WORDS_PER_LINE = 8
_CACHED_WORDS = 1 << 15
_ROWS_PER_CALL = 32
_MOST_WIDE_ROWS = 256


class _Joint(NamedTuple):
    """The observed cells of some variables, as the rows of a small table."""

    columns: CodeTable
    counts: Int32
    """[cells, bits], the rows with each bit."""
    sizes: Int32
    cells: Grouping
    """Room to group these cells."""
    merged: Int32
    """Room for the counts of a marginal's cells, strata and target levels, and of all its rows."""
    totals: Int32
    """[2, as many]: room for their sizes, in all and where a candidate is observed."""


@kernel
def sum_dense(
    columns: CodeTable,
    terms: Lookups,
    panel: Panel,
    cells: Grouping,
    queries: Int32,
    lists: Int32,
    sums: Int64,
    marks: Bytes,
) -> None:
    """Add to sums [queries, fields of Sums, candidates + 1, lanes].

    A query is its target, then its given variables, and `lists` holds its candidates, if not all. Each list
    is packed anew unless `panel` holds every column. Threads may run this side by side: each takes the passes
    that no other has, and marks the queries that are TOO_SPARSE.
    """
    n_rows, width = columns.codes.shape[1], sums.shape[2]
    is_whole = len(panel.candidates) > 0 and panel.candidates[0] >= 0
    n_listed, n_picked = (0, lists.shape[1]) if is_whole else (lists.shape[1], 0)
    union = np.empty(queries.size, np.int32)
    local = np.empty(queries.shape[1], np.int32)
    start = int64(0)
    while start < len(queries):
        n_bits = panel.offset[-1] if is_whole else int64(0)
        for column in lists[start, :n_listed]:
            n_bits += bits_of(columns, column)
        n_counts = (n_bits + WORD - 1) // WORD * WORD
        limit = min(n_rows // _ROWS_PER_SHARED_CELL, _MOST_SHARED_COUNTS // (n_counts + 1))
        stop, size = _share(columns, queries, lists, n_listed, start, limit, union)
        if not claim(marks, start):
            start = stop
            continue
        if n_listed and not _same(lists[start], panel.candidates):
            panel = pack(columns, lists[start])
        variables = union[:size]
        # Here a missing code is one more level: each query sets aside its own incomplete rows.
        with_holes = CodeTable(columns.codes, columns.n_codes, columns.n_codes)
        n_cells = int64(cells.first[group_rows(cells, with_holes, variables[0], variables[1:])])
        if n_cells * (n_bits + len(panel.candidates) + 1) > min(
            _LOOKUPS_PER_TALLY * n_rows * width, _MOST_COUNTS
        ):
            for query in range(start, stop):
                marks[query] = TOO_SPARSE
        else:
            levels = np.empty((2, size), np.int32)
            n_merged = 2 * n_cells + len(cells.seen) * (sums.shape[1] > 1) + 1
            joint = _Joint(
                CodeTable(np.empty((size, n_cells), columns.codes.dtype), levels[0], levels[1]),
                np.zeros((n_cells, n_counts), np.int32),
                np.zeros(n_cells, np.int32),
                allocate_grouping(n_cells, len(cells.seen)),
                np.empty((n_merged, (n_bits + BLOCK - 1) // BLOCK * BLOCK), np.int32),
                np.empty((2, n_merged), np.int32),
            )
            _count(columns, panel, cells, variables, joint)
            for query in range(start, stop):
                for place, variable in enumerate(queries[query]):
                    local[place] = _index(variables, variable)
                cell_terms = terms.cells[terms.kind[queries[query, 0]]]
                picked = lists[query, :n_picked]
                _sum_marginal(columns, panel, joint, local, picked, cell_terms, terms.strata, sums[query])
        start = stop


@step
def _same(first: Int32, second: Int32) -> bool:
    index = 0
    while index < len(first) and first[index] == second[index]:
        index += 1
    return index == len(first)


@step
def _index(variables: Int32, variable: int) -> int:
    for index in range(len(variables)):
        if variables[index] == variable:
            return index
    return -1


@step
def _share(
    columns: CodeTable, queries: Int32, lists: Int32, n_listed: int, start: int, limit: int, union: Int32
) -> tuple[int, int]:
    """The end of the run of queries that share a pass, and how many variables they put in `union`."""
    size, n_cells = 0, 1.0
    for query in range(start, len(queries)):
        grown = size
        for variable in queries[query]:
            if variable >= 0 and _index(union[:grown], variable) < 0:
                union[grown] = variable
                grown += 1
                n_cells *= columns.n_codes[variable]
        # A family less one parent, then less another, are usually followed by the rest.
        is_sibling = query == start + 1 and grown == size + 1 and queries[query, 0] == queries[start, 0]
        fits = grown == size or n_cells <= limit or is_sibling
        if query > start and not (fits and _same(lists[query, :n_listed], lists[start, :n_listed])):
            return query, size
        size = grown
    return len(queries), size


@step
def _count(columns: CodeTable, panel: Panel, cells: Grouping, variables: Int32, joint: _Joint) -> None:
    for place, variable in enumerate(variables):
        joint.columns.n_levels[place] = columns.n_levels[variable]
        joint.columns.n_codes[place] = columns.n_codes[variable]
        for cell in range(len(joint.counts)):
            joint.columns.codes[place, cell] = columns.codes[variable, cells.rows[cells.start[cell]]]
    # A long table is read a stretch at a time, for all cells, so that each cache line is fetched once.
    n_rows, n_words = panel.bits.shape
    stretch = max(_CACHED_WORDS // max(n_words, 1), _ROWS_PER_CALL * len(joint.counts))
    stretch = stretch if n_rows > LONG and n_words < _WORDS_PER_LINE else n_rows
    most_rows = MOST_ROWS if n_words < _WORDS_PER_LINE else _MOST_WIDE_ROWS
    for end in range(stretch, n_rows + stretch, stretch):
        for cell in range(len(joint.counts)):
            counts = joint.counts[cell]
            rows = cells.rows[int64(cells.start[cell]) + joint.sizes[cell] : cells.start[cell + 1]]
            size = len(rows) if end >= n_rows else int64(0)
            while size < len(rows) and rows[size] < end:
                size += 1
            for start in range(0, size, most_rows):
                chunk = rows[start : min(start + most_rows, size)]
                for word in range(n_words):
                    count_bits(counts, panel.bits, word, chunk)
            joint.sizes[cell] += size


@step
def _sum_marginal(
    columns: CodeTable,
    panel: Panel,
    joint: _Joint,
    query: Int32,
    picked: Int32,
    cell_terms: Int64,
    stratum_terms: Int64,
    sums: Int64,
) -> None:
    """For the `picked` candidates of the panel or, if there are none, for its first ones."""
    has_holes = len(sums) > 1
    n_cells, n_strata, n_merged = _merge(joint, query, has_holes)
    merged, rows, observed = joint.merged[:n_merged], joint.totals[0, :n_merged], joint.totals[1, :n_merged]
    by_cell, by_stratum = merged[:n_cells], merged[n_cells : n_cells + n_strata]
    for index in range(sums.shape[1]):
        place = -1 if index == sums.shape[1] - 1 else picked[index] if len(picked) else index
        column = panel.candidates[place] if place >= 0 else -1
        first, last, totals = 0, 0, rows
        if column >= 0:
            if columns.n_codes[column] > MOST_PACKED_CODES:
                continue
            first, last = panel.offset[place], panel.offset[place + 1]
            if last - first == columns.n_levels[column]:  # the code without a bit is that of its holes
                for row in range(len(merged)):
                    observed[row] = 0
                    for count in merged[row, first:last]:
                        observed[row] += count
                last, totals = last - 1, observed
        of_cells, of_strata = totals[:n_cells], totals[n_cells : n_cells + n_strata]
        add_terms(sums[0, index], cell_terms, of_cells, by_cell[:, first:last])
        add_terms(sums[0, index], stratum_terms, of_strata, by_stratum[:, first:last])
        if has_holes:
            whole = merged[:, :0]
            add_terms(sums[1, index], cell_terms, of_cells, whole)
            add_terms(sums[1, index], stratum_terms, of_strata, whole)
            add_terms(sums[2, index], cell_terms, totals[n_cells + n_strata : -1], whole)
            add_terms(sums[2, index], stratum_terms, totals[-1:], whole)


@step
def _merge(joint: _Joint, query: Int32, has_holes: bool) -> tuple[int, int, int]:
    """Fill `joint.merged`. Returns how many cells, strata and rows in all it has."""
    groups, merged, totals = joint.cells, joint.merged, joint.totals[0]
    n_strata = group_rows(groups, joint.columns, query[0], query[1:])
    n_cells = int64(groups.first[n_strata])
    n_merged = n_cells + n_strata + has_holes * (joint.columns.n_levels[query[0]] + 1)
    for row in range(n_merged):
        totals[row] = 0
        for bit in range(merged.shape[1]):
            merged[row, bit] = 0
    for stratum in range(n_strata):
        for cell in range(int64(groups.first[stratum]), int64(groups.first[stratum + 1])):
            members = groups.rows[groups.start[cell] : groups.start[cell + 1]]
            for member in members:
                add_counts(merged[cell], joint.counts[member])
                totals[cell] += joint.sizes[member]
            level = n_cells + n_strata + joint.columns.codes[query[0], members[0]]
            for row in (n_cells + stratum, level, n_merged - 1):
                add_counts(merged[row], merged[cell])
                totals[row] += totals[cell]
                if not has_holes:
                    break
    return n_cells, n_strata, n_merged
