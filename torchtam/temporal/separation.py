"""Mu-separation as Boolean matrix products, batched over queries.

A walk from a to b connects given C if a is outside C, its last edge has a head at b, its colliders are
in C and its other inner nodes are not. Walks may repeat nodes, so a collider with a descendant in C is
passed by walking there and back, and ancestors are never needed.
"""

import torch
from torch import Tensor


def connected(directed: Tensor, bidirected: Tensor, sources: Tensor, given: Tensor) -> Tensor:
    """The nodes that are not separated from `sources` by `given`.

    The edges are Boolean [n, n]. `sources`, `given` and the result are Boolean [..., n], and broadcast.
    """
    # Only the sign of a product is read, so any precision that autocast picks will do.
    children, siblings = directed.float(), bidirected.float()
    free = ~given
    start = sources & free
    by_head = by_tail = torch.zeros_like(start)
    while True:
        onward = (start | ((by_head | by_tail) & free)).float()
        backward = (start | (by_tail & free) | (by_head & given)).float()
        heads, tails = onward @ children + backward @ siblings > 0, backward @ children.T > 0
        if heads.equal(by_head) and tails.equal(by_tail):
            return by_head
        by_head, by_tail = heads, tails


def subsets(n: int) -> Tensor:
    """Boolean [2**n, n]: row i holds the bits of i."""
    return (torch.arange(1 << n)[:, None] >> torch.arange(n) & 1).bool()


def separation_table(directed: Tensor, bidirected: Tensor) -> Tensor:
    """Boolean [2**n, n, n]: at [C, a, b], whether the nodes in the bit mask C separate b from a."""
    n = len(directed)
    return ~connected(directed, bidirected, torch.eye(n, dtype=torch.bool), subsets(n)[:, None])


def closure(edges: Tensor) -> Tensor:
    """Boolean [n, n]: whether a path, the empty one included, leads from i to j."""
    paths = edges | torch.eye(len(edges), dtype=torch.bool)
    for _ in range(len(edges).bit_length()):
        paths = paths.float() @ paths.float() > 0
    return paths


def blankets(directed: Tensor, bidirected: Tensor) -> Tensor:
    """Boolean [n, n]: row b holds the parents and siblings of all that bidirected edges join to b."""
    return closure(bidirected).float() @ (directed.T | bidirected).float() > 0


def best_separators(directed: Tensor, bidirected: Tensor, source: int) -> Tensor:
    """Boolean [n, n]: row b separates b from `source` if any set without `source` does."""
    ancestors = closure(directed).T
    separators = blankets(directed, bidirected) & (ancestors | ancestors[source])
    separators[:, source] = False
    return separators
