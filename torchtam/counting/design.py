"""A complete table as terms: every function of every column, evaluated a chunk of rows at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.counting.basis import LONG_TAILED, MOST_FUNCTIONS, Curves, curves_of
from torchtam.counting.moments import row_chunks
from torchtam.data.limits import check_memory
from torchtam.data.study import FEWEST_ROWS, tally
from torchtam.data.table import Table
from torchtam.ranks import Totals, share_sums

MAX_WIDTH = 10_000
MOST_INDICATORS = 512
"""A column's levels beyond its commonest so many share one."""
_MOST_CURVES = 2400
"""Wide tables get fewer functions of each column, since their products grow as the square."""
_COMMON = 0.1
"""The share of the rows from which a level enters products."""
_MIN_RARE_FRACTION, _MIN_RARE_ROWS, _MAX_RARE_FACTORS = 0.02, 30, 24
"""Rarer levels enter too if the table has few levels in all, since the products grow as the square."""
KEPT_CELLS = 1 << 27


class Dummies(NamedTuple):
    """The functions of one nominal column."""

    group: NDArray[np.int32]
    """[levels], the indicator that each level sets. One of two levels sets none, and has -1."""
    shares: Floats
    """[indicators], of the rows."""


class Chunk(NamedTuple):
    terms: Tensor
    """[rows, terms], float32 like the factors."""
    factors: Tensor
    """[factors, rows], what products are made of. The last is all ones."""
    rows: slice


