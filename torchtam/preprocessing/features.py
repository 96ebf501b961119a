"""A few standardized features of each variable, for measuring the correlation between rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.data.kinds import UNDECIDED
from torchtam.data.limits import check_memory
from torchtam.data.sorting import sorted_rows
from torchtam.data.table import Table

_NUMBERED = (*UNDECIDED, "group labels")
_QUANTILE_COUNT = 256
"""Bins for a continuous column. They resolve the steps of a random walk, and spare an argsort."""
_INDICATOR_COUNT = 3
"""Indicators for a nominal column: those of its commonest levels."""


class Features(NamedTuple):
    matrix: Tensor
    """float32 [features, rows], with mean 0 and variance 1. A missing value is 0."""
    variables: Tensor
    """int64 [features]: the variable that each is a function of."""


def compute_features(table: Table) -> Features:
    """Return each ordered variable's normal score and its square, and each nominal one's indicators."""
    check_memory(16 * _INDICATOR_COUNT * len(table.variables) * table.n_rows, "allowing for dependent rows")
    # Numbers count as ordered either way, so that the features are the same before and after type selection.
    columns = [table.columns[position] for position in table.positions("categorical")]
    blocks = [
        _tabulate_features(codes.long(), len(column.levels), column.ordered or column.reason in _NUMBERED)
        for codes, column in zip(table.codes, columns, strict=True)
    ]
    blocks += [_tabulate_features(_bin_values(values), _QUANTILE_COUNT, True) for values in table.values]
    variables = [variable for variable, block in enumerate(blocks) for _ in block]
    return Features(torch.cat(blocks), torch.tensor(variables, dtype=torch.int64, device=table.device))


def _bin_values(values: Tensor) -> Tensor:
    """Return the quantile bin of each value, or `_QUANTILE_COUNT` if it is missing."""
    is_missing = values.isnan()
    ranks = torch.arange(1, _QUANTILE_COUNT, device=values.device) * (~is_missing).sum() // _QUANTILE_COUNT
    edges = sorted_rows(values.nan_to_num(torch.inf))[ranks]
    return torch.bucketize(values, edges).masked_fill_(is_missing, _QUANTILE_COUNT)


def _tabulate_features(codes: Tensor, level_count: int, is_ordered: bool) -> Tensor:
    check_time()
    counts = torch.bincount(codes, minlength=level_count + 1)[:level_count].double()
    fractions, observed_level_count = counts / counts.sum().clamp(min=1), int(counts.count_nonzero())
    if is_ordered:
        scores = torch.special.ndtri((fractions.cumsum(0) - fractions / 2).clamp(1e-9, 1 - 1e-9))
        heights = torch.stack([scores, scores.square()])
    else:
        commonest = counts.argsort(descending=True, stable=True)[:_INDICATOR_COUNT, None]
        heights = (commonest == torch.arange(level_count, device=codes.device)).double()
    heights = heights[: max(observed_level_count - 1, 0)]
    heights = heights - (heights @ fractions)[:, None]
    heights = heights / (heights.square() @ counts / len(codes)).sqrt().clamp(min=1e-6)[:, None]
    return torch.nn.functional.pad(heights, (0, 1)).float()[:, codes]


def sum_by_group(matrix: Tensor, index: Tensor, group_count: int) -> Tensor:
    """Return the sums [features, groups] of `matrix` [features, rows] over the rows of each group."""
    return matrix.new_zeros(len(matrix), group_count).index_add_(1, index, matrix)
