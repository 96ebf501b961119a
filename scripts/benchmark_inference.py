"""Time exact inference beside pyAgrum, and print the largest difference from its answers.

    python scripts/benchmark_inference.py [NETWORK.bif.gz ...]

Needs pyagrum and pgmpy, whose copies of the standard networks are the default. Times are CPU times.
"""

import gzip
import statistics
import sys
import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyagrum
import torch

from torchtam.network import read_bif

NETWORKS = "alarm", "insurance", "hailfinder", "win95pts", "andes", "pigs"
ROWS, PEER_ROWS, QUERIES = 5000, 500, 50


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def peer_posteriors(model, target, evidence):
    engine = pyagrum.LazyPropagation(model)
    engine.addTarget(target)
    return np.array([engine.setEvidence(row) or engine.posterior(target).tolist() for row in evidence])


def predictions(network, model, rows, random):
    """One column given half of the others, from a pandas frame."""
    target, *seen = random.permutation(rows.columns)[: rows.shape[1] // 2].tolist()
    evidence = rows[seen].head(PEER_ROWS).astype(str).to_dict("records")
    wanted, theirs = timed(peer_posteriors, model, target, evidence)
    network.predict(rows[seen].head(), target)
    found, ours = timed(network.predict, rows[seen], target)
    error, theirs = abs(found.detach().numpy()[:PEER_ROWS] - wanted).max(), theirs * ROWS / PEER_ROWS
    return f"predict {ours * 1e3:6.1f} ms, {theirs / ours:5.1f}x pyagrum, error {error:.0e}"


def queries(network, model, rows, random):
    """Each has a target and five given columns of its own, and is asked twice."""
    first, again, error = [], [], 0.0
    for _, row in rows.head(QUERIES).iterrows():
        target, *seen = random.permutation(rows.columns)[:6].tolist()
        given = row[seen].to_dict()
        for times in (first, again):
            posterior, took = timed(network.query, target, given)
            times.append(took * 1e3)
        error = max(error, abs(posterior.weights.numpy() - peer_posteriors(model, target, [given])).max())
    first, again = statistics.median(first), statistics.median(again)
    return f"query {first:5.2f} ms, again {again:5.2f} ms, error {error:.0e}"


def main(paths):
    torch.set_num_threads(1)
    pyagrum.setNumberOfThreads(1)
    print(f"{ROWS:,} rows; pyagrum's time is scaled from {PEER_ROWS} of them; medians of {QUERIES} queries")
    for path in paths:
        with TemporaryDirectory() as folder:
            (plain := Path(folder) / "network.bif").write_bytes(gzip.decompress(path.read_bytes()))
            network, model = read_bif(plain), pyagrum.loadBN(str(plain))
        rows, random = network.to_frame(network.sample(ROWS, seed=0)), np.random.default_rng(0)
        figures = (measure(network, model, rows, random) for measure in (predictions, queries))
        print(f"{path.name.split('.')[0]:11}", " | ".join(figures), flush=True)


if __name__ == "__main__":
    standard = [files("pgmpy") / f"utils/example_models/{name}.bif.gz" for name in NETWORKS]
    main(list(map(Path, sys.argv[1:])) or standard)
