"""Speed and accuracy on categorical data, beside the peers.

    python scripts/benchmark.py speed [CASE ...] [--method tam]
    python scripts/benchmark.py accuracy [CASE ...]

A case is GRAPH-MODEL-COLUMNS-ROWS-SEED, such as er-add-50-4000-0, or NETWORK-ROWS-SEED for a network in
pgmpy's wheel, such as alarm-5000-0. The peers are pyagrum, andrey-core and R's bnlearn (found through
the variable RSCRIPT); those that are not installed are left out. A peer's time covers its search alone,
and torchtam's covers encoding too.
"""

import argparse
import importlib.util
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import torchtam
from torchtam import metrics, simulate

NETWORKS = ["asia", "sachs", "child", "insurance", "alarm", "hailfinder", "win95pts", "hepar2", "water"]
CASES = {
    "speed": [
        *(f"{kind}-50-4000-0" for kind in ("tree-mod", "er-add", "sf-add")),
        *(f"{network}-5000-0" for network in ("insurance", "alarm", "hailfinder", "win95pts", "andes")),
        "er-mod-200-10000-0",
        "alarm-200000-0",
    ],
    "accuracy": [
        f"{name}-{rows}-{seed}" for name, rows, seed in product(NETWORKS, (1000, 5000, 20000), (1, 2, 3))
    ],
}
RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
LONG = 2
"""Seconds."""
BNLEARN = f"""
table <- read.csv("table.csv", colClasses = "factor")
timed <- function() {{
  start <- Sys.time()
  graph <<- bnlearn::hc(table)
  difftime(Sys.time(), start, units = "secs")
}}
seconds <- timed()
cat(if (seconds < {LONG}) min(seconds, timed()) else seconds, t(bnlearn::amat(graph)))
"""


def load(case):
    *kind, rows, seed = case.split("-")
    if len(kind) == 3:
        dag = simulate.random_dag(kind[0], int(kind[2]), seed=int(seed))
        drawn = simulate.sample(dag, kind[1], int(rows), seed=int(seed))
    else:
        pgmpy = Path(importlib.util.find_spec("pgmpy").origin).parent
        drawn = simulate.sample_bif(next(pgmpy.rglob(f"{kind[0]}.bif.gz")), int(rows), seed=int(seed))
    data, dag = drawn.data.numpy(), drawn.adjacency.numpy()
    # Peers refuse constant columns, and a file's column order often gives the causal order away.
    kept = np.random.default_rng(int(seed)).permutation(np.flatnonzero(np.ptp(data, axis=0)))
    return np.ascontiguousarray(data[:, kept], np.int16), dag[np.ix_(kept, kept)]


def timed(function):
    """The quicker of two runs, unless the first is too long for loading to matter."""
    seconds = []
    while len(seconds) < 2 and sum(seconds) < LONG:
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def ours(data, **options):
    return timed(partial(torchtam.learn, data, device="cpu", **options))


def bnlearn(data):
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(data).to_csv(Path(folder, "table.csv"), index=False)
        seconds, *cells = subprocess.check_output([RSCRIPT, "-e", BNLEARN], cwd=folder, text=True).split()
    return np.array(cells, int).reshape(data.shape[1], -1), float(seconds)


def agrum(data):
    import pyagrum

    learner = pyagrum.BNLearner("level" + pd.DataFrame(data).add_prefix("x").astype(str))
    learner.setNumberOfThreads(os.cpu_count())
    learner.useGreedyHillClimbing()
    dag, seconds = timed(learner.learnDAG)
    return [[dag.existsArc(i, j) for j in range(data.shape[1])] for i in range(data.shape[1])], seconds


def andrey(algorithm, data):
    search = getattr(importlib.import_module("andrey"), algorithm)
    result, seconds = timed(partial(search, data, score_func="local_score_BDeu"))
    return result.structure.to_numpy() == 1, seconds


def installed_peers(suite):
    peers = {"bnlearn hc": bnlearn} if RSCRIPT else {}
    if suite == "speed" and importlib.util.find_spec("pyagrum"):
        peers["pyagrum hc"] = agrum
    if suite == "accuracy" and importlib.util.find_spec("andrey"):
        peers |= {f"andrey {name}": partial(andrey, name) for name in ("ges", "boss")}
    return peers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=CASES)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--method", action="append", help="repeat for more (default: auto)")
    parser.add_argument("--missing", type=float, default=0, help="the share of cells to blank")
    parser.add_argument("--bootstrap", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="run no peer")
    arguments = parser.parse_intermixed_args()
    methods = arguments.method or ["auto"]
    peers = {} if arguments.alone or arguments.missing else installed_peers(arguments.suite)
    learners = {name: partial(ours, method=name, bootstrap=arguments.bootstrap) for name in methods} | peers

    torchtam.learn(simulate.example_table())  # compiles the kernels
    print(f"{'seconds, CPDAG SHD':24}" + "".join(f"{name:>16}" for name in learners))
    errors, speedups = Counter(), {method: [] for method in methods}
    for case in arguments.cases or CASES[arguments.suite]:
        data, dag = load(case)
        if arguments.missing:
            data = np.where(np.random.default_rng(0).random(data.shape) < arguments.missing, np.nan, data)
        runs = {name: learn(data) for name, learn in learners.items()}
        distances = {name: metrics.cpdag_shd(graph, dag) for name, (graph, _) in runs.items()}
        errors.update(distances)
        print(
            f"{case:24}" + "".join(f"{runs[name][1]:10.3f}{distances[name]:6}" for name in runs), flush=True
        )
        for method in methods if peers else ():
            speedups[method].append(min(runs[name][1] for name in peers) / runs[method][1])
    print(f"{'total':24}" + "".join(f"{errors[name]:16}" for name in learners))
    for method, ratios in speedups.items() if peers else ():
        mean = statistics.geometric_mean(ratios)
        print(f"{method}: {mean:.1f}x the fastest peer (geometric mean), {min(ratios):.1f}x at worst")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
