"""Parents beyond what one contingency table can show.

A node with a dozen parents needs more rows than anyone has, so growth stalls and the other parents end up
as children. Pairs still give them away: two independent causes tell more about their effect together than
apart, and two effects tell less. A set of such causes is scored by the first two orders of the expansion
I(k; A) = sum of I(k; a) + sum of [I(k; a | b) - I(k; a)] + ...
"""

from collections.abc import Iterator

import numpy as np

from torchtam.arrays import Floats
from torchtam.information.source import edge_cost
from torchtam.search.knowledge import Parents
from torchtam.search.orders import OrderedGraph
from torchtam.search.scanner import Scanner

_FEWEST_PARENTS = 5
"""Growth finds smaller families, in fewer batches."""
_ROWS_PER_CELL = 4
"""In sparser tables, the bias of an estimate would pass for synergy."""


def hub_families(
    scanner: Scanner, graph: OrderedGraph, capacity: Floats
) -> Iterator[tuple[int, Parents, float]]:
    """Each categorical node's many independent causes among its predecessors, with their score."""
    knowledge, pairwise, n_rows = scanner.knowledge, scanner.source.pairwise, scanner.source.n_rows
    cost, levels, position = edge_cost(scanner.n_nodes), np.exp(capacity), np.argsort(graph.order)
    is_possible = (pairwise.information[:, :-1] > cost / n_rows) & (position < position[:, None])
    for node in np.flatnonzero((is_possible.sum(1) >= _FEWEST_PARENTS) & np.isfinite(levels)).tolist():
        nats = n_rows * pairwise.information[node, :-1]
        is_clear = nats > cost + 3 * np.sqrt((levels[node] - 1) * (levels - 1) / 2)
        causes, left = [], np.where(is_possible[node] & is_clear & knowledge.permitted[:, node], nats, 0)
        while left[strongest := int(left.argmax())]:
            causes.append(strongest)
            left[pairwise.evidence[strongest, :-1] > 0] = left[strongest] = 0
        if len(causes) < max(_FEWEST_PARENTS, len(graph.parents[node]) + 1) or scanner.out_of_time():
            continue
        is_dense = levels[node] * np.outer(levels[causes], levels[causes]) * _ROWS_PER_CELL <= n_rows
        synergy = _synergy(scanner, node, causes, nats[causes]) * is_dense
        kept = np.flatnonzero(synergy.sum(1) > cost)
        parents = tuple(sorted(causes[index] for index in kept))
        if len(kept) >= _FEWEST_PARENTS and knowledge.allows(node, parents):
            first_order = pairwise.score[node, list(parents)].sum()
            yield node, parents, float(first_order + synergy[np.ix_(kept, kept)].sum() / 2)


def _synergy(scanner: Scanner, node: int, causes: list[int], alone: Floats) -> Floats:
    given = np.array(causes, np.int32)
    scan = scanner.source.scan(np.full_like(given, node), given[:, None], np.tile(given, (len(given), 1)))
    synergy = scanner.source.n_rows * scan.information[:, :-1] - alone
    np.fill_diagonal(synergy, 0)
    return synergy
