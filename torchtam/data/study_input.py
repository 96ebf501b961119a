"""Reading `weights=` and `intervened=`."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.data.block import ArrowColumn, Block, Part, common_length
from torchtam.data.group_labels import index_groups
from torchtam.data.inputs import as_block, to_parts
from torchtam.data.kinds import levels_of
from torchtam.data.study import Study, in_rows_of_evidence
from torchtam.data.table import Kind, Name
from torchtam.ranks import gather

_SEPARATORS = re.compile(r"\s*[,;+|]\s*")
_MAX_CLUSTER_COLUMNS = 3
"""A longer list in `clusters` is a label for each row."""


class Studied(NamedTuple):
    parts: list[Part]
    """Without the rows that weigh nothing."""
    study: Study
    experiments: list[int]
    """Of each column."""


def is_name(option: Any) -> bool:
    return isinstance(option, str | Integral) and not isinstance(option, bool)


def list_cluster_columns(clusters: Any) -> list[str]:
    """Return the names in `clusters`, which is a name, a list of names, a vector, False or None."""
    if is_name(clusters):
        return [str(clusters)]
    is_name_list = isinstance(clusters, list | tuple) and len(clusters) <= _MAX_CLUSTER_COLUMNS
    return list(map(str, clusters)) if is_name_list else []


def study_columns(intervened: Any, weights: Any) -> dict[str, str]:
    """The columns that describe the rows and are no variables, with what each holds."""
    roles = (intervened, "names what was set"), (weights, "weights")
    return {str(option): role for option, role in roles if is_name(option)}


def read_study(parts: list[Part], intervened: Any, weights: Any, clusters: Any = None) -> Studied:
    names = [name for part in parts for name in part.names]
    read = _named_targets if is_name(intervened) or _is_vector(intervened) else _marked_targets
    rows_of, worth = {} if intervened is None else read(intervened, parts, names), None
    declared = _read_clusters(clusters, parts)
    if weights is not None:
        found = _read_weights(weights, parts)
        if not (counts := found > 0).all():
            parts, found = [_rows(part, counts) for part in parts], found[counts]
            rows_of = {position: rows[counts] for position, rows in rows_of.items()}
            declared = [(name, _rows(block, counts)) for name, block in declared]  # type: ignore[misc]
        found = torch.cat(gather(found))
        if len(found) < min(sum(gather(len(counts))), 2):
            raise ValueError("weights are zero in every row" + " but one" * len(found))
        worth = in_rows_of_evidence(found) if found.min() < found.max() else None
    if intervened is not None:
        rows_of = _of_all_ranks(rows_of, common_length(parts))

    experiments, numbers, masks = [0] * len(names), dict[bytes, int](), dict[int, Tensor]()
    for position, rows in rows_of.items():
        if rows.any():
            experiments[position] = numbers.setdefault(np.packbits(rows.numpy()).tobytes(), len(numbers) + 1)
            masks[experiments[position]] = rows
    was_set = torch.stack([torch.zeros_like(masks[1]), *masks.values()]) if masks else None
    groupings = (index_groups(block, name)._replace(is_declared=True) for name, block in declared)
    return Studied(parts, Study(worth, was_set, tuple(groupings)), experiments)


def _read_clusters(clusters: Any, parts: Sequence[Part]) -> list[tuple[Name | None, Block]]:
    """Return the name and the labels of each column in `clusters`. A vector has no name."""
    if clusters is None or clusters is False:
        return []
    if not (is_name(clusters) or _is_vector(clusters)):
        raise ValueError(f"clusters must be a column, a list of columns, a vector or False, not {clusters!r}")
    if not (names := list_cluster_columns(clusters)):
        return [(None, _one_column(clusters, "clusters", parts, None))] if len(clusters) else []
    by_text = {str(name): name for part in parts for name in part.names}
    return [(by_text.get(name), _one_column(name, "clusters", parts, None)) for name in names]


def _of_all_ranks(rows_of: dict[int, Tensor], n_rows: int) -> dict[int, Tensor]:
    shards = gather((rows_of, torch.zeros(n_rows, dtype=torch.bool, device="cpu")))
    positions = sorted({position for own, _ in shards for position in own})
    return {
        position: torch.cat([own.get(position, never) for own, never in shards]) for position in positions
    }


def _read_weights(weights: Any, parts: Sequence[Part]) -> Tensor:
    block = _one_column(weights, "weights", parts, "continuous")
    found = _on_host(block)
    if block.labels is not None or block.origin == "dates":
        raise ValueError(f"weights must be numbers, not {block.origin}")
    for faulty, fault in ((found.isnan(), "missing"), (found.isinf(), "infinite"), (found < 0, "negative")):
        if faulty.any():
            raise ValueError(
                f"weights are {fault} in {int(faulty.sum()):,} of {len(found):,} rows, first in row"
                f" {int(faulty.nonzero()[0]) + 1:,}; to leave a row out, give it the weight 0"
            )
    return found


def _named_targets(intervened: Any, parts: Sequence[Part], names: list[Name]) -> dict[int, Tensor]:
    """The rows in which each column was set, from a label for each row."""
    block = _one_column(intervened, "intervened", parts, "categorical")
    if block.origin == "booleans":
        raise ValueError("intervened must name a column in each row, or be a mask [rows, columns]")
    cells, position = _on_host(block), {str(name): index for index, name in enumerate(names)}
    distinct, rows_of = cells[~cells.isnan()].unique().tolist(), dict[int, Tensor]()
    for cell, label in zip(distinct, levels_of(block, distinct, whole=False), strict=True):
        text = f"{label:.15g}" if isinstance(label, float) else str(label).strip()
        for target in [text] if text in position else filter(None, _SEPARATORS.split(text)):
            if target not in position:
                raise ValueError(
                    f"intervened names {target[:60]!r}, which is not a column;"
                    " leave the cell blank where nothing was set"
                )
            rows_of[position[target]] = (cells == cell) | rows_of.get(position[target], False)
    return rows_of


def _marked_targets(intervened: Any, parts: Sequence[Part], names: list[Name]) -> dict[int, Tensor]:
    """Likewise from a mask: with a column for each of the data's, or with the names of some."""
    marks = [as_block(part, None) for part in _parts_of(intervened, "intervened")]
    marked = [name for mark in marks for name in mark.names]
    position = {str(name): index for index, name in enumerate(names)}
    found, expected = [common_length(marks), len(marked)], [common_length(parts), len(names)]
    is_named = marked != list(range(len(marked)))
    if found[0] != expected[0] or not (is_named or found == expected):
        raise ValueError(f"intervened must have the data's shape, {expected}, not {found}")
    if is_named and (unknown := [name for name in marked if str(name) not in position]):
        raise ValueError(f"intervened names {unknown[0]!r}, which is not a column")
    rows_of = {}
    for mark in marks:
        for index, name in enumerate(mark.names):
            cells = _on_host(mark, index)
            if mark.labels is not None or not ((cells == 0) | (cells == 1)).all():
                raise ValueError(
                    f"intervened must hold only True and False, but its column {name!r} does not"
                )
            if cells.any():
                rows_of[position[str(name)] if is_named else int(name)] = cells == 1
    return rows_of


