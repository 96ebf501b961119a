"""Columns and families from parameters that a user states."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchtam.data.table import Column, Name
from torchtam.network.families import Categorical, Gaussian, Mechanism
from torchtam.network.strata import Strata

Parts = tuple[list[Column], list[Mechanism]]

ROUNDING = 0.02
"""How far from one a row of probabilities may sum. Published tables are rounded."""


def categorical_parts(
    parents: Sequence[Sequence[int]],
    tables: Sequence[Any],
    names: Sequence[Name] | None,
    levels: Sequence[Sequence[Any]] | None,
) -> Parts:
    arrays = [_own_copy(table) for table in tables]
    levels = [range(table.shape[-1]) for table in arrays] if levels is None else levels
    columns = [
        Column(name, "categorical", "stated", tuple(of_node))
        for name, of_node in zip(range(len(arrays)) if names is None else names, levels, strict=True)
    ]
    families: list[Mechanism] = []
    for column, of_node, table in zip(columns, parents, arrays, strict=True):
        if not all(0 <= parent < len(columns) for parent in of_node):
            raise ValueError(f"the parents of {column.name!r} must be positions below {len(columns)}")
        radices = [len(columns[parent].levels) for parent in of_node]
        shape = (*radices, len(column.levels))
        if table.shape != shape:
            raise ValueError(f"the table of {column.name!r} has the shape {tuple(table.shape)}, not {shape}")
        rows = table.reshape(-1, shape[-1])
        if not ((rows >= 0).all() and ((rows.sum(1) - 1).abs() <= ROUNDING).all()):
            raise ValueError(f"the table of {column.name!r} has a row that is not a probability distribution")
        families.append(Categorical(Strata([int(parent) for parent in of_node], radices), [], rows.log()))
    return columns, families


def gaussian_parts(coefficients: Any, scales: Any, intercepts: Any, names: Sequence[Name] | None) -> Parts:
    matrix = _own_copy(coefficients)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"coefficients must be a square matrix, not of the shape {tuple(matrix.shape)}")
    log_scales, offsets = (_own_copy(x).to(matrix.device).expand(len(matrix)) for x in (scales, intercepts))
    log_scales = log_scales.log()
    if not all(part.isfinite().all() for part in (matrix, log_scales, offsets)):
        raise ValueError("coefficients and intercepts must be finite, and scales positive")
    columns = [
        Column(name, "continuous", "stated") for name in (range(len(matrix)) if names is None else names)
    ]
    families: list[Mechanism] = []
    for weights, offset, log_scale in zip(matrix.T, offsets, log_scales, strict=True):
        parents = weights.nonzero()[:, 0].tolist()
        parameters = offset[None].clone(), weights[parents][None], log_scale[None].clone()
        families.append(Gaussian(Strata([], []), parents, *parameters))
    return columns, families


def _own_copy(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.float64).detach().clone()
