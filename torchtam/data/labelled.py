"""Reading Stata, SPSS and SAS files with ReadStat."""

import mmap
import re
from collections.abc import Callable, Container, Sequence
from datetime import time
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torchtam.data.arrow import numbers_among
from torchtam.data.file_options import File
from torchtam.data.limits import check_memory, check_size
from torchtam.data.text import detect_encoding
from torchtam.data.value_labels import (
    LabelledColumn,
    Labels,
    apply_labels,
    build_plain_column,
    find_ambiguous_labels,
    refuse_ambiguous_labels,
)

BYTES_PER_CELL = 48  # pyreadstat and liac-arff make a Python object of each

_XPORT_RECORD_BYTES = 80
_XPORT_HEADER = b"HEADER RECORD*******"
_WIDTH = "0123456789."  # of a SAS format, as in MOOD8.
_UNICODE_STATA = re.compile(rb"<stata_dta><header><release>(?!117)")
_MAX_SAFE_DATE_OFFSET = 700_000
"""This many days before or after a format's epoch is still a date that Python can represent."""

Columns = dict[str, Sequence[Any]]
Reader = Callable[..., tuple[Columns, Any]]
"""A function of pyreadstat with its path bound. It returns the columns and their metadata."""


def read_statistical(
    path: Path,
    reader: str,
    stated: File,
    ignored: Container[str],
    continuous: Container[str],
    categorical: Container[str],
) -> pa.Table:
    """Read `path` with the pyreadstat function named `reader`, which gives None for a missing value.

    `ignored`, `continuous` and `categorical` hold the columns whose type the caller has declared.
    """
    import pyreadstat

    read = partial(getattr(pyreadstat, reader), path, output_format="dict")
    try:
        columns, metadata, encoding = _read_decoded(read, path, stated.codec, ignored)
        labels = metadata.variable_value_labels
        if reader == "read_sas7bdat" and (catalog := _find_catalog(path)):
            stored = pyreadstat.read_sas7bcat(catalog, encoding=encoding, output_format="dict")[
                1
            ].value_labels
            formats = {form.rstrip(_WIDTH): of_form for form, of_form in stored.items()}
            labels = {
                name: formats.get(form.rstrip(_WIDTH), {})
                for name, form in metadata.variable_to_label.items()
            }
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise ValueError(f"not a {path.suffix} file that can be read ({error})") from error

    typed, ambiguous = [], {}
    for name, cells in columns.items():
        column_labels = labels.get(name, {})
        is_single = metadata.readstat_variable_types[name] == "float"
        cells = _replace_missing(cells, column_labels, stated.missing_spellings, is_single)
        if name in continuous:
            typed.append(build_plain_column(name, cells))
            continue
        measure = metadata.variable_measure[name]
        typed.append(apply_labels(name, cells, column_labels, measure))
        if name not in ignored and name not in categorical:
            ambiguous[name] = find_ambiguous_labels(cells, column_labels, measure)
    refuse_ambiguous_labels(ambiguous)
    return build_arrow_table(typed)


def check_fits(row_count: int, column_count: int) -> None:
    check_size(row_count, column_count)
    check_memory(BYTES_PER_CELL * row_count * column_count, "reading the file")


def build_arrow_table(columns: Sequence[LabelledColumn]) -> pa.Table:
    return pa.Table.from_arrays(
        [array for _, array in columns], schema=pa.schema(field for field, _ in columns)
    )


def _read_decoded(
    read: Reader, path: Path, codec: str | None, ignored: Container[str]
) -> tuple[Columns, Any, str | None]:
    """Return the columns, the metadata, and the encoding that was passed to ReadStat, if any."""
    encoding = codec and codec.replace("_", "-")  # iconv's spelling
    must_detect = not (encoding or _declares_encoding(path))
    # Latin-1 maps each byte to one character, so chardet can be given the original bytes.
    columns, metadata = _read_columns(read, path, "iso8859-1" if must_detect else encoding, ignored)
    if must_detect:
        labels = (of_column.values() for of_column in metadata.variable_value_labels.values())
        texts = (
            cells for name, cells in columns.items() if metadata.readstat_variable_types[name] == "string"
        )
        strings = set(chain(columns, *labels, *texts))
        if sample := "\n".join(sorted(each for each in strings if each and not each.isascii())):
            # Other code pages would be chosen wrongly for Western text, which is these formats' default.
            encoding = detect_encoding(sample.encode("iso8859-1"), path, ("utf-8", "cp1252"))
            del columns
            columns, metadata = _read_columns(read, path, encoding, ignored)
    return columns, metadata, encoding