def _is_vector(option: Any) -> bool:
    if isinstance(option, list | tuple):
        return all(np.ndim(cell) == 0 for cell in option[:1])
    return len(getattr(option, "shape", ())) == 1


def _one_column(option: Any, keyword: str, parts: Sequence[Part], kind: Kind | None) -> Block:
    """The column of this name, or this vector as a column."""
    if is_name(option):
        for part in parts:
            if str(option) in (names := list(map(str, part.names))):
                block = as_block(part, kind)
                return block._replace(cells=block.cells[:, names.index(str(option)), None])
        raise ValueError(f"{keyword} names {option!r}, which is not a column")
    (part, *others), n_rows = _parts_of({keyword: option}, keyword), common_length(parts)
    if others or len(part.names) > 1 or len(part.cells) != n_rows:
        raise ValueError(
            f"{keyword} needs one entry for each of {n_rows:,} rows, not {list(np.shape(option))}"
        )
    return as_block(part, kind)


def _parts_of(table: Any, keyword: str) -> list[Part]:
    try:
        return to_parts(table)
    except ValueError as error:
        raise ValueError(f"cannot read {keyword}: {error}") from None


def _on_host(block: Block, index: int = 0) -> Tensor:
    cells = block.cells[:, index]
    cells = cells.detach().cpu() if isinstance(cells, Tensor) else torch.from_numpy(cells.astype(float))
    return cells.double()


def _rows(part: Part, is_kept: Tensor) -> Part:
    if isinstance(part, ArrowColumn):
        return part._replace(cells=part.cells.filter(is_kept.numpy()))
    return part._replace(cells=part.cells[is_kept if isinstance(part.cells, Tensor) else is_kept.numpy()])
