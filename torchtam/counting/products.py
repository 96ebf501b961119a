"""Counting with tensor operations: the back end for CUDA, which runs unchanged on CPU tensors.

The host plans a batch and the device runs it in a few chunks, each as large as the memory budget allows.
Small tables are products of indicators (products_dense); the rest are sorted (products_sparse).
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchtam.arrays import Int32, Int64
from torchtam.counting.counter import Lookups, Sums
from torchtam.counting.products_dense import Lists, lay_out, sum_dense
from torchtam.counting.products_indicators import MIN_BLOCK, Indicators
from torchtam.counting.products_sparse import Sorter
from torchtam.counting.products_terms import DeviceTerms, upload
from torchtam.devices import free_bytes

MAX_BUDGET = 16 << 30
_HOST_BUDGET = 256 << 20
_MIN_BUDGET = 1 << 16
_RESIDENT_TERMS = 4

# Costs in multiply-adds of a product, estimated from the bytes that each step moves.
_SPREAD_COST = 500  # one row of one cell
_LOOK_UP_COST = 100_000  # one count
_SORT_COST = 100_000  # one row of one pair


class ProductCounter:
    """`budget` bounds the working memory, in bytes. It is halved whenever the device runs out."""

    def __init__(self, codes: Tensor, n_levels: Sequence[int], budget: int | None = None) -> None:
        self.budget = budget or _default_budget(codes.device)
        self._codes = codes
        self._n_levels = np.array([*n_levels, 1], np.int64)  # padding, -1, is a variable with one level
        self._complete = np.append(codes.amax(1).cpu().numpy(), 0) < self._n_levels
        self._has_missing = not self._complete.all()
        self._everyone = np.append(np.arange(len(codes)), -1)[None]
        self._sorter = Sorter(codes, self._n_levels, self._has_missing)
        self._resident_terms: list[tuple[Lookups, DeviceTerms]] = []

    def sum_terms(self, terms: Lookups, targets: Int32, given: Int32, candidates: Int32 | None) -> Sums:
        families = np.column_stack([targets, given[:, (given >= 0).any(0)]]).astype(np.int64)
        slots = self._everyone
        if candidates is not None:
            slots = np.column_stack([candidates, np.full(len(candidates), -1, np.int64)])
        while True:
            try:
                sums = self._sum_batch(self._on_device(terms), families, slots)
                return Sums(*sums) if self._has_missing else Sums(sums[0], None, None)
            except torch.OutOfMemoryError:
                if self.budget <= _MIN_BUDGET:
                    raise
            # Outside the handler, whose traceback keeps the failed attempt's tensors alive.
            self.budget //= 2
            self._resident_terms = []
            for name in ("_indicators", "_everyone_laid_out"):
                vars(self).pop(name, None)

    @cached_property
    def _indicators(self) -> Indicators:
        return Indicators(self._codes, self._n_levels, self._complete, self.budget // 2)

    @cached_property
    def _everyone_laid_out(self) -> Lists:
        return lay_out(self._indicators, self._indicators.basis(None), self._everyone)

    def _on_device(self, terms: Lookups) -> DeviceTerms:
        for known, resident in self._resident_terms:
            if known is terms:
                return resident
        resident = DeviceTerms(terms, self._codes.device, self.budget // 4)
        self._resident_terms = [(terms, resident), *self._resident_terms][:_RESIDENT_TERMS]
        return resident

    def _sum_batch(self, terms: DeviceTerms, families: Int64, slots: Int64) -> Int64:
        """[fields of Sums, queries, slots, lanes]. `slots` has a row per query, or is `_everyone`."""
        shape = (3 if self._has_missing else 1, len(families), slots.shape[1], terms.lanes)
        n_parts = min(-(-8 * int(np.prod(shape)) // (self.budget // 4)), len(families))
        if n_parts > 1:
            parts = np.array_split(np.arange(len(families)), n_parts)
            return np.concatenate([self._sum_batch(terms, families[p], self._of(slots, p)) for p in parts], 1)
        sums = self._codes.new_zeros(shape, dtype=torch.int64)
        if len(families):
            self._sort(terms, families, slots, self._multiply(terms, families, slots, sums), sums)
        return sums.cpu().numpy()

    def _multiply(self, terms: DeviceTerms, families: Int64, slots: Int64, sums: Tensor) -> NDArray[np.bool_]:
        """Fill in the queries that are cheaper to multiply than to sort, and return which they are."""
        n_rows, device = self._codes.shape[1], sums.device
        family_levels, slot_levels = self._n_levels[families], self._n_levels[slots]
        n_cells = np.rint(np.exp(np.log(np.maximum(family_levels, 1)).sum(1).clip(max=50)))
        indicated = slot_levels <= self._indicators.most_levels
        n_counts = int((slot_levels * indicated).sum(1).max()) + slots.shape[1]
        basis = self._indicators.basis(None if slots is self._everyone else slots)
        width = len(basis.indicators)

        cell_bytes = n_counts * terms.bytes_per_count + 32 * (width + families.shape[1]) + 2 * MIN_BLOCK
        most_cells = self.budget // 4 // cell_bytes
        multiplying = n_cells * (n_rows * (width + _SPREAD_COST) + n_counts * _LOOK_UP_COST)
        sorting = ((indicated & (slots >= 0)).sum(1) + 1.0) * n_rows * _SORT_COST
        fits = ((family_levels > 0) & (family_levels <= self._indicators.most_levels)).all(1) & (
            n_cells <= most_cells
        )
        dense = fits & (multiplying <= sorting)

        for chunk in _chunks(np.flatnonzero(dense), n_cells[dense], most_cells):
            is_everyone = slots is self._everyone
            lists = self._everyone_laid_out if is_everyone else lay_out(self._indicators, basis, slots[chunk])
            found = sum_dense(self._indicators, terms, families[chunk], lists, self._has_missing)
            sums.index_copy_(1, upload(chunk, device), found)
        return dense

    def _sort(
        self, terms: DeviceTerms, families: Int64, slots: Int64, dense: NDArray[np.bool_], sums: Tensor
    ) -> None:
        """Fill in the queries that are not `dense`, and the candidates that have no indicators."""
        unindicated = self._n_levels[slots] > self._indicators.most_levels
        if dense.all() and not unindicated.any():
            return
        slots = np.broadcast_to(slots, sums.shape[1:3])
        padding = (slots < 0) & ~dense[:, None]
        padding[:, -1] = False
        pairs = np.stack(np.nonzero((unindicated | ~dense[:, None]) & ~padding))
        step = self._sorter.most_pairs(terms, self.budget * 3 // 4)
        for start in range(0, pairs.shape[1], step):
            query, slot = chunk = pairs[:, start : start + step]
            found = self._sorter.sum(terms, families, query, slots[query, slot])
            sums[:, *upload(chunk, sums.device)] = found
        queries, padded = upload(np.nonzero(padding), sums.device)
        sums[:, queries, padded] = sums[:, queries, -1]

    def _of(self, slots: Int64, queries: Int64) -> Int64:
        return slots if slots is self._everyone else slots[queries]


def _chunks(items: Int64, sizes: NDArray[np.float64], capacity: int) -> Iterator[Int64]:
    """Consecutive runs of items whose sizes add up to at most `capacity`, which none exceeds alone."""
    ends, start = np.concatenate([[0], sizes.cumsum()]), 0
    while start < len(items):
        stop = int(np.searchsorted(ends, ends[start] + capacity, "right")) - 1
        yield items[start:stop]
        start = stop


def _default_budget(device: torch.device) -> int:
    if device.type != "cuda":
        return _HOST_BUDGET
    return max(min(free_bytes(device) // 2, MAX_BUDGET), _MIN_BUDGET)
