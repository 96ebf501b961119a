"""Reading a user's times and labels, and finding the columns that tell the time."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import torch

from torchtam.arrays import Floats, Int64
from torchtam.data.table import Name
from torchtam.temporal.calendar import YEARS, Dated, are_years, is_whole, refinements
from torchtam.temporal.timeline import timeline

_CLOCK = re.compile(r"(?i)^(time|date|date.?time)\s*([(\[].*|_(s|ms|sec|min|h|utc))?$|time.?stamp")
_PERHAPS_CLOCK = re.compile(
    r"(?i)(^|[\W_])(t|time|date|(time)?step|tick|frame|period|year|month|week|day|hour|minute|sec(ond)?)s?($|[\W_])"
)
_OFFSET = r"(?<=:\d\d)(\.\d+)? ?[+-]\d\d:?\d\d$"
_SAMPLE = 20


def column_names(data: Any) -> list[Name]:
    """Empty for an array."""
    if isinstance(data, Mapping):
        return list(data)
    return list(getattr(data, "column_names", getattr(data, "columns", [])))


def column(data: Any, name: Name) -> np.ndarray:
    if not (names := column_names(data)):
        if not (isinstance(name, int | np.integer) and np.ndim(data) == 2 and 0 <= name < len(data[0])):
            raise ValueError(f"There is no column {name!r}: the columns of an array are 0, 1, 2 and so on.")
        return vector((data if isinstance(data, torch.Tensor) else np.asarray(data))[:, name], str(name))
    if name not in names:
        raise ValueError(f"There is no column {name!r}. The columns are {', '.join(map(str, names[:30]))}.")
    return vector(data[name], f"Column {name!r}")


def vector(values: Any, what: str) -> np.ndarray:
    array = values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
    if array.ndim != 1:
        raise ValueError(f"{what} must hold one value for each row, but has the shape {list(array.shape)}.")
    return array


def labelled(values: np.ndarray, what: str) -> tuple[list[Any], Int64]:
    """The distinct values, sorted, and each row's index among them."""
    if (absent := np.flatnonzero((values != values) | np.equal(values.astype(object), None))).size:  # type: ignore[call-overload]
        raise ValueError(f"{what} is missing in row {absent[0] + 1}.")
    labels, codes = np.unique(values, return_inverse=True)
    return labels.tolist(), codes.astype(np.int64)


def read_times(times: np.ndarray, what: str) -> np.ndarray:
    """As numbers, durations or dates."""
    if times.dtype.kind in "OUST":
        times = _parsed(times, what)
    if (absent := np.flatnonzero(~np.isfinite(times))).size:
        raise ValueError(f"{what} is missing or infinite in row {absent[0] + 1}.")
    return _compact_dates(times) if len(times) and is_whole(times) else times


def elapsed(times: np.ndarray) -> Floats:
    """Time since the earliest, in the unit given, or in seconds for dates."""
    if times.dtype.kind in "Mm":
        times = (
            times.astype(f"{times.dtype.kind}8[us]") if np.datetime_data(times.dtype)[0] in "YM" else times
        )
        return (times - times.min()) / np.timedelta64(1, "s")
    times = times.astype(np.int64 if times.dtype.kind in "iub" else np.float64)
    return (times - times.min()).astype(np.float64) if len(times) else times


def local_dates(written: np.ndarray, times: np.ndarray) -> np.ndarray | None:
    """As the clocks on the wall showed them, which is what weekends and office hours follow."""
    if times.dtype.kind != "M":
        return None
    if re.search(_OFFSET, str(written[0])):
        times = _parsed(np.array([re.sub(_OFFSET, "", str(one)) for one in written]), "The time")
    return times.astype("M8[us]")


def _compact_dates(numbers: np.ndarray) -> np.ndarray:
    """202401 and 20240131 are dates if all the numbers can be."""
    for scale, layout in ((100, "%Y%m"), (10_000, "%Y%m%d")):
        if YEARS.start * scale <= numbers.min() <= numbers.max() < YEARS.stop * scale:
            import pandas as pd

            with suppress(ValueError):
                return pd.to_datetime(numbers.astype(np.int64).astype(str), format=layout).to_numpy()
    return numbers


def _parsed(times: np.ndarray, what: str) -> np.ndarray:
    """Written times, if every reading that fits them all gives the same result."""
    import pandas as pd

    text = pd.Series(times).astype(str)
    if (absent := np.flatnonzero(pd.isna(times))).size:
        raise ValueError(f"{what} is missing in row {absent[0] + 1}.")
    with warnings.catch_warnings(action="ignore"):  # pandas warns about the readings that do not fit
        if (numbers := pd.to_numeric(text, errors="coerce")).notna().all():
            return numbers.to_numpy()
        if (dates := pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")).notna().all():
            return dates.dt.tz_localize(None).to_numpy()
        readings = [
            pd.to_datetime(text, dayfirst=first, utc=True, errors="coerce") for first in (True, False)
        ]
    if not (fitting := [dates for dates in readings if dates.notna().all()]):
        bad = text[min((dates.isna() for dates in readings), key=sum)].iloc[0]
        raise ValueError(f"{what} holds {bad!r}, which is not a time. Use numbers, or dates like 2024-01-31.")
    if not fitting[0].equals(fitting[-1]):
        raise ValueError(f"{what} could have the day or the month first. Write dates like 2024-01-31.")
    return fitting[0].dt.tz_localize(None).to_numpy()


def clock_columns(data: Any, besides: Any) -> tuple[list[Name], list[Name]]:
    """The columns that tell the time by their name or their dates, and those that perhaps do."""
    names = [name for name in column_names(data) if not (isinstance(besides, str) and name == besides)]
    sure = [name for name in names if _CLOCK.search(str(name)) or _holds_dates(column(data, name))]
    return sure, [name for name in names if name not in sure and _PERHAPS_CLOCK.search(str(name))]


def find_times(data: Any, name: Name | None, recordings: Int64 | None, besides: Any) -> Dated | None:
    """The times of a series, from this column or any. Years may need a month, and dates an hour."""
    sure, perhaps = clock_columns(data, besides) if name is None else ([name], [])
    columns = {
        one: np.asarray(data[one]) for one in column_names(data) if one is not besides and one != besides
    }
    years = [
        one for one, values in columns.items() if name is None and values.ndim == 1 and are_years(values)
    ]

    def readings(start: Name) -> Iterator[Dated]:
        with suppress(ValueError):
            yield from refinements(start, read_times(column(data, start), ""), columns)

    for start in dict.fromkeys([*sure, *perhaps, *years]):
        for names, times in readings(start):
            with suppress(ValueError):
                n_gaps = timeline(len(times), elapsed(times), recordings, "").n_gaps
                if (names == [start] and start in sure) or n_gaps < len(times) / 4:
                    return names, times
    return ([sure[0]], read_times(column(data, sure[0]), f"Column {sure[0]!r}")) if sure else None


def _holds_dates(values: np.ndarray) -> bool:
    if values.dtype.kind == "M" or any(isinstance(value, date) for value in values[:1]):
        return True
    if values.dtype.kind not in "OUT":
        return False
    sample = {str(value) for value in values[:: max(len(values) // _SAMPLE, 1)]} - {"None", "nan"}
    # Labels such as "10-19" also pass for dates, but they repeat.
    if 2 * len(sample) <= _SAMPLE or not all(len(re.findall(r"\d", text)) >= 2 for text in sample):
        return False
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(list(sample), format="mixed", utc=True, errors="coerce")
    return bool(
        dates.year.isin(YEARS).all() and pd.to_numeric(pd.Series(list(sample)), errors="coerce").isna().all()
    )
