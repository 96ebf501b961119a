"""Group intercepts, projected out of a regression without a one-hot matrix (Frisch, Waugh and Lovell)."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

_JITTER = 1e-9
"""In rows. The intercepts of two factors are identified only up to a constant."""


class FixedEffects:
    """Weighted least squares on the indicators of `factors`, each int64 [rows] and counted from 0.

    The normal equations are sparse and are factorized on the host. Without factors, every projection is 0.
    """

    def __init__(self, factors: Sequence[Tensor], weights: Tensor) -> None:
        self._weights = weights
        # The largest factor's block is diagonal, so eliminating it first limits the fill-in.
        factors = sorted(factors, key=lambda factor: -int(factor.max()))
        *offsets, self._group_count = accumulate((int(factor.max()) + 1 for factor in factors), initial=0)
        self._factors = [factor + offset for factor, offset in zip(factors, offsets, strict=True)]
        if factors:
            from scipy import sparse
            from scipy.sparse.linalg import splu

            groups = torch.cat(self._factors).cpu().numpy()
            rows = np.tile(np.arange(len(weights)), len(factors))
            indicators = sparse.csr_array((weights.sqrt().cpu().numpy()[rows], (rows, groups)))
            gram = indicators.T @ indicators + _JITTER * sparse.eye_array(self._group_count)
            self._solver = splu(gram.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)

    def fit_intercepts(self, chunks: Iterable[tuple[slice, Tensor]]) -> Tensor | None:
        """Return the intercepts [groups, columns] of a matrix that comes as (rows, [rows, columns]) pairs."""
        return self._solve((rows, chunk * self._weights[rows, None]) for rows, chunk in chunks)

    def subtract_intercepts(self, chunk: Tensor, intercepts: Tensor | None, rows: slice) -> Tensor:
        """Return `chunk` [rows, columns] less the `intercepts` of the groups of its `rows`."""
        return chunk if intercepts is None else chunk - sum(intercepts[f[rows]] for f in self._factors)

    def project(self, values: Tensor) -> Tensor:
        """Return the fitted values [rows] of `values` [rows], for rows without weight too."""
        return self._expand(values * self._weights)

    def project_transposed(self, row_weights: Tensor) -> Tensor:
        """Return the gradient [rows] of `row_weights @ project(values)` with respect to `values`."""
        return self._weights * self._expand(row_weights)

    def compute_leverage(self, outcome_weights: Tensor, clusters: Tensor) -> Tensor:
        """Return the quadratic form [clusters] of the projection in each cluster's `outcome_weights`.

        It is exact for one factor. A further one counts as far as it is not nested with the first.
        """
        leverage = outcome_weights.new_zeros(int(clusters.max()) + 1)
        for factor in self._factors:
            novelty, first = torch.ones_like(outcome_weights), self._factors[0]
            if factor is not first:
                pairs = renumber_groups(first * self._group_count + factor)
                shared, whole = (sum_by_group(self._weights, index)[index] for index in (pairs, first))
                novelty = (1 - shared / (whole + _JITTER)).clamp(min=0)
            cells, cell_index = (clusters * self._group_count + factor).unique(return_inverse=True)
            sizes = sum_by_group(self._weights, factor)[cells % self._group_count] + _JITTER
            squares = sum_by_group(outcome_weights * novelty.sqrt(), cell_index) ** 2
            leverage.index_add_(0, cells // self._group_count, squares / sizes)
        return leverage

    def _expand(self, weighted: Tensor) -> Tensor:
        intercepts = self._solve([(slice(None), weighted[:, None])])
        zeros = torch.zeros_like(weighted)
        return zeros if intercepts is None else sum((intercepts[f, 0] for f in self._factors), zeros)

    def _solve(self, weighted_chunks: Iterable[tuple[slice, Tensor]]) -> Tensor | None:
        sums = None
        for rows, chunk in weighted_chunks if self._factors else ():
            sums = chunk.new_zeros(self._group_count, chunk.shape[1]) if sums is None else sums
            for factor in self._factors:
                sums.index_add_(0, factor[rows], chunk)
        return None if sums is None else sums.new_tensor(self._solver.solve(sums.cpu().numpy())).contiguous()


def sum_by_group(values: Tensor, index: Tensor) -> Tensor:
    """Return the sums [groups] of `values` [rows] by `index` [rows], which is counted from 0."""
    return values.new_zeros(int(index.max()) + 1).index_add_(0, index, values)


def renumber_groups(labels: Tensor) -> Tensor:
    """Return the rank [rows] of each of `labels` among the distinct ones."""
    return labels.unique(return_inverse=True)[1]
