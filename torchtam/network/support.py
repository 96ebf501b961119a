"""Continuous nodes whose support is not the real line: point masses, bounds and integers.

The node is a latent normal variable, mapped into its bounds by the response transformation and then rounded
if it is an integer. A gate may replace it by a point mass, which is a hurdle model (Cragg 1971).
"""

import math
from typing import cast

import torch
from torch import Tensor

from torchtam.network.extrapolation import LINEAR_SCALE, count_rows_at_knots, fit_outer_tail, make_linear_warp
from torchtam.network.families import Categorical, Gaussian, compute_log_normal_mass
from torchtam.network.terms import Cells, Warp

_MAX_POINT_MASSES = 4
_MIN_MASS_FRACTION = 0.01
_MIN_ZERO_FRACTION = 0.05
"""So many zeros at the end of a column's range are a point mass, however common the next value is."""
_BOUNDS = (-1, 0, 1, 10, 100)
_NEGLIGIBLE_ROWS = 0.01
_SIGNIFICANT_ROWS = 2.0
_NARROW_INTERVAL = 1e-2
"""In standard deviations. Below it, the density gives an integer's probability more precisely."""
_OUTSIDE_LOG_PENALTY = math.log(1e-6)
"""The support is inferred, so a new value outside it is scored as very unlikely rather than impossible."""
_FAR = 1e3


