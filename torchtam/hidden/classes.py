"""Hidden causes of categorical columns: latent classes (Lazarsfeld 1950).

Each row is given a class, drawn from its posterior, so that families can simply be counted. The surprise of
that draw stands for the entropy, and cancels its luck.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats, Int64
from torchtam.compiled import inner_kernel, int64, step, uint64
from torchtam.counting.counter import LANES
from torchtam.counting.study import SINGLE, repeated_rows
from torchtam.counting.vectors import add_terms
from torchtam.data.table import Table
from torchtam.hidden.model import (
    ParentLists,
    ScoreCache,
    family_hash,
    list_families,
    n_parents,
    random_share,
    scrambled,
    slot_of,
)
from torchtam.hidden.tables import Blanket, posterior, surprise
from torchtam.information.discrete import counted_edge_cost, log_likelihood
from torchtam.information.source import NONE, Indices
from torchtam.information.terms import evidence_terms

_MOST_CLASSES = 10
_MOST_FIRST_CLASSES = 6
_FIRST_NOISE = 0.3
_MOST_CELLS = 1 << 15
_MOST_ROWS = 20_000
_SHARES = 1 << 12
"""Equal rows are counted together in parts no larger than one of so many, since each part gets one class."""
_MOST_STEPS = 30
_FAMILY_SIZE = 4
"""Of a typical one. Drawn cells are no evidence, so an edge must pay on the rows that have none."""
_SLOT_BITS = 16
_GOLDEN = 0.6180339887498949


class ClassModel(NamedTuple):
    codes: NDArray[np.uint16]
    """[nodes, rows]"""
    n_levels: Int64
    repeats: Indices
    """How many of the table's rows each of these stands for."""
    cell_terms: Int64
    stratum_terms: Int64
    kind: Indices
    """As in `Lookups`, but by a target's number of levels."""
    keys: NDArray[np.uint32]
    counts: Indices
    sums: Int64
    """Room to count a family."""
    worth: float
    edge_cost: float
    n_shown: int

    @classmethod
    def of(cls, table: Table, variables: Indices, n_hidden: int, observed: Floats) -> "ClassModel":
        """Node i is `variables[i]`. Equal rows must be neighbours, as `canonical` leaves them."""
        codes, copies = table.codes.cpu().numpy(), SINGLE
        if table.study.weights is not None:
            rows, copies = repeated_rows(table.study.weights.cpu())
            codes = codes[:, rows.numpy()]
        while len(starts := np.flatnonzero(np.r_[True, (codes[:, 1:] != codes[:, :-1]).any(0)])) > _MOST_ROWS:
            codes = codes[:, :: -(-len(starts) // _MOST_ROWS)]
        n_rows, levels = codes.shape[1], np.array(table.n_levels)[variables]
        starts = np.union1d(starts, np.arange(0, n_rows, -(-n_rows // _SHARES)))
        sizes = np.union1d(levels, np.arange(1, _MOST_CLASSES + 1))
        terms, kind = evidence_terms(n_rows, sizes.tolist(), copies), np.zeros(sizes[-1] + 1, np.int32)
        kind[sizes] = terms.kind
        return cls(
            np.pad(codes[:, starts][variables].astype(np.uint16), ((0, n_hidden), (0, 0))),
            np.r_[levels, [1] * n_hidden].astype(np.int64),
            np.diff(starts, append=n_rows).astype(np.int32),
            terms.cells,
            terms.strata,
            kind,
            np.empty(len(starts), np.uint32),
            np.empty(2 * _MOST_CELLS, np.int32),
            np.empty(LANES, np.int64),
            copies.worth,
            counted_edge_cost(len(variables)) / observed.mean() ** _FAMILY_SIZE,
            len(variables),
        )

    @property
    def trials_per_node(self) -> float:
        return 3.0

    def score(self, target: int, parents: Indices) -> float:
        return _count(self, target, parents) - self.edge_cost * len(parents)

    def impute(self, memory: ScoreCache, graph: ParentLists, node: int) -> None:
        blanket = _blanket(self, graph, node)
        if len(blanket.cells):
            _draw(self.codes[node], blanket.pattern, posterior(blanket, int64(_MOST_STEPS)), memory)

    def forget(self, node: int) -> None:
        self.n_levels[node] = 1
        self.codes[node] = 0

    def entropy(self, memory: ScoreCache, graph: ParentLists) -> float:
        """Each node's surprise is taken given the others, which understates their joint one."""
        total, targets = 0.0, np.empty(len(graph), np.int32)
        for node in range(self.n_shown, len(graph)):
            hashed = memory.keys[node]
            if hashed:
                for target in targets[: list_families(graph, node, targets)]:
                    hashed += scrambled(
                        family_hash(memory, target, graph[target, : n_parents(graph, target)])
                    )
                slot = slot_of(hashed)
                if memory.hashes[slot] != hashed:
                    memory.hashes[slot], memory.values[slot] = hashed, surprise(_blanket(self, graph, node))
                total += self.worth * memory.values[slot]
        return total

    def guess(self, node: int, children: Sequence[int], random: np.random.Generator) -> None:
        size = self.n_levels[node] = min(max(self.n_levels[random.choice(children)], 2), _MOST_FIRST_CLASSES)
        noise = (random.random(len(self.repeats)) * size / _FIRST_NOISE).astype(np.uint16)
        self.codes[node] = np.where(noise < size, noise, self.codes[children[0]] % size)

    def vary(self, node: int, child: int, random: np.random.Generator) -> None:
        """Split a class by a child's value, or share a small class out among the others."""
        classes, size, n_rows = self.codes[node], self.n_levels[node], len(self.repeats)
        if size < 3 or (size < _MOST_CLASSES and random.random() < 0.6):
            row = random.integers(n_rows)
            is_alike = (self.codes[child] == self.codes[child, row]) ^ (
                random.random(n_rows) < _FIRST_NOISE / 2
            )
            classes[is_alike & (classes == classes[row])] = size
            self.n_levels[node] += 1
        else:
            lost = np.argmin(np.bincount(classes, minlength=size) * random.exponential(size=size))
            classes[:] = np.where(
                classes == lost, random.integers(size - 1, size=n_rows), classes - (classes > lost)
            )
            self.n_levels[node] -= 1

    def copy(self) -> Self:
        changing = "codes", "n_levels", "keys", "counts", "sums"
        return self._replace(**{name: getattr(self, name).copy() for name in changing})

    def take(self, other: Self, nodes: NDArray[np.intp]) -> None:
        self.codes[nodes], self.n_levels[nodes] = other.codes[nodes], other.n_levels[nodes]


@step
def _number_cells(model: ClassModel, target: int, parents: Indices, skipped: int) -> int:
    """Leaves each row's cell in `keys`, as if the skipped node were 0. Returns the number of cells."""
    keys, n_cells = model.keys, 1
    for row in range(len(keys)):
        keys[row] = 0
    for index in range(-1, len(parents)):
        member = target if index < 0 else parents[index]
        if n_cells <= _MOST_CELLS:
            codes, stride = model.codes[member], np.uint32(n_cells)
            for row in range(0 if member == skipped else len(keys)):
                keys[row] += stride * np.uint32(codes[row])
            n_cells *= model.n_levels[member]
    return n_cells


@step
def _count(model: ClassModel, target: int, parents: Indices) -> float:
    n_cells, n_levels = _number_cells(model, target, parents, int64(NONE)), model.n_levels[target]
    if n_cells > _MOST_CELLS:
        return -1e12
    cells, strata = model.counts[:n_cells], model.counts[n_cells : n_cells + n_cells // n_levels]
    for cell in range(n_cells + len(strata)):
        model.counts[cell] = 0
    for row in range(len(model.keys)):
        cells[model.keys[row]] += model.repeats[row]
    for stratum in range(len(strata)):
        for level in range(n_levels):
            strata[stratum] += cells[stratum * n_levels + level]
    for lane in range(LANES):
        model.sums[lane] = 0
    whole = model.counts[None, :0]  # no count is split further
    add_terms(model.sums, model.cell_terms[model.kind[n_levels]], cells, whole)
    add_terms(model.sums, model.stratum_terms, strata, whole)
    return log_likelihood(model.sums, model.worth * math.log(n_levels))


@inner_kernel
def _blanket(model: ClassModel, graph: ParentLists, node: int) -> Blanket:
    """It has no patterns if a table would be too large."""
    targets, n_rows = np.empty(len(graph), np.int32), len(model.repeats)
    size = list_families(graph, node, targets)
    first, n_levels, strides = (
        np.zeros(size + 1, np.int64),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
    )
    cells, hashes = np.empty((size, n_rows), np.uint32), np.zeros(n_rows, np.uint64)
    for family in range(size):
        target = int64(targets[family])
        parents, stride = graph[target, : n_parents(graph, target)], model.n_levels[target] if family else 1
        n_cells = _number_cells(model, target, parents, node)
        for parent in parents:
            strides[family], stride = (
                stride if parent == node else strides[family],
                stride * model.n_levels[parent],
            )
        first[family + 1], n_levels[family] = first[family] + n_cells, model.n_levels[target]
        n_rows *= n_cells <= _MOST_CELLS
        for row in range(n_rows):
            cells[family, row] = first[family] + model.keys[row]
            hashes[row] = (hashes[row] + uint64(model.keys[row])) * uint64(0x9E3779B97F4A7C15)
    strides[0] = 1

    pattern, seen, n_patterns = np.empty(n_rows, np.int32), np.zeros(1 << _SLOT_BITS, np.uint16), 0
    listed = np.empty((n_rows, size), np.uint32)
    for row in range(n_rows):
        slot = int64(hashes[row] >> uint64(64 - _SLOT_BITS))
        while seen[slot] and hashes[seen[slot] - 1] != hashes[row]:
            slot = (slot + 1) % len(seen)
        if not seen[slot]:
            for family in range(size):
                listed[n_patterns, family] = cells[family, row]
            seen[slot], pattern[row], n_patterns = row + 1, n_patterns, n_patterns + 1
        pattern[row] = pattern[seen[slot] - 1]
    counts = np.zeros((n_patterns, model.n_levels[node]))
    for row in range(n_rows):
        counts[pattern[row], model.codes[node, row]] += model.repeats[row]
    return Blanket(pattern, listed[:n_patterns], strides, counts, first, n_levels)


@inner_kernel
def _draw(classes: NDArray[np.uint16], pattern: Indices, expected: Floats, memory: ScoreCache) -> None:
    """Steps of the golden ratio share out a pattern's rows more evenly than chance would."""
    places = np.empty(len(expected))
    for index in range(len(places)):
        places[index] = random_share(memory)
        for k in range(1, expected.shape[1]):
            expected[index, k] += expected[index, k - 1]
    for row, index in enumerate(pattern):
        places[index] += _GOLDEN - (places[index] + _GOLDEN >= 1)
        height, n_below = places[index] * expected[index, -1], 0
        for k in range(expected.shape[1] - 1):
            n_below += expected[index, k] < height
        classes[row] = n_below
