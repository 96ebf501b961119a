"""Sorting rows into the observed cells of a family, in time and memory that follow the rows."""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from torchtam.compiled import int32, int64, step

Unsigned = NDArray[np.uint32]

_INTERLEAVE = 8
LONG = 1 << 19
"""With more rows than this, each cell's rows are in ascending order."""


class CodeTable(NamedTuple):
    codes: NDArray[np.integer]
    n_levels: NDArray[np.int32]
    n_codes: NDArray[np.int32]
    """One more than `n_levels` for a column with missing cells."""


class Grouping(NamedTuple):
    """Cell c holds rows[start[c]:start[c + 1]], and stratum s the cells first[s] to first[s + 1] - 1."""

    rows: Unsigned
    start: Unsigned
    first: Unsigned
    stratum_key: Unsigned
    cell_key: Unsigned
    bucket: Unsigned
    seen: NDArray[np.int64]


@register_jitable
def allocate_grouping(n_rows: int, most_codes: int) -> Grouping:
    per_row = np.empty((5, n_rows + 1), np.uint32)
    bucket, seen = np.empty(n_rows + 1024, np.uint32), np.empty(most_codes, np.int64)
    return Grouping(per_row[0], per_row[1], per_row[2], per_row[3], per_row[4], bucket, seen)


@step
def group_rows(cells: Grouping, columns: CodeTable, target: int, given: NDArray[np.int32]) -> int:
    """Fill `cells` from the rows where the whole family is observed. Returns the number of strata."""
    n_rows = columns.codes.shape[1]
    stratum_key, cell_key = cells.stratum_key[:n_rows], cells.cell_key[:n_rows]
    for row in range(n_rows):
        stratum_key[row] = 0
    n_keys = int64(1)
    for column in given:
        if column >= 0:
            n_keys = _split(cells, columns, column, stratum_key, n_keys)
    for row in range(n_rows):
        cell_key[row] = stratum_key[row]
    n_keys = _split(cells, columns, int32(target), cell_key, n_keys)
    _set_aside_missing(columns, int32(target), cell_key, n_keys)
    for column in given:
        if column >= 0:
            _set_aside_missing(columns, column, cell_key, n_keys)
    ways = _sort(cells, cell_key, n_keys + 1)

    n_cells = n_strata = start = 0
    stratum = -1
    for key in range(n_keys):
        stop = int64(cells.bucket[(key + 1) * ways - 1])
        if stop > start:
            if stratum_key[cells.rows[start]] != stratum:
                stratum = int64(stratum_key[cells.rows[start]])
                cells.first[n_strata] = n_cells
                n_strata += 1
            cells.start[n_cells] = start
            n_cells += 1
            start = stop
    cells.start[n_cells] = start
    cells.first[n_strata] = n_cells
    return n_strata


@step
def _split(cells: Grouping, columns: CodeTable, column: int, key: Unsigned, n_keys: int) -> int:
    """Refine `key` by a column, keeping its order. Returns a bound on the new keys."""
    codes, n_codes = columns.codes[column], columns.n_codes[column]
    if n_keys * n_codes < len(cells.bucket):
        for row in range(len(key)):
            key[row] = key[row] * np.uint32(n_codes) + np.uint32(codes[row])
        return n_keys * n_codes
    # The full table would outgrow the data, so number the combinations that occur.
    _sort(cells, key, n_keys)
    for code in range(n_codes):
        cells.seen[code] = -1
    n_keys = first_of_group = 0
    group = -1
    for row in cells.rows[: len(key)]:
        if key[row] != group:
            group, first_of_group = int64(key[row]), n_keys
        if cells.seen[codes[row]] < first_of_group:
            cells.seen[codes[row]] = n_keys
            n_keys += 1
        key[row] = cells.seen[codes[row]]
    return n_keys


@step
def _set_aside_missing(columns: CodeTable, column: int, key: Unsigned, last_key: int) -> None:
    codes, missing = columns.codes[column], columns.n_levels[column]
    if columns.n_codes[column] > missing:
        for row in range(len(key)):
            key[row] = np.uint32(last_key) if codes[row] == missing else key[row]


@step
def _sort(cells: Grouping, key: Unsigned, n_keys: int) -> int:
    """Counting sort into `cells.rows`. Each key takes `ways` buckets, which hold their ends on return."""
    # Successive rows use different buckets, so that a common key does not stall on its own counter.
    ways = _INTERLEAVE if 2 * n_keys * _INTERLEAVE < len(cells.bucket) and len(key) <= LONG else 1
    bucket, rows, slots = cells.bucket[: n_keys * ways], cells.rows, cells.start[: len(key)]
    for row in range(len(key)):
        slots[row] = key[row] * np.uint32(ways) + np.uint32(row & (ways - 1))
    for index in range(len(bucket)):
        bucket[index] = 0
    for slot in slots:
        bucket[slot] += 1
    start = 0
    for index in range(len(bucket)):
        size = int64(bucket[index])
        bucket[index] = start
        start += size
    for row in range(len(key)):
        slot = slots[row]
        position = bucket[slot]
        bucket[slot] = position + 1
        rows[position] = row
    return ways
