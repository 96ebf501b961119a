"""Sentinel values: numbers such as -999 that stand for a missing value in a continuous column."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from torchtam.clock import check_time
from torchtam.counting.moments import chunk_cells
from torchtam.data.sorting import sorted_rows
from torchtam.data.table import Table

_MOST_CODES = 4
"""At either end of a column, as in 996 to 999."""
_NINES = re.compile(r"-?9{2,}(\.9*0?)?")
_CODE = re.compile(r"-[1-9]\d*|([789])\1+\d?|9\d")
"""As in -1, 77, 888, 98 and 996."""
_REMOTE = 1000
"""Times the other values, as 32767 or 1e20 may be."""
_FEWEST_OTHERS = 10


def mask_sentinels(table: Table) -> Table:
    """Return `table` with its sentinel values missing. Columns that were declared continuous keep theirs."""
    columns, values, positions = list(table.columns), table.values, table.positions("continuous")
    for row in _find_suspect_rows(values):
        check_time()
        column = columns[positions[row]]
        if column.reason == "as requested":
            continue
        ordered = sorted_rows(values[row])[: table.n_rows - column.missing]
        codes = _codes(*ordered.unique_consecutive(return_counts=True))
        if column.experiment and table.study.was_set is not None:  # a dose may be spelled like a sentinel
            unset_values = values[row][~table.study.was_set[column.experiment]]
            codes = tuple(code for code in codes if code in unset_values)
        if codes:
            values = values.clone() if values is table.values else values
            is_code = torch.isin(values[row], values.new_tensor(codes))
            values[row].masked_fill_(is_code, torch.nan)
            columns[positions[row]] = replace(
                column,
                missing=column.missing + int(is_code.sum()),
                missing_codes=(*column.missing_codes, *codes),
            )
    return replace(table, columns=tuple(columns), values=values)


def find_recurring_extremes(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the minima and maxima [2, columns] of `values` [columns, rows], and whether each recurs."""
    if not values.numel():
        return values.new_empty(2, 0), values.new_empty(2, 0, dtype=torch.bool)
    extremes, counts = [], []
    for block in values.split(max(chunk_cells(values.device) // values.shape[1], 1)):
        check_time()
        extremes.append(
            torch.stack([block.nan_to_num(torch.inf).amin(1), block.nan_to_num(-torch.inf).amax(1)])
        )
        counts.append((block == extremes[-1][..., None]).count_nonzero(2))
    return torch.cat(extremes, 1), torch.cat(counts, 1) > 1


def _find_suspect_rows(values: Tensor) -> list[int]:
    """Return the rows of `values` whose minimum or maximum recurs or is all nines. Only those are sorted."""
    extremes, recurs = find_recurring_extremes(values)
    return [
        row
        for row, (ends, is_recurring) in enumerate(
            zip(extremes.T.tolist(), recurs.any(0).tolist(), strict=True)
        )
        if is_recurring or any(_NINES.fullmatch(f"{end:g}") for end in ends)
    ]


def _codes(distinct: Tensor, counts: Tensor) -> tuple[float, ...]:
    """Values further from all the others than those are from each other, if they look like codes.

    A real jump would vary in size, and the doses of an experiment recur but are spelled otherwise.
    """
    most = min(_MOST_CODES, (len(distinct) - _FEWEST_OTHERS) // 2)
    if most < 1:
        return ()
    ends, repeats = (torch.cat([x[: most + 1], x[-most - 1 :]]).tolist() for x in (distinct, counts))
    remote = _REMOTE * max(abs(ends[most]), abs(ends[-most - 1]))
    is_code = [
        bool(
            _NINES.fullmatch(text := f"{value:g}")
            or (count > 1 and (_CODE.fullmatch(text) or abs(value) > remote))
        )
        for value, count in zip(ends, repeats, strict=True)
    ]
    if not (is_code[0] or is_code[-1]):
        return ()
    last, found = len(ends) - 1, tuple[float, ...]()
    for low, high in ((a, last - b) for a in range(most + 1) for b in range(most + 1)):
        outside = [*range(low), *range(high + 1, last + 1)]
        gaps = [ends[low] - ends[low - 1]] * (low > 0) + [ends[min(high + 1, last)] - ends[high]] * (
            high < last
        )
        if (
            len(outside) > len(found)
            and all(is_code[i] for i in outside)
            and min(gaps) > ends[high] - ends[low]
        ):
            found = tuple(ends[i] for i in outside)
    return found
