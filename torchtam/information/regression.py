"""The best model of one family, from the correlations of its columns' functions. No row is read.

Every parent brings its first function, or all its indicators. Further functions and products join one at a
time while they pay a fee (forward selection), so that linear data keep the linear score. A measured target
may also change its scale, to the increasing sum h of its functions that maximises the likelihood

    1/2 - var(h | parents) / 2 + mean ln h',

which is concave (a transformation model: Box and Cox 1964; Hothorn, Möst and Bühlmann 2018). The indicators
of a nominal target are regressed together, which gives Wilks's lambda.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.compiled import int64, kernel, reordered_step, step
from torchtam.counting.basis import MOST_BINS, MOST_FUNCTIONS
from torchtam.information.source import NONE, Indices

BLUR = 1e-7
"""The share of its variance that a function of other columns is imagined to keep as noise."""
DETERMINED = 1e-9
"""A term with less than this share of its variance left adds nothing to those before it."""
WARP_FEE = 0.75
"""Nats for each bin of an h: the score follows the sample's own quantiles, like a slope for each."""
_NEWTON_STEPS = 30


class Gram(NamedTuple):
    """Terms are the functions of each variable, then products. Arrays are by variable unless said."""

    matrix: Floats
    """[terms, terms] correlations. Indicators are scaled so that those of one column act as the identity."""
    means: Floats
    scales: Floats
    """By term: it enters `matrix` as (term - mean) / scale."""
    variances: Floats
    """By term, as they were measured."""
    start: Indices
    width: Indices
    is_nominal: NDArray[np.bool_]
    n_leading: Indices
    """The functions that are always in a model: one, or all indicators."""
    freedom: Floats
    """The coefficients that they amount to."""
    slopes: Floats
    """[variables, functions, bins], against the first function."""
    shares: Floats
    """[variables, bins]"""
    n_bins: Indices
    """Zero for a variable that keeps its scale."""
    first_product: Indices
    """[variables + 1]: products are sorted by their first member."""
    products: Indices
    """[products, 4]: the term, then its members, repeated to make three."""
    fees: Floats
    """Nats per row for each further term of this target."""
    n_rows: float
    """The effective number."""


class Work(NamedTuple):
    """A partial Cholesky factorisation of the terms in play. The target's own come first."""

    terms: Indices
    factor: Floats
    """[pivots, terms]"""
    left: Floats
    """The variance of each term that the pivots leave."""
    pull: Floats
    """[responses, terms]: the covariances left, with the responses' residuals made white."""
    pivots: Indices
    scale: Floats
    """h, as weights on the target's functions."""
    scratch: Floats
    small: Floats


class FamilyFit(NamedTuple):
    likelihood: float
    """Nats per row, above a normal distribution for the first function."""
    fees: float
    """Nats per row."""
    n_pivots: int
    n_leading: int
    """The first pivots, which paid no fee."""


@kernel
def allocate(gram: Gram, n_members: int, n_candidates: int) -> Work:
    """Room for any family of this size, and for the terms of so many other variables."""
    n_responses = 1
    for width in gram.width:
        n_responses = max(n_responses, width)
    n_pivots = min(n_members * n_responses + len(gram.products), len(gram.matrix))
    n_terms = n_pivots + min(n_candidates * n_responses, len(gram.matrix))
    return Work(
        np.empty(n_terms, np.int32),
        np.empty((n_pivots, n_terms)),
        np.empty(n_terms),
        np.empty((n_responses, n_terms)),
        np.empty(n_pivots, np.int32),
        np.empty(MOST_FUNCTIONS),
        np.empty(n_terms + n_responses),
        np.empty((2 * MOST_FUNCTIONS + 5, MOST_BINS)),
    )


