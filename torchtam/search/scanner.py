"""The search's door to the data: batched scans, with the candidates that cannot be parents struck out."""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from torchtam.arrays import Floats
from torchtam.compiled import kernel
from torchtam.data.table import Table
from torchtam.graphs.dag import Adjacency
from torchtam.information.source import NONE, Family, Indices, Scan, Source, batches, family_rows, padded
from torchtam.search.canonical import CanonicalSource
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.pool import Pool

Report = Callable[[str, int, int], None]
"""Hears a stage's name, its steps done and its steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """Reports to no one."""


class Batch(NamedTuple):
    targets: Indices
    given: Indices
    candidates: Indices
    """[queries, candidates], with NONE for each that may not join its family."""
    scan: Scan


class Contribution(NamedTuple):
    information: float
    evidence: float


class Merits(NamedTuple):
    """Of some families."""

    entropy: Floats
    score: Floats


class Outcome(NamedTuple):
    parents: list[Parents]
    order_contradicted: bool = False
    layers: Sequence[list[int]] = ()
    spared: Collection[int] = ()
    """Nodes whose parents cannot be tested one at a time."""
    copies: Sequence[tuple[int, int]] = ()
    """Each copy and its original."""
    shifted: Sequence[int] = ()
    """Nodes that lost a parent to the experimental conditions."""


@dataclass
class Watch:
    """What the scanners of one fit share."""

    deadline: float = math.inf
    report: Report = silent
    cut_short: bool = False
    best: "Found | None" = None
    """The result, should the next step be abandoned."""
    table: Table | None = None
    """The last that was searched, which has no holes unless it is a draft's."""


class Scanner:
    """`pool` takes in the good families of every scan."""

    def __init__(
        self,
        source: CanonicalSource,
        knowledge: Knowledge,
        watch: Watch | None = None,
        pool: Pool | None = None,
    ) -> None:
        self.source, self.knowledge, self.n_nodes = source, knowledge, source.n_variables
        self.watch, self.pool = watch or Watch(), pool
        self.report, self.n_scans = self.watch.report, 0
        self.shortlists: Indices | None = None
        """[nodes, candidates]: where set, what a scan looks at."""
        self.scanned: dict[Family, tuple[float, float]] = {}
        """The entropy and the score of each family that was scanned."""
        self._members: dict[Family, list[Contribution]] = {}
        self._may_join = np.ascontiguousarray(knowledge.permitted.T)
        self._everyone = np.arange(self.n_nodes, dtype=np.int32)[None]

    def on(self, source: Source, pool: Pool | None = None) -> "Scanner":
        """A scanner of other data about the same variables. Without a pool of its own, it keeps this one."""
        return Scanner(
            CanonicalSource(source, self.source.original, self.source.edge_penalties),
            self.knowledge,
            self.watch,
            pool or self.pool,
        )

    def keep(self, outcome: Outcome) -> "Found":
        self.watch.best = self, outcome
        return self.watch.best

    def out_of_time(self) -> bool:
        """Ask only with work left to do: a yes marks the result as cut short."""
        self.watch.cut_short |= time.perf_counter() > self.watch.deadline
        return self.watch.cut_short

    def scan(self, families: Sequence[Family], *, everyone: bool = False) -> Iterator[Batch]:
        """Scan against each target's shortlist, or against all nodes if asked or if there are none."""
        targets = np.array([node for node, _ in families], np.int32)
        given = padded([parents for _, parents in families])
        shortlists = None if everyone or given.shape[1] == 0 else self.shortlists
        for part in batches(len(targets), self.n_nodes if shortlists is None else shortlists.shape[1]):
            some_targets, some_given = targets[part], given[part]
            lists = None if shortlists is None else shortlists[some_targets]
            scan = self.source.scan(some_targets, some_given, lists)
            lists = self._everyone if lists is None else lists
            eligible = _eligible(some_targets, some_given, lists, self._may_join, self.knowledge.most_parents)
            batch = Batch(some_targets, some_given, eligible, scan)
            self.n_scans += len(some_targets)
            merits = zip(scan.entropy[:, -1].tolist(), scan.score[:, -1].tolist(), strict=True)
            self.scanned.update(zip(families[part], merits, strict=True))
            if self.pool:
                self.pool.absorb(some_targets, some_given, eligible, scan.evidence, scan.score)
            yield batch

    def scan_for_pool(self, families: Sequence[Family], *, everyone: bool = False) -> None:
        """Scan as many of the families as time allows."""
        for _ in self.scan(families, everyone=everyone):
            if self.out_of_time():
                break

    def families(self, targets: Sequence[int], parents: Sequence[Sequence[int]]) -> Merits:
        asked = list(zip(targets, map(tuple, parents), strict=True))
        merits = list(map(self.scanned.get, asked))
        if new := [index for index, known in enumerate(merits) if known is None]:
            members = family_rows([asked[index] for index in new])
            scan = self.source.scan(members[:, 0], members[:, 1:], members[:, :0])
            for index, entropy, score in zip(new, scan.entropy[:, 0], scan.score[:, 0], strict=True):
                merits[index] = entropy, score
        return Merits(*np.array(merits).reshape(-1, 2).T)

    def members(self, families: Sequence[Family]) -> list[list[Contribution]]:
        """What each parent adds to the others of its family."""
        if new := [family for family in families if family[1] and family not in self._members]:
            # With the whole family as candidates, its queries share one pass over the rows.
            sizes = [len(parents) for _, parents in new]
            targets = np.array([node for node, _ in new], np.int32).repeat(sizes)
            whole = padded([parents for _, parents in new]).repeat(sizes, axis=0)
            is_own = np.arange(whole.shape[1]) == np.array([[i] for size in sizes for i in range(size)])
            scan = self.source.scan(targets, whole[~is_own].reshape(len(targets), -1), whole)
            own = map(
                Contribution, *(field[:, :-1][is_own].tolist() for field in (scan.information, scan.evidence))
            )
            self._members.update((family, list(islice(own, len(family[1])))) for family in new)
        return [self._members.get(family, []) for family in families]


