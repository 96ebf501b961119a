"""From a table and an adjustment set to an estimate: rows, fixed effects, imputation and pooling."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.data.study import Grouping
from torchtam.data.table import Table
from torchtam.effects.designs import Sample
from torchtam.effects.estimand import Estimand, read_column
from torchtam.effects.estimator import estimate_effect
from torchtam.effects.fixed_effects import sum_by_group
from torchtam.effects.groups import build_time_factors, index_labels, separate_unlabelled
from torchtam.effects.missing_values import impute_tables, read_regressor, select_auxiliaries
from torchtam.effects.screening import discretize_column
from torchtam.effects.variance import Estimate, pool_estimates

_MIN_ROWS = 10
_MIN_MINORITY_ROWS = 3
"""Rows apart from those with the commonest treatment. Fewer show nothing of their noise."""
_MAX_ONE_HOT_LEVELS = 32
_MAX_IMPUTED_WEAK_COVARIATES = 24
"""The cost of imputation is quadratic in the number of covariates."""
_MAX_IGNORED_BIAS = 0.25
"""In standard errors. It costs a 95% interval under one point of coverage."""


class AdjustmentPlan(NamedTuple):
    """What an estimate allows for. Columns are positions in the table, and none of them is ignored."""

    covariates: Sequence[int]
    weak_covariates: Sequence[int]
    absorbed: Sequence[Grouping]
    """The groupings to adjust for."""
    clusters: Sequence[Grouping]
    """The groupings within which errors may be correlated."""


def estimate_adjusted_effect(table: Table, estimand: Estimand, plan: AdjustmentPlan, seed: int) -> Estimate:
    """Estimate `estimand` from the rows of `table` in which nothing but the treatment was intervened on."""
    rows = _select_rows(table, estimand)
    table = table if isinstance(rows, slice) else table.subsample(rows)
    treatment, outcome = estimand.encode_treatment(table), estimand.encode_outcome(table)
    _check_treatments(treatment[~treatment.isnan() & ~outcome.isnan()])
    weights = torch.ones_like(outcome) if table.study.weights is None else table.study.weights.double()
    clusters = [each._replace(index=separate_unlabelled(each.index[rows])) for each in plan.clusters]

    factors, group_covariates = [], []
    for grouping in plan.absorbed:
        index = grouping.index[rows]
        if grouping.is_temporal:
            factors += build_time_factors(index, treatment, outcome)
            group_covariates.append(_fill_with_mean(index.double().where(index >= 0, torch.nan)))
        else:
            factors.append(separate_unlabelled(index))
    absorbed_names = {grouping.name for grouping in plan.absorbed}
    covariates, weak_covariates = list[int](), list[int]()
    for position in (*plan.covariates, *plan.weak_covariates):
        column = table.columns[position]
        is_numeric = column.ordered or not column.levels
        if column.name in absorbed_names:  # its value may still modify the effect
            group_covariates += [_fill_with_mean(read_column(table, position))] * is_numeric
        elif not is_numeric and len(column.levels) > _MAX_ONE_HOT_LEVELS:
            factors.append(separate_unlabelled(index_labels(read_column(table, position))))
        else:
            (covariates if position in plan.covariates else weak_covariates).append(position)

    used = {estimand.treatment, estimand.outcome, *plan.covariates, *plan.weak_covariates}
    grouping_names = {grouping.name for grouping in plan.clusters}
    candidates = [p for p in sorted(set(table.variables) - used) if table.names[p] not in grouping_names]
    auxiliaries = select_auxiliaries(table, [estimand.outcome, estimand.treatment, *covariates], candidates)
    imputed = [*covariates, *_select_imputed(table, weak_covariates, treatment, outcome)]
    group_indices = factors or [each.index for each in clusters if not each.is_temporal][:1]

    def estimate_completed(completed: Table) -> Estimate:
        def read_columns(positions: Sequence[int]) -> list[Tensor]:
            sources = ((completed if p in imputed or p in auxiliaries else table, p) for p in positions)
            return [_fill_with_mean(read_regressor(*source)) for source in sources]

        # Imputed outcomes would only add noise (von Hippel 2007), so the estimator gets the observed ones.
        sample = Sample(
            estimand.encode_treatment(completed),
            outcome,
            weights,
            [*read_columns(covariates), *group_covariates],
            read_columns(weak_covariates),
            read_columns(auxiliaries),
            factors,
            clusters,
        )
        return estimate_effect(sample, estimand.between)

    completions = impute_tables(table, estimand, imputed, auxiliaries, group_indices, seed)
    return pool_estimates([estimate_completed(completed) for completed in completions])


def _select_rows(table: Table, estimand: Estimand) -> Tensor | slice:
    if table.study.was_set is None:
        return slice(None)
    others = {column.experiment for p, column in enumerate(table.columns) if p != estimand.treatment}
    return (~table.study.was_set[list(others)].any(0)).nonzero()[:, 0]


def _select_imputed(table: Table, positions: list[int], treatment: Tensor, outcome: Tensor) -> list[int]:
    """Return the weak covariates at `positions` that enter the imputation model.

    The others get mean imputation, which is far cheaper. They are those that confound least, and all the
    incomplete ones if the confounding in their missing values is negligible.
    """
    if not table.has_holes:
        return positions
    ends = [end - end.nanmean() for end in (treatment, outcome)]
    ends = [end.nan_to_num(0) / end.square().nanmean().sqrt() for end in ends]
    biases, missing_fractions = {}, {}
    for position in positions:
        bins = discretize_column(read_regressor(table, position)) + 1
        counts, *sums = (sum_by_group(values, bins)[1:] for values in (torch.ones_like(outcome), *ends))
        covariance = float(((sums[0] * sums[1] / counts).nansum() / counts.sum()).nan_to_num(0))
        biases[position] = abs(covariance) * math.sqrt(table.n_rows)  # in standard errors
        missing_fractions[position] = 1 - float(counts.sum()) / table.n_rows
    if sum(biases[position] * missing_fractions[position] for position in positions) < _MAX_IGNORED_BIAS:
        positions = [position for position in positions if not missing_fractions[position]]
    return sorted(sorted(positions, key=biases.__getitem__)[-_MAX_IMPUTED_WEAK_COVARIATES:])


def _fill_with_mean(cells: Tensor) -> Tensor:
    return cells.where(~cells.isnan(), cells.nanmean().nan_to_num(0)) if cells.is_floating_point() else cells


def _check_treatments(treatments: Tensor) -> None:
    commonest = max(treatments.unique(return_counts=True)[1].tolist(), default=0)
    if len(treatments) < _MIN_ROWS or len(treatments) - commonest < _MIN_MINORITY_ROWS:
        raise ValueError(
            f"too few rows to compare: {len(treatments):,} hold the treatment and the outcome,"
            f" and {commonest:,} of those have the same treatment"
        )
