"""Looking counts up in `Lookups` and adding them, on the counts' device."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from torchtam.counting.counter import EXACT_COUNTS, KNOT_BITS, Lookups


def upload(array: ArrayLike, device: torch.device) -> Tensor:
    """Integers as int64 on the device, without waiting for the kernels that are queued there."""
    return torch.from_numpy(np.array(array, np.int64, order="C")).to(device, non_blocking=True)


def add_by(owners: Tensor, values: Tensor, n_owners: int) -> Tensor:
    """The sum of each owner's rows of `values`."""
    return values.new_zeros((n_owners, *values.shape[1:])).index_add_(0, owners, values)


class Nesting(NamedTuple):
    """How the cells of several contingency tables group into strata and tables."""

    stratum_of_cell: Tensor
    table_of_stratum: Tensor
    target_of_table: Tensor


class DeviceTerms:
    def __init__(self, terms: Lookups, device: torch.device, budget: int) -> None:
        """Within `budget` bytes, every count gets a row of its own, which makes a look-up one gather."""
        n_kinds, n_counts, self.lanes = terms.cells.shape
        self._table = upload(np.concatenate([terms.cells, terms.strata[None]]), device).flatten(0, 1)
        self._rise = self._table.roll(-1, 0) - self._table if n_counts > EXACT_COUNTS else None
        self.bytes_per_count = 16 * self.lanes + 64
        """The working memory of `sum`."""
        n_exact = EXACT_COUNTS + ((n_counts - 1 - EXACT_COUNTS) << KNOT_BITS)
        if self._rise is not None and (n_kinds + 1) * n_exact * self.bytes_per_count <= budget:
            starts = torch.arange(n_kinds + 1, device=device)[:, None] * n_counts
            self._table = self._look_up(torch.arange(n_exact, device=device), starts).flatten(0, 1)
            self._rise, n_counts = None, n_exact
        self._start_of_cells = upload(terms.kind.astype(np.int64) * n_counts, device)
        self._start_of_strata = n_kinds * n_counts

    def sum(self, counts: Tensor, nesting: Nesting) -> Tensor:
        """[tables, columns, lanes], from counts [cells, columns]. Each column is a table of its own."""
        stratum_of_cell, table_of_stratum, target_of_table = nesting
        table_of_cell = table_of_stratum[stratum_of_cell]
        starts = self._start_of_cells[target_of_table][table_of_cell]
        sums = add_by(table_of_cell, self._look_up(counts, starts[:, None]), len(target_of_table))
        totals = add_by(stratum_of_cell, counts, len(table_of_stratum))
        return sums.index_add_(0, table_of_stratum, self._look_up(totals, self._start_of_strata))

    def _look_up(self, counts: Tensor, starts: Tensor | int) -> Tensor:
        if self._rise is None:
            return _rows(self._table, counts + starts)
        excess = (counts - EXACT_COUNTS).clamp_(min=0)
        rows = counts - excess + (excess >> KNOT_BITS) + starts
        terms = _rows(self._rise, rows)
        terms *= (excess & ((1 << KNOT_BITS) - 1))[..., None]
        terms >>= KNOT_BITS
        terms += _rows(self._table, rows)
        return terms


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """table[index]. With one index, CUDA would give each of these short rows a whole block of threads."""
    return table[index[..., None], torch.arange(table.shape[1], device=table.device)]
