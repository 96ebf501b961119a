"""Cheap evidence about every column of a table too wide to model, with no work on pairs of candidates.

A target's residuals are summed over each candidate's levels or bins, which shows trends and curves alike.
Among categorical columns the counts have a say too, since they see parents that act only together.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from torchtam.arrays import Floats, Singles
from torchtam.compiled import kernel, step
from torchtam.counting.basis import normal_quantile
from torchtam.counting.bins import binned_table
from torchtam.data.table import Table
from torchtam.information.discrete import CountSource, counted_edge_cost
from torchtam.information.source import Family, Indices, padded
from torchtam.parallel import available_threads, thread_map

_BINS = 16
_FREQUENCIES = math.pi * np.arange(1, 5)
_FAMILIES_PER_PASS = 32
_RIDGE = 1e-4
_FEW_LEVELS = 4
"""In a table of categories, counts find what a trend would for a target with no more."""
_REACH = 3.0
"""Residuals are clipped at so many standard deviations, or a few rows would make flukes common."""


class Leads:
    def __init__(self, table: Table) -> None:
        self.n_variables, self._n_categorical = len(table.variables), len(table.codes)
        self._study, self._experiments = table.study.to(torch.device("cpu")), table.experiments
        self._counts = CountSource.of(table, n_variables=self.n_variables) if len(table.codes) else None
        codes, n_levels = binned_table(table, _BINS)
        self._codes, self._n_levels = codes.cpu().numpy(), np.array(n_levels, np.int32)
        self.has_few_levels = self._n_levels <= _FEW_LEVELS
        self._is_summed = ~self.has_few_levels | bool(len(table.values) or any(table.is_ordered))
        self._functions: dict[int, Singles] = {}

    def evidence(self, families: Sequence[Family], among: Indices) -> Floats:
        """[families, among], positive where a variable tells more than chance explains. `among` ascends."""
        found, n = np.full((len(families), len(among)), -np.inf), self._n_categorical
        if summed := [index for index, (target, _) in enumerate(families) if self._is_summed[target]]:
            surprise = self._surprise([families[index] for index in summed], among)
            found[summed] = surprise - counted_edge_cost(self.n_variables)
        counted, width = [i for i, (target, _) in enumerate(families) if target < n], np.sum(among < n)
        if self._counts and counted:
            targets = np.array([families[index][0] for index in counted], np.int32)
            given = padded([[one for one in families[index][1] if one < n] for index in counted])
            scan = self._counts.scan(
                targets, given, None if width == n else np.tile(among[:width], (len(given), 1))
            )
            found[counted, :width] = np.maximum(found[counted, :width], scan.evidence[:, :-1])
        for of_family, (target, parents) in zip(found, families, strict=True):
            of_family[(among == np.array([target, *parents])[:, None]).any(0)] = -np.inf
        return found

    def _surprise(self, families: Sequence[Family], among: Indices) -> Floats:
        parts, found = np.array_split(among, available_threads()), []
        for top in range(0, len(families), _FAMILIES_PER_PASS):
            residuals = np.vstack([self._residuals(*f) for f in families[top : top + _FAMILIES_PER_PASS]])
            contrasts = partial(_contrasts, self._codes, self._n_levels, residuals.T.copy())
            found.append(np.vstack(thread_map(contrasts, parts)))
        return np.hstack(found).T.reshape(len(families), 2, -1).max(1)

    def _residuals(self, target: int, given: tuple[int, ...]) -> Singles:
        """[2, rows], of the target's level and of its spread, weighted and with variance 1."""
        weights = (self._codes[target] < self._n_levels[target]).astype(np.float32)
        if (counting := self._study.counting(self._experiments[target])) is not None:
            weights *= counting.numpy()
        basis = np.vstack([np.ones_like(weights), *map(self._functions_of, given)])
        own, weighted = self._functions_of(target)[[0, 2]], basis * weights
        ridge = _RIDGE * (weights.sum() + 1)
        coefficients = np.linalg.solve(weighted @ basis.T + ridge * np.eye(len(basis)), weighted @ own.T)
        residuals = (own - coefficients.T.astype(np.float32) @ basis) * weights
        scales = np.sqrt((np.square(residuals).sum(1, keepdims=True) + ridge) / len(weights))
        return (residuals / scales).clip(-_REACH, _REACH).astype(np.float32)

    def _functions_of(self, variable: int) -> Singles:
        """[functions, rows]: the normal score and cosines of the rank. A missing cell is average."""
        if variable not in self._functions:
            codes = self._codes[variable]
            counts = np.bincount(codes, minlength=self._n_levels[variable] + 1)[:-1] + _RIDGE
            ranks = (counts.cumsum() - counts / 2) / counts.sum()
            heights = np.vstack([normal_quantile(ranks), np.cos(np.outer(_FREQUENCIES, ranks))])
            heights = np.column_stack([heights, heights @ counts / counts.sum()])
            self._functions[variable] = heights.astype(np.float32).take(codes, 1)
        return self._functions[variable]


@kernel
def _contrasts(codes: np.ndarray, n_levels: Indices, residuals: Singles, among: Indices) -> Floats:
    """For each column and residual, the surprise in a trend over its levels, or in any pattern."""
    n_rows, width = residuals.shape
    found = np.empty((len(among), width))
    for index, column in enumerate(among):
        levels = n_levels[column]
        sums = np.zeros((levels + 1, width), np.float32)
        counts = np.zeros(levels + 1, np.int64)
        for row in range(n_rows):
            counts[codes[column, row]] += 1
            of_level, of_row = sums[codes[column, row]], residuals[row]
            for lane in range(width):
                of_level[lane] += of_row[lane]
        n_observed = max(n_rows - counts[levels], 1)
        for lane in range(width):
            below = trend = spread = between = total = freedom = 0.0
            for level in range(levels):
                count = counts[level]
                if count > 0:
                    rank = (below + count / 2) / n_observed - 0.5
                    trend += rank * sums[level, lane]
                    spread += rank**2 * count
                    between += sums[level, lane] ** 2 / count
                    total += sums[level, lane]
                    below += count
                    freedom += 1
            found[index, lane] = max(
                _chernoff(trend**2 / max(spread, 1e-9), 1.0),
                _chernoff(between - total**2 / n_observed, max(freedom - 1, 1.0)),
            )
    return found


@step
def _chernoff(statistic: float, freedom: float) -> float:
    """A bound on minus the log of a chi-square's tail."""
    return (statistic - freedom * (1 + math.log(statistic / freedom))) / 2 if statistic > freedom else 0.0
