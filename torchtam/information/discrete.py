"""Scans of categorical variables, from counts."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from torchtam.arrays import Floats, Int64
from torchtam.compiled import kernel, step
from torchtam.counting.counter import LANES, Counter, Lookups, tabulated_counts
from torchtam.counting.study import StudyCounter
from torchtam.data.study import PLAIN, Study
from torchtam.data.table import Table
from torchtam.information.source import Indices, Scan, edge_cost
from torchtam.information.terms import ENTROPY, FIRST_PRIOR, FREEDOM, ROWS, SCALE, evidence_terms

_LENIENCY_COST = 2.5
"""Added to each edge's cost, for what leave-one-out scores forgive in small tables."""
_DOUBT = 2.0
"""Standard errors taken off a score that is extrapolated from a family's complete rows."""


def counted_edge_cost(n_variables: int) -> float:
    return edge_cost(n_variables) + _LENIENCY_COST


class CountSource:
    """`n_variables` is the width of the whole table, if `codes` is only its categorical part."""

    entropy_orients = True

    def __init__(
        self,
        codes: torch.Tensor,
        n_levels: Sequence[int],
        estimator: str = "miller-madow",
        n_variables: int | None = None,
        study: Study = PLAIN,
        experiments: Sequence[int] = (),
    ) -> None:
        self._counter = counter = StudyCounter(codes, n_levels, study, experiments)
        self.n_variables, self.n_rows = len(codes), max(round(counter.n_rows * counter.copies.worth), 1)
        self._terms = evidence_terms(counter.n_rows, n_levels, counter.copies)
        self._log_levels = np.log(n_levels)
        self._edge_cost = counted_edge_cost(n_variables or self.n_variables)
        self._bias_per_cell = 0.5 if estimator == "miller-madow" else 0.0
        self._wu_yang = _WuYang(counter.n_rows, n_levels) if estimator == "wu-yang" else None
        everyone = np.arange(self.n_variables, dtype=np.int32)
        nothing = np.empty((self.n_variables, 0), np.int32)
        self._orphans = self._counter.sum_terms(self._terms, everyone, nothing, nothing).joined

    @classmethod
    def of(
        cls, table: Table, estimator: str = "miller-madow", n_variables: int | None = None
    ) -> "CountSource":
        return cls(table.codes, table.n_levels, estimator, n_variables, table.study, table.experiments)

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        joined, without, marginal = self._counter.sum_terms(self._terms, targets, given, candidates)
        fields = np.empty((len(Scan._fields), *joined.shape[:2]))
        _interpret(
            np.ascontiguousarray(joined),
            np.ascontiguousarray(joined[:, -1:] if without is None else without),
            self._orphans[targets] if marginal is None else np.ascontiguousarray(marginal),
            self._counter.own_rows[targets],
            self._counter.copies.worth,
            np.ascontiguousarray(given, np.int32),
            self._log_levels[targets],
            self._bias_per_cell,
            self._edge_cost,
            fields,
        )
        if self._wu_yang:
            fields[:2] = self._wu_yang.scan(self._counter, targets, given, candidates)
        return Scan(*fields)


@kernel
def _interpret(
    joined: Int64,
    without: Int64,
    marginal: Int64,
    own_rows: Int64,
    worth: float,
    given: Indices,
    log_levels: Floats,
    bias_per_cell: float,
    cost: float,
    fields: Floats,
) -> None:
    """Fill the fields of a Scan. `without` and `marginal` may hold one column that serves all."""
    n_queries, width, _ = joined.shape
    for query in range(n_queries):
        n_given, guess = 0, worth * log_levels[query]
        for variable in given[query]:
            n_given += variable >= 0
        entropy_before = likelihood_before = likelihood_alone = 0.0
        for index in range(width):
            if index < without.shape[1]:
                entropy_before = _entropy(without[query, index], worth, bias_per_cell)
                likelihood_before = log_likelihood(without[query, index], guess)
                likelihood_alone = log_likelihood(marginal[query, index], guess)
            sums, is_candidate = joined[query, index], index < width - 1
            entropy, likelihood = _entropy(sums, worth, bias_per_cell), log_likelihood(sums, guess)
            n_parents = n_given + is_candidate
            gain = likelihood - likelihood_alone
            if sums[ROWS] < own_rows[query]:
                gain = _extrapolate(gain, worth * sums[ROWS], worth * own_rows[query], n_parents)
            fields[0, query, index] = entropy
            fields[1, query, index] = entropy_before - entropy
            fields[2, query, index] = likelihood - likelihood_before - cost * is_candidate
            fields[3, query, index] = gain - cost * n_parents


@step
def _entropy(sums: Int64, worth: float, bias_per_cell: float) -> float:
    return (sums[ENTROPY] / SCALE + bias_per_cell * sums[FREEDOM]) / (worth * max(sums[ROWS], 1))


@step
def log_likelihood(sums: Int64, cost_of_a_guess: float) -> float:
    """Under the best prior. The uniform distribution counts as one: a table of single rows predicts it
    whatever the parents, which must not look like a gain."""
    best = sums[FIRST_PRIOR]
    for lane in range(FIRST_PRIOR + 1, LANES):
        best = max(best, sums[lane])
    return max(best / SCALE, -sums[ROWS] * cost_of_a_guess)


@step
def _extrapolate(gain: float, rows: float, all_rows: float, n_parents: int) -> float:
    """What a family would gain on all rows, so that no parent scores by dropping rows."""
    if gain <= 0:
        return gain
    variance_per_row = min(2 * gain / rows, 0.5)
    error = math.sqrt(all_rows * (all_rows / rows - 1) * variance_per_row * n_parents)
    return gain * all_rows / rows - _DOUBT * error


class _WuYang:
    """Wu and Yang's estimator, whose terms depend on the alphabet of the cells and of the strata."""

    def __init__(self, n_rows: int, n_levels: Sequence[int]) -> None:
        from torchtam.information import wu_yang

        self._entropy = wu_yang.entropy
        terms = wu_yang.terms(tabulated_counts(n_rows))
        cells, strata = np.hstack([terms, 0 * terms]), np.hstack([0 * terms, terms])
        self._terms = Lookups(cells[None], strata, np.zeros(len(n_levels), np.int32))
        self._log_levels = np.log([*n_levels, 1])  # padding indexes the last

    def scan(
        self, counter: Counter, targets: Indices, given: Indices, candidates: Indices | None
    ) -> tuple[Floats, Floats]:
        joined, without, _ = counter.sum_terms(self._terms, targets, given, candidates)
        logs = self._log_levels
        added = logs if candidates is None else np.pad(logs[candidates], ((0, 0), (0, 1)))
        of_target, of_given = logs[targets, None], logs[given].sum(1, keepdims=True)
        entropy = self._conditional(joined, of_target, of_given + added)
        before = entropy[:, -1:] if without is None else self._conditional(without, of_target, of_given)
        return entropy, before - entropy

    def _conditional(self, sums: Int64, log_target: Floats, log_strata: Floats) -> Floats:
        def entropy(part: Int64, log_alphabet: Floats) -> Floats:
            alphabet = np.rint(np.exp(np.minimum(log_alphabet, 30)))
            return self._entropy(part, np.broadcast_to(alphabet, part.shape[:-1]))

        cells, strata = np.split(sums, 2, axis=-1)
        return entropy(cells, log_target + log_strata) - entropy(strata, log_strata)
