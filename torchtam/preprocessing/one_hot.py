"""Columns of 0 and 1 that together encode one variable, as `pandas.get_dummies` makes them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from torchtam.data.canonical import mix
from torchtam.data.table import Column, Table

OneHot = tuple[int, ...]
"""The positions of a variable's indicators."""

_STEM = re.compile(r"(.*?[^\W_])[_.=:\[ ]")
_FLAG_STEMS = ("is", "has", "had", "was", "flag")
"""is_male and is_pregnant exclude each other, but are two variables."""
_GLANCE = 512
_CELLS_AT_ONCE = 1 << 18
_HASH_RANGE = 1 << 20
_TELLING_OVERLAP = 7
"""Independent columns that should share this many rows share none once in a thousand tables."""


def find_groups(table: Table) -> list[OneHot]:
    """No row is in two columns of a group. Its columns are all that share a stem, such as `zone_`, or they
    are neighbours that cover every row.
    """
    rows = {
        position: row
        for row, position in enumerate(table.positions("categorical"))
        if table.columns[position].levels == (0, 1) and not table.columns[position].experiment
    }
    if len(rows) < 2:
        return []
    codes = table.codes
    glance = codes[:, :: max(table.n_rows // _GLANCE, 1)].cpu()
    candidates = _by_stem(table.columns, rows)
    if _covering_runs(glance, rows):
        candidates += _covering_runs(codes, rows)
    groups, taken = [], set[int]()
    for group in sorted(candidates, key=len, reverse=True):
        members = [rows[position] for position in group]
        if taken.isdisjoint(group) and _is_exclusive(glance[members]) and _is_group(table, codes[members]):
            groups.append(group)
            taken.update(group)
    return sorted(groups)


def merged(table: Table, groups: Sequence[OneHot]) -> Table:
    """Each group's variable stands in its first column, and the others are ignored."""
    columns, codes = list(table.columns), dict(zip(table.positions("categorical"), table.codes, strict=True))
    for group in groups:
        variable, n_levels = _variable(torch.stack([codes.pop(position) for position in group]))
        for position in group:
            columns[position] = Column(columns[position].name, "ignored", "indicator")
        first, missing = group[0], int((variable == n_levels).sum())
        columns[first] = Column(
            columns[first].name, "categorical", "categories", (*range(n_levels),), missing
        )
        codes[first] = variable.to(table.codes.dtype if n_levels < 256 else torch.int32)
    return replace(table, columns=tuple(columns), codes=torch.stack([codes[p] for p in sorted(codes)]))


def _by_stem(columns: Sequence[Column], rows: dict[int, int]) -> list[OneHot]:
    """A name such as home_zone_north has two stems."""
    sharing = defaultdict(list)
    for position, column in enumerate(columns):
        name = str(column.name)
        for end in (match.end() for match in _STEM.finditer(name)) if column.kind != "ignored" else ():
            sharing[name[:end]].append(position)
    return [
        tuple(group)
        for stem, group in sharing.items()
        if rows.keys() >= set(group) and len(group) > 1 and stem[:-1].lower() not in _FLAG_STEMS
    ]


def _covering_runs(codes: Tensor, rows: dict[int, int]) -> list[OneHot]:
    """Three or more neighbours whose rows' hashes sum to those of all rows."""
    hashes = mix(torch.arange(codes.shape[1], device=codes.device)) % _HASH_RANGE + 1
    parts, whole = codes.split(max(_CELLS_AT_ONCE // len(hashes), 1)), hashes.sum().item()
    ones = torch.cat([hashes.where(part == 1, 0).sum(1) for part in parts]).tolist()
    totals, positions = list(accumulate((ones[row] for row in rows.values()), initial=0)), tuple(rows)
    place = {total: index for index, total in enumerate(totals)}
    runs = (positions[start : place.get(total + whole, 0)] for start, total in enumerate(totals))
    return [run for run in runs if len(run) > 2]


def _is_exclusive(members: Tensor) -> bool:
    return bool((members == 1).sum(0).max() <= 1)


def _is_group(table: Table, members: Tensor) -> bool:
    """Two columns that cover every row are copies, and indicators beside their source are derived from it.
    The search knows both.
    """
    ones = (members == 1).sum(1).double()
    expected_overlap = float(ones.sum() ** 2 - ones.square().sum()) / (2 * table.n_rows)
    if expected_overlap < _TELLING_OVERLAP or not _is_exclusive(members):
        return False
    variable, n_levels = _variable(members)
    return n_levels > 2 and not any(
        _determines(codes, variable, n_levels)
        for codes, own_levels in zip(table.codes, table.n_levels, strict=True)
        if own_levels >= len(members) and own_levels > 2
    )


def _determines(codes: Tensor, variable: Tensor, n_levels: int) -> bool:
    return all(
        len((codes[:n].long() * (n_levels + 1) + variable[:n]).unique()) == len(codes[:n].unique())
        for n in (_GLANCE, len(codes))
    )


def _variable(members: Tensor) -> tuple[Tensor, int]:
    """Its codes and its number of levels. Rows of zeros are a level too: the one that was dropped."""
    is_on, level = (members == 1).max(0)
    is_missing = ~is_on & (members == 2).any(0)
    n_levels = len(members) + bool((~is_on & ~is_missing).any())
    return level.where(is_on, len(members)).masked_fill(is_missing, n_levels), n_levels
