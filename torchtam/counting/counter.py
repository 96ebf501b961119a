"""What a counting back end does: count, look each count up in a table, and add.

Every estimator and score is a sum of table[count] over the cells of a contingency table. Tables hold
integers, so the sums are the same on every device, thread count and row order.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

LANES = 8
"""A table holds a multiple of this many terms per count, which one vector instruction adds."""

EXACT_COUNTS = 1 << 16
KNOT_BITS = 4
"""Counts from EXACT_COUNTS on have a row every 2**KNOT_BITS, which keeps the tables of long data small."""


class Lookups(NamedTuple):
    """Lookup tables with one row for each of `tabulated_counts`. The row of count 0 is zero.

    Between two knots a term is `low + ((high - low) * remainder >> KNOT_BITS)`.
    """

    cells: NDArray[np.int64]
    """[kinds, counts, lanes], added for each combination of target and conditions."""
    strata: NDArray[np.int64]
    """[counts, lanes], added for each combination of conditions."""
    kind: NDArray[np.int32]
    """[variables], the table in `cells` that each target uses."""


class Sums(NamedTuple):
    """Sums of terms, each [queries, candidates + 1, lanes], over the rows where the target, the given
    variables and the candidate are all observed. The last column has no candidate, and padding equals it.
    """

    joined: NDArray[np.int64]
    """The conditions are the given variables and the candidate."""
    without: NDArray[np.int64] | None
    """The conditions are the given variables. None if no cell is missing: it is joined[:, -1:] then."""
    marginal: NDArray[np.int64] | None
    """There are no conditions. None if no cell is missing: it depends on the target alone then."""


class Counter(Protocol):
    """Built from codes [variables, rows] and each variable's number of levels, its missing code."""

    def sum_terms(
        self,
        terms: Lookups,
        targets: NDArray[np.int32],
        given: NDArray[np.int32],
        candidates: NDArray[np.int32] | None,
    ) -> Sums:
        """The queries are those of `Source.scan`."""
        ...


def tabulated_counts(n_rows: int) -> NDArray[np.int64]:
    """The counts that the rows of a table stand for."""
    step = 1 << KNOT_BITS
    knots = np.arange(EXACT_COUNTS, n_rows + step + 1, step)
    return np.concatenate([np.arange(min(n_rows + 1, EXACT_COUNTS)), knots])
