"""What the residuals of fitted families show about the noise: its shape, and what its size follows."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.counting.moments import product
from torchtam.data.study import tally
from torchtam.information.correlations import ROUNDING, Grams
from torchtam.information.regression import BLUR, Gram
from torchtam.information.residuals import Expansion
from torchtam.information.source import Family

_SHAPE_BINS = 32
_SOFTNESS = 1.0
_MOST_SPREADING = 3
_SCALE_FACTORS = (0.0, 0.6, 0.8, 1.0)
"""From the standardized size of a residual to its log deviation: 0.8 for normal noise."""


def noise_sizes(terms: Expansion, grams: Grams, families: Sequence[Family]) -> Floats:
    """[families, terms]: the correlations of each residual's size with the design's terms."""
    design, first = terms.design, slice(terms.design.n_terms)
    cross = torch.zeros(len(families), design.n_terms, dtype=torch.float64, device=design.device)
    sums = cross.new_zeros(2, len(families))
    for chunk, residuals, counting in terms.residuals([grams], families, [cross, sums]) if families else ():
        squares = residuals.abs_().add_(0.1)
        sizes = squares.sqrt()  # nearly normal, whatever the tails
        if counting is not None:
            sizes, squares = sizes.mul_(counting), squares.mul_(counting)
        cross += product(sizes.T, chunk.terms[:, first])
        sums += torch.stack([sizes.sum(0), squares.sum(0)])
    correlations, totals = cross.cpu().numpy(), sums.cpu().numpy()
    for number, own in grams.split(np.array([target for target, _ in families], np.int32)):
        gram = grams.each[number]
        mean, square = totals[:, own] / gram.n_rows
        covariances = correlations[own] / gram.n_rows - np.outer(mean, gram.means[first])
        deviations = np.sqrt(np.maximum(square - mean**2, ROUNDING))
        correlations[own] = covariances / deviations[:, None] / gram.scales[first]
    return correlations


def spread_families(
    terms: Expansion, grams: Grams, families: Sequence[Family], may_join: NDArray[np.bool_]
) -> list[Family]:
    """The families with the further parents that their noise's size follows."""
    order = np.argsort(terms.design.start)
    owners = order.repeat(terms.design.width[order])
    least_nats = math.log(len(families) * len(owners)) + 4
    grown: dict[Family, tuple[int, ...]] = {}
    for (target, parents), sizes, is_free in zip(
        families, noise_sizes(terms, grams, families), may_join, strict=True
    ):
        gram = grams.of(target)
        least = least_nats / gram.n_rows
        suspects = np.unique(
            owners[(sizes**2 / 2 > least) & is_free[owners] & (gram.n_bins[target] > 1)]
        ).tolist()
        members, known = parents, spread_terms(gram, target, parents, sizes)[1] if suspects else 0
        for _ in range(min(len(suspects), _MOST_SPREADING)):
            best, added = max(
                (spread_terms(gram, target, (*members, one), sizes)[1], one) for one in suspects
            )
            if best - known < least:
                break
            members, known = tuple(sorted((*members, added))), best
            grown[target, members] = parents
    # A parent that the mean lacks shows in the size too, so the larger family's own noise must confirm it.
    return [
        (target, members)
        for ((target, members), parents), sizes in zip(
            grown.items(), noise_sizes(terms, grams, list(grown)), strict=True
        )
        if spread_terms(gram := grams.of(target), target, members, sizes)[1]
        > spread_terms(gram, target, parents, sizes)[1] + least_nats / gram.n_rows
    ]


def spread_gains(terms: Expansion, grams: Grams, families: Sequence[Family]) -> dict[Family, float]:
    """Return the nats per row that each family gains if its log residual variance is linear in some terms.

    The terms and their relative weights come from the residual's size, which is robust to long tails. That
    regression finds only about 0.6 of the normal likelihood's gain, so the likelihood is then evaluated.
    """
    gains, weights, fees = dict.fromkeys(families, 0.0), dict[Family, Floats](), []
    for family, sizes in zip(gains, noise_sizes(terms, grams, list(gains)), strict=True):
        gram = grams.of(family[0])
        chosen, gain = spread_terms(gram, *family, sizes)
        if chosen:
            slopes = np.linalg.solve(gram.matrix[np.ix_(chosen, chosen)], sizes[chosen]) / gram.scales[chosen]
            weights[family] = np.zeros(terms.design.n_terms)
            weights[family][chosen] = slopes * math.exp(gain)
            gains[family] = gain
            fees.append(len(chosen) * gram.fees[family[0]])
    if weights:
        for family, gain in zip(weights, _compute_scale_gains(terms, grams, weights) - fees, strict=True):
            gains[family] = max(gains[family], gain)
    return gains


