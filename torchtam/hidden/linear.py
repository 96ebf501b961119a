"""Hidden causes of measured columns: normal, and linear in their effects. No row is read.

The posterior mean of such a cause is a sum of its neighbours' terms, so imputing it adds one row to their
covariances (Rubin and Thayer 1982). The scales, curves and products of the default's graph are kept.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.compiled import inner_kernel, int64, kernel, reordered_step, step
from torchtam.hidden.model import ParentLists, ScoreCache, list_families, n_parents
from torchtam.information.regression import BLUR, DETERMINED
from torchtam.information.source import NONE, Indices

_MOST_STEPS = 30
_SETTLED_NATS = 0.02
_FIRST_NOISE = 0.25


class LinearModel(NamedTuple):
    """Terms are each node's own, hidden nodes included, and then the bends."""

    matrix: Floats
    """[terms, terms] covariances."""
    first: Indices
    """[nodes + 1]: where each node's own terms begin."""
    first_bend: Indices
    """[nodes + 1]: likewise for the curves and products that were fitted to it."""
    bend_members: Indices
    """[terms, 3]: the parents that a bend needs, repeated to make three."""
    bend_fees: Floats
    costs: Floats
    """[targets, parents]"""
    precision: Floats
    """[hidden, hidden], given the shown columns."""
    log_volume: Floats
    """[1]: half the log-determinant of the inverse of `precision`."""
    terms: Indices
    factored: Indices
    factor: Floats
    """Room for a family's terms, and for their Cholesky factor."""
    edge_cost: float
    n_rows: float
    n_shown: int

    @property
    def trials_per_node(self) -> float:
        return 14.0

    def score(self, target: int, parents: Indices) -> float:
        n_given, n_terms, cost = _list_terms(self, target, parents)
        if n_terms > len(self.factor):
            return -1e12 - cost
        spare = max(self.n_rows - n_terms, 1e-3)
        return self.n_rows * (_factorise(self, n_given, n_terms) - cost / spare)

    def impute(self, memory: ScoreCache, graph: ParentLists, node: int) -> None:
        targets = np.empty(len(graph), np.int32)
        targets = targets[: list_families(graph, node, targets)]
        own, is_near = self.first[node], np.zeros(len(self.matrix), np.bool_)
        for index in range(len(targets)):
            target = int64(targets[index])
            n_terms = _list_terms(self, target, graph[target, : n_parents(graph, target)])[1]
            if n_terms > len(self.factor):
                return
            for term in self.terms[:n_terms]:
                is_near[term] = term != own
        near, room, size = np.empty(len(is_near), np.int64), np.zeros((4, len(is_near))), 0
        for term in range(len(is_near)):
            near[size], size = term, size + is_near[term]
        near, weights = near[:size], room[0]
        noise = _maximise(self, graph, targets, near, weights, room[1], room[2], room[3])
        _replace(self, node, near, weights, noise)

    def forget(self, node: int) -> None:
        _replace(self, node, np.empty(0, np.int64), np.empty(0), 1.0)

    def entropy(self, memory: ScoreCache, graph: ParentLists) -> float:
        return float(self.n_rows * self.log_volume[0])

    def guess(self, node: int, children: Sequence[int], random: np.random.Generator) -> None:
        _resemble(self, node, self.first[children].astype(np.int64))

    def vary(self, node: int, child: int, random: np.random.Generator) -> None:
        self.guess(node, [child], random)

    def copy(self) -> Self:
        changing = "matrix", "precision", "log_volume", "terms", "factored", "factor"
        return self._replace(**{name: getattr(self, name).copy() for name in changing})

    def take(self, other: Self, nodes: NDArray[np.intp]) -> None:
        for term in self.first[nodes].tolist():
            self.matrix[term] = self.matrix[:, term] = other.matrix[term]
        self.precision[:], self.log_volume[:] = other.precision, other.log_volume
        self.factored[0] = NONE


@step
def _list_terms(model: LinearModel, target: int, parents: Indices) -> tuple[int, int, float]:
    """The parents', then the target's. Returns the number of the former, that of all, and the cost."""
    terms, size, cost = model.terms, 0, 0.0
    for parent in parents:
        cost += model.costs[target, parent]
        for term in range(model.first[parent], model.first[parent + 1]):
            terms[size] = term
            size += 1
    for term in range(model.first_bend[target], model.first_bend[target + 1]):
        n_found = 0
        for parent in parents:
            for member in model.bend_members[term]:
                n_found += parent == member
        if n_found == 3:
            terms[size], cost = term, cost + model.bend_fees[term]
            size += 1
    n_given = size
    for term in range(model.first[target], model.first[target + 1]):
        terms[size] = term
        size += 1
    return n_given, size, cost


@reordered_step
def _factorise(model: LinearModel, n_given: int, n_terms: int) -> float:
    """Returns the target's log-likelihood per row. The factor's diagonal is inverted."""
    matrix, terms, factor, volume = model.matrix, model.terms, model.factor, 1.0
    factored, n_known = model.factored, 0
    while n_known < n_given and factored[n_known] == terms[n_known]:
        n_known += 1
    for a in range(n_known, n_terms):
        factored[a] = terms[a] if a < n_given else NONE
        left = matrix[terms[a], terms[a]]
        for b in range(a):
            total = matrix[terms[a], terms[b]]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            factor[a, b] = total * factor[b, b]
            left -= factor[a, b] ** 2
        if a < n_given:
            factor[a, a] = 1 / math.sqrt(left) if left > DETERMINED else 0.0
        else:
            factor[a, a] = 1 / math.sqrt(max(left, BLUR))
            volume *= factor[a, a]
    return math.log(volume)


