"""Information from nearest neighbours, for continuous columns whose relations have any shape.

Around each row, the smallest cube that holds NEIGHBOURS others is found in the space of target, given
variables and candidate. Counting the rows in that cube's projections gives the Kozachenko-Leonenko entropy
of each subspace at one scale, so that their biases cancel: the estimators of Kraskov, Stögbauer and
Grassberger (2004) and of Frenzel and Pompe (2007).

Information does not change under monotone maps, so columns are replaced by ranks, ties broken at random.
The estimate's spread under independence then depends on the number of rows alone, which calibrates the
evidence, and 16-bit ranks let one vector instruction compare dozens of rows.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.compiled import kernel, step
from torchtam.data.study import Study
from torchtam.information.source import NONE, Indices, Scan, edge_cost, every_candidate
from torchtam.parallel import thread_map

NEIGHBOURS = 10
CHUNK_ROWS = 2048
"""Neighbours are sought within chunks, so time grows with the rows and not their square."""
MAX_VARIABLES = 64
WORK = 500_000
"""A table is sampled down to WORK / variables² rows, but never below one chunk."""

SPREAD = 1.2
"""An estimate of no information has a standard deviation of about SPREAD / sqrt(rows * NEIGHBOURS)."""

Ranks = NDArray[np.int16]
TOP_RANK = np.iinfo(np.int16).max
HOLE = -1


class NeighbourSource:
    entropy_orients = False

    def __init__(
        self, values: torch.Tensor, study: Study, experiments: Sequence[int], *, unit_free: bool
    ) -> None:
        self.n_variables = len(values)
        if self.n_variables > MAX_VARIABLES:
            raise ValueError(
                f"estimator 'knn' takes at most {MAX_VARIABLES} columns, and the data has {len(values):,}; "
                "leave some columns out, or use the default estimator"
            )
        random = np.random.default_rng(0)
        rows = random.permutation(values.shape[1])  # so that the chunks of a sorted table are alike
        if study.weights is not None:  # a repeated row would be its own neighbour, so rows are only thinned
            rows = rows[random.random(len(rows)) < (study.weights / study.weights.max()).cpu().numpy()[rows]]
        rows = rows[: max(CHUNK_ROWS, WORK // self.n_variables**2)]
        self.n_rows, self._is_own = len(rows), np.ones((self.n_variables, len(rows)), bool)
        if study.was_set is not None:
            self._is_own = ~study.was_set[:, rows].cpu().numpy()[experiments]
        self._ranks = np.full((self.n_variables, self.n_rows), HOLE, np.int16)
        self._entropies = np.zeros(self.n_variables)
        for variable, column in enumerate(values[:, rows].double().cpu().numpy()):
            observed = ~np.isnan(column)
            if observed.sum() > 1:
                size = abs(column[observed]).max() or 1  # keeps squares in range
                deviation = (column[observed] / size).std() or 1
                standard = column[observed] / size / deviation
                spread = _spread_ties(standard, seed=variable + 1)
                ranks = spread.argsort().argsort() + random.random(len(spread))
                self._ranks[variable, observed] = ranks * (TOP_RANK / len(spread))
                own = spread[self._is_own[variable, observed]]
                self._entropies[variable] = _spacing_entropy(own if len(own) > 1 else spread) + (
                    0 if unit_free else math.log(size * deviation)
                )
        self._sigmas = math.sqrt(2 * (edge_cost(self.n_variables) + math.log(self.n_variables) + 2))
        self._estimates: dict[tuple[int, ...], tuple[float, float, int]] = {}

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        if candidates is None:
            candidates = every_candidate(len(targets), self.n_variables)
        families = []
        for target, padded, row in zip(targets.tolist(), given.tolist(), candidates.tolist(), strict=True):
            alone = target, *sorted(parent for parent in padded if parent != NONE)
            families += [alone if added in (NONE, *alone) else (*alone, added) for added in (*row, NONE)]
        unknown = list(set(families) - self._estimates.keys())
        self._estimates.update(zip(unknown, thread_map(self._estimate, unknown), strict=True))

        shape = len(targets), candidates.shape[1] + 1
        n_parents = np.reshape([len(family) - 1 for family in families], shape)
        estimates = np.reshape([self._estimates[family] for family in families], (*shape, 3))
        known, information, rows = np.moveaxis(estimates, 2, 0)
        is_added = n_parents > n_parents[:, -1:]
        # Log odds are about sigmas² / 2. Their tangent at the threshold adds up, as a score must.
        error, least_error = (SPREAD / np.sqrt(np.maximum(n, 1) * NEIGHBOURS) for n in (rows, self.n_rows))
        evidence = self._sigmas * (information / error - self._sigmas)
        score = self._sigmas * (known - n_parents * self._sigmas * error) / least_error
        score *= self._is_own.mean(1)[targets, None]
        return Scan(
            self._entropies[targets, None] - known, information * is_added, evidence * is_added, score
        )

    def _estimate(self, family: tuple[int, ...]) -> tuple[float, float, int]:
        """I(first; the rest), I(first; last | those between), and the family's complete rows."""
        ranks = self._ranks[list(family)]
        ranks = ranks[:, (ranks != HOLE).all(0) & self._is_own[family[0]]]
        n_rows = ranks.shape[1]
        if len(family) == 1 or n_rows <= 2 * NEIGHBOURS:
            return 0.0, 0.0, n_rows
        chunks = np.array_split(ranks, math.ceil(n_rows / CHUNK_ROWS), 1)
        known, information = np.mean([_estimate_chunk(np.ascontiguousarray(chunk)) for chunk in chunks], 0)
        return known, information, n_rows


