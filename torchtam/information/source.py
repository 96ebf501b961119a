"""The one operation that the search asks of the data: a scan."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats

Indices = NDArray[np.int32]
Family = tuple[int, tuple[int, ...]]
"""A target and its parents, sorted."""

NONE = -1
"""Pads conditioning sets and candidate lists."""
_ENTRIES_PER_BATCH = 1 << 20


class Scan(NamedTuple):
    """What adding each candidate to each query's conditioning set does, in nats.

    Every field is [queries, candidates + 1], on the host. The last column describes the conditioning
    set alone, with zero information and evidence. An entry whose candidate is padding, the target or
    already given has no meaning, but is never NaN.
    """

    entropy: Floats
    """H(target | given, candidate)."""
    information: Floats
    """I(target; candidate | given), both terms taken on the rows where the candidate is observed too."""
    evidence: Floats
    """Log odds for the candidate as a further parent, on those same rows. Positive means accept."""
    score: Floats
    """Log odds for the family against no parents. It depends on the set alone and adds up over a DAG."""


class Source(Protocol):
    """Answers scans about a fixed set of variables."""

    n_variables: int
    n_rows: int
    entropy_orients: bool
    """Whether entropies compare across variables whatever their units, as discrete ones do."""

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        """Scan `targets` [queries] given `given` [queries, any width] against `candidates`.

        `candidates` is [queries, any width], zero included, or None for every variable. Padding comes last.
        """
        ...


def batches(n_queries: int, width: int) -> list[slice]:
    """Slices of the queries whose scans fit in memory."""
    size = max(_ENTRIES_PER_BATCH // (width + 1), 1)
    return [slice(start, start + size) for start in range(0, n_queries, size)]


def padded(sets: Sequence[Sequence[int]]) -> Indices:
    rows = list(zip_longest(*sets, fillvalue=NONE))
    return np.array(rows, np.int32).reshape(len(rows), len(sets)).T.copy()


def family_rows(families: Sequence[Family]) -> Indices:
    """A row for each family: its target, its parents, then padding."""
    return padded([(target, *parents) for target, parents in families])


def packed(families: Indices) -> Indices:
    """With the parents in one order, and the padding last."""
    return np.column_stack([families[:, 0], -np.sort(-families[:, 1:])]).astype(np.int32)


def every_candidate(n_queries: int, n_variables: int) -> Indices:
    return np.arange(n_variables, dtype=np.int32)[None].repeat(n_queries, 0)


def edge_cost(n_variables: int) -> float:
    """Prior log odds against any one edge: the more candidates, the more chances for a fluke."""
    return math.log(max(n_variables, 2)) + 1.0
