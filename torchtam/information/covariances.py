"""A test of independence from the covariances of residuals (Shah and Peters 2020).

A few functions of the target and of each candidate are regressed on the given columns. If the two are
independent, the products of their residuals have mean zero, up to the product of both regressions' misfits.
The products' variance is read off the rows, so noise of any shape or size and sampling weights do no harm.
"""

import math
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtam.counting.design import MAX_WIDTH, Design
from torchtam.counting.moments import product, row_chunks
from torchtam.data.holes import fill_at_random
from torchtam.data.study import FEWEST_ROWS
from torchtam.data.table import Table
from torchtam.information.correlations import ROUNDING
from torchtam.information.projection import Coefficients, Projection
from torchtam.information.tails import chi_square_log_tail

_FUNCTIONS = 8
_TARGET_CURVES = 2
"""A target's score shows its level, and the next function its spread."""
_MOST_WAVES = 400
_REFILLS = 3
_LEAK_MARGIN = 1.25
"""Slopes on coarse readings are too flat."""
_CANDIDATES_PER_BATCH = 64
_TINY = 1e-6


class Covariances:
    def __init__(self, table: Table, random: np.random.Generator) -> None:
        self._table, self._holes, self._random = table, table.holes(), random
        self._design = design = Design(fill_at_random(table), linear=False, most_curves=MAX_WIDTH)
        self._terms = pad(torch.cat([chunk.terms for chunk in design.chunks()]), (0, 1))
        self._own = [
            list(range(at, at + width)) for at, width in zip(design.start, design.width, strict=True)
        ]
        self._tested = [
            own[v in design.measured and len(own) > 1 :][:_FUNCTIONS] for v, own in enumerate(self._own)
        ]
        """A measured column leads with its score, which no outlier rules."""
        self._coarseness = {v: of.coarseness for v, of in zip(design.numeric, design.curves, strict=True)}
        for variable, (_, shares) in zip(design.nominal, design.indicators, strict=True):
            commonest = np.argsort(-shares, kind="stable")[: min(max(len(shares) - 1, 1), _FUNCTIONS)]
            self._tested[variable] = (design.start[variable] + commonest).tolist()

    def log_p_values(
        self,
        target: int,
        given: tuple[int, ...],
        candidates: list[int],
        is_own: Tensor,
        strata: Tensor,
        inflation: Tensor,
    ) -> Tensor:
        """`strata` numbers the settings of the categorical columns among `given`.

        `inflation` holds each candidate's design effect, which multiplies the variance of its products.
        """
        own_rows = slice(None) if is_own.all() else is_own
        terms, weights = self._terms[own_rows], self._table.study.weights
        if len(terms) < FEWEST_ROWS:
            return terms.new_zeros(len(candidates)).double()
        weights = terms.new_ones(len(terms)) if weights is None else weights[own_rows]
        tested = self._tested[target][: _FUNCTIONS if target in self._design.nominal else _TARGET_CURVES]
        own = terms[:, tested]
        projection = self._projection(terms, given, own, (weights / weights.mean()).float(), strata[own_rows])
        leaks, found = self._leaks(terms, given), []
        for at in range(0, len(candidates), _CANDIDATES_PER_BATCH):
            some = candidates[at : at + _CANDIDATES_PER_BATCH]
            slots = zip_longest(*(self._tested[one] for one in some), fillvalue=self._design.n_terms)
            others = _Candidates(terms, strata.new_tensor(list(slots)), self._holes[some][:, own_rows].T)
            found.append(_test(projection, leaks, own, others, inflation[at : at + len(some)]))
        return torch.cat(found)

    def _leaks(self, terms: Tensor, given: tuple[int, ...]) -> Tensor:
        """[given, rows]. An answer on a scale may be a coarse reading of the real cause, whose remainder then
        moves both columns. This gives a column's slope on each such remainder, in its standard deviations.
        """
        scores = terms[:, [self._tested[variable][0] for variable in given]].double()
        lost = scores.new_tensor([self._coarseness.get(variable, 0.0) for variable in given])
        slopes = torch.linalg.pinv(scores - scores.mean(0), rtol=1e-4)
        return ((lost / (1 - lost)).sqrt()[:, None] * slopes).float()

    def _projection(
        self, terms: Tensor, given: tuple[int, ...], own: Tensor, weights: Tensor, strata: Tensor
    ) -> Projection:
        """On a curve for each measured column, curves of the sum of those, and waves for what interacts."""
        measured = [variable for variable in given if variable in self._design.measured]
        curves = terms[:, [term for variable in measured for term in self._own[variable]]]
        plain = Projection(curves, weights, strata)
        if not measured:
            return plain
        ranks = (plain.of(own[:, :1]).argsort(0).argsort(0).float() + 0.5) / len(own)
        bends = (ranks * math.pi * torch.arange(1, _FUNCTIONS, device=own.device)).cos()
        inputs = [self._tested[v][: _FUNCTIONS if v in self._design.nominal else 1] for v in given]
        n_waves = min(16 * len(given) ** 2, 4 * math.isqrt(len(own)), len(own) // 8, _MOST_WAVES)
        # Random Fourier features (Rahimi and Recht 2007), each of two or three columns.
        takes_part = self._random.random((len(given), n_waves)).argsort(0) < 2 + np.arange(n_waves) % 2
        takes_part = takes_part.repeat([len(of) for of in inputs], 0)
        pace = own.new_tensor(self._random.normal(size=takes_part.shape) * takes_part)
        phases = own.new_tensor(self._random.uniform(0, math.pi, n_waves))
        waves = product(terms[:, [term for of in inputs for term in of]], pace).add_(phases).cos_()
        return Projection(torch.cat([curves, bends, waves], 1), weights, strata)


class _Candidates(NamedTuple):
    terms: Tensor
    slots: Tensor
    """[functions, candidates], their places among the terms."""
    holes: Tensor
    """[rows, candidates]"""

    def read(self, rows: slice) -> Tensor:
        return self.terms[rows].index_select(1, self.slots.flatten())

    def fit(self, projection: Projection) -> Coefficients:
        """Refills bring it near to each candidate's fit on its observed rows."""
        found = projection.fit(self.read, self.slots.numel())
        for _ in range(_REFILLS if self.holes.any() else 0):
            found = projection.fit(partial(self._filled, projection, found), self.slots.numel())
        return found

    def _filled(self, projection: Projection, fit: Coefficients, rows: slice) -> Tensor:
        holes = self.holes[rows].repeat(1, len(self.slots))
        return torch.where(holes, projection.fitted(fit, rows), self.read(rows))


def _test(
    projection: Projection, leaks: Tensor, own: Tensor, others: _Candidates, inflation: Tensor
) -> Tensor:
    """`own` is [rows, functions]."""
    (n_rows, n_own), (width, n_candidates) = own.shape, others.slots.shape
    our_fit, their_fit = projection.fit(own.__getitem__, n_own), others.fit(projection)
    ours = own - projection.fitted(our_fit, slice(None))
    # The variance as observed is too small if rare levels never meet, and as expected if they do.
    squares = ours.square() / projection.freedom
    variances = projection.weights**2 * torch.cat([squares, projection.of(squares).clamp(min=0)], 1)
    sums, spreads = _sum_products(projection, others, their_fit, projection.weights * ours, variances)

    their_leaks = product(leaks, others.terms[:, others.slots[0]]).abs()
    leaked = (_LEAK_MARGIN * n_rows * (leaks * own[:, 0]).sum(1, keepdim=True).abs() * their_leaks).sum(0)
    sums = sums - sums.clamp(-leaked[:, None, None], leaked[:, None, None])
    # What the last functions of the basis took out of the sums tells how much misfit may remain in them.
    last = len(our_fit.slopes) // 2
    doubts = (our_fit.slopes[last:].double().T @ their_fit.slopes[last:].double()).square() + _TINY * n_rows
    spreads = spreads.view(n_candidates, 2, n_own, width, width) * inflation.view(-1, 1, 1, 1, 1)
    diagonal = spreads.diagonal(dim1=-2, dim2=-1).mul_(1 + ROUNDING)
    diagonal += doubts.view(1, n_own, width, n_candidates).movedim(-1, 0)
    steps = torch.linalg.solve_triangular(
        torch.linalg.cholesky(spreads), sums[:, None, ..., None], upper=False
    )
    counts = torch.arange(1, _FUNCTIONS + 1, dtype=sums.dtype, device=own.device)
    tails = chi_square_log_tail(steps[..., 0].square().cumsum(-1).amin(1), counts[:width])
    # Each test of one own function against the first few others has a share of the error rate.
    costs = (counts * (counts + 1)).log()
    return (tails + costs[:n_own, None] + costs[:width]).amin((1, 2))


def _sum_products(
    projection: Projection, others: _Candidates, fit: Coefficients, ours: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Of each candidate's residuals with `ours`, [candidates, ours, functions], and with each other under
    `variances`, as the lower triangles of [candidates, variances, functions, functions].
    """
    (width, n_candidates), has_holes = others.slots.shape, bool(others.holes.any())
    sums = ours.new_zeros((width, n_candidates, ours.shape[1]), dtype=torch.float64)
    spreads = sums.new_zeros(width, width, n_candidates, variances.shape[1])
    for rows in row_chunks(len(ours), 4 * others.slots.numel(), ours.device):
        theirs = (
            others.read(rows).sub_(projection.fitted(fit, rows)).T.contiguous().view(width, n_candidates, -1)
        )
        if has_holes:
            theirs.masked_fill_(others.holes[rows].T, 0)
        sums += product(theirs, ours[rows])
        for index, function in enumerate(theirs):
            spreads[index, : index + 1] += product(theirs[: index + 1] * function, variances[rows])
    return sums.permute(1, 2, 0), spreads.permute(2, 3, 0, 1).contiguous()