@step
def fit(gram: Gram, work: Work, target: int, parents: Indices) -> FamilyFit:
    """Leaves the model's `scale` and `pivots` in `work`."""
    n_terms, n_fixed = _list_terms(gram, work, target, parents)
    _keep_scale(work)
    plain = _select(gram, work, target, n_terms, n_fixed)
    if gram.n_bins[target] < 2:
        return plain
    fee = WARP_FEE * gram.n_bins[target] / gram.n_rows
    if _rescale(gram, work, target, plain.n_pivots) - fee / 2 > plain.likelihood:
        curved = _select(gram, work, target, n_terms, n_fixed)
        likelihood = _rescale(gram, work, target, curved.n_pivots) - fee
        if likelihood - curved.fees > plain.likelihood - plain.fees:
            return FamilyFit(likelihood, curved.fees, curved.n_pivots, curved.n_leading)
        _keep_scale(work)
        return _select(gram, work, target, n_terms, n_fixed)
    _keep_scale(work)
    return plain


class Linear(NamedTuple):
    """scale . (the target's functions) = weights . (these terms) + deviation * noise, all standardised."""

    scale: Floats
    terms: Indices
    weights: Floats
    deviation: float


def regress(gram: Gram, target: int, parents: Sequence[int]) -> Linear:
    """The model that the family is scored by. For a nominal target, that of its first indicator."""
    (weights,), (deviation,) = residual_weights(gram, np.array([[target, *parents]], np.int32))
    own = slice(gram.start[target], gram.start[target] + gram.width[target])
    scale, weights[own] = weights[own].copy(), 0
    terms = np.flatnonzero(weights).astype(np.int32)
    return Linear(scale, terms, -weights[terms], deviation)


@kernel
def residual_weights(gram: Gram, families: Indices) -> tuple[Floats, Floats]:
    """[families, terms]: each residual as a sum of standardised terms; and its deviation."""
    work, n_families = allocate(gram, families.shape[1], 0), len(families)
    weights, deviations = np.zeros((n_families, len(gram.matrix))), np.empty(n_families)
    for index in range(n_families):
        target, out, solved = families[index, 0], weights[index], work.scratch
        depth = fit(gram, work, target, families[index, 1 : family_size(families[index])]).n_pivots
        first, size = gram.start[target], min(gram.width[target], MOST_FUNCTIONS)
        variance = 0.0
        for a in range(size):
            out[first + a] = work.scale[a]
            for b in range(size):
                variance += work.scale[a] * work.scale[b] * gram.matrix[first + a, first + b]
        for row in range(depth - 1, -1, -1):
            along = 0.0
            for a in range(size):
                along += work.scale[a] * work.factor[row, a]
            variance -= along**2
            for later in range(row + 1, depth):
                along -= work.factor[row, work.pivots[later]] * solved[later]
            solved[row] = along / work.factor[row, work.pivots[row]]
            out[work.terms[work.pivots[row]]] = -solved[row] or 1e-300  # a zero would hide the term
        deviations[index] = math.sqrt(max(variance, 0))
    return weights, deviations


@step
def family_size(members: Indices) -> int:
    size = 0
    while size < len(members) and members[size] != NONE:
        size += 1
    return size


@step
def begin(gram: Gram, work: Work, target: int, n_terms: int) -> int:
    """Start with no pivots, and return the number of responses."""
    matrix, first, terms = gram.matrix, gram.start[target], work.terms
    for slot in range(n_terms):
        work.left[slot] = matrix[terms[slot], terms[slot]]
    for response in range(gram.n_leading[target]):
        for slot in range(n_terms):
            work.pull[response, slot] = matrix[first + response, terms[slot]]
    if gram.n_leading[target] == 1:
        pull, variance = work.pull[0], 0.0
        for slot in range(n_terms):
            pull[slot] *= work.scale[0]
        for function in range(1, gram.width[target]):
            if work.scale[function] != 0:
                for slot in range(n_terms):
                    pull[slot] += work.scale[function] * matrix[first + function, terms[slot]]
        for function in range(gram.width[target]):
            variance += work.scale[function] * pull[function]
        for slot in range(n_terms):
            pull[slot] /= math.sqrt(variance)
    return int64(gram.n_leading[target])


