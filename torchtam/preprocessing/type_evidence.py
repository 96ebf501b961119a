"""Evidence for reading an integer column as ordinal, from its strongest dependences on other columns.

Each function fits an ordinal and a nominal model and returns the difference of their penalized likelihoods,
in nats. The nominal likelihood is discounted: an ordered probit is never exact, so without a relative
tolerance the saturated model would win on every long table.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.counting.tables import count_tables
from torchtam.data.kinds import FEW_VALUES
from torchtam.data.sorting import sorted_rows
from torchtam.data.table import Table
from torchtam.information.discrete import CountSource, counted_edge_cost
from torchtam.information.source import Indices, batches, edge_cost
from torchtam.preprocessing.ordinal_likelihood import compare_pair_models, compute_regression_gains

_NEIGHBOR_COUNT = 2
_BIN_COUNT = 8
_MAX_NEIGHBOR_LEVELS = 64
_MAX_TIED_NEIGHBORS = 8
_MAX_TARGETS = 12
_MAX_REFERENCES = 512
"""Of more candidates than this, only a sample can be neighbors, so that the cost is linear in the width."""
_MIN_DISCOUNT, _MAX_DISCOUNT = 0.5, 0.9
"""Bounds on the fraction of the nominal gain that the ordinal model must reach."""
_MAX_MISFIT = 0.015
"""Nats per row. An ordinal regression that loses more than this leaves false edges, as on sums of counts."""


class TypeEvidence:
    """Compares the readings of the `candidates`, which are rows of `table.codes` with numeric levels."""

    def __init__(self, table: Table, candidates: Indices) -> None:
        self._table, self.candidates = table, candidates
        # As neighbors, continuous columns and candidates with many levels are binned.
        level_counts, self._variable_count = table.n_levels, len(table.variables)
        many_leveled = [row for row in candidates.tolist() if level_counts[row] > FEW_VALUES]
        numbers = (
            table.codes[r].double().where(table.codes[r] < level_counts[r], torch.nan) for r in many_leveled
        )
        binned = [_bin_column(x).to(table.codes.dtype) for part in (table.values, numbers) for x in part]
        self._codes = torch.cat([table.codes, torch.stack(binned)]) if binned else table.codes
        self._level_counts = np.array(level_counts + [_BIN_COUNT] * len(binned), np.int32)
        self._coarse_rows = np.arange(self._variable_count, dtype=np.int32)
        self._coarse_rows[many_leveled] = self._variable_count + np.arange(len(many_leveled))
        self._is_numeric = np.ones(len(self._level_counts), bool)
        self._is_numeric[: len(level_counts)] = np.array(table.is_ordered) | (np.array(level_counts) == 2)
        self._is_numeric[candidates] = True
        self._source = CountSource(self._codes, self._level_counts.tolist())

    def compare_families(self, candidates: Indices) -> Floats:
        """Return, for a sample of `candidates`, the advantage of an ordinal regression on their best
        neighbors over a contingency table of those. The table must have no continuous column.
        """
        targets, variables = self._sample_rows(candidates, _MAX_TARGETS), np.arange(self._variable_count)
        neighbors, table_gains = self._select_parents(targets, variables.astype(np.int32))
        if len(self._codes) > self._variable_count or self._level_counts[neighbors].max() > FEW_VALUES:
            references = self._coarse_rows[self._level_counts[self._coarse_rows] <= FEW_VALUES]
            neighbors, _ = self._select_parents(self._coarse_rows[targets], references)
        counts = self._count_tables(np.c_[targets, neighbors])
        # Like the scores of the tables, the gains are extrapolated from the complete rows to all rows.
        regression_gains = (
            compute_regression_gains(counts) * self._table.n_rows / counts.sum((1, 2, 3)).clip(1)
        )
        regression_gains -= (neighbors >= 0).sum(1) * counted_edge_cost(self._variable_count)
        tolerance = np.minimum((1 - _MAX_DISCOUNT) * table_gains, _MAX_MISFIT * self._table.n_rows)
        return regression_gains.clip(0) - table_gains + tolerance

    def compare_pairs(self) -> Floats:
        """Return, for each candidate, the advantage of its ordinal reading in its strongest pairs."""
        gains = np.zeros((2, len(self.candidates)))
        for indices, neighbors in self._select_pairs():
            counts = self._count_tables(np.c_[self.candidates[indices], neighbors])
            pair_gains = compare_pair_models(counts, self._is_numeric[neighbors])
            np.add.at(gains.T, indices, (pair_gains.T - edge_cost(self._variable_count)).clip(0))
        # With more levels, arbitrary labels are less likely to look ordered, and a probit fits less closely.
        discounts = np.clip(2 / np.sqrt(self._level_counts[self.candidates]), _MIN_DISCOUNT, _MAX_DISCOUNT)
        return gains[0] - discounts * gains[1]

    def _select_parents(self, targets: Indices, references: Indices) -> tuple[Indices, Floats]:
        """Return each target's parents by forward selection among `references`, and its best score."""
        parents, scores = np.empty((len(targets), 0), np.int32), np.zeros(len(targets))
        lists, index = np.tile(references, (len(targets), 1)), np.arange(len(targets))
        for _ in range(_NEIGHBOR_COUNT):
            check_time()
            score = self._source.scan(targets, parents, lists).score.copy()
            score[:, :-1][(lists[:, :, None] == np.c_[targets, parents][:, None]).any(2)] = -np.inf
            best = score.argmax(1)  # the last column stands for no further parent
            parents = np.c_[parents, np.append(references, -1)[best]].astype(np.int32)
            scores = np.maximum(scores, score[index, best])
        return parents, scores

    def _select_pairs(self) -> Iterator[tuple[NDArray[np.intp], Indices]]:
        """Yield batches of indices into the candidates, each with one of its most informative neighbors."""
        references = self._coarse_rows
        if len(self.candidates) > _MAX_REFERENCES:
            references = references[self._sample_rows(self.candidates, _MAX_REFERENCES)]
        references = references[self._level_counts[references] <= _MAX_NEIGHBOR_LEVELS]
        for part in batches(len(self.candidates), len(references)) if len(references) else ():
            check_time()
            targets = self.candidates[part]
            lists = np.tile(references, (len(targets), 1))
            information = self._source.scan(targets, lists[:, :0], lists).information.round(9)
            information[:, :-1][lists == self._coarse_rows[targets, None]] = information[:, -1] = -np.inf
            # Tied neighbors are all selected or all rejected, so that the column order has no influence.
            ranked = np.sort(information)
            cutoff = ranked[:, -min(_NEIGHBOR_COUNT + 1, ranked.shape[1]), None]
            is_selected = ((information > cutoff) | (information == ranked[:, -1:])) & (information > -np.inf)
            indices, slots = np.nonzero(is_selected & (is_selected.cumsum(1) <= _MAX_TIED_NEIGHBORS))
            cell_count = self._level_counts[targets].max() * self._level_counts[references].max()
            for pairs in batches(len(indices), int(cell_count)):
                yield part.start + indices[pairs], references[slots[pairs]]

    def _sample_rows(self, candidates: Indices, count: int) -> Indices:
        """Return up to `count` of `candidates`, at evenly spaced ranks of their entropies."""
        if len(candidates) <= count:
            return candidates
        nothing = np.empty((len(candidates), 0), np.int32)
        keys = [self._source.scan(candidates, nothing, nothing).entropy[:, 0].round(9)]
        if len(np.unique(keys[0])) < len(candidates):  # the covariance with the row totals breaks ties
            totals = sum(self._codes[row].long() for row in candidates)
            keys.insert(
                0, torch.stack([(self._codes[row] * totals).sum() for row in candidates]).cpu().numpy()
            )
        return candidates[np.lexsort(keys)[np.linspace(0, len(candidates) - 1, count).round().astype(int)]]

    def _count_tables(self, families: NDArray[np.integer]) -> Floats:
        """Return [families, levels of the last member, ..., levels of the first], padded with zeros."""
        shapes = np.append(self._level_counts, 1)[families[:, ::-1]]
        is_cell = np.ones((len(families), *shapes.max(0)), bool)
        for axis, level_counts in enumerate(shapes.T):
            is_level = np.arange(level_counts.max()) < level_counts[:, None]
            np.moveaxis(is_cell, (0, axis + 1), (-2, -1))[:] &= is_level
        counts = np.zeros(is_cell.shape)
        counts[is_cell] = count_tables(self._codes, self._level_counts, None, families.astype(np.int32))[0]
        return counts


def _bin_column(column: Tensor) -> Tensor:
    """Return the quantile bin of each value, and `_BIN_COUNT` for a missing one."""
    is_missing = column.isnan()
    ordered = sorted_rows(column[~is_missing])
    edges = ordered[[len(ordered) * step // _BIN_COUNT for step in range(1, _BIN_COUNT)]]
    return torch.searchsorted(edges, column).masked_fill_(is_missing, _BIN_COUNT)
