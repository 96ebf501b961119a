"""Encoding new rows with the column types and levels of a fitted schema.

In a tensor, a categorical column holds its levels if they are all numbers, and otherwise their positions.
So a network reads and writes tensors like the one it was learned from.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.data.block import Block, Part, common_length, plain_tensor, select_column
from torchtam.data.group_labels import GROUPING_REASONS, index_groups
from torchtam.data.inputs import as_block, to_parts
from torchtam.data.kinds import levels_of
from torchtam.data.limits import check_names
from torchtam.data.missing import mask_missing_values, parse_missing_values
from torchtam.data.names import fold_case
from torchtam.data.ordinal import level_key
from torchtam.data.study_input import list_cluster_columns, read_study, study_columns
from torchtam.data.table import Column, Table

MISSING = -1
"""The code of a missing categorical cell. A missing continuous one is NaN."""


class GivenColumn(NamedTuple):
    """A column as the data have it: numbers, or codes into `levels` with len(levels) for a missing cell."""

    cells: Tensor
    levels: Sequence[Any] | None = None
    declared: Sequence[Any] = ()
    """The categories of the column's type, whether or not any row has them."""


def is_missing(cells: Tensor) -> Tensor:
    return cells.isnan() if cells.is_floating_point() else cells == MISSING


def has_numeric_levels(column: Column) -> bool:
    return all(isinstance(level, int | float) for level in column.levels)


def numbers(column: Column) -> Sequence[float]:
    """What stands for each level in a tensor."""
    return column.levels if has_numeric_levels(column) else range(len(column.levels))


def as_levels(column: Column, cells: Iterable[Any]) -> list[Any]:
    """Each cell as the level that it spells, if there is just one: a file's False is a BIF file's FALSE."""
    own = {level: level for level in column.levels}

    @cache
    def by_key(numeric: bool) -> dict[Any, Any]:
        keys = [fold_case(level_key(level, numeric)) for level in column.levels]
        counts = Counter(keys)
        return {key: level for key, level in zip(keys, column.levels, strict=True) if counts[key] == 1}

    def spelled(cell: Any) -> Any:
        numeric = isinstance(cell, Number | np.bool_) or has_numeric_levels(column)
        return by_key(numeric).get(fold_case(level_key(cell, numeric)), cell)

    return [own[cell] if cell in own else spelled(cell) for cell in cells]


def codes_of(column: Column, levels: Sequence[Any]) -> list[int]:
    codes, levels = {level: code for code, level in enumerate(column.levels)}, as_levels(column, levels)
    if unknown := [level for level in levels if level not in codes]:
        shown = ", ".join(map(repr, column.levels[:8])) + (", ..." if len(codes) > 8 else "")
        raise ValueError(f"column {column.name!r} has no level {unknown[0]!r}; its levels are {shown}")
    return [codes[level] for level in levels]


def parts_of(
    data: Any, columns: Sequence[Column], wanted: Container[str] = (), missing: Any = None
) -> list[Part]:
    """Columns that are neither modelled nor `wanted` may come back blank."""
    ignored = {str(c.name) for c in columns if c.kind == "ignored" and str(c.name) not in wanted}
    if isinstance(data, Tensor) and data.ndim == 2:  # `to_parts` would cut it off from its gradients
        cells = plain_tensor(data)
        block = Block(range(cells.shape[1]), cells if cells.is_cuda else cells.cpu(), "numbers")
        parts = [mask_missing_values(block, parse_missing_values(missing))]
    else:
        # Only a declaration settles a file's value labels: an inferred type may not have seen them.
        declared = {
            kind: {str(c.name) for c in columns if c.kind == kind and c.reason == "as requested"}
            for kind in ("continuous", "categorical")
        }
        parts = to_parts(data, ignored, missing=missing, **declared)
    check_names([name for part in parts for name in part.names])
    common_length(parts)
    return parts


def find(parts: Sequence[Part], columns: Sequence[Column]) -> dict[int, GivenColumn]:
    """The modelled columns, by name if the data have names and otherwise by position."""
    modelled = {node: column for node, column in enumerate(columns) if column.kind != "ignored"}
    places, unnamed = _places(parts, columns)
    if absent := [column.name for column in modelled.values() if str(column.name) not in places]:
        raise ValueError(f"the data has no column {absent[0]!r}")
    return {node: _read(*places[str(column.name)], column, unnamed) for node, column in modelled.items()}


def find_evidence(
    data: Any, columns: Sequence[Column], target: int, missing: Any = None
) -> tuple[dict[int, GivenColumn], int]:
    """Those of the modelled columns that the data have, other than the target, and the number of rows."""
    wanted = {str(c.name): node for node, c in enumerate(columns) if c.kind != "ignored" and node != target}
    parts = parts_of(data, columns, missing=missing)
    is_labelled = hasattr(data, "keys") and sum(len(part.names) for part in parts) < len(columns)
    places, unnamed = _places(parts, columns, is_labelled)
    # Beside an absent column, a further one may be its misspelling, which would silently be summed out.
    if wanted.keys() - places.keys() and (others := places.keys() - {str(c.name) for c in columns}):
        raise ValueError(f"the network has no column {min(others)!r}: correct its name, or leave it out")
    found = {
        node: _read(*places[name], columns[node], unnamed) for name, node in wanted.items() if name in places
    }
    return found, common_length(parts) if parts else len(data)


def with_levels_of(found: GivenColumn | None, column: Column) -> Column:
    """`column`, with any further levels that were found."""
    if found is None or found.levels is None:
        return column
    wider = replace(column, levels=tuple(dict.fromkeys([*column.levels, *found.levels])))
    if wider == column or not column.ordered:
        return wider
    if has_numeric_levels(wider) and list(column.levels) == sorted(column.levels):
        return replace(wider, levels=tuple(sorted(wider.levels)))
    raise ValueError(f"ordinal column {column.name!r} has no place for the level {wider.levels[-1]!r}")


