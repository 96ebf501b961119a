"""Exact inference for a batch of rows.

A column without holes picks its slice of each factor. One with holes stays a variable, which an indicator
holds wherever it was seen, so one contraction serves rows that lack different cells. Where that costs too
much, or a hole is in a continuous column, the rows are split by their holes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from torchtam.data.table import Column
from torchtam.network.budget import Budget
from torchtam.network.contraction import Scope, Summation, contract, plan
from torchtam.network.factors import factor, factor_cells, grid_of, indicator, joined_to, with_ancestors
from torchtam.network.families import Fixed, Gaussian, Mechanism
from torchtam.network.quadrature import GRIDS, integrate_density
from torchtam.network.strata import keys_of
from torchtam.network.support import RestrictedGaussian
from torchtam.network.terms import Cells
from torchtam.preprocessing.transform import is_missing

_CELLS_PER_CALL = 10_000
"""The arithmetic that takes as long as planning and launching one factor's step."""
_CELLS_PER_GRAPH = 500
"""The memory that autograd takes to record one factor's step."""
_SAFE_NATS = 500
"""Float64 underflows at 708, so what a larger result lost on the way is negligible."""
_DEVIATIONS = 8
_LATENT = -1
"""The key of the cells [rows, points] at which `_LatentFamily` evaluates a continuous target."""


class RowGroup(NamedTuple):
    """Rows that are answered together."""

    rows: Tensor
    cells: Cells
    """Without the columns that all of these rows lack."""
    holed: Collection[int]
    """The columns that some of them lack."""

    def part(self, index: Tensor | slice) -> "RowGroup":
        return RowGroup(self.rows[index], {node: x[index] for node, x in self.cells.items()}, self.holed)


class Task(NamedTuple):
    scopes: dict[int, Scope]
    """The unseen members of each node's family."""
    indicated: list[int]
    steps: list[Summation]
    cells: int
    """The memory for one row, in numbers."""