def _declares_encoding(path: Path) -> bool:
    """SAS transport files and Stata files before version 14 do not."""
    if path.suffix.lower() == ".dta":
        with path.open("rb") as file:
            return bool(_UNICODE_STATA.match(file.read(40)))
    return path.suffix.lower() != ".xpt"


def _read_columns(
    read: Reader, path: Path, encoding: str | None, ignored: Container[str]
) -> tuple[Columns, Any]:
    read = partial(read, encoding=encoding) if encoding else read
    _, metadata = read(metadataonly=True)
    width = metadata.number_columns or 1
    check_fits(metadata.number_rows or path.stat().st_size // (8 * width), width)  # some do not count rows
    if path.suffix.lower() == ".xpt":
        _check_transport_file(path, sum(metadata.variable_storage_width.values()))
    try:
        columns, metadata = read()
    except OverflowError:
        columns, metadata = _read_with_overflowing_dates(read, ignored)
    # pyreadstat wraps a duration at 24 hours. Stata's times of day are timestamps, not durations.
    times = [name for name, cells in columns.items() if isinstance(next(filter(None, cells), None), time)]
    if times and path.suffix.lower() != ".dta":
        columns |= read(usecols=times, disable_datetime_conversion=True)[0]
    return columns, metadata


def _read_with_overflowing_dates(read: Reader, ignored: Container[str]) -> tuple[Columns, Any]:
    """Leave the dates of `ignored` columns as numbers. Refuse another column with a date out of range."""
    columns, metadata = read(disable_datetime_conversion=True)
    names = [name for name in columns if name not in ignored]
    try:
        return columns | (read(usecols=names)[0] if names else {}), metadata
    except OverflowError:
        for name in names:
            if any(
                isinstance(cell, int | float) and abs(cell) > _MAX_SAFE_DATE_OFFSET for cell in columns[name]
            ):
                try:
                    read(usecols=[name])
                except OverflowError as error:
                    raise ValueError(
                        f"column {name!r} holds a date outside the years 1 to 9999:"
                        " correct it, or list the column in ignore= (--ignore)"
                    ) from error
        raise


def _check_transport_file(path: Path, row_bytes: int) -> None:
    """Refuse the .xpt files that ReadStat misreads. The format has no row count, only padding to a record."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(_XPORT_HEADER + b"OBS") + _XPORT_RECORD_BYTES
        if content.find(_XPORT_HEADER + b"MEMB", start) >= 0:
            raise ValueError(
                "the transport file holds several data sets (members): export one to its own file"
            )
        padding = content[len(content) - (len(content) - start) % max(row_bytes, 1) :]
        if len(content) % _XPORT_RECORD_BYTES or len(padding) >= _XPORT_RECORD_BYTES or padding.strip(b" \0"):
            raise ValueError("the transport file ends within a row or a record; was it cut off?")


def _find_catalog(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    return next(
        filter(Path.is_file, (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))), None
    )


def _replace_missing(
    cells: Sequence[Any], labels: Labels, spellings: Sequence[str], is_single: bool
) -> Sequence[Any]:
    """Replace with None each value whose code or label is in `spellings`. `is_single` means float32."""
    if not spellings:
        return cells
    missing = {*spellings, *numbers_among(spellings).astype(np.float32 if is_single else float).tolist()}
    missing |= {code for code, label in labels.items() if label.strip() in spellings}
    return [None if cell in missing else cell for cell in cells]
