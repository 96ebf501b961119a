"""From an arrow's grounds to the chance that it is right.

That is the chance of the edge times the chance of its direction. Each is a logistic regression, fitted to
simulations by scripts/calibrate_confidence.py (Platt 1999).
"""

import math
import operator

from torchtam.search.directions import Grounds

EDGE_WEIGHTS = (1.47, 0.95, 0.72, -0.64, -1.08, -1.67)
DIRECTION_WEIGHTS = (3.47, 1.32, 0.53, 2.72, -0.34)


def edge_features(of: Grounds) -> tuple[float, ...]:
    """Strength says more in a regression, whose misfit shows as weak edges."""
    strength, triangles = levelling(of.information / 0.01, 20), math.log1p(of.n_triangles)
    return (
        1,
        levelling(of.evidence / of.bar, 20),
        strength,
        strength * of.is_counted,
        triangles,
        of.is_unchecked,
    )


def direction_features(of: Grounds) -> tuple[float, ...]:
    """There is no constant, so that a direction with nothing for it has even chances."""
    # Where a regression plainly misfits, as on most real tables, an indecisive arrow is near a toss.
    trust = 1 if of.is_decisive or of.is_counted else 1 - 0.6 * of.misfit**3
    return (
        trust * levelling(max(of.margin, of.shape) / of.bar, 2),
        trust * of.is_fixed,
        math.log(of.class_odds) * (not of.is_unchecked),
        of.has_equal_entropies,
        math.log1p(of.n_triangles) * of.is_unchecked,
    )


def confidence(grounds: Grounds, *, is_directed: bool) -> float:
    """`is_directed` by prior knowledge, which is taken to be true."""
    of_edge = chance(EDGE_WEIGHTS, edge_features(grounds)) / grounds.n_versions
    return of_edge if is_directed else of_edge * chance(DIRECTION_WEIGHTS, direction_features(grounds))


def levelling(ratio: float, most: float) -> float:
    return math.log1p(min(max(ratio, 0), most))


def chance(weights: tuple[float, ...], features: tuple[float, ...]) -> float:
    return 1 / (1 + math.exp(-sum(map(operator.mul, weights, features))))
