"""Accuracy and time on tables that are not purely nominal, beside flopsearch where it is installed.

pip install flopsearch && python scripts/benchmark_continuous.py
"""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

import torchtam
from torchtam.graphs.dag import topological_order

Case = tuple[np.ndarray, np.ndarray]


def linear(seed: int, d: int = 50, n: int = 2000) -> Case:
    """Two edges a node and unequal noise, standardised so that variances tell nothing."""
    random = np.random.default_rng(seed)
    dag = torchtam.simulate.random_dag("er", d, edges_per_node=2, seed=seed).numpy()
    weights = dag * random.uniform(0.3, 1, dag.shape) * random.choice([-1, 1], dag.shape)
    noise = random.normal(scale=random.uniform(0.7, 1.4, d), size=(n, d))
    data = np.linalg.solve(np.eye(d) - weights.T, noise.T).T
    return data / data.std(0), dag


def mixed(seed: int, d: int = 30, n: int = 3000) -> Case:
    """Every other column has three levels, and follows a logistic model of its parents."""
    random = np.random.default_rng(seed)
    dag = torchtam.simulate.random_dag("er", d, edges_per_node=2, seed=seed).numpy()
    data = np.zeros((n, d))
    for node in topological_order(dag):
        causes = [data[:, [p]] == range(3) if p % 2 else data[:, [p]] for p in np.flatnonzero(dag[:, node])]
        features = np.hstack([np.zeros((n, 1)), *causes])
        effects = features @ random.normal(size=(features.shape[1], 3))
        measure = effects[:, 0] + random.normal(size=n)
        level = (effects + random.gumbel(size=(n, 3))).argmax(1)
        data[:, node] = level if node % 2 else measure / measure.std()
    return data, dag


def curved(model: str, seed: int, d: int = 20, n: int = 2000) -> Case:
    dag = torchtam.simulate.random_dag("er", d, edges_per_node=2, seed=seed)
    return torchtam.simulate.sample(dag, model, n, seed=seed).data.numpy(), dag.numpy()


def answers(seed: int) -> Case:
    """Five-point readings of a linear system."""
    data, dag = linear(seed, d=20, n=1000)
    return np.digitize(data, [-1.2, -0.4, 0.4, 1.2]), dag


def with_holes(case: Case, share: float, block: int = 1) -> Case:
    """Cells are missing at random, `block` neighbouring columns at a time."""
    data, dag = case
    is_missing = np.random.default_rng(0).random((len(data), len(dag) // block)) < share
    return np.where(is_missing.repeat(block, 1), np.nan, data), dag


def learn(data: np.ndarray, **options: str) -> np.ndarray:
    return torchtam.learn(data, **options).cpdag.numpy()


def report(label: str, learner: Callable[[np.ndarray], np.ndarray], cases: list[Case]) -> None:
    learner(cases[0][0][:200, :6])  # loads the compiled code
    distances, seconds = [], []
    for data, dag in cases:
        start = time.perf_counter()
        graph = learner(data)
        seconds.append(time.perf_counter() - start)
        distances.append(torchtam.metrics.cpdag_shd(graph, dag))
    print(f"| {label} | {np.mean(distances):.1f} | {np.median(seconds):.3f} |", flush=True)


def main() -> None:
    print("| table and learner | mean CPDAG SHD | median seconds |\n|---|---|---|")
    cases = [linear(seed) for seed in range(10)]
    report("linear 50 x 2,000: torchtam", learn, cases)
    if find_spec("flopsearch"):
        from flopsearch import flop

        report("linear 50 x 2,000: flopsearch, 20 restarts", lambda x: flop(x, 2.0, restarts=20) > 0, cases)
    report("linear 50 x 200,000: torchtam", learn, [linear(0, n=200_000)])
    report("linear 10 x 2,000: torchtam, knn", partial(learn, estimator="knn"), [linear(0, d=10)])
    report("linear 1,000 x 2,000: torchtam", learn, [linear(0, d=1000)])
    for model in ("curved", "interacting", "heteroscedastic"):
        cases = [curved(model, seed) for seed in range(10)]
        report(f"{model} 20 x 2,000: torchtam", learn, cases)
        report(f"{model} 20 x 2,000: torchtam, gaussian", partial(learn, estimator="gaussian"), cases)
    cases = [answers(seed) for seed in range(10)]
    report("answers 20 x 1,000: torchtam", learn, cases)
    report("answers 20 x 1,000: torchtam, counted", partial(learn, estimator="miller-madow"), cases)
    cases = [mixed(seed) for seed in range(10)]
    report("mixed 30 x 3,000: torchtam", learn, cases)
    report("mixed 30 x 3,000, 10% missing: torchtam", learn, [with_holes(case, 0.1) for case in cases])
    for block in (1, 20):
        survey = with_holes(mixed(0, d=200, n=10_000), 1 / 3, block)
        report(f"mixed 200 x 10,000, a third missing in blocks of {block}: torchtam", learn, [survey])


if __name__ == "__main__":
    main()