@reordered_step
def sweep(gram: Gram, work: Work, pivot: int, depth: int, n_terms: int, n_responses: int) -> float:
    """Regress everything on one more term. Returns the information that it adds."""
    row, source, terms = work.factor[depth], gram.matrix[work.terms[pivot]], work.terms
    norm, explained = 1 / math.sqrt(work.left[pivot]), share_explained(work, pivot, n_responses)
    for slot in range(n_terms):
        row[slot] = source[np.uint32(terms[slot])]
    for earlier in range(depth):
        other, weight = work.factor[earlier], work.factor[earlier, pivot]
        for slot in range(n_terms):
            row[slot] -= weight * other[slot]
    left, along, direction = work.left, work.scratch, work.scratch[n_terms:]
    for slot in range(n_terms):
        row[slot] *= norm
        left[slot] -= row[slot] ** 2
        along[slot] = 0
    for response in range(n_responses):
        pull = work.pull[response]
        direction[response] = weight = pull[pivot] * norm
        for slot in range(n_terms):
            pull[slot] -= weight * row[slot]
            along[slot] += weight * pull[slot]
    root = math.sqrt(1 - explained)
    for response in range(n_responses):
        pull, weight = work.pull[response], direction[response] / (root * (1 + root))
        for slot in range(n_terms):
            pull[slot] += weight * along[slot]
    work.pivots[depth], left[pivot] = pivot, 0
    return -math.log(root)


@step
def share_explained(work: Work, slot: int, n_responses: int) -> float:
    """Of what is left of the target, by this term."""
    total = 0.0
    for response in range(n_responses):
        total += work.pull[response, slot] ** 2
    share = total / work.left[slot] if work.left[slot] > DETERMINED else 0.0
    return share if share < 1 - BLUR else 1 - BLUR  # rounding after an exact fit may even overflow


@step
def append(work: Work, n_terms: int, start: int, stop: int) -> int:
    for term in range(start, stop):
        work.terms[n_terms + term - start] = term
    return n_terms + stop - start


@step
def _list_terms(gram: Gram, work: Work, target: int, parents: Indices) -> tuple[int, int]:
    """The target's terms, the leading ones of its parents, then those that must pay their way."""
    start = gram.start
    n_terms = append(work, int64(0), start[target], start[target] + gram.width[target])
    for parent in parents:
        n_terms = append(work, n_terms, start[parent], start[parent] + gram.n_leading[parent])
    n_fixed = n_terms
    for parent in parents:
        n_terms = append(
            work, n_terms, start[parent] + gram.n_leading[parent], start[parent] + gram.width[parent]
        )
        for index in range(gram.first_product[parent], gram.first_product[parent + 1]):
            n_found = 0
            for other in parents:
                n_found += (other == gram.products[index, 2]) + (other == gram.products[index, 3])
            if n_found == 2:
                work.terms[n_terms] = gram.products[index, 0]
                n_terms += 1
    return n_terms, n_fixed


@step
def _keep_scale(work: Work) -> None:
    for function in range(MOST_FUNCTIONS):
        work.scale[function] = function == 0


@step
def _select(gram: Gram, work: Work, target: int, n_terms: int, n_fixed: int) -> FamilyFit:
    n_responses = begin(gram, work, target, n_terms)
    information, fees, depth, most = 0.0, 0.0, int64(0), -0.5 * math.log(BLUR) * gram.freedom[target]
    for slot in range(gram.width[target], n_fixed):
        if work.left[slot] > DETERMINED and information < most:
            information += sweep(gram, work, slot, depth, n_terms, n_responses)
            depth += 1
    n_leading = depth
    while information < most and 4 * depth < gram.n_rows:
        # A fee grows as the rows to spare run out, as chance gains do.
        fee = gram.fees[target] * gram.n_rows / max(gram.n_rows - depth - 2, 1)
        best, best_share = int64(NONE), -math.expm1(-2 * fee)
        for slot in range(n_fixed, n_terms):
            share = share_explained(work, int64(slot), n_responses)
            if share > best_share + 1e-12:
                best, best_share = slot, share
        if best == NONE:
            break
        information += sweep(gram, work, best, depth, n_terms, n_responses)
        fees += fee
        depth += 1
    return FamilyFit(min(information, most), fees, depth, n_leading)


