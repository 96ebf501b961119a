"""Scores of families, and quick estimates of what each further parent would add."""

import math
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats
from torchtam.compiled import int64, kernel, step
from torchtam.information.logistic import MOST_COEFFICIENTS, Rows, class_shares, logistic
from torchtam.information.regression import (
    BLUR,
    DETERMINED,
    Gram,
    Work,
    allocate,
    append,
    begin,
    family_size,
    fit,
    share_explained,
    sweep,
)
from torchtam.information.source import NONE, Indices

FURTHER_COEFFICIENT = 1.5
"""Nats for each of an edge's coefficients after the first: chance passes wide edges no more often then."""


class Prices(NamedTuple):
    """What edges cost. Arrays are by variable."""

    first: float
    """Nats for an edge's first coefficient."""
    spikiness: Floats
    """[2, variables]: the root of the excess kurtosis of the first function, and of the score."""
    inflation: Floats
    """By which undoing coarse readings multiplies chance gains."""


@kernel
def score_families(gram: Gram, prices: Prices, rows: Rows, families: Indices, alone: Floats) -> Floats:
    """[families, 2]: each family's likelihood per row above that of its target `alone`, and its score.

    A family is its target, then its parents, then padding.
    """
    work, out = allocate(gram, families.shape[1], 0), np.empty((len(families), 2))
    for index in range(len(families)):
        target, parents = families[index, 0], families[index, 1 : family_size(families[index])]
        model = fit(gram, work, target, parents)
        likelihood, fees, depth, n_logits = model.likelihood, model.fees, model.n_pivots, gram.freedom[target]
        spikes = _spikes(prices, work, target)
        if gram.is_nominal[target] and depth and rows.is_bounded:
            shares, entropy = class_shares(gram, target)
            # Wilks's lambda agrees for weak effects, and must level off where nothing is left to explain.
            likelihood = -entropy * math.expm1(-likelihood / entropy)
            if len(rows.terms) and (depth + 1) * n_logits <= MOST_COEFFICIENTS:
                likelihood, spikes = entropy + logistic(gram, rows, work, target, depth, shares), 0.0
            # Chances bend where logits do not, so the curves that Wilks's lambda chose may be idle.
            if (
                len(rows.terms)
                and model.n_leading < depth
                and (model.n_leading + 1) * n_logits <= MOST_COEFFICIENTS
            ):
                plain = entropy + logistic(gram, rows, work, target, model.n_leading, shares)
                if plain > likelihood - fees:
                    likelihood, fees, depth, spikes = plain, 0.0, model.n_leading, 0.0
        cost = _total_cost(gram, prices, target, parents, spikes)
        if work.scale[1] == 0 and alone[target] > 0:
            # Spikes must clear their threshold from a normal target, which lies this far below `alone`.
            cost = max(cost - gram.n_rows * alone[target], _total_cost(gram, prices, target, parents, 0.0))
        charge = fees + cost / _spare(gram, depth + n_logits)
        out[index, 0] = likelihood - alone[target]
        out[index, 1] = gram.n_rows * (out[index, 0] - charge)
    return out


