"""Accuracy and time with `intervened=` and `weights=`."""

import time

import numpy as np

import torchtam
from torchtam import metrics, simulate

COLUMNS, ROWS, SEEDS = 30, 5000, range(10)


def experiment(model, seed, batch_effect=0.0):
    """A batch effect shifts each column's readings by a normal amount in each condition."""
    dag = simulate.random_dag("er", COLUMNS, edges_per_node=2, seed=seed)
    mask = simulate.random_experiments(ROWS, COLUMNS, seed=seed)
    data = simulate.sample(dag, model, ROWS, intervened=mask, seed=seed).data.numpy()
    if batch_effect:
        shifts = np.random.default_rng(seed).normal(0, batch_effect, (COLUMNS, COLUMNS))
        data = data + mask.numpy() @ shifts
    return data, dag, mask


def survey(model, seed):
    """Rows are drawn the more readily the more the first three columns agree with the next three."""
    dag = simulate.random_dag("er", COLUMNS, edges_per_node=2, seed=seed)
    data = simulate.sample(dag, model, 3 * ROWS, seed=seed).data.numpy()
    is_high = data > data.mean(0)
    chances = 0.45 ** (is_high[:, :3] != is_high[:, 3:6]).sum(1)
    is_drawn = np.random.default_rng(seed).random(len(data)) < chances
    return data[is_drawn], dag, 1 / chances[is_drawn]


def report(label, keyword, cases):
    cells = []
    for data, dag, value in [cases[0], *cases]:  # the first loads the compiled code
        start = time.perf_counter()
        found = torchtam.learn(data, **{keyword: value})
        seconds, experiments = time.perf_counter() - start, [column.experiment for column in found.columns]
        ignoring = metrics.cpdag_shd(torchtam.learn(data), dag, experiments=experiments)
        cells.append((metrics.cpdag_shd(found, dag), ignoring, seconds))
    print("| {} | {:.1f} | {:.1f} | {:.2f} |".format(label, *np.mean(cells[1:], 0)), flush=True)


if __name__ == "__main__":
    print("| table | errors | errors without the keyword | seconds |\n|---|---:|---:|---:|")
    for model in ("table", "gaussian", "curved"):
        report(f"experiments, `{model}`", "intervened", [experiment(model, seed) for seed in SEEDS])
    report(
        "the same with batch effects, `gaussian`",
        "intervened",
        [experiment("gaussian", s, 0.3) for s in SEEDS],
    )
    for model in ("table", "gaussian", "curved"):
        report(f"biased sample, `{model}`", "weights", [survey(model, seed) for seed in SEEDS])
