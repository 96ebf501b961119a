"""Between the values that users pass to a network and the columns that its families read."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.data.table import Column
from torchtam.network.terms import Cells
from torchtam.network.unseen_values import add_unseen_levels
from torchtam.preprocessing.transform import GivenColumn, codes_of, numbers, recode

if TYPE_CHECKING:
    import pandas as pd


class Evidence(NamedTuple):
    cells: Cells
    extended: dict[int, Column]
    """The columns in which the cells have unseen numbers, with those as further levels."""


def read_rows(found: Mapping[int, GivenColumn], columns: Sequence[Column], unit: Tensor) -> Evidence:
    """Return the columns that were `found` in a table, with the device and the float dtype of `unit`."""
    wider = {node: add_unseen_levels(columns[node], part.levels or ()) for node, part in found.items()}
    cells = {node: recode(part, wider[node], unit.device) for node, part in found.items()}
    return Evidence(
        {node: x.to(unit.dtype) if x.is_floating_point() else x for node, x in cells.items()},
        {node: column for node, column in wider.items() if column is not columns[node]},
    )


def read_values(values: Mapping[int, Any], columns: Sequence[Column], unit: Tensor) -> Evidence:
    """Return a level or a number for each node of `values` as one row."""
    wider = {
        node: add_unseen_levels(columns[node], x.flatten()[:1].tolist() if isinstance(x, Tensor) else [x])
        for node, x in values.items()
    }
    return Evidence(
        {node: as_cell(value, wider[node], unit) for node, value in values.items()},
        {node: column for node, column in wider.items() if column is not columns[node]},
    )


def as_cell(given: Any, column: Column, unit: Tensor) -> Tensor:
    """A level or a number as a column of one row. A continuous tensor keeps its gradient."""
    if isinstance(given, Tensor) and given.numel() != 1:
        raise ValueError(f"column {column.name!r} needs one value, not a tensor {list(given.shape)}")
    value = given.item() if isinstance(given, Tensor) else given
    if column.kind == "categorical":
        return torch.tensor(codes_of(column, [value]), device=unit.device)
    if isinstance(value, str | None) or not math.isfinite(value):
        raise ValueError(f"column {column.name!r} is continuous and needs a finite number, not {value!r}")
    return (given.to(unit, copy=True) if isinstance(given, Tensor) else unit * float(value)).view(1)


def as_numbers(cells: Tensor, column: Column, dtype: torch.dtype) -> Tensor:
    """One column of a sample."""
    if column.kind != "categorical" or list(numbers(column)) == list(range(len(column.levels))):
        return cells.to(dtype)
    return torch.tensor(numbers(column), dtype=dtype, device=cells.device)[cells]


def as_frame(cells: Cells, columns: Sequence[Column]) -> "pd.DataFrame":
    import pandas as pd

    def labelled(node: int, column: Column) -> Any:
        if node not in cells:
            return np.nan
        values = cells[node].detach().cpu().numpy()
        if column.kind == "continuous":
            return values
        return pd.Categorical.from_codes(values, pd.Index(column.levels, tupleize_cols=False))

    return pd.DataFrame({column.name: labelled(node, column) for node, column in enumerate(columns)})
