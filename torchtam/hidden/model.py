"""What the search asks of a table that is completed by hidden columns.

The likelihood of the shown columns is at least that of the completed table plus the entropy of its hidden
part, and equal to it when the hidden columns follow their posterior (Neal and Hinton 1998). So a graph is
scored family by family, as if nothing were hidden, and `impute` closes the gap.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from torchtam.arrays import Floats, Words
from torchtam.compiled import int64, step, uint64
from torchtam.information.regression import family_size
from torchtam.information.source import NONE, Indices

ParentLists = Indices
"""[nodes, width]: each node's parents, then at least one NONE. Hidden nodes come last."""

_REMEMBERED = 1 << 16


def parents_in(graph: ParentLists) -> list[tuple[int, ...]]:
    return [tuple(sorted(row[: row.index(NONE)])) for row in graph.tolist()]


class ScoreCache(NamedTuple):
    """Scores by the sum of their family's keys. A column that changes gets a new key."""

    keys: Words
    """Zero for a hidden node that is not in use."""
    hashes: Words
    values: Floats
    counter: Words
    """Of the random numbers drawn."""

    @classmethod
    def fresh(cls, n_shown: int, n_nodes: int, random: np.random.Generator) -> "ScoreCache":
        keys = random.integers(1 << 64, size=n_nodes + 1, dtype=np.uint64)
        keys[1 + n_shown :] = 0
        return cls(keys[1:], np.zeros(_REMEMBERED, np.uint64), np.zeros(_REMEMBERED), keys[:1])


class Model(Protocol):
    """A NamedTuple of arrays, so that kernels can take it. They can call the first four methods."""

    @property
    def n_shown(self) -> int: ...

    @property
    def edge_cost(self) -> float: ...

    @property
    def trials_per_node(self) -> float:
        """How many changes the search can afford to try."""

    def score(self, target: int, parents: Indices) -> float:
        """The log-likelihood of a family, less what its edges cost."""

    def impute(self, memory: ScoreCache, graph: ParentLists, node: int) -> None:
        """Fit the families of a hidden node by EM, and give it their posterior."""

    def forget(self, node: int) -> None:
        """Sum a hidden node out."""

    def entropy(self, memory: ScoreCache, graph: ParentLists) -> float:
        """Of the hidden columns given the shown ones, over all rows."""

    def guess(self, node: int, children: Sequence[int], random: np.random.Generator) -> None:
        """Give a hidden node values that resemble its first child's, for EM to start from."""

    def vary(self, node: int, child: int, random: np.random.Generator) -> None:
        """Change a hidden node in a way that EM cannot."""

    def copy(self) -> Self:
        """One that may change on its own."""

    def take(self, other: Self, nodes: NDArray[np.intp]) -> None:
        """Become a copy again, of one that differs in these hidden nodes alone."""


def _for_kernels[Method: Callable[..., Any]](method: Method, allocates: bool = True) -> Method:
    """numba cannot call a NamedTuple's methods, but it can choose a function by an argument's class."""

    def call(model: Any, *arguments: Any) -> Any:
        raise NotImplementedError("only kernels call this")

    options: Any = {"error_model": "numpy", "_nrt": allocates}

    @overload(call, strict=False, jit_options=options)
    def choose(model: Any, *arguments: Any) -> Any:
        return getattr(model.instance_class, method.__name__)

    return cast(Method, call)


score = _for_kernels(Model.score, allocates=False)
impute, forget, entropy = _for_kernels(Model.impute), _for_kernels(Model.forget), _for_kernels(Model.entropy)


@step
def random_word(memory: ScoreCache) -> int:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    memory.counter[0] += uint64(0x9E3779B97F4A7C15)
    return scrambled(memory.counter[0])


@step
def random_share(memory: ScoreCache) -> float:
    return (random_word(memory) >> uint64(11)) / 2.0**53


@step
def scrambled(word: int) -> int:
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return word ^ word >> uint64(31)


@step
def family_hash(memory: ScoreCache, target: int, parents: Indices) -> int:
    total = scrambled(memory.keys[target])
    for parent in parents:
        total += memory.keys[parent]
    return total


@step
def slot_of(hashed: int) -> int:
    return int64(hashed & uint64(_REMEMBERED - 1))


@step
def n_parents(graph: ParentLists, node: int) -> int:
    return family_size(graph[node])


@step
def has_parent(graph: ParentLists, node: int, parent: int) -> bool:
    index = 0
    while graph[node, index] != NONE and graph[node, index] != parent:
        index += 1
    return graph[node, index] != NONE


@step
def list_families(graph: ParentLists, node: int, out: Indices) -> int:
    """The targets of the families that hold a node: itself, then its children. Returns their number."""
    out[0], size = node, 1
    for other in range(len(graph)):
        if has_parent(graph, other, node):
            out[size] = other
            size += 1
    return size
