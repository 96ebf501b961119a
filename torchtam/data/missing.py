"""The values that `missing=` declares, applied to columns in memory."""

from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import torch

from torchtam.data.block import ArrowColumn, Block, Part
from torchtam.data.names import as_list


def parse_missing_values(missing: Any) -> list[str]:
    """Return the numbers and labels in `missing` as text, which is how files and flags give them."""
    values = [] if missing is None else as_list(missing)
    if hasattr(missing, "keys") or not all(isinstance(value, str | Real) for value in values):
        raise ValueError(f"missing must be a number, a label or a list of them, not {missing!r}")
    return [str(value).strip() for value in values]


def mask_missing_values(part: Part, spellings: Sequence[str]) -> Part:
    """Return `part` with a missing value wherever it holds one of `spellings`. It is not modified."""
    if isinstance(part, ArrowColumn):
        return _mask_arrow_column(part, spellings)
    return part if part.origin == "booleans" else _mask_block(part, spellings)


def _mask_block(block: Block, spellings: Sequence[str]) -> Block:
    cells = block.cells
    is_missing: Any = False
    for spelling in spellings:
        with suppress(ValueError):  # a label cannot occur among numbers
            is_missing = is_missing | (cells == float(spelling))
    if is_missing is False or not is_missing.any():
        return block
    if isinstance(cells, np.ndarray):
        return block._replace(cells=np.where(is_missing, np.nan, cells))
    floats = cells if cells.is_floating_point() else cells.double()
    return block._replace(cells=floats.masked_fill(is_missing, torch.nan))


def _mask_arrow_column(column: ArrowColumn, spellings: Sequence[str]) -> ArrowColumn:
    import pyarrow as pa

    from torchtam.data.arrow import try_cast, with_missing
    from torchtam.data.numerals import NUMBER_TYPES

    cells = column.cells
    cells = cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells
    masked = with_missing(cells, spellings)
    # A label such as "refused" turns a column of numbers into text.
    if masked is not cells and cells.type in (pa.string(), pa.large_string()):
        masked = try_cast(masked, *NUMBER_TYPES) or masked
    return column._replace(cells=masked)
