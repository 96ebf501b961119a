"""Candidates as packed bits: each row of data becomes a few words with one bit per code.

A column's last code has no bit, since its count follows from the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchtam.compiled import kernel, step
from torchtam.counting.cells import CodeTable
from torchtam.counting.vectors import WORD

MOST_PACKED_CODES = 64
"""Beyond this, a column's bits would outweigh an int64 copy of it."""

_TILE = 1024


class Panel(NamedTuple):
    candidates: NDArray[np.int32]
    offset: NDArray[np.int64]
    """Candidate c owns the bits from offset[c] up to offset[c + 1]: none if it has too many levels."""
    bits: NDArray[np.uint64]
    """[rows, words]"""


@step
def bits_of(columns: CodeTable, column: int) -> int:
    is_packed = column >= 0 and columns.n_codes[column] <= MOST_PACKED_CODES
    return columns.n_codes[column] - 1 if is_packed else 0


@kernel
def pack(columns: CodeTable, candidates: NDArray[np.int32]) -> Panel:
    offset = np.empty(len(candidates) + 1, np.int64)
    offset[0] = 0
    for index, column in enumerate(candidates):
        offset[index + 1] = offset[index] + bits_of(columns, column)
    n_rows = columns.codes.shape[1]
    bits = np.empty((n_rows, (offset[-1] + WORD - 1) // WORD), np.uint64)
    tile = np.empty(_TILE, np.uint64)
    for start in range(0, n_rows, _TILE):
        size = min(_TILE, n_rows - start)
        first = 0
        for word in range(bits.shape[1]):
            for row in range(size):
                tile[row] = 0
            while offset[first + 1] <= word * WORD:
                first += 1
            for index in range(first, len(candidates)):
                shift = offset[index] - word * WORD
                if shift >= WORD:
                    break
                if offset[index + 1] > offset[index]:
                    codes = columns.codes[candidates[index], start : start + size]
                    end = np.uint64(min(offset[index + 1] - word * WORD, WORD))
                    for row in range(size):
                        bit = np.uint64(shift + codes[row])
                        tile[row] |= np.uint64(1) << bit if bit < end else np.uint64(0)
            for row in range(size):
                bits[start + row, word] = tile[row]
    return Panel(candidates, offset, bits)