Found = tuple[Scanner, Outcome]


@kernel
def _eligible(
    targets: Indices, given: Indices, lists: Indices, may_join: Adjacency, most_parents: Indices
) -> Indices:
    eligible = np.empty((len(targets), lists.shape[1]), np.int32)
    for query, target in enumerate(targets):
        candidates, row = lists[query % len(lists)], eligible[query]
        for index, candidate in enumerate(candidates):
            row[index] = candidate if candidate != NONE and may_join[target, candidate] else NONE
        n_given = 0
        for member in given[query]:
            if member != NONE:
                n_given += 1
                for index in range(len(row)):
                    row[index] = NONE if row[index] == member else row[index]
        if n_given >= most_parents[target]:
            for index in range(len(row)):
                row[index] = NONE
    return eligible


def ranked(batch: Batch, merit: Floats, threshold: float, most: int | None = None) -> list[list[int]]:
    """For each query, the eligible candidates whose merit reaches the threshold, best first."""
    flat, ends = _rank(
        batch.candidates, np.ascontiguousarray(merit), float(threshold), most or merit.shape[1]
    )
    candidates, bounds = flat[: ends[-1]].tolist(), ends.tolist()
    return [candidates[start:stop] for start, stop in pairwise(bounds)]


@kernel
def _rank(candidates: Indices, merit: Floats, threshold: float, most: int) -> tuple[Indices, Indices]:
    flat, ends = np.empty(candidates.size, np.int32), np.zeros(len(candidates) + 1, np.int32)
    merits = np.empty(candidates.shape[1])
    for query in range(len(candidates)):
        best, size = flat[ends[query] :], 0
        for index, candidate in enumerate(candidates[query]):
            if candidate != NONE and merit[query, index] >= threshold:
                place = size
                while place and merits[place - 1] < merit[query, index]:
                    merits[place], best[place] = merits[place - 1], best[place - 1]
                    place -= 1
                merits[place], best[place] = merit[query, index], candidate
                size = min(size + 1, most)
        ends[query + 1] = ends[query] + size
    return flat, ends
