"""Learners for an oracle that never errs.

The three-step learner is that of Mogensen, Malinsky and Hansen (UAI 2018), and causal screening that of
Mogensen (UAI 2020).
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from torchtam.dynamics.dmg import DMG, Node
from torchtam.temporal.equivalence import Edges
from torchtam.temporal.oracle import Answers, Oracle, potential_step, prune, screening, separation_step

MAX_ORACLE_NODES = 12


class Step(NamedTuple):
    name: str
    graph: DMG
    """The graph after this step."""
    tests: int
    """Distinct questions that this step put to the oracle."""
    removed: int
    """Edges that it removed, loops of both kinds included."""


def learn_from_oracle(nodes: Iterable[Node], oracle: Oracle, *, assume_loops: bool = False) -> DMG:
    """The maximal graph with the oracle's separations.

    With `assume_loops`, every process is taken to drive itself, which saves over half of the first step.

    Example:
        >>> from torchtam import dynamics
        >>> graph = dynamics.DMG("abc", directed=["aa", "bb", "cc", "ab", "bc"])
        >>> dynamics.learn_from_oracle(graph.nodes, graph.separated) == graph.maximal()
        True
    """
    return oracle_steps(nodes, oracle, assume_loops=assume_loops)[-1].graph


def oracle_steps(
    nodes: Iterable[Node], oracle: Oracle, *, assume_loops: bool = False, prune_round_trips: bool = True
) -> list[Step]:
    """`learn_from_oracle`, with what its separation, pruning and potential steps each cost and achieved.

    Without `prune_round_trips`, pruning leaves a -> b -> a to the last step, as the authors' program does.

    Example:
        >>> from torchtam import dynamics
        >>> graph = dynamics.DMG("abc", directed=["aa", "bb", "cc", "ab", "bc"])
        >>> [step.name for step in dynamics.oracle_steps(graph.nodes, graph.separated)]
        ['separation', 'pruning', 'potential']
    """
    names = DMG(nodes).nodes
    if len(names) > MAX_ORACLE_NODES:
        raise ValueError(
            f"The three-step learner may ask about every conditioning set, so it takes at most "
            f"{MAX_ORACLE_NODES} nodes, not {len(names)}. Use dynamics.screen(nodes, oracle)."
        )
    answers = Answers(names, oracle)
    complete = Edges.with_siblings(np.ones((len(names),) * 2, bool))
    separable, separators = separation_step(complete, answers, assume_loops)
    first_tests = len(answers.known)
    pruned = prune(separable, separators, round_trips=prune_round_trips)
    final = potential_step(pruned, answers, assume_loops)

    def step(name: str, before: Edges, after: Edges, tests: int) -> Step:
        return Step(name, DMG.from_matrices(names, *after), tests, len(list((before & ~after).listed())))

    return [
        step("separation", complete, separable, first_tests),
        step("pruning", separable, pruned, 0),
        step("potential", pruned, final, len(answers.known) - first_tests),
    ]


def screen(nodes: Iterable[Node], oracle: Oracle) -> DMG:
    """Directed edges that include the maximal graph's, from at most 2n(n - 1) tests.

    Every process is taken to drive itself.

    Example:
        >>> from torchtam import dynamics
        >>> graph = dynamics.DMG("abc", directed=["aa", "bb", "cc", "ab", "bc"])
        >>> dynamics.screen(graph.nodes, graph.separated).without_loops().directed
        [('a', 'b'), ('b', 'c')]
    """
    names = DMG(nodes).nodes
    return DMG.from_matrices(names, screening(len(names), Answers(names, oracle)))
