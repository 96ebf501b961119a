"""A quick test of marginal dependence, for choosing which columns enter a model."""

from collections.abc import Mapping

import torch
from scipy.special import chdtrc
from torch import Tensor

from torchtam.effects.fixed_effects import renumber_groups

_QUANTILE_BINS = 5
_MAX_LEVELS = 32
_SIGNIFICANCE_LEVEL = 0.01


def discretize_column(cells: Tensor) -> Tensor:
    """Return int64 [rows]: the level of each of `cells`, or its quantile bin if there are many, or -1."""
    is_observed = ~cells.isnan()
    observed = cells[is_observed]
    levels = renumber_groups(observed)
    if len(levels) and levels.max() >= (_QUANTILE_BINS if cells.is_floating_point() else _MAX_LEVELS):
        ordered = observed.sort().values
        ranks = torch.searchsorted(ordered, observed) + torch.searchsorted(ordered, observed, right=True)
        levels = ranks * _QUANTILE_BINS // (2 * len(observed))
    return torch.full_like(cells, -1, dtype=torch.int64).masked_scatter(is_observed, levels)


def rank_dependent_columns(target: Tensor, candidates: Mapping[int, Tensor]) -> list[int]:
    """Return the keys of the `candidates` that depend on `target` significantly, the strongest first.

    All columns come from `discretize_column`. The test is a G-test with Bonferroni's correction.
    """
    strengths = {}
    for key, candidate in candidates.items():
        is_observed = (target >= 0) & (candidate >= 0)
        cells = torch.bincount((target * _MAX_LEVELS + candidate)[is_observed], minlength=_MAX_LEVELS**2)
        counts = cells.view(_MAX_LEVELS, _MAX_LEVELS).double().cpu()
        rows, columns = counts.sum(1), counts.sum(0)
        statistic = 2 * float(torch.xlogy(counts, counts * rows.sum() / rows.outer(columns)).nansum())
        degrees_of_freedom = max(int(rows.count_nonzero() - 1) * int(columns.count_nonzero() - 1), 1)
        if chdtrc(degrees_of_freedom, statistic) < _SIGNIFICANCE_LEVEL / len(candidates):
            strengths[key] = statistic - degrees_of_freedom
    return sorted(strengths, key=strengths.__getitem__, reverse=True)
