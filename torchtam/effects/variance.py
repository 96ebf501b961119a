"""The sampling distribution of an estimate that is a weighted sum of the outcomes.

The variance is a sandwich estimate. It is robust to clusters, in two ways at once (Cameron, Gelbach and
Miller 2011), and to serial correlation. Where the outcome is rare or skewed, the variance depends on the
effect, and the interval is a score interval (Wilson 1927) for each arm, combined as by Newcombe (1998).
"""

import math
from collections.abc import Sequence
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np
import torch
from scipy import fft, special
from torch import Tensor

from torchtam.data.study import Grouping
from torchtam.effects.fixed_effects import renumber_groups, sum_by_group
from torchtam.effects.ridge import Ridge

_MIN_FREQUENCIES = 3
_SHORT_SERIES_FREQUENCIES = 16
_MIN_SPECTRUM = 0.75
"""Of the frequencies that are used, relative to frequency 0."""
_AUTOCORRELATION_LAGS = (1, 2, 4, 8, 16)
"""A persistent component under white noise shows only at long lags."""
_MIN_LAG_Z_SCORE = 3


class Estimate(NamedTuple):
    """An effect and its sampling distribution."""

    value: float
    variance: float
    degrees_of_freedom: float
    arm_fractions: tuple[float, ...]
    """The fractions of `variance` from the rows with positive and with negative outcome weights."""
    variance_slopes: tuple[float, ...]
    """For each arm, the derivative of its variance with respect to its contribution to the effect."""
    row_count: int = 0
    unmatched: float = 0.0
    """The fraction of the rows at whose propensity the treatment hardly varies."""

    def compute_interval(self, level: float) -> tuple[float, float]:
        """Return the confidence interval whose coverage is `level`."""
        normal = special.ndtri((1 + level) / 2)
        student = special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)
        fractions = np.array([*self.arm_fractions, max(1 - sum(self.arm_fractions), 0)])
        shifts = normal**2 / 2 * np.array([*self.variance_slopes, 0])
        margins = np.sqrt(student**2 * self.variance * fractions + shifts**2)
        return self.value - math.hypot(*(margins - shifts)), self.value + math.hypot(*(margins + shifts))


class Influence(NamedTuple):
    """Row i adds `outcome_weights[i] * model.residuals[i] + remainder[i]` to the error of an estimate."""

    model: Ridge
    outcome_weights: Tensor
    remainder: Tensor
    squared_bias: float


def summarize_influence(
    value: float, influence: Influence, outcome: Tensor, groupings: Sequence[Grouping]
) -> Estimate:
    """Return the `Estimate` at `value`. `outcome` [rows] is NaN where it is not observed."""
    model, weights = influence.model, influence.outcome_weights
    residuals = model.compute_corrected_residuals()
    squares = (weights * residuals + influence.remainder) ** 2
    is_observed = ~outcome.isnan() & (model.design.weights > 0)
    low, high = outcome[is_observed].aminmax()
    if ((outcome == low) | (outcome == high))[is_observed].all():
        # The score interval already allows for few events, so only the weights limit the degrees of freedom.
        skews, degrees_of_freedom = (
            (low + high - 2 * outcome).where(is_observed, 0),
            _count_effective(weights**2),
        )
    else:
        skews = (model.residuals**3).sum() / (model.residuals**2).sum()
        degrees_of_freedom = 3 * _count_effective(squares)  # Satterthwaite (1946); 3 is the normal kurtosis
    row_variance = total = float(squares.sum())
    if groupings:
        total, cluster_degrees = _estimate_multiway_variance(influence, groupings)
        total, degrees_of_freedom = max(total, row_variance), min(degrees_of_freedom, cluster_degrees)
    design_effect = total / row_variance if row_variance else 1.0
    total += influence.squared_bias
    arms = weights > 0, weights < 0
    fractions = (design_effect * squares[arm].sum() / total for arm in arms)
    slopes = (design_effect * (weights**3 * skews)[arm].sum() / (weights[arm] ** 2).sum() for arm in arms)
    arm_fractions, variance_slopes = (tuple(float(x.nan_to_num(0)) for x in xs) for xs in (fractions, slopes))
    return Estimate(value, total, max(degrees_of_freedom, 1), arm_fractions, variance_slopes)


