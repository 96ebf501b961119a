"""The tables that torchtam accepts. Larger ones are refused before the work starts."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from torchtam.data.table import Column, Name

MAX_COLUMNS = 20_000
MAX_ROWS = 500_000_000
MAX_LEVELS = 100_000

_ALWAYS_FITS = 1 << 27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_rows == 0:
        raise ValueError("the data has no rows")
    if n_columns == 0:
        # The second half is the wording that scikit-learn's checks look for.
        raise ValueError(
            f"the data has no columns: 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is required."
        )
    check_size(n_rows, n_columns)
    if n_rows == 1:
        raise ValueError("the data has only one row, which is one sample, and learning needs at least two")


def check_usable(columns: Sequence[Column], file: str | os.PathLike[str]) -> None:
    """A file without a single variable was most likely misread."""
    if all(column.kind == "ignored" for column in columns):
        shown = [f"{str(column.name)[:60]!r} ({column.reason})" for column in columns[:3]]
        raise ValueError(
            f"{os.fspath(file)}: no column can be used: {', '.join(shown)}{', ...' * (len(columns) > 3)}."
            " If the file was misread, give --sep, --header or --sheet; if not, give a column's kind"
        )


def check_size(n_rows: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"the data has {n_columns:,} columns, past the limit of {MAX_COLUMNS:,}"
            " (rows are samples and columns are variables)"
        )
    if n_rows > MAX_ROWS:
        raise ValueError(f"the data has {n_rows:,} rows, past the limit of {MAX_ROWS:,}")


def check_names(names: Sequence[Name]) -> None:
    # Saved files spell every name as text, where 1 and "1" are the same.
    spelled = Counter(map(str, names))
    if len(spelled) < len(names):
        name, count = spelled.most_common(1)[0]
        raise ValueError(f"duplicate column name: {count} columns are called {name!r}")


def check_memory(n_bytes: int, purpose: str) -> None:
    """Refuse an allocation for which the system would kill the process."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := free_memory()):
        raise ValueError(
            f"{purpose} needs about {n_bytes / 2**30:,.1f} GiB of memory, past the limit of"
            f" {free / 2**30:,.1f} GiB that is free: use fewer rows or columns"
        )


def free_memory() -> int:
    """The bytes that this process can still take, of the machine's memory and of its container's."""
    import psutil

    quotas = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    held = psutil.Process().memory_info().rss
    return min(
        [psutil.virtual_memory().available, *(int(quota) - held for quota in quotas if quota.isdigit())]
    )
