"""What the tensor back end promises beyond right sums."""

from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pytest
import torch
from counting.naive_count import assert_same_sums, naive_sums, random_problem
from launches import replay
from torch.utils._python_dispatch import TorchDispatchMode

import torchtam
from torchtam.counting import study
from torchtam.counting.products import ProductCounter
from torchtam.counting.products_indicators import multiply

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")),
]


BOTH_PATHS = random_problem(0, [2, 3, 50, 2, 4, 2], 3000, n_queries=12, missing=0.1)


class Allocations(TorchDispatchMode):
    """Runs out of memory on any tensor above the limit."""

    def __init__(self, limit):
        super().__init__()
        self.limit, self.refused = limit, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not operation.is_view and result.nbytes > self.limit:
            self.refused += 1
            raise torch.OutOfMemoryError
        return result


@contextmanager
def deterministic(_device):
    before = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "mode", [torch.autocast, deterministic, lambda _: torch.inference_mode(), lambda _: torch.device("meta")]
)
def test_the_callers_modes_change_nothing(mode, device):
    codes, expected = BOTH_PATHS.codes.to(device), naive_sums(BOTH_PATHS)
    with mode(device):
        counter = ProductCounter(codes, BOTH_PATHS.n_levels)
        assert_same_sums(counter.sum_terms(*BOTH_PATHS.batch), expected)
    assert_same_sums(counter.sum_terms(*BOTH_PATHS.batch), expected)


def test_running_out_of_memory_shrinks_the_chunks():
    counter = ProductCounter(BOTH_PATHS.codes, BOTH_PATHS.n_levels)
    with Allocations(limit=800_000) as allocations:
        sums = counter.sum_terms(*BOTH_PATHS.batch)
    assert allocations.refused
    assert_same_sums(sums, naive_sums(BOTH_PATHS))


def test_a_hopeless_lack_of_memory_is_reported():
    counter = ProductCounter(BOTH_PATHS.codes, BOTH_PATHS.n_levels)
    with Allocations(limit=100), pytest.raises(torch.OutOfMemoryError):
        counter.sum_terms(*BOTH_PATHS.batch)


@pytest.mark.parametrize("n_levels", [[2] * 12, [5000] * 12])
def test_no_tensor_outgrows_the_budget(n_levels):
    problem, budget = random_problem(0, n_levels, 4000, n_queries=30, most_given=4, listed=4), 1 << 21
    with Allocations(limit=budget) as allocations:
        sums = ProductCounter(problem.codes, n_levels, budget=budget).sum_terms(*problem.batch)
    assert not allocations.refused
    assert_same_sums(sums, naive_sums(problem))


@pytest.mark.parametrize("device", DEVICES)
def test_a_small_deep_product_is_folded(products, device):
    flags = torch.rand((96, 1 << 16), generator=torch.Generator().manual_seed(0)) < 0.5
    left, right = flags.to(device, torch.int8).split([32, 64])
    product = multiply(left, right, n_processors=132)
    assert products == [(128, 1 << 14, 256)]
    assert torch.equal(product.float(), left.float() @ right.float().T)


def test_a_binary_variable_takes_one_row_and_column_and_no_cell_is_multiplied_twice(products):
    problem, everyone = random_problem(0, [2] * 63, 1000), np.arange(63, dtype=np.int32)
    counter = ProductCounter(problem.codes, problem.n_levels)
    alone, paired = (everyone, np.empty((63, 0), np.int32)), (everyone[1:32], everyone[:31, None])
    for queries in (alone, paired, alone, (paired[1][:, 0], paired[0][:, None])):
        asked = problem._replace(targets=queries[0], given=queries[1])
        assert_same_sums(counter.sum_terms(*asked.batch), naive_sums(asked))
    assert products == [(64, 1024, 64), (32, 1024, 64)]


def test_the_cost_of_a_pairwise_scan_has_no_cliff():
    batch = np.arange(100, dtype=np.int32), np.empty((100, 0), np.int32), None
    launches = [replay([batch], [levels] * 100, 1_000_000)["launches"] for levels in (16, 24, 32, 33, 48, 64)]
    assert all(more < 3 * fewer for fewer, more in pairwise(launches))


@pytest.mark.parametrize("listed", [None, 0, 5])
@pytest.mark.parametrize("levels", [2, 400], ids=["multiplied", "sorted"])
def test_launches_and_synchronisations_do_not_grow_with_the_queries(levels, listed):
    def cost(n_queries):
        _, targets, given, candidates = random_problem(0, [levels] * 9, 2, n_queries=4, listed=listed).batch
        batch = [
            None if part is None else np.repeat(part, n_queries // 4, 0)
            for part in (targets, given, candidates)
        ]
        counts = replay([batch], [levels] * 9, n_rows=2000)
        return counts["launches"], counts["synchronisations"]

    assert cost(4) == cost(1000)


def test_a_batch_of_products_waits_for_the_device_once():
    batch = random_problem(0, [2] * 1000, 2, n_queries=1000, most_given=5).batch[1:]
    once, twice = (replay([batch] * times, [2] * 1000, n_rows=1_000_000) for times in (1, 2))
    assert twice["synchronisations"] - once["synchronisations"] == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("options", [{}, {"method": "tam", "estimator": "wu-yang", "masking": "joint"}])
def test_a_fit_equals_the_one_on_packed_bits(monkeypatch, options, device):
    dag = torchtam.simulate.random_dag("er", 8, seed=0)
    data = torchtam.simulate.sample(dag, "add", 1000, seed=0).data
    expected = torchtam.learn(data, device="cpu", **options)
    monkeypatch.setattr(study, "_counter_for", ProductCounter)
    found = torchtam.learn(data.to(device), **options)
    assert expected.edges and found.edges == expected.edges
    assert found.adjacency.device.type == device
