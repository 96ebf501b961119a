"""Penalized likelihoods of a contingency table, with and without the order of one column's levels.

A gain is a log likelihood ratio against independence, in nats. The ordinal model is the ordered probit
(McCullagh 1980), with thresholds from the marginal distribution and coefficients by the method of moments.
"""

import math

import numpy as np
import torch

from torchtam.arrays import Floats
from torchtam.counting.basis import normal_quantile

_TINY = 1e-12
_MIN_RESIDUAL_VARIANCE = 0.05
_MIN_LIKELIHOOD_RATIO = 1e-3
"""Of one row, so that outliers do not dominate a gain."""


def compare_pair_models(counts: Floats, is_neighbor_numeric: np.ndarray) -> Floats:
    """Return [ordinal and nominal, tables]: the best penalized gain of each reading of a column.

    `counts` is [tables, levels of a neighbor, levels of the column], padded with zeros.
    """
    neighbor_df, column_df = (np.maximum(counts.any(axis).sum(1) - 1, 0) for axis in (2, 1))
    sizes, row_counts = counts.sum(2, keepdims=True), counts.sum((1, 2))
    saturated = _sum_log_ratios(counts, counts / np.maximum(sizes, 1))
    ordinal = [
        _penalize_gains(_compute_probit_gains(counts, _estimate_shifts(counts)), neighbor_df, row_counts)
    ]
    nominal = [_penalize_gains(saturated, neighbor_df * column_df, row_counts)]

    # The column as the predictor: a free shift for each level, or a polynomial of degree ln(levels).
    transposed = counts.transpose(0, 2, 1)
    shifts, level_sizes = _estimate_shifts(transposed), transposed.sum(2, keepdims=True)
    nominal.append(
        _penalize_gains(_compute_probit_gains(transposed, shifts), column_df, row_counts)
        * is_neighbor_numeric
    )
    scores = _compute_normal_scores(counts)[1].transpose(0, 2, 1)
    degrees = np.log(column_df + 1).astype(int).clip(1)
    powers = np.arange(degrees.max() + 1)
    smooth = _project(shifts, np.tanh(scores / 3) ** powers * (powers <= degrees[:, None, None]), level_sizes)
    ordinal.append(
        _penalize_gains(_compute_probit_gains(transposed, smooth), degrees, row_counts) * is_neighbor_numeric
    )
    return np.array([np.max(ordinal, 0), np.max(nominal, 0)])


def compute_regression_gains(counts: Floats) -> Floats:
    """Return [tables]: the penalized gain of an ordered probit that is additive in two predictors.

    `counts` is [tables, levels of one predictor, levels of the other, levels of the column], zero-padded.
    """
    table_count, first_count, second_count, level_count = counts.shape
    strata = counts.reshape(table_count, -1, level_count)
    indicators = np.c_[
        np.eye(first_count).repeat(second_count, 0), np.tile(np.eye(second_count), (first_count, 1))
    ]
    shifts = _project(_estimate_shifts(strata), indicators[None], strata.sum(2, keepdims=True))
    df = counts.any((1, 3)).sum(1) + counts.any((2, 3)).sum(1) - 2
    return _penalize_gains(_compute_probit_gains(strata, shifts), df.clip(0), strata.sum((1, 2)))


def _penalize_gains(gains: Floats, df: np.ndarray, row_counts: Floats) -> Floats:
    """Return log Bayes factors for `df` coefficients under the best g-prior (Liang and others 2008)."""
    # With few rows per coefficient, the likelihood ratio's mean under independence exceeds its asymptote.
    df = df * (1 + np.minimum(2 * df / row_counts.clip(1), 0.4))
    ratio = np.maximum(2 * gains / np.maximum(df, 1), 1)
    return df / 2 * (ratio - 1 - np.log(ratio))


def _compute_normal_scores(counts: Floats) -> tuple[Floats, Floats]:
    """Return the thresholds and the mean normal score of each level of the last axis, [tables, 1, ...]."""
    totals = counts.sum(1, keepdims=True)
    row_counts = np.maximum(totals.sum(2, keepdims=True), 1)
    thresholds = normal_quantile(np.cumulative_sum(totals, axis=2, include_initial=True) / row_counts)
    densities = np.exp(-(thresholds**2) / 2) / math.sqrt(2 * math.pi)
    return thresholds, -np.diff(densities) / np.maximum(totals / row_counts, _TINY)


def _estimate_shifts(counts: Floats) -> Floats:
    """Return [tables, strata, 1]: the mean of the latent normal variable in each stratum."""
    scores, sizes = _compute_normal_scores(counts)[1], counts.sum(2, keepdims=True)
    variances = (counts * scores**2).sum((1, 2), keepdims=True) / sizes.sum(1, keepdims=True).clip(1)
    return (counts * scores).sum(2, keepdims=True) / sizes.clip(1) / variances.clip(_TINY)


def _project(shifts: Floats, features: Floats, sizes: Floats) -> Floats:
    """Return the fit of `shifts` on `features` [tables, strata, features] by weighted least squares."""
    weighted = (features * sizes).transpose(0, 2, 1)
    return features @ np.linalg.solve(
        weighted @ features + 1e-6 * np.eye(features.shape[2]), weighted @ shifts
    )


def _compute_probit_gains(counts: Floats, shifts: Floats) -> Floats:
    thresholds, sizes = _compute_normal_scores(counts)[0], counts.sum(2, keepdims=True)
    explained = (sizes * shifts**2).sum(1, keepdims=True) / sizes.sum(1, keepdims=True).clip(1)
    deviations = np.sqrt(np.maximum(1 - explained, _MIN_RESIDUAL_VARIANCE))
    cumulative = torch.special.ndtr(torch.from_numpy((thresholds - shifts) / deviations)).numpy()
    return _sum_log_ratios(counts, np.diff(cumulative))


def _sum_log_ratios(counts: Floats, probabilities: Floats) -> Floats:
    totals = counts.sum(1, keepdims=True)
    marginal = np.maximum(totals / totals.sum(2, keepdims=True).clip(1), _TINY)
    return (counts * np.log(np.maximum(probabilities / marginal, _MIN_LIKELIHOOD_RATIO))).sum((1, 2))
