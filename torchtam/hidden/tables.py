"""EM for the probability tables around a hidden categorical node (Dempster, Laird and Rubin 1977)."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.compiled import inner_kernel, int64, reordered_step, uint64
from torchtam.information.source import Indices

_PRIOR = 0.02
_SETTLED_NATS = 0.1
_NEGLIGIBLE = 1e-4


class Blanket(NamedTuple):
    """The patterns that the rows show in the families of a hidden node, apart from that node.

    The families' tables lie end to end, each with its target's levels side by side.
    """

    pattern: Indices
    """[rows]"""
    cells: NDArray[np.uint32]
    """[patterns, families]: the cell of its first class."""
    strides: NDArray[np.int64]
    """[families]: how far on each further class lies."""
    counts: Floats
    """[patterns, classes]"""
    first: NDArray[np.int64]
    """[families + 1]: where each table begins."""
    n_levels: NDArray[np.int64]
    """[families]"""


@inner_kernel
def posterior(blanket: Blanket, n_steps: int) -> Floats:
    """[patterns, classes], as counts. EM starts from the classes as they are, and gathers momentum."""
    expected, room = blanket.counts.copy(), np.zeros((3, blanket.first[-1]))
    tables, counted, last, best, run = room[0], room[1], room[2], -np.inf, 0
    for _ in range(n_steps):
        _tally(blanket, expected, counted)
        _fit_tables(blanket, counted, last, run / (run + 3), tables)
        likelihood = _expect(blanket, tables, expected)
        if run > 3 and best <= likelihood < best + _SETTLED_NATS:
            break
        best, run = likelihood, run + 1 if likelihood >= best else 0
    return expected


@inner_kernel
def surprise(blanket: Blanket) -> float:
    """The nats in the classes as they are, under the tables that they themselves give."""
    expected, total = posterior(blanket, int64(1)), 0.0
    for pattern in range(len(expected)):
        n_rows = 0.0
        for count in expected[pattern]:
            n_rows += count
        for k, count in enumerate(blanket.counts[pattern]):
            total -= count * math.log(expected[pattern, k] / n_rows) if count else 0.0
    return total


@reordered_step
def _fit_tables(blanket: Blanket, counted: Floats, last: Floats, momentum: float, tables: Floats) -> None:
    """Moves `counted` to `last`, and clears it."""
    for family, n_levels in enumerate(blanket.n_levels):
        for start in range(blanket.first[family], blanket.first[family + 1], n_levels):
            total = 0.0
            for cell in range(start, start + n_levels):
                count = counted[cell]
                tables[cell] = _PRIOR + max(count + momentum * (count - last[cell]), 0.3 * count)
                last[cell], counted[cell], total = count, 0, total + tables[cell]
            for cell in range(start, start + n_levels):
                tables[cell] /= total


@reordered_step
def _expect(blanket: Blanket, tables: Floats, expected: Floats) -> float:
    """Share out each pattern's rows anew, and return their log-likelihood."""
    cells, strides, likelihood = blanket.cells, blanket.strides, 0.0
    for pattern in range(len(expected)):
        n_rows = total = 0.0
        for k in range(expected.shape[1]):
            chance = 1.0
            for family in range(len(strides)):
                chance *= tables[uint64(cells[pattern, family] + k * strides[family])]
            n_rows += blanket.counts[pattern, k]
            expected[pattern, k], total = chance, total + chance
        likelihood += n_rows * math.log(total)
        for k in range(expected.shape[1]):
            expected[pattern, k] *= n_rows / total
    return likelihood


@reordered_step
def _tally(blanket: Blanket, expected: Floats, counted: Floats) -> None:
    for pattern in range(len(expected)):
        for k in range(expected.shape[1]):
            count = expected[pattern, k]
            for family in range(len(blanket.strides) if count > _NEGLIGIBLE else 0):
                counted[uint64(blanket.cells[pattern, family] + k * blanket.strides[family])] += count
