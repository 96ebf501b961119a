"""The fields of dates, and dates from fields that a table holds in columns of their own."""

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

import numpy as np

from torchtam.data.table import Name

YEARS = range(1600, 2300)
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_PARTS: dict[str, list[tuple[Container[int], Container[int], str]]] = {
    # A unit's parts: how they may be numbered, and what one lasts.
    "Y": [((1,), (12,), "M"), ((1,), (4,), "3M"), ((1,), (52, 53), "7D"), ((1,), (365, 366), "D")],
    "M": [((1,), range(28, 32), "D")],
    "D": [((0, 1), range(12, 25), "h")],
    "h": [((0,), range(30, 60), "m")],
}

Dated = tuple[list[Name], np.ndarray]
"""Some columns, and the time that they tell together."""


def calendar_fields(dates: np.ndarray) -> dict[str, np.ndarray]:
    hours, days, months, years = (dates.astype(f"M8[{unit}]") for unit in "hDMY")
    hour = hours.astype(int) % 24
    day, month = (days - months).astype(int), months.astype(int) % 12
    return {
        "hour of the day": hour,
        "day of the week": days.astype(int) % 7,
        "hour of a working day or weekend": hour + 24 * (np.is_busday(days) & (np.ptp(hour) > 0)),
        "hour of the week": hours.astype(int) % (7 * 24),
        "day of the month": day,
        "days left in the month": (months + np.timedelta64(1, "M") - days).astype(int),
        "month": month,
        "day of the year": 31 * month + day,
        "year": years.astype(int),
    }


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind in "iu" or (values.dtype.kind == "f" and bool((values == values.round()).all()))


def are_years(values: np.ndarray) -> bool:
    return (
        values.dtype.kind in "iuf"
        and YEARS.start <= values.min() <= values.max() < YEARS.stop
        and is_whole(values)
    )


def refinements(name: Name, times: np.ndarray, columns: Mapping[Name, np.ndarray]) -> Iterator[Dated]:
    """These years or dates, then with each column that could be their month, day or hour, in any language."""
    yield [name], times
    if are_years(times):
        yield from _finer([name], (times.astype(int) - 1970).astype("M8[Y]"), columns)
    elif times.dtype.kind == "M" and (times == times.astype("M8[D]")).all():
        yield from _finer([name], times.astype("M8[D]"), columns)


def _finer(used: list[Name], dates: np.ndarray, columns: Mapping[Name, np.ndarray]) -> Iterator[Dated]:
    unit = np.datetime_data(dates.dtype)[0]
    for name in (name for name in columns if name not in used):
        values = _month_numbers(columns[name])
        if unit == "D" and ":" in str(values[0]):
            with suppress(ValueError):
                yield [*used, name], dates + _times_of_day(values)
        for firsts, lasts, part in _PARTS.get(unit, ()) if is_whole(values) else ():
            if values.min() in firsts and values.max() in lasts:
                start = dates
                if part == "7D":  # a year's first week holds its 4 January
                    fourth = dates + np.timedelta64(3, "D")
                    start = np.busday_offset(fourth, 0, roll="backward", weekmask="Mon")
                finer = start + (values - values.min()).astype(int).astype(f"m8[{part}]")
                yield [*used, name], finer
                if len(part) == 1:
                    yield from _finer([*used, name], finer, columns)


def _month_numbers(values: np.ndarray) -> np.ndarray:
    """Of English names. Other values stay as they are."""
    if str(values[0])[:3].lower() not in _MONTHS:
        return values
    numbers = {name: number for number, name in enumerate(_MONTHS, 1)}
    return np.array([numbers.get(str(value)[:3].lower(), 0) for value in values])


def _times_of_day(values: np.ndarray) -> np.ndarray:
    import pandas as pd

    times = pd.to_datetime("1970-01-01 " + pd.Series(values).astype(str), format="mixed")
    return times.to_numpy() - np.datetime64("1970")
