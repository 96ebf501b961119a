"""Design effects: how far the correlation between rows inflates the evidence for each pair of variables.

The rows are rotated into orthonormal components: the group means, which for dates are rotated again into
frequencies, and the deviations within groups. The covariance of two unrelated columns then has the variance
Σ power_a(c) power_b(c) over the components c. For equal clusters that is Moulton's (1986) 1 + (m - 1) ρa ρb,
and for a time series Bartlett's (1935) 1 + 2 Σ ρa(k) ρb(k).

A pair that is related within the groups needs no correction, and keeps all of its evidence.
"""  # noqa: RUF002

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.counting.moments import chunk_cells, product
from torchtam.data.study import Grouping
from torchtam.data.table import Table
from torchtam.information.source import edge_cost
from torchtam.preprocessing.features import Features, compute_features, sum_by_group

_BAND_WIDTH = 4
"""Frequencies that share one estimate of their power. Wider bands would dilute a seasonal peak."""
_MIN_DESIGN_EFFECT = 1 + 1.25 / _BAND_WIDTH
"""Two related columns of independent rows reach 1 + 1 / _BAND_WIDTH, since their estimates share noise."""
_ROWS_PER_FEATURE = 4
"""With fewer rows, a regression on all other features is too noisy to be used."""
_MAX_FEATURES = 4000
"""With more, that regression would cost more than the search."""
_RIDGE = 1e-3
_SMALL_SAMPLE_NATS = 4.0
"""A margin for columns with a few effective rows. Without it, eight random walks get two false edges."""
_PERIODS = (5, 7, 24, 52)
"""Working weeks, weeks, days in hours, and years in weeks. Quarters and months divide 24."""
_MIN_CYCLES = 4


class DesignEffects(NamedTuple):
    of_pairs: Floats
    """[variables, variables]: the factor on the variance of each pair's covariance."""
    of_targets: Floats
    """[variables]: the factor on what a nonlinear term gains by chance for each target."""


class _Partition(NamedTuple):
    """A grouping in which every group has a row, and each unlabelled row is a group of its own."""

    groups: Tensor
    sizes: Tensor
    is_temporal: bool
    is_periodic: bool = False


def compute_design_effects(table: Table) -> DesignEffects | None:
    """Return the design effects of the variables of `table`, or None if its rows are independent."""
    if not table.study.groupings or len(table.variables) < 2:
        return None
    features, partitions = compute_features(table), _list_partitions(table.study.groupings)
    # A nominal label is the group itself, and takes its evidence from all of the rows.
    labels = {grouping.name for grouping in table.study.groupings}
    is_label = [column.name in labels and column.kind == "categorical" for column in table.columns]
    is_used = ~torch.tensor(is_label, device=table.device)[table.variables][features.variables]
    matrix, variables = features.matrix[is_used], features.variables[is_used]
    if not len(matrix):
        return None
    effects = matrix.new_ones(len(matrix), len(matrix))
    # The search regresses on other columns, and what they leave may be more strongly correlated.
    for version in (matrix, *[_regress_on_others(matrix)] * _can_regress(matrix)):
        for partition in partitions:
            effects = effects.maximum(_compute_effects(version, partition))
    variable_count = len(table.variables)
    of_targets = effects.new_ones(variable_count).scatter_reduce_(
        0, variables, effects.diagonal(), "amin", include_self=False
    )
    effects = _reduce_to_variables(effects, variables, variable_count).fill_diagonal_(1)
    effects = effects.where(effects > _MIN_DESIGN_EFFECT, 1)
    if effects.max() == 1:
        return None
    if _can_regress(matrix):
        is_related = _test_within_groups(Features(matrix, variables), partitions, edge_cost(variable_count))
        effects[_reduce_to_variables(is_related.float(), variables, variable_count) > 0] = 1
    # Rounded, so that the order of summation changes nothing.
    return DesignEffects(*(tensor.double().cpu().numpy().round(2) for tensor in (effects, of_targets)))


def compute_edge_penalties(table: Table, effects: DesignEffects) -> Floats:
    """Return the further nats [variables, variables] that each edge costs.

    To divide an edge's score gain by its design effect is to multiply its penalty, which keeps the score of a
    graph a sum over its families.
    """
    columns = [table.columns[position] for position in table.variables]
    degrees = np.array([1 if c.ordered or not c.levels else len(c.levels) - 1 for c in columns], float)
    penalty = math.log(table.n_rows) / 2 + edge_cost(len(columns)) + _SMALL_SAMPLE_NATS
    return (effects.of_pairs - 1) * (penalty + np.outer(degrees, degrees) - 1)


def discount_rows(table: Table) -> Table:
    """Return `table` with independent rows, whose weights are divided by the largest design effect.

    This serves a model that has no penalty for each pair, such as one with latent confounders.
    """
    if (effects := compute_design_effects(table)) is None:
        return table
    weights = table.study.weights
    weights = (
        torch.ones(table.n_rows, dtype=torch.float64, device=table.device) if weights is None else weights
    )
    return replace(table, study=table.study._replace(weights=weights / effects.of_pairs.max(), groupings=()))


