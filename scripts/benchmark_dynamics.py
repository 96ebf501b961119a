"""Time `dynamics.learn` on 10,000 steps, beside tigramite's PCMCI if it is installed."""

import time
from importlib.util import find_spec
from statistics import fmean, median

import numpy as np

from torchtam import dynamics
from torchtam.simulate import processes

STEPS = 10_000


def ours(values: np.ndarray) -> np.ndarray:
    return dynamics.learn(values).graph.matrices()[0].numpy()


def pcmci(values: np.ndarray) -> np.ndarray:
    """ParCorr on 3 lags with Bonferroni's correction, which is its most accurate setting here."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    p_values = PCMCI(DataFrame(values), ParCorr()).run_pcmci(tau_min=1, tau_max=3, pc_alpha=0.05)["p_matrix"]
    return (p_values[:, :, 1:] < 0.01 / p_values[:, :, 1:].size).any(2)


def measure(learner, d: int, seeds: int, repeats: int) -> float:
    seconds, f1 = [], []
    for seed in range(seeds):
        system = processes.random_system(d, edges_per_node=1.5, seed=seed)
        values = processes.autoregression(system, STEPS, seed=seed).values.numpy()
        for _ in range(repeats):
            start = time.perf_counter()
            found = learner(values)
            seconds.append(time.perf_counter() - start)
        found, truth = (matrix & ~np.eye(d, dtype=bool) for matrix in (found, system.numpy()))
        f1.append(2 * (found & truth).sum() / (found.sum() + truth.sum()))
    print(f"{learner.__name__:6} {d:3} variables: median {median(seconds):.4f} s, mean F1 {fmean(f1):.3f}")
    return median(seconds)


if __name__ == "__main__":
    ours(processes.autoregression(processes.random_system(10), 500).values.numpy())  # compiles the kernels
    small = measure(ours, 10, seeds=8, repeats=5)
    measure(ours, 100, seeds=2, repeats=1)
    if find_spec("tigramite"):
        print(f"PCMCI takes {measure(pcmci, 10, seeds=8, repeats=1) / small:.0f} times as long.")
