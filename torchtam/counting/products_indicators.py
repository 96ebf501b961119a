"""Joint counts as a product of int8 indicator matrices, which CUDA runs on tensor cores.

Indicators are kept as bits. Cells are intersected there, 64 rows to an operation, and only the operands of
a product are spread out to bytes. A search asks for the same cells again and again, so their counts are kept.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchtam.arrays import Int64
from torchtam.counting.products_terms import upload

_FEW_LEVELS = 32
"""Up to here, a variable's bits take at most four times its codes' memory, whatever the budget."""
_MOST_LEVELS = 160
"""Past this, sorting a pair of variables moves fewer bytes than multiplying them."""

# CUDA's `_int_mm` needs more than 16 rows, and a depth and columns in multiples of 8. cuBLAS wants the left
# operand row-major and the right one column-major, and keeps its fast kernels for rounder sizes than those.
_ALIGNMENT = 32
_WORD = 64
MIN_BLOCK = 1024
"""Rows are padded to a multiple of this, and multiplied in blocks that are multiples of it."""

_MAX_OPERAND = 2**31 - 1  # elements
_LOW_BITS = 0x0101010101010101

# The left operand leaves each bit where it is in its byte, which takes one pass and not two. The right
# operand, which is seldom built, holds the factor that brings each such byte to the same product.
_UNIT = -128
_FACTORS = [_UNIT // int(byte) for byte in (1 << np.arange(8)).astype(np.int8)]
_MAX_DEPTH = 2**31 // -_UNIT

_TILE = 128  # the side of the square of a product that one multiprocessor computes
_MIN_DEPTH = 16_384


def ragged(sizes: Int64) -> tuple[Int64, Int64]:
    """For runs of these sizes laid end to end, each element's run and its position in that run."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) - (sizes.cumsum() - sizes)[run]


class Operand(NamedTuple):
    """The right operand that counts some variables' levels."""

    indicators: Tensor
    """Those multiplied, padded. The first is all ones."""
    variable_of_indicator: Tensor
    """Without the padding, and numbered within the basis."""
    n_variables: int
    column: Int64
    """For each indicator of those variables, its column in the result of `count`."""


