"""Probability tables from the rows in which a family is wholly observed and its node was not set."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from torchtam.data.study import tally
from torchtam.data.table import Table
from torchtam.network.families import Categorical
from torchtam.network.strata import Strata
from torchtam.network.terms import Cells

DENSE_CELLS = 2**14
"""A family with a larger table keeps rows for the observed parent configurations only."""


class OwnRows(NamedTuple):
    cells: Cells
    weights: Tensor | None


def counting_rows(table: Table, node: int, parents: Sequence[int]) -> Tensor:
    """Boolean [rows]. Nodes are the positions of the table's columns."""
    return table.study.rows_for(table.columns[node].experiment, table.select([node, *parents]).holes())


def own_sample(table: Table, node: int, parents: Sequence[int]) -> OwnRows:
    part = table.select(members := [node, *parents])
    rows = table.study.rows_for(table.columns[node].experiment, part.holes()).nonzero()[:, 0]
    columns = (*part.codes.index_select(1, rows).long(), *part.values.index_select(1, rows).double())
    cells = dict(zip((members[position] for position in part.variables), columns, strict=True))
    return OwnRows(cells, None if table.study.weights is None else table.study.weights[rows])


def tabulate(table: Table, node: int, parents: list[int], prior: float) -> Categorical:
    (cells, weights), n_levels = own_sample(table, node, parents), len(table.columns[node].levels)
    strata, target = strata_of(table, node, parents, cells), cells[node]
    rows = strata.rows(cells, len(target), target.device)
    counts = tally(rows * n_levels + target, strata.n_rows * n_levels, weights).view(-1, n_levels)
    return Categorical(strata, [], frequencies(counts, prior).log())


def strata_of(table: Table, node: int, parents: list[int], cells: Cells) -> Strata:
    *radices, n_levels = (len(table.columns[member].levels) for member in (*parents, node))
    if not parents or math.prod(radices) * n_levels <= DENSE_CELLS:
        return Strata(parents, radices)
    return Strata.observed_in(torch.stack([cells[parent] for parent in parents]), parents, radices)


def frequencies(counts: Tensor, prior: float) -> Tensor:
    """Each stratum has `prior` further rows, which follow the node's overall frequencies."""
    totals = counts.sum(0) + prior / counts.shape[1]
    overall = totals / totals.sum()
    sizes = counts.sum(1, keepdim=True)
    return torch.where(sizes > 0, (counts + prior * overall) / (sizes + prior), overall)
