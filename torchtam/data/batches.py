"""Gathering batches into one table. Each is copied into the smallest type that holds it exactly."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import torch

from torchtam.data.block import ArrowColumn, Block, Part, common_length, matrix_block
from torchtam.data.limits import check_memory, check_size

_BYTES_PER_CHECK = 1 << 28


def join_batches(batches: Iterable[list[Part]]) -> list[Part]:
    kept: list[list[Part]] = []
    names = None
    n_rows = n_bytes = checked = 0
    for number, parts in enumerate(batches, start=1):
        if (length := common_length(parts)) == 0:
            continue
        own_names = [name for part in parts for name in part.names]
        names = names or own_names
        if own_names != names:
            raise ValueError(
                f"batch {number} does not have the {len(names):,} columns of the first, in their order"
            )
        n_rows += length
        check_size(n_rows, len(names))
        kept.append([_compact(part) if isinstance(part, Block) else part for part in parts])
        n_bytes += sum(part.cells.nbytes for part in kept[-1])
        if n_bytes > checked + _BYTES_PER_CHECK:  # an endless iterable stops here, if not at the row limit
            check_memory(2 * n_bytes, "joining the batches")
            checked = n_bytes
    if len({tuple(len(part.names) for part in parts) for parts in kept}) > 1:
        # A frame's whole numbers turn into floats in the batches that have holes.
        kept = [[column for part in parts for column in single_columns(part)] for parts in kept]
    return [_concatenate(pieces) for pieces in zip(*kept, strict=True)]


def _compact(block: Block) -> Block:
    cells = block.cells
    if isinstance(cells, np.ndarray):
        cells = torch.from_numpy(np.array(cells, np.int64 if cells.dtype.kind == "u" else None, order="C"))
    floating = cells.is_floating_point()
    for dtype in (torch.uint8, torch.float16) if floating else (torch.uint8, torch.int16, torch.int32):
        if dtype.itemsize < cells.itemsize:
            small = cells.to(dtype)
            if ((small.to(cells.dtype) == cells) | (small.isnan() & cells.isnan())).all():
                return block._replace(cells=small)
    return block._replace(cells=cells.clone())  # the producer may reuse its buffer


def single_columns(part: Part) -> list[Part]:
    if isinstance(part, ArrowColumn):
        return [part]
    return [part._replace(names=[name], cells=part.cells[:, j : j + 1]) for j, name in enumerate(part.names)]


def _concatenate(pieces: Sequence[Part]) -> Part:
    blocks = [piece for piece in pieces if isinstance(piece, Block)]
    if len(blocks) < len(pieces):
        return concatenate_arrow(pieces)
    tensors = [block.cells for block in blocks if isinstance(block.cells, torch.Tensor)]
    dtypes = {tensor.dtype for tensor in tensors}
    dtype = reduce(torch.promote_types, dtypes)
    if dtype.is_floating_point and dtypes & {torch.int16, torch.int32, torch.int64}:
        dtype = torch.float64  # torch would round the integers
    origins = {block.origin for block in blocks}
    origin = origins.pop() if len(origins) == 1 else "numbers"
    device = tensors[0].device
    with torch.autocast(device.type, enabled=False):
        cells = torch.cat([tensor.to(device, dtype) for tensor in tensors])
    return matrix_block(cells, blocks[0].names, integers=origin)._replace(origin=origin)


def concatenate_arrow(pieces: Sequence[Part]) -> ArrowColumn:
    import pyarrow as pa

    columns = [
        piece.cells
        if isinstance(piece, ArrowColumn)
        else pa.chunked_array([pa.array(np.asarray(piece.cells)[:, 0], from_pandas=True)])
        for piece in pieces
    ]
    # A batch in which the column is empty says nothing about its type.
    tables = [pa.table([pa.nulls(len(c)) if c.null_count == len(c) else c], ["cells"]) for c in columns]
    try:
        joined = pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException:
        joined = pa.concat_tables(table.cast(pa.schema({"cells": pa.large_string()})) for table in tables)
    return ArrowColumn(pieces[0].names[0], joined.column(0))
