"""Encoding each rank's rows as they would be encoded in the whole table.

No rule for a column's kind looks at the order of the rows. So the ranks tell each other which values they
hold, decide alike, and encode their own rows.
"""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import torch

from torchtam.data.batches import concatenate_arrow, single_columns
from torchtam.data.block import ArrowColumn, Block, Encoded, Entries, Origin, Part, blank_block, common_length
from torchtam.data.device import encode_block
from torchtam.data.inputs import as_block
from torchtam.data.kinds import FEW_VALUES, Overrides, Profile, decide, levels_of, rarely_repeats
from torchtam.data.table import Column, Kind
from torchtam.ranks import gather, own_rank


class _Sketch(NamedTuple):
    """What one rank tells the others about a column."""

    profile: Profile
    origin: Origin
    missing: int
    distinct: np.ndarray
    """Sorted. Empty for measurements with many values."""


def check_shards(parts: list[Part]) -> tuple[list[Part], int]:
    """The parts, which a rank without rows takes from the others, and the number of rows in all."""
    shapes = gather((common_length(parts), [name for part in parts for name in part.names]))
    filled = [(rank, names) for rank, (n_rows, names) in enumerate(shapes) if n_rows]
    for rank, names in filled:
        if names != filled[0][1]:
            raise ValueError(f"rank {rank} does not have the columns of rank {filled[0][0]}, in their order")
    if filled and not common_length(parts):
        parts = [blank_block(name, 0) for name in filled[0][1]]
    return parts, sum(n_rows for n_rows, _ in shapes)


def encode_shard(parts: list[Part], overrides: Overrides) -> Iterator[tuple[Encoded, Block]]:
    """Each column, as all ranks' rows make it, with this rank's row and the block that it came from."""
    own = [piece for block in _blocks(parts, overrides) for piece in _pieces(block, overrides)]
    everyone = gather([sketch for sketch, _, _ in own])
    for (sketch, row, block), *sketches in zip(own, *everyone, strict=True):
        profile, origin, distinct = _pooled(sketches)
        kind, reason = decide(profile, origin, overrides.get(str(profile.name)))
        levels: tuple[Any, ...] = ()
        if kind == "categorical":
            levels = levels_of(block._replace(origin=origin), distinct.tolist(), profile.whole)
            if not np.array_equal(sketch.distinct, distinct):
                codes = np.append(distinct.searchsorted(sketch.distinct), len(distinct))
                row = _look_up(codes.astype(np.uint8 if len(distinct) < 256 else np.int32), row)
        elif kind == "continuous" and (len(sketch.distinct) or not sketch.profile.observed):
            row = _look_up(np.append(sketch.distinct, np.nan), row)
        column = Column(profile.name, kind, reason, levels, sum(one.missing for one in sketches))
        yield Encoded(column, None if kind == "ignored" else row), block


def _pieces(block: Block, overrides: Overrides) -> Iterator[tuple[_Sketch, Entries, Block]]:
    """Each column in a form that loses nothing: as codes, unless it cannot be categorical."""
    profiles = {name: Profile(name, 0, 0, 0, 0, True) for name in block.names}

    def keep(profile: Profile, _: Origin, override: Kind | None) -> tuple[Kind, str]:
        profiles[profile.name] = profile
        may_be_counted = override == "categorical" or profile.whole or profile.distinct <= FEW_VALUES
        return "categorical" if may_be_counted else "continuous", ""

    if len(block.cells):
        encoded = encode_block(block._replace(origin="numbers", labels=None), overrides, keep)
    else:
        encoded = [Encoded(Column(name, "categorical", ""), np.empty(0, np.uint8)) for name in block.names]
    for column, row in encoded:
        assert row is not None
        distinct = np.array(column.levels) if column.levels else np.empty(0, np.int8)
        yield _Sketch(profiles[column.name], block.origin, column.missing, distinct), row, block


def _pooled(sketches: Sequence[_Sketch]) -> tuple[Profile, Origin, np.ndarray]:
    filled = [sketch for sketch in sketches if sketch.profile.observed] or sketches[:1]
    names, observed, n_distinct, low, high, whole = zip(*(sketch.profile for sketch in filled), strict=True)
    distinct, origins = np.unique(np.concatenate([s.distinct for s in filled])), {s.origin for s in filled}
    profile = Profile(
        names[0], sum(observed), max(len(distinct), *n_distinct), min(low), max(high), all(whole)
    )
    return profile, origins.pop() if len(origins) == 1 else "numbers", distinct


def _look_up(table: np.ndarray, codes: Entries) -> Entries:
    return (
        table[codes]
        if isinstance(codes, np.ndarray)
        else torch.from_numpy(table).to(codes.device)[codes.int()]
    )


def _blocks(parts: list[Part], overrides: Overrides) -> Iterator[Block]:
    """The parts as numbers that mean the same on every rank."""
    own = {part.names[0] for part in parts if isinstance(part, ArrowColumn) and not _holds_numbers(part)}
    labelled = set().union(*gather(own))
    for whole in parts:
        for part in [whole] if labelled.isdisjoint(whole.names) else single_columns(whole):
            name = part.names[0]
            if (kind := overrides.get(str(name))) == "ignored" and len(part.names) == 1:
                yield blank_block(name, len(part.cells))
            elif name in labelled:
                column = part if isinstance(part, ArrowColumn) else concatenate_arrow([part])
                yield (_as_free_text(column) if kind is None else None) or _with_common_labels(column, kind)
            else:
                yield as_block(part, kind)


def _holds_numbers(column: ArrowColumn) -> bool:
    from pyarrow import types

    return any(test(column.cells.type) for test in (types.is_integer, types.is_floating, types.is_boolean))


def _as_free_text(column: ArrowColumn) -> Block | None:
    """Names and remarks take no part in a fit, and so only their hashes leave their rank."""
    try:
        block = as_block(column, None)
    except ValueError:  # the whole column may yet be readable
        block = blank_block(column.name, len(column.cells))
    is_observed = ~np.isnan(block.cells[:, 0])
    observed, is_text = int(is_observed.sum()), block.origin == "text"
    labels = block.labels.to_pylist() if is_text else []
    seems_free = len(labels) > FEW_VALUES and rarely_repeats(observed, len(labels))
    counts, are_text, seem_free = zip(*gather((observed, is_text or not observed, seems_free)), strict=True)
    if not (all(are_text) and any(seem_free)):
        return None
    digests = (blake2b((label or "").encode(), digest_size=6).digest() for label in labels)
    hashes = np.array([*map(int.from_bytes, digests)], np.float64)
    if not rarely_repeats(sum(counts), len(np.unique(np.concatenate(gather(hashes))))):
        return None
    cells = np.append(hashes, np.nan)[np.where(is_observed, block.cells[:, 0], -1).astype(np.intp)]
    return Block(column.names, cells[:, None], "text")


def _with_common_labels(column: ArrowColumn, kind: Kind | None) -> Block:
    """Every rank reads the distinct cells of all, and then looks its own up."""
    from torchtam.data.arrow import distinct_cells
    from torchtam.data.columns import column_block

    indices, distinct = distinct_cells(column.cells)
    own = column._replace(cells=distinct), len(indices) - column.cells.null_count
    pieces, observed = zip(*gather(own), strict=True)
    unordered_as = next((piece.unordered_as for piece in pieces if piece.unordered_as), None)
    pooled = concatenate_arrow(pieces)._replace(unordered_as=unordered_as)
    block = column_block(pooled, kind, observed=sum(observed))
    return block._replace(
        cells=block.cells[sum(len(piece.cells) for piece in pieces[: own_rank()]) + indices]
    )
