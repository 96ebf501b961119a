"""The accuracy figures of docs/dynamics.md: python scripts/accuracy_dynamics.py [STUDY ...]"""

import runpy
import sys
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np

from torchtam import dynamics
from torchtam.experiments.dynamics import scores
from torchtam.simulate import processes

KINDS = {
    "autoregression": (processes.autoregression, 10_000),
    "binary autoregression": (processes.binary_autoregression, 10_000),
    "Ornstein-Uhlenbeck": (processes.ornstein_uhlenbeck, 2_000),
    "Ornstein-Uhlenbeck, long": (processes.ornstein_uhlenbeck, 20_000),
    "Hawkes": (processes.hawkes, 10_000),
}


def hidden_autoregression(seed: int, steps: int = 10_000) -> processes.Series:
    """Five observed and two hidden processes, drawn apart from the package's own simulators."""
    rng = np.random.default_rng(seed)

    def signed(least: float, most: float, shape: tuple[int, ...]) -> np.ndarray:
        return rng.uniform(least, most, shape) * rng.choice([-1, 1], shape)

    weights = np.eye(7)
    while np.abs(np.linalg.eigvals(weights)).max() > 0.93:
        weights = (rng.random((7, 7)) < 0.15) * signed(0.25, 0.5, (7, 7))
        for driver in weights[5:]:
            driver[:] = 0
            driver[rng.choice(5, 2, replace=False)] = signed(0.3, 0.5, (2,))
        np.fill_diagonal(weights, [0.5] * 5 + [0.7] * 2)
    values = rng.normal(size=(steps + 300, 7))
    for step in range(1, len(values)):
        values[step] += values[step - 1] @ weights
    return processes.Series(values[300:, :5], dynamics.DMG.from_matrices(range(7), weights).project(range(5)))


def simulated(kind: str, d: int, hidden: int, seed: int, edges_per_node: float = 1.0):
    simulator, length = KINDS[kind]
    system = processes.random_system(d, hidden=hidden, edges_per_node=edges_per_node, seed=seed)
    return simulator(system, length, hidden=hidden, seed=seed)


def report(title: str, problems) -> None:
    rows = []
    for *data, truth in problems:
        learn = dynamics.learn if len(data) == 1 else dynamics.learn_events
        rows.append(scores(learn(*data).graph, truth))
    print(
        title, *(f"{name} {fmean(row[name] for row in rows):.3f}" for name in rows[0]), sep="  ", flush=True
    )


def benchmark() -> None:
    report("5 observed, 2 hidden", map(hidden_autoregression, range(100)))
    report("12 observed", (simulated("autoregression", 12, 0, seed, 1.5) for seed in range(100)))
    report("12 observed, 3 hidden", (simulated("autoregression", 12, 3, seed) for seed in range(50)))


def kinds() -> None:
    for kind in KINDS:
        for hidden in (0, 2):
            report(f"{kind}, {hidden} hidden", (simulated(kind, 5, hidden, seed) for seed in range(30)))


def false_positives() -> None:
    """Every true null of 100 systems with 4 observed processes and a hidden one, at level 0.05."""
    queries = [(b, C) for size in (1, 2, 3) for C in combinations(range(4), size) for b in C]
    for kind in KINDS:
        rejected = []
        for seed in range(100):
            *data, truth = simulated(kind, 4, 1, seed)
            tests = dynamics.series_tests(*data) if len(data) == 1 else dynamics.event_tests(*data)
            for (b, C), p_values in zip(queries, tests.p_values(queries).tolist(), strict=True):
                rejected += [
                    p < 0.05 for a, p in enumerate(p_values) if a not in C and truth.separated(a, b, C)
                ]
        print(f"{kind}: {fmean(rejected):.3f} of {len(rejected)} true nulls rejected", flush=True)


def changing() -> None:
    """Processes that change over time, from the tests' generators."""
    kinds = runpy.run_path(str(Path(__file__).parents[1] / "tests/changing.py"))
    for kind in kinds["SERIES"] | kinds["EVENTS"]:
        false, missed = (kinds["false_or_missed"](kind, range(100), effect) for effect in (0, 1))
        print(f"{kind:30} any edge {false:4.0%}  the effect alone {1 - missed:4.0%}", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (benchmark, kinds, false_positives, changing)}
    for name in sys.argv[1:] or studies:
        studies[name]()
