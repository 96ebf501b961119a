from itertools import combinations_with_replacement, product

import pytest
from random_dmgs import random_dmg

from torchtam.dynamics import DMG, learn_from_oracle, oracle_steps, screen
from torchtam.temporal.separation import separation_table


def brute_force_maximal(graph):
    table = separation_table(*graph.matrices())

    def harmless(directed, bidirected):
        larger = DMG(graph.nodes, graph.directed + directed, graph.bidirected + bidirected)
        return separation_table(*larger.matrices()).equal(table)

    return DMG(
        graph.nodes,
        [edge for edge in product(graph.nodes, repeat=2) if harmless([edge], [])],
        [edge for edge in combinations_with_replacement(graph.nodes, 2) if harmless([], [edge])],
    )


@pytest.mark.parametrize(("n", "seed"), list(product((3, 4, 5, 6), range(12))))
def test_learner_equals_brute_force(n, seed):
    loops = seed % 3 == 0
    graph = random_dmg(n, seed, loops)
    assert learn_from_oracle(graph.nodes, graph.separated, assume_loops=loops) == brute_force_maximal(graph)


def test_steps_account_for_every_question_and_edge():
    graph, asked = random_dmg(5, 3), []

    def oracle(A, B, C):
        asked.append((*A, *B, *C))
        return graph.separated(A, B, C)

    steps = oracle_steps(graph.nodes, oracle)
    final = steps[-1].graph
    assert sum(step.tests for step in steps) == len(asked) == len(set(asked))
    assert sum(step.removed for step in steps) == 25 + 15 - len(final.directed) - len(final.bidirected)


@pytest.mark.parametrize("seed", range(15))
def test_screening_keeps_the_maximal_graphs_directed_edges(seed):
    graph = random_dmg(6, seed, loops=True)
    assert set(graph.maximal().directed) <= set(screen(graph.nodes, graph.separated).directed)


def test_large_systems_are_sent_to_screening():
    graph = DMG(range(20), [(i, j) for i in range(20) for j in (i, (i + 1) % 20)])
    with pytest.raises(ValueError, match="screen"):
        learn_from_oracle(graph.nodes, graph.separated)
    assert screen(graph.nodes, graph.separated) == graph
