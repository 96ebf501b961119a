"""What the default method recovers, and what may not change its answer."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from exact import EXAMPLE_1_EDGES, example_1
from tables import additive, edges_of, network, sample

import torchtam
from torchtam import metrics


@pytest.mark.parametrize("seed", range(3))
def test_example_1_from_samples(seed):
    assert set(torchtam.learn(example_1("M1").sample(20_000, seed)).edges) == EXAMPLE_1_EDGES - {(2, 3)}
    assert set(torchtam.learn(example_1("M2").sample(20_000, seed)).edges) == EXAMPLE_1_EDGES


@pytest.mark.parametrize("d", [20, 150])
def test_equal_entropies_give_the_dag_itself(d):
    data, dag = network(0, d=d, n=5000, mechanism=additive, edges_per_node=0.9)
    found = torchtam.learn(data)
    assert set(found.edges) == edges_of(dag)
    assert not found.order_contradicted


def test_arbitrary_tables_give_the_class_and_say_that_the_order_failed():
    cases = [network(seed, d=12, n=20_000) for seed in range(6)]
    results = [torchtam.learn(data) for data, _ in cases]
    assert sum(metrics.cpdag_shd(found, dag) for found, (_, dag) in zip(results, cases, strict=True)) <= 3
    assert sum(found.order_contradicted for found in results) >= 4


def test_tallies_that_look_like_scales_are_counted():
    dag = torchtam.simulate.random_dag("tree", 40, seed=33)
    found = torchtam.learn(torchtam.simulate.sample(dag, "add", 2000, seed=33).data)
    assert metrics.shd(found, dag) == 0
    assert not any(column.ordered for column in found.columns)


def test_a_parity_of_fair_coins_is_seen():
    rng = np.random.default_rng(0)
    data = rng.integers(2, size=(2000, 60))
    data[:, 41] = data[:, 7] ^ data[:, 22] ^ (rng.random(2000) < 0.1)
    edges = torchtam.learn(data).edges
    assert len(edges) == 2
    assert {node for edge in edges for node in edge} == {7, 22, 41}


def test_a_hub_with_more_parents_than_its_table_can_hold():
    dag = np.zeros((15, 15), bool)
    dag[:13, 13] = dag[13, 14] = True
    assert set(torchtam.learn(sample(dag, 4000, np.random.default_rng(0), additive)).edges) == edges_of(dag)


def test_many_weak_effects_are_not_taken_for_a_hub():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=(4000, 1))
    data = np.hstack([cause, cause ^ (rng.random((4000, 10)) < 0.42)])
    # Any two effects are too weakly related to rule out their being causes; all ten together are not.
    assert sum(target == 0 for _, target in torchtam.learn(data).edges) <= 2


def test_a_wide_table_with_nothing_to_shortlist():
    assert torchtam.learn(np.tile(np.eye(2, dtype=int), (1, 100))).edges == []


def test_a_node_may_meet_more_candidates_than_the_pool_has_bits():
    rng = np.random.default_rng(0)
    cause = rng.integers(2, size=(3000, 1))
    found = torchtam.learn(np.hstack([cause, cause ^ (rng.random((3000, 100)) < 0.2)]))
    # Any column could be the star's root, and among 5,000 pairs one fluke is no surprise.
    assert {tuple(sorted(edge)) for edge in found.edges} >= {(0, effect) for effect in range(1, 101)}
    assert len(found.edges) <= 101


def test_independent_columns_have_hardly_any_edges():
    rng = np.random.default_rng(0)
    tables = [
        rng.integers(levels, size=(n, 40)) for levels in (2, 3, 4, 6, 12) for n in (200, 500, 1000, 5000)
    ]
    assert np.mean([len(torchtam.learn(table).edges) for table in tables]) <= 0.3


@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
@pytest.mark.parametrize("seed", range(4))
def test_row_order_column_order_level_names_and_threads_do_not_matter(seed, method):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(network(seed, d=25, n=400)[0]).add_prefix("x")
    shuffled = frame.sample(frac=1, random_state=seed)[rng.permutation(frame.columns)]
    renamed = shuffled.apply(lambda column: rng.permutation(["p", "q", "r"])[column])
    expected, threads = set(torchtam.learn(frame, method=method).edge_table), torch.get_num_threads()
    try:
        torch.set_num_threads(threads % 3 + 1)
        assert set(torchtam.learn(renamed, method=method).edge_table) == expected
    finally:
        torch.set_num_threads(threads)


def test_another_process_agrees(tmp_path):
    data, _ = network(0, d=25, n=400)
    np.save(tmp_path / "data.npy", data)
    program = "import sys, torchtam; print(torchtam.learn(sys.argv[1]).edges)"
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "data.npy"], text=True)
    assert printed.strip() == str(torchtam.learn(data).edges)


@pytest.mark.parametrize("seed", range(4))
def test_copies_and_functions_hang_off_an_unchanged_graph(seed):
    data, dag = network(seed, d=10, n=5000, mechanism=additive)
    busiest = int((dag.sum(0) + dag.sum(1)).argmax())
    found = torchtam.learn(
        np.column_stack([data, 9 - data[:, busiest], data[:, busiest] % 2, data[:, 0] > 1])
    )
    assert {edge for edge in found.edges if max(edge) < 10} == edges_of(dag)
    assert {(busiest, 10)} == {edge for edge in found.edges if 10 in edge}
    assert not any(source >= 10 for source, _ in found.edges)
    assert any("is a copy of" in note for note in found.notes)


@pytest.mark.parametrize("seed", range(4))
def test_a_pairing_of_two_columns_is_their_child(seed):
    data, _ = network(seed, d=8, n=5000)
    found = torchtam.learn(np.column_stack([data, 3 * data[:, 0] + data[:, 1]]))
    assert {edge for edge in found.edges if 8 in edge} == {(0, 8), (1, 8)}
    assert metrics.cpdag_shd(found.adjacency[:8, :8], torchtam.learn(data)) == 0


def test_holes_in_one_column_do_not_turn_its_edges():
    data, dag = network(3, d=8, n=8000, mechanism=additive)
    for column in range(8):
        holed = data.astype(float)
        holed[::5, column] = np.nan
        assert set(torchtam.learn(holed).edges) == edges_of(dag)


def test_holes_do_not_make_row_order_or_level_names_matter():
    rng = np.random.default_rng(0)
    data = network(0, d=20, n=1500)[0]
    data = np.where(rng.random(data.shape) < 0.15, np.nan, data)
    assert torchtam.learn(2 - rng.permutation(data)).edges == torchtam.learn(data).edges


def test_holes_neither_invent_edges_nor_discard_the_table():
    errors = 0
    for seed in range(3):
        data, dag = network(seed, d=30, n=10_000, mechanism=additive, edges_per_node=1)
        holes = np.random.default_rng(seed).random(data.shape) < 0.15
        errors += metrics.cpdag_shd(torchtam.learn(np.where(holes, np.nan, data)), dag)
    assert errors <= 4
