"""Gibbs sampling of a table's missing values under fixed families."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from torchtam.data.table import Table
from torchtam.network.families import Mechanism
from torchtam.network.support import RestrictedGaussian

_CANDIDATE_COUNT = 8
_MAX_ENUMERATED_LEVELS = 32
_SLICE_WIDTH = 4
"""The initial interval of slice sampling, in standard deviations of the column."""
_MAX_SHRINK_STEPS = 40


class GibbsSampler:
    """Overwrites values of the complete `table` in place. Nodes are the positions of its columns.

    `is_marginalized` has a bool [rows] for some nodes: there they are no evidence about their parents.
    """

    def __init__(
        self,
        families: Mapping[int, Mechanism],
        table: Table,
        seed: int,
        is_marginalized: Mapping[int, Tensor] | None = None,
    ) -> None:
        self.families, self._table, self._is_marginalized = dict(families), table, is_marginalized or {}
        self._columns = dict(zip(table.variables, [*table.codes, *table.values], strict=True))
        self._random, self._generator = np.random.default_rng([seed, 1]), torch.Generator(table.device)
        self._generator.manual_seed(seed)

    def resample(self, node: int, rows: Tensor) -> None:
        """Choose among all levels, or among the present value and fresh draws given the parents, by the
        likelihood of the children (iterated importance resampling: Andrieu, Doucet and Holenstein 2010).
        """
        children, level_count = self._find_children(node), len(self._table.columns[node].levels)
        is_enumerated = 0 < level_count <= _MAX_ENUMERATED_LEVELS
        count = level_count if is_enumerated else _CANDIDATE_COUNT if children else 1
        cells = {member: x.repeat(count) for member, x in self._read([node, *children], rows).items()}
        if is_enumerated:
            cells[node] = torch.arange(count, device=rows.device).repeat_interleave(len(rows))
        else:
            fresh = slice(len(rows) if children else 0, None)
            draws = self.families[node].draw(cells, count * len(rows), self._generator)
            cells[node][fresh] = draws.where(self._is_free(node, rows).repeat(count), cells[node])[fresh]
        weights = torch.from_numpy(self._random.gumbel(size=(len(rows), count))).to(rows.device)
        for member in [node] * is_enumerated + children:
            densities = self.families[member].log_prob(cells[member], cells).view(count, -1)
            weights += densities.where(self._is_evidence(member, rows), 0).T
        self._write(node, rows, cells[node].view(count, -1).gather(0, weights.argmax(1)[None])[0])

    def slice_sample(self, node: int, rows: Tensor) -> Tensor:
        """Update a continuous node by slice sampling (Neal 2003), and return each row's gain in log density.

        Draws given the parents rarely hit a conditional distribution that the children make narrow.
        """
        members, family = [node, *self._find_children(node)], self.families[node]
        support = family if isinstance(family, RestrictedGaussian) else None
        rows = rows[self._is_free(node, rows)]
        if support:  # `resample` alone moves to and from point masses
            rows = rows[support.is_latent(self._columns[node][rows].double())]
        cells = self._read(members, rows)

        def compute_log_density(index: Tensor, values: Tensor) -> Tensor:
            part = {member: x[index] for member, x in cells.items()} | {node: values}
            terms = (
                self.families[member].log_prob(part[member], part).where(is_evidence[member][index], 0)
                for member in members
            )
            total = sum(terms, torch.zeros_like(values))
            return total.where(support.is_latent(values), -torch.inf) if support else total

        is_evidence = {member: self._is_evidence(member, rows) for member in members}
        index, start = torch.arange(len(rows), device=rows.device), cells[node]
        initial = compute_log_density(index, start)
        height, gains = initial + self._draw_uniform(len(rows)).log(), torch.zeros_like(initial)
        width = _SLICE_WIDTH * self._columns[node].double().std()
        if support:  # an integer stands for the unit interval around it
            start = start + support.is_integer * (self._draw_uniform(len(rows)) - 0.5)
        low = start - width * self._draw_uniform(len(rows))
        high = low + width
        for _ in range(_MAX_SHRINK_STEPS):
            if not len(index):
                break
            points = low + (high - low) * self._draw_uniform(len(index))
            values = support.round_values(points) if support else points
            is_accepted = (densities := compute_log_density(index, values)) > height
            gains[index] = (densities - initial[index]).where(is_accepted, 0)
            self._write(node, rows[index[is_accepted]], values[is_accepted])
            low, high = points.where(points < start, low), points.where(points >= start, high)
            index, start, height, low, high = (x[~is_accepted] for x in (index, start, height, low, high))
        return gains

    def sample_forward(self, node: int, rows: Tensor) -> None:
        """Draw `node` given its parents alone."""
        rows = rows[self._is_free(node, rows)]
        self._write(
            node, rows, self.families[node].draw(self._read([node], rows), len(rows), self._generator)
        )

    def _find_children(self, node: int) -> list[int]:
        return [child for child, family in self.families.items() if node in family.parents]

    def _is_free(self, node: int, rows: Tensor) -> Tensor:
        """An intervened value does not depend on its parents."""
        if (was_set := self._table.study.was_set) is None:
            return torch.ones_like(rows, dtype=torch.bool)
        return ~was_set[self._table.columns[node].experiment, rows]

    def _is_evidence(self, node: int, rows: Tensor) -> Tensor:
        is_free = self._is_free(node, rows)
        return is_free & ~self._is_marginalized[node][rows] if node in self._is_marginalized else is_free

    def _read(self, nodes: list[int], rows: Tensor) -> dict[int, Tensor]:
        """Return the values of `nodes` and of their parents."""
        members = set(nodes).union(*(self.families[node].parents for node in nodes))
        cells = {member: self._columns[member].take(rows) for member in members}
        return {member: x.double() if x.is_floating_point() else x.long() for member, x in cells.items()}

    def _write(self, node: int, rows: Tensor, values: Tensor) -> None:
        self._columns[node][rows] = values.to(self._columns[node].dtype)

    def _draw_uniform(self, count: int) -> Tensor:
        return torch.rand(count, generator=self._generator, dtype=torch.float64, device=self._table.device)
