"""Whether a target rises or falls with each parent, while its other parents stay as they are."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.compiled import inner_kernel, kernel
from torchtam.counting.moments import chunk_cells
from torchtam.counting.tables import count_tables
from torchtam.data.holes import fill_at_random
from torchtam.data.ordinal import NO_AND_YES
from torchtam.data.table import Column, Table
from torchtam.information.discrete import CountSource
from torchtam.information.source import NONE, Family, Indices, Source, family_rows
from torchtam.parallel import thread_map
from torchtam.ranks import share

Signs = dict[tuple[int, int], int]
"""By parent and target."""

_STRAY = 0.1
"""A relation still counts as monotone if it runs the other way by no more than this share."""
CHANCE = 3.0
"""Standard errors."""
_MOST_CELLS = 1 << 20


def orientation(column: Column) -> int:
    """1 if a column's codes rise with what they stand for, -1 if they fall, and 0 if that has no order."""
    if column.kind == "continuous" or column.ordered:
        return 1
    if len(column.levels) != 2:
        return 0
    levels = [level if isinstance(level, int | float) else str(level).lower() for level in column.levels]
    is_ordered = (
        not any(isinstance(level, str) for level in levels) or tuple(sorted(map(str, levels))) in NO_AND_YES
    )
    return 0 if not is_ordered else 1 if levels[0] < levels[1] else -1  # type: ignore[operator]


def trends(table: Table, source: Source, families: Sequence[Family]) -> Signs:
    """The signs, by the order of the codes. `source` is what the search read of this table."""
    if isinstance(source, CountSource):
        return _counted_trends(table, families)
    from torchtam.information.measured import MeasuredSource
    from torchtam.information.slopes import fitted_trends

    if not isinstance(source, MeasuredSource):
        source = MeasuredSource(fill_at_random(table), linear=False, unit_free=True)
    return fitted_trends(source, families)


def _counted_trends(table: Table, families: Sequence[Family]) -> Signs:
    """From each family's table of counts or, where that would be mostly empty, from those of its pairs."""
    n_levels, experiments, tables = table.n_levels, table.experiments, defaultdict(list)
    for target, parents in families:
        is_filled = math.prod(n_levels[member] for member in (target, *parents)) <= table.n_rows
        for group in [parents] if is_filled else [(parent,) for parent in parents]:
            if is_filled or n_levels[group[0]] * n_levels[target] <= _MOST_CELLS:
                tables[experiments[target]].append((target, group))
    levels, signs = np.array(n_levels, np.int32), Signs()
    for experiment, own in tables.items():
        members = family_rows(own)
        count = partial(_trends_of_part, table.codes, levels, table.study.counting(experiment), members)
        found = np.vstack(share(count, len(own), members)).tolist()
        for (target, parents), row in zip(own, found, strict=True):
            signs.update(((parent, target), sign) for parent, sign in zip(parents, row, strict=False))
    return signs


def _trends_of_part(
    codes: Tensor, n_levels: Indices, weights: Tensor | None, families: Indices, part: slice
) -> Indices:
    def of(some: Indices) -> Indices:
        return _read_tables(*count_tables(codes, n_levels, weights, some), n_levels, some)

    own = families[part]
    step = max(chunk_cells(codes.device) // codes.shape[1], 1)
    parts = [own[start : start + step] for start in range(0, len(own), step)]
    return np.vstack(list(map(of, parts)) if codes.is_cuda else thread_map(of, parts))


@kernel
def _read_tables(counts: Floats, ends: np.ndarray, n_levels: Indices, families: Indices) -> Indices:
    signs, start = np.zeros(families.shape, np.int32), 0
    for index, end in enumerate(ends):
        _read_trends(counts[start:end], n_levels, families[index], signs[index])
        start = end
    return signs


@inner_kernel
def _read_trends(counts: Floats, n_levels: Indices, members: Indices, signs: Indices) -> None:
    """Each step of a parent, within a stratum of the others, moves the target's mean level."""
    width = n_levels[members[0]]
    sizes, means = np.zeros(len(counts) // width), np.zeros(len(counts) // width)
    spread = total = 1e-9
    for stratum in range(len(sizes)):
        for level in range(width):
            sizes[stratum] += counts[stratum * width + level]
            means[stratum] += level * counts[stratum * width + level]
        means[stratum] /= max(sizes[stratum], 1e-9)
        total += sizes[stratum]
        for level in range(width):
            spread += counts[stratum * width + level] * (level - means[stratum]) ** 2
    stride = 1
    for place in range(len(members) - 1):
        radix = n_levels[members[place + 1]] if members[place + 1] != NONE else 1
        trend = rises = falls = 0.0
        for low in range(len(sizes)):
            if low // stride % radix < radix - 1 and sizes[low] and sizes[low + stride]:
                rows = 1 / (1 / sizes[low] + 1 / sizes[low + stride])
                step = means[low + stride] - means[low]
                trend += rows * step
                # The variance is that within strata, or that of a step in few rows if greater.
                if rows * step**2 > CHANCE**2 * max(spread / total, 1 / rows):
                    rises, falls = rises + rows * max(step, 0), falls + rows * max(-step, 0)
        signs[place] = 0 if min(rises, falls) > _STRAY * max(rises, falls) else (trend > 0) - (trend < 0)
        stride *= radix
