"""Check that CUDA gives the CPU's results, and time both. Exits with 1 if any result differs.

Runs from a checkout without installing it, given torch, numpy and numba. Every case runs on a small table
first, which starts CUDA and compiles the CPU's kernels, and is then timed on a large one.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torchtam
from torchtam import dynamics, simulate
from torchtam.data import limits
from torchtam.devices import CPU, choose_device

Make = Callable[[int, int, torch.device], Tensor]
Job = Callable[[Tensor], Any]
"""Ends by bringing its result to the host, which waits for the device."""


class Case(NamedTuple):
    label: str
    share: tuple[int, int]
    """The largest table's variables and rows are divided by these."""
    make: Make
    job: Job
    leeway: float = 0.0
    """The share of the result that may differ: each device has its own draws, and rounds its own way."""


def edges(n_variables: int) -> list[tuple[int, ...]]:
    return [tuple(edge) for edge in simulate.random_dag("er", n_variables, seed=0).nonzero().tolist()]


def simulated(model: str, n_variables: int, n_rows: int, device: torch.device, **options: Any) -> Tensor:
    dag = simulate.random_dag("er", n_variables, seed=0)
    data = simulate.sample(dag, model, n_rows, seed=0, device=device, **options).data
    return data.float() if data.is_floating_point() else data.to(torch.uint8)


def changed(make: Make, change: Callable[[Tensor], Tensor]) -> Make:
    return lambda *shape: change(make(*shape))


def with_holes(data: Tensor) -> Tensor:
    draws = torch.rand(data.shape, generator=torch.Generator().manual_seed(0)).to(data.device)
    return data.float().masked_fill(draws < 0.05, torch.nan)


def half_binary(data: Tensor) -> Tensor:
    return torch.where(torch.arange(data.shape[1], device=data.device) % 2 == 0, data, data > 0)


def fit(data: Tensor, **options: Any) -> Tensor:
    found = torchtam.learn(data, device=data.device, progress=False, **options)
    marks = found.pag if found.is_pag else found.adjacency
    return (found.bootstrap.direction_frequency if found.bootstrap else marks).cpu()


def fit_study(data: Tensor) -> Tensor:
    was_set = simulate.random_experiments(*data.shape, seed=0)
    return fit(data, intervened=was_set, weights=1 + torch.arange(len(data)) % 3)


def pairwise(data: Tensor) -> Tensor:
    return torchtam.mutual_information(data, device=data.device).cpu()


def infer(data: Tensor) -> Tensor:
    network = torchtam.BayesianNetwork.fit(edges(data.shape[1]), data)
    predicted, is_exact = network.predict(with_holes(data[:1000]), 0, return_exact=True)
    # The other rows are sampled, and each device has its own draws.
    return torch.cat([predicted[is_exact].flatten(), network.log_prob(data).mean()[None]]).detach().cpu()


def effect(data: Tensor) -> tuple[float, float]:
    graph = edges(data.shape[1])
    return torchtam.effect(data, *graph[0], graph, device=data.device).interval


def check(data: Tensor) -> list[int]:
    found = torchtam.check(edges(data.shape[1])[1:], data, device=data.device)
    return [end for violation in found[:1] for end in violation[:2]]


def series(n_variables: int, n_rows: int, device: torch.device) -> Tensor:
    return simulate.autoregression(simulate.random_system(n_variables), n_rows)[0].to(device)


def fit_series(data: Tensor) -> Any:
    return dynamics.learn(data, device=data.device).graph.matrices()[0].cpu()


def cases() -> Iterator[Case]:
    binary, linear, curved = (partial(simulated, model) for model in ("mod", "gaussian", "interacting"))
    four, fifty = (partial(simulated, "table", levels=levels) for levels in (4, 50))
    authors = {"method": "tam", "masking": "joint", "estimator": "wu-yang", "kappa": 0.005, "omega": 0.001}
    yield Case("binary, tam", (1, 1), binary, partial(fit, method="tam"))
    yield Case("binary", (1, 1), binary, fit)
    yield Case("binary, mutual information", (1, 1), binary, pairwise)
    yield Case("4 levels", (5, 1), four, fit)
    yield Case("4 levels", (20, 10), four, fit)
    yield Case("50 levels, mutual information", (10, 1), fifty, pairwise)
    yield Case("authors' setting", (50, 10), binary, partial(fit, **authors))
    yield Case("categorical with holes", (20, 10), changed(four, with_holes), fit, 0.1)
    yield Case("experiments and weights", (20, 10), four, fit_study)
    yield Case("bootstrap of 8", (10, 1), binary, partial(fit, bootstrap=8))
    yield Case("linear", (5, 1), linear, fit, 0.05)
    yield Case("curved", (20, 10), curved, fit, 0.05)
    yield Case("ordinal", (50, 10), changed(curved, lambda data: data.round().clamp(-2, 2)), fit, 0.05)
    yield Case("mixed", (50, 50), changed(curved, half_binary), fit, 0.05)
    yield Case("continuous with holes", (50, 10), changed(linear, with_holes), fit, 0.1)
    yield Case("hidden causes", (50, 50), linear, partial(fit, hidden_causes=True), 0.05)
    yield Case("inference, categorical", (20, 1), four, infer)
    yield Case("inference, linear", (50, 10), linear, infer)
    yield Case("effect", (50, 1), linear, effect)
    yield Case("check", (50, 10), four, check)
    yield Case("series", (50, 10), series, fit_series, 0.05)


def timed(job: Job, data: Tensor) -> tuple[np.ndarray, float]:
    if data.is_cuda:
        torch.cuda.synchronize(data.device)
    start = time.perf_counter()
    return np.asarray(job(data), float), time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="'cpu' tries this script without a GPU")
    parser.add_argument("--variables", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="run the cases whose label holds this text")
    arguments = parser.parse_args()
    try:
        device = choose_device(arguments.device, CPU, 0)
    except ValueError as error:
        parser.exit(2, f"{error}\n")

    limits.free_memory = lambda: sys.maxsize  # the encoder's memory guard would need psutil
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "no GPU"
    print(f"{name}; {torch.get_num_threads()} CPU threads; torch {torch.__version__}\n")
    print(f"| case | rows | variables | {device}, s | cpu, s | entries that differ |\n" + "|---" * 6 + "|")
    agreements = []
    for label, share, make, job, leeway in (case for case in cases() if arguments.only in case.label):
        small = make(8, 2000, device)
        job(small), job(small.cpu())
        data = make(max(arguments.variables // share[0], 8), max(arguments.rows // share[1], 2000), device)
        (found, seconds), (expected, cpu_seconds) = timed(job, data), timed(job, data.cpu())
        n_differing, n_entries = np.sum(~np.isclose(found, expected, 1e-3, 1e-4)), np.count_nonzero(expected)
        agreements.append(n_differing <= leeway * n_entries)
        size = f"{len(data):,} | {data.shape[1]:,}"
        verdict = f"{n_differing:,} of {n_entries:,}" + ("" if agreements[-1] else ", TOO MANY")
        print(f"| {label} | {size} | {seconds:.2f} | {cpu_seconds:.2f} | {verdict} |", flush=True)
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
