"""Choose the graph that agrees best with many fallible tests.

One wrong answer misleads a learner that trusts every test, so each test gets a weight: positive for a
dependence, negative for an independence. The search finds a graph whose connected triples weigh the most.
Every process is taken to drive itself, so each query's target is among its given nodes.
"""

import math
from itertools import combinations, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from torchtam.arrays import Flags, Floats, Int64, Words
from torchtam.compiled import kernel, step
from torchtam.temporal.equivalence import Edges, saturated
from torchtam.temporal.oracle import Separators, prune
from torchtam.temporal.packed import Queries, connected_sources, every_query, pack, pack_queries
from torchtam.temporal.regression import Tests
from torchtam.temporal.separation import blankets

MAX_POOL = 32
SUBSETS_PER_TARGET = 64
EXHAUSTIVE_NODES = 7
"""Up to this size every conditioning set is tested, and the search is shaken out of local optima."""
SHAKES = 40
EXACT_MAXIMAL_NODES = 12
"""Past this size, graphs count as equivalent if they agree on the sets near each target."""

STRONGEST_DEPENDENCE = 10.0
STRONGEST_INDEPENDENCE = 0.6
"""A weak effect also looks like independence, so finding none counts for less than finding one."""
EDGE_COST = 0.25
"""Against the mean weight of a pair's tests. It favours one hidden driver over several direct effects."""


class Evidence(NamedTuple):
    """One row per query, in order of target. `log_p` is [queries, nodes]."""

    targets: Int64
    given: Flags
    log_p: Floats


class Known(NamedTuple):
    """Directed edges that the graph must have, and must lack."""

    required: Edges
    forbidden: Edges


class FoundEdges(NamedTuple):
    edges: Edges
    queries: Queries
    """Those on which `edges` is maximal."""
    evidence: Evidence
    crowded: Flags
    """The targets whose pool was still growing at MAX_POOL."""
    known: Known


def find_graph(tests: Tests, level: float, known: Known) -> FoundEdges:
    """A target's pool holds the nodes that predict it, whose subsets are the conditioning sets to test.

    `level` is shared among all pairs to find the first edges. Between nodes within two of those edges of
    each other, where hidden processes leave their fainter traces, it is shared among one target's only.
    """
    n = tests.n_nodes
    strict, lenient = math.log(level / max(n * (n - 1), 1)), math.log(level / n)
    pools = np.eye(n, dtype=bool) | tests.evident(strict)
    pools[pools.sum(1) > MAX_POOL] = np.eye(n, dtype=bool)[pools.sum(1) > MAX_POOL]
    pools |= known.required.directed.T
    beyond = tests.log_p(np.arange(n), pools)
    _grow(pools, beyond, np.full((n, n), strict), tests)
    crowded = beyond.min(1) < strict
    joined = (pools | pools.T).astype(np.float32)
    near = joined @ joined > 0
    thresholds = np.where(near, lenient, strict)
    if n <= EXHAUSTIVE_NODES:
        pools = near
    else:
        _grow(pools, beyond, thresholds, tests)

    targets, given = _subsets(np.ones_like(pools) if n <= EXHAUSTIVE_NODES else pools)
    evidence = Evidence(targets, given, tests.log_p(targets, given))
    weights = _weights(evidence, thresholds, near)
    best = _fit(_starts(evidence, pools, lenient), pools, pack_queries(targets, given), weights, known)
    if n <= EXACT_MAXIMAL_NODES:
        queries = every_query(n)
    else:
        queries = pack_queries(*_subsets(pools | blankets(*best.tensors()).numpy()))
    return FoundEdges(saturated(best, queries, known.forbidden), queries, evidence, crowded, known)


def _grow(pools: Flags, beyond: Floats, thresholds: Floats, tests: Tests) -> None:
    """Add each target's best predictor until none is left. `beyond` follows: log p-values given the pool."""
    while len(growing := np.flatnonzero((beyond < thresholds).any(1) & (pools.sum(1) <= MAX_POOL))):
        pools[growing, (beyond - thresholds)[growing].argmin(1)] = True
        beyond[growing] = tests.log_p(growing, pools[growing])


def _subsets(pools: Flags) -> tuple[Int64, Flags]:
    """Every subset of each target's pool or, of a large pool, the smallest and the largest subsets."""
    targets, sets = [], []
    for target, pool in enumerate(pools):
        others = [node for node in np.flatnonzero(pool).tolist() if node != target]
        sizes = list(range(len(others) + 1))
        if 2 ** len(others) > SUBSETS_PER_TARGET:
            sizes = [0, 1, len(others) - 1, len(others)]
        for size in sizes:
            for chosen in combinations(others, size):
                targets.append(target)
                sets.append([target, *chosen])
    given = np.zeros((len(sets), len(pools)), bool)
    given[np.arange(len(sets)).repeat(list(map(len, sets))), np.concatenate(sets)] = True
    return np.array(targets), given


