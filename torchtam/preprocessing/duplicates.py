"""Duplicate rows: records that were entered twice, as opposed to rows that happen to be equal."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.data.canonical import mix
from torchtam.data.sorting import sorted_rows
from torchtam.data.table import Table

_POINT_MASS = 0.05
"""A value with this fraction of the rows, such as zero spending, is no evidence of a duplicate."""
_MIN_POINT_MASS_ROWS = 5
_MIN_GRID_GAPS = 3
_MAX_CHANCE_FRACTION = 0.01
"""Of the equal rows, the fraction that chance may explain if they are to be dropped."""


def drop_duplicates(table: Table) -> Table:
    """Return `table` with each duplicate row once.

    Equal rows are duplicates only if nothing else explains them: the continuous values must identify the
    distinct rows. Merged group-level columns beside a few categories do not, so all of those rows stay.
    """
    hashes = _hash_repeated_rows(table)
    if hashes is None:
        return table
    order = hashes.argsort(stable=True)
    is_first = torch.cat([hashes.new_ones(1, dtype=torch.bool), hashes[order].diff() != 0])
    distinct, repeated = order[is_first], order[~is_first]
    chance_pair_count, is_duplicate = (
        float(math.comb(table.n_rows, 2)),
        torch.zeros_like(repeated, dtype=torch.bool),
    )
    has_key_column = False
    for column in table.values.nan_to_num(torch.inf):
        check_time()
        levels, counts = sorted_rows(column[distinct]).unique_consecutive(return_counts=True)
        has_key_column |= len(counts) == len(distinct)
        chance_pair_count *= _estimate_tie_probability(levels, counts.double())
        ordered, values = sorted_rows(column), column[repeated]
        frequencies = torch.searchsorted(ordered, values, right=True) - torch.searchsorted(ordered, values)
        is_duplicate |= values.isfinite() & (
            frequencies < max(_POINT_MASS * table.n_rows, _MIN_POINT_MASS_ROWS)
        )
    if chance_pair_count > _MAX_CHANCE_FRACTION * len(repeated) or not (
        has_key_column or _are_far_apart(table.subsample(distinct), hashes[distinct])
    ):
        return table
    is_kept = torch.ones_like(is_first)
    is_kept[repeated[is_duplicate]] = False
    return table.subsample(is_kept.nonzero()[:, 0])


def _estimate_tie_probability(levels: Tensor, counts: Tensor) -> float:
    """Return the probability that two rows tie in a column with the sorted `levels` and their `counts`.

    A rounded column ties by chance even if its distinct rows do not. Its smallest gap then recurs.
    """
    observed = float(counts @ (counts - 1) / (counts.sum() * (counts.sum() - 1)).clamp(min=1))
    gaps = levels[levels.isfinite()].diff()
    if not len(gaps) or (gaps < 1.01 * gaps.min()).sum() < _MIN_GRID_GAPS:
        return observed
    return max(observed, float(gaps.min() / gaps.sum()))


def _hash_repeated_rows(table: Table) -> Tensor | None:
    """Return a hash of each row, or None if there is no continuous column or no two rows are equal."""
    hashes = table.codes.new_zeros(table.n_rows, dtype=torch.int64)
    for count, column_hashes in enumerate(_hash_columns(table) if len(table.values) else (), 1):
        hashes += column_hashes
        # The first few columns usually tell all rows apart.
        if count.bit_count() == 1 and _are_distinct(hashes):
            return None
    return hashes if len(table.values) and not _are_distinct(hashes) else None


def _are_far_apart(table: Table, hashes: Tensor) -> bool:
    """Return whether the rows differ in their continuous values, and in at least two columns each."""
    continuous_hashes = torch.zeros_like(hashes)
    for index, column_hashes in enumerate(_hash_columns(table)):
        continuous_hashes += column_hashes * (index < len(table.values))
        if not _are_distinct(hashes - column_hashes):
            return False
    return _are_distinct(continuous_hashes)


def _hash_columns(table: Table) -> Iterator[Tensor]:
    """Yield int64 [rows] hashes of each continuous column, then of each categorical one."""
    for index, column in enumerate((*table.values, *table.codes)):
        check_time()
        is_float = column.is_floating_point()
        bits = column.double().nan_to_num(torch.inf).view(torch.int64) if is_float else column.long()
        yield mix(mix(bits) + index)


def _are_distinct(hashes: Tensor) -> bool:
    return bool(sorted_rows(hashes).diff().all())
