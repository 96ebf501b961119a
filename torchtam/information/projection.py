"""Weighted least squares on a basis and a constant for each stratum, a chunk of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.counting.moments import product, row_chunks
from torchtam.data.study import tally

_RIDGE = 1e-6


class Coefficients(NamedTuple):
    means: Tensor
    """[strata, columns]"""
    slopes: Tensor
    """[functions, columns], on the basis made orthonormal in its order."""


class Projection:
    """Takes over `basis` [rows, functions]. All is float32, but for the sums over chunks."""

    def __init__(self, basis: Tensor, weights: Tensor, strata: Tensor) -> None:
        self.weights, self._strata, self._basis = weights[:, None], strata, basis[:, :0]
        self._sizes = tally(strata, int(strata.max()) + 1, weights.double())[:, None]
        means = self.fit(basis.__getitem__, width := basis.shape[1]).means
        chunks = row_chunks(len(basis), 2 * width, basis.device)
        identity = torch.eye(width, dtype=torch.float64, device=basis.device)
        gram = _RIDGE * len(basis) * identity
        for rows in chunks:
            centred = basis[rows].sub_(means[strata[rows]]).double()
            gram += centred.T @ (self.weights[rows] * centred)
        whitening = torch.linalg.solve_triangular(
            torch.linalg.cholesky(gram), identity, upper=False
        ).T.float()
        for rows in chunks:
            basis[rows] = product(basis[rows], whitening)
        self._basis, lengths = basis, torch.linalg.vector_norm(basis, dim=1, keepdim=True)
        leverage = self.weights * (1 / self._sizes.float()[strata] + lengths.square())
        self.freedom = (1 - leverage).clamp(min=_RIDGE)
        """[rows, 1]: the share of each row's noise that stays in its residual."""

    def fit(self, read: Callable[[slice], Tensor], n_columns: int) -> Coefficients:
        """`read` gives some rows of the columns to fit."""
        sums, slopes = (self._sizes.new_zeros(n, n_columns) for n in (len(self._sizes), self._basis.shape[1]))
        for rows in row_chunks(len(self._strata), 4 * n_columns, sums.device):
            weighted = self.weights[rows] * read(rows)
            sums.index_add_(0, self._strata[rows], weighted.double())
            slopes += product(self._basis[rows].T, weighted)
        return Coefficients((sums / self._sizes).float(), slopes.float())

    def fitted(self, fit: Coefficients, rows: slice) -> Tensor:
        return product(self._basis[rows], fit.slopes).add_(fit.means.index_select(0, self._strata[rows]))

    def of(self, columns: Tensor) -> Tensor:
        return self.fitted(self.fit(columns.__getitem__, columns.shape[1]), slice(None))
