"""Fitting how a family's curves and response transformation continue beyond the training range.

Each end continues as the shifted logarithm that fits best, of which a line is the limit. So a linear effect
stays linear, a logarithmic one stays logarithmic, and one that has saturated stays nearly constant.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from torchtam.network.families import Gaussian, Regression
from torchtam.network.terms import Cells, Curve, Terms, Warp

LINEAR_SCALE = 1e12
"""The scale of a linear tail, as a multiple of the range."""
_MIN_LINEAR_FRACTION = 0.99
"""A curve that a line explains so well continues as that line, whatever term joined it by chance."""


class Tail(NamedTuple):
    """At the distance d beyond the end, a function has changed by slope * scale * log1p(d / scale)."""

    slopes: Tensor
    """[functions], at the end."""
    scale: Tensor
    """Positive for logarithmic growth, and negative for an asymptote at the distance -scale."""
    explained: Tensor
    """The sum of squares that it explains."""


def fit_tails(family: Regression, node: int, cells: Cells, levels: dict[int, Tensor]) -> None:
    """Set the tails of the curves of `family`, the fit of `node` to `cells`.

    `levels` holds the numeric levels of the categorical parents whose curves need a continuation.
    """
    if isinstance(family, Gaussian) and (warp := family.warp) is not None:
        weights = count_rows_at_knots(warp.knots, cells[node])
        tails = [fit_tail(warp.knots, warp.heights[:, None], weights, side) for side in (0, 1)]
        warp.tails = _stack_unbounded(tails, warp.knots)
    if not isinstance(terms := family.terms, Terms):
        return
    if isinstance(family, Gaussian) and family.spread_of is not None:
        family.spread_range = torch.stack(terms(cells)[:, family.spread_of].aminmax(dim=0))
    slopes = cast(Tensor, family.slopes).detach()
    slopes = slopes.T if isinstance(family, Gaussian) else slopes.view(len(slopes), -1)
    curves = cast(list[Curve], terms.curves)
    widths = [curve.heights.shape[1] for curve in curves]
    effects = slopes.new_zeros(sum(widths), slopes.shape[1])
    effects[terms.kept] = slopes[: len(terms.kept)]
    for parent, curve, coefficients in zip(terms.parents, curves, effects.split(widths), strict=True):
        if curve.knots is not None:
            _fit_curve_tails(curve, coefficients, cells[parent])
        elif curve.continuation is not None:
            _fit_curve_tails(curve.continuation, coefficients, levels[parent][cells[parent]])
        elif parent in levels:
            curve.continuation = _fit_trend(curve.heights, coefficients, levels[parent], cells[parent])


def fit_tail(
    knots: Tensor, heights: Tensor, weights: Tensor, side: int, scales: Tensor | None = None
) -> Tail:
    """Fit `heights` [knots, functions] by weighted least squares, with the best of `scales`.

    `side` is 0 for the lower end and 1 for the upper one.
    """
    sign, end, width = 2 * side - 1, knots[-side], knots[-1] - knots[0]
    if scales is None:
        powers = 2 ** torch.arange(-12, 7, 0.5, dtype=knots.dtype, device=knots.device)
        scales = width * torch.cat([powers.new_tensor([LINEAR_SCALE]), 1 + powers, -powers[powers >= 1]])
        if knots[0] > 0 or knots[-1] < 0:  # the plain logarithm
            scales = torch.cat([scales, sign * end[None]])
    bases = sign * scales * (sign * (knots - end)[:, None] / scales).log1p()
    weights = weights / weights.sum()
    bases = bases - weights @ bases
    covariances, variances = (bases.T * weights) @ heights, weights @ bases.square()
    explained = (covariances.square().sum(1) / variances).nan_to_num(-1)
    best = explained.argmax()
    return Tail(covariances[best] / variances[best], scales[best], explained[best])


def fit_outer_tail(
    knots: Tensor, heights: Tensor, weights: Tensor, side: int, scales: Tensor | None = None
) -> Tail:
    """Return `fit_tail` of the half of the knots that is nearer to the end."""
    half = slice((len(knots) - 1) // 2, None) if side else slice(len(knots) // 2 + 1)
    return fit_tail(knots[half], heights[half], weights[half], side, scales)


def count_rows_at_knots(knots: Tensor, column: Tensor) -> Tensor:
    """Return the number of values of `column` that are nearest to each knot, plus one."""
    nearest = torch.bucketize(column.contiguous(), (knots[1:] + knots[:-1]) / 2)
    return torch.bincount(nearest, minlength=len(knots)).to(knots.dtype) + 1


def make_linear_warp(low: Tensor, high: Tensor) -> Warp:
    """Return the identity with knots at `low` and `high`."""
    knots = torch.stack([low, high])
    tail = torch.stack([torch.ones_like(low), (high - low) * LINEAR_SCALE])
    return Warp(knots.clone(), knots, tail.repeat(2, 1)[..., None])


def _fit_curve_tails(curve: Curve, coefficients: Tensor, column: Tensor) -> None:
    """The terms share the scale that fits their sum. A factor of interaction terms gets its own."""
    knots, heights = cast(Tensor, curve.knots), curve.heights
    if len(knots) < 3 or not heights.numel():
        return
    weights, is_term = count_rows_at_knots(knots, column), coefficients.any(1)
    curve.tails = heights.new_empty(2, 2, heights.shape[1])
    targets = [(is_term.nonzero()[:, 0], heights @ coefficients)]
    targets += [(index, heights[:, index]) for index in (~is_term).nonzero()]
    for functions, target in targets:
        fit, linear = fit_outer_tail, (knots[-1:] - knots[0]) * LINEAR_SCALE
        variance = weights @ (target - weights @ target / weights.sum()).square().sum(1) / weights.sum()
        if fit_tail(knots, target, weights, 1, linear).explained > _MIN_LINEAR_FRACTION * variance:
            fit, scales = fit_tail, [linear, linear]
        else:
            scales = [fit(knots, target, weights, side).scale[None] for side in (0, 1)]
        tails = [fit(knots, heights[:, functions], weights, side, scales[side]) for side in (0, 1)]
        curve.tails[..., functions] = _stack_unbounded(tails, knots)


def _fit_trend(heights: Tensor, coefficients: Tensor, levels: Tensor, codes: Tensor) -> Curve:
    """Return the least-squares line through the levels' `heights`, its slope shrunk by its R squared.

    Where the numbers are mere labels, an unseen one then gets about the average effect.
    """
    weights = torch.bincount(codes, minlength=len(levels)).to(heights.dtype) / len(codes)
    centred, mean = levels - weights @ levels, weights @ heights
    variance, tiny = weights @ centred.square(), torch.finfo(heights.dtype).tiny
    slopes = (weights * centred) @ heights / variance.clamp(min=tiny)
    effects = (heights - mean) @ coefficients if coefficients.any() else heights - mean
    explained = ((weights * centred) @ effects).square().sum()
    slopes = slopes * explained / (variance * (weights @ effects.square()).sum()).clamp(min=tiny)
    return Curve(torch.stack([mean, mean + slopes]), weights @ levels + levels.new_tensor([0, 1]))


def _stack_unbounded(tails: list[Tail], knots: Tensor) -> Tensor:
    """Return [side, slope and scale, functions]. A tail with an asymptote becomes its tangent."""
    linear = (knots[-1] - knots[0]) * LINEAR_SCALE
    return torch.stack(
        [
            torch.stack([slopes, scale.where(scale > 0, linear).expand_as(slopes)])
            for slopes, scale, _ in tails
        ]
    )
