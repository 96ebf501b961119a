"""Telling the kinds of input apart, and splitting each into parts of one type."""

import sys
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from io import IOBase
from itertools import chain, groupby, islice
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, default_collate

from torchtam.data.batches import join_batches
from torchtam.data.block import (
    UNORDERED_AS,
    ArrowColumn,
    Block,
    Entries,
    Origin,
    Part,
    blank_block,
    matrix_block,
)
from torchtam.data.file_options import File
from torchtam.data.limits import check_memory, check_size
from torchtam.data.missing import mask_missing_values, parse_missing_values
from torchtam.data.table import Kind, Name

_ROWS_PER_BATCH = 4096


def to_parts(
    data: Any,
    ignored: Container[str] = (),
    *,
    continuous: Container[str] = (),
    categorical: Container[str] = (),
    missing: Any = None,
) -> list[Part]:
    """Split `data` into runs of columns of one type.

    The columns named in `ignored` may come back blank, so that their content causes no error. Those in
    `continuous` and `categorical` settle a file's ambiguous value labels. `missing` lists missing values.
    """
    spellings = parse_missing_values(missing)
    if isinstance(data, str | PathLike):
        from torchtam.data.files import read_file

        file = File.of(data)
        data = read_file(
            replace(file, missing=[*file.missing_spellings, *spellings]), ignored, continuous, categorical
        )
        spellings = []
    if (parts := _table_parts(data, ignored)) is None:
        parts = _joined_parts(data, ignored)
    parts = [
        blank_block(p.name, len(p.cells)) if isinstance(p, ArrowColumn) and str(p.name) in ignored else p
        for p in parts
    ]
    return [mask_missing_values(part, spellings) for part in parts] if spellings else parts


class _AllNames:
    def __contains__(self, name: object) -> bool:
        return True


def list_column_names(data: Any) -> list[Name]:
    """Return the names of the columns of `data`. A file's columns may hold anything."""
    parts = to_parts(data, _AllNames() if isinstance(data, str | PathLike) else ())
    return [name for part in parts for name in part.names]


def as_block(part: Part, kind: Kind | None) -> Block:
    """`kind` is the one asked for, if any."""
    if isinstance(part, Block):
        return part
    from torchtam.data.columns import column_block  # arrays and tensors never load pyarrow

    return column_block(part, kind)


def _joined_parts(data: Any, ignored: Container[str]) -> list[Part]:
    if isinstance(data, bytes | IOBase) or not isinstance(data, Iterable | Dataset):
        raise ValueError(
            f"cannot read a table from {type(data).__name__}: pass an array, a frame, a path or batches"
        )
    # A DataLoader draws a seed from the global generator whenever it starts.
    with torch.random.fork_rng(devices=[]):
        is_batched = isinstance(data, DataLoader) and data.batch_sampler is not None
        batches: Any = data if is_batched else _batches(iter(data))  # type: ignore[arg-type]
        return join_batches(_batch_parts(batch, ignored) for batch in batches)


def _table_parts(data: Any, ignored: Container[str] = ()) -> list[Part] | None:
    """The parts of a table that is in memory as a whole, or None if `data` is not one."""
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if isinstance(data, np.ndarray | torch.Tensor):
        if data.ndim != 2:
            raise ValueError(f"the data must have the shape [rows, columns], not {list(data.shape)}")
        check_size(*data.shape)
        return _matrix_parts(data, range(data.shape[1]), "integer codes")
    if _is_a(data, "scipy.sparse", "sparray") or _is_a(data, "scipy.sparse", "spmatrix"):
        check_size(*data.shape)
        check_memory(data.shape[0] * data.shape[1] * data.dtype.itemsize, "the dense form of the data")
        return _table_parts(data.toarray())
    if isinstance(data, Mapping):  # as some sparse matrices are
        return [part for key, values in data.items() for part in _named_parts(_name(key), values, ignored)]
    if _is_a(data, "pandas", "DataFrame"):
        return _pandas_parts(data, ignored)
    if _is_a(data, "polars", "LazyFrame"):
        data = data.collect()
    if _is_a(data, "polars", "DataFrame"):
        data = data.to_arrow()
    if _is_a(data, "pyarrow", "RecordBatch"):
        data = sys.modules["pyarrow"].Table.from_batches([data])
    if _is_a(data, "pyarrow", "Table"):
        reasons = [(field.metadata or {}).get(UNORDERED_AS, b"").decode() or None for field in data.schema]
        return [ArrowColumn(*column) for column in zip(data.column_names, data.columns, reasons, strict=True)]
    return _table_parts(np.asarray(data)) if hasattr(data, "__array__") else None


def _is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the caller does not use."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _name(label: Any) -> Name:
    return int(label) if isinstance(label, Integral) and not isinstance(label, bool) else str(label)


def _matrix_parts(matrix: Entries, names: Sequence[Name], integers: Origin) -> list[Part]:
    if matrix.is_complex() if isinstance(matrix, torch.Tensor) else matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: give the parts of complex numbers as real columns")
    if isinstance(matrix, torch.Tensor) or matrix.dtype.kind in "biuf":
        return [matrix_block(matrix, names, integers=integers)]
    from torchtam.data.arrow import from_numpy

    return [_arrow_column(name, from_numpy(column)) for name, column in zip(names, matrix.T, strict=True)]


def _arrow_column(name: Name, cells: Any) -> ArrowColumn:
    import pyarrow as pa

    return ArrowColumn(name, cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells]))


