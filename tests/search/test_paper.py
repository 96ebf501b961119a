"""The algorithms of the TAM supplement, against the authors' program and on exact distributions."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from exact import EXAMPLE_1_EDGES, TINY, ExactSource, example_1, plus_coin, sigmoid
from tables import additive, edges_of, network

import torchtam

REFERENCE = Path(__file__).parents[1] / "reference"
AUTHORS = json.loads((REFERENCE / "tam-authors.json").read_text())
VARIANTS = [{}, {"joint_masking": True}, {"backward": True}, {"backward": True, "joint_masking": True}]


@pytest.mark.parametrize("case", AUTHORS)
def test_the_authors_setting_gives_the_authors_graph(case):
    data = np.load(REFERENCE / "tam-authors-data.npz")[case]
    found = torchtam.learn(data, method="tam", masking="joint", estimator="wu-yang", kappa=0.005, omega=0.001)
    assert sorted(map(list, found.edges)) == AUTHORS[case]["edges"]
    assert found.layers == AUTHORS[case]["layers"]


@pytest.mark.parametrize("variant", VARIANTS)
def test_masking_recovers_m1_and_not_m2(variant):
    assert example_1("M1").edges(**variant) == EXAMPLE_1_EDGES
    assert example_1("M2").edges(**variant) != EXAMPLE_1_EDGES


def test_the_min_entropy_order_recovers_m2_and_not_m1():
    assert example_1("M2").edges(layered=False, backward=True) == EXAMPLE_1_EDGES
    assert example_1("M2").edges(layered=False) == EXAMPLE_1_EDGES
    assert example_1("M1").edges(layered=False) != EXAMPLE_1_EDGES


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_diamond_whose_paths_cancel(variant):
    diamond = ExactSource(
        [
            lambda: plus_coin(0, 0.1),
            lambda z: plus_coin(0, sigmoid(z - 1.5)),
            lambda z, x1: plus_coin(0, sigmoid(-z - 0.5)),
            lambda z, x1, x2: plus_coin(0, sigmoid(0.8 * (x1 + x2) - 0.5)),
        ]
    )
    assert diamond.entropy(3, []) - diamond.entropy(3, [0]) < TINY
    # Z cannot mask Y, so the order comes from entropy; PPS then passes over Z.
    assert diamond.edges(layered=False, **variant) == {(0, 1), (0, 2), (1, 3), (2, 3)}


def meets_c1_and_c2(source, graph):
    layers = list(nx.topological_generations(graph))
    for j, layer in enumerate(layers):
        placed = [node for earlier in layers[:j] for node in earlier]
        for k in (node for later in layers[j + 1 :] for node in later):
            h = source.entropy(k, placed)
            if not any(
                source.entropy(i, placed) < h - 1e-6 and source.entropy(k, [*placed, i]) < h - 1e-6
                for i in nx.ancestors(graph, k) & set(layer)
            ):
                return False
    return True


def test_poly_forests_with_equal_entropies_are_recovered_exactly():
    rng, checked = np.random.default_rng(0), 0
    for _ in range(40):
        tree = nx.from_prufer_sequence(rng.integers(7, size=5).tolist())
        graph = nx.DiGraph([sorted(edge) for edge in tree.edges if rng.random() < 0.85])
        graph.add_nodes_from(range(7))
        modulus = rng.choice([2, 3, 100])

        def mechanism(node, graph=graph, modulus=modulus):
            return lambda *x: {
                v % modulus: p for v, p in plus_coin(sum(x[i] for i in graph.pred[node]), 0.2).items()
            }

        source = ExactSource([mechanism(node) for node in range(7)])
        if meets_c1_and_c2(source, graph):
            checked += 1
            assert all(source.edges(**variant) == set(graph.edges) for variant in VARIANTS)
    assert checked >= 30


@pytest.mark.parametrize("boundary", ["pps", "backward"])
@pytest.mark.parametrize("masking", ["single", "joint"])
@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
def test_every_variant_with_calibrated_thresholds(method, masking, boundary):
    data, dag = network(1, d=6, n=20_000, mechanism=additive, edges_per_node=1)
    assert set(torchtam.learn(data, method=method, masking=masking, boundary=boundary).edges) == edges_of(dag)


def test_the_theory_rate_scales_with_its_constant():
    data, dag = network(1, d=6, n=20_000, mechanism=additive, edges_per_node=1)
    theory = {"method": "tam", "kappa": "theory", "omega": "theory"}
    unscaled = torchtam.learn(data, **theory)
    assert unscaled.edges == []
    assert "kappa=1.49" in unscaled.notes[0]  # (6^3 ln 6)^(1/4) (ln 6 / sqrt(20000))^(1/4)
    assert set(torchtam.learn(data, **theory, theory_constant=0.002).edges) == edges_of(dag)
