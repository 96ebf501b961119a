import networkx as nx
import numpy as np
import pytest
from brute_ancestral import (
    equivalent_mags,
    independences,
    sparse_seeds,
    statements,
    true_marks,
    true_pag,
    with_hidden,
)

from torchtam.graphs.ancestral import Mixed, m_separated, maximal_ancestral
from torchtam.graphs.pag import ARROWHEAD, CIRCLE, marks_of, pag_of, relations


def projected(dag, n_shown):
    return Mixed.of(dag, range(n_shown, len(dag)))


def named(text, n):
    """'0>1 1=2' has an arrow and a bidirected edge."""
    graph = Mixed(*np.zeros((2, n, n), bool))
    for a, kind, b in text.split():
        graph[kind == "="][int(a), int(b)] = True
    return Mixed(graph.directed, graph.bidirected | graph.bidirected.T)


@pytest.mark.parametrize("seed", range(25))
def test_a_projection_and_its_mag_keep_the_independences_of_the_shown_nodes(seed):
    dag = with_hidden(seed, 6)
    graph, true = projected(dag, 6), independences(nx.DiGraph(dag), 6)
    for one in (graph, maximal_ancestral(graph)):
        assert {(a, b, given) for a, b, given in statements(6) if m_separated(one, [a], [b], given)} == true
    assert (marks_of(maximal_ancestral(graph)) == true_marks(nx.DiGraph(dag), 6)).all()


@pytest.mark.parametrize("seed", sparse_seeds(40))
def test_a_pag_has_the_marks_that_all_equivalent_mags_share(seed):
    assert (pag_of(maximal_ancestral(projected(with_hidden(seed), 5))) == true_pag(seed)).all()


@pytest.mark.parametrize("seed", sparse_seeds(15))
def test_known_marks_reveal_only_what_every_mag_with_them_shares(seed):
    dag = with_hidden(seed)
    mag = maximal_ancestral(projected(dag, 5))
    known = (marks_of(mag) > 0) & (np.random.default_rng(seed).random((5, 5)) < 0.3)
    pag = pag_of(mag, known)
    assert not (pag[known] == CIRCLE).any()
    for marks in equivalent_mags(nx.DiGraph(dag), 5):
        if (marks == marks_of(mag))[known].all():
            assert (marks == pag)[pag != CIRCLE].all()


@pytest.mark.parametrize(
    ("graph", "edge"),
    [
        ("0>2 1>2 2>3", (2, 3, "causes")),  # a Y
        ("0>1 1=2 3>2", (1, 2, "confounded")),
        ("0>1 1=2 1>3 2>3", (2, 3, "causes")),  # a discriminating path
        ("0>1 1=2 1>3 2=3", (2, 3, "confounded")),
        ("0>1 0>2 1>3 2>3", (1, 3, "causes")),  # rule 9
        ("0>1 1>2", (0, 1, "undecided")),
    ],
)
def test_textbook_graphs(graph, edge):
    assert edge in relations(pag_of(named(graph, 4)))


def test_an_inducing_path_joins_its_ends():
    marks = marks_of(maximal_ancestral(named("0=1 1=2 2=3 1>3 2>0", 4)))
    assert marks[0, 3] == marks[3, 0] == ARROWHEAD
