"""The effect of a treatment on the mean of an outcome, adjusted for covariates and fixed effects.

An outcome model regresses the outcome on a basis expansion of the treatment and the covariates, and its
effect is averaged over the rows. A targeting step corrects what that model shrank or missed: it regresses
the residuals on a basis expansion of the treatment and the propensity. That makes the estimate doubly robust
(Bang and Robins 2005; van der Laan and Rubin 2006): its bias is a product of the two errors.

The propensity is also a regressor of the outcome model (Hahn, Murray and Carvalho 2020).

Where auxiliary columns say something about missing outcomes, those are first predicted in the same two steps,
with the propensity to be missing. Every step is linear in the outcome, which gives each row's influence.
"""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.effects.basis import LOGARITHM_INDEX
from torchtam.effects.designs import TREATMENT, DesignBuilder, Sample
from torchtam.effects.ridge import Design, Ridge, evaluate_terms
from torchtam.effects.variance import Estimate, Influence, summarize_influence

_TARGETING_PENALTY = 1.0
"""In rows. It is light and does not grow with the table, so the targeting step trades variance for bias."""
_STEP = 0.05
"""In standard deviations, to either side of a treatment: the span of its slope."""
_MIN_STEP_FRACTION = 1e-5
_NEIGHBOURHOOD = 0.5
"""In standard deviations: the treatments that stand for one value, in judging overlap."""
_MIN_VARIANCE_FRACTION = 0.15
"""The treatment hardly varies where it keeps less than this fraction of its variance."""
_MIN_LOGARITHM_Z_SCORE = 2.6
_NEWTON_STEPS = 4
_MIN_BERNOULLI_VARIANCE = 1e-3
_PROPENSITY_RESOLUTION = 2**-20 / torch.pi
"""In standard deviations of the target. Rounding to it restores the ties that floating-point sums break."""


class _Move(NamedTuple):
    """Each row's treatment [rows] before and after, and what to divide the change in the outcome by."""

    before: Tensor
    after: Tensor
    spans: Tensor


def estimate_effect(sample: Sample, between: tuple[float, float] | None) -> Estimate:
    """Estimate the effect of moving every row's treatment `between` two values, or else the average slope."""
    is_compared = ~sample.treatment.isnan()
    is_observed = is_compared & ~sample.outcome.isnan()
    imputes_outcomes = bool(sample.auxiliaries) and bool((is_compared & ~is_observed).any())
    is_fitted = is_compared if imputes_outcomes else is_observed
    arms = [_mark_neighbours(end, sample.treatment, is_fitted) for end in between or ()] or [sample.treatment]
    covariate_count, propensities = len(sample.covariates) + len(sample.weak_covariates), []
    if covariate_count or sample.factors:
        # Two levels have a propensity each if some rows are in neither, or lack the outcome.
        is_binary = len(sample.treatment[is_fitted].unique()) == 2
        targets = arms if is_binary and not is_fitted.all() else [sample.treatment]
        design = DesignBuilder(sample, torch.ones_like(is_fitted)).build_propensity_design()
        propensities = [_fit_propensity(design, target, is_index=covariate_count > 1) for target in targets]
    imputation = _OutcomeImputation(sample, propensities) if imputes_outcomes else None
    outcome = imputation.outcome if imputation else sample.outcome

    # The logarithm of a skewed treatment makes the slope at small values noisy, so it has to be significant.
    for resolves_tails in (True, False):
        designs = DesignBuilder(sample, is_fitted, resolves_tails=resolves_tails)
        indices = propensities if covariate_count > 1 else ()
        model = Ridge(designs.build_outcome_design(sample.covariates, indices), outcome)
        if between is not None or not resolves_tails or _is_logarithm_significant(model):
            break
    targeting = Ridge(designs.build_targeting_design(propensities), model.residuals, _TARGETING_PENALTY)
    fractions = sample.weights / sample.weights.sum()
    move = _move_treatment(sample.treatment, between, resolves_tails=resolves_tails)
    effects, contrast = _compute_contrast(model, fractions, move)
    balancing = targeting.compute_outcome_weights(_compute_contrast(targeting, fractions, move)[1])
    imbalance = contrast - model.design.sum_rows(balancing)
    influence = Influence(
        model,
        balancing + model.compute_outcome_weights(imbalance),
        fractions * (effects - fractions @ effects),
        model.compute_squared_bias(imbalance),
    )
    influence = imputation.add_influence(influence) if imputation else influence
    value = float(fractions @ effects + balancing @ model.residuals)
    return summarize_influence(value, influence, sample.outcome, sample.groupings)._replace(
        row_count=int(is_fitted.sum()), unmatched=_measure_unmatched(arms, propensities, fractions)
    )


