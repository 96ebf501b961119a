"""The correlations of a design's terms, and what else `families` needs to know of them."""

import math
from typing import NamedTuple

import numpy as np
import torch

from torchtam.arrays import Floats
from torchtam.counting.basis import MOST_BINS, MOST_FUNCTIONS
from torchtam.counting.design import Design
from torchtam.counting.moments import StudyMoments
from torchtam.information.families import FURTHER_COEFFICIENT, Prices
from torchtam.information.regression import BLUR, Gram
from torchtam.information.source import Indices, edge_cost

ROUNDING = 1e-5
"""Added to the variance of each term that is summed in float32, so that rounding explains nothing."""
_FLAT = 1e-14
_MAX_CORRECTION = 0.9
"""The largest fraction of any linear combination's variance that the correction for attenuation removes."""


class Grams(NamedTuple):
    """A Gram for the targets of each experiment, on the rows that count for them. All have one layout."""

    each: list[Gram]
    experiments: np.ndarray
    """By variable."""

    def of(self, target: int) -> Gram:
        return self.each[self.experiments.item(target)]

    def split(self, targets: Indices) -> list[tuple[int, np.ndarray]]:
        """Each experiment, and where its targets are among these."""
        if len(self.each) == 1:
            return [(0, np.arange(len(targets)))]
        numbers = self.experiments[targets]
        return [(number, np.flatnonzero(numbers == number)) for number in np.unique(numbers).tolist()]


def correlate(design: Design, n_columns: int) -> tuple[Grams, list[Prices]]:
    """`n_columns` is the width of the whole table, of which the design may be a part."""
    d = len(design.start)
    is_nominal = np.isin(np.arange(d), design.nominal)
    n_leading = np.where(is_nominal, design.width, 1).astype(np.int32)
    freedom, spikiness = np.maximum(n_leading - 1.0, 1), _spikiness(design)
    layout = design.start, design.width, is_nominal, n_leading, freedom
    no_products = np.zeros(d + 1, np.int32), np.empty((0, 4), np.int32)
    # Schwarz's penalty, with a floor that keeps flukes rare in a table that is wide and short.
    first = max(math.log(design.sizes[0]) / 2, math.log(n_columns)) + edge_cost(n_columns)
    grams, prices = [], []
    for number, (means, matrix) in enumerate(_moments(design, _leading(design.start, n_leading))):
        n, variances = max(design.sizes.item(number), 1.0), matrix.diagonal().copy()
        scales = standardise(matrix, means, design.start, n_leading)
        inflation = _sharpen(matrix, scales, design, n)
        fees = (math.log(n) / 4 + 2 + FURTHER_COEFFICIENT * (freedom - 1)) * inflation**2 / n
        bins = _bins(design, scales, number)
        grams.append(Gram(matrix, means, scales, variances, *layout, *bins, *no_products, fees, n))
        prices.append(Prices(first, spikiness, inflation))
    return Grams(grams, design.experiments), prices


def standardise(matrix: Floats, means: Floats, start: Indices, n_leading: Indices) -> Floats:
    """Turn covariances into a `Gram`'s matrix, in place, and return the scales."""
    variances, is_block = matrix.diagonal().copy(), n_leading > 1
    indicators = _leading(start[is_block], n_leading[is_block])
    variances[indicators] = means[indicators]
    scales = np.sqrt(np.where(variances > _FLAT, variances, 1))
    matrix /= scales
    matrix /= scales[:, None]
    added = np.full(len(matrix), ROUNDING)
    added[_leading(start, n_leading)] = 0
    added[variances <= _FLAT] = 1  # as if it were noise
    np.fill_diagonal(matrix, matrix.diagonal() + added)
    return scales


def _leading(start: Indices, n_leading: Indices) -> np.ndarray:
    return np.arange(n_leading.sum()) + (start - np.cumsum(n_leading) + n_leading).repeat(n_leading)


def _moments(design: Design, leading: np.ndarray) -> list[tuple[Floats, Floats]]:
    """Linear models must tie exactly where their graphs are equivalent, so their terms get float64."""
    leading = np.sort(leading)
    exact = StudyMoments(design.study, len(leading), design.device)
    rough = StudyMoments(design.study, design.n_terms * (design.size > 1), design.device)
    columns = torch.from_numpy(leading).to(design.device)
    for terms, _, rows in design.chunks(lambda: exact.totals() + rough.totals()):
        exact.add((terms.index_select(1, columns) if design.size > 1 else terms).double(), rows)
        if design.size > 1:
            rough.add(terms, rows)
    moments, precision = (rough if design.size > 1 else exact).finish(), np.full(design.n_terms, ROUNDING)
    if design.size > 1:
        for (means, matrix), exactly in zip(moments, exact.finish(), strict=True):
            means[leading], matrix[np.ix_(leading, leading)] = exactly
    precision[leading] = 100 * _FLAT
    for _, matrix in moments[1:]:  # of a column that varies only when set, subtraction leaves rounding errors
        flat = np.flatnonzero(matrix.diagonal() < precision)
        matrix[flat] = matrix[:, flat] = 0
    return moments