@step
def _maximise(
    model: LinearModel,
    graph: ParentLists,
    targets: Indices,
    near: NDArray[np.int64],
    weights: Floats,
    plain: Floats,
    pull: Floats,
    row: Floats,
) -> float:
    """EM with momentum, which restarts after a step downhill (O'Donoghue and Candès 2015).

    Leaves the posterior mean in `weights`, and returns the posterior variance.
    """
    own, best, noise, plain_noise, run = model.first[targets[0]], -np.inf, 1.0, 1.0, 0
    for index in range(_MOST_STEPS):
        likelihood = _pull(model, graph, targets, near, pull, row) + math.log(noise) / 2
        if likelihood < best and run > 1:
            run, noise = 0, plain_noise
            for term in near:
                weights[term] = plain[term]
        else:
            is_last = index >= _MOST_STEPS - 2 or (
                run > 3 and (likelihood - best) * model.n_rows < _SETTLED_NATS
            )
            best, momentum = likelihood if index else best, 0.0 if is_last else run / (run + 3)
            for term in near:
                weight = -pull[term] / pull[own]
                weights[term], plain[term] = weight + momentum * (weight - plain[term]), weight
            noise, plain_noise, run = (
                (plain_noise * pull[own]) ** -momentum / pull[own],
                1 / pull[own],
                run + 1,
            )
            if is_last:
                break
        _set_row(model, own, near, weights, noise, near)
    return noise


@reordered_step
def _pull(
    model: LinearModel,
    graph: ParentLists,
    targets: Indices,
    near: NDArray[np.int64],
    pull: Floats,
    row: Floats,
) -> float:
    """The families' likelihood. `pull` becomes the hidden node's row of their joint precision."""
    own, factor, likelihood = model.first[targets[0]], model.factor, 0.0
    for term in near:
        pull[term] = 0
    pull[own] = 0
    for index in range(len(targets)):
        target = int64(targets[index])
        n_given, n_terms, _ = _list_terms(model, target, graph[target, : n_parents(graph, target)])
        likelihood += _factorise(model, n_given, n_terms)
        for response in range(n_given, n_terms):
            on_hidden = 0.0
            for a in range(response, -1, -1):  # a row of the factor's inverse: a residual of variance 1
                total = 1.0 if a == response else 0.0
                for b in range(a + 1, response + 1):
                    total -= row[b] * factor[b, a]
                row[a] = total * factor[a, a]
                on_hidden += row[a] * (model.terms[a] == own)
            for a in range(response + 1):
                pull[model.terms[a]] += on_hidden * row[a]
    return likelihood


@reordered_step
def _set_row(
    model: LinearModel,
    own: int,
    near: NDArray[np.int64],
    weights: Floats,
    noise: float,
    wanted: NDArray[np.int64],
) -> None:
    """The covariances of the wanted terms with weights . near + noise, and its variance."""
    matrix, model.factored[0] = model.matrix, NONE
    for term in wanted:
        total = 0.0
        for other in near:
            total += weights[other] * matrix[term, other]
        matrix[own, term] = matrix[term, own] = total
    for other in near:
        noise += weights[other] * matrix[own, other]
    matrix[own, own] = noise


@inner_kernel
def _replace(model: LinearModel, node: int, near: NDArray[np.int64], weights: Floats, noise: float) -> None:
    """Sum the node out, and bring it back as weights . near + noise."""
    own, precision, slot = int64(model.first[node]), model.precision, node - model.n_shown
    _set_row(model, own, near, weights, noise, np.arange(len(model.matrix)))
    old, new = precision[slot].copy(), np.zeros(len(precision))
    for term in near:
        if 0 <= term - own + slot < len(new):
            new[term - own + slot] = weights[term]
    new[slot] = -1
    for a in range(len(new)):
        if old[a] != 0 or new[a] != 0:
            for b in range(len(new)):
                kept = 0.0 if a == slot or b == slot else precision[a, b] - old[a] * old[b] / old[slot]
                precision[a, b] = kept + new[a] * new[b] / noise
    model.log_volume[0] += math.log(old[slot] * noise) / 2


@kernel
def _resemble(model: LinearModel, node: int, near: NDArray[np.int64]) -> None:
    matrix, weights, variance = model.matrix, np.zeros(len(model.matrix)), 0.0
    for term in near:
        share = 1.0 if term == near[0] else math.copysign(0.5, matrix[term, near[0]])
        weights[term] = share / math.sqrt(max(matrix[term, term], BLUR))
    for a in near:
        for b in near:
            variance += weights[a] * weights[b] * matrix[a, b]
    for term in near:
        weights[term] *= math.sqrt((1 - _FIRST_NOISE) / max(variance, BLUR))
    _replace(model, node, near, weights, _FIRST_NOISE)