def pool_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Combine the estimates of several imputed tables by Rubin's rules (Barnard and Rubin 1999)."""
    if len(estimates) == 1:
        return estimates[0]
    values, variances, degrees, fractions, slopes, row_counts, unmatched = zip(*estimates, strict=True)
    within, between = fmean(variances), (1 + 1 / len(values)) * variance(values)
    observed_fraction = within / (within + between) if within else 1.0
    reciprocal = (1 - observed_fraction) ** 2 / (len(values) - 1) + 1 / (observed_fraction * fmean(degrees))
    return Estimate(
        fmean(values),
        within + between,
        max(1 / reciprocal, 1),
        tuple((observed_fraction * np.mean(fractions, 0)).tolist()),
        tuple(np.mean(slopes, 0).tolist()),
        round(fmean(row_counts)),
        fmean(unmatched),
    )


def _estimate_multiway_variance(influence: Influence, groupings: Sequence[Grouping]) -> tuple[float, float]:
    """Return the variance and degrees of freedom under the two groupings that matter most."""
    variances, degrees = zip(*(_estimate_variance(influence, each) for each in groupings), strict=True)
    first = groupings[variances.index(largest := max(variances))]
    excess = 0.0
    for other, other_variance in zip(groupings, variances, strict=True):
        if other is not first:
            cells = renumber_groups(first.index * len(other.index) + other.index)
            excess = max(excess, other_variance - _estimate_variance(influence, Grouping(None, cells))[0])
    return largest + excess, min(degrees)


def _estimate_variance(influence: Influence, grouping: Grouping) -> tuple[float, float]:
    """Return the variance and degrees of freedom under one grouping, after Bell and McCaffrey (2002)."""
    model, weights, index = influence.model, influence.outcome_weights, grouping.index
    retained = 1 - model.compute_cluster_leverage(weights, index)
    scores = sum_by_group(weights * model.residuals, index) / retained.sqrt()
    scores += sum_by_group(influence.remainder, index)
    correlation = _estimate_intraclass_correlation(model, index)
    expected = (1 - correlation) * sum_by_group(weights**2, index)
    expected += correlation * sum_by_group(weights, index) ** 2
    degrees_of_freedom = float((expected.sum() ** 2 / (expected**2 / retained).sum()).nan_to_num(1))
    if not grouping.is_temporal or len(scores) <= _MIN_FREQUENCIES:
        return float(scores @ scores), degrees_of_freedom
    long_run_variance, frequency_count = _estimate_long_run_variance(scores.cpu().numpy())
    return long_run_variance, min(degrees_of_freedom, frequency_count)


def _estimate_long_run_variance(scores: np.ndarray) -> tuple[float, int]:
    """Return the variance of the sum of a series, from its lowest cosine frequencies, and their number.

    That number follows Lazarus, Lewis, Stock and Watson (2018), and is lower for a persistent series. The
    estimate is corrected for the slope of an autoregression's spectrum over those frequencies.
    """
    length, power = len(scores), float(scores @ scores) or 1.0
    correlations = {lag: float(scores[lag:] @ scores[:-lag]) / power for lag in _AUTOCORRELATION_LAGS}
    significant = [
        r ** (1 / lag) for lag, r in correlations.items() if r > _MIN_LAG_Z_SCORE / math.sqrt(length)
    ]
    persistence = max(correlations[1], *significant, 0)
    # The sample autocorrelation is biased towards 0 (Kendall 1954).
    persistence = min(persistence + (1 + 3 * persistence) / length, 1 - 1 / length)
    frequencies = np.pi * np.arange(1, length) / length
    spectrum = 1 / (1 + 4 * persistence * (np.sin(frequencies / 2) / (1 - persistence)) ** 2)
    count = min(
        max(int(0.4 * length ** (2 / 3)), _SHORT_SERIES_FREQUENCIES), int((spectrum > _MIN_SPECTRUM).sum())
    )
    count = max(count, _MIN_FREQUENCIES)
    coefficients = fft.dct(scores, norm="ortho")[1 : count + 1]
    return length * float(np.mean(coefficients**2) / spectrum[:count].mean()), count


def _estimate_intraclass_correlation(model: Ridge, index: Tensor) -> Tensor:
    sizes, squared_error = (
        sum_by_group((model.design.weights > 0).double(), index),
        model.residuals.square().sum(),
    )
    covariance = (sum_by_group(model.residuals, index).square().sum() - squared_error) / (sizes @ (sizes - 1))
    return torch.nan_to_num(covariance * sizes.sum() / squared_error, 0, 0, 0).clamp(0, 1)


def _count_effective(sizes: Tensor) -> float:
    """Return the number of equal terms whose sum would be as concentrated as that of `sizes`."""
    return 1 / float((sizes / sizes.sum()).nan_to_num(1).square().sum())
