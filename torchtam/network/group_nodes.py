"""One-hot groups in a network.

A group's variable is one categorical node after the columns, and has the group's edges. Each of the group's
columns is a deterministic child of it. Level i is the group's column i, and a further level is all zeros.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from torchtam.data.table import Column, Table
from torchtam.graphs.dag import Adjacency, is_acyclic, parent_sets
from torchtam.network.families import Categorical, Fixed, Mechanism, copy_sharing_parameters
from torchtam.network.terms import Cells
from torchtam.preprocessing.one_hot import OneHot, merged
from torchtam.preprocessing.transform import MISSING

Groups = Mapping[int, OneHot]
"""The columns of each group, by the node of its variable."""


class Indicator(Mechanism):
    """1 where the node `parent` has the code `level`, and 0 elsewhere."""

    def __init__(self, parent: int, level: int) -> None:
        super().__init__([parent])
        self.level = level

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        return (cells[self.parents[0]] == self.level).long()

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        return (column == (cells[self.parents[0]] == self.level)).double().log()

    def has_zeros(self) -> bool:
        return True


def number_groups(groups: Sequence[OneHot], node_count: int) -> dict[int, OneHot]:
    """Return `groups` by the nodes of their variables, which are the last of `node_count` nodes."""
    return dict(enumerate(groups, node_count - len(groups)))


def list_indicators(groups: Groups) -> dict[int, Mechanism]:
    """Return the family of each column in `groups`."""
    return {
        member: Indicator(node, level) for node, group in groups.items() for level, member in enumerate(group)
    }


def append_group_variables(table: Table, groups: Groups) -> Table:
    """Return `table` with the columns in `groups` ignored, and each group's variable appended."""
    if not groups:
        return table
    # `merged` puts a variable in its group's first column, and leaves the second one ignored.
    ignored = {group[0]: group[1] for group in groups.values()}
    positions = [ignored.get(position, position) for position in range(len(table.columns))]
    result = merged(table, [*groups.values()]).select([*positions, *ignored])
    columns = list(result.columns)
    for node, group in groups.items():
        name = " | ".join(str(table.columns[member].name) for member in group)
        columns[node] = replace(columns[node], name=name)
    return replace(result, columns=tuple(columns))


def contract_edges(edges: Adjacency, groups: Groups) -> Adjacency:
    """Return `edges` with those of each group's columns moved to its variable, and none within a group."""
    nodes = np.arange(len(edges))
    for node, group in groups.items():
        nodes[list(group)] = node
    result = np.zeros((len(edges) + len(groups),) * 2, bool)
    result[*nodes[np.argwhere(edges).T]] = True
    np.fill_diagonal(result, False)
    return result


def expand_edges(edges: Adjacency, groups: Groups) -> Adjacency:
    """Return the edges among the columns, where each column of a group has those of its variable."""
    nodes = np.arange(len(edges) - len(groups))
    for node, group in groups.items():
        nodes[list(group)] = node
    return edges[np.ix_(nodes, nodes)]


def check_acyclic(dag: Adjacency, columns: Sequence[Column], groups: Groups) -> None:
    """Raise ValueError if contracting `groups` has closed a cycle in `dag`."""
    if groups and not is_acyclic(parent_sets(dag)):
        names = "; ".join(str(columns[node].name) for node in groups)
        raise ValueError(
            f"the graph has a cycle through one-hot columns that encode one variable ({names}):"
            " give the edges of such columns the same directions"
        )


def infer_group_cells(cells: Cells, columns: Sequence[Column], groups: Groups) -> Cells:
    """Return `cells` with the variable of each group, in the rows where the group's columns determine it."""
    result = dict(cells)
    for node, group in groups.items():
        if not (given := {level: cells[member] for level, member in enumerate(group) if member in cells}):
            continue
        levels, members = list(given), torch.stack([*given.values()])
        is_possible = members.new_ones(len(columns[node].levels), members.shape[1], dtype=torch.bool)
        is_possible[levels] = members != 0
        is_on, index = (members == 1).max(0)
        codes = members.new_tensor(levels)[index].where(is_on, is_possible.max(0)[1])
        is_determined = is_on | (is_possible.sum(0) <= 1)
        if is_determined.any():
            result[node] = codes.where(is_determined, MISSING)
    return result


def intervene_on_group(family: Mechanism, column: Column, group: OneHot, settings: Cells) -> Mechanism:
    """Return the family of a group's variable when `settings` hold some of its columns at 0 or 1.

    If several levels remain, they keep their relative probabilities given the parents.
    """
    values = {level: settings[member] for level, member in enumerate(group) if member in settings}
    levels = torch.arange(len(column.levels), device=next(iter(values.values())).device)
    is_allowed = torch.stack([(levels == level) == value for level, value in values.items()]).all(0)
    if is_allowed.sum() > 1:
        previous = levels == family.value if isinstance(family, Fixed) else family.is_allowed
        is_allowed = is_allowed if previous is None else is_allowed & previous  # type: ignore[operator]
    if not is_allowed.any():
        raise ValueError(f"the one-hot columns {column.name} cannot have these values together: set one to 1")
    if is_allowed.sum() == 1:
        return Fixed(levels[is_allowed][0])
    restricted = copy_sharing_parameters(family)
    assert isinstance(restricted, Categorical)
    restricted.is_allowed = is_allowed
    return restricted
