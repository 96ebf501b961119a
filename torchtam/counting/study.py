"""Counting the rows of experiments and surveys with counters that know only whole rows and missing cells."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Int32
from torchtam.counting.bits import BitCounter
from torchtam.counting.counter import Counter, Lookups, Sums
from torchtam.data.study import PLAIN, Study
from torchtam.devices import multiplies_int8
from torchtam.ranks import share

_COPIES = 4
"""For each row's worth of weight. Rounding then adds about 1% to the variance of a count."""


class Copies(NamedTuple):
    """How the rows that are counted stand for weighted ones."""

    worth: float
    """Of each copy, in rows of evidence."""
    histogram: tuple[int, ...]
    """How many rows got each number of copies."""


SINGLE = Copies(1.0, ())


class StudyCounter:
    """A weighted row is repeated in proportion (systematic resampling: Madow 1949). An experiment's targets
    are given one more column, which has one level and is missing where the experiment ran.
    """

    def __init__(
        self, codes: Tensor, n_levels: Sequence[int], study: Study = PLAIN, experiments: Sequence[int] = ()
    ) -> None:
        d, numbers, self.copies = len(codes), np.array(experiments[: len(codes)], np.int32), SINGLE
        self._gates = np.where(numbers > 0, d + numbers - 1, -1) if numbers.any() else None
        if study.was_set is not None and self._gates is not None:
            codes = torch.cat([codes, study.was_set[1:].to(codes.dtype)])
        if study.weights is not None:
            rows, self.copies = repeated_rows(study.weights.cpu())
            codes = codes.index_select(1, rows.to(codes.device))
        self.n_rows, self.own_rows = codes.shape[1], np.full(d, codes.shape[1])
        if self._gates is not None:
            self.own_rows -= np.r_[0, codes[d:].count_nonzero(1).tolist()][numbers]
        self._counter = _counter_for(codes, [*n_levels, *[1] * (len(codes) - d)])

    def sum_terms(self, terms: Lookups, targets: Int32, given: Int32, candidates: Int32 | None) -> Sums:
        def count(part: slice) -> Sums:
            return self._count(
                terms, targets[part], given[part], candidates if candidates is None else candidates[part]
            )

        parts = share(count, len(targets), terms.kind, targets, given, candidates)
        return Sums(*map(_joined, zip(*parts, strict=True))) if parts[1:] else parts[0]

    def _count(self, terms: Lookups, targets: Int32, given: Int32, candidates: Int32 | None) -> Sums:
        if self._gates is None:
            return self._counter.sum_terms(terms, targets, given, candidates)
        gated = np.column_stack([given, self._gates[targets]])
        joined, *others = self._counter.sum_terms(terms, targets, gated, candidates)
        kept = slice(None) if candidates is not None else np.r_[: len(self._gates), -1]
        return Sums(joined[:, kept], *(None if field is None else field[:, kept] for field in others))


def _joined(parts: Sequence[Any]) -> Any:
    return None if parts[0] is None else np.concatenate(parts)


def repeated_rows(weights: Tensor) -> tuple[Tensor, Copies]:
    per_row = max(_COPIES, math.ceil(2 / float(weights.sum())))
    # An irrational start keeps whole-number weights away from where rounding errors would count.
    ends = (weights.cumsum(0) * per_row + math.sqrt(0.5)).long()
    repeats = ends.diff(prepend=ends.new_zeros(1))
    return torch.repeat_interleave(repeats), Copies(1 / per_row, tuple(repeats.bincount().tolist()))


def _counter_for(codes: Tensor, n_levels: Sequence[int]) -> Counter:
    if not multiplies_int8(codes.device):
        return BitCounter(codes.cpu(), n_levels)
    from torchtam.counting.products import ProductCounter

    return ProductCounter(codes, n_levels)
