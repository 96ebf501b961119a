"""Detection of the columns that group the rows, whatever their names.

A column groups the rows if it has many recurring values, and another column's mean jumps from each value to
the next. A site number passes that test and an age does not, since means vary smoothly with age. The
statistic is the mean square successive difference of the group means (von Neumann 1941).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.data.canonical import mix
from torchtam.data.kinds import MANY_LABELS, UNDECIDED
from torchtam.data.study import Grouping
from torchtam.data.table import Column, Table
from torchtam.information.tails import chi_square_log_tail
from torchtam.preprocessing.features import compute_features, sum_by_group
from torchtam.preprocessing.sentinels import find_recurring_extremes

MIN_GROUP_COUNT = 16
"""Effective groups, n² / Σ size². A column with fewer is a variable that the graph can condition on."""
_MIN_ROWS_PER_LEVEL = 10
"""With fewer, or with more than `MANY_LABELS` levels, integer labels are no node of the graph."""
_MAX_REFERENCE_COLUMNS = 32
"""The other columns that each candidate is tested against, so that the cost is linear in the width."""
_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ROOT = 5000, 50
"""A sample of 50 √n rows holds over 1,000 pairs from the same group, however small the groups are."""
_LOG_SIGNIFICANCE = math.log(1e-5)
_MIN_VARIANCE_RATIO = 3.0
"""Of successive differences to their sampling variance. Below it the design effect is under 4/3."""
_MIN_NESTED_FRACTION = 0.9
"""Of the rows. A finer grouping may be a subject's own measurement, on which a few subjects tie."""
_MIN_ROUGHNESS = 0.5
"""Of the variance between groups, the fraction that shows between neighbours: 1 for labels, 0 for a trend."""


def detect_groupings(table: Table) -> Table:
    """Return `table` with its groupings in `study`, and with integer group labels typed as labels.

    On entry `study.groupings` holds the candidates among the ignored columns. Dates always stay.
    """
    groupings = [grouping for grouping in table.study.groupings if grouping.is_temporal]
    candidates = [
        grouping
        for grouping in (*table.study.groupings, *_list_candidates(table))
        if not grouping.is_temporal and _has_many_groups(grouping.index)
    ]
    if candidates and table.variables:
        reference, rows = _sample_reference(table)
        features, reference_names = compute_features(reference), reference.names
        owners = torch.tensor(reference.variables, device=table.device)[features.variables]
        clusterings: list[Tensor] = []
        for grouping in sorted(candidates, key=lambda candidate: -int(candidate.index.max())):
            check_time()
            own = reference_names.index(grouping.name) if grouping.name in reference_names else -1
            is_grouping = _test_grouping(
                *_average_nested_groups(features.matrix[owners != own], grouping.index[rows], clusterings)
            )
            if is_grouping:
                groupings.append(grouping)
                clusterings.append(grouping.index[rows])
    table = replace(table, study=table.study._replace(groupings=tuple(groupings)))
    names, variable_count = {grouping.name for grouping in groupings}, len(table.variables)
    for position in (position for position, name in enumerate(table.names) if name in names):
        table = _convert_to_labels(table, position)
    if len(table.variables) == variable_count:
        return table
    # Labels that are now ignored must not be evidence for other groupings, as `transform` will not see them.
    ignored = {column.name for column in table.columns if column.kind == "ignored"}
    remaining = tuple(grouping for grouping in groupings if grouping.name in ignored)
    return detect_groupings(replace(table, study=table.study._replace(groupings=remaining)))


def _list_candidates(table: Table) -> Iterator[Grouping]:
    """Yield the partition by each variable that may have enough recurring values."""
    for codes, position in zip(table.codes, table.positions("categorical"), strict=True):
        column = table.columns[position]
        if len(column.levels) >= MIN_GROUP_COUNT and (not column.ordered or column.reason == "amounts"):
            yield Grouping(column.name, codes.long().masked_fill(codes == len(column.levels), -1))
    recurs = find_recurring_extremes(table.values)[1].all(0).tolist()
    for values, position, is_recurring in zip(
        table.values, table.positions("continuous"), recurs, strict=True
    ):
        check_time()
        if is_recurring or _holds_integers(table.columns[position]):
            index = values.nan_to_num(torch.inf).unique(return_inverse=True)[1]
            yield Grouping(table.columns[position].name, index.masked_fill_(values.isnan(), -1))


def _holds_integers(column: Column) -> bool:
    return column.reason == "whole numbers with many values"


def _has_many_groups(index: Tensor) -> bool:
    sizes = torch.bincount(index[index >= 0]).double()
    row_count, squared_sizes = float(sizes.sum()), float(sizes @ sizes)
    return row_count**2 >= MIN_GROUP_COUNT * squared_sizes and squared_sizes >= 2 * row_count > 0


