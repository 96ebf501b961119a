"""Every form in which a plug-in may return a graph."""

from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from tables import random_dag

from torchtam.experiments.learners import Learn
from torchtam.experiments.returned import matrix_of
from torchtam.experiments.tables import Problem
from torchtam.graphs.equivalence import cpdag

NAMES = list("edcbaf")


def frame(matrix):
    return pd.DataFrame(matrix, index=NAMES, columns=NAMES)


def edges(matrix):
    return [(NAMES[i], NAMES[j]) for i, j in np.argwhere(matrix)]


FORMS = {
    "array": np.asarray,
    "lists": lambda matrix: matrix.astype(int).tolist(),
    "tensor": lambda matrix: torch.tensor(matrix, dtype=torch.bfloat16, requires_grad=True),
    "sparse": scipy.sparse.csr_array,
    "shuffled frame": lambda matrix: frame(matrix).sort_index().iloc[:, ::-1],
    "frame with column names": lambda matrix: frame(matrix).reset_index(drop=True),
    "frame without names": pd.DataFrame,
    "edges": edges,
    "table of edges": lambda matrix: pd.DataFrame(edges(matrix), columns=["source", "target"]),
    "graph of names": lambda matrix: nx.DiGraph(edges(matrix)),
    "graph of numbers": nx.DiGraph,
    "estimator": lambda matrix: SimpleNamespace(adjacency_=matrix),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_matrix(form):
    for seed in range(5):
        dag = random_dag(6, 0.4, np.random.default_rng(seed))
        for matrix in (dag, cpdag(dag)):
            assert matrix_of(form(matrix), NAMES).tolist() == matrix.tolist()


def test_weights_of_either_sign_are_edges_and_a_graph_may_be_undirected():
    assert matrix_of(np.array([[0, -0.2], [0, 0]]), "ab").tolist() == [[False, True], [False, False]]
    assert matrix_of(nx.Graph([("a", "b")]), "ab").tolist() == [[False, True], [True, False]]


def test_a_cycle_is_scored():
    cycle, chain = (matrix_of(graph, range(3)) for graph in ([(0, 1), (1, 2), (2, 0)], np.eye(3, k=1)))
    assert Learn("default").evaluate(cycle, Problem(None, [0, 1, 2], chain))["shd"] == 1


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.array([[0, -1], [1, 0]]), "weights both ways"),
        (np.array([[0, 0.9], [0.1, 0]]), "weights both ways"),
        (np.array([[0, np.nan], [0, 0]]), "NaN"),
        (np.eye(2), "to itself"),
        (np.zeros((2, 3)), "square"),
        (np.zeros((3, 3)), "3 nodes"),
        (nx.DiGraph([("a", "z")]), "names 'z'"),
        (pd.DataFrame(0, index=["a", "z"], columns=["a", "b"]), "different labels"),
        ((np.zeros((2, 2)), {"loss": 1}), "must be a result"),
        ("done", "must be a result"),
    ],
)
def test_what_is_no_graph_of_the_table_is_refused(graph, message):
    with pytest.raises(ValueError, match=message):
        matrix_of(graph, ["a", "b"])
