"""Every good family that a scan has revealed, arranged so that an order is scored without the data.

A node's possible parents get a bit each, so a family is a mask. Families are kept best first, and one
that a subset of itself beats is dropped: the best family under an order is then the first mask that fits.
Required parents belong to every family and have no bit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torchtam.arrays import Floats, Int64
from torchtam.compiled import int32, int64, kernel, step
from torchtam.graphs.dag import Adjacency
from torchtam.information.source import NONE, Indices, padded
from torchtam.search.knowledge import Knowledge, Parents

_MOST_MEMBERS = 63
_FIRST_CAPACITY = 128
_EXTENSIONS_PER_SCAN = 8
"""With half as many, good orders lack their families. More change nothing."""
_GRID = 4096.0
"""Steps per nat. Rounding errors in a source must not steer the search."""


class Families(NamedTuple):
    members: Indices
    """[nodes, bits]: the node that each bit stands for."""
    n_members: Indices
    masks: Int64
    scores: Floats
    n_families: Indices
    last_needed: Int64
    """[nodes, bits + 1]: when each member was last in a family, then the node's clock."""


class Pool:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge, d = knowledge, len(knowledge.required)
        self.families = Families(
            np.empty((d, _MOST_MEMBERS), np.int32),
            np.zeros(d, np.int32),
            np.empty((d, _FIRST_CAPACITY), np.int64),
            np.empty((d, _FIRST_CAPACITY)),
            np.zeros(d, np.int32),
            np.zeros((d, _MOST_MEMBERS + 1), np.int64),
        )

    def absorb(
        self, targets: Indices, given: Indices, candidates: Indices, evidence: Floats, score: Floats
    ) -> None:
        """Add each family of a scan, and its best few extensions. NONE stands for a barred candidate."""
        arrays, done = tuple(map(np.ascontiguousarray, (targets, given, candidates, evidence, score))), 0
        while (done := _absorb(self.families, self._knowledge.required, done, *arrays)) < len(targets):
            old = self.families
            self.families = old._replace(masks=np.tile(old.masks, 2), scores=np.tile(old.scores, 2))

    def add(self, nodes: Sequence[int], parents: Sequence[Parents], scores: ArrayLike) -> None:
        column = np.array(scores).reshape(-1, 1)
        self.absorb(
            np.array(nodes, np.int32), padded(parents), np.empty((len(nodes), 0), np.int32), column, column
        )

    def parents(self, node: int, mask: int) -> Parents:
        parents = list(self._knowledge.required_parents[node])
        while mask:
            index = mask.bit_length() - 1
            parents.append(self.families.members.item(node, index))
            mask ^= 1 << index
        return tuple(sorted(parents))


@kernel
def _absorb(
    pool: Families,
    required: Adjacency,
    start: int,
    targets: Indices,
    given: Indices,
    candidates: Indices,
    evidence: Floats,
    score: Floats,
) -> int:
    """Returns the first query for which there is no room."""
    best = np.empty(_EXTENSIONS_PER_SCAN + 1, np.int64)
    for query in range(start, len(targets)):
        node, scores, n_best = targets[query], score[query], 0
        if pool.n_families[node] + len(best) > pool.masks.shape[1]:
            return query
        for index, candidate in enumerate(candidates[query]):
            if candidate != NONE and evidence[query, index] >= 0:
                place = n_best
                while place and scores[best[place - 1]] < scores[index]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place], n_best = index, min(n_best + 1, _EXTENSIONS_PER_SCAN)
        _add(pool, node, given[query], int32(NONE), scores[-1], required)
        for index in best[:n_best]:
            _add(pool, node, given[query], candidates[query, index], scores[index], required)
    return len(targets)


@step
def _add(pool: Families, node: int, given: Indices, extra: int, score: float, required: Adjacency) -> None:
    pool.last_needed[node, -1] += 1
    n_members, mask = pool.n_members[node], int64(0)
    for index in range(len(given) + 1):
        parent = given[index] if index < len(given) else extra
        if parent != NONE and not required[parent, node]:
            bit = _bit(pool, node, parent)
            if mask & bit:  # more parents than bits
                return
            mask |= bit
    if not _insert(pool, node, mask, np.rint(score * _GRID) / _GRID):
        pool.n_members[node] = n_members


@step
def _bit(pool: Families, node: int, parent: int) -> int:
    """A new parent takes a free bit, or else that of the member that was needed longest ago."""
    members, last_needed = pool.members[node], pool.last_needed[node]
    index = oldest = 0
    while index < pool.n_members[node] and members[index] != parent:
        oldest = index if last_needed[index] < last_needed[oldest] else oldest
        index += 1
    if index == _MOST_MEMBERS:
        index = oldest
        pool.n_families[node] = _drop_supersets(pool, node, 1 << index, int64(0))
    pool.n_members[node] = max(pool.n_members[node], index + 1)
    members[index], last_needed[index] = parent, last_needed[-1]
    return 1 << index


@step
def _insert(pool: Families, node: int, mask: int, score: float) -> bool:
    masks, scores, place = pool.masks[node], pool.scores[node], int64(0)
    while place < pool.n_families[node] and scores[place] >= score:
        if masks[place] & ~mask == 0:
            return False
        place += 1
    size = _drop_supersets(pool, node, mask, place)
    for index in range(size, place, -1):
        masks[index], scores[index] = masks[index - 1], scores[index - 1]
    masks[place], scores[place], pool.n_families[node] = mask, score, size + 1
    return True


@step
def _drop_supersets(pool: Families, node: int, mask: int, start: int) -> int:
    """Returns the number of families left."""
    masks, scores, kept = pool.masks[node], pool.scores[node], start
    for index in range(start, pool.n_families[node]):
        if mask & ~masks[index]:
            masks[kept], scores[kept] = masks[index], scores[index]
            kept += 1
    return kept
