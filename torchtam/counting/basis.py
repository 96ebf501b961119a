"""The functions of a column that regressions are built from.

A measured column has its value, its normal score, and cosines of that score. An ordinal one leads with its
score. All are piecewise linear between the same quantiles, so a sum of them is a short table, and an
increasing sum has an exact slope and inverse. A nominal column has the indicators of its levels.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.data.sorting import sorted_rows

MOST_FUNCTIONS = 9
MOST_BINS = 32
_REACH = 2.6
"""Beyond this normal score the cosines are flat: too few rows lie there to shape a curve."""
LONG_TAILED = 9.0
"""The kurtosis of an exponential distribution."""
_SOFTNESS = 2.0
"""A column enters products as tanh(score / _SOFTNESS), so that no row rules them."""


class Curves(NamedTuple):
    """The functions of one measured or ordinal column."""

    knots: Floats
    functions: Floats
    """[knots, functions]"""
    factor: Floats
    """[knots], what stands for the column in a product."""
    shares: Floats
    """[knots - 1], of the rows between each two knots."""
    coarseness: float
    """The share of a normal variable's variance that is lost in reading it as this column's ties."""
    kurtosis: tuple[float, float]
    """Of the first function, and of the score."""


def curves_of(columns: Tensor, n_functions: int, *, ordinal: bool, linear: bool) -> Iterator[Curves]:
    """`columns` is [columns, rows], with no missing cell."""
    n_rows, device = columns.shape[1], columns.device
    extreme = -float(normal_quantile(np.array(0.5 / n_rows)))
    steps = torch.linspace(
        -extreme, extreme, min(math.isqrt(n_rows), MOST_BINS) + 1, dtype=torch.float64, device="cpu"
    )
    ranks = (torch.special.ndtr(steps) * n_rows).long().clamp(max=n_rows - 1).to(device)
    for block in _blocks(columns):
        check_time()
        ordered = sorted_rows(block.int() if ordinal else block)
        knots = ordered[:, ranks]
        if ordinal:  # a rare level in the middle deserves a knot too
            levels = torch.arange(MOST_BINS, dtype=knots.dtype, device=device).expand(len(knots), -1)
            knots = torch.cat([knots, levels], 1)
        below, through = (torch.searchsorted(ordered, knots, right=right) for right in (False, True))
        lower, upper = ((count.cpu().numpy() / n_rows) for count in (below, through))
        for column, *shares in zip(knots.double().cpu().numpy(), lower, upper, strict=True):
            kept, weights, curves = _of_ranks(np.array(shares).tobytes())
            curves = _with_value(curves, column[kept], weights, ordinal)
            # With room for one function only, a long-tailed column does better as its score.
            first = int(n_functions == 1 and not (linear or ordinal) and curves.kurtosis[0] > LONG_TAILED)
            kurtosis = curves.kurtosis[first], curves.kurtosis[n_functions > 1 or first]
            yield curves._replace(
                functions=curves.functions[:, first : first + n_functions], kurtosis=kurtosis
            )


def _blocks(columns: Tensor) -> tuple[Tensor, ...]:
    return columns.split(max((1 << 20) // columns.shape[1], 1)) if len(columns) else ()


@lru_cache(maxsize=16)  # columns without ties all have the same
def _of_ranks(shares: bytes) -> tuple[np.ndarray, Floats, Curves]:
    """The distinct knots, their weights and curves, from the share of the rows below and through each."""
    lower, upper = np.frombuffer(shares).reshape(2, -1)
    kept = np.unique(lower + 2 * (upper == lower), return_index=True)[1]
    kept = kept[upper[kept] > lower[kept]]
    lower, upper = lower[kept], upper[kept]
    between = np.r_[0, lower[1:] - upper[:-1], 0]
    weights = upper - lower + (between[:-1] + between[1:]) / 2
    # The mean of a normal variable over each knot's share of the rows.
    scores = (_normal_height(lower) - _normal_height(upper)) / (upper - lower)
    angles = (scores.clip(-_REACH, _REACH) / _REACH + 1) * math.pi / 2
    smooth = _orthonormal(
        np.column_stack([scores, np.cos(np.outer(angles, np.arange(2, MOST_FUNCTIONS + 1)))]), weights
    )
    factor, kurtosis = np.tanh(scores / _SOFTNESS), weights @ smooth[:, 0] ** 4
    bins = np.diff(np.r_[0, (lower + upper)[1:-1] / 2, 1])
    return (
        kept,
        weights,
        Curves(
            scores, smooth, factor - weights @ factor, bins, 1 - weights @ scores**2, (kurtosis, kurtosis)
        ),
    )


def _with_value(curves: Curves, knots: Floats, weights: Floats, ordinal: bool) -> Curves:
    if len(knots) < 2:
        return Curves(np.arange(2.0), np.zeros((2, MOST_FUNCTIONS)), np.zeros(2), np.ones(1), 0.0, (0, 0))
    if ordinal:
        return curves._replace(knots=knots)
    # The value is not made orthogonal to the score, so that either can serve alone.
    value = (knots - knots[len(knots) // 2]) / (knots[-1] - knots[0])
    value -= weights @ value
    value /= math.sqrt(weights @ value**2)
    functions = np.column_stack([value, curves.functions])
    return Curves(
        knots, functions, curves.factor, curves.shares, 0.0, (weights @ value**4, curves.kurtosis[1])
    )


def _orthonormal(functions: Floats, weights: Floats) -> Floats:
    """Each function less those before it, with mean 0 and variance 1; zeros where the knots run out."""
    roots = np.sqrt(weights)[:, None]
    q, r = np.linalg.qr(np.hstack([roots, roots * functions]))
    result = np.zeros_like(functions)
    result[:, : len(r) - 1] = (q * np.sign(r.diagonal()) * (abs(r.diagonal()) > 1e-6))[:, 1:] / roots
    return result


def normal_quantile(shares: Floats) -> Floats:
    return torch.special.ndtri(torch.from_numpy(shares)).numpy()


def _normal_height(shares: Floats) -> Floats:
    return np.exp(-(normal_quantile(shares) ** 2) / 2) / math.sqrt(2 * math.pi)
