"""What each cell and stratum of a contingency table adds to its entropy and its evidence.

The evidence models the target within each observed stratum, under a symmetric Dirichlet prior. It blends
two log-likelihoods: the marginal one, which is strict about large tables, and the leave-one-out one, which
finds their weak effects. Several concentrations are scored at once, from nearly deterministic to nearly
uniform, and a family takes its best.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.counting.counter import LANES, Lookups, tabulated_counts
from torchtam.counting.study import SINGLE, Copies
from torchtam.data.limits import check_memory

SCALE = float(1 << 24)
"""Fixed-point units per nat."""

LEAVE_ONE_OUT = 0.8
CONCENTRATIONS = (0.03, 0.2, 1.0, 4.0, 24.0)

_MARGIN = 1.1
_MOST_CACHED_ROWS = 20_000
_MOST_KEPT = 2_000_000
"""Rows times tables, of the last source."""

# The lanes: rows times the plug-in entropy, cells less strata, rows, then one per concentration.
ENTROPY, FREEDOM, ROWS, FIRST_PRIOR = range(4)


def evidence_terms(n_rows: int, n_levels: Sequence[int], copies: Copies = SINGLE) -> Lookups:
    distinct, kind = np.unique(n_levels, return_inverse=True)
    table_bytes = 8 * LANES * len(tabulated_counts(n_rows))
    check_memory(2 * table_bytes * len(distinct), "scoring columns with so many different numbers of levels")
    make = _last_tables if n_rows * len(distinct) <= _MOST_KEPT else _tables
    return Lookups(*make(n_rows, tuple(distinct.tolist()), copies), kind.astype(np.int32))


def _tables(
    n_rows: int, n_levels: tuple[int, ...], copies: Copies
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    table = _small_table if n_rows <= _MOST_CACHED_ROWS else _table
    strata = -table(n_rows, 1, copies)
    strata[:, ROWS] = 0
    # torch's memory starts on a cache line, so that each row lies in one.
    tables = torch.empty((len(n_levels) + 1, *strata.shape), dtype=torch.int64, device="cpu").numpy()
    np.stack([*(table(n_rows, levels, copies) for levels in n_levels), strata], out=tables)
    return tables[:-1], tables[-1]


def _table(n_rows: int, n_levels: int, copies: Copies) -> NDArray[np.int64]:
    counts = tabulated_counts(n_rows)
    table = np.empty((len(counts), LANES), np.int64)
    table[:, ENTROPY] = np.rint(-SCALE * copies.worth * counts * np.log(np.maximum(counts, 1)))
    table[:, FREEDOM] = counts > 0
    table[:, ROWS] = counts
    weights = copies.worth * counts.astype(np.float64)
    table[:, FIRST_PRIOR:] = np.rint(
        SCALE * (_likelihoods(weights, n_levels) - _fees(weights, n_levels, copies))
    )
    return table


def _likelihoods(weights: Floats, n_levels: int) -> Floats:
    """[weights, concentrations]. A cell that weighs less than a row is scored as that share of one."""
    weights, rows = weights[:, None], np.maximum(weights[:, None], 1)
    prior = np.array(CONCENTRATIONS) / n_levels
    log_gamma = torch.lgamma(torch.from_numpy(np.vstack([prior, rows + prior]))).numpy()
    marginal, left_out = (log_gamma[1:] - log_gamma[0]) * (weights / rows), weights * np.log(rows - 1 + prior)
    return (1 - LEAVE_ONE_OUT) * marginal + LEAVE_ONE_OUT * left_out


def _fees(weights: Floats, n_levels: int, copies: Copies) -> Floats | float:
    """A heavy row alone in its cell seems to predict itself. Cells that small pay back what a table with
    a stratum for each row would gain in this way.
    """
    sizes, n_rows = (
        copies.worth * np.arange(len(copies.histogram), dtype=np.float64),
        np.array(copies.histogram),
    )
    if n_levels == 1 or sizes.max(initial=0) <= 1:
        return 0.0
    gains = _likelihoods(sizes, n_levels) - _likelihoods(sizes, 1) + sizes[:, None] * np.log(n_levels)
    heavy = np.average(sizes, weights=n_rows * gains[:, 0])
    fee = _MARGIN * (n_rows @ gains) / (n_rows @ sizes)
    return np.outer(weights / np.maximum(weights / heavy, 1) ** 2, fee)


# Sweeps and bootstraps fit many tables of one size, and one fit may count its table several times.
_last_tables = lru_cache(maxsize=1)(_tables)
_small_table = lru_cache(maxsize=32)(_table)