def _spread_ties(column: Floats, seed: int) -> Floats:
    """Each tied value moved at random within its rounding interval, so that the column has a density."""
    distinct, index, counts = np.unique(column, return_inverse=True, return_counts=True)
    gaps = np.diff(distinct) if len(distinct) > 1 else np.ones(1)
    widths = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])[: len(distinct)] * (counts > 1)
    return column + widths[index] * np.random.default_rng(seed).uniform(-0.5, 0.5, len(column))


def _spacing_entropy(samples: Floats) -> Floats:
    """Differential entropy along the last axis, from the distances between neighbours in sorted order."""
    n = samples.shape[-1]
    reach = max(1, round(math.sqrt(n) / 3))
    above, below = np.minimum(np.arange(n) + reach, n - 1), np.maximum(np.arange(n) - reach, 0)
    ordered = np.sort(samples)
    spacings = np.maximum(ordered[..., above] - ordered[..., below], 1e-12)
    # The log of a sum of m exponential gaps has mean digamma(m), about log(m - 1/2).
    return np.log(spacings).mean(-1) - np.log((above - below - 0.5) / n).mean()


@kernel
def _estimate_chunk(ranks: Ranks) -> tuple[float, float]:
    n_rows = ranks.shape[1]
    digamma = np.zeros(n_rows + 1)  # up to a constant, which cancels
    for count in range(1, n_rows):
        digamma[count + 1] = digamma[count] + 1 / count
    spaces = np.zeros((6, n_rows), np.int16)
    origin, target, given, parents = spaces[0], spaces[1], spaces[2], spaces[3]
    before, joint = spaces[4], spaces[5]
    known = information = 0.0
    radius = TOP_RANK // 8
    for anchor in range(n_rows):
        for variable in range(1, len(ranks) - 1):
            given, joint = joint, given  # a loop whose output is also its input would not vectorise
            _widen(given, origin if variable == 1 else joint, ranks[variable], anchor)
        _widen(target, origin, ranks[0], anchor)
        _widen(before, given, ranks[0], anchor)
        _widen(parents, given, ranks[-1], anchor)
        _widen(joint, parents, ranks[0], anchor)
        radius = _neighbour_distance(joint, radius)
        shared = digamma[_count_below(joint, radius)] - digamma[_count_below(parents, radius)]
        known += shared + digamma[n_rows] - digamma[_count_below(target, radius)]
        information += shared + digamma[_count_below(given, radius)] - digamma[_count_below(before, radius)]
    return known / n_rows, information / n_rows


@step
def _widen(out: Ranks, distances: Ranks, ranks: Ranks, anchor: int) -> None:
    """The maximum-norm distances from the anchor, with one more coordinate."""
    centre = ranks[anchor]
    for row in range(len(out)):
        out[row] = max(distances[row], np.int16(abs(np.int16(ranks[row] - centre))))


@step
def _count_below(distances: Ranks, radius: int) -> int:
    count, bound = np.int16(0), np.int16(radius)
    for row in range(len(distances)):
        count = np.int16(count + (distances[row] < bound))
    return int(count)


@step
def _neighbour_distance(distances: Ranks, guess: int) -> int:
    """The distance to the last neighbour, by bisection: counting vectorises and selecting does not."""
    low, high = 0, TOP_RANK
    while high - low > 1:
        guess = min(max(guess, low + 1), high - 1)
        count = _count_below(distances, guess)
        if count > NEIGHBOURS:
            high = guess
        else:
            low = guess
        if count == NEIGHBOURS + 1:
            break
        guess = min(2 * low + 1, (low + high) // 2) if low else high // 2
    farthest, bound = np.int16(0), np.int16(high)
    for row in range(len(distances)):
        farthest = max(farthest, distances[row] if distances[row] < bound else np.int16(0))
    return max(int(farthest), 1)
