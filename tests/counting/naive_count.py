"""Random counting problems, and their sums computed one contingency table at a time."""

from typing import NamedTuple

import numpy as np
import torch

from torchtam.counting.counter import EXACT_COUNTS, KNOT_BITS, Lookups, Sums, tabulated_counts


class Problem(NamedTuple):
    codes: torch.Tensor
    n_levels: list[int]
    terms: Lookups
    targets: np.ndarray
    given: np.ndarray
    candidates: np.ndarray | None

    @property
    def batch(self):
        return self.terms, self.targets, self.given, self.candidates


def random_problem(seed, n_levels, n_rows, *, n_queries=6, most_given=3, listed=None, missing=0.0, lanes=8):
    """`listed` is the width of the candidate lists. `missing` is the share of holes in every other column."""
    rng = np.random.default_rng(seed)
    n_variables = len(n_levels)
    # A shared cause makes rows repeat, so that even huge tables have counts above 1.
    cause = rng.integers(0, 12, n_rows)
    codes = np.empty((n_variables, n_rows), np.uint8 if max(n_levels) < 256 else np.int32)
    for variable, levels in enumerate(n_levels):
        effect = rng.integers(0, levels, 12)[cause]
        codes[variable] = np.where(rng.random(n_rows) < 0.97, effect, rng.integers(0, levels, n_rows))
        codes[variable, rng.random(n_rows) < missing * (variable % 2)] = levels

    tables = rng.integers(-(2**40), 2**40, (4, len(tabulated_counts(n_rows)), lanes))
    tables[:, 0] = 0
    terms = Lookups(tables[:3], tables[3], rng.integers(0, 3, n_variables, np.int32))

    targets = rng.integers(0, n_variables, n_queries, np.int32)
    given = np.full((n_queries, most_given), -1, np.int32)
    candidates = None if listed is None else np.full((n_queries, listed), -1, np.int32)
    for query, target in enumerate(targets):
        others = rng.permutation(np.delete(np.arange(n_variables), target))
        size = most_given if query == 0 else rng.integers(most_given + 1)
        given[query, :size] = others[:size]
        if listed:
            size = rng.integers(listed + 1)
            candidates[query, :size] = rng.permutation(n_variables)[:size]
    return Problem(torch.from_numpy(codes), list(n_levels), terms, targets, given, candidates)


def naive_sums(problem):
    codes, n_levels, terms = problem.codes.numpy(), np.array(problem.n_levels), problem.terms
    present = codes < n_levels[:, None]
    lists = problem.candidates
    if lists is None:
        lists = np.tile(np.arange(len(codes)), (len(problem.targets), 1))
    sums = np.zeros((3, len(lists), lists.shape[1] + 1, terms.strata.shape[1]), np.int64)
    for query, target in enumerate(problem.targets):
        given = [variable for variable in problem.given[query] if variable >= 0]
        for slot, candidate in enumerate([*lists[query], -1]):
            joined = [*given, candidate] if candidate >= 0 else given
            rows = codes[:, present[[target, *joined]].all(0)]
            for field, conditions in enumerate([joined, given, []]):
                sums[field, query, slot] = add_terms(terms.strata, _counts(rows, conditions))
                cells = _counts(rows, [target, *conditions])
                sums[field, query, slot] += add_terms(terms.cells[terms.kind[target]], cells)
    return Sums(sums[0], None, None) if present.all() else Sums(*sums)


def add_terms(table, counts):
    total = np.zeros(table.shape[1], np.int64)
    for count, times in zip(*np.unique(counts, return_counts=True), strict=True):
        if count < EXACT_COUNTS:
            total += times * table[count]
        else:
            knot, remainder = divmod(count - EXACT_COUNTS, 2**KNOT_BITS)
            low, high = table[EXACT_COUNTS + knot], table[EXACT_COUNTS + knot + 1]
            total += times * (low + (high - low) * remainder // 2**KNOT_BITS)
    return total


def _counts(rows, variables):
    labels = np.zeros(rows.shape[1], np.int64)
    for variable in variables:
        labels = np.unique(labels * 2**20 + rows[variable], return_inverse=True)[1]
    return np.bincount(labels)


def assert_same_sums(found, expected):
    for name, ours, theirs in zip(Sums._fields, found, expected, strict=True):
        if theirs is None:
            assert ours is None, name
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)