def _bins(design: Design, scales: Floats, experiment: int) -> tuple[Floats, Floats, np.ndarray]:
    d, weights = len(design.start), design.study.counting(experiment)
    size = (MOST_FUNCTIONS, MOST_BINS) if design.size > 1 else (0, 0)
    slopes, shares, n_bins = np.zeros((d, *size)), np.zeros((d, size[1])), np.zeros(d, np.int32)
    for variable, curves in zip(design.numeric, design.curves, strict=True):
        if (
            design.size > 1
            and variable in design.measured
            and experiment in (0, design.experiments[variable])
        ):
            start, n_bins[variable] = design.start[variable], len(curves.shares)
            rises = np.diff(curves.functions, axis=0).T / scales[start : start + design.size, None]
            slopes[variable, 0] = 1
            slopes[variable, 1 : design.size, : n_bins[variable]] = rises[1:] / np.maximum(rises[0], 1e-300)
            own = curves.shares if weights is None else design.shares_among(variable, weights)
            shares[variable, : n_bins[variable]] = own
    return slopes, shares, n_bins


def _spikiness(design: Design) -> Floats:
    kurtosis = np.zeros((2, len(design.start)))
    for variable, curves in zip(design.numeric, design.curves, strict=True):
        kurtosis[:, variable] = curves.kurtosis
    for variable, (_, shares) in zip(design.nominal, design.indicators, strict=True):
        shares = shares if len(shares) > 1 else np.r_[shares, 1 - shares].clip(_FLAT)
        kurtosis[:, variable] = (1 / shares).sum() / (len(shares) - 1) ** 2 - 3
    return np.sqrt(np.floor(kurtosis - 3.5).clip(0))  # whole numbers keep the units' rounding out of it


def _sharpen(matrix: Floats, scales: Floats, design: Design, n_rows: float) -> Floats:
    """Take the noise of coarse readings out of the ordinal columns' scores, in place (Spearman 1904).

    Answers on a scale may be the causes themselves, and then stay as they are. Or they are readings of
    finer quantities, which leak through them in a pattern that the partial correlations then show.
    Returns the factor by which each variable's chance gains grow.
    """
    inflation, terms = np.ones(len(design.start)), design.start[design.numeric]
    noise = np.array([curves.coarseness for curves in design.curves]) * 0.8
    if not noise.any() or len(terms) < 3:
        return inflation
    precision = _precision(matrix, terms, np.arange(terms.min()), 1e-3)
    between = precision - np.diag(precision.diagonal())
    units = np.sqrt(np.outer(precision.diagonal(), precision.diagonal()) / n_rows)
    seen, leaks = between / units, (between * noise) @ between / units
    plain, sharpened, invented = (_clutter(part) for part in (seen, seen + leaks, leaks))
    if sharpened - plain > invented / 4:
        return inflation
    # No more may go than the other columns leave unexplained, alone or together; and of a column
    # that they determine, nothing. A larger ridge would let the corrected matrix become indefinite.
    precision = _precision(matrix, terms, np.setdiff1d(np.arange(len(matrix)), terms), BLUR)
    noise = np.minimum(noise, 0.8 / precision.diagonal()) * (precision.diagonal() < 50)
    largest = np.linalg.eigvalsh(precision * np.sqrt(np.outer(noise, noise)))[-1]
    noise *= _MAX_CORRECTION / max(largest, _MAX_CORRECTION)
    inflation[design.numeric] = (1 - noise * precision.diagonal()) ** -0.75
    matrix[terms, terms] -= noise
    matrix[terms] /= np.sqrt(1 - noise)[:, None]
    matrix[:, terms] /= np.sqrt(1 - noise)
    scales[terms] *= np.sqrt(1 - noise)
    return inflation


def _clutter(sigmas: Floats) -> float:
    """About how many of the pairs stand clear of chance."""
    squares = np.triu(sigmas, 1) ** 2
    return float((squares / (squares + 4)).sum())


def _precision(matrix: Floats, terms: np.ndarray, given: np.ndarray, ridge: float) -> Floats:
    """Return the inverse of the partial covariance of `terms` given `given`, with `ridge` on the diagonal."""
    both = np.r_[given, terms]
    factor, failure = torch.linalg.cholesky_ex(
        torch.from_numpy(matrix[np.ix_(both, both)] + ridge * np.eye(len(both)))
    )
    if failure:  # singular to within rounding error, so every term counts as determined
        return np.eye(len(terms)) / ridge
    return torch.cholesky_inverse(factor[len(given) :, len(given) :]).numpy()


def compute_extension_ridge(gram: Gram, rows: Floats) -> Floats:
    """Return what must be added to the correlations of new terms to keep `gram.matrix` positive semidefinite.

    `rows` is [new terms, old terms + new terms], and the result is [new terms, new terms]. It is zero unless
    ordinal scores were corrected for attenuation: new terms may explain the variance that was removed.
    """
    old_count = len(gram.matrix)
    removed = (gram.variances / gram.scales**2 - 1).clip(0)
    if removed.max() < ROUNDING:
        return np.zeros((len(rows), len(rows)))
    # Removing slightly more than the correction did leaves a margin, so that no fit becomes exact.
    margin = removed * (1 / _MAX_CORRECTION - 1) / 2
    old, cross = torch.from_numpy(gram.matrix + np.diag(BLUR - margin)), torch.from_numpy(rows[:, :old_count])
    complement = torch.from_numpy(rows[:, old_count:]) - cross @ torch.linalg.solve(old, cross.T)
    eigenvalues, eigenvectors = torch.linalg.eigh(complement)
    return ((eigenvectors * (-eigenvalues).clamp(min=0)) @ eigenvectors.T).numpy()
