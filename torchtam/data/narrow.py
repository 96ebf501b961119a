"""Codes for host columns of whole numbers that lie close together, without sorting or widening them.

One pass transposes the table into a byte per cell, its distance from the column's first cell, and notes
which bytes occur. A second pass, over the bytes, renumbers them from 0.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from torchtam.compiled import kernel
from torchtam.parallel import available_threads, thread_map

_REACH = 127
_MISSING = 255
_LARGEST = 1 << 24  # past this, every float32 is whole
_TILE_ROWS = 128
_CELLS_PER_THREAD = 1 << 20


class NarrowColumns(NamedTuple):
    codes: np.ndarray
    """uint8 [columns, rows]. The row of a column that is not narrow has no meaning."""
    distinct: list[list[int] | None]
    """Each column's sorted values, or None if it is not narrow."""
    missing: list[int]


def encode_narrow(table: np.ndarray) -> NarrowColumns:
    n_rows, n_columns = table.shape
    n_threads = min(available_threads(), table.size // _CELLS_PER_THREAD + 1)
    codes = np.empty((n_columns, n_rows), np.uint8)
    bases = np.empty((n_threads, n_columns), np.int64)
    narrow = np.ones(n_columns, np.bool_)
    seen_by = np.zeros((n_threads, n_columns, 256), np.bool_)
    rows = _split(n_rows, n_threads)
    thread_map(lambda t: _to_bytes(table, *rows[t], bases[t], codes, seen_by[t], narrow), range(n_threads))

    seen = seen_by.any(axis=0) & narrow[:, None]
    missing = np.zeros(n_columns, np.int64)
    thread_map(lambda columns: _renumber(codes, *columns, seen, missing), _split(n_columns, n_threads))

    seen[:, _MISSING] = False
    column, byte = np.divmod(np.flatnonzero(seen), 256)
    values = (bases[0, column] + byte).tolist()
    bounds = pairwise(np.searchsorted(column, np.arange(n_columns + 1)).tolist())
    distinct = [values[a:b] if fits else None for (a, b), fits in zip(bounds, narrow.tolist(), strict=True)]
    return NarrowColumns(codes, distinct, missing.tolist())


def _split(n: int, parts: int) -> list[tuple[int, int]]:
    return [(n * part // parts, n * (part + 1) // parts) for part in range(parts)]


@kernel
def _to_bytes(
    table: np.ndarray,
    start: int,
    stop: int,
    bases: np.ndarray,
    codes: np.ndarray,
    seen: np.ndarray,
    narrow: np.ndarray,
) -> None:
    for j in range(len(bases)):
        first = table[0, j]
        bases[j] = (np.int64(first) if -_LARGEST < first < _LARGEST else 0) - _REACH
    for top in range(start, stop, _TILE_ROWS):
        # Unsigned indices spare numba's test for negative ones.
        tile = range(np.uint64(top), np.uint64(min(top + _TILE_ROWS, stop)))
        for j in range(len(bases)):
            if not narrow[j]:
                continue
            base = bases[j]
            for i in tile:
                cell = table[i, j]
                byte = np.uint64(_MISSING)
                if cell == cell:
                    whole = np.int64(cell) if -_LARGEST < cell < _LARGEST else np.int64(0)
                    byte = np.uint64(whole - base)
                    if whole != cell or byte >= np.uint64(_MISSING):
                        narrow[j] = False
                        break
                codes[j, i] = byte
                seen[j, byte] = True


@kernel
def _renumber(codes: np.ndarray, start: int, stop: int, seen: np.ndarray, missing: np.ndarray) -> None:
    rank = np.empty(256, np.uint8)
    for j in range(start, stop):
        n_seen = lowest = highest = 0
        for byte in range(256):
            if seen[j, byte]:
                rank[byte] = n_seen
                lowest = byte if n_seen == 0 else lowest
                highest = byte
                n_seen += 1
        row = codes[j]
        if highest - lowest + 1 == n_seen and highest != _MISSING:
            for i in range(len(row)):
                row[i] -= lowest
        elif n_seen:
            holes = 0
            for i in range(len(row)):
                holes += row[i] == _MISSING
                row[i] = rank[row[i]]
            missing[j] = holes