def _list_partitions(groupings: Iterable[Grouping]) -> list[_Partition]:
    """Merged statistics of one group define the same partition, which is listed once."""
    partitions: list[_Partition] = []
    for _, index, is_temporal, _ in groupings:
        check_time()
        is_unlabelled = index < 0
        # Rows without a date have no order, so they form one group.
        singletons = index.max() + (1 if is_temporal else is_unlabelled.cumsum(0))
        _, groups, sizes = index.where(~is_unlabelled, singletons).unique(
            return_inverse=True, return_counts=True
        )
        for period in _PERIODS if is_temporal else ():  # a sharp seasonal peak is one group effect
            if len(sizes) >= _MIN_CYCLES * period:
                partitions.append(_Partition(groups % period, (groups % period).bincount(), False, True))
        if is_temporal or not any(_are_equal(groups, len(sizes), other) for other in partitions):
            partitions.append(_Partition(groups, sizes, is_temporal))
    return partitions


def _are_equal(groups: Tensor, group_count: int, other: _Partition) -> bool:
    return group_count == len(other.sizes) == len((groups * group_count + other.groups).unique())


def _can_regress(matrix: Tensor) -> bool:
    return len(matrix) <= min(matrix.shape[1] / _ROWS_PER_FEATURE, _MAX_FEATURES)


def _standardize(matrix: Tensor) -> Tensor:
    """Return the centred `matrix` [features, rows] with variance 1, or 0 where it is constant."""
    deviations = matrix.square().mean(1, keepdim=True).sqrt()
    return matrix * deviations.reciprocal().where(deviations > 1e-4, 0)


def _regress_on_others(matrix: Tensor) -> Tensor:
    """Return the standardized residual of each feature given all the others."""
    covariance = product(matrix, matrix.T).double() / matrix.shape[1]
    covariance.diagonal().add_(_RIDGE)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    return _standardize(product((precision / precision.diagonal()[:, None]).float(), matrix))


def _compute_effects(matrix: Tensor, partition: _Partition) -> Tensor:
    """Return the design effect [features, features] of each pair under one partition."""
    check_time()
    (groups, sizes, is_temporal, _), row_count = partition, matrix.shape[1]
    components = sum_by_group(matrix, groups, len(sizes)) / sizes.float().sqrt()
    within = (matrix.square().sum(1) - components.square().sum(1)).clamp(min=0)
    effects = within.outer(within) / max(row_count - len(sizes), 1)
    if is_temporal:
        powers = torch.fft.fft(components, norm="ortho").abs().square()
        steps = torch.arange(len(sizes), device=matrix.device)
        bands = (steps.minimum(len(sizes) - steps) - 1).clamp(min=0) // _BAND_WIDTH
    else:
        powers, bands = components.square(), sizes.float().log2().round().long()
    widths = torch.bincount(bands)
    totals = sum_by_group(powers, bands, len(widths))
    return (effects + product(totals / widths.clamp(min=1), totals.T)) / row_count


def _reduce_to_variables(matrix: Tensor, variables: Tensor, variable_count: int) -> Tensor:
    """Return the maximum of the symmetric `matrix` over the features of each pair of variables."""
    for _ in range(2):
        index = variables[:, None].expand_as(matrix)
        matrix = matrix.new_zeros(variable_count, matrix.shape[1]).scatter_reduce_(0, index, matrix, "amax").T
    return matrix.maximum(matrix.T)


def _test_within_groups(features: Features, partitions: list[_Partition], penalty: float) -> Tensor:
    """Return which pairs of features covary within the groups, both alone and given all other features."""
    matrix, clusterings = features.matrix, []
    row_count = matrix.shape[1]
    for groups, sizes, is_temporal, is_periodic in partitions:
        # Single observations of a series are compared with their neighbour, which removes all slow variation.
        blocks = groups // (2 if is_temporal and 2 * len(sizes) > row_count else 1)
        block_sizes = torch.bincount(blocks)
        matrix = matrix - (sum_by_group(matrix, blocks, len(block_sizes)) / block_sizes)[:, blocks]
        if not is_periodic:
            clusterings.append(blocks // math.isqrt(len(block_sizes)) if is_temporal else groups)
    matrix, threshold = _standardize(matrix), 2 * penalty + math.log(row_count)
    versions = matrix, _regress_on_others(matrix)
    is_related = features.variables[:, None] < features.variables
    for version in versions:
        is_related &= product(version, version.T).square() > threshold * row_count
    for pairs in is_related.nonzero().split(max(chunk_cells(matrix.device) // row_count, 1)):
        check_time()
        for version, clusters in ((version, clusters) for version in versions for clusters in clusterings):
            products = version[pairs[:, 0]] * version[pairs[:, 1]]
            # A cluster-robust variance, since the deviations within a group may be correlated too.
            sums = sum_by_group(products - products.mean(1, keepdim=True), clusters, int(clusters.max()) + 1)
            is_related[*pairs.T] &= products.sum(1).square() > threshold * sums.square().sum(1)
    return is_related
