"""The terms of a flexible regression: a basis expansion of each column, and the smoothest interactions."""

import math
from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtr, ndtri
from torch import Tensor

from torchtam.network.terms import Curve, Terms

MAX_FUNCTIONS = 23
"""Per continuous column."""
LOGARITHM_INDEX = 2
"""Among the functions of a feature that resolves the tails."""
_MAX_KNOTS = 33
_MAX_POLYNOMIAL_KNOTS = 4
_MIN_CURVATURE = 1e-4
_MAX_INDICATORS = 512
_MAX_INTERACTIONS = 128
_MAX_INTERACTION_DEGREE = 6
_COMMON_LEVEL_FRACTION = 0.1
"""A level with this fraction of the rows is penalized as a linear term is."""


class Feature(NamedTuple):
    """A column and its basis functions, from the smoothest on."""

    cells: Tensor
    curve: Curve
    degrees: list[int]
    """The roughness of each function. A linear one has 1."""


Features = dict[int, Feature]


class Basis(NamedTuple):
    terms: Terms
    blocks: Tensor
    """[terms]. The terms of a block share one prior variance. Block 0 is not penalized."""


def build_feature(
    cells: Tensor, function_count: int = MAX_FUNCTIONS, *, resolves_tails: bool = True
) -> Feature:
    """Return up to `function_count` functions of float `cells` [rows], or the indicators of integer ones.

    With `resolves_tails`, they include a logarithm that removes the skewness, and a cubic of that.
    """
    if cells.is_floating_point():
        return _expand_numeric(cells, function_count, resolves_tails)
    return _expand_nominal(cells)


def build_basis(
    features: Features, interactions: Iterable[tuple[int, ...]], pooled: Iterable[int] = ()
) -> Basis:
    """Return every function of `features`, an intercept, and the smoothest terms of `interactions`.

    `interactions` and `pooled` hold keys of `features`. The intercept and the linear terms are not penalized,
    except that all the terms of the `pooled` features share one prior variance.
    """
    owners = [key for key, feature in features.items() for _ in feature.degrees]
    degrees = [degree for feature in features.values() for degree in feature.degrees]
    smooth: dict[int, list[int]] = {key: [] for key in features}
    for function, (owner, degree) in enumerate(zip(owners, degrees, strict=True)):
        smooth[owner] += [function] * (degree <= _MAX_INTERACTION_DEGREE)

    def compute_roughness(term: tuple[int, ...]) -> int:
        return math.prod(degrees[f] for f in term) * (len(term) - 1) ** 2

    products = (term for keys in interactions for term in product(*(smooth[key] for key in keys)))
    kept = [term for term in products if compute_roughness(term) <= _MAX_INTERACTION_DEGREE]
    kept = sorted(kept, key=compute_roughness)[:_MAX_INTERACTIONS]
    terms = [*combinations(range(len(owners)), 1), (), *kept]
    numbers = {(keys, True): 0 for keys in [(), *combinations(features, 1)]}
    numbers |= {((key,), is_linear): 1 for key in pooled for is_linear in (False, True)}
    kinds = [(tuple(owners[f] for f in term), all(degrees[f] == 1 for f in term)) for term in terms]
    blocks = [numbers.setdefault(kind, len(numbers)) for kind in kinds]
    device = next(iter(features.values())).cells.device
    factors = torch.tensor([(*term, -1, -1, -1)[:3] for term in terms], device=device)
    curves = [feature.curve for feature in features.values()]
    return Basis(
        Terms(list(features), curves, factors[: len(owners), 0], factors[len(owners) :]),
        factors.new_tensor(blocks),
    )


def _expand_numeric(cells: Tensor, function_count: int, resolves_tails: bool) -> Feature:
    """Return polynomials and then cosines of falling amplitude, all piecewise linear between quantiles.

    The basis of the search is flat in the tails, where it would leave confounding.
    """
    ordered = cells.sort().values
    knots = ordered.unique_consecutive()
    if len(knots) < 2:
        return _expand_nominal(torch.zeros_like(cells, dtype=torch.int64))
    median = knots[len(knots) // 2 - 1 : len(knots) // 2 + 1 + len(knots) % 2].mean()
    if len(knots) > _MAX_KNOTS:
        extreme = ndtri(0.5 / len(cells))
        quantiles = ndtr(np.linspace(extreme, -extreme, min(math.isqrt(len(cells)) + 1, _MAX_KNOTS)))
        knots = ordered[(quantiles * len(cells)).astype(int).tolist()].unique()
    counts = torch.searchsorted(ordered, knots) + torch.searchsorted(ordered, knots, right=True)
    ranks = counts.cpu().numpy() / (2 * len(cells))
    masses = np.diff(np.r_[0, (ranks[1:] + ranks[:-1]) / 2, 1])

    def standardize(heights: np.ndarray) -> np.ndarray:
        return (heights - masses @ heights) / math.sqrt(masses @ (heights - masses @ heights) ** 2)

    offsets = (knots - median).cpu().numpy()
    line = standardize(offsets)
    functions = [(1, line), (2, (line**2 - 1) / math.sqrt(masses @ line**4 + 1) / 2)]
    if resolves_tails and len(knots) > _MAX_POLYNOMIAL_KNOTS:
        logarithm = standardize(_symmetrize(offsets))
        cubic = standardize(logarithm**3 - logarithm * (masses @ logarithm**4))
        functions += [(2, logarithm - line), (3, cubic / 4)]
    # Ranks resolve where the rows are dense, and values where they are sparse.
    positions = ((ranks - ranks[0]) / np.ptp(ranks) + (line - line[0]) / np.ptp(line)) / 2
    functions += [(k + 1, np.cos(np.pi * k * positions) / k**1.5) for k in range(2, len(knots) - 1)]
    degrees, heights = zip(*functions[: min(function_count, len(functions) - (len(knots) == 2))], strict=True)
    return Feature(cells, Curve(cells.new_tensor(np.column_stack(heights)), knots), list(degrees))


def _symmetrize(offsets: np.ndarray) -> np.ndarray:
    """Return the shifted logarithm of the sorted `offsets` under which 0 lies midway between the ends.

    It tends to a linear function as the skewness tends to 0.
    """
    curvature = -1 / offsets[0] - 1 / offsets[-1]
    ratios = (1 + curvature * offsets).clip(min=np.finfo(float).eps)
    return np.log(ratios) / curvature if abs(curvature * offsets[0]) > _MIN_CURVATURE else offsets


def _expand_nominal(cells: Tensor) -> Feature:
    _, levels, counts = cells.unique(return_inverse=True, return_counts=True)
    counts, order = counts.sort(descending=True, stable=True)
    fractions = counts[: _MAX_INDICATORS if len(counts) > 2 else 1].double() / len(cells)
    indicators = torch.eye(len(fractions) + 1, len(fractions), dtype=fractions.dtype, device=cells.device)
    codes = order.argsort()[levels].clamp(max=len(fractions))
    degrees = (_COMMON_LEVEL_FRACTION / fractions).ceil().long().tolist()
    return Feature(codes, Curve(2 * (indicators - fractions)), degrees)
