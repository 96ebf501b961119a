"""The form that every input takes on its way to being encoded."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from torchtam.data.table import Column, Name

Entries = np.ndarray | torch.Tensor
Origin = Literal["integer codes", "numbers", "booleans", "text", "categories", "dates"]
UNORDERED_AS = b"torchtam.unordered_as"
"""In an Arrow field's metadata: the categories keep their listed order but are no scale, for this reason."""


class Block(NamedTuple):
    """Neighbouring columns of one type, as numbers."""

    names: Sequence[Name]
    cells: Entries
    """[rows, columns], where NaN is missing. It may be the caller's memory, so it is never written to."""
    origin: Origin
    labels: Any = None
    """For text and categories, a numpy or Arrow array of the values that `cells` indexes."""
    order: Sequence[Any] | None = None
    """The labels from lowest to highest, if the column's type has an order."""
    declared: Sequence[Any] = ()
    """The categories of the column's type, whether or not any row has them."""
    unordered_as: str | None = None


class ArrowColumn(NamedTuple):
    """A column that is not numbers yet."""

    name: Name
    cells: Any
    """A pyarrow.ChunkedArray."""
    unordered_as: str | None = None

    @property
    def names(self) -> Sequence[Name]:
        return [self.name]


Part = Block | ArrowColumn


class Encoded(NamedTuple):
    column: Column
    row: Entries | None
    """Its codes or values, or None if it is ignored."""


def matrix_block(matrix: Entries, names: Sequence[Name], *, integers: Origin) -> Block:
    """A numeric array or tensor as a block of a type that the encoders read. Host memory is not copied."""
    if isinstance(matrix, torch.Tensor):
        matrix = plain_tensor(matrix.detach())
        if matrix.is_cuda:
            if matrix.dtype == torch.bool:
                return Block(names, matrix.view(torch.uint8), "booleans")
            return Block(names, matrix, "numbers" if matrix.is_floating_point() else integers)
        matrix = matrix.cpu().numpy()  # other accelerators lack float64, or int8 products
    origins: dict[str, Origin] = {"b": "booleans", "i": integers, "u": integers, "f": "numbers"}
    origin = origins[matrix.dtype.kind]
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.ma.filled(matrix.astype(np.float64), np.nan)
    elif matrix.dtype.kind == "b":
        matrix = matrix.view(np.uint8)
    elif matrix.dtype.kind == "f":
        matrix = matrix.astype(np.float32 if matrix.itemsize <= 4 else np.float64, copy=False)
    elif not matrix.dtype.isnative:
        matrix = matrix.astype(matrix.dtype.newbyteorder())
    return Block(names, np.asarray(matrix), origin)


def select_column(block: Block, name: Name) -> Block:
    """Return the block that holds only the column `name` of `block`."""
    return block._replace(names=[name], cells=block.cells[:, list(block.names).index(name), None])


def blank_block(name: Name, n_rows: int) -> Block:
    """Stands in for a column that is ignored on request, whose content need not be readable."""
    return Block([name], np.zeros((n_rows, 1), np.uint8), "numbers")


def plain_tensor(tensor: torch.Tensor) -> torch.Tensor:
    """Dense, and of a type that every operation takes. Gradients pass through."""
    if tensor.is_meta:
        raise ValueError("the data is a meta tensor, which holds no values")
    tensor = tensor.to_dense().resolve_neg()
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.is_floating_point() and tensor.itemsize < 4:
        return tensor.float()
    if tensor.dtype in (torch.uint16, torch.uint32, torch.uint64) and tensor.is_cuda:
        return tensor.long()  # few CUDA kernels take these types
    return tensor


def common_length(parts: Sequence[Part]) -> int:
    for part in parts:
        if len(part.cells) != len(parts[0].cells):
            raise ValueError(
                f"column {part.names[0]!r} has {len(part.cells):,} rows,"
                f" but column {parts[0].names[0]!r} has {len(parts[0].cells):,}"
            )
    return len(parts[0].cells) if parts else 0
