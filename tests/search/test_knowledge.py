import networkx as nx
import numpy as np
import pytest
from tables import edges_of, network, random_dag

import torchtam

METHODS = [
    {"method": "auto"},
    {"method": "tam"},
    {"method": "min-entropy"},
    {"method": "tam", "boundary": "backward", "masking": "joint"},
    {"method": "auto", "time_limit": 0},
    {"method": "auto", "bootstrap": 3},
]


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("seed", range(25))
def test_knowledge_is_obeyed_however_wrong_it_is(seed, options):
    rng = np.random.default_rng(seed)
    data, _ = network(seed, d=8, n=600, edges_per_node=1.6)
    data = np.column_stack([data, data[:, 0], np.zeros(len(data), int)])
    belief = random_dag(10, 0.1 * (seed % 3), rng)
    required = edges_of(belief)
    forbidden = edges_of((rng.random((10, 10)) < 0.15 * (seed % 2)) & ~belief)
    order = [int(node) for node in nx.topological_sort(nx.DiGraph(belief)) if rng.random() < 0.7]
    tiers = [order[:2], order[2:5], order[5:]] if seed % 4 > 1 else []
    most = max(int(belief.sum(0).max()), seed % 5)

    found = torchtam.learn(
        data,
        required_edges=required,
        forbidden_edges=forbidden,
        temporal_order=tiers,
        max_parents=most,
        **options,
    )

    tier = {node: index for index, nodes in enumerate(tiers) for node in nodes}
    for adjacency in [found.adjacency, *([found.bootstrap.consensus] if found.bootstrap else [])]:
        edges = edges_of(adjacency.numpy())
        assert nx.is_directed_acyclic_graph(nx.DiGraph(edges))
        assert required <= edges
        assert not forbidden & edges
        assert all(tier[a] <= tier[b] for a, b in edges if a in tier and b in tier)
        assert adjacency.sum(0).max() <= most


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required_edges": [(0, "x")]}, "required_edges names 'x'"),
        ({"forbidden_edges": [(9, 0)]}, "forbidden_edges names 9"),
        ({"temporal_order": [[0], ["y"]]}, "temporal_order names 'y'"),
        ({"temporal_order": [[0], [0, 1]]}, "two tiers"),
        ({"required_edges": [(1, 1)]}, "loop"),
        ({"required_edges": [(0, 1), (1, 2), (2, 0)]}, "cycle"),
        ({"required_edges": [(0, 1)], "forbidden_edges": [(0, 1)]}, "also forbidden"),
        ({"required_edges": [(0, 1)], "temporal_order": [[1], [0]]}, "against temporal_order"),
        ({"required_edges": [(0, 2), (2, 1)], "temporal_order": [[1], [0]]}, "temporal_order form a cycle"),
        ({"required_edges": [(0, 2), (1, 2)], "max_parents": 1}, "max_parents=1"),
        ({"required_edges": (0, 1)}, "pairs"),
    ],
)
def test_contradictions_and_unknown_names_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        torchtam.learn(np.eye(4, dtype=int), **options)
