"""Entropy and mutual information of a table's columns, many at a time, in nats."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch

from torchtam.data.encoding import encode
from torchtam.data.kinds import Selection
from torchtam.data.names import as_list, is_several
from torchtam.data.table import Name, Table
from torchtam.information.joint import ColumnSet, measure
from torchtam.information.source import Indices

ColumnSets = Name | Iterable[Name | Iterable[Name]] | None
Device = str | torch.device

_WITHOUT_INFORMATION = ("constant", "empty")


def entropy(
    data: Any,
    columns: ColumnSets = None,
    *,
    given: ColumnSets = None,
    estimator: str | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    device: Device = "auto",
) -> torch.Tensor:
    """H(column | given) for each of `columns`, as float64 on the data's device.

    Args:
        data: Anything that `learn` takes, or a single column.
        columns: A name or index, which gives a scalar, or a list of them; all by default. A list inside the
            list stands for its columns taken jointly.
        given: A column or a list of columns for all queries, or a list of lists, one for each query.
        estimator: "miller-madow" (the default), "plugin" or "wu-yang" for categories. Continuous
            columns, whose entropy is differential, get the nonlinear regressions of `learn` by default, or
            "gaussian" or "knn".
        categorical, continuous: Columns whose kind should not be guessed.
        device: Where to count: "auto", "cpu" or a CUDA device.

    Example:
        >>> import torchtam
        >>> table = {"a": list("xxyy") * 50, "b": list("xyxy") * 50, "same": list("ynny") * 50}
        >>> round(torchtam.entropy(table, "a", estimator="plugin").item(), 3)  # a fair coin has ln 2
        0.693
        >>> torchtam.entropy(table).shape
        torch.Size([3])
    """
    if _is_one_column(data):
        data, columns = data.to_frame() if hasattr(data, "to_frame") else data[:, None], columns or 0
    table = _encode(data, categorical, continuous)
    queries = _read_queries(table, columns, given)
    return _answer(table, queries, None, estimator, device).reshape(queries.shape)


def conditional_entropy(
    data: Any, columns: ColumnSets = None, given: ColumnSets = None, **options: Any
) -> torch.Tensor:
    """H(column | given) for each of `columns`. The arguments are those of `entropy`.

    Example:
        >>> import torchtam
        >>> table = {"a": list("xxyy") * 50, "b": list("xyxy") * 50, "same": list("ynny") * 50}
        >>> left = torchtam.conditional_entropy(table, "same", given=["a", "b"], estimator="plugin")
        >>> left.item() < 1e-6
        True
    """
    if given is None:
        raise ValueError("conditional_entropy needs `given`, the columns to condition on")
    return entropy(data, columns, given=given, **options)


def mutual_information(
    data: Any,
    x: ColumnSets = None,
    y: Name | Iterable[Name] | None = None,
    *,
    given: ColumnSets = None,
    paired: bool = False,
    estimator: str | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    device: Device = "auto",
) -> torch.Tensor:
    """I(x; y | given) as a matrix [x, y], by default of all columns against all.

    `x` is read as `entropy` reads `columns`, and a list of lists in `given` has one for each `x`. A lone
    column in `x` or `y` drops that axis. With `paired`, each `x` meets only the `y` at its own place.

    Example:
        >>> import torchtam
        >>> table = {"a": list("xxyy") * 50, "b": list("xyxy") * 50, "same": list("ynny") * 50}
        >>> torchtam.mutual_information(table, "a", "same", estimator="plugin").item() < 1e-6
        True
        >>> round(torchtam.mutual_information(table, "a", "same", given="b", estimator="plugin").item(), 3)
        0.693
    """
    table = _encode(data, categorical, continuous)
    queries = _read_queries(table, x, given)
    others, shape = _read_groups(table, y)
    if any(len(group) != 1 for group in others):
        raise ValueError("y takes single columns; put a set of columns in x")
    candidates = np.array(others, np.int32).reshape(1, -1)
    if paired:
        if len(others) != len(queries.groups):
            raise ValueError(f"paired needs as many x as y, not {len(queries.groups)} and {len(others)}")
        candidates, shape = candidates.T, ()
    return _answer(table, queries, candidates, estimator, device).reshape(queries.shape + shape)


def _encode(data: Any, categorical: Selection, continuous: Selection) -> Table:
    """An integer array is counted however sparse its values are, as token ids may be."""
    table = encode(data, categorical=categorical, continuous=continuous)
    if "int" not in str(getattr(data, "dtype", "")) or getattr(data.dtype, "names", None):
        return table
    guessed = [c.name for c in table.columns if c.kind == "continuous" and c.reason != "as requested"]
    counted = guessed + ([] if categorical is None else as_list(categorical))
    return encode(data, categorical=counted, continuous=continuous) if guessed else table


class _Queries(NamedTuple):
    groups: list[ColumnSet]
    given: list[ColumnSet]
    shape: tuple[int, ...]


def _answer(
    table: Table, queries: _Queries, candidates: Indices | None, estimator: str | None, device: Device
) -> torch.Tensor:
    values = table.run_on(
        device, lambda there: measure(there, queries.groups, queries.given, candidates, estimator)
    )
    # Only a default selection gets here with such columns, and it keeps its place for each.
    unmeasured = np.array([not _is_measurable(table, position) for position in range(len(table.columns))])
    values[[unmeasured[list(group)].any() for group in queries.groups]] = np.nan
    if candidates is not None:
        values[np.broadcast_to(unmeasured[candidates], values.shape)] = np.nan
    return torch.from_numpy(values).to(table.device)


def _read_queries(table: Table, columns: ColumnSets, given: ColumnSets) -> _Queries:
    groups, shape = _read_groups(table, columns)
    conditions = [] if given is None else as_list(given)
    sets = _read_groups(table, conditions)[0]
    if not any(map(is_several, conditions)):
        return _Queries(groups, [tuple(position for (position,) in sets)] * len(groups), shape)
    if not shape:
        return _Queries(groups * len(sets), sets, (len(sets),))
    if len(sets) != len(groups):
        raise ValueError(
            f"given holds {len(sets)} lists for {len(groups)} queries; a flat list serves them all"
        )
    return _Queries(groups, sets, shape)


def _read_groups(table: Table, columns: ColumnSets) -> tuple[list[ColumnSet], tuple[int, ...]]:
    """The positions in each entry of `columns`, and the shape that they take in the result."""
    n_columns = len(table.columns)
    if columns is None:
        return [(position,) for position in range(n_columns)], (n_columns,)
    by_name = {name: position for position, name in enumerate(table.names)}

    def locate(name: Any) -> int:
        is_index = isinstance(name, Integral) and not isinstance(name, bool)
        if not (is_index or isinstance(name, str)):
            raise ValueError(f"a column is a name or an index, not {name!r}")
        if name not in by_name and not (is_index and -n_columns <= name < n_columns):
            raise ValueError(f"{name!r} is not one of the {n_columns} columns")
        position = by_name[name] if name in by_name else int(name) % n_columns
        if not _is_measurable(table, position):
            column = table.columns[position]
            raise ValueError(
                f"column {column.name!r} holds {column.reason}; "
                "declare it categorical or continuous to measure it"
            )
        return position

    groups = [tuple(map(locate, as_list(entry))) for entry in as_list(columns)]
    return groups, (len(groups),) if is_several(columns) else ()


def _is_measurable(table: Table, position: int) -> bool:
    column = table.columns[position]
    return column.kind != "ignored" or column.reason in _WITHOUT_INFORMATION


def _is_one_column(data: Any) -> bool:
    return getattr(data, "ndim", None) == 1 and not getattr(data.dtype, "names", None)
