"""Taking patterns and a wandering level out of series, and what that gains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from torchtam.arrays import Floats
from torchtam.temporal.lags import Memory, own_memory
from torchtam.temporal.patterns import Clock, Pattern
from torchtam.temporal.wandering import local_level

_EXACT = 1e-9


class _Regressors(NamedTuple):
    columns: Tensor
    """[coefficients, rows]"""
    products: Tensor
    """[2, coefficients, coefficients]: of their levels, and of their steps."""


@dataclass(frozen=True)
class Removal:
    """Series [series, rows] with some patterns, and perhaps a wandering level, to be taken out."""

    values: Tensor
    clock: Clock
    patterns: tuple[Pattern, ...] = ()
    width: int = 0

    @property
    def size(self) -> float:
        """The degrees of freedom that each series loses."""
        wanders = max(4 / 3 * len(self.clock.tick) / self.width, self.clock.n_recordings) if self.width else 0
        return sum(pattern.size for pattern in self.patterns) + wanders

    @cached_property
    def left(self) -> Tensor:
        return self.remove(self.values)

    @cached_property
    def memory(self) -> Memory:
        return own_memory(self.left, self.clock.depth)

    @cached_property
    def surprises(self) -> Tensor:
        """Of unit variance."""
        return self.memory.surprises(self.left).mul_(self._noise.rsqrt()[:, None]).float()

    @property
    def forgettings(self) -> Floats:
        """[series]: about how many times over each forgets its past."""
        return self.memory.filters.sum(1).cpu().numpy() * len(self.clock.tick)

    def remove(self, values: Tensor) -> Tensor:
        """Any series on this clock, less their fit by generalised least squares (Prais and Winsten 1954).

        That weighs a fit of the levels against a fit of the steps, so one rotation serves every series.
        Plain least squares would put jumps into a random walk.
        """
        if not self.size:
            return values
        (basis, (of_levels, of_steps)), values = self._regressors, self._less_level(values)
        n_rows = basis.shape[1]
        spreads, axes = torch.linalg.eigh(of_levels / n_rows)
        axes = axes * (spreads > 1e-13) / (spreads.clamp(min=1e-13) * n_rows).sqrt()
        roughness, turn = torch.linalg.eigh(axes.T @ of_steps @ axes)
        axes = axes @ turn
        by_level, by_step = self._products(values, basis) @ axes
        carry = carry_over(values - by_level @ axes.T @ basis, self.follows)
        weight = carry / (1 - carry) ** 2
        return values - (by_level + weight * by_step) / (1 + weight * roughness.clamp(min=0)) @ axes.T @ basis

    def with_pattern(self, pattern: Pattern) -> "Removal":
        regressors = self._joined(self._regressors, pattern.columns(self._ticks))
        return self._of((*self.patterns, pattern), regressors)

    def without_pattern(self, index: int) -> "Removal":
        owners = np.arange(-1, len(self.patterns)).repeat([1, *(one.size for one in self.patterns)])
        (basis, products), kept = self._regressors, np.flatnonzero(owners != index)
        regressors = _Regressors(basis[kept], products[:, kept][..., kept])
        return self._of(self.patterns[:index] + self.patterns[index + 1 :], regressors)

    def gains(self, poorer: "Removal") -> Floats:
        """[series]: chi-squares for the patterns that the other lacks."""
        spare = (
            self.memory.usable.sum() * (1 - self.size / len(self.clock.tick)) - self.memory.filters.shape[1]
        )
        return spare * (poorer._noise / self._noise).log().clamp(min=0).cpu().numpy()

    def _of(self, patterns: tuple[Pattern, ...], regressors: _Regressors) -> "Removal":
        """Forming the regressors anew would be most of the work."""
        other = replace(self, patterns=patterns)
        vars(other)["_regressors"] = regressors
        return other

    @cached_property
    def _regressors(self) -> _Regressors:
        ticks = self._ticks
        columns = torch.cat([torch.ones_like(ticks)[None], *(one.columns(ticks) for one in self.patterns)])
        return self._joined(_Regressors(columns[:0], ticks.new_empty(2, 0, 0)), columns)

    def _joined(self, old: _Regressors, columns: Tensor) -> _Regressors:
        basis, n_old = torch.cat([old.columns, self._less_level(columns)]), len(old.columns)
        new = self._products(basis[n_old:], basis)
        return _Regressors(basis, torch.cat([torch.cat([old.products, new[..., :n_old].mT], 2), new], 1))

    def _products(self, series: Tensor, basis: Tensor) -> Tensor:
        """Of levels and of steps. Summed by parts, the second needs no steps of the basis."""
        steps = pad(series.diff().mul_(self.follows), (1, 1))
        return torch.stack([series, -steps.diff()]) @ basis.T

    def _less_level(self, values: Tensor) -> Tensor:
        """A wandering level comes out of both sides of the regression (Speckman 1988)."""
        return values - local_level(values, self.clock, self.width) if self.width else values

    @property
    def _ticks(self) -> Tensor:
        return self.values.new_tensor(self.clock.tick)

    @cached_property
    def follows(self) -> Tensor:
        return self.values.new_tensor(self.clock.depth[1:] > 0)

    @cached_property
    def _noise(self) -> Tensor:
        return (
            self.memory.noise
            + _EXACT * torch.linalg.vector_norm(self.values, dim=1) ** 2 / self.values.shape[1]
            + 1e-30
        )


def carry_over(values: Tensor, follows: Tensor) -> Tensor:
    """[series, 1]: the correlation of each step with the one before, if it is positive."""
    steps = torch.linalg.vector_norm(values.diff().mul_(follows), dim=1) ** 2 / follows.sum().clamp(min=1)
    variance = torch.linalg.vector_norm(values, dim=1) ** 2 / values.shape[1] + 1e-300
    return (1 - steps / variance / 2).clamp(0, 0.999)[:, None]
