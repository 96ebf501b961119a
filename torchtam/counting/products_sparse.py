"""Sums over the observed cells alone, for tables with too many cells or levels to multiply out.

Each row of each (query, candidate) pair gets one integer key, whose digits are the pair, the stratum of the
given variables, the candidate's level and the target's. One pass, or a sort if most keys
would not occur, then counts all the pairs of a chunk.
"""

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Int64
from torchtam.counting.products_terms import DeviceTerms, Nesting, add_by, upload

_MAX_KEY = 2**63 - 1
_SORT_BYTES_PER_ROW = 80


class Sorter:
    def __init__(self, codes: Tensor, n_levels: Int64, has_missing: bool) -> None:
        """`n_levels` ends with the single level of the variable that pads lists."""
        self._codes, self._n_levels, self._has_missing = codes, n_levels, has_missing
        self._n_rows = codes.shape[1]
        self._missing_code = upload(n_levels, codes.device)

    def most_pairs(self, terms: DeviceTerms, budget: int) -> int:
        """How many pairs one call of `sum` may take."""
        most_levels = max(int(self._n_levels.max()), 1)
        distinct_keys = _MAX_KEY // (self._n_rows * most_levels**2)  # at least 1 within data.limits
        affordable = budget // (self._n_rows * (_SORT_BYTES_PER_ROW + terms.bytes_per_count))
        return min(distinct_keys, max(affordable, 1))

    def sum(self, terms: DeviceTerms, families: Int64, query: Int64, candidates: Int64) -> Tensor:
        """[fields of Sums, pairs, lanes]. A pair is the family at `query` and its candidate."""
        distinct, family_of_pair = np.unique(query, return_inverse=True)
        strata, observed, n_strata = self._stratify(families[distinct, 1:])
        rows = upload(family_of_pair, strata.device)
        keys, observed = strata[rows], observed[rows]
        keys += torch.arange(len(query), device=keys.device)[:, None] * n_strata
        n_added = self._append_digit(keys, observed, candidates)
        n_outcomes = self._append_digit(keys, observed, families[query, 0])
        targets = upload(families[query, 0], keys.device)

        def total(cells: Tensor, counts: Tensor, strata_per_pair: int) -> Tensor:
            strata, stratum_of_cell = torch.unique_consecutive(cells // n_outcomes, return_inverse=True)
            nesting = Nesting(stratum_of_cell, strata // strata_per_pair, targets)
            return terms.sum(counts[:, None], nesting)[:, 0]

        keys = keys.masked_select(observed) if self._has_missing else keys
        cells, counts = _count_keys(keys.flatten(), len(query) * n_strata * n_added * n_outcomes)
        joined = total(cells, counts, n_strata * n_added)
        if not self._has_missing:
            return joined[None]
        cells, counts = _merge(cells, counts, n_added, n_outcomes)
        without = total(cells, counts, n_strata)
        marginal = total(*_merge(cells, counts, n_strata, n_outcomes), 1)
        return torch.stack([joined, without, marginal])

    def _stratify(self, given: Int64) -> tuple[Tensor, Tensor, int]:
        """Each row's stratum, whether it is observed, and a bound on strata that is at most the rows."""
        strata = self._missing_code.new_zeros((len(given), self._n_rows))
        observed, bound = torch.ones_like(strata, dtype=torch.bool), 1
        for variables in given.T[(given >= 0).any(0)]:
            if bound * int(self._n_levels[variables].max()) > _MAX_KEY:
                strata, bound = _rank(strata), self._n_rows
            bound *= self._append_digit(strata, observed, variables)
        if bound > self._n_rows:
            strata, bound = _rank(strata), self._n_rows
        return strata, observed, bound

    def _append_digit(self, keys: Tensor, observed: Tensor, variables: Int64) -> int:
        """Extend each row of `keys` and `observed` by one variable, in place, and return the radix."""
        radix = max(int(self._n_levels[variables].max()), 1)
        index = upload(variables, keys.device)
        digits = self._codes[index] * (index >= 0)[:, None]
        if self._has_missing:
            observed &= digits != self._missing_code[index, None]
        keys *= radix
        keys += digits
        return radix


def _count_keys(keys: Tensor, bound: int) -> tuple[Tensor, Tensor]:
    """The distinct keys, which are below `bound`, and how often each occurs."""
    if bound > len(keys):
        return torch.unique(keys, return_counts=True)
    counts = add_by(keys, keys.new_ones(()).expand_as(keys), bound)
    cells = counts.nonzero()[:, 0]
    return cells, counts[cells]


def _rank(keys: Tensor) -> Tensor:
    """Keys below the number of rows, equal where the given ones are."""
    return torch.searchsorted(keys.sort().values, keys)


def _merge(cells: Tensor, counts: Tensor, n_dropped: int, n_outcomes: int) -> tuple[Tensor, Tensor]:
    """Sum out the digit that precedes the target's."""
    keys = cells // (n_dropped * n_outcomes) * n_outcomes + cells % n_outcomes
    merged, owners = torch.unique(keys, return_inverse=True)
    return merged, add_by(owners, counts, len(merged))
