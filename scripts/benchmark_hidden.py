"""Accuracy and time with `hidden_causes=True`, beside the default's DAG and andrey-core's FCI and GFCI.

Needs the dev extra, for pgmpy's networks.
"""

import time
from functools import partial

import numpy as np
from benchmark import load
from benchmark_continuous import answers, curved, linear, mixed, with_holes

import torchtam
from torchtam import metrics, simulate
from torchtam.graphs.dag import ancestors

SEEDS = range(100, 105)


def hiding(case, share, seed):
    """The shown columns, their true PAG, and which of them causes which."""
    data, dag = case
    common_causes = np.flatnonzero(dag.sum(1) >= 2)
    hidden = np.random.default_rng(seed).permutation(common_causes)[: round(share * len(dag))].tolist()
    shown = np.setdiff1d(range(len(dag)), hidden)
    return data[:, shown], simulate.true_pag(dag, hidden).numpy(), ancestors(dag)[np.ix_(shown, shown)]


def ours(data):
    return torchtam.learn(data, hidden_causes=True).pag.numpy()


def dag_as_pag(data):
    return simulate.true_pag(torchtam.learn(data).adjacency).numpy()


def peer(name, data):
    import andrey

    options = {"alpha": 0.01}
    if data.dtype.kind == "i":
        options |= {"indep_test": "gsq"} | ({"score_func": "local_score_BDeu"} if name == "gfci" else {})
    return np.choose(getattr(andrey, name)(data, **options).structure.to_numpy().T, [0, 3, 2, 1])


def measured(learner, cases):
    """Errors, wrong and all causal claims, bidirected and all edges, and seconds."""
    learner(cases[0][0][:300, :6])  # loads the compiled code
    totals = np.zeros(6)
    for data, truth, causes in cases:
        start = time.perf_counter()
        pag = learner(data)
        seconds, claims = time.perf_counter() - start, (pag == 2) & (pag.T == 3)
        edges = ((pag == 2) & (pag.T == 2)).sum() / 2, (pag > 0).sum() / 2
        totals += metrics.pag_shd(pag, truth), (claims & ~causes).sum(), claims.sum(), *edges, seconds
    return totals


def report(label, make, share=1 / 6, with_peers=False, seeds=SEEDS):
    cases = [hiding(make(seed), share, seed) for seed in seeds]
    learners = {"torchtam": ours, "its DAG": dag_as_pag}
    learners |= {name.upper(): partial(peer, name) for name in ("gfci", "fci") if with_peers}
    for name, learner in learners.items():
        errors, wrong, claims, bidirected, edges, seconds = measured(learner, cases)
        print(
            f"| {label} | {name} | {errors / len(cases):.0f} | {wrong:.0f} of {claims:.0f} "
            f"| {bidirected:.0f} of {edges:.0f} | {seconds / len(cases):.2f} |",
            flush=True,
        )
        label = ""


def network(seed, names=("child", "alarm", "insurance", "hailfinder", "win95pts")):
    return load(f"{names[seed % len(names)]}-10000-{seed}")


if __name__ == "__main__":
    print("| table | learner | errors | wrong causal claims | bidirected edges | seconds |")
    print("|---|---|---:|---:|---:|---:|")
    report("linear, 25 x 5,000", partial(linear, d=30, n=5000), with_peers=True)
    report("linear, 100 x 10,000", partial(linear, d=120, n=10_000), seeds=SEEDS[:3])
    report("standard networks", network, with_peers=True)
    report("the same, nothing hidden", network, share=0)
    report("mixed, 25 x 3,000", mixed)
    report("curved, 17 x 2,000", partial(curved, "curved"))
    report("five-point answers, 17 x 1,000", answers)
    report("linear, 10% missing", lambda seed: with_holes(linear(seed, d=30, n=5000), 0.1))