@reordered_step
def _rescale(gram: Gram, work: Work, target: int, depth: int) -> float:
    """Move `scale` to the best h for these pivots by Newton's method, and return its likelihood."""
    size, n_bins, first = gram.width[target], gram.n_bins[target], gram.start[target]
    slopes, shares, scale = gram.slopes[target], gram.shares[target], work.scale
    residual, system = work.small[:MOST_FUNCTIONS], work.small[MOST_FUNCTIONS : 2 * MOST_FUNCTIONS]
    slope, weights, move, change = work.small[-1], work.small[-2], work.small[-3], work.small[-4]
    for a in range(size):
        for b in range(a + 1):
            total = gram.matrix[first + a, first + b]
            for row in range(depth):
                total -= work.factor[row, a] * work.factor[row, b]
            residual[a, b] = residual[b, a] = total + BLUR * (a == b)
    for index in range(n_bins):
        slope[index] = 0
    for a in range(size):
        for index in range(n_bins):
            slope[index] += scale[a] * slopes[a, index]

    variance = gain = 0.0
    for _ in range(_NEWTON_STEPS):
        variance = 0.0
        for a in range(size):
            move[a] = 0
            for b in range(size):
                move[a] -= residual[a, b] * scale[b]
            variance -= move[a] * scale[a]
        # The best size of h is known, which spares many steps.
        stretch = 1 / math.sqrt(max(variance, BLUR * BLUR))
        for index in range(n_bins):
            slope[index] *= stretch
            change[index] = shares[index] / slope[index]
        for a in range(size):
            scale[a] *= stretch
            total = move[a] * stretch
            for index in range(n_bins):
                total += change[index] * slopes[a, index]
                weights[index] = change[index] * slopes[a, index] / slope[index]
            move[a] = total
            for b in range(a + 1):
                total = residual[a, b]
                for index in range(n_bins):
                    total += weights[index] * slopes[b, index]
                system[a, b] = total
        gain = solve(system, move, size) / 2
        if gain * gram.n_rows < 0.05:
            break
        for index in range(n_bins):
            change[index] = 0
        for a in range(size):
            for index in range(n_bins):
                change[index] += move[a] * slopes[a, index]
        reach = 1.0
        for index in range(n_bins):  # h must keep rising
            reach = min(reach, 0.8 * slope[index] / max(-change[index], 1e-300))
        for index in range(n_bins):
            slope[index] += reach * change[index]
        for a in range(size):
            scale[a] += reach * move[a]
        gain = 0.0
    for index in range(n_bins):
        gain += shares[index] * math.log(slope[index])
    return gain


@reordered_step
def solve(lower: Floats, vector: Floats, size: int) -> float:
    """Solve a symmetric system in place, by Cholesky's method. Returns the vector times the solution."""
    product = 0.0
    for a in range(size):
        for b in range(a + 1):
            total = lower[a, b]
            for c in range(b):
                total -= lower[a, c] * lower[b, c]
            lower[a, b] = total * lower[b, b] if b < a else 1 / math.sqrt(max(total, DETERMINED))
        for b in range(a):
            vector[a] -= lower[a, b] * vector[b]
        vector[a] *= lower[a, a]
        product += vector[a] ** 2
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            vector[a] -= lower[b, a] * vector[b]
        vector[a] *= lower[a, a]
    return product
