"""Sums over whole contingency tables, empty cells included. Nothing here waits for the device."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Int64
from torchtam.counting.products_indicators import Indicators, Operand, ragged
from torchtam.counting.products_terms import DeviceTerms, Nesting, add_by, upload


class Lists(NamedTuple):
    """The levels of each query's candidates, laid end to end. One list may serve all queries."""

    basis: Operand
    column: Tensor
    """[lists, levels], where `Indicators.count` puts each level."""
    slot: Tensor
    """[lists, levels], the level's candidate. Padding goes to a spare slot, `n_slots`."""
    n_slots: int


def lay_out(indicators: Indicators, basis: Operand, slots: Int64) -> Lists:
    """`slots` [lists, candidates + 1] names variables. Those without indicators will sum to zero."""
    n_slots, sizes = slots.shape[1], indicators.n_levels[slots]
    owner, level = ragged(sizes.ravel())
    place = ragged(sizes.sum(1))
    column, slot = np.zeros((2, len(slots), sizes.sum(1).max()), np.int64)
    slot += n_slots
    column[place] = basis.column[indicators.first[slots.ravel()[owner]] + level]
    slot[place] = owner % n_slots
    return Lists(basis, upload(column, indicators.device), upload(slot, indicators.device), n_slots)


def sum_dense(
    indicators: Indicators, terms: DeviceTerms, families: Int64, lists: Lists, has_missing: bool
) -> Tensor:
    """[fields of Sums, queries, slots, lanes]. A family is a target followed by its given variables."""
    n_queries, device = len(families), indicators.device
    radices = indicators.n_levels[families]
    query, cell = ragged(radices.prod(1))
    strides = radices.cumprod(1)[query] // radices[query]
    levels = cell[:, None] // strides % radices[query]
    opens_stratum = levels[:, 0] == 0  # the target's level is the fastest digit

    query_of_cell, stratum_of_cell = upload([query, opens_stratum.cumsum() - 1], device)
    nesting = Nesting(stratum_of_cell, upload(query[opens_stratum], device), upload(families[:, 0], device))
    column, slot = (index.expand(n_queries, -1) for index in (lists.column, lists.slot))

    counts = _count_cells(indicators, families[query], levels, strides, lists.basis)
    counts = counts.gather(1, column[query_of_cell])
    joined = _add_levels(terms.sum(counts, nesting), slot, lists.n_slots)
    if not has_missing:
        return joined[None]

    observed = _add_levels(counts, slot[query_of_cell], lists.n_slots)
    query_of_level, _ = ragged(radices[:, 0])
    first_level = radices[:, 0].cumsum() - radices[:, 0]
    by_target = add_by(upload(first_level[query] + levels[:, 0], device), observed, len(query_of_level))
    pooled = Nesting(
        upload(query_of_level, device), torch.arange(n_queries, device=device), nesting.target_of_table
    )
    return torch.stack([joined, terms.sum(observed, nesting), terms.sum(by_target, pooled)])


def _count_cells(
    indicators: Indicators, variables: Int64, levels: Int64, strides: Int64, basis: Operand
) -> Tensor:
    """[cells, columns of `basis`], for whole tables laid end to end. The arguments are [cells, members].

    A cell at a complete variable's last level is first counted without that variable, and the other levels
    are then taken off (Möbius inversion). Such shorter cells are common to many families.
    """
    n_multiplied = indicators.n_multiplied[variables]
    is_left_out = (levels == n_multiplied) | (variables < 0)
    counts = indicators.count(np.where(is_left_out, -1, indicators.first[variables] + levels), basis)
    is_taken_off = (levels < n_multiplied) & (n_multiplied < indicators.n_levels[variables])
    member, cell = np.nonzero(is_taken_off.T)
    last = cell + ((n_multiplied - levels) * strides)[cell, member]
    for cells, lasts in upload([cell, last], indicators.device).split(is_taken_off.sum(0).tolist(), 1):
        counts.index_add_(0, lasts, counts[cells], alpha=-1)
    return counts


def _add_levels(values: Tensor, slot: Tensor, n_slots: int) -> Tensor:
    """From [rows, levels, ...] to [rows, slots, ...]."""
    index = slot if values.ndim == 2 else slot[..., None].expand_as(values)
    totals = values.new_zeros((len(values), n_slots + 1, *values.shape[2:]))
    return totals.scatter_add_(1, index, values)[:, :-1]
