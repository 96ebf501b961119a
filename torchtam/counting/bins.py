"""Measured columns as categories with about equal shares of the rows."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchtam.compiled import kernel
from torchtam.data.table import Table
from torchtam.parallel import thread_map

_CELLS_PER_PART = 1 << 19


class Binned(NamedTuple):
    codes: Tensor
    """[variables, rows]. A missing cell holds its variable's number of levels."""
    n_levels: list[int]


def binned_table(table: Table, n_bins: int) -> Binned:
    values = table.values.cpu().numpy()
    bins, step = np.empty(values.shape, np.uint8), _CELLS_PER_PART // table.n_rows + 1
    parts = [slice(top, top + step) for top in range(0, len(values), step)]
    thread_map(lambda part: _fill(values[part], np.sort(values[part]), n_bins, bins[part]), parts)
    codes = torch.cat([table.codes, torch.from_numpy(bins).to(table.codes)])
    return Binned(codes, table.n_levels + [n_bins] * len(values))


@kernel
def _fill(values: np.ndarray, ordered: np.ndarray, n_bins: int, bins: NDArray[np.uint8]) -> None:
    for column in range(len(values)):
        cells, own, n_observed = values[column], bins[column], 0
        for row in range(len(cells)):
            is_hole = np.isnan(cells[row])
            own[row] = n_bins * is_hole
            n_observed += not is_hole
        edge = -np.inf
        for step in range(1, n_bins):
            last, edge = edge, ordered[column, n_observed * step // n_bins]
            # A value that fills several bins gets one of its own.
            least = np.nextafter(edge, np.inf) if edge == last else edge
            for row in range(len(cells)):
                own[row] += cells[row] >= least
