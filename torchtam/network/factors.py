"""The families that a question needs, as factors over the nodes that were not seen."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from torchtam.network.contraction import Scope
from torchtam.network.families import Mechanism
from torchtam.network.terms import Cells
from torchtam.preprocessing.transform import is_missing

_CELLS_PER_MEMBER = 8
"""What a regression holds for each of its parents, roughly, while it is evaluated at one point."""


def with_ancestors(families: Sequence[Mechanism], nodes: Iterable[int]) -> list[int]:
    """Any other node is barren: summed over, its family is one (Shachter 1986)."""
    found = list(dict.fromkeys(nodes))
    known = set(found)
    for node in found:
        for parent in families[node].parents:
            if parent not in known:
                known.add(parent)
                found.append(parent)
    return found


def joined_to(
    families: Sequence[Mechanism], target: int, nodes: list[int], seen: Collection[int]
) -> list[int]:
    """The `nodes` whose families reach the target through unseen nodes, nearest first.

    The others are separated from it, and only scale its distribution (Lauritzen and others 1990).
    """
    holding = {node: [node] for node in nodes}
    for node in nodes:
        for parent in families[node].parents:
            holding[parent].append(node)
    found, known = [target], {target}
    for node in found:
        for member in (node, *families[node].parents):
            if member not in seen:
                fresh = [other for other in holding.pop(member, ()) if other not in known]
                known.update(fresh)
                found += fresh
    return found


def factor(
    node: int, family: Mechanism, scope: Scope, cells: Cells, points: Mapping[int, Tensor], *, in_logs: bool
) -> Tensor:
    """The family's probabilities [*scope, rows] at the `points` of its scope and the others' `cells`."""
    members = [*family.parents, node]
    if not family.is_table:
        grid, shape = grid_of(members, scope, cells, points)
        logs = family.log_prob(grid[node], grid).double().view(shape)
        return logs if in_logs else logs.exp()
    seen = [member for member in members if member not in scope]
    table = family.table(in_logs=in_logs).permute([members.index(member) for member in (*scope, *seen)])
    index: Any = ..., *(cells[member] for member in seen)
    return table[index] if seen else table.unsqueeze(-1)


def grid_of(
    members: Sequence[int], scope: Scope, cells: Cells, points: Mapping[int, Tensor]
) -> tuple[Cells, torch.Size]:
    """A column for each member that runs through [*scope, rows], and that shape.

    `points` are the values that a node of the scope takes, [values, rows or one].
    """
    columns = {member: cells[member] for member in members if member not in scope}
    for axis, member in enumerate(scope):
        columns[member] = points[member][:, *[None] * (len(scope) - axis - 1)]
    grids = torch.broadcast_tensors(*columns.values())
    return {member: grid.flatten() for member, grid in zip(columns, grids, strict=True)}, grids[0].shape


def factor_cells(family: Mechanism, sizes: Sequence[int], n_levels: int) -> int:
    """The memory that `factor` takes for each row, in numbers."""
    width = 1 if family.is_table else _CELLS_PER_MEMBER * (len(family.parents) + 1) + n_levels
    return math.prod(sizes) * width


def indicator(column: Tensor, levels: Tensor, *, in_logs: bool) -> Tensor:
    """The factor [levels, rows] that holds a node at its cell, and leaves it free in a hole."""
    allowed = ((column == levels) | is_missing(column)).double()
    return allowed.log() if in_logs else allowed
