"""Mu-separation for many graphs against one fixed list of queries, 64 queries to a machine word.

Searches over graphs ask the same queries thousands of times, which is too fine-grained for tensor
operations. A query is a target and a conditioning set. Walks are followed backwards from the target, so
one pass answers it for every source.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Flags, Words
from torchtam.compiled import kernel
from torchtam.temporal.separation import subsets


class Queries(NamedTuple):
    """[nodes, words]: bit q of row v says whether v is query q's target, and whether it is given."""

    targets: Words
    given: Words


def pack(flags: Flags) -> Words:
    """[queries, nodes] to [nodes, words]."""
    padded = np.zeros((flags.shape[1], -(-len(flags) // 64) * 64), bool)
    padded[:, : len(flags)] = flags.T
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def pack_queries(targets: NDArray[np.int64], given: Flags) -> Queries:
    return Queries(pack(targets[:, None] == np.arange(given.shape[1])), pack(given))


@lru_cache(maxsize=16)
def every_query(n: int) -> Queries:
    return pack_queries(np.arange(n).repeat(1 << n), np.tile(subsets(n).numpy(), (n, 1)))


@kernel
def connected_sources(directed: Flags, bidirected: Flags, targets: Words, given: Words) -> Words:
    """[nodes, words]: bit q of row a says whether query q's target depends on a."""
    n, n_words = given.shape
    by_head, by_tail = np.zeros_like(given), np.zeros_like(given)
    onward, backward = np.zeros_like(given), np.zeros_like(given)
    spreading = True
    while spreading:
        spreading = False
        for v in range(n):
            news = np.uint64(0)
            for w in range(n_words):
                head, tail, blocked = by_head[v, w], by_tail[v, w], given[v, w]
                down = (head | tail) & ~blocked
                up = targets[v, w] | (tail & ~blocked) | (head & blocked)
                news |= (down ^ onward[v, w]) | (up ^ backward[v, w])
                onward[v, w], backward[v, w] = down, up
            if not news:
                continue
            spreading = True
            for u in range(n):
                if directed[v, u]:
                    for w in range(n_words):
                        by_head[u, w] |= onward[v, w]
                if bidirected[v, u]:
                    for w in range(n_words):
                        by_head[u, w] |= backward[v, w]
                if directed[u, v]:
                    for w in range(n_words):
                        by_tail[u, w] |= backward[v, w]
    return onward