class Elimination:
    """The distribution of `target` in each row or, without a target, the row's probability."""

    def __init__(
        self,
        columns: Sequence[Column],
        families: Sequence[Mechanism],
        target: int | None,
        budget: Budget,
        device: torch.device,
    ) -> None:
        self._families, self._target, self._budget, self._device = families, target, budget, device
        self._n_levels = [len(column.levels) for column in columns]
        self._kept: Scope = () if target is None else (target,)

    def answers(self, cells: Cells, n: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Groups of the `n` rows, with their answers. The rows that never come up need sampling.

        Answers are log probabilities [rows], those of a categorical target [levels, rows] up to a constant in
        each row, or the means of a continuous one [rows].
        """
        waiting = [_tidied(torch.arange(n, device=self._device), self._with_settings(cells, n))] if n else []
        while waiting:
            group = waiting.pop()
            task, dividers = self._task_for(group)
            if dividers:
                waiting += [_tidied(*group.part(rows)[:2]) for rows in _alike(group, dividers)]
            elif task is None:
                continue
            elif self._target is None or self._n_levels[self._target]:
                yield group.rows, self._in_chunks(self._contract, task, group)
            else:
                means = self._in_chunks(self._integrate, task._replace(cells=task.cells + sum(GRIDS)), group)
                yield group.rows[~means.isinf()], means[~means.isinf()]

    def of_one(self, given: Cells) -> Tensor | None:
        """The answer [levels] for one row without holes, which may hold the categorical target too."""
        cells = self._with_settings({node: x for node, x in given.items() if node != self._target}, 1)
        group = RowGroup(torch.zeros(1, dtype=torch.int64, device=self._device), cells, ())
        if (task := self._task_for(group)[0]) is None:
            return None
        found = self._contract(task, group)
        for node in given.keys() & self._kept:
            found = found + indicator(given[node], self._points()[node], in_logs=True)
        return found[:, 0]

    def _with_settings(self, cells: Cells, n: int) -> Cells:
        """A number that an intervention set is known, whether or not a row states it."""
        settings = {
            node: family.value.expand(n)
            for node, family in enumerate(self._families)
            if not self._n_levels[node] and isinstance(family, Fixed) and node != self._target
        }
        for node in settings.keys() & cells.keys():
            settings[node] = settings[node].where(cells[node].isnan(), cells[node])
        return {**cells, **settings}

    def _task_for(self, group: RowGroup) -> tuple[Task | None, list[int]]:
        """How to answer these rows, if there is a way, or else the columns by whose holes to split them."""
        seen = group.cells.keys() - group.holed
        ancestral, nodes = self._needed(group.cells, seen)
        holed = [node for node in nodes if node in group.holed]
        if self._is_intractable(nodes, seen):
            # Splitting cannot help if even the least that any row needs is too much.
            if not holed or self._is_intractable(self._needed(seen, group.cells)[1], group.cells):
                return None, []
            return None, [node for node in holed if not self._n_levels[node]][:1] or holed

        # Evidence that is separated from the target matters only if it is impossible.
        separated = sorted(set(ancestral).difference(nodes))
        checks = [node for node in separated if self._families[node].has_zeros()]
        checks = [node for node in checks if not self._is_intractable([node], seen)]
        task = self._task(nodes + checks, group, seen)
        if checks and task.cells > min(_CELLS_PER_CALL, self._budget.cells):
            task = self._task(nodes + [node for node in checks if not task.scopes[node]], group, seen)
        if task.cells > self._budget.cells:
            return None, holed
        calls = _CELLS_PER_CALL * len(task.scopes)
        if holed and task.cells * len(group.rows) > calls * len(_alike(group, holed)):
            return None, holed
        return task, []

    def _needed(self, evidence: Collection[int], seen: Collection[int]) -> tuple[list[int], list[int]]:
        """The nodes that are not barren, and those of them that `seen` does not separate from the target."""
        nodes = with_ancestors(self._families, [*self._kept, *evidence])
        return nodes, nodes if self._target is None else joined_to(self._families, self._target, nodes, seen)

    def _is_intractable(self, nodes: list[int], seen: Collection[int]) -> bool:
        """Whether one of these families has no density, or an unseen number other than a normal target."""
        return any(
            not (family := self._families[node]).has_density
            or any(
                not (self._n_levels[member] or member in seen or self._is_integrated(member))
                for member in (node, *family.parents)
            )
            for node in nodes
        )

    def _is_integrated(self, node: int) -> bool:
        return node == self._target and isinstance(self._families[node], Gaussian)

    def _task(self, nodes: list[int], group: RowGroup, seen: Collection[int]) -> Task:
        scopes = {
            node: tuple(sorted({node, *self._families[node].parents}.difference(seen))) for node in nodes
        }
        size = {node: self._n_levels[node] or GRIDS[0] for scope in scopes.values() for node in scope}
        indicated = [node for node in size if node in group.holed]
        every = (*scopes.values(), *((node,) for node in indicated))
        steps, cells = plan(every, tuple(size.items()), self._kept)
        cells += sum(
            factor_cells(self._families[node], [size[member] for member in scope], self._n_levels[node])
            for node, scope in scopes.items()
        )
        return Task(scopes, indicated, steps, max(cells, 1))

    def _in_chunks(self, answer: Callable[[Task, RowGroup], Tensor], task: Task, group: RowGroup) -> Tensor:
        size, pieces = max(self._budget.cells // task.cells, 1), []
        for start in range(0, len(group.rows), size):
            part = group.part(slice(start, start + size))
            cost = task.cells * len(part.rows) + _CELLS_PER_GRAPH * len(task.scopes)
            pieces.append(self._budget.run(cost, partial(_with_cells, answer, task, part), part.cells))
        return torch.cat(pieces, -1)

    def _contract(self, task: Task, group: RowGroup) -> Tensor:
        """The cells [rows, points] of a continuous target stand for its levels."""
        if not task.scopes:
            return torch.zeros_like(group.rows, dtype=torch.float64)
        points = self._points()
        families = {node: (self._families[node], points) for node in task.scopes}
        if _LATENT in group.cells:
            (target,), latent = self._kept, self._points()
            points[target], latent[target] = group.cells[target].T, group.cells[_LATENT].T
            families[target] = _LatentFamily(cast(Gaussian, self._families[target])), latent
        # Plain products serve if no factor is a density, which may exceed one, and the result is not tiny.
        for in_logs in (False, True) if all(self._n_levels[node] for node in task.scopes) else (True,):
            factors = [
                factor(node, family, task.scopes[node], group.cells, own_points, in_logs=in_logs)
                for node, (family, own_points) in families.items()
            ]
            factors += [
                indicator(group.cells[node], points[node], in_logs=in_logs) for node in task.indicated
            ]
            result = contract(task.steps, factors, in_logs=in_logs)
            largest = result.detach().amax(0) if self._kept else result.detach()
            if largest.abs().max().item() < _SAFE_NATS:
                break
        return result.expand(*result.shape[:-1], len(group.rows))

    def _integrate(self, task: Task, group: RowGroup) -> Tensor:
        """The grid is even on the scale on which the target's own family is normal."""
        (target,) = self._kept
        family = self._families[target]
        assert isinstance(family, Gaussian)

        def weigh(part: RowGroup, latent: Tensor, values: Tensor) -> Tensor:
            part = part._replace(cells={**part.cells, target: values.T, _LATENT: latent.T})
            finer = task._replace(cells=task.cells * max(len(latent) // GRIDS[0], 1))
            return self._in_chunks(self._contract, finer, part)

        def density(rows: Tensor, grid: Tensor) -> tuple[Tensor, Tensor]:
            latent = grid.to(family.intercept.dtype)
            values = family.to_values(latent)
            return weigh(group.part(rows), latent, values), values.double()

        scope = tuple(node for node in task.scopes[target] if node != target)
        cells, points = {**group.cells, target: group.rows}, self._points()
        with torch.no_grad():
            grid, shape = grid_of([*family.parents, target], scope, cells, points)
            mean, log_scale = family.normal(*family.given(grid, shape.numel()))
            reaches = family.shape_noise(mean.new_tensor([[-_DEVIATIONS], [_DEVIATIONS]])) * log_scale.exp()
            low, high = (mean + reaches).double().view(2, -1, len(group.rows))
        log_masses, means = integrate_density(density, low.amin(0), high.amax(0))
        if not isinstance(family, RestrictedGaussian) or family.gate is None:
            return means
        values = family.point_masses[:, None].expand(-1, len(means))
        levels = torch.arange(1, len(values) + 1, device=self._device)[:, None].expand_as(values)
        weights = torch.cat([log_masses[None], weigh(group, levels, values)]).softmax(0)
        values = torch.cat([means.where(means.isfinite(), 0)[None], values])
        return (weights * values).sum(0).masked_fill(means.isinf(), torch.inf)

    def _points(self) -> "_Points":
        return _Points(self._n_levels, self._device)


class _LatentFamily(Mechanism):
    """A continuous family at points of its normal scale or, for int64 points, at levels of its gate."""

    def __init__(self, family: Gaussian) -> None:
        super().__init__(family.parents)
        self.family, self.gate = family, family.gate if isinstance(family, RestrictedGaussian) else None

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        if self.gate is not None and not column.is_floating_point():
            return self.gate.log_prob(column, cells)
        result = self.family.compute_latent_log_density(column, *self.family.given(cells, len(column)))
        return (
            result
            if self.gate is None
            else result + self.gate.log_prob(torch.zeros_like(column).long(), cells)
        )


class _Points(dict[int, Tensor]):
    """The values [values, rows or one] that each node is summed over: unless they are given, its levels."""

    def __init__(self, n_levels: Sequence[int], device: torch.device) -> None:
        self._n_levels, self._device = n_levels, device

    def __missing__(self, node: int) -> Tensor:
        return torch.arange(self._n_levels[node], device=self._device)[:, None]


def _with_cells(
    answer: Callable[[Task, RowGroup], Tensor], task: Task, group: RowGroup, cells: Cells
) -> Tensor:
    return answer(task, group._replace(cells=cells))


def _tidied(rows: Tensor, cells: Mapping[int, Tensor]) -> RowGroup:
    gaps = torch.stack([is_missing(column) for column in cells.values()]).sum(1).tolist() if cells else []
    counts = {node: count for node, count in zip(cells, gaps, strict=True) if count < len(rows)}
    return RowGroup(rows, {node: cells[node] for node in counts}, {node for node in counts if counts[node]})


def _alike(group: RowGroup, nodes: list[int]) -> Sequence[Tensor]:
    """The positions of the rows with each pattern of holes in these columns."""
    holes = torch.stack([is_missing(group.cells[node]) for node in nodes])
    keys, order = keys_of(holes.long(), [2] * len(nodes)).sort()
    return order.split(keys.unique_consecutive(return_counts=True)[1].tolist())