class Indicators:
    """One indicator for each level of each variable, and a last one of all ones.

    That one is the single level of the variable that pads lists, so the index -1 needs no special case.
    """

    def __init__(self, codes: Tensor, n_levels: Int64, complete: NDArray[np.bool_], budget: int) -> None:
        """`n_levels` and `complete` end with the padding variable."""
        self.device, rising = codes.device, np.sort(n_levels)
        too_many = rising[rising.cumsum() * codes.shape[1] // 8 > budget // 2]
        self.most_levels = max(int((too_many - 1).min(initial=_MOST_LEVELS)), _FEW_LEVELS)
        self.n_levels = np.where(n_levels <= self.most_levels, n_levels, 0)
        self.first = self.n_levels.cumsum() - self.n_levels
        # A complete variable's last level is counted by subtraction, which halves the work for binary data.
        self.n_multiplied = np.maximum(self.n_levels - complete, 0)
        self.n_multiplied[-1] = 1
        self._budget = budget
        self._processors = _count_processors(self.device)
        self._shifts = torch.arange(8, device=self.device)[:, None]
        self._masks = _LOW_BITS << self._shifts
        self._factors = upload(_FACTORS, self.device).to(torch.int8)[:, None]
        self._bits = self._pack(codes)
        self._hashes = np.append(np.random.default_rng(0).integers(1 << 63, size=len(self._bits) - 1), 0)
        self._whole = self._basis_of(np.arange(len(n_levels) - 1))
        self._resident: Tensor | None = None
        self._kept: Tensor
        self._keys: Int64
        self._forget()

    def basis(self, variables: Int64 | None) -> Operand:
        """A basis that covers these variables, or all. One that is at hand, or nearly as wide, will do."""
        if variables is None or self._resident is not None:
            return self._whole
        distinct = np.unique(variables[variables >= 0])
        is_small = 4 * self.n_multiplied[distinct].sum() < self.n_multiplied.sum()
        return self._basis_of(distinct) if is_small else self._whole

    def count(self, cells: Int64, basis: Operand) -> Tensor:
        """[cells, columns of `basis`]. A cell [members] holds the rows where all these indicators are 1, and
        -1 stands for none.
        """
        if (
            basis is not self._whole
            or 4 * (len(self._kept) + len(cells)) * len(basis.indicators) > self._budget // 8
        ):
            self._forget()
        # A sum of hashes is the same however a cell's members are ordered or padded.
        keys, first, places = np.unique(self._hashes[cells].sum(1), return_index=True, return_inverse=True)
        if len(fresh := np.flatnonzero(~np.isin(keys, self._keys, assume_unique=True))):
            new = self._multiply(-np.sort(-cells[first[fresh]]), basis)
            self._kept = torch.cat([self._kept, new]) if len(self._keys) else new
            self._keys = np.append(self._keys, keys[fresh])
        order = self._keys.argsort(kind="stable")
        places = order[self._keys.searchsorted(keys, sorter=order)][places]
        multiplied = self._kept[upload(places, self.device), : len(basis.variable_of_indicator)].long()
        if basis is not self._whole:
            self._forget()
        last_levels = multiplied[:, :1].repeat(1, basis.n_variables)
        last_levels.index_add_(1, basis.variable_of_indicator, multiplied, alpha=-1)
        return torch.cat([multiplied, last_levels], 1)

    def _forget(self) -> None:
        self._keys = np.empty(0, np.int64)
        self._kept = self._bits.new_empty(0, dtype=torch.int32)

    def _multiply(self, cells: Int64, basis: Operand) -> Tensor:
        """int32 [cells, indicators of `basis`]. Each cell's padding comes last."""
        order = np.argsort(-(cells >= 0).sum(1), kind="stable")
        padded = np.pad(cells[order], ((0, -len(cells) % _ALIGNMENT), (0, 0)), constant_values=-1).T
        members, heights = upload(padded, self.device), (padded >= 0).sum(1).tolist()
        shape = members.shape[1], len(basis.indicators)
        longest = min(self._budget * 3 // 4 // sum(shape), _MAX_OPERAND // max(shape), _MAX_DEPTH)
        block = max(longest // MIN_BLOCK, 1) * MIN_BLOCK // _WORD

        counts = members.new_zeros(shape)
        for start in range(0, self._bits.shape[1], block):
            bits = self._bits[:, start : start + block]
            inside = bits[members[0]]
            for member, height in zip(members[1:], heights[1:], strict=True):
                if height:
                    inside[:height].bitwise_and_(bits[member[:height]])
            left = (inside[:, None] & self._masks).flatten(1).view(torch.int8)
            counts += multiply(left, self._right_operand(bits, basis), self._processors)
        return (counts[upload(order.argsort(), self.device)] // _UNIT).int()

    def _right_operand(self, bits: Tensor, basis: Operand) -> Tensor:
        """Spreading every variable would be most of a small batch's work, so that operand is kept."""
        is_whole = basis is self._whole and bits.shape == self._bits.shape
        if is_whole and self._resident is not None:
            return self._resident
        octets = (bits[basis.indicators][:, None] >> self._shifts).bitwise_and_(_LOW_BITS)
        operand = octets.view(torch.int8).mul_(self._factors).flatten(1)
        self._resident = operand if is_whole else self._resident
        return operand

    def _basis_of(self, variables: Int64) -> Operand:
        variables = np.concatenate([[-1], variables])
        owner, level = ragged(self.n_levels[variables])
        indicators = self.first[variables][owner] + level
        multiplied = level < self.n_multiplied[variables][owner]
        column = np.zeros(len(self._bits), np.int64)
        column[indicators] = np.where(multiplied, multiplied.cumsum() - 1, multiplied.sum() + owner)
        padded, owners = _pad(indicators[multiplied]), owner[multiplied]
        return Operand(upload(padded, self.device), upload(owners, self.device), len(variables), column)

    def _pack(self, codes: Tensor) -> Tensor:
        """[indicators, words]. Bit `b` of every byte holds a row from the `b`th eighth of the table."""
        n_rows = codes.shape[1]
        padded_rows = -(-n_rows // MIN_BLOCK) * MIN_BLOCK
        variables, levels = (upload(array[:-1], self.device) for array in ragged(self.n_levels))
        bits = variables.new_empty((len(variables) + 1, padded_rows // _WORD))
        step = max(self._budget // (padded_rows * (4 + codes.element_size())), 1)
        for start in range(0, len(bits), step):
            part = slice(start, start + step)
            flags = bits.new_zeros((len(bits[part]), padded_rows), dtype=torch.bool)
            flags[:, :n_rows] = True
            flags[: len(levels[part]), :n_rows] = codes[variables[part]] == levels[part, None].to(codes.dtype)
            bits[part] = (flags.view(torch.int64).unflatten(1, (8, -1)) << self._shifts).sum(1)
        return bits


def _count_processors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 1


def _pad(indices: Int64) -> Int64:
    """Repeat the first entry up to an aligned length. What the repeats count is dropped."""
    return np.concatenate([indices, indices[:1].repeat(-len(indices) % _ALIGNMENT, axis=0)])


def multiply(left: Tensor, right: Tensor, n_processors: int) -> Tensor:
    """left @ right.T, as int32 or int64.

    A small, deep product has too few tiles to occupy a GPU. So each row is folded into several shorter ones,
    which copies nothing, and the products of matching folds are added. The others fill time that was idle.
    """
    (height, depth), width, folds = left.shape, len(right), 1
    while (
        2 * math.ceil(height * folds / _TILE) * math.ceil(width * folds / _TILE) <= n_processors
        and depth // (2 * folds) >= _MIN_DEPTH
        and depth % (2 * folds * _ALIGNMENT) == 0
    ):
        folds *= 2
    product = torch._int_mm(left.view(height * folds, -1), right.view(width * folds, -1).T)
    return product if folds == 1 else product.view(height, folds, width, folds).diagonal(0, 1, 3).sum(-1)
