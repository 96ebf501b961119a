"""Separation, projection and equivalence, against reference cases and the definitions."""

import json
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from random_dmgs import random_dmg

from torchtam.dynamics import DMG, learn_from_oracle, oracle_steps
from torchtam.temporal.packed import connected_sources, every_query
from torchtam.temporal.separation import separation_table, subsets

CASES = json.loads((Path(__file__).parents[1] / "reference" / "dmg-vectors.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_case(case):
    def expected(name):
        return DMG(case["observed"], **case[name])

    whole = DMG(case["nodes"], case["directed"], case["bidirected"])
    graph = whole.project(case["observed"])
    assert graph == expected("projection")
    assert graph.separability() == expected("separability")
    assert graph.maximal() == expected("maximal")
    assert graph.dashed() == expected("dashed")
    assert graph.equivalent(expected("maximal"))
    for query, each in product(case["queries"], (whole, graph, graph.maximal())):
        assert each.separated(query["A"], query["B"], query["C"]) == query["separated"]
    outside = ~subsets(len(graph.nodes))[:, :, None]
    assert (separation_table(*graph.matrices()) & outside).sum() == case["n_separations"]

    separation, pruning, potential = oracle_steps(case["observed"], whole.separated)
    assert separation.graph == expected("separability")
    assert potential.graph == expected("maximal")
    assert bool(pruning.removed) == ("pruning" in case["tags"])
    assert bool(potential.removed) == ("potential" in case["tags"])
    if "all_loops" in case["tags"]:
        assert learn_from_oracle(case["observed"], whole.separated, assume_loops=True) == expected("maximal")


def connected_by_definition(graph, a, given):
    """Extend walks one edge at a time, with colliders among the ancestors of the given nodes."""
    arcs = nx.DiGraph(graph.directed)
    ancestors = set(given).union(*(nx.ancestors(arcs, node) for node in given if node in arcs))
    moves = [(u, False, v, True) for u, v in graph.directed] + [
        (u, True, v, True) for u, v in graph.bidirected
    ]
    moves += [(v, head_v, u, head_u) for u, head_u, v, head_v in moves]
    ends = set() if a in given else {(v, head) for u, _, v, head in moves if u == a}
    for _ in range(2 * len(graph.nodes)):
        ends |= {
            (v, head_v)
            for (node, arrived_by_head), (u, head_u, v, head_v) in product(ends, moves)
            if u == node and (node in ancestors if arrived_by_head and head_u else node not in given)
        }
    return {node for node, head in ends if head}


@pytest.mark.parametrize("seed", range(25))
def test_tensor_and_packed_separation_follow_the_definition(seed):
    graph = random_dmg(4, seed)
    table = separation_table(*graph.matrices())
    for (mask, given), a in product(enumerate(subsets(4)), range(4)):
        wanted = connected_by_definition(graph, a, given.nonzero().flatten().tolist())
        assert set((~table[mask, a]).nonzero().flatten().tolist()) == wanted
    words = connected_sources(*(matrix.numpy() for matrix in graph.matrices()), *every_query(4))
    packed = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").reshape(4, 4, 16)
    assert np.array_equal(packed == 0, table.permute(1, 2, 0))


@pytest.mark.parametrize("seed", range(25))
def test_separation_is_an_asymmetric_graphoid_with_cancellation(seed):
    sep = random_dmg(5, seed).separated_batch
    generator = torch.Generator().manual_seed(seed)
    A, B, C, D = torch.rand(4, 3000, 5, generator=generator) < 0.35

    def implies(premise, conclusion):
        assert (conclusion | ~premise).all()

    holds = sep(A, B, C)
    assert sep(A, B, A).all()
    implies(holds, sep(A & D, B, C) & sep(A, B & D, C))
    implies(holds & sep(D, B, C), sep(A | D, B, C))
    implies(holds & sep(A, D, C), sep(A, B | D, C))
    implies(holds, sep(A, B, C | (A & D)) & sep(A, B, C | (B & D)))
    implies(holds, sep(A | (C & D), B, C))
    implies(holds & sep(C, B, A), sep(A | C, B, A & C))

    d = torch.eye(5, dtype=torch.bool)[torch.randint(5, (3000,), generator=generator)]
    A, C = A & ~d, C & ~d & ~A
    split = sep(A, (C & D) | d, C | d) & sep(d, (C & ~D) | A, C | A)
    implies(split & sep(A, B, C | d), sep(A, B, C))


@pytest.mark.parametrize("seed", range(20))
def test_projection_keeps_separations_among_the_observed(seed):
    whole = random_dmg(7, seed)
    table = separation_table(*whole.matrices())[:16, :4, :4]
    assert separation_table(*whole.project(range(4)).matrices()).equal(table)


def test_classes_on_three_nodes_with_loops():
    arcs, pairs, loops = (
        list(zip([0, 0, 1, 1, 2, 2], [1, 2, 0, 2, 0, 1], strict=True)),
        [(0, 1), (0, 2), (1, 2)],
        [(0, 0), (1, 1), (2, 2)],
    )
    classes = {}
    for directed, bidirected in product(powerset(arcs), powerset(pairs)):
        graph = DMG(range(3), [*directed, *loops], bidirected)
        classes.setdefault(separation_table(*graph.matrices()).numpy().tobytes(), []).append(graph)
    assert len(classes) == 85
    for members in classes.values():
        matrices = [
            torch.stack(kind) for kind in zip(*(member.matrices() for member in members), strict=True)
        ]
        union = DMG.from_matrices(range(3), *(kind.any(0) for kind in matrices)).without_loops()
        common = DMG.from_matrices(range(3), *(kind.all(0) for kind in matrices)).without_loops()
        assert members[0].maximal().without_loops() == union
        assert members[-1].solid().without_loops() == common


def powerset(items):
    return [chosen for size in range(len(items) + 1) for chosen in combinations(items, size)]


def test_named_nodes_and_networkx():
    graph = DMG(["rain", "wet", "slip"], [("rain", "wet"), ("wet", "slip")], [("slip", "rain")])
    assert graph.bidirected == [("rain", "slip")]
    assert graph.separated("slip", "rain", "rain") is False
    assert not graph.equivalent(DMG(graph.nodes, graph.directed))
    assert sorted(graph.to_networkx().edges(data="kind")) == [
        ("rain", "slip", "bidirected"),
        ("rain", "wet", "directed"),
        ("slip", "rain", "bidirected"),
        ("wet", "slip", "directed"),
    ]


def test_only_connected_nodes_count_towards_the_limit():
    couples = DMG(range(60), [(i, i + 1) for i in range(0, 60, 2)])
    assert couples.maximal() == couples
    chain = DMG(range(60), [(i, i + 1) for i in range(59)])
    assert chain.separability() == chain
    with pytest.raises(ValueError, match="separability"):
        chain.maximal()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DMG("aa"), "twice"),
        (lambda: DMG("ab", [("a", "c")]), "'c' is not a node"),
        (lambda: DMG("ab").separated(["a"], ["z"]), "'z' is not a node"),
        (lambda: DMG("ab").separated_batch(*torch.zeros(3, 2)), "Boolean"),
    ],
)
def test_bad_graphs_and_queries(call, message):
    with pytest.raises(ValueError, match=message):
        call()
