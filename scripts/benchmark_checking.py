"""How often `check` rejects a true graph, and how often it names a deleted edge first.

    python scripts/benchmark_checking.py [KIND ...] [--runs 5] [--rows 2000] [--columns 12]

A kind is a model of `torchtam.simulate`, a network in pgmpy's wheel, or one of "ordinal", "mixed", "holes",
"weights" and "hidden". Every run has a table of its own and, but for networks, a graph of its own.
"""

import argparse
import time

import networkx as nx
import numpy as np
from benchmark import NETWORKS, load

import torchtam
from torchtam import simulate
from torchtam.graphs.pag import relations

KINDS = [*simulate.models.MODELS, "ordinal", "mixed", "holes", "weights", "hidden", "asia", "child", "alarm"]


def mixed(dag, n_rows, random, kinds):
    """Each column is a measurement, a five-point scale or three classes. Children read what is recorded."""
    data, effects = np.zeros((2, n_rows, len(dag)))
    for node in nx.topological_sort(nx.DiGraph(dag)):
        slopes = dag[:, node] * random.uniform(0.5, 1, len(dag)) * random.choice([-1, 1], len(dag))
        cells = effects @ slopes + random.normal(size=n_rows)
        if (kind := random.choice(kinds)) != "measured":
            cells = np.digitize(
                cells / cells.std(), [-1.2, -0.4, 0.4, 1.2] if kind == "scale" else [-0.5, 0.5]
            )
        data[:, node] = random.permutation(3)[cells] if kind == "classes" else cells
        effects[:, node] = (cells - cells.mean()) / cells.std()
    return data


def draw(kind, n_columns, n_rows, seed):
    """A table, its graph and its weights."""
    if kind in NETWORKS:
        return *load(f"{kind}-{n_rows}-{seed}"), None
    random = np.random.default_rng(seed)
    dag = simulate.random_dag("er", n_columns, edges_per_node=1.5, seed=seed).numpy()
    if kind in simulate.models.MODELS:
        return simulate.sample(dag, kind, n_rows, seed=seed).data.numpy(), dag, None
    if kind == "hidden":  # the two nodes with the most children
        hidden = np.argsort(-dag.sum(1))[:2].tolist()
        pag = nx.empty_graph(n_columns - 2, nx.DiGraph)
        pag.graph["kind"] = "pag"
        for a, b, relation in relations(simulate.true_pag(dag, hidden).numpy()):
            pag.add_edge(a, b, relation=relation)
        return np.delete(mixed(dag, n_rows, random, ["measured", "classes"]), hidden, 1), pag, None
    kinds = ["scale"] if kind == "ordinal" else ["measured", "scale", "classes"]
    data = mixed(dag, n_rows * (2 if kind == "weights" else 1), random, kinds)
    if kind == "weights":  # who is sampled depends on two columns, which makes them dependent
        chances = np.where((data[:, 0] > data[:, 0].mean()) == (data[:, 1] > data[:, 1].mean()), 0.8, 0.2)
        is_drawn = random.random(len(data)) < chances
        return data[is_drawn], dag, 1 / chances[is_drawn]
    return np.where(random.random(data.shape) < 0.1 * (kind == "holes"), np.nan, data), dag, None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    for name, default in {"runs": 5, "rows": 2000, "columns": 12, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    print(f"{'':16}{'runs':>6}{'true rejected':>15}{'edge first':>12}{'edge unseen':>13}{'CPU seconds':>13}")
    for kind in arguments.kinds:
        rejected = first = unseen = 0
        start = time.process_time()
        for seed in range(arguments.seed, arguments.seed + arguments.runs):
            data, dag, weights = draw(kind, arguments.columns, arguments.rows, seed)
            graph = nx.DiGraph(dag)
            rejected += bool(torchtam.check(graph, data, weights=weights))
            graph.remove_edge(*(edge := np.random.default_rng(seed).choice(list(graph.edges)).tolist()))
            found = torchtam.check(graph, data, weights=weights)
            first, unseen = first + (bool(found) and {*found[0][:2]} == {*edge}), unseen + (not found)
        seconds = (time.process_time() - start) / (2 * arguments.runs)
        print(f"{kind:16}{arguments.runs:6}{rejected:15}{first:12}{unseen:13}{seconds:13.2f}", flush=True)


if __name__ == "__main__":
    main()
