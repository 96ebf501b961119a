"""Moving columns between Arrow and numpy.

pyarrow's own `array`, `scalar` and `to_numpy` import pandas, which takes longer than learning a small
file does. So does passing a Python value to a compute function as an argument rather than an option.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def from_strings(values: Sequence[str]) -> pa.Array:
    encoded = [value.encode(errors="replace") for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def from_numpy(values: np.ndarray) -> pa.Array:
    """Numbers and strings take no detour through pandas. Objects of mixed types become text."""
    if values.dtype.kind in "iuf" and not isinstance(values, np.ma.MaskedArray):
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        return pa.Array.from_buffers(
            pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(values)]
        )
    if values.dtype.kind in "UOT" and all(isinstance(value, str) for value in values):
        return from_strings(values.tolist())
    if values.dtype.kind in "Mm":
        values = values.astype(f"{values.dtype.kind}8[us]")
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        import pandas as pd

        return pa.array(list(map(str, values)), mask=pd.isna(values))


def to_numpy(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A numeric column, with NaN for its nulls."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_integer(array.type) and array.type.bit_width < 64:
        array = pc.cast(array, pa.float64())  # each further type would cost a compilation of the encoder
    batch = pa.RecordBatch.from_arrays([array], ["cells"])
    return np.asarray(batch.to_tensor(null_to_nan=array.null_count > 0, row_major=False))[:, 0]


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(1, values.type)[0], values)


def numbers_among(spellings: Sequence[str]) -> np.ndarray:
    casts = (try_cast(from_strings([spelling.replace(",", ".")]), pa.float64()) for spelling in spellings)
    return np.array([cast[0].as_py() for cast in casts if cast is not None], float)


def with_missing(column: pa.ChunkedArray, spellings: Sequence[str]) -> pa.ChunkedArray:
    """The column with nulls for these words, or for the numbers that they spell."""
    cells = pc.cast(column, column.type.value_type) if pa.types.is_dictionary(column.type) else column
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        kind = pa.float32() if pa.types.is_float32(cells.type) else pa.float64()
        cells, missing = (pc.cast(x, kind, safe=False) for x in (cells, from_numpy(numbers_among(spellings))))
    elif cells.type in (pa.string(), pa.large_string()):
        cells, missing = pc.utf8_trim_whitespace(cells), from_strings(spellings)
    else:
        return column
    is_missing = pc.is_in(cells, value_set=missing)
    return null_where(is_missing, column) if pc.any(is_missing).as_py() else column


def factorize(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, pa.Array]:
    """Each cell's index into the column's distinct values, and those values."""
    chunks = pc.dictionary_encode(column).chunks
    values = chunks[-1].dictionary if chunks else pa.nulls(0, column.type)
    return pa.chunked_array([chunk.indices for chunk in chunks], pa.int32()), values


def distinct_cells(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray]:
    """Like `factorize`, but the distinct cells keep the column's type, and a null is one of them."""
    column = pc.cast(column, pa.large_string()) if column.type == pa.string_view() else column
    if pa.types.is_nested(column.type) or not len(column):
        return np.arange(len(column)), column
    plain = pc.cast(column, column.type.value_type) if pa.types.is_dictionary(column.type) else column
    keys = np.nan_to_num(to_numpy(factorize(plain)[0]), nan=-1)
    _, first, indices = np.unique(keys, return_index=True, return_inverse=True)
    return indices, column.take(from_numpy(first))


def try_cast(column: pa.ChunkedArray | pa.Array, *types: pa.DataType) -> pa.ChunkedArray | pa.Array | None:
    """The column as the first of these types that holds every cell."""
    for candidate in types:
        try:
            pc.cast(column[:64], candidate)  # a failing cast does not stop at its first failure
            return pc.cast(column, candidate)
        except pa.ArrowInvalid:
            continue
    return None


def all_match(text: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    """Whether every cell that is not null matches in full."""
    parts = (text[:64], text) if len(text) > 64 else (text,)
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py() for part in parts
    )
