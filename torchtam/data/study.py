"""How the rows were collected: what each weighs, and which columns an experiment set in it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

FEWEST_ROWS = 3
"""A column that was left alone in fewer rows shows nothing of its causes."""
_DOMINANCE = 3.0


class Grouping(NamedTuple):
    """A partition of the rows into clusters or time points, within which rows may be correlated."""

    name: str | int | None
    """The column that defines the groups, or None for a vector that was passed as `clusters`."""
    index: Tensor  # type: ignore[assignment]
    """int64 [rows]: each row's group, counted from 0, or -1 if its label is missing."""
    is_temporal: bool = False
    """Whether `index` is the rank of the row's time, so that neighbouring groups may be correlated too."""
    is_declared: bool = False
    """Whether `clusters` named it."""


class Study(NamedTuple):
    """Columns that were set in the very same rows share an experiment's number. That of the others is 0."""

    weights: Tensor | None = None
    """[rows], positive, in rows' worth of evidence. None if all are equal."""
    was_set: Tensor | None = None
    """Boolean [experiments, rows]."""
    groupings: tuple[Grouping, ...] = ()

    @property
    def n_experiments(self) -> int:
        return 1 if self.was_set is None else len(self.was_set)

    def counting(self, experiment: int) -> Tensor | None:
        """[rows]: how much each counts for a target of this experiment. None if all count once."""
        if self.was_set is None or not experiment:
            return self.weights
        is_own = (~self.was_set[experiment]).double()
        return is_own if self.weights is None else is_own * self.weights

    def rows_for(self, experiment: int, holes: Tensor) -> Tensor:
        """Boolean [rows]: those that count for a family with these holes [members, rows]."""
        is_lacking = holes.any(0)
        return ~(is_lacking if self.was_set is None else is_lacking | self.was_set[experiment])

    def sizes(self, n_rows: int) -> list[float]:
        """The effective number of rows for the targets of each experiment."""
        each = map(self.counting, range(self.n_experiments))
        return [float(n_rows if weights is None else weights.sum()) for weights in each]

    def of_rows(self, rows: Tensor | slice) -> "Study":
        return self._map_tensors(lambda tensor: tensor[..., rows])

    def to(self, device: torch.device) -> "Study":
        return self._map_tensors(lambda tensor: tensor.to(device))

    def _map_tensors(self, function: Callable[[Tensor], Tensor]) -> "Study":
        weights, was_set = (None if tensor is None else function(tensor) for tensor in self[:2])
        groupings = (grouping._replace(index=function(grouping.index)) for grouping in self.groupings)
        return Study(weights, was_set, tuple(groupings))


PLAIN = Study()


def in_rows_of_evidence(weights: Tensor) -> Tensor:
    """Scaled to sum to the effective sample size (Kish 1965). That is too hopeful where one row holds much
    of the variance, so the heaviest one's part of it counts several times.
    """
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights + _DOMINANCE * (1 - weights.mean())))


def tally(bins: Tensor, n_bins: int, weights: Tensor | None) -> Tensor:
    """float64 [n_bins]. A weighted `bincount` would raise on CUDA in deterministic mode."""
    if weights is None:
        return torch.bincount(bins, minlength=n_bins).double()
    return weights.new_zeros(n_bins).index_add_(0, bins, weights)
