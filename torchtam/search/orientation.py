"""Directions that the equivalence class leaves open: from prior knowledge first, then from entropy."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from torchtam.graphs.dag import components, from_parents
from torchtam.graphs.equivalence import PartialDag
from torchtam.information.source import Family
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.scanner import Scanner

NO_ENTROPY = 1e-7


def apply_knowledge(graph: PartialDag, knowledge: Knowledge) -> None:
    """Direct each open edge that may not be reversed, and those that follow."""
    graph.direct(
        [(a, b) for a, others in enumerate(graph.open) for b in others if not knowledge.permitted[b, a]]
    )


def directed_by_knowledge(parents: Sequence[Collection[int]], knowledge: Knowledge) -> set[tuple[int, int]]:
    """The arrows that may not be reversed, and those of the class's open edges that follow from them."""
    arrows = [(parent, node) for node, of_node in enumerate(parents) for parent in of_node]
    if not (barred := {(a, b) for a, b in arrows if not knowledge.permitted.item(b, a)}):
        return barred
    graph = PartialDag(parents)
    were_open = [(a, b) for a, b in arrows if a in graph.open[b]]
    apply_knowledge(graph, knowledge)
    return barred | {(a, b) for a, b in were_open if a in graph.parents[b]}


def orient(scanner: Scanner, parents: list[Parents]) -> list[Parents]:
    """The member of the class in which causes have less conditional entropy than their effects."""
    graph = PartialDag(parents, scanner.knowledge.experiments)
    apply_knowledge(graph, scanner.knowledge)
    _direct_into_functions(scanner, graph, parents)
    while undirected := components(graph.open):
        nodes = [node for component in undirected for node in component]
        scan = scanner.families(nodes, [sorted(graph.parents[node]) for node in nodes])
        entropy = dict(zip(nodes, scan.entropy.tolist(), strict=True))
        for component in undirected:
            first = min(component, key=entropy.__getitem__)
            for other in sorted(graph.open[first]):
                graph.direct([(first, other)])
    oriented = [tuple(sorted(of_node)) for of_node in graph.parents]
    is_constrained = scanner.knowledge.orders_nodes
    return parents if is_constrained and not scanner.knowledge.admits(from_parents(oriented)) else oriented


def _direct_into_functions(scanner: Scanner, graph: PartialDag, parents: list[Parents]) -> None:
    """A function of other columns has little entropy, yet it is their effect."""
    nodes = [node for node, others in enumerate(graph.open) if others and parents[node]]
    entropy = scanner.families(nodes, [parents[node] for node in nodes]).entropy
    for index in np.flatnonzero(abs(entropy) < NO_ENTROPY):
        for parent in parents[nodes[index]]:
            graph.direct([(parent, nodes[index])])


def covered_turns(parents: list[Parents], knowledge: Knowledge) -> Iterator[list[Family]]:
    """The two families of each covered edge, and those after its reversal."""
    for b, of_b in enumerate(parents):
        for a in of_b:
            if (
                len(of_b) == len(parents[a]) + 1
                and {*parents[a], a} == set(of_b)
                and not knowledge.is_tested(a, b)
            ):
                turned = (a, tuple(sorted((*parents[a], b)))), (b, parents[a])
                if all(knowledge.allows(*family) for family in turned):
                    yield [(a, parents[a]), (b, of_b), *turned]
