"""The design matrices of the regressions that estimate an effect."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.data.study import Grouping
from torchtam.effects.basis import MAX_FUNCTIONS, Features, build_basis, build_feature
from torchtam.effects.fixed_effects import renumber_groups
from torchtam.effects.groups import count_independent_values
from torchtam.effects.ridge import Design

TREATMENT = -1
"""Its key among the features. Its functions are the first terms of a design."""
_MAX_TOTAL_FUNCTIONS = 400
"""Of all covariates together. Many covariates get fewer functions each."""
_CLUSTERS_PER_FUNCTION = 10
"""A treatment that is assigned by cluster supports few terms that are constant within the clusters."""
_GROUP_ROWS_PER_FUNCTION = 10
"""The propensity of a small group is mostly noise, and often 0 or 1, to which a flexible fit extrapolates."""


class Sample(NamedTuple):
    """The rows of an estimate. Each tensor is float64 [rows], or int64 if it is nominal or an index."""

    treatment: Tensor
    """Two compared levels are 0 and 1, and any other level is NaN."""
    outcome: Tensor
    """NaN where it is missing. Such a row still counts in the average."""
    weights: Tensor
    covariates: Sequence[Tensor] = ()
    weak_covariates: Sequence[Tensor] = ()
    """Covariates that enter linearly, under one shared penalty."""
    auxiliaries: Sequence[Tensor] = ()
    """Columns that only predict the missing outcomes."""
    factors: Sequence[Tensor] = ()
    """The group indices that get fixed effects."""
    groupings: Sequence[Grouping] = ()
    """The groupings within which errors may be correlated."""


class DesignBuilder:
    """Builds designs on the rows `is_fitted` [rows] of `sample`, each with the sample's fixed effects.

    `resolves_tails` is that of `build_feature`, for the treatment.
    """

    def __init__(self, sample: Sample, is_fitted: Tensor, *, resolves_tails: bool = True) -> None:
        self._sample, self._weights = sample, sample.weights * is_fitted
        treatment = sample.treatment.nan_to_num(0)
        assignment_count = count_independent_values(sample.treatment, sample.groupings)
        self._groupings = sample.groupings if assignment_count < len(treatment) else ()
        self._function_count = min(max(assignment_count // _CLUSTERS_PER_FUNCTION, 1), MAX_FUNCTIONS)
        feature = build_feature(treatment[is_fitted], self._function_count, resolves_tails=resolves_tails)
        self._treatment = {TREATMENT: feature._replace(cells=treatment)}

    def build_propensity_design(self) -> Design:
        """Return the design of the covariates and their pairwise interactions."""
        features, _, pairs = self._expand_covariates(self._sample.covariates)
        constant = {0: build_feature(torch.zeros_like(self._weights))}
        return self._build_design(features or constant, pairs, self._sample.weak_covariates)

    def build_outcome_design(
        self, covariates: Sequence[Tensor], propensities: Sequence[Tensor] = ()
    ) -> Design:
        """Return the design of the treatment, the `covariates`, their interactions and the `propensities`."""
        features, modifiers, pairs = self._expand_covariates(covariates)
        features |= self._expand_propensities(propensities, len(features), MAX_FUNCTIONS)
        interactions = [
            *((TREATMENT, key) for key in modifiers),
            *pairs,
            *((TREATMENT, *pair) for pair in pairs),
        ]
        return self._build_design(self._treatment | features, interactions, self._sample.weak_covariates)

    def build_targeting_design(self, propensities: Sequence[Tensor]) -> Design:
        """Return the design of the treatment, the `propensities` and their interactions with it."""
        group_count = max((int(factor.max()) + 1 for factor in self._sample.factors), default=1)
        function_count = max(len(self._weights) // (group_count * _GROUP_ROWS_PER_FUNCTION), 1)
        features = self._expand_propensities(
            propensities, 0, function_count if group_count > 1 else MAX_FUNCTIONS
        )
        return self._build_design(self._treatment | features, [(TREATMENT, key) for key in features], ())

    def _expand_propensities(self, propensities: Sequence[Tensor], first_key: int, limit: int) -> Features:
        function_count = min(self._function_count, limit)
        return {
            key: build_feature(cells, function_count) for key, cells in enumerate(propensities, first_key)
        }

    def _expand_covariates(
        self, columns: Sequence[Tensor]
    ) -> tuple[Features, list[int], list[tuple[int, ...]]]:
        """Return the features, the keys of those that may modify the effect, and the interacting pairs."""
        value_counts = [count_independent_values(column, self._groupings) for column in columns]
        cluster_level_count = sum(count < len(self._weights) for count in value_counts)
        features, modifiers = Features(), list[int]()
        for key, (column, value_count) in enumerate(zip(columns, value_counts, strict=True)):
            function_count = min(max(_MAX_TOTAL_FUNCTIONS // len(columns), 2), MAX_FUNCTIONS)
            if value_count < len(column):
                function_count = min(
                    function_count, value_count // (_CLUSTERS_PER_FUNCTION * cluster_level_count)
                )
            features[key] = build_feature(column, max(function_count, 1))
            modifiers += [key] * (function_count > 1)
        pairs: list[tuple[int, ...]] = list(combinations(modifiers, 2))
        # Interactions reach only pairs, so three or more nominal columns also enter as their joint level.
        if len(nominal := [columns[key] for key in modifiers if not columns[key].is_floating_point()]) > 2:
            joint = torch.zeros_like(nominal[0])
            for column in nominal:
                joint = renumber_groups(joint * (column.max() + 1) + column)
            features[len(columns)] = build_feature(joint)
            modifiers.append(len(columns))
        return features, modifiers, pairs

    def _build_design(
        self, features: Features, interactions: Sequence[tuple[int, ...]], weak_covariates: Sequence[Tensor]
    ) -> Design:
        weak = {key: build_feature(column, 1) for key, column in enumerate(weak_covariates, len(features))}
        cells = {key: feature.cells for key, feature in (features | weak).items()}
        return Design(
            build_basis(features | weak, interactions, weak), cells, self._weights, self._sample.factors
        )
