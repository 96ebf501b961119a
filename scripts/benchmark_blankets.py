"""One Markov blanket against the whole graph: seconds, and the columns that each gets wrong.

    python scripts/benchmark_blankets.py [CASE ...] [--targets 20] [--cpu-time]

A case is MODEL-COLUMNS-ROWS-SEED, such as table-1000-2000-0, or NETWORK-COLUMNS-ROWS-SEED for copies of a
network in pgmpy's wheel. Tables of more than 1,000 columns are shuffled copies of one with 1,000, and their
whole graph is not learned.
"""

import argparse
import statistics
import time

import numpy as np
from benchmark import NETWORKS, load

import torchtam
from torchtam import simulate

CASES = [f"{model}-{d}-2000-0" for d in (1000, 20000) for model in ("table", "gaussian")]
BLOCK = 1000


def draw(case):
    """A table, and the DAG of its first block of columns. The blocks are independent."""
    model, *numbers = case.split("-")
    n_columns, n_rows, seed = map(int, numbers)
    if model in NETWORKS:
        data, dag = load(f"{model}-{n_rows}-{seed}")
    else:
        dag = simulate.random_dag("er", min(n_columns, BLOCK), edges_per_node=1.5, seed=seed).numpy()
        data = simulate.sample(dag, model, n_rows, seed=seed).data.numpy()
    random = np.random.default_rng(seed)
    return np.hstack([data, *(random.permutation(data) for _ in range(n_columns // len(dag) - 1))]), dag


def blanket_of(dag, node):
    return set(np.flatnonzero(dag[:, node] | dag[node] | dag[:, dag[node]].any(1)).tolist()) - {node}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--targets", type=int, default=20, help="a tenth as many in wider tables")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter

    def timed(function, *inputs):
        start = clock()
        return function(*inputs, device="cpu"), clock() - start

    print(f"{'':24}{'members':>8}{'blanket s':>11}{'errors':>8}{'graph s':>9}{'errors':>8}{'speed-up':>10}")
    for case in arguments.cases:
        data, dag = draw(case)
        is_wide = data.shape[1] > BLOCK
        targets = range(min(max(arguments.targets // (10 if is_wide else 1), 1), len(dag)))
        truths = [blanket_of(dag, target) for target in targets]
        torchtam.markov_blanket(data[:, : len(dag)], int(dag.sum(0).argmax()), device="cpu")  # loads kernels
        runs = [timed(torchtam.markov_blanket, data, target) for target in targets]
        seconds = statistics.mean(seconds for _, seconds in runs)
        errors = sum(len(truth ^ set(found)) for truth, (found, _) in zip(truths, runs, strict=True))
        line = f"{case:24}{sum(map(len, truths)):8}{seconds:11.3f}{errors:8}"
        if not is_wide:
            whole, all_seconds = timed(torchtam.learn, data)
            errors = sum(len(truths[t] ^ blanket_of(whole.adjacency.numpy(), t)) for t in targets)
            line += f"{all_seconds:9.2f}{errors:8}{all_seconds / seconds:10.1f}"
        print(line, flush=True)


if __name__ == "__main__":
    main()
