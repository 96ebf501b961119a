"""The steps of the learners in `dynamics.oracle`. Nodes are positions here, and sets of them bit masks."""

from collections.abc import Callable, Iterator
from itertools import combinations, permutations, product
from typing import Any, NamedTuple

import numpy as np

from torchtam.temporal.equivalence import Edges
from torchtam.temporal.separation import best_separators, separation_table, subsets

Oracle = Callable[[list[Any], list[Any], list[Any]], bool]
"""`oracle(A, B, C)` says whether B is locally independent of A given C, as `DMG.separated` does."""

Independent = Callable[[int, int, int], bool]


class Separators(NamedTuple):
    """The set that separates b from a, where there is one, is row `which[a, b]` of Boolean `sets`."""

    sets: np.ndarray
    which: np.ndarray


class Answers:
    """Asks the oracle each question once."""

    def __init__(self, nodes: list[Any], oracle: Oracle) -> None:
        self.nodes, self.oracle = nodes, oracle
        self.known: dict[tuple[int, int, int], bool] = {}

    def __call__(self, a: int, b: int, given: int) -> bool:
        if (given, a, b) not in self.known:
            members = [node for i, node in enumerate(self.nodes) if given >> i & 1]
            self.known[given, a, b] = bool(self.oracle([self.nodes[a]], [self.nodes[b]], members))
        return self.known[given, a, b]

    def contradict(self, table: np.ndarray) -> bool:
        """Whether a separation table separates a triple that was found dependent."""
        return any(table[triple] for triple, independent in self.known.items() if not independent)


def screening(n: int, independent: Independent) -> np.ndarray:
    """The directed edges that survive a test given the target, and then one given its other parents."""
    pairs = list(permutations(range(n), 2))
    directed = np.ones((n,) * 2, bool)
    for a, b in pairs:
        directed[a, b] = not independent(a, b, 1 << b)
    for a, b in pairs:
        if directed[a, b]:
            directed[a, b] = not independent(a, b, sum(_bits(directed[:, b])) & ~(1 << a))
    return directed


def _bits(members: np.ndarray) -> list[int]:
    return [1 << node for node in np.flatnonzero(members).tolist()]


def separation_step(complete: Edges, independent: Independent, loops: bool) -> tuple[Edges, Separators]:
    """Search the parents of each target for a separating set, then the wider pool that must hold one."""
    edges, masks = complete, np.zeros(complete.directed.shape, int)
    pools = (
        lambda a, b: edges.directed[:, b],
        lambda a, b: best_separators(*edges.tensors(), a)[b].numpy(),
    )
    for pool, size in product(pools, range(len(edges.directed))):
        for a, b in np.argwhere(edges.directed).tolist():
            if loops and a == b:
                continue
            always = 1 << b if loops else 0
            optional = [bit for bit in _bits(pool(a, b)) if bit not in (1 << a, always)]
            sets = (always + sum(chosen) for chosen in combinations(optional, size))
            if (given := next((given for given in sets if independent(a, b, given)), None)) is not None:
                masks[a, b] = given
                edges = Edges.with_siblings(edges.flipped(False, a, b).directed)
    return edges, Separators(subsets(len(masks)).numpy(), masks)


def prune(separable: Edges, separators: Separators, *, round_trips: bool = True) -> Edges:
    """Where a -> b -> c but a set separates c from a, drop the edge from b to c that would connect them."""
    directed, bidirected = (matrix.copy() for matrix in separable)
    b, c = directed.nonzero()
    unshielded = directed[:, b] & ~directed[:, c]
    if not round_trips:
        unshielded[c, np.arange(len(c))] = False
    b_given = separators.sets[separators.which[:, c], b]
    directed[b, c] = ~(unshielded & ~b_given).any(0)
    bidirected[b, c] &= ~(unshielded & b_given).any(0)
    return Edges(directed, bidirected & bidirected.T)


def potential_step(edges: Edges, answers: Answers, loops: bool) -> Edges:
    n = len(edges.directed)
    table = separation_table(*edges.tensors()).numpy()

    def independent(a: int, b: int, given: int) -> bool:
        return table[given, a, b] or answers(a, b, given)

    for is_bidirected, a, b in list(edges.listed()):
        if loops and a == b:
            continue
        smaller = edges.flipped(is_bidirected, a, b)
        smaller_table = separation_table(*smaller.tensors()).numpy()
        conditions = _sibling_conditions if is_bidirected else _parent_conditions
        if not answers.contradict(smaller_table) and not all(conditions(a, b, n, independent)):
            edges, table = smaller, smaller_table
    return edges


# Each condition is an implication whose conclusion is asked first, since that often settles it.


def _parent_conditions(a: int, b: int, n: int, independent: Independent) -> Iterator[bool]:
    for given, g in product(range(1 << n), range(n)):
        if given >> a & 1:
            continue
        yield independent(g, a, given) or not independent(g, b, given)
        if given >> b & 1 and not independent(g, b, given):
            yield all(independent(a, d, given) or not independent(g, d, given) for d in range(n))
        yield independent(b, g, given | 1 << a) or not independent(b, g, given)


def _sibling_conditions(a: int, b: int, n: int, independent: Independent) -> Iterator[bool]:
    for given, g in product(range(1 << n), range(n)):
        if given >> b & 1:
            yield independent(g, b, given) or not independent(g, a, given)
        if given >> a & 1:
            yield independent(g, a, given) or not independent(g, b, given)
