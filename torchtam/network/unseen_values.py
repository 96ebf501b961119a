"""Numbers that a categorical column lacked in the training data, such as a larger count.

They become further levels after the fitted ones. A child's regression terms extrapolate to them, and a
probability table uses the nearest fitted level.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any, cast

import torch
from torch import Tensor

from torchtam.data.kinds import LABELLED_CODES, UNDECIDED
from torchtam.data.table import Column
from torchtam.network.families import Fixed, Mechanism, copy_sharing_parameters
from torchtam.network.strata import Strata
from torchtam.network.terms import Cells, Curve, Terms
from torchtam.preprocessing.transform import as_levels

_INFERRED_REASONS = {*UNDECIDED, "amounts", "constant"} - {LABELLED_CODES}


def accepts_unseen_values(column: Column) -> bool:
    """Return whether `column` holds numbers that were inferred, not declared, to be categorical."""
    is_numeric = all(type(level) in (int, float) for level in column.levels)
    return column.kind == "categorical" and column.reason in _INFERRED_REASONS and is_numeric


def add_unseen_levels(column: Column, values: Iterable[Any]) -> Column:
    """Return `column` with the numbers among `values` that it lacks as further levels, if it accepts any."""
    if not accepts_unseen_values(column):
        return column
    numbers = (float(x) for x in as_levels(column, values) if isinstance(x, Real) and x not in column.levels)
    unseen = dict.fromkeys(
        int(number) if number % 1 == 0 else number for number in numbers if isfinite(number)
    )
    return replace(column, levels=(*column.levels, *unseen)) if unseen else column


def extend_families(
    columns: Sequence[Column], families: Sequence[Mechanism], extended: Mapping[int, Column], like: Tensor
) -> tuple[list[Column], list[Mechanism]]:
    """Return `columns` and `families` with the levels of the `extended` columns, sharing the parameters."""
    result = list(families)
    for node, column in extended.items():
        nearest, distances = find_nearest_levels(columns[node], column, like.device)
        unseen = like.new_tensor(column.levels[len(columns[node].levels) :])
        for child, family in enumerate(result):
            if node in family.parents:
                result[child] = copy_sharing_parameters(family)
                for module in result[child].modules():
                    _extend_parent(module, node, nearest, unseen)
        if not isinstance(result[node], Fixed):
            result[node] = _NearestLevel(result[node], nearest, -2 * distances.log1p())
    return [extended.get(node, column) for node, column in enumerate(columns)], result


class _NearestLevel(Mechanism):
    """Scores each level as the `nearest` one of `family`, plus its entry of `log_penalties`."""

    def __init__(self, family: Mechanism, nearest: Tensor, log_penalties: Tensor) -> None:
        super().__init__(family.parents)
        self.family, self._nearest, self._log_penalties = family, nearest, log_penalties

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        return self.family.draw(cells, n, generator)

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        return self.family.log_prob(self._nearest[column], cells) + self._log_penalties[column]

    def has_zeros(self) -> bool:
        return self.family.has_zeros()


def find_nearest_levels(fitted: Column, extended: Column, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return for each extended level the code of the nearest fitted one, and its distance in median gaps."""
    old, new = (torch.tensor(c.levels, dtype=torch.float64, device=device) for c in (fitted, extended))
    old, codes = old.sort()
    index = torch.bucketize(new, (old[1:] + old[:-1]) / 2)
    return codes[index], (new - old[index]).abs() / (old.diff().median() if len(old) > 1 else 1)


def _extend_parent(module: torch.nn.Module, parent: int, nearest: Tensor, unseen: Tensor) -> None:
    if isinstance(module, Strata) and parent in module.parents:
        module.add_aliases(parent, nearest)
    elif isinstance(module, Terms) and parent in module.parents:
        curve = cast(Curve, module.curves[module.parents.index(parent)])
        fitted, continuation = curve.heights, curve.continuation
        added = fitted[nearest[len(fitted) :]] if continuation is None else continuation(unseen)
        curve.heights = torch.cat([fitted, added])
