"""The independences that a DAG or a PAG implies, by the ordered local Markov property (Richardson 2003).

In a DAG, a node is independent of its other non-descendants given its parents. With hidden causes, its
district and that district's parents stand in for the parents, among the ancestors of the two nodes.
"""

from collections import defaultdict

import numpy as np

from torchtam.graphs.dag import ancestors, parent_sets, reached
from torchtam.graphs.pag import Marks, some_mag


def implied_independences(marks: Marks) -> dict[tuple[int, tuple[int, ...]], list[int]]:
    """For each node and conditioning set, the other nodes that the node is then independent of."""
    mag = some_mag(marks)
    is_above = ancestors(mag.directed) | np.eye(len(marks), dtype=bool)
    parents, spouses = parent_sets(mag.directed), parent_sets(mag.bidirected)
    above, implied = parent_sets(is_above), defaultdict(list)
    for node in range(len(marks)):
        for other in np.flatnonzero(~is_above[node]).tolist():
            district = reached(node, spouses, above[node] | above[other]) if spouses[node] else {node}
            given = district.union(*(parents[member] for member in district)) - {node}
            if other not in given:
                implied[node, tuple(sorted(given))].append(other)
    return implied