class _OutcomeImputation:
    """`outcome` holds a doubly robust prediction in place of each missing outcome."""

    def __init__(self, sample: Sample, propensities: Sequence[Tensor]) -> None:
        is_compared, self._is_missing = ~sample.treatment.isnan(), sample.outcome.isnan()
        predictors, is_observed = [*sample.covariates, *sample.auxiliaries], is_compared & ~self._is_missing
        design = DesignBuilder(sample, is_compared, resolves_tails=False).build_outcome_design(predictors)
        response = _fit_propensity(design, is_observed.double(), is_index=True)
        designs = DesignBuilder(sample, is_observed)
        self._model = Ridge(designs.build_outcome_design(predictors), sample.outcome)
        design = designs.build_targeting_design([*propensities, response])
        self._targeting = Ridge(design, self._model.residuals, _TARGETING_PENALTY)
        predictions = self._model.predictions + self._targeting.predictions
        self.outcome = predictions.where(self._is_missing, sample.outcome)

    def add_influence(self, influence: Influence) -> Influence:
        """Return `influence` with what each observed outcome contributes through the predictions."""
        missing_weights = influence.outcome_weights * self._is_missing
        balancing = self._targeting.compute_prediction_weights(missing_weights)
        weights = balancing + self._model.compute_prediction_weights(missing_weights - balancing)
        imbalance = self._model.design.sum_rows(missing_weights - balancing)
        return influence._replace(
            remainder=influence.remainder + weights * self._model.compute_corrected_residuals(),
            squared_bias=influence.squared_bias + self._model.compute_squared_bias(imbalance),
        )


def _fit_propensity(design: Design, target: Tensor, *, is_index: bool) -> Tensor:
    """Return a monotone function [rows] of the mean of `target` given `design`.

    If it `is_index` of several columns and `target` is binary, it is the logit: a linear probability bends
    each column by itself where the overlap is poor. A logit would diverge in small groups with fixed effects.
    """
    if not is_index or design.factors or not ((target == 0) | (target == 1)).all():
        predictions = Ridge(design, target).predictions / target.std()
    else:
        predictions = (design.weights @ target / design.weights.sum()).logit().expand(len(target))
        for _ in range(_NEWTON_STEPS):
            probabilities = predictions.sigmoid()
            variances = (probabilities * (1 - probabilities)).clamp(min=_MIN_BERNOULLI_VARIANCE)
            working_response = predictions + (target - probabilities) / variances
            predictions = Ridge(design.reweight(4 * variances), working_response).predictions
    return (predictions / _PROPENSITY_RESOLUTION).round()


def _is_logarithm_significant(model: Ridge) -> bool:
    """Return whether `model` needs the logarithm of the treatment, by a heteroscedasticity-robust test."""
    if len(model.coefficients) <= LOGARITHM_INDEX:
        return False
    contrast = torch.zeros_like(model.coefficients)
    contrast[LOGARITHM_INDEX] = 1
    error = (model.compute_outcome_weights(contrast) * model.residuals).norm()
    return bool(model.coefficients[LOGARITHM_INDEX].abs() > _MIN_LOGARITHM_Z_SCORE * error)


def _move_treatment(treatment: Tensor, between: tuple[float, float] | None, *, resolves_tails: bool) -> _Move:
    """Return the move `between` two values, or else a finite difference within the observed range."""
    if between is not None:
        before, after = (torch.full_like(treatment, end) for end in between)
        return _Move(before, after, torch.ones_like(treatment))
    (low, high), step = treatment.aminmax(), _STEP * treatment.std()
    if resolves_tails:  # a logarithm bends on the scale of the distance to the end of the range
        step = (_STEP * (treatment - low).minimum(high - treatment)).clamp(_MIN_STEP_FRACTION * step, step)
    before, after = (treatment - step).clamp(min=low), (treatment + step).clamp(max=high)
    return _Move(before, after, after - before)


def _compute_contrast(model: Ridge, fractions: Tensor, move: _Move) -> tuple[Tensor, Tensor]:
    """Return each row's effect [rows] under `model`, and the mean change [terms] of its terms."""
    design = model.design
    chunks = (evaluate_terms(design.basis, {**design.cells, TREATMENT: end}) for end in move[:2])
    effects, contrast = torch.empty_like(fractions), torch.zeros_like(model.coefficients)
    for (rows, lower), (_, higher) in zip(*chunks, strict=True):
        changes = (higher - lower) / move.spans[rows, None]
        effects[rows] = changes @ model.coefficients
        contrast += fractions[rows] @ changes
    return effects, contrast


def _mark_neighbours(value: float, treatment: Tensor, is_fitted: Tensor) -> Tensor:
    """Return 1 for the fitted rows whose treatment stands for `value`, and otherwise 0."""
    distances = (treatment - value).abs().where(is_fitted, torch.inf)
    return (distances <= distances.min() + _NEIGHBOURHOOD * treatment[is_fitted].std()).double()


def _measure_unmatched(arms: list[Tensor], propensities: list[Tensor], fractions: Tensor) -> float:
    """Return the fraction of the rows in strata of a propensity within which the treatment hardly varies."""
    is_unmatched = torch.zeros_like(fractions, dtype=torch.bool)
    for arm, propensity in zip(arms, cycle(propensities)):
        stratum_count = min(max(int(arm.count_nonzero()) // 5, 1), 20)  # so that chance empties none
        # Tied rows share a stratum, or their order would matter.
        ranks = torch.searchsorted(propensity.float().sort().values, propensity.float())
        strata = ranks * stratum_count // len(arm)
        for is_member in (strata == stratum for stratum in range(stratum_count)):
            if is_member.sum() > 1 and arm[is_member].var() < _MIN_VARIANCE_FRACTION * arm.var():
                is_unmatched |= is_member
    return float(fractions[is_unmatched].sum())