def _compute_scale_gains(terms: Expansion, grams: Grams, weights: dict[Family, Floats]) -> Floats:
    """Return each family's gain in nats per row, with a log deviation proportional to its weighted terms."""
    device, matrix = terms.design.device, np.array([*weights.values()])
    offsets = [own @ grams.of(target).means[: len(own)] for (target, _), own in weights.items()]
    slopes, intercepts = (torch.tensor(x, dtype=torch.float32, device=device) for x in (matrix.T, offsets))
    sums = torch.zeros(2, len(_SCALE_FACTORS), len(weights), dtype=torch.float64, device=device)
    for chunk, residuals, counting in terms.residuals([grams], list(weights), [sums]):
        predictors = product(chunk.terms[:, : len(slopes)], slopes).sub_(intercepts).clamp_(-3, 3)
        squares, counted = residuals.square_(), predictors
        if counting is not None:
            squares, counted = squares * counting, predictors * counting
        for index, factor in enumerate(_SCALE_FACTORS):
            sums[0, index] += factor * counted.sum(0)
            sums[1, index] += predictors.mul(-2 * factor).exp_().mul_(squares).sum(0)
    log_deviations, variances = sums.cpu().numpy() / [grams.of(target).n_rows for target, _ in weights]
    likelihoods = -log_deviations - np.log(np.maximum(variances, BLUR)) / 2
    return likelihoods.max(0) - likelihoods[0]


def spread_terms(gram: Gram, target: int, parents: Sequence[int], sizes: Floats) -> tuple[list[int], float]:
    """The parents' functions that a residual's size follows, by forward selection, and their gain per row."""
    terms = [
        term
        for parent in parents
        for term in range(gram.start[parent], gram.start[parent] + gram.width[parent])
    ]
    left, pull = gram.matrix[np.ix_(terms, terms)], sizes[terms]
    chosen, gain, unexplained = list[int](), 0.0, 1.0
    while terms:
        shares = pull**2 / np.maximum(left.diagonal(), 1e-3) / unexplained
        kept = max(1 - shares[best := shares.argmax()], BLUR)
        if (added := -math.log(kept) / 2 - gram.fees[target]) <= 0:
            break
        chosen, gain, unexplained = [*chosen, terms[best]], gain + added, unexplained * kept
        along = left[best] / left[best, best]
        left, pull = left - np.outer(along, left[best]), pull - along * pull[best]
    return chosen, gain


def shape_gains(terms: Expansion, models: Sequence[Grams], families: Sequence[Family]) -> Floats:
    """The nats that each model gains if its noise may have any shape: a histogram's over the normal's."""
    n_bins, device = min(math.isqrt(round(terms.design.sizes[0])), _SHAPE_BINS), terms.design.device
    n_models = len(models) * len(families)
    counts = torch.zeros(n_models * n_bins, dtype=torch.float64, device=device)
    firsts = torch.arange(n_models, dtype=torch.int32, device=device) * n_bins
    for _, residuals, counting in terms.residuals(models, families, [counts]):
        # Narrow bins in the middle, where the bulk of a long-tailed residual lies.
        places = (
            residuals.div_(residuals.abs().add_(_SOFTNESS)).add_(1).mul_(n_bins / 2).clamp_(0, n_bins - 1)
        )
        weights = None if counting is None else counting.flatten().double()
        counts += tally((places.int() + firsts).flatten(), len(counts), weights)
    edges = torch.linspace(-1, 1, n_bins + 1, dtype=torch.float64, device="cpu")
    edges = edges * _SOFTNESS / (1 - edges.abs())
    observed = counts.view(-1, n_bins).cpu()
    expected = observed.sum(1, keepdim=True) * torch.special.ndtr(edges).diff()
    gains = torch.xlogy(observed, observed / expected.clamp(min=0.1)).sum(1)
    return (gains - n_bins).clamp(min=0).view(len(models), -1).numpy()