class RestrictedGaussian(Gaussian):
    """The `latent` family, within `bounds` [2] and rounded if `is_integer`.

    `gate` chooses between that, as its level 0, and each of `point_masses`.
    """

    bounds: Tensor
    is_integer: Tensor
    point_masses: Tensor

    def __init__(
        self,
        latent: Gaussian,
        bounds: Tensor,
        is_integer: Tensor,
        point_masses: Tensor,
        gate: Categorical | None,
    ) -> None:
        normal = latent.intercept, latent.slopes, latent.log_scale
        noise = latent.spread_of, latent.spread, latent.spread_range, latent.noise_shape
        super().__init__(latent.strata, latent.terms, *normal, latent.warp, *noise)
        self.gate = gate
        self.register_buffer("bounds", bounds)
        self.register_buffer("is_integer", is_integer)
        self.register_buffer("point_masses", point_masses)

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        values = super().draw(cells, n, generator)
        # Rounding passes the gradient through unchanged.
        values = self.round_values(values.detach()) + (values - values.detach())
        if self.gate is None:
            return values
        choices = self.gate.draw(cells, n, generator)
        return values.where(choices == 0, self.point_masses[choices - 1])

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        """Return a log probability at point masses and integers, and a log density elsewhere."""
        knots, is_outside = cast(Warp, self.warp).knots, self.is_outside(column)
        inside = column.where(~is_outside, column.clamp(knots[0], knots[-1]))
        result = self._compute_latent_log_prob(inside, *self.given(cells, len(column)))
        result = result + _OUTSIDE_LOG_PENALTY * is_outside
        if self.gate is None:
            return result
        choices = find_gate_levels(column, self.point_masses)
        result = result + self.gate.log_prob(torch.zeros_like(choices), cells)
        mass = self.gate.log_prob(choices, cells)
        # A rounded latent value can land on a point mass too.
        mass = mass.logaddexp(result).where(self.is_integer & ~is_outside, mass)
        return result.where(choices == 0, mass)

    def to_values(self, latent: Tensor) -> Tensor:
        margin = self.is_integer / 2
        return super().to_values(latent).clamp(self.bounds[0] + margin, self.bounds[1] - margin)

    def round_values(self, values: Tensor) -> Tensor:
        """Return `values` rounded if the node is an integer."""
        return values.round().where(self.is_integer, values)

    def is_outside(self, values: Tensor) -> Tensor:
        """Return which of `values` lie at or beyond a bound, and beyond the training range."""
        (low, high), knots = self.bounds, cast(Warp, self.warp).knots
        return ((values <= low) & (values < knots[0])) | ((values >= high) & (values > knots[-1]))

    def is_latent(self, values: Tensor) -> Tensor:
        """Return which of `values` are in the support and at no point mass."""
        return ~self.is_outside(values) & (values[:, None].float() != self.point_masses.float()).all(1)

    def _compute_latent_log_prob(self, column: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        density = self.forward(column, rows, inputs)
        if not self.is_integer:
            return density
        mean, log_scale = self.normal(rows, inputs)
        edges = torch.stack([column - 0.5, column + 0.5])
        ends = (cast(Warp, self.warp)(edges.flatten())[0].view_as(edges) - mean) / log_scale.exp()
        ends = self.normalize_noise(ends)
        low = ends[0].where(edges[0] > self.bounds[0], ends[1].detach().clamp(max=0) - _FAR)
        high = ends[1].where(edges[1] < self.bounds[1], ends[0].detach().clamp(min=0) + _FAR)
        is_narrow = high - low < _NARROW_INTERVAL
        ends = torch.stack([low, high]).where(~is_narrow, ends.new_tensor([[0], [1]]))
        return density.where(is_narrow, compute_log_normal_mass(ends))


def find_gate_levels(column: Tensor, point_masses: Tensor) -> Tensor:
    """Return 1 + the index of the point mass that each value equals in float32, or 0 if it equals none."""
    is_equal, index = (column.detach().float()[:, None] == point_masses.float()).max(1)
    return (index + 1) * is_equal


def find_point_masses(column: Tensor, min_remaining_rows: int) -> Tensor:
    """Return the values that `column` repeats far more often than their neighbours.

    There are none unless `min_remaining_rows` rows and two distinct values remain.
    """
    values, counts = column.unique(return_counts=True)
    padded = torch.nn.functional.pad(counts, (1, 1))
    # Neighbours share a Poisson rate, so four times their count plus 8 is not reached by chance.
    is_mass = counts >= (4 * padded[:-2].maximum(padded[2:]) + 8).clamp(min=_MIN_MASS_FRACTION * len(column))
    for end in (0, -1):
        is_mass[end] |= (values[end] == 0) & (counts[end] >= max(_MIN_ZERO_FRACTION * len(column), 2))
    index = is_mass.nonzero()[:, 0]
    index = index[counts[index].argsort(descending=True, stable=True)[:_MAX_POINT_MASSES]]
    is_usable = len(values) - len(index) > 1 and len(column) - counts[index].sum() >= min_remaining_rows
    return values[index] if is_usable else values[:0]


def restrict_support(
    family: Gaussian, node: int, cells: Cells, point_masses: Tensor, gate: Categorical | None
) -> Gaussian:
    """Return `family` restricted to the support of `cells[node]`, or unchanged if that is the real line.

    `cells` are the rows that `family` was fitted to, which are at none of the `point_masses`.
    """
    column = cells[node]
    low, high = column.aminmax()
    if low == high:
        return family
    is_integer = (column == column.round()).all() & (point_masses == point_masses.round()).all()
    warp = family.warp or make_linear_warp(low, high)
    mean, log_scale = family.normal(*family.given(cells, len(column)))
    bounds, tails = column.new_tensor([-math.inf, math.inf]), cast(Tensor, warp.tails).clone()
    for side, sign in enumerate((-1, 1)):
        if (candidate := _find_bound(column, point_masses, sign)) is None:
            continue
        value, is_point_mass = candidate
        bound, end = value + (-sign if is_point_mass else sign) * is_integer.double() / 2, warp.knots[-side]
        if sign * (bound - end) < 0:  # an intervention set a value beyond it
            continue
        scale = -(bound - end).abs().clamp(min=1e-12 * (high - low))[None]
        weights, heights = count_rows_at_knots(warp.knots, column), warp.heights[:, None]
        bounded = fit_outer_tail(warp.knots, heights, weights, side, scale)
        linear = fit_outer_tail(warp.knots, heights, weights, side, LINEAR_SCALE * (high - low)[None])
        is_warped = family.warp is not None
        distances = -sign * family.normalize_noise((warp(bound[None])[0] - mean) / log_scale.exp())
        expected_rows = float(torch.special.ndtr(distances).sum())
        # Positivity and proportions need no evidence. Another round number must be one that the data avoid.
        is_natural = value == 0 or (value == 1 and low >= 0)
        is_avoided = expected_rows > _SIGNIFICANT_ROWS or (is_warped and bounded.explained > linear.explained)
        is_needed = expected_rows > _NEGLIGIBLE_ROWS and (is_natural or is_avoided)
        if is_point_mass or is_needed or (is_warped and value == 0):
            bounds[side], tails[side, 1] = bound, scale
            if is_warped:
                tails[side, 0] = bounded.slopes
    if gate is None and not is_integer and bounds.isinf().all():
        return family
    warp.tails, family.warp = tails, warp
    return RestrictedGaussian(family, bounds, is_integer, point_masses, gate)


def _find_bound(column: Tensor, point_masses: Tensor, sign: int) -> tuple[float, bool] | None:
    """Return the nearest point mass or round number beyond `column`, and whether it is a point mass."""
    extreme = sign * float((sign * column).max())
    # A column is bounded below by 1 only if it reaches it, as a count may. Otherwise it is merely positive.
    numbers = [value for value in _BOUNDS if sign > 0 or value <= 0 or value == extreme == 1]
    candidates = [(value, True) for value in point_masses.tolist()] + [(value, False) for value in numbers]
    beyond = [candidate for candidate in candidates if sign * (candidate[0] - extreme) >= 0]
    preferred = [candidate for candidate in beyond if candidate[1]]
    return min(preferred or beyond, key=lambda candidate: abs(candidate[0] - extreme), default=None)
