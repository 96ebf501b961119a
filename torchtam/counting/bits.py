"""Counting on the CPU: by popcount on packed rows where tables are dense, else row by row."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from threading import get_ident

import numpy as np
import torch

from torchtam.arrays import Int32
from torchtam.counting.cells import CodeTable, Grouping, allocate_grouping
from torchtam.counting.counter import Lookups, Sums
from torchtam.counting.dense import TOO_SPARSE, sum_dense
from torchtam.counting.panel import MOST_PACKED_CODES, Panel, pack
from torchtam.counting.sparse import sum_sparse
from torchtam.counting.vectors import WORD
from torchtam.parallel import available_threads, thread_map

_WORK_PER_THREAD = 80_000
"""Row visits, about what waking a thread costs."""
_WORK_PER_STAGE = 1 << 27
"""Deadlines and Ctrl-C are seen between stages."""
_PARTS_PER_THREAD = 4
_CELLS_PER_WORD = 1.5
"""Counting a word of a row takes as long as packing so many cells."""
_ROWS_PER_PASS = 100_000
"""What a pass spends on its cells, in the same unit, for each word."""


class BitCounter:
    def __init__(self, codes: torch.Tensor, n_levels: Sequence[int]) -> None:
        array, levels = np.ascontiguousarray(codes.numpy()), np.array(n_levels, np.int32)
        self._columns = CodeTable(array, levels, np.maximum(levels, array.max(1).astype(np.int32) + 1))
        self._most_codes = int(self._columns.n_codes.max())
        # Each thread keeps its room to sort in: on a long table, fresh memory costs as much as the sort.
        self._cells: dict[int, Grouping] = defaultdict(
            partial(allocate_grouping, array.shape[1], self._most_codes)
        )
        self._has_holes = bool((self._columns.n_codes > levels).any())
        self._n_bits = int(self._columns.n_codes.clip(max=MOST_PACKED_CODES).sum()) - len(levels)
        self._is_unpacked = np.append(self._columns.n_codes > MOST_PACKED_CODES, False)

    @cached_property
    def _whole_panel(self) -> Panel:
        panel = pack(self._columns, np.arange(len(self._columns.codes), dtype=np.int32))
        return panel._replace(bits=panel.bits.copy())  # NumPy asks for huge pages, which speed up gathers

    def _is_dear_to_pack(self, lists: Int32) -> bool:
        """Whether counting every column costs less than packing these. Equal neighbours share a packing."""
        cost = self._n_bits / WORD * (_CELLS_PER_WORD + _ROWS_PER_PASS / self._columns.codes.shape[1])
        if lists.shape[1] <= cost:
            return False
        n_packings = 1 + np.count_nonzero((lists[1:] != lists[:-1]).any(1))
        return bool(n_packings * lists.shape[1] > len(lists) * cost)

    def sum_terms(self, terms: Lookups, targets: Int32, given: Int32, candidates: Int32 | None) -> Sums:
        n_queries, n_rows = len(targets), self._columns.codes.shape[1]
        if candidates is None:
            lists, width = np.empty((n_queries, 0), np.int32), len(self._columns.codes) + 1
        else:
            lists, width = np.ascontiguousarray(candidates, np.int32), candidates.shape[1] + 1
        is_whole = candidates is None or self._is_dear_to_pack(lists)
        panel = self._whole_panel if is_whole else pack(self._columns, np.full(width - 1, -1, np.int32))
        queries = np.empty((n_queries, 1 + given.shape[1]), np.int32)
        queries[:, 0], queries[:, 1:] = targets, given
        sums = np.zeros((n_queries, 3 if self._has_holes else 1, width, terms.strata.shape[1]), np.int64)

        marks, work = np.zeros(n_queries, np.uint8), n_queries * n_rows * (1 + width // 64)
        n_threads = min(work // _WORK_PER_THREAD + 1, available_threads(), n_queries)

        def count_dense(part: slice) -> None:
            cells = self._cells[get_ident()]
            sum_dense(self._columns, terms, panel, cells, queries[part], lists[part], sums[part], marks[part])

        def count_sparse(part: slice) -> None:
            listed = panel.candidates[None] if candidates is None else lists[part]
            wanted = is_sparse[part, None] | np.pad(self._is_unpacked[listed], ((0, 0), (0, 1)))
            cells = self._cells[get_ident()]
            sum_sparse(self._columns, terms, cells, queries[part], listed, wanted, sums[part])

        stages = _parts(n_queries, work // _WORK_PER_STAGE + 1)
        thread_map(count_dense, [stage for stage in stages for _ in range(n_threads)])
        is_sparse = marks >= TOO_SPARSE
        if n_queries and (self._most_codes > MOST_PACKED_CODES or np.count_nonzero(is_sparse)):
            thread_map(count_sparse, _parts(n_queries, max(_PARTS_PER_THREAD * n_threads, len(stages))))
        return Sums(sums[:, 0], sums[:, 1], sums[:, 2]) if self._has_holes else Sums(sums[:, 0], None, None)


def _parts(n_queries: int, n_parts: int) -> list[slice]:
    size = max(-(-n_queries // n_parts), 1)
    return [slice(start, start + size) for start in range(0, n_queries, size)]
