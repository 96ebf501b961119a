"""Putting the rows of a series in order: which recording each belongs to, and when it was taken."""

from typing import NamedTuple

import numpy as np

from torchtam.arrays import Flags, Floats, Int64

SPACING_TOLERANCE = 0.12
"""Of one step. It admits months, days around a change of the clocks, and a logger's jitter."""


class Timeline(NamedTuple):
    order: Int64
    """The rows by recording, then by time. The other fields follow this order."""
    step: Int64
    """Steps since the start of the recording."""
    follows: Flags
    """Whether a row comes exactly one step after the one before it."""
    recording: Int64
    tick: Int64
    """Steps since the earliest row of all."""
    spacing: float
    """The mean length of a step."""

    @property
    def n_gaps(self) -> int:
        return int((~self.follows & (self.step > 0)).sum())

    def depth(self, complete: Flags) -> Int64:
        """How many unbroken complete rows precede each complete row, and -1 for an incomplete one."""
        rows = np.arange(len(complete))
        continues = self.follows & np.append(False, complete[:-1])
        return np.where(complete, rows - np.maximum.accumulate(np.where(continues, 0, rows)), -1)


def timeline(n_rows: int, times: Floats | None, recordings: Int64 | None, what: str) -> Timeline:
    """Without `times`, each recording's rows are consecutive steps. Skipped steps are allowed."""
    recordings = np.zeros(n_rows, np.int64) if recordings is None else recordings
    for name, values in (("time", times), ("recording", recordings)):
        if values is not None and len(values) != n_rows:
            raise ValueError(f"{name} has {len(values):,} values, but the series has {n_rows:,} rows.")
    order = np.argsort(recordings, kind="stable") if times is None else np.lexsort((times, recordings))
    within = np.append(False, np.diff(recordings[order]) == 0)
    steps = within.astype(np.int64)
    if times is not None and within.any():
        steps[within] = _whole_steps(np.diff(times[order])[within[1:]], order[within], what)
    total, follows = steps.cumsum(), steps == 1
    step = total - np.maximum.accumulate(np.where(within, 0, total))
    if times is None or not follows.any():
        return Timeline(order, step, follows, recordings[order], step, 1)
    spacing = float(np.diff(times[order])[follows[1:]].mean())
    starts = np.rint(times[order][~within] / spacing).clip(max=1e15).astype(np.int64)
    return Timeline(order, step, follows, recordings[order], step + starts[(~within).cumsum() - 1], spacing)


def _whole_steps(gaps: Floats, rows: Int64, what: str) -> Floats:
    events = "If the rows are events, use learn_events, or --type on the command line."
    if not gaps.all():
        raise ValueError(
            f"{what} repeats a time in row {rows[gaps.argmin()] + 1}. If the rows come from several "
            f"recordings, name the column that tells them apart as the recording. {events}"
        )
    usual = np.quantile(gaps, 0.5, method="lower")
    steps = np.rint(gaps / usual).clip(1, 1e9)
    # A break of two steps or more ends a stretch, so its exact length does not matter.
    uneven = (np.abs(gaps / usual - steps) > SPACING_TOLERANCE) & (steps < 2)
    if uneven.any():
        first = uneven.argmax()
        raise ValueError(
            f"{what} is unevenly spaced: the usual step is {usual:g}, but row {rows[first] + 1} comes after "
            f"{gaps[first]:g}. Resample the series to even steps. {events}"
        )
    return steps