def _named_parts(name: Name, values: Any, ignored: Container[str]) -> list[Part]:
    """One entry of a dict: a column, or a matrix whose columns are name_0, name_1 and so on."""
    if str(name) in ignored and isinstance(values, Sized) and getattr(values, "shape", None) != ():
        return [blank_block(name, len(values))]
    if _is_a(values, "pandas", "Series") or _is_a(values, "pandas", "Categorical"):
        return _pandas_parts(sys.modules["pandas"].DataFrame({name: values}))
    cells = _as_cells(values)
    if cells.ndim not in (1, 2):
        raise ValueError(
            f"column {name!r} must hold one value per row, but has the shape {list(cells.shape)}"
        )
    matrix = cells[:, None] if cells.ndim == 1 else cells
    names = [name] if matrix.shape[1] == 1 else [f"{name}_{j}" for j in range(matrix.shape[1])]
    return _matrix_parts(matrix, names, "integer codes" if isinstance(cells, torch.Tensor) else "numbers")


def _as_cells(values: Any) -> Entries:
    if isinstance(values, np.ndarray | torch.Tensor):
        return values
    if isinstance(values, list | tuple) and any(
        isinstance(cell, torch.Tensor) for cell in values[:_ROWS_PER_BATCH]
    ):
        values = [cell.tolist() if isinstance(cell, torch.Tensor) else cell for cell in values]
    try:
        cells = np.asarray(values)
    except ValueError:
        # Rows of one length may still hold a list in a cell, which is the fault of that column alone.
        if (cells := np.asarray(values, dtype=object)).ndim != 2:
            raise ValueError("the rows differ in length") from None
    # numpy would spell the numbers and NaNs among text.
    return np.asarray(values, dtype=object) if cells.dtype.kind == "U" else cells


def _pandas_parts(frame: Any, ignored: Container[str] = ()) -> list[Part]:
    check_size(*frame.shape)
    names = list(map(_name, frame.columns))
    keys = [(dtype, str(name) in ignored) for dtype, name in zip(frame.dtypes.tolist(), names, strict=True)]
    parts: list[Part] = []
    for (dtype, is_ignored), run in groupby(range(len(names)), keys.__getitem__):
        positions = list(run)
        span = slice(positions[0], positions[-1] + 1)
        if is_ignored:
            parts += [blank_block(name, len(frame)) for name in names[span]]
        elif isinstance(dtype, np.dtype) or _is_a(dtype, "pandas", "SparseDtype"):
            parts += _matrix_parts(frame.iloc[:, span].to_numpy(), names[span], "numbers")
        else:
            parts += [_pandas_column(names[j], frame.iloc[:, j]) for j in positions]
    return parts


def _pandas_column(name: Name, series: Any) -> ArrowColumn:
    import pyarrow as pa

    if series.dtype == "category" and series.cat.categories.dtype.kind not in "biuf":
        labels = pa.array(series.cat.categories.astype("string"))  # intervals, or labels of mixed types
        codes = series.cat.codes.to_numpy()
        cells = pa.DictionaryArray.from_arrays(codes, labels, mask=codes < 0, ordered=series.cat.ordered)
        return _arrow_column(name, cells)
    if series.dtype.name.startswith("period"):
        series = series.dt.to_timestamp()
    elif series.dtype.name.startswith("interval"):
        series = series.astype("string")
    return _arrow_column(name, pa.array(series, from_pandas=True))


def _batches(items: Iterator[Any]) -> Iterator[Any]:
    """The items are all batches, or all single rows."""
    for first in items:
        rest = chain([first], items)
        if _is_row(first):
            while rows := list(islice(rest, _ROWS_PER_BATCH)):
                yield _collate(rows)
        else:
            yield from rest


def _is_row(item: Any) -> bool:
    if not isinstance(item, Mapping | list | tuple):
        return len(getattr(item, "shape", ())) < 2 and not hasattr(item, "num_rows")
    return (
        any(np.ndim(cell) == 0 for cell in (item.values() if isinstance(item, Mapping) else item)) or not item
    )


def _collate(rows: list[Any]) -> Any:
    first = rows[0]
    if isinstance(first, Mapping):
        return {key: [row.get(key) for row in rows] for key in dict.fromkeys(chain.from_iterable(rows))}
    cells = first if isinstance(first, list | tuple) else [first]
    if any(isinstance(cell, torch.Tensor) for cell in cells):
        try:
            return default_collate(rows)
        except RuntimeError:
            raise ValueError("the rows differ in length") from None
    if hasattr(first, "_fields"):
        return dict(zip(first._fields, zip(*rows, strict=True), strict=True))
    return _as_cells(rows)


def _batch_parts(batch: Any, ignored: Container[str]) -> list[Part]:
    if hasattr(batch, "_asdict"):
        batch = batch._asdict()
    if not isinstance(batch, list | tuple):
        return to_parts(batch, ignored)
    # A DataLoader collates a column of text into a tuple. Any other list or tuple here is a row.
    if all(isinstance(row, list | tuple) for row in batch) and not all(map(_is_collated_text, batch)):
        return to_parts(_as_cells(batch), ignored) if batch else []
    # (features, labels), as a DataLoader gives them: the columns side by side.
    parts: list[Part] = []
    left = 0
    for cells in map(_as_cells, batch):
        matrix = cells[:, None] if cells.ndim == 1 else cells
        if matrix.ndim != 2:
            raise ValueError(f"a batch must have the shape [rows, columns], not {list(cells.shape)}")
        parts += _matrix_parts(matrix, range(left, left + matrix.shape[1]), "integer codes")
        left += matrix.shape[1]
    return parts


def _is_collated_text(cells: Sequence[Any]) -> bool:
    return isinstance(cells, tuple) and all(isinstance(cell, str) for cell in cells)