def _weights(evidence: Evidence, thresholds: Floats, near: Flags) -> Floats:
    """[queries, nodes]: what a graph gains by connecting each tested triple."""
    targets, given, log_p = evidence
    margins = thresholds[targets] - log_p
    # Where every test of a pair is overwhelming, no number of faint doubts elsewhere may outvote them.
    least = np.full(thresholds.shape, np.inf)
    np.minimum.at(least, targets, np.where(given, np.inf, margins))
    most = np.maximum(least, STRONGEST_DEPENDENCE)
    # Far from the target most dependences are too faint to see, so not seeing one says nothing.
    weights = np.clip(margins, -STRONGEST_INDEPENDENCE * near[targets], most[targets]) * ~given
    return weights * 2 / np.bincount(targets)[targets, None]  # a pool's member is tested in half its subsets


def _fit(starts: list[Edges], pools: Flags, queries: Queries, weights: Floats, known: Known) -> Edges:
    n = weights.shape[1]
    required, forbidden, loops = known.required.directed, known.forbidden.directed, np.eye(n, dtype=bool)
    pairs = np.ascontiguousarray(np.argwhere(np.triu(pools | pools.T, 1)))
    weighted, by_source = pack(weights != 0), np.ascontiguousarray(weights.T)

    def climbed(start: Edges) -> tuple[float, Edges]:
        edges = Edges(start.directed & ~forbidden | required | loops, start.bidirected | loops)
        return _climb(*edges, pairs, pools, required, forbidden, *queries, weighted, by_source), edges

    weight, best = max(map(climbed, starts), key=itemgetter(0))
    rng = np.random.default_rng(0)
    for _ in range(SHAKES if n <= EXHAUSTIVE_NODES and len(pairs) else 0):
        shaken = Edges(best.directed.copy(), best.bidirected.copy())
        for a, b in pairs[rng.integers(len(pairs), size=4)].tolist():
            _set_pair(*shaken, a, b, int(rng.integers(8)))
        weight, best = max((weight, best), climbed(shaken), key=itemgetter(0))
    return best


def _starts(evidence: Evidence, pools: Flags, threshold: float) -> list[Edges]:
    """What the oracle learner's separation and pruning steps make of these tests."""
    targets, given, log_p = evidence
    bounds = np.searchsorted(targets, np.arange(len(pools) + 1))
    tested = np.where(given, -np.inf, log_p)
    weakest = np.stack([start + tested[start:end].argmax(0) for start, end in pairwise(bounds)], axis=1)
    inseparable = pools.T & (np.take_along_axis(tested.T, weakest, 1) < threshold)
    separable, separators = Edges.with_siblings(inseparable), Separators(given, weakest)
    return [separable, prune(separable, separators), Edges(inseparable, np.zeros_like(inseparable))]


@step
def _gain(before: Words, after: Words, weighted: Words, weights: Floats) -> float:
    total = 0.0
    for a in range(len(before)):
        for w in range(before.shape[1]):
            changed = (before[a, w] ^ after[a, w]) & weighted[a, w]
            while changed:
                bit: np.uint64 = trailing_zeros(changed)  # type: ignore[call-arg]
                weight = weights[a, 64 * w + np.int64(bit)]
                total += weight if after[a, w] >> bit & np.uint64(1) else -weight
                changed &= changed - np.uint64(1)
    return total


@kernel
def _set_pair(directed: Flags, bidirected: Flags, a: int, b: int, state: int) -> int:
    """Give a pair of nodes one of its 8 states, and return how many edges that is."""
    directed[a, b], directed[b, a] = state & 1 != 0, state & 2 != 0
    bidirected[a, b] = bidirected[b, a] = state & 4 != 0
    return (state & 1) + (state >> 1 & 1) + (state >> 2)


@kernel
def _climb(
    directed: Flags,
    bidirected: Flags,
    pairs: Int64,
    pools: Flags,
    required: Flags,
    forbidden: Flags,
    targets: Words,
    given: Words,
    weighted: Words,
    weights: Floats,
) -> float:
    """Give each pair in turn its best edges, in place, until none changes. Returns the graph's weight."""
    current = connected_sources(directed, bidirected, targets, given)
    total, settled, turn = _gain(current ^ current, current, weighted, weights), 0, 0
    n_edges = np.zeros(len(pairs), np.int64)
    while settled < len(pairs):
        a, b = pairs[turn, 0], pairs[turn, 1]
        first = best = directed[a, b] + 2 * directed[b, a] + 4 * bidirected[a, b]
        n_edges[turn] = _set_pair(directed, bidirected, a, b, first)
        # a <-> b needs each in the other's pool, or walks round long cycles would let it explain anything.
        allowed = pools[b, a] + 2 * pools[a, b] + 4 * (pools[b, a] and pools[a, b])
        allowed &= ~(forbidden[a, b] + 2 * forbidden[b, a])
        needed = required[a, b] + 2 * required[b, a]
        for state in range(8):
            if state == first or state & ~allowed or needed & ~state:
                continue
            size = _set_pair(directed, bidirected, a, b, state)
            trial = connected_sources(directed, bidirected, targets, given)
            gain = _gain(current, trial, weighted, weights)
            if gain - EDGE_COST * (size - n_edges[turn]) > 1e-6:
                best, current, total, n_edges[turn] = state, trial, total + gain, size
        _set_pair(directed, bidirected, a, b, best)
        settled = settled + 1 if best == first else 1
        turn = (turn + 1) % len(pairs)
    return total - EDGE_COST * n_edges.sum()
