"""Selection between the nominal and the ordinal or continuous reading of integer columns.

Both readings are fitted, and their penalized likelihoods are compared (see `type_evidence`). The comparison
is made for each column, and for the table as a whole, because one ordinal or continuous column makes the
search score every family by regression instead of by contingency tables.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from torchtam.arrays import Floats
from torchtam.data.kinds import HIGHEST_CODE, MIN_REPEATS, UNDECIDED
from torchtam.data.table import Table
from torchtam.information.source import Indices
from torchtam.preprocessing.type_evidence import TypeEvidence

_MANY_INTEGERS = "whole numbers with many values"
_MAX_ORDINAL_LEVELS = HIGHEST_CODE + 1
_MAX_NOMINAL_RANGE, _MAX_MEDIAN_LEVELS = 2000, 64
"""Past either, contingency tables are too sparse and too slow, and a table is scored by regression."""
_MAX_INFLUENCE = 3.0
"""Nats at which one column's evidence about the others is clipped, so that a recoded column cannot decide."""
_MAX_OVERRIDE_INFLUENCE = 20.0
"""The same, where continuous columns would become nominal, which needs stronger evidence."""
_MIN_SUPPORT = 2.5
"""Columns' worth of evidence that overrides a default. Three labels look ordered one time in three."""
_MIN_SUPPORT_FRACTION = 0.25
"""With fewer ordinal columns, contingency tables are as accurate as regression, and faster."""


def select_numeric_types(table: Table) -> Table:
    """Return `table` with each integer column of undeclared type nominal, ordinal or continuous."""
    candidates = _find_candidates(table)
    if len(table.values) or any(table.is_ordered) or _has_many_levels(table, candidates).any():
        selected = _select_column_types(table, TypeEvidence(table, candidates)) if len(candidates) else table
        return _revert_to_nominal(table, selected)

    required_support = _MIN_SUPPORT_FRACTION * len(table.codes)
    if len(candidates) <= required_support:
        return table
    evidence = TypeEvidence(table, candidates)
    advantages = evidence.compare_families(candidates)
    support = np.where(advantages == 0, _MIN_SUPPORT_FRACTION, _clip_influence(advantages))
    return (
        _select_column_types(table, evidence)
        if support.mean() * len(candidates) > required_support
        else table
    )


def _select_column_types(table: Table, evidence: TypeEvidence) -> Table:
    """Return `table` with each candidate recast whose ordinal reading fits its neighbors."""
    candidates, advantages = evidence.candidates, evidence.compare_pairs()
    support, is_many = _clip_influence(advantages).sum(), _has_many_levels(table, candidates)
    # A column that depends on no other has no evidence, and is ordinal unless the others are nominal.
    is_ordinal = (advantages > 0) | ((advantages == 0) & (is_many | (support > -_MIN_SUPPORT)))
    is_ordinal &= (np.take(table.n_levels, candidates) > 3) | (support > _MIN_SUPPORT)
    # Normal scores of levels with one or two rows each correlate by chance whenever those rows coincide.
    for index in np.flatnonzero(is_ordinal & ~is_many & (advantages == 0)).tolist():
        counts = table.codes[candidates[index]].bincount()
        is_ordinal[index] = bool(counts[counts > 0].median() >= MIN_REPEATS)
    ordinal, continuous = ({*candidates[is_ordinal & mask].tolist()} for mask in (~is_many, is_many))
    return recast(table, ordinal, continuous)


def _revert_to_nominal(table: Table, selected: Table) -> Table:
    """Return `selected`, or `table` with all columns nominal if regression fits its numeric columns worse."""
    is_numeric = np.array([column.ordered or column.kind == "continuous" for column in selected.columns])
    if is_numeric.sum() < _MIN_SUPPORT or (nominal := _encode_as_nominal(table)) is None:
        return selected
    if np.median(nominal.n_levels) > _MAX_MEDIAN_LEVELS:
        return selected
    rows = np.flatnonzero(is_numeric[nominal.variables]).astype(np.int32)
    advantages = TypeEvidence(nominal, _find_candidates(nominal)).compare_families(rows)
    support = -_clip_influence(advantages, _MAX_OVERRIDE_INFLUENCE).mean()
    return nominal if support > max(_MIN_SUPPORT_FRACTION, _MIN_SUPPORT / len(rows)) else selected


def _clip_influence(advantages: Floats, max_nats: float = _MAX_INFLUENCE) -> Floats:
    return np.clip(advantages / max_nats, -1, 1)


def _has_many_levels(table: Table, rows: Indices) -> np.ndarray:
    return np.take(table.n_levels, rows) > _MAX_ORDINAL_LEVELS


def _find_candidates(table: Table) -> Indices:
    """Return the rows of `table.codes` that have more than two numeric levels and no declared type."""
    columns = [table.columns[position] for position in table.positions("categorical")]
    is_candidate = [column.reason in UNDECIDED and len(column.levels) > 2 for column in columns]
    return np.flatnonzero(is_candidate).astype(np.int32)


def _encode_as_nominal(table: Table) -> Table | None:
    """Return `table` with every column nominal, or None if some column's type or range rules that out."""
    positions = table.positions("continuous")
    if any(table.is_ordered) or any(table.columns[p].reason != _MANY_INTEGERS for p in positions):
        return None
    if max(np.take(table.n_levels, _find_candidates(table)), default=0) > _MAX_NOMINAL_RANGE:
        return None
    if not positions:
        return table
    columns, codes = list(table.columns), dict(zip(table.positions("categorical"), table.codes, strict=True))
    for position, values in zip(positions, table.values, strict=True):
        low, high = values.nan_to_num(math.inf).min().item(), values.nan_to_num(-math.inf).max().item()
        if not 0 <= high - low < _MAX_NOMINAL_RANGE:
            return None
        offsets = (values - low).nan_to_num(high - low + 1).long()
        is_level = offsets.bincount(minlength=int(high - low) + 2) > 0
        is_level[-1] = True  # the code of a missing value
        levels = tuple((is_level[:-1].nonzero()[:, 0] + int(low)).tolist())
        codes[position] = (is_level.cumsum(0) - 1)[offsets].int()
        columns[position] = replace(columns[position], kind="categorical", reason="codes", levels=levels)
    dtype = torch.uint8 if max(len(column.levels) for column in columns) < 256 else torch.int32
    stacked = torch.stack([codes[position].to(dtype) for position in sorted(codes)])
    return Table(tuple(columns), stacked, table.values[:0], table.study)


def recast(table: Table, ordinal: set[int], continuous: set[int]) -> Table:
    """Return `table` with the rows `ordinal` of its codes ordered, and the rows `continuous` as values."""
    columns, positions = list(table.columns), table.positions("categorical")
    values = dict(zip(table.positions("continuous"), table.values, strict=True))
    for row in ordinal:
        columns[positions[row]] = replace(columns[positions[row]], ordered=True, reason="amounts")
    if not continuous:
        return replace(table, columns=tuple(columns))
    for row in continuous:
        old = columns[positions[row]]
        columns[positions[row]] = replace(old, kind="continuous", reason=_MANY_INTEGERS, levels=())
        numbers = torch.tensor([*old.levels, math.nan], dtype=torch.float64, device=table.device)
        values[positions[row]] = numbers[table.codes[row].long()]
    codes = table.codes[[row for row in range(len(positions)) if row not in continuous]]
    return Table(
        tuple(columns), codes, torch.stack([values[p].double() for p in sorted(values)]), table.study
    )
