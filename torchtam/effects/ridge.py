"""Ridge regression on a basis and fixed effects, a chunk of rows at a time."""

from collections.abc import Iterator, Sequence
from copy import copy

import torch
from torch import Tensor

from torchtam.counting.moments import row_chunks
from torchtam.data.study import in_rows_of_evidence
from torchtam.effects.basis import Basis
from torchtam.effects.fixed_effects import FixedEffects, sum_by_group
from torchtam.network.terms import Cells

_ITERATIONS = 6
_MAX_CACHED_CELLS = 1 << 26
"""Half a GiB. A fit passes over its terms five times, and forming them costs more than a pass."""
_MIN_PENALTY = 1e-9
"""Per row. It keeps collinear terms solvable."""
_MAX_LEVERAGE = 1 - 1e-6


class Design:
    """The terms [rows, terms] of `basis` on `cells`, centred within the groups of `factors`.

    Rows whose `weights` are 0 are predicted but not fitted. A large design is never held whole.
    """

    def __init__(self, basis: Basis, cells: Cells, weights: Tensor, factors: Sequence[Tensor]) -> None:
        self.basis, self.cells, self._cache = basis, cells, dict[int, Tensor]()
        self.weights = weights.masked_scatter(weights > 0, in_rows_of_evidence(weights[weights > 0]))
        self.factors = factors
        self.fixed_effects = FixedEffects(factors, self.weights)
        self._intercepts = self.fixed_effects.fit_intercepts(evaluate_terms(basis, cells))

    def __iter__(self) -> Iterator[tuple[slice, Tensor]]:
        width = len(self.basis.blocks)
        for rows in row_chunks(len(self.weights), width, self.weights.device):
            if (terms := self._cache.get(rows.start)) is None:
                terms = self.basis.terms({key: column[rows] for key, column in self.cells.items()})
                terms = self.fixed_effects.subtract_intercepts(terms, self._intercepts, rows)
                if rows.start * width < _MAX_CACHED_CELLS:
                    self._cache[rows.start] = terms
            yield rows, terms

    def __matmul__(self, coefficients: Tensor) -> Tensor:
        return torch.cat([terms @ coefficients for _, terms in self])

    def reweight(self, multipliers: Tensor) -> "Design":
        """Return this design, which has no factors, with its weights times `multipliers` [rows]."""
        design = copy(self)
        design.weights = self.weights * multipliers
        return design

    def sum_rows(self, row_weights: Tensor) -> Tensor:
        """Return `row_weights @ terms`, of shape [terms]."""
        return torch.stack([row_weights[rows] @ terms for rows, terms in self]).sum(0)


def evaluate_terms(basis: Basis, cells: Cells) -> Iterator[tuple[slice, Tensor]]:
    """Yield each chunk of rows of `cells` with its terms [rows, terms]."""
    first = next(iter(cells.values()))
    for rows in row_chunks(len(first), len(basis.blocks), first.device):
        yield rows, basis.terms({key: column[rows] for key, column in cells.items()})


class Ridge:
    """The regression of `target` [rows] on `design`. `target` may be NaN in rows without weight.

    Without a `penalty`, each block of terms gets the one with the highest marginal likelihood (MacKay 1992).
    """

    def __init__(self, design: Design, target: Tensor, penalty: float | None = None) -> None:
        self.design, weights, blocks = design, design.weights, design.basis.blocks
        row_count, target = float(weights.sum()), target.where(weights > 0, 0)
        mean = weights @ target / row_count
        baseline = mean + design.fixed_effects.project(target - mean)
        centred = target - baseline
        gram, cross = target.new_zeros(len(blocks), len(blocks)), target.new_zeros(len(blocks))
        for rows, terms in design:
            weighted = terms.T * weights[rows]
            gram += weighted @ terms
            cross += weighted @ centred[rows]

        total, same_block = weights @ centred**2, (blocks[:, None] == blocks).double()
        proposed, minimum = torch.full_like(cross, penalty or 1.0), _MIN_PENALTY * row_count
        for _ in range(1 if penalty else _ITERATIONS):
            # No block is shrunk beyond what the rows could just detect: they cannot show that it is zero.
            self.penalties = (
                proposed.nan_to_num(row_count).clamp(minimum, row_count).where(blocks > 0, minimum)
            )
            self.inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + self.penalties.diag()))
            self.coefficients = self.inverse @ cross
            term_degrees = 1 - self.penalties * self.inverse.diagonal()
            squared_error = total - self.coefficients @ (cross + self.penalties * self.coefficients)
            self.noise_variance = squared_error.clamp(min=0) / (row_count - term_degrees.sum()).clamp(min=1)
            proposed = self.noise_variance * (same_block @ term_degrees) / (same_block @ self.coefficients**2)
        self.predictions = baseline + design @ self.coefficients
        self.residuals = (target - self.predictions).where(weights > 0, 0)

    def compute_outcome_weights(self, contrast: Tensor) -> Tensor:
        """Return the gradient [rows] of `contrast @ coefficients` with respect to the target."""
        return self.design.weights * (self.design @ (self.inverse @ contrast))

    def compute_prediction_weights(self, row_weights: Tensor) -> Tensor:
        """Return the gradient [rows] of `row_weights @ predictions` with respect to the target."""
        of_terms = self.compute_outcome_weights(self.design.sum_rows(row_weights))
        return of_terms + self.design.fixed_effects.project_transposed(row_weights)

    def compute_squared_bias(self, contrast: Tensor) -> float:
        """Return the squared shrinkage bias of `contrast @ coefficients` under the prior (Nychka 1988)."""
        return float(self.noise_variance * (self.penalties @ (self.inverse @ contrast) ** 2))

    def compute_corrected_residuals(self) -> Tensor:
        """Return residuals [rows] whose squares estimate each row's noise variance.

        They are leave-one-out (HC3) for the terms. For the fixed effects they are HC2, since HC3 doubles the
        variance in groups of two.
        """
        weights = self.design.weights
        rows = torch.arange(len(weights), device=weights.device)
        of_groups = self.design.fixed_effects.compute_leverage(weights.sqrt(), rows).clamp(max=_MAX_LEVERAGE)
        of_terms = weights * torch.cat([(terms @ self.inverse * terms).sum(1) for _, terms in self.design])
        of_terms = (of_terms / (1 - of_groups)).clamp(max=_MAX_LEVERAGE)
        return self.residuals / ((1 - of_groups).sqrt() * (1 - of_terms))

    def compute_cluster_leverage(self, outcome_weights: Tensor, clusters: Tensor) -> Tensor:
        """Return the leverage [clusters] of each cluster in the direction of its `outcome_weights` [rows]."""
        sums = outcome_weights.new_zeros(int(clusters.max()) + 1, len(self.coefficients))
        for rows, terms in self.design:
            sums.index_add_(0, clusters[rows], terms * outcome_weights[rows, None])
        fitted = (sums @ self.inverse * sums).sum(1)
        fitted += self.design.fixed_effects.compute_leverage(outcome_weights, clusters)
        norms = sum_by_group((outcome_weights**2 / self.design.weights).nan_to_num(0, 0), clusters)
        return (fitted / norms).nan_to_num(0).clamp(max=_MAX_LEVERAGE)
