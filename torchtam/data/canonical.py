"""An arrangement of a table that its cells alone decide, so that what is drawn at random from it does not
follow the order of the rows or columns, the names of unordered levels, or the units.

Levels and rows are told apart by hashes of each other in turn (colour refinement: Weisfeiler and Leman 1968).
"""

from dataclasses import replace

import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.data.table import Table

_ROUNDS = 3
_STEPS = 2**24 * 0.6180339887498949
"""Across a measured column's range. Round numbers then never lie where rounding errors would count."""


def canonical(table: Table) -> tuple[Table, list[int]]:
    """The table without its ignored columns, and the position that each of the others had."""
    row_hash = table.codes.new_zeros(table.n_rows, dtype=torch.int64)
    (weights, was_set, _), measured = table.study, []
    marks = [was_set[number] if was_set is not None else 0 for number in table.experiments]
    for column, mark in zip(table.values, marks[len(table.codes) :], strict=True):
        check_time()
        filled = column.double().nan_to_num(nan=torch.inf)
        low, high = filled.min(), filled.nan_to_num(posinf=-torch.inf).max()
        cells = mix(((filled - low) / (high - low) * _STEPS).nan_to_num(-1, -1).long())
        measured.append(cells.sum())
        row_hash += mix(cells + measured[-1] + mark)

    of_measured, codes = row_hash, list(table.codes)
    row_hash = torch.ones_like(row_hash)
    colours: list[Tensor] = []
    for _ in range(_ROUNDS if codes else 0):
        colours = [
            _colours(column, row_hash, n_levels, ordered)
            for column, n_levels, ordered in zip(codes, table.n_levels, table.is_ordered, strict=True)
        ]
        row_hash = of_measured.clone()
        for column, colour, mark in zip(codes, colours, marks, strict=False):
            check_time()
            row_hash += mix(colour + colour.sum()).take(column.long())
            row_hash += colour.sum() * mark
        row_hash = mix(row_hash)
        if len(torch.cat([colour + colour.sum() for colour in colours]).unique()) == sum(map(len, colours)):
            break
    row_hash = row_hash if codes else of_measured
    by_weight = torch.arange(table.n_rows, device=table.device) if weights is None else weights.argsort()
    rows = by_weight[row_hash[by_weight].argsort(stable=True)]

    columns, renumbered = list(table.columns), torch.empty_like(table.codes)
    for position, column, colour, out in zip(table.variables, codes, colours, renumbered, strict=False):
        check_time()
        old = columns[position]
        order = torch.arange(len(old.levels), device=table.device) if old.ordered else colour[:-1].argsort()
        columns[position] = replace(old, levels=tuple(old.levels[level] for level in order.tolist()))
        out.copy_(torch.cat([order.argsort(), order.new_tensor([len(order)])]).take(column.take(rows).long()))
    hashes = torch.stack([*(colour.sum() for colour in colours), *measured]).tolist()
    keys = {
        p: (columns[p].kind, key, str(columns[p].name))
        for p, key in zip(table.variables, hashes, strict=True)
    }
    positions = sorted(keys, key=keys.__getitem__)
    arranged = Table(tuple(columns), renumbered, table.values[:, rows], table.study.of_rows(rows))
    return arranged.select(positions), positions


def _colours(codes: Tensor, row_hash: Tensor, n_levels: int, ordered: bool) -> Tensor:
    """A hash of the rows of each level, and last of those of the missing cells."""
    check_time()
    sums = row_hash.new_zeros(n_levels + 1).scatter_add_(0, codes.long(), row_hash)
    places = torch.arange(1, n_levels + 2, device=codes.device)
    return mix(mix(sums) + (places if ordered else places > n_levels))


def mix(words: Tensor) -> Tensor:
    """Multiplications that overflow, and shifts that bring their high bits down."""
    for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
        words = (words + 1).mul_(multiplier)
        words ^= words >> 29
    return words
