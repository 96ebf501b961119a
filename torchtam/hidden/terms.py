"""The few terms that a `LinearModel` keeps of a fitted graph's many functions."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats
from torchtam.hidden.linear import LinearModel
from torchtam.information.families import FURTHER_COEFFICIENT, edge_costs
from torchtam.information.measured import MeasuredSource
from torchtam.information.regression import Gram, residual_weights
from torchtam.information.source import NONE, Family, Indices, family_rows

_MOST_DIRECTIONS = 4
"""Of a nominal column's indicators."""
_MOST_TERMS = 96
_DOUBT = 3
"""The power of the columns' mean inflation by which a hidden node's edges cost more."""


class _Bend(NamedTuple):
    members: tuple[int, ...]
    weights: Floats
    fee: float


def linear_model(
    source: MeasuredSource, variables: Indices, families: list[Family], n_hidden: int, observed: Floats
) -> LinearModel:
    """Node i is `variables[i]`, with the family `families[i]`, which is in the source's numbers."""
    gram, d, nodes = source.gram, len(variables), np.argsort(variables)
    residuals = residual_weights(gram, family_rows(families))[0]
    own = [
        _own_terms(gram, target, residual) for (target, _), residual in zip(families, residuals, strict=True)
    ]
    is_rescaled = np.array([np.count_nonzero(terms) > 1 for terms in own])[nodes] & ~gram.is_nominal
    bends = [list(_bends(gram, *fitted, is_rescaled)) for fitted in zip(families, residuals, strict=True)]
    every = [bend for of_node in bends for bend in of_node]

    sums = np.vstack([*own, np.zeros((n_hidden, len(gram.matrix))), *(bend.weights for bend in every)])
    matrix = sums @ gram.matrix @ sums.T
    first = np.cumsum([0, *map(len, own), *[1] * n_hidden])
    matrix[first[d:-1], first[d:-1]] = 1
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    members, fees = np.zeros((len(matrix), 3), np.int32), np.zeros(len(matrix))
    for term, bend in enumerate(every, first[-1]):
        members[term], fees[term] = np.resize(nodes[list(bend.members)], 3), bend.fee
    return LinearModel(
        matrix / scales / scales[:, None],
        first.astype(np.int32),
        (first[-1] + np.cumsum([0, *map(len, bends), *[0] * n_hidden])).astype(np.int32),
        members,
        fees,
        _costs(source, variables, n_hidden, observed),
        np.eye(n_hidden),
        np.zeros(1),
        np.empty(len(matrix), np.int32),
        np.full(_MOST_TERMS, NONE, np.int32),
        np.empty((_MOST_TERMS, _MOST_TERMS)),
        source.prices[0].first,
        float(gram.n_rows),
        d,
    )


def _own_terms(gram: Gram, target: int, residual: Floats) -> Floats:
    """The column on its fitted scale, or the sums of its indicators that the other columns follow most."""
    own, n_leading = (
        slice(gram.start[target], gram.start[target] + gram.width[target]),
        gram.n_leading[target],
    )
    terms = np.zeros((min(max(n_leading - 1, 1), _MOST_DIRECTIONS), len(residual)))
    if n_leading == 1:
        terms[0, own] = residual[own]
    else:
        shared = gram.matrix[own] @ gram.matrix[own].T - gram.matrix[own, own] / 2
        terms[:, own] = np.linalg.eigh(shared)[1].T[::-1][: len(terms)]
    return terms


def _bends(gram: Gram, family: Family, residual: Floats, is_rescaled: np.ndarray) -> Iterator[_Bend]:
    """The parts of a fitted mean that the parents' own terms cannot give."""
    target, parents = family
    parts = defaultdict[tuple[int, ...], list[int]](list)
    for parent in parents:
        for term in range(gram.start[parent], gram.start[parent] + gram.width[parent]):
            is_leading = term < gram.start[parent] + gram.n_leading[parent]
            if residual[term] and (is_rescaled[parent] or not is_leading):
                parts[parent,].append(term)
    for term, *members in gram.products[residual[gram.products[:, 0]] != 0].tolist():
        parts[tuple(sorted({*members}))].append(term)
    for members, terms in parts.items():
        weights = np.zeros_like(residual)
        weights[terms] = residual[terms]
        n_paid = len(set(terms) - {gram.start[members[0]]})
        yield _Bend(members, weights, max(n_paid * gram.fees[target] * gram.n_rows, 1.0))


def _costs(source: MeasuredSource, variables: Indices, n_hidden: int, observed: Floats) -> Floats:
    """Coarse readings and drawn cells are noise, which a hidden node would gladly take for a cause."""
    gram, prices = source.gram, source.prices[0]
    prices, d = (
        prices._replace(inflation=prices.inflation / observed),
        len(variables),
    )
    doubt = prices.inflation.mean() ** _DOUBT
    costs = np.full((d + n_hidden,) * 2, prices.first * doubt**2)
    costs[:d, :d] = edge_costs(gram, prices)[np.ix_(variables, variables)]
    with_hidden = (doubt * (prices.first + FURTHER_COEFFICIENT * (gram.freedom - 1)) * prices.inflation)[
        variables
    ]
    costs[:d, d:], costs[d:, :d] = with_hidden[:, None], with_hidden
    return costs
