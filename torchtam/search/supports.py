"""How strong the dependences are from which an equivalence class derives each of its directions."""

import numpy as np

from torchtam.graphs.equivalence import PartialDag
from torchtam.information.source import Family, padded
from torchtam.search.canonical import CanonicalSource
from torchtam.search.knowledge import Parents

Pair = tuple[int, int]

_PARTNERS = 2
"""The other parents with which each is tried as a collider."""


def derive_supports(
    source: CanonicalSource,
    graph: PartialDag,
    parents: list[Parents],
    order: list[int],
    evidence: dict[Pair, float],
    tested: dict[Pair, float],
) -> dict[Pair, float]:
    """The strongest derivation of each direction, which is as strong as its weakest step.

    A parent forms a collider with another if it tells more given that one. An arrow passes on the direction
    of one before it as far as the earlier source shows in its target. An experiment has its margin.
    """
    colliders: dict[Pair, list[tuple[int, Family, Family]]] = {}
    feeders: dict[Pair, list[tuple[int, Family]]] = {}
    queries: dict[Family, list[int]] = {}
    for b, fixed in enumerate(graph.parents):
        strongest = sorted(parents[b], key=lambda parent: -evidence[parent, b])
        listed = sorted(set(parents[b]).union(*(graph.parents[a] - graph.adjacent[b] for a in fixed)))
        for a in fixed:
            # Further parents sharpen a regression, and thin out a table.
            rest, colliders[a, b] = set() if source.entropy_orients else {*parents[b]} - {a}, []
            for c in [c for c in strongest if c != a and c not in graph.adjacent[a]][:_PARTNERS]:
                given = rest | {c} | ({*parents[a]} & {*parents[c]})  # a common cause would hide it
                with_partner, alone = (b, tuple(sorted(given))), (b, tuple(sorted(given - {c})))
                colliders[a, b].append((c, with_partner, alone))
                queries[with_partner] = queries[alone] = listed
            feeders[a, b] = [(c, (b, tuple(sorted(rest)))) for c in graph.parents[a] - graph.adjacent[b]]
            queries.update((family, listed) for _, family in feeders[a, b])
    nats = _informations(source, queries)

    supports, position = dict.fromkeys(evidence, 0.0), {node: place for place, node in enumerate(order)}
    for b in order:
        for a in sorted(graph.parents[b], key=position.__getitem__, reverse=True):
            supports[a, b] = max(
                0.0,
                tested.get((a, b), 0.0),
                *(
                    min(nats[with_partner][a] - nats[alone][a], nats[alone][a], evidence[c, b])
                    for c, with_partner, alone in colliders[a, b]
                ),
                *(min(supports[c, a], nats[family][c]) for c, family in feeders[a, b]),
                *(min(supports[a, c], supports[c, b]) for c in parents[b] if a in parents[c]),
            )
    return supports


def _informations(
    source: CanonicalSource, queries: dict[Family, list[int]]
) -> dict[Family, dict[int, float]]:
    """What each listed node would add to a family, over all rows."""
    nats = {}
    for target, parents in list(queries) if source.entropy_orients else ():
        if not parents:  # the search began with these
            listed = queries.pop((target, parents))
            nats[target, parents] = dict(
                zip(listed, source.n_rows * source.pairwise.information[target, listed], strict=True)
            )
    if not queries:
        return nats
    targets, given = zip(*queries, strict=True)
    scan = source.scan(np.array(targets, np.int32), padded(given), padded(list(queries.values())))
    rows = (source.n_rows * scan.information).tolist()
    return nats | {
        key: dict(zip(listed, row, strict=False))
        for (key, listed), row in zip(queries.items(), rows, strict=True)
    }
