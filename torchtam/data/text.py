"""Opening a text file, compressed or not, in the given encoding or in the one that chardet detects."""

import csv
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from torchtam.data.limits import check_memory

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}

# What Windows, Excel and Unix write. A table has too little prose to tell rarer encodings from these.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp932", "cp949", "gb18030"),
)
_CHUNK_BYTES = 1 << 16


class Text:
    """One pass finds the size and the first non-ASCII byte, which may lie anywhere and chardet has to see."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        check_memory(path.stat().st_size, "reading the file")
        self._source = str(path) if path.is_file() else pa.py_buffer(path.read_bytes())  # a pipe reads once
        self._compression = COMPRESSIONS.get(path.suffix.lower())
        sample, self.n_bytes, self.n_lines = b"", 0, 0
        with self.stream() as file:
            while chunk := file.read(_CHUNK_BYTES):
                if not sample or (sample.isascii() and not chunk.isascii()):
                    sample = chunk
                elif len(sample) == _CHUNK_BYTES and not sample.isascii():
                    sample += chunk
                self.n_bytes += len(chunk)
                self.n_lines += chunk.count(b"\n")
                if self.n_bytes % (1 << 28) == 0:
                    check_memory(2 * self.n_bytes, "reading the file")
        self.encoding = encoding or detect_encoding(sample, path)

    def stream(self) -> pa.NativeFile:
        return pa.input_stream(self._source, compression=self._compression)

    def open(self, errors: str = "strict") -> io.TextIOWrapper:
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding  # skips a byte order mark
        return io.TextIOWrapper(self.stream(), encoding, errors, newline="")


def detect_encoding(sample: bytes, path: Path, candidates: Sequence[str] = _ENCODINGS) -> str:
    """Return the codec among `candidates` that chardet detects in `sample`, which comes from `path`."""
    import chardet  # other formats need only COMPRESSIONS

    result = chardet.detect(sample, include_encodings=candidates, compat_names=False)
    if (encoding := result["encoding"]) is None:
        raise ValueError("the file is not text, and its extension names no other format")
    if sample and result["confidence"] < chardet.MINIMUM_THRESHOLD:
        warnings.warn(
            f"{path}: the encoding is uncertain, and {encoding} is assumed;"
            " if names or levels are garbled, give --encoding (torchtam.File's encoding=)",
            UnicodeWarning,
            stacklevel=1,
        )
    return "utf-8" if encoding == "ascii" else encoding


@contextmanager
def allow_long_fields() -> Iterator[None]:
    """Suspend the csv module's process-wide limit of 131,072 characters in a field."""
    previous_limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(previous_limit)