@kernel
def screen(
    gram: Gram, prices: Prices, families: Indices, candidates: Indices, queries: np.ndarray, out: Floats
) -> None:
    """Fill `out` [3, families, candidates] with what each candidate adds while the family's model is held:
    its information, the nats that it surely gains, and those that it might at half the cost.
    """
    work = allocate(gram, families.shape[1], candidates.shape[1])
    kept, is_member = np.empty_like(work.pivots), np.full(len(gram.start) + 1, NONE)
    for query in queries:
        target, parents = families[query, 0], families[query, 1 : family_size(families[query])]
        depth = fit(gram, work, target, parents).n_pivots
        spikes = _spikes(prices, work, target)
        cost = _total_cost(gram, prices, target, parents, spikes)
        for member in families[query]:
            is_member[member] = is_member[NONE] = query
        for row in range(depth):
            kept[row] = work.terms[work.pivots[row]]
        n_terms = at = gram.width[target] + depth
        for row in range(depth):
            work.terms[gram.width[target] + row] = kept[row]
        for candidate in candidates[query]:
            if is_member[candidate] != query:
                n_terms = append(
                    work, n_terms, gram.start[candidate], gram.start[candidate] + gram.width[candidate]
                )
        n_responses = begin(gram, work, target, n_terms)
        for row in range(depth):
            sweep(gram, work, gram.width[target] + int64(row), int64(row), n_terms, n_responses)

        used = depth + gram.freedom[target]
        for slot, candidate in enumerate(candidates[query]):
            if is_member[candidate] == query:
                out[0, query, slot], out[1, query, slot], out[2, query, slot] = 0, 0, -np.inf
                continue
            explained = left = best = total = 0.0
            for term in range(at, at + gram.n_leading[candidate]):
                left += work.left[term]
                for response in range(n_responses):
                    explained += work.pull[response, term] ** 2
            explained *= gram.freedom[candidate] / left if left > DETERMINED else 0
            if not explained < 2 * gram.freedom[candidate]:  # rounding after an exact fit, even to NaN
                explained = 0.0
            gain = explained / 2 if gram.is_nominal[target] else -math.log(max(1 - explained, BLUR)) / 2
            for term in range(at + gram.n_leading[candidate], at + gram.width[candidate]):
                extra = max(share_explained(work, int64(term), n_responses) / 2 - gram.fees[target], 0)
                best, total = max(best, extra), total + extra
            at += gram.width[candidate]
            charge = (cost + _cost(gram, prices, target, candidate, spikes)) / _spare(
                gram, used + gram.freedom[candidate]
            )
            charge -= cost / _spare(gram, used)
            out[0, query, slot] = max(gain, best)
            out[1, query, slot] = gram.n_rows * (max(gain, best) - charge)
            out[2, query, slot] = gram.n_rows * (gain + total - charge / 2)


@kernel
def edge_costs(gram: Gram, prices: Prices) -> Floats:
    """[targets, parents], for the target on its spikier scale."""
    costs = np.empty((len(gram.start), len(gram.start)))
    for a in range(len(costs)):
        for b in range(len(costs)):
            costs[a, b] = _cost(gram, prices, a, b, max(prices.spikiness[0, a], prices.spikiness[1, a]))
    return costs


@step
def _spare(gram: Gram, width: float) -> float:
    """The rows that a family's chance gains shrink with (Bartlett's correction)."""
    return gram.n_rows - width - 0.5 if gram.n_rows > width + 1 else 1e-3 / width


@step
def _spikes(prices: Prices, work: Work, target: int) -> float:
    """The target's spikiness on the scale that its model has."""
    return prices.spikiness[int64(work.scale[1] != 0), target]


@step
def _total_cost(gram: Gram, prices: Prices, target: int, parents: Indices, spikes: float) -> float:
    total = 0.0
    for parent in parents:
        total += _cost(gram, prices, target, parent, spikes)
    return total


@step
def _cost(gram: Gram, prices: Prices, a: int, b: int, of_target: float) -> float:
    cost = prices.first + FURTHER_COEFFICIENT * (gram.freedom[a] * gram.freedom[b] - 1)
    # Two spiky columns correlate whenever their spikes meet. Chance meetings have Poisson's tail and not the
    # normal's, which puts the threshold further out (Bennett 1962).
    spikes = of_target * max(prices.spikiness[0, b], prices.spikiness[1, b])
    if spikes > 0:
        height = cost * spikes**2 / gram.n_rows
        excess = math.sqrt(2 * height) + height / 3
        for _ in range(3):
            excess = (height + excess) / math.log1p(excess) - 1
        cost = max(cost, -gram.n_rows * math.log(max(1 - (excess / spikes) ** 2, 0.01)) / 2)
    return cost * prices.inflation[a] * prices.inflation[b]
