"""Draw docs/images/calibration.png or, with --fit, print the weights for torchtam/search/confidence.py.

With --hidden-causes, print the same figures for PAGs, or the weights for torchtam/hidden/trust.py.

The two share no seed and no network. Both need the dev extra, for pgmpy's networks and scikit-learn.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from benchmark import load
from benchmark_continuous import curved, linear, mixed
from benchmark_hidden import hiding
from matplotlib.figure import Figure

import torchtam
from torchtam.api.fitting import Fit
from torchtam.api.options import Options
from torchtam.data.encoding import encode
from torchtam.hidden import trust
from torchtam.preprocessing.type_selection import select_numeric_types
from torchtam.search.confidence import direction_features, edge_features
from torchtam.search.knowledge import Knowledge
from torchtam.search.scanner import silent

NETWORKS = "alarm andes asia child hailfinder hepar2 insurance sachs water win95pts"
FITTED_ON, CHECKED_ON = NETWORKS.split()[::2], NETWORKS.split()[1::2]


def faint(seed, n, noise):
    """Linear effects of every size, as real tables have them."""
    random = np.random.default_rng(seed)
    dag = torchtam.simulate.random_dag("er", 20, edges_per_node=1.5, seed=seed).numpy()
    weights = dag * np.exp(random.uniform(-3, 0, dag.shape)) * random.choice([-1, 1], dag.shape)
    return np.linalg.solve(np.eye(20) - weights.T, getattr(random, noise)(size=(20, n))).T, dag


def tables(seeds, networks):
    for seed in seeds:
        for n in (300, 1000, 5000):
            yield from (load(f"{network}-{n}-{seed}") for network in networks)
            yield from (
                load(f"{kind}-20-{n}-{seed}") for kind in ("er-add", "er-mod", "er-table", "sf-table")
            )
            yield from (curved(model, seed, n=n) for model in ("curved", "interacting", "heteroscedastic"))
            yield from (faint(seed, n, noise) for noise in ("normal", "laplace"))
            yield mixed(seed, d=16, n=n)
            yield (case := linear(seed, d=20, n=n))
            yield np.digitize(case[0], [-1.2, -0.4, 0.4, 1.2]), case[1]


def tables_with_hidden_nodes(seeds, networks):
    for index, case in enumerate(tables(seeds, networks)):
        yield hiding(case, (0, 1 / 6, 1 / 6, 1 / 10)[index % 4], index)


def are_marks_true(a, b, relation, causes):
    denies_b, denies_a = relation != "undecided", relation == "confounded"
    return causes[a, b] if relation == "causes" else not (denies_b * causes[b, a] or denies_a * causes[a, b])


def fitted(data, **options):
    table = encode(data) if options.get("method") == "tam" else select_numeric_types(encode(data))
    return Fit(table, Knowledge.from_names(table.names), Options(**options), math.inf, silent)


def print_weights(name, features, outcomes):
    from sklearn.linear_model import LogisticRegression

    grounds, truths = zip(*outcomes, strict=True)
    model = LogisticRegression(fit_intercept=False, max_iter=1000).fit([*map(features, grounds)], truths)
    print(f"{name}_WEIGHTS = {tuple(model.coef_[0].round(2).tolist())}")


def fit():
    rows = [
        (of, dag[pair], dag[pair[::-1]])
        for method, seeds in (("auto", range(8)), ("tam", range(8, 10)))
        for data, dag in tables(seeds, FITTED_ON)
        for pair, of in fitted(data, method=method).grounds().items()
        if of.n_versions == 1
    ]
    print_weights("EDGE", edge_features, [(of, right or turned) for of, right, turned in rows])
    print_weights(
        "DIRECTION", direction_features, [(of, right) for of, right, turned in rows if right or turned]
    )


def fit_pags():
    rows = [
        (claim, pag[claim[:2]] > 0, are_marks_true(*claim[:3], causes))
        for data, pag, causes in tables_with_hidden_nodes(range(4), FITTED_ON)
        for claim in fitted(data, hidden_causes=True).claims()
    ]
    print_weights("EDGE", trust.edge_features, [(of, is_there) for of, is_there, _ in rows])
    marked = [(of, is_true) for of, is_there, is_true in rows if is_there and of.relation != "undecided"]
    print_weights("MARK", trust.mark_features, marked)


def tenths(rows):
    """From each edge's confidence, truth and label: each tenth's confidence, share right, and size."""
    confidence, is_right, is_data = np.array(rows, float).T
    print(f"{is_data @ (1 - is_right):,.0f} of {is_data.sum():,.0f} edges marked `data` are wrong")
    parts = np.minimum(confidence * 10, 9).astype(int)
    points = [
        (confidence[parts == k].mean(), is_right[parts == k].mean(), sum(parts == k))
        for k in np.unique(parts)
    ]
    for stated, found, size in points:
        print(f"confidence {stated:.3f}: {found:.3f} of {size:,} edges are right")
    return points


def check_pags():
    tenths(
        [
            (
                e.confidence,
                pag[e[:2]] > 0 and are_marks_true(*e[:2], e.relation, causes),
                e.direction == "data",
            )
            for data, pag, causes in tables_with_hidden_nodes(range(300, 304), CHECKED_ON)
            for e in torchtam.learn(data, hidden_causes=True).edge_table
        ]
    )


def draw():
    points = tenths(
        [
            (edge.confidence, dag[edge.source, edge.target], edge.direction == "data")
            for method, seeds in (("auto", range(300, 310)), ("tam", range(310, 312)))
            for data, dag in tables(seeds, CHECKED_ON)
            for edge in torchtam.learn(data, method=method).edge_table
        ]
    )
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlim": (0, 1), "ylim": (0, 1.05)})
    axes.fill_between([0, 1], [-0.1, 0.9], [0.1, 1.1], color="0.92", label="within 0.1")
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
    for stated, found, size in points:
        axes.annotate(f"{size:,}", (stated, found), (-4, 6), textcoords="offset points", ha="right", size=7)
    axes.plot(*np.array(points).T[:2], "o-", label="each tenth, with its arrows")
    axes.set(xlabel="confidence", ylabel="share of arrows that are right")
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "calibration.png", dpi=160)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--hidden-causes", action="store_true")
    flags = parser.parse_args()
    [[draw, fit], [check_pags, fit_pags]][flags.hidden_causes][flags.fit]()
