"""Tests that also see pure interactions between categorical series, such as parity.

A regression on level indicators is blind to those. A G-test sees them, but its table can hold only a step
or two of history, which by itself creates dependence where a process is hidden. So the G-test counts only
for the evidence it finds beyond a regression on that same short history.
"""

import math

import numpy as np
import torch

from torchtam.arrays import Flags, Floats, Int64
from torchtam.data.table import Table
from torchtam.information.discrete import CountSource
from torchtam.information.tails import chi_square_log_tail
from torchtam.temporal.regression import RegressionTests, flagged
from torchtam.temporal.series import LaggedSeries

ROWS_PER_CELL = 10
SPARSE_INFLATION = 1.2
"""About the most by which cells with small counts raise G above its degrees of freedom."""
DEPTHS = (1, 2)


class InteractionTests:
    """A table's categorical variables are its first nodes."""

    def __init__(self, table: Table, series: LaggedSeries, timed: Flags) -> None:
        """A table cannot allow for time, so it judges no pair of the `timed` nodes, which depend on it."""
        self._timed = timed[: len(table.codes)]
        self._regression = series.tests()
        self._short = {depth: series.short_tests(depth) for depth in DEPTHS}
        self._levels = np.array(table.n_levels, float)
        self.n_nodes = self._regression.n_nodes
        lagged = torch.cat([table.codes[:, series.rows - lag] for lag in (0, *DEPTHS)])
        self._counts = CountSource(lagged, table.n_levels * (len(DEPTHS) + 1), estimator="plugin")

    def log_p(self, targets: Int64, given: Flags) -> Floats:
        additive = self._regression.log_p(targets, given)
        interaction, counted = self._interactions(targets, given)
        return np.where(counted, (np.minimum(additive, interaction) + math.log(2)).clip(max=0), additive)

    def evident(self, threshold: float) -> Flags:
        """Adds each target's best pair of nodes that predict it only together, if it has one."""
        n = len(self._levels)
        found, alone = self._regression.evident(threshold).copy(), np.eye(n, self.n_nodes, dtype=bool)
        for target in range(n):
            log_p, _ = self._interactions(np.full(n, target), alone | alone[target])
            if log_p.min() < threshold - math.log(n):
                found[target, list(divmod(int(log_p.argmin()), self.n_nodes))] = True
        return found

    def _interactions(self, targets: Int64, given: Flags) -> tuple[Floats, Flags]:
        """Log p-values, and where a table was dense enough to give one. The deepest such table is used."""
        n = len(self._levels)
        log_p, counted = np.zeros(given.shape), np.zeros(given.shape, bool)
        categorical = np.flatnonzero(~given[:, n:].any(1))
        log_strata = given[categorical, :n] @ np.log(self._levels)
        log_cells = np.log(self._levels[targets[categorical], None] * self._levels)
        for depth in DEPTHS:
            dense = depth * log_strata[:, None] + log_cells <= math.log(self._counts.n_rows / ROWS_PER_CELL)
            dense &= ~(self._timed[targets[categorical], None] & self._timed)
            queries, dense = categorical[dense.any(1)], dense[dense.any(1)]
            if len(queries):
                table = self._beyond_additive(targets[queries], given[queries], depth, self._short[depth])
                log_p[queries, :n] = np.where(dense, table, log_p[queries, :n])
                counted[queries, :n] |= dense
        return np.where(given, 0, log_p), counted

    def _beyond_additive(self, targets: Int64, given: Flags, depth: int, short: RegressionTests) -> Floats:
        levels, n = self._levels, len(self._levels)
        conditions = flagged(np.pad(np.tile(given[:, :n], depth), ((0, 0), (n, 0))))
        candidates = np.tile(np.arange(n, 2 * n), (len(targets), 1))
        scan = self._counts.scan(*(part.astype(np.int32) for part in (targets, conditions, candidates)))
        statistic = 2 * self._counts.n_rows * scan.information[:, :-1] / SPARSE_INFLATION
        strata = np.exp(depth * given[:, :n] @ np.log(levels))
        degrees = (strata * (levels[targets] - 1))[:, None] * (levels - 1)
        log_p = chi_square_log_tail(torch.from_numpy(statistic), torch.from_numpy(degrees)).numpy()
        log_p[given[:, :n]] = 0
        worth_checking = log_p.min(1) < math.log(0.1)
        log_p[worth_checking] -= short.log_p(targets[worth_checking], given[worth_checking])[:, :n]
        return log_p.clip(max=0)