def _sample_reference(table: Table) -> tuple[Table, Tensor]:
    """Return some columns of some rows, and the indices of those rows. Neither depends on their order."""
    varying = [position for position in table.variables if table.columns[position].reason != "constant"]
    by_name = sorted(varying or table.variables, key=lambda position: str(table.columns[position].name))
    reference = table.select(by_name[:: -(-len(by_name) // _MAX_REFERENCE_COLUMNS)])
    rows = torch.arange(table.n_rows, device=table.device)
    stride = table.n_rows // max(_MIN_SAMPLE_ROWS, _SAMPLE_ROWS_PER_ROOT * math.isqrt(table.n_rows))
    if stride > 1:
        hashes = torch.zeros_like(rows)
        for column in (*reference.codes, *reference.values, *(g.index for g in table.study.groupings)):
            check_time()
            hashes = mix(hashes + column.double().nan_to_num(torch.inf).view(torch.int64))
        rows = hashes.argsort()[::stride]
    return reference.subsample(rows), rows


def _average_nested_groups(matrix: Tensor, index: Tensor, clusterings: list[Tensor]) -> tuple[Tensor, Tensor]:
    """Return `matrix` [features, rows] and `index` with one row for each cluster, if `index` merges clusters.

    In a panel, means jump from one age to the next only because each age has few subjects.
    """
    for clusters in clusterings:
        _, clusters, sizes = clusters.unique(return_inverse=True, return_counts=True)
        merged = index.new_zeros(len(sizes)).scatter_reduce_(0, clusters, index, "amax", include_self=False)
        if (merged[clusters] == index).float().mean() > _MIN_NESTED_FRACTION and len(merged.unique()) < len(
            sizes
        ):
            return sum_by_group(matrix, clusters, len(sizes)) / sizes, merged
    return matrix, index


def _test_grouping(matrix: Tensor, index: Tensor) -> bool:
    """Return whether some feature jumps between groups, and jumps are most of the groups' effect."""
    is_labelled = index >= 0
    _, index, sizes = index[is_labelled].unique(return_inverse=True, return_counts=True)
    matrix = matrix if is_labelled.all() else matrix[:, is_labelled]
    row_count, group_count, sizes = len(index), len(sizes), sizes.double()
    if not 2 < group_count < row_count:
        return False
    sums = sum_by_group(matrix, index, group_count).double()
    means = sums / sizes
    explained = (sums * means).sum(1)
    within = ((matrix.square().sum(1) - explained) / (row_count - group_count)).clamp(min=1e-3)
    between = (explained - sums.sum(1).square() / row_count - (group_count - 1) * within) / row_count
    precisions = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    ratios = means.diff(dim=1).square() @ precisions / (group_count - 1) / within
    rough = (ratios - 1) * within / (2 * precisions.mean())
    # Successive differences overlap, and those of a rare indicator have heavy tails: both cost precision.
    squares = matrix.square()
    tail_weights = (squares.square().mean(1) / squares.mean(1).square() / 3).nan_to_num(1).clamp(min=1)
    degrees = 1 / (1.5 / (group_count - 1) + 1 / (row_count - group_count)) / tail_weights.double()
    is_significant = chi_square_log_tail(degrees * ratios, degrees) < _LOG_SIGNIFICANCE
    is_rough = is_significant & (ratios > _MIN_VARIANCE_RATIO) & (rough > _MIN_ROUGHNESS * between)
    return bool(is_rough.any() and rough.sum() > _MIN_ROUGHNESS * between.sum())


def _convert_to_labels(table: Table, position: int) -> Table:
    """Return `table` with the integers at `position` as nominal labels, or ignored if there are too many.

    Sparse integers stay as they are, since they may be a statistic of the group, such as its population.
    """
    column = table.columns[position]
    if column.reason in UNDECIDED:
        columns = (replace(c, reason="group labels") if c is column else c for c in table.columns)
        return replace(table, columns=tuple(columns))
    if not _holds_integers(column):
        return table
    values = table.select([position]).values[0]
    distinct, codes = values.nan_to_num(torch.inf).unique(return_inverse=True)
    levels = tuple(map(int, distinct[distinct.isfinite()].tolist()))
    if levels[-1] - levels[0] >= 2 * len(levels):
        return table
    table = table.ignore_columns({position}, "identifiers")
    if len(levels) > min(MANY_LABELS, table.n_rows // _MIN_ROWS_PER_LEVEL):
        return table
    row = sum(other < position for other in table.positions("categorical"))
    labels = replace(column, kind="categorical", reason="group labels", levels=levels)
    return replace(
        table,
        columns=(*table.columns[:position], labels, *table.columns[position + 1 :]),
        codes=torch.cat([table.codes[:row], codes[None].to(table.codes), table.codes[row:]]),
    )
