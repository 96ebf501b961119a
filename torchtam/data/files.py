"""Reading a table from a file, by its extension."""

import csv
import re
from collections.abc import Container, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa

from torchtam.data.arrow import from_numpy, numbers_among, with_missing
from torchtam.data.file_options import File
from torchtam.data.limits import check_memory, check_names, check_size
from torchtam.data.text import COMPRESSIONS

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TYPED = (".parquet", ".pq", ".feather", ".arrow", *_WORKBOOKS)
_STATISTICAL = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_NOT_TABLES = (".json", ".jsonl", ".npz", ".pickle", ".pkl", ".pt", ".pth", ".zip")
_DECODING_FAILURE = re.compile("invalid UTF8|requested encoding|character set")


def read_table(
    path: str | PathLike[str],
    ignored: Container[str] = (),
    continuous: Container[str] = (),
    categorical: Container[str] = (),
) -> pa.Table:
    """The table in a file, with typed columns. Any unknown extension is taken for delimited text.

    The columns named in `ignored` are there too, but their numbers are never refused as ambiguous. Nor are
    the value labels of those in `categorical`. Those in `continuous` keep their numbers in spite of labels.
    """
    content = read_file(path, ignored, continuous, categorical)
    return content if isinstance(content, pa.Table) else _array_table(content, Path(path))


def read_file(
    path: str | PathLike[str],
    ignored: Container[str] = (),
    continuous: Container[str] = (),
    categorical: Container[str] = (),
) -> pa.Table | np.ndarray:
    """As `read_table`, but a .npy file gives its array, mapped into memory."""
    file, stated = Path(path).expanduser(), File.of(path)
    with naming(file):
        content = _read(file, stated, ignored, continuous, categorical)
        if isinstance(content, pa.Table):
            check_names(content.column_names)
        if not (missing := stated.missing_spellings):
            return content
        if isinstance(content, np.ndarray):
            if content.dtype.kind in "iuf":  # stays an array, whose columns are numbered
                return np.ma.masked_where(np.isin(content, numbers_among(missing)), content)
            content = _array_table(content, "--missing")
        return pa.table([with_missing(column, missing) for column in content.columns], schema=content.schema)


def _read(
    file: Path, stated: File, ignored: Container[str], continuous: Container[str], categorical: Container[str]
) -> pa.Table | np.ndarray:
    """Each reader's libraries load only when it is needed."""
    suffix = file.suffix.lower()
    if suffix in _NOT_TABLES:
        raise ValueError(f"{suffix} files are not read: use CSV, TSV, Parquet, Feather, xlsx or .npy")
    if suffix in _WORKBOOKS:
        from torchtam.data.workbook import read_workbook

        stated.check_only("header", "decimal", "sheet")
        return read_workbook(file, stated, ignored)
    if suffix in _STATISTICAL:
        from torchtam.data.labelled import read_statistical

        stated.check_only(*["encoding"] * (suffix != ".por"))  # a portable file has its own character table
        return read_statistical(file, _STATISTICAL[suffix], stated, ignored, continuous, categorical)
    if ".arff" in (suffix, Path(file.stem).suffix.lower()) and suffix in (".arff", *COMPRESSIONS):
        from torchtam.data.weka import read_arff

        stated.check_only("encoding")
        return read_arff(file, stated.codec)
    if suffix not in (*TYPED, ".npy"):
        from torchtam.data.delimited import read_delimited

        stated.check_only("sep", "header", "decimal", "encoding")
        return read_delimited(file, stated, ignored)
    stated.check_only()
    if suffix == ".npy":
        return np.lib.format.open_memmap(file, mode="r")  # never unpickles
    if suffix in (".parquet", ".pq"):
        return _read_parquet(file)
    return _without_index(pa.ipc.open_file(pa.memory_map(str(file))).read_all())


def _array_table(array: np.ndarray, context: object) -> pa.Table:
    if array.dtype.names:
        return pa.table({name: from_numpy(array[name]) for name in array.dtype.names})
    if array.ndim != 2:
        raise ValueError(f"{context}: the array must have the shape [rows, columns], not {list(array.shape)}")
    return pa.table({str(j): from_numpy(column) for j, column in enumerate(array.T)})


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Whatever a reader finds wrong is bad input, and the message says in which file."""
    try:
        file.stat()
        yield
    except (ValueError, OSError, csv.Error, BadZipFile, pa.ArrowException) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        kind = MissingFileError if isinstance(error, FileNotFoundError) else ValueError
        # Arrow and ReadStat report a decoding failure only in their messages.
        is_undecodable = isinstance(error, UnicodeError) or _DECODING_FAILURE.search(str(error))
        hint = "; give the file's encoding with --encoding" if is_undecodable else ""
        raise kind(f"{file}: {cause}{hint}") from error


class MissingFileError(FileNotFoundError, ValueError):
    """Bad input like any other, and the error that Python users expect of a wrong path."""


def _read_parquet(file: Path) -> pa.Table:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file) as parquet:
        n_rows, schema = parquet.metadata.num_rows, parquet.schema_arrow
        check_size(n_rows, len(schema))
        row_bytes = sum(
            field.type.bit_width // 8 if pa.types.is_primitive(field.type) else 16 for field in schema
        )
        check_memory(2 * n_rows * row_bytes, "reading the file")
        return _without_index(parquet.read(use_threads=False))


def _without_index(table: pa.Table) -> pa.Table:
    """A frame's index is not one of its variables, in a file either."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return table.drop_columns([name for name in index if name in table.column_names])
