"""The terms that a family regresses on, as modules that can be saved and differentiated."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from torchtam.information import residuals

Cells = Mapping[int, Tensor]
"""A column [rows] for each node: int64 codes of a categorical one, floats of a continuous one."""

_MAX_EXPONENT = 30
"""It keeps the inverse of a logarithmic tail finite."""


class Curve(nn.Module):
    """Functions of one column: `heights` [levels or knots, functions], joined by lines between `knots`.

    `tails` [lower and upper, slope and scale, functions] continue them beyond the knots: at the distance d, a
    function has changed by slope * scale * log1p(d / scale). Without `tails`, each continues with its slope
    from end to end. The `continuation` of a curve over numeric levels gives its heights at other numbers.
    """

    heights: Tensor
    knots: Tensor | None
    tails: Tensor | None

    def __init__(
        self,
        heights: Tensor,
        knots: Tensor | None = None,
        tails: Tensor | None = None,
        continuation: "Curve | None" = None,
    ) -> None:
        super().__init__()
        self.continuation = continuation
        self.register_buffer("heights", heights)
        self.register_buffer("knots", knots)
        self.register_buffer("tails", tails)

    def forward(self, column: Tensor) -> Tensor:
        if self.knots is None:
            return self.heights.index_select(0, column)
        return _evaluate(self.knots, self.heights, self.tails, column)[0]


class Warp(nn.Module):
    """An increasing function, continued as a `Curve` is. A tail with a negative scale has an asymptote."""

    heights: Tensor
    knots: Tensor
    tails: Tensor | None

    def __init__(self, heights: Tensor, knots: Tensor, tails: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("heights", heights)
        self.register_buffer("knots", knots)
        self.register_buffer("tails", tails)

    def forward(self, column: Tensor) -> tuple[Tensor, Tensor]:
        """The height and the slope."""
        height, slope = _evaluate(self.knots, self.heights[:, None], self.tails, column)
        return height[:, 0], slope[:, 0]

    def inverse(self, heights: Tensor) -> Tensor:
        if self.tails is None:
            return _lines(self.heights, self.knots[:, None], heights)[0][:, 0]
        inside = heights.clamp(self.heights[0], self.heights[-1])
        excess, is_upper = heights - inside, heights > inside
        values = _lines(self.heights, self.knots[:, None], inside)[0][:, 0]
        slope, scale = self.tails[..., 0].index_select(0, is_upper.long()).T
        scale = scale.where(is_upper, -scale)
        exponent = (excess / slope / scale).clamp(_compute_min_exponent(heights), _MAX_EXPONENT)
        return values + scale * exponent.expm1()


def line(x: Sequence[float], y: Sequence[float]) -> tuple[float, float]:
    """The intercept and the slope of the line through two points."""
    slope = (y[1] - y[0]) / (x[1] - x[0]) if x[1] > x[0] else 1.0
    return y[0] - slope * x[0], slope


def _compute_min_exponent(like: Tensor) -> float:
    """Return the logarithm of the closest approach to an asymptote that the dtype of `like` resolves."""
    return math.log(16 * torch.finfo(like.dtype).eps)


def _evaluate(knots: Tensor, heights: Tensor, tails: Tensor | None, column: Tensor) -> tuple[Tensor, Tensor]:
    """Return the height and the slope of each function of a `Curve`, both [rows, functions]."""
    if tails is None:
        return _lines(knots, heights, column)
    inside = column.clamp(knots[0], knots[-1])
    values, slopes = _lines(knots, heights, inside)
    rows = (column != inside).nonzero()[:, 0]
    excess = (column - inside)[rows, None]
    slope, scale = tails.index_select(0, (excess[:, 0] > 0).long()).unbind(1)
    ratios = (excess.abs() / scale).clamp(min=math.expm1(_compute_min_exponent(knots)))
    values = values.index_add(0, rows, excess.sign() * slope * scale * ratios.log1p())
    return values, slopes.expand_as(values).index_copy(0, rows, slope / (1 + ratios))


def _lines(knots: Tensor, heights: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
    """The height and the slope of each function, both [rows, functions]."""
    tiny = torch.finfo(knots.dtype).tiny
    chord = (heights[-1:] - heights[:1]) / (knots[-1] - knots[0])
    if len(knots) == 2:
        return heights[0].addcmul(chord, (column - knots[0])[:, None]), chord
    slopes = torch.cat([chord, heights.diff(dim=0) / knots.diff().clamp(min=tiny)[:, None], chord])
    piece = torch.bucketize(column.detach().contiguous(), knots) + (column == knots[0])
    start, slope = (piece - 1).clamp(min=0), slopes.index_select(0, piece)
    return heights.index_select(0, start).addcmul(slope, (column - knots.take(start))[:, None]), slope


class Terms(nn.Module):
    """The functions of each parent in turn, then `products` [products, 3] of them. Index -1 is a one.

    `kept` are the functions that are terms by themselves.
    """

    kept: Tensor
    products: Tensor

    def __init__(
        self, parents: Sequence[int], curves: Sequence[Curve], kept: Tensor, products: Tensor
    ) -> None:
        super().__init__()
        self.parents, self.curves = list(parents), nn.ModuleList(curves)
        self.register_buffer("kept", kept)
        self.register_buffer("products", products)

    def lines(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The intercept and slope of each term, if there is one straight term for each parent."""
        curves = cast(list[Curve], self.curves)
        ends = [
            (one.knots, one.heights[:, 0])
            for one in curves
            if one.knots is not None and one.heights.shape == (2, 1)
        ]
        if len(ends) < len(curves) or len(self.products):
            return None
        intercepts, slopes = np.reshape([line(x.tolist(), y.tolist()) for x, y in ends], (-1, 2)).T
        return intercepts, slopes

    def forward(self, cells: Cells) -> Tensor:
        """[rows, terms]"""
        parts = [curve(cells[parent]) for parent, curve in zip(self.parents, self.curves, strict=True)]
        if not len(self.products):
            return torch.cat(parts, 1)
        functions = torch.cat([*(part.T for part in parts), parts[0].new_ones(1, len(parts[0]))])
        first, second, third = (functions.index_select(0, at % len(functions)) for at in self.products.T)
        return torch.cat([functions.index_select(0, self.kept), first * second * third]).T


def export_terms(
    scored: "residuals.Expansion", chosen: Sequence[int], nodes: Mapping[int, int]
) -> tuple[Terms, list[int]]:
    """These terms of a design, and the order that they come in. `nodes` is by each parent's variable."""
    design, terms = scored.design, np.sort(np.array(chosen, int))
    products = scored.products[terms[terms >= design.n_terms] - design.n_terms]
    curves, listed = [], list[tuple[bool, int]]()
    for variable in nodes:
        own = terms[
            (terms >= design.start[variable]) & (terms < design.start[variable] + design.width[variable])
        ]
        factors = np.intersect1d(np.flatnonzero(design.factor_owners == variable), products)
        knots, heights = design.tabulate(variable, own, factors)
        curves.append(Curve(torch.from_numpy(heights), None if knots is None else torch.from_numpy(knots)))
        listed += [(True, term) for term in own] + [(False, factor) for factor in factors]
    place = {key: index for index, key in enumerate(listed)}
    kept = [index for (is_term, _), index in place.items() if is_term]
    factors_of = [[place.get((False, factor), -1) for factor in product] for product in products]
    indices = (torch.tensor(part, dtype=torch.int64, device="cpu") for part in (kept, factors_of))
    order = [term for is_term, term in listed if is_term] + terms[terms >= design.n_terms].tolist()
    return Terms(list(nodes.values()), curves, *indices).to(design.device), order
