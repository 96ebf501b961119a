"""The signs of edges in a table that is not purely nominal."""

import math
from collections.abc import Sequence

import numpy as np

from torchtam.arrays import Floats
from torchtam.counting.basis import Curves
from torchtam.information.measured import MeasuredSource
from torchtam.information.regression import residual_weights
from torchtam.information.signs import CHANCE, Signs
from torchtam.information.source import Family, family_rows

_FAMILIES_PER_PASS = 256
_RIPPLE = 0.22
"""Of its own size, what a few cosines add to a step."""


def fitted_trends(source: MeasuredSource, families: Sequence[Family]) -> Signs:
    """From the curve of each parent in the model that the family is scored by."""
    design, signs = source.terms.design, Signs()
    curves = dict(zip(design.numeric.tolist(), design.curves, strict=True))
    members, products = family_rows(families), source.gram.products
    for number, own in source.grams.split(members[:, 0]):
        gram = source.grams.each[number]
        for some in np.array_split(own, -(-len(own) // _FAMILIES_PER_PASS)):
            for index, negated, deviation in zip(some, *residual_weights(gram, members[some]), strict=True):
                target, parents = families[index]
                used, chance = (
                    products[negated[products[:, 0]] != 0],
                    CHANCE * deviation / math.sqrt(gram.n_rows),
                )
                for parent in parents:
                    terms = slice(gram.start[parent], gram.start[parent] + gram.width[parent])
                    weights = -negated[terms]
                    trend, stray = weights[0], 0.0
                    if parent in curves and weights[1:].any():
                        trend, stray = _monotone_part(curves[parent], weights / gram.scales[terms])
                    # A product tilts the curve one way in some rows, and the other way in others.
                    tilt = math.hypot(*negated[used[(used[:, 1:] == parent).any(1), 0]]) if len(used) else 0
                    is_clear = abs(trend) > max(1.5 * tilt, chance) and stray < max(
                        _RIPPLE * abs(trend), chance
                    )
                    signs[parent, target] = int(np.sign(trend) * is_clear)
    return signs


def _monotone_part(curves: Curves, weights: Floats) -> tuple[float, float]:
    """The standard deviations of the nearest monotone curve, negative if it falls, and of the rest."""
    heights, shares = curves.functions @ weights, np.convolve(curves.shares, [0.5, 0.5])
    heights -= shares @ heights
    sign = 1 if shares @ (heights * shares.cumsum()) > 0 else -1
    # Isotonic regression, by the max-min formula over the means from one knot to another (Brunk 1955).
    mass, total = np.r_[0, shares.cumsum()], np.r_[0, (sign * shares * heights).cumsum()]
    spans = mass[1:] - mass[:-1, None]
    means = np.divide(total[1:] - total[:-1, None], spans, np.full_like(spans, -np.inf), where=spans > 0)
    rising = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1].max(0)
    return sign * math.sqrt(shares @ rising**2), math.sqrt(shares @ (sign * heights - rising) ** 2)
