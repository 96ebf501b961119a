"""Hiding nodes, and comparing PAGs."""

import numpy as np
import pytest
import torch
from brute_ancestral import sparse_seeds, true_pag, with_hidden
from made_up_structures import pag_over, structure_over

from torchtam import metrics, simulate


@pytest.mark.parametrize("seed", sparse_seeds(4, most_edges=5))
def test_the_true_pag_is_that_of_brute_force(seed):
    dag = with_hidden(seed)
    whole = simulate.sample(dag, "add", 10, seed=0)
    shown = simulate.hide(whole, range(5, len(dag)))
    assert shown.pag.dtype == torch.int8 and shown.pag.tolist() == true_pag(seed).tolist()
    assert shown.data.equal(whole.data[:, :5])


def test_random_hidden_nodes_are_common_causes():
    whole = simulate.sample(simulate.random_dag("er", 20, edges_per_node=2, seed=0), "add", 10, seed=0)
    common = [node for node in range(20) if whole.adjacency[node].sum() >= 2]
    assert simulate.hide(whole, share=1).hidden == common
    first, again, other = (simulate.hide(whole, share=0.2, seed=seed).hidden for seed in (1, 1, 2))
    assert first == again != other and len(first) == 4 and set(first) < set(common)
    assert [len(simulate.hide(whole, share=share).hidden) for share in (0, 0.001)] == [0, 1]
    for keywords, message in (({"nodes": ["x"]}, "cannot hide 'x'"), ({"share": 2}, "from 0 to 1")):
        with pytest.raises(ValueError, match=message):
            simulate.hide(whole, **keywords)


def test_pags_are_matched_by_name_and_a_dag_is_read_as_its_pag():
    truth = structure_over("edcba", ["ac", "bc", "cd", "de"])  # a o-> c <-o b, c -> d -> e
    edges = {"ac": "causes", "bc": "may_cause", "cd": "causes", "ce": "causes"}
    found = pag_over("abcde", [(*ends, relation, "data") for ends, relation in edges.items()])
    assert metrics.pag_shd(found, truth) == 3  # ac, ce and de
    assert metrics.causal_precision(found, truth) == 2 / 3
    assert metrics.pag_shd(found.pag, found) == 0
    assert metrics.causal_precision(np.zeros((5, 5)), truth) == 1


@pytest.mark.parametrize("marks", [[[0, 1], [0, 0]], [[0, 4], [1, 0]], [[1, 0], [0, 0]]])
def test_a_matrix_that_is_no_pag_is_refused(marks):
    with pytest.raises(ValueError, match="at both ends"):
        metrics.pag_shd(marks, np.zeros((2, 2)))