def with_declared_levels(found: GivenColumn | None, column: Column) -> Column:
    """`column`, with the categories of its type that no row has, if a scale's order gives them a place."""
    if found is None or not found.declared:
        return column
    levels = tuple(dict.fromkeys([*column.levels, *found.declared]))
    if not column.ordered:
        return replace(column, levels=levels)
    own = set(column.levels)
    if tuple(level for level in found.declared if level in own) == column.levels:
        return replace(column, levels=tuple(found.declared))
    return column


def apply_schema(
    data: Any,
    stated: Sequence[Column],
    design: Mapping[str, Any],
    optional: Container[str] = (),
    *,
    missing: Any = None,
    declared: bool = False,
) -> Table:
    """Encode `data` with the `stated` columns, on the device of the first one.

    `design` holds the keywords `intervened`, `weights` and `clusters`. Those in `optional` apply only if
    `data` has the columns that they name. `declared` adds the categories that no row has.
    """
    candidates = [column.name for column in stated if column.reason in GROUPING_REASONS]
    roles = study_columns(design["intervened"], design["weights"])
    parts = parts_of(
        data, stated, {*roles, *list_cluster_columns(design["clusters"]), *map(str, candidates)}, missing
    )
    names = [str(name) for part in parts for name in part.names]
    design = {
        key: None if key in optional and not {*list_cluster_columns(value)} <= {*names} else value
        for key, value in design.items()
    }
    parts, study, numbers = read_study(parts, **design)
    if design["clusters"] is None:
        groupings = (
            index_groups(select_column(as_block(part, None), name), name)
            for part in parts
            for name in part.names
            if name in candidates
        )
        study = study._replace(groupings=tuple(groupings))
    found, is_unnamed = find(parts, stated), names == list(map(str, range(len(names))))
    if declared:
        stated = [with_declared_levels(found.get(node), column) for node, column in enumerate(stated)]
    number_of = dict(zip([str(c.name) for c in stated] if is_unnamed else names, numbers, strict=False))
    columns = [
        replace(with_levels_of(found.get(node), column), experiment=number_of.get(str(column.name), 0))
        for node, column in enumerate(stated)
    ]
    like = next((part.cells for part in found.values()), torch.empty(common_length(parts), device="cpu"))
    cells = {node: recode(part, columns[node], like.device).detach() for node, part in found.items()}
    codes = [
        x.where(x != MISSING, len(columns[node].levels)).int()
        for node, x in cells.items()
        if not x.is_floating_point()
    ]
    values = [x for x in cells.values() if x.is_floating_point()]
    columns = [
        replace(c, missing=int(is_missing(cells[node]).sum())) if node in cells else c
        for node, c in enumerate(columns)
    ]
    empty = like.new_empty(0, len(like))
    return Table(
        tuple(columns),
        torch.stack(codes) if codes else empty.int(),
        torch.stack(values) if values else empty.double(),
        study.to(like.device),
    )


def recode(found: GivenColumn, column: Column, device: torch.device) -> Tensor:
    if found.levels is None:
        return found.cells.to(device)
    return torch.tensor([*codes_of(column, found.levels), MISSING], device=device)[found.cells.to(device)]


def _places(
    parts: Sequence[Part], columns: Sequence[Column], is_labelled: bool = False
) -> tuple[dict[str, tuple[Part, int]], bool]:
    """Where each name is, and whether the data have no names, so that they take those of the `columns`."""
    names = [name for part in parts for name in part.names]
    places = {str(name): (part, i) for part in parts for i, name in enumerate(part.names)}
    if is_labelled or names != list(range(len(names))):
        return places, False
    if len(names) != len(columns):
        raise ValueError(f"expected the shape [rows, {len(columns)}], but found {len(names)} columns")
    return dict(zip((str(column.name) for column in columns), places.values(), strict=True)), True


def _read(part: Part, index: int, column: Column, unnamed: bool) -> GivenColumn:
    block = as_block(part, column.kind)
    raw = block.cells[:, index]
    cells = raw if isinstance(raw, Tensor) else torch.from_numpy(raw.copy())
    if cells.isinf().any():
        raise ValueError(f"column {column.name!r} holds an infinite value")
    if column.kind == "continuous":
        if block.labels is not None and not cells.isnan().all():
            raise ValueError(f"column {column.name!r} is continuous, but here it holds {block.origin}")
        is_code = torch.isin(cells.detach(), cells.new_tensor(column.missing_codes))
        return GivenColumn(cells.double().masked_fill(is_code, torch.nan))
    # As an infinity, a missing cell gets the last code. Each NaN would count as a value of its own.
    present, codes = cells.detach().nan_to_num(torch.inf).unique(return_inverse=True)
    values = [int(value) if value % 1 == 0 else value for value in present[present.isfinite()].tolist()]
    if unnamed and block.labels is None and not has_numeric_levels(column):
        if strays := [value for value in values if value not in numbers(column)]:
            raise ValueError(
                f"column {column.name!r} holds {strays[0]}, but a tensor gives its levels by position, "
                f"0 to {len(column.levels) - 1}"
            )
        return GivenColumn(codes, [column.levels[value] for value in values])
    levels = levels_of(block, values, whole=False)
    if cells.dtype == torch.float32 and has_numeric_levels(column):  # it rounds a level such as 0.1
        rounded = {float(np.float32(level)): level for level in column.levels}
        levels = tuple(rounded.get(level, level) for level in levels)
    return GivenColumn(codes, as_levels(column, levels), as_levels(column, block.declared))