class Design:
    """Variables are numbered as in the table. Terms are indicators first, then curves."""

    def __init__(self, table: Table, *, linear: bool, most_curves: int = _MOST_CURVES) -> None:
        self.n_rows, self.device, self._table = table.n_rows, table.device, table
        n_levels, is_ordered = table.n_levels, np.array(table.is_ordered, bool)
        self.nominal, self._ordinal = np.flatnonzero(~is_ordered), np.flatnonzero(is_ordered)
        self.numeric = np.r_[self._ordinal, len(n_levels) + np.arange(len(table.values))]
        self.measured = range(len(n_levels), len(n_levels) + len(table.values))
        _check_width(len(self.numeric) + sum(min(n_levels[v], MOST_INDICATORS) - 1 for v in self.nominal))
        self.indicators = [_indicators(table.codes[v], n_levels[v]) for v in self.nominal]

        self.study, self.sizes = table.study, np.array(table.study.sizes(table.n_rows))
        experiments = np.array(table.experiments, int)
        self.experiments = experiments * (self.sizes[experiments] >= FEWEST_ROWS)
        """Of each variable. One that has no rows of its own gets no parents, so any will do."""
        n_curves = min(most_curves, math.isqrt(KEPT_CELLS // len(self.sizes)))
        size = 1 if linear else max(min(n_curves // max(len(self.numeric), 1), MOST_FUNCTIONS), 1)
        if not len(table.values):
            size = min(size, max((n_levels[v] - 1 for v in self._ordinal), default=1))
        self.curves: list[Curves] = [
            *curves_of(table.codes[self._ordinal], size, ordinal=True, linear=linear),
            *curves_of(table.values, size, ordinal=False, linear=linear),
        ]

        self.units = np.array([np.ptp(of.knots) / (np.ptp(of.functions[:, 0]) or 1) for of in self.curves])
        """Of each numeric column's first function."""

        widths = [len(of.shares) for of in self.indicators] + [size] * len(self.curves)
        place = np.argsort(np.r_[self.nominal, self.numeric])
        self.start = np.cumsum([0, *widths[:-1]]).astype(np.int32)[place]
        self.width = np.array(widths, np.int32)[place]
        self.n_terms, self.size = sum(widths), size
        if len(self.sizes) > 1:
            check_memory(
                16 * len(self.sizes) * self.n_terms**2, f"regressing in {len(self.sizes) - 1:,} experiments"
            )
        self._prepare_indicators()
        self._prepare_curves()
        self._kept: dict[int, Chunk] = {}
        self._bins: dict[int, Tensor] = {}
        """Where the terms are too many to keep, a byte for each cell spares half the work of every pass."""

    def chunks(self, totals: Totals | None = None) -> Iterator[Chunk]:
        """All of them. Ranks share them out if they only serve to add to `totals`."""
        places = row_chunks(self.n_rows, self.n_terms, self.device)
        for rows in places if totals is None else share_sums(places, totals):
            check_time()
            chunk = self._kept.get(rows.start) or self._evaluate(rows)
            if self.n_rows * self.n_terms <= KEPT_CELLS:
                self._kept[rows.start] = chunk
            yield chunk

    def counting(self, rows: slice, targets: Sequence[int]) -> Tensor | None:
        """float32 [rows, targets]: how much each row counts. None if all count once."""
        weights, was_set, _ = self.study.of_rows(rows)
        if was_set is None:
            return None if weights is None else weights.float()[:, None].expand(-1, len(targets))
        own = (~was_set[self.experiments[targets]]).T.float()
        return own if weights is None else own * weights.float()[:, None]

    def tabulate(self, variable: int, terms: np.ndarray, factors: np.ndarray) -> tuple[Floats | None, Floats]:
        """A variable's knots, or None if it has levels, and there the heights of these terms and factors."""
        own = terms - self.start[variable]
        if variable in self.nominal:
            group = self.indicators[self.nominal.tolist().index(variable)].group[:, None]
            common = np.array([self.common[factor][1:] for factor in factors]).reshape(-1, 2).T
            return None, np.hstack([group == own, (group == common[0] - self.start[variable]) - common[1]])
        curves = self.curves[index := self.numeric.tolist().index(variable)]
        both = np.column_stack(
            [curves.factor, curves.functions[:, self._plain_terms[index] - self.start[variable]]]
        )
        heights = np.hstack(
            [curves.functions[:, own], both[:, (factors - len(self.common)) // len(self.numeric)]]
        )
        if variable in self.measured:
            along = (curves.knots - curves.knots[0])[:, None] / np.ptp(curves.knots)
            is_line = np.allclose(heights, heights[0] + along * (heights[-1] - heights[0]), 0, 1e-9)
            return (curves.knots[[0, -1]], heights[[0, -1]]) if is_line else (curves.knots, heights)
        levels = np.arange(self._table.n_levels[variable])
        return None, np.array([np.interp(levels, curves.knots, one) for one in heights.T]).reshape(
            -1, len(levels)
        ).T

    def shares_among(self, variable: int, weights: Tensor) -> Floats:
        """The share of these weights in each bin of a measured variable. A row on a knot is in both."""
        knots = self._tensor(self.curves[self.numeric.tolist().index(variable)].knots)
        cells = self._table.values[variable - self.measured.start].double()
        bins = torch.cat([torch.bucketize(cells, knots[1:-1], right=right) for right in (False, True)])
        counts = tally(bins, len(knots) - 1, weights.repeat(2)).cpu().numpy() + 0.1
        return counts / counts.sum()

    def _prepare_indicators(self) -> None:
        levels = [
            (variable, self.start[variable] + index, share)
            for variable, of in zip(self.nominal, self.indicators, strict=True)
            for index, share in enumerate(of.shares)
        ]
        fractions = np.array([min(share, 1 - share) for _, _, share in levels])
        is_factor = fractions >= min(max(_MIN_RARE_ROWS / self.n_rows, _MIN_RARE_FRACTION), _COMMON)
        if is_factor.sum() > _MAX_RARE_FACTORS:
            is_factor = fractions >= _COMMON
        self.common = list(compress(levels, is_factor))
        """The variable, term and share of each indicator that is a factor."""
        owners = [variable for variable, _, _ in self.common]
        self.factor_owners = np.array([*owners, *self.numeric, *self.numeric], np.int32)
        """After the indicators, each numeric column has a bounded factor, and later a plain one."""
        is_wild = np.array([of.kurtosis[0] > LONG_TAILED and self.size > 1 for of in self.curves], int)
        self._plain_terms = self.start[self.numeric] + is_wild * np.isin(self.numeric, self.measured)
        # A level that sets no indicator writes to a spare term, which curves or nobody then take over.
        spare = self.n_terms - self.size * len(self.curves)
        terms = [
            np.where(of.group < 0, spare, self.start[variable] + of.group)
            for variable, of in zip(self.nominal, self.indicators, strict=True)
        ]
        self._first_level = self._tensor(np.cumsum([0, *map(len, terms)])[:-1, None])
        self._term_of_level = self._tensor(np.concatenate([np.empty(0, np.int64), *terms]))

    def _prepare_curves(self) -> None:
        """Each bin's line, as a start and a rise for every function and the factor."""
        n_bins = max((len(of.shares) for of in self.curves), default=1)
        knots = np.full((len(self.curves), n_bins + 1), np.inf)
        heights = np.zeros((len(self.curves), n_bins + 1, self.size + 1))
        for index, of in enumerate(self.curves):
            knots[index, : len(of.knots)] = of.knots
            heights[index, : len(of.knots)] = np.column_stack([of.functions, of.factor])
        with np.errstate(invalid="ignore"):
            self._lows, self._spans = (self._tensor(x.ravel()) for x in (knots[:, :-1], np.diff(knots)))
        self._inner = self._tensor(knots[:, 1:-1].copy())
        self._first_bin = self._tensor(np.arange(len(knots))[:, None] * n_bins)
        lines = [x.reshape(-1, self.size + 1) for x in (heights[:, :-1], np.diff(heights, axis=1))]
        self._functions = [self._tensor(x[:, :-1].astype(np.float32)) for x in lines]
        self._factor = [self._tensor(x[:, -1].astype(np.float32)) for x in lines]

    def _evaluate(self, rows: slice) -> Chunk:
        codes, values = self._table.codes[:, rows], self._table.values[:, rows]
        cells = torch.cat([codes[self._ordinal].double(), values.double()])
        if rows.start not in self._bins:
            self._bins[rows.start] = torch.searchsorted(self._inner, cells).byte()
        bins = self._bins[rows.start] + self._first_bin
        along = cells.sub_(self._lows.take(bins)).div_(self._spans.take(bins)).clamp_(0, 1).float()
        by_row = bins.T.flatten()
        starts, rises = (part.index_select(0, by_row) for part in self._functions)
        terms = starts.addcmul_(rises, along.T.reshape(-1, 1)).view(cells.shape[1], -1)
        factors = [self._factor[0].take(bins).addcmul_(self._factor[1].take(bins), along)]
        if len(self.nominal):
            curves, terms = terms, terms.new_zeros(len(terms), self.n_terms + 1)
            terms.scatter_(1, self._term_of_level.take(codes[self.nominal] + self._first_level).T, 1.0)
            terms = terms[:, :-1]
            terms[:, self.n_terms - curves.shape[1] :] = curves
            shares = terms.new_tensor([share for _, _, share in self.common])
            factors.insert(0, (terms[:, [term for _, term, _ in self.common]] - shares).T)
        return Chunk(
            terms, torch.cat([*factors, terms[:, self._plain_terms].T, terms.new_ones(1, len(terms))]), rows
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _indicators(codes: Tensor, n_levels: int) -> Dummies:
    counts = torch.bincount(codes, minlength=n_levels).cpu().numpy()
    rare = np.sort(counts)[-MOST_INDICATORS] if n_levels > MOST_INDICATORS else 0
    group = np.where(counts > rare, np.cumsum(counts > rare) - 1, np.sum(counts > rare))
    shares = np.trim_zeros(np.bincount(group, counts) / counts.sum(), "b")
    group[group >= len(shares)] = -1  # levels without a row
    if len(shares) == 2:
        return Dummies((group - 1).clip(-1).astype(np.int32), shares[1:])
    return Dummies(group.astype(np.int32), shares)


def _check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise ValueError(
            f"a table with measured or ordinal columns may have at most {MAX_WIDTH:,} such columns and "
            f"category levels together, and this one has {width:,}; leave some columns out"
        )
