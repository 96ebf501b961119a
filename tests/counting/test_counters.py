"""Every back end against the naive count."""

from functools import cache

import numpy as np
import pytest
import torch
from counting.naive_count import add_terms, assert_same_sums, naive_sums, random_problem

from torchtam.counting.bits import BitCounter
from torchtam.counting.counter import EXACT_COUNTS, Lookups, tabulated_counts
from torchtam.counting.products import ProductCounter

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


class WholePanel(BitCounter):
    """As on a long table."""

    def _is_dear_to_pack(self, lists):
        return True


COUNTERS = [
    pytest.param(BitCounter, id="bits"),
    pytest.param(WholePanel, id="bits-whole"),
    pytest.param(ProductCounter, id="products"),
    pytest.param(lambda codes, levels: ProductCounter(codes, levels, budget=1 << 19), id="products-tight"),
    pytest.param(lambda codes, levels: ProductCounter(codes.cuda(), levels), id="cuda", marks=needs_cuda),
]

SHAPES = {
    "binary": {"n_levels": [2] * 7, "n_rows": 500},
    "mixed levels": {"n_levels": [1, 2, 3, 5, 2, 8, 4], "n_rows": 2100},
    "two rows": {"n_levels": [2, 3, 2, 2], "n_rows": 2},
    "many variables": {"n_levels": [2, 3] * 35, "n_rows": 130, "n_queries": 2},
    "many levels": {"n_levels": [2, 32, 33, 255, 3, 70], "n_rows": 700},
    "levels past a byte": {"n_levels": [2, 3000, 3, 256, 2], "n_rows": 900},
    "wide sets": {"n_levels": [2, 7] * 20, "n_rows": 200, "n_queries": 2, "most_given": 38},
    "nothing given": {"n_levels": [2, 3, 4], "n_rows": 64, "most_given": 0},
    "many lanes": {"n_levels": [2, 3, 4, 40], "n_rows": 300, "lanes": 48},
    "counts past the exact rows": {
        "n_levels": [2, 2, 1],
        "n_rows": 3 * EXACT_COUNTS,
        "n_queries": 2,
        "most_given": 1,
    },
}


@cache
def solved(shape, listed, missing):
    problem = random_problem(list(SHAPES).index(shape), **SHAPES[shape], listed=listed, missing=missing)
    return problem, naive_sums(problem)


@pytest.mark.parametrize("make_counter", COUNTERS)
@pytest.mark.parametrize("missing", [0.0, 0.05])
@pytest.mark.parametrize("listed", [None, 0, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_sums_match_the_naive_count(shape, listed, missing, make_counter):
    problem, expected = solved(shape, listed, missing)
    before = problem.codes.clone()
    counter = make_counter(problem.codes, problem.n_levels)
    assert_same_sums(counter.sum_terms(*problem.batch), expected)
    assert_same_sums(counter.sum_terms(*problem.batch), expected)
    assert torch.equal(problem.codes, before)


@pytest.mark.parametrize("make_counter", COUNTERS)
@pytest.mark.parametrize("seed", range(25))
def test_random_shapes(seed, make_counter):
    rng = np.random.default_rng(seed)
    n_levels = rng.choice([1, 2, 2, 2, 3, 4, 9, 40, 300], rng.integers(5, 9)).tolist()
    problem = random_problem(
        seed,
        n_levels,
        int(rng.integers(1, 1500)),
        n_queries=int(rng.integers(1, 6)),
        most_given=int(rng.integers(5)),
        listed=[None, 1, 5][seed % 3],
        missing=rng.choice([0, 0.01, 0.6, 1]),
    )
    counter = make_counter(problem.codes, problem.n_levels)
    assert_same_sums(counter.sum_terms(*problem.batch), naive_sums(problem))


@pytest.mark.parametrize("make_counter", COUNTERS)
def test_an_empty_batch(make_counter):
    problem = random_problem(0, [2, 3, 4, 2], 50, n_queries=0)
    sums = make_counter(problem.codes, problem.n_levels).sum_terms(*problem.batch)
    assert sums.joined.shape == (0, 5, 8)


@pytest.mark.parametrize("make_counter", [COUNTERS[0], COUNTERS[1], COUNTERS[3]])
def test_counts_are_exact_past_the_integers_of_float32(make_counter):
    n_rows = 2**24 + 1003
    codes = torch.zeros((2, n_rows), dtype=torch.uint8)
    codes[0, :700], codes[1, 400:1002] = 1, 1
    table = np.zeros((len(tabulated_counts(n_rows)), 8), np.int64)
    table[:, 0] = tabulated_counts(n_rows) ** 2
    terms = Lookups(table[None], 3 * table, np.zeros(2, np.int32))

    sums = make_counter(codes, [2, 2]).sum_terms(
        terms, np.int32([0]), np.empty((1, 0), np.int32), np.int32([[1]])
    )

    cells, strata = [2**24 + 1, 400, 300, 302], [n_rows - 602, 602]
    np.testing.assert_array_equal(sums.joined[0, 0], add_terms(table, cells) + add_terms(3 * table, strata))


@pytest.mark.parametrize("listed", [None, 3])
@pytest.mark.parametrize("shape", ["mixed levels", "many levels", "wide sets"])
def test_threads_count_each_query_once_in_every_stage(monkeypatch, shape, listed):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    monkeypatch.setattr("torchtam.counting.bits._WORK_PER_THREAD", 1)
    monkeypatch.setattr("torchtam.counting.bits._WORK_PER_STAGE", 3000)
    problem, expected = solved(shape, listed, 0.05)
    assert_same_sums(BitCounter(problem.codes, problem.n_levels).sum_terms(*problem.batch), expected)
