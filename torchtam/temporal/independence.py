"""From a user's series or event log to local independence tests about its named processes."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from torchtam.arrays import Int64
from torchtam.data.encoding import encode
from torchtam.data.kinds import Selection
from torchtam.data.names import as_list
from torchtam.data.table import Column, Name, Table
from torchtam.devices import CPU, run_on
from torchtam.preprocessing.sentinels import mask_sentinels
from torchtam.temporal.background import Finding
from torchtam.temporal.event_rates import EventRates
from torchtam.temporal.event_regression import build_event_tests
from torchtam.temporal.events import TESTED_RATES, EventLog, best_timescales, event_log
from torchtam.temporal.features import Features, features_of, read_counts
from torchtam.temporal.patterns import Clock
from torchtam.temporal.regression import Tests
from torchtam.temporal.series import EXTRA_HISTORY, TESTED_LAGS, LaggedSeries, check_steps, check_width
from torchtam.temporal.timeline import Timeline, timeline
from torchtam.temporal.times import column, elapsed, find_times, labelled, local_dates, read_times, vector

SAME_STEP_CORRELATION = 0.4


class Allowance(NamedTuple):
    """Something that time itself explains. It was allowed for in every process."""

    pattern: str
    """Such as "a cycle of 12 steps"."""
    processes: tuple[Any, ...]
    """Those in which it is clear."""


class _Times(NamedTuple):
    columns: list[Name]
    what: str
    """What messages call them."""
    values: np.ndarray
    dates: np.ndarray | None


@dataclass(frozen=True, eq=False)
class LocalIndependence:
    """Tests of whether one process's past helps to predict another, given the past of others.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> values, truth = simulate.autoregression([[1, 1], [0, 1]], 2000)
        >>> dynamics.series_tests(values).p_values([(0, []), (1, [])]).shape
        torch.Size([2, 2])
    """

    nodes: list[Any]
    variables: list[Any]
    """The nodes that vary, in the order that `tests` knows them. The others are independent of all."""
    tests: Tests
    settings: dict[str, Any]
    notes: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()
    allowed_for: tuple[Allowance, ...] = ()

    def p_value(self, source: Any, target: Any, given: Iterable[Any] = ()) -> float:
        """The target's own past is always given."""
        return float(self.p_values([(target, given)])[0, self._node(source)])

    def p_values(self, queries: Sequence[tuple[Any, Iterable[Any]]]) -> torch.Tensor:
        """[queries, nodes]: for each (target, given), the p-value of every node as the source."""
        masks = np.zeros((len(queries), len(self.nodes)), bool)
        for mask, (target, given) in zip(masks, queries, strict=True):
            mask[[self._node(node) for node in (target, *([given] if isinstance(given, str) else given))]] = (
                True
            )
        varying = [self._node(node) for node in self.variables]
        asked = [row for row, (target, _) in enumerate(queries) if target in self.variables]
        targets = np.array([self.variables.index(queries[row][0]) for row in asked], np.int64)
        p_values = np.ones(masks.shape)
        p_values[np.ix_(asked, varying)] = np.exp(self.tests.log_p(targets, masks[np.ix_(asked, varying)]))
        return torch.from_numpy(p_values)

    def _node(self, node: Any) -> int:
        if node not in self.nodes:
            raise ValueError(f"{node!r} is not one of the processes.")
        return self.nodes.index(node)


def series_tests(
    series: Any,
    *,
    time: Any = None,
    recording: Any = None,
    lags: int | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    device: str | torch.device = "auto",
) -> LocalIndependence:
    """Tests for a series of shape [steps, variables]. The keywords are those of `learn`.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> values, truth = simulate.autoregression([[1, 1], [0, 1]], 2000)
        >>> dynamics.series_tests(values).p_value(0, 1) < 0.001
        True
    """
    if lags is not None and (not isinstance(lags, int | np.integer) or lags < 1):
        raise ValueError(f"lags must be a whole number of at least 1, not {lags!r}.")
    if isinstance(series, str | os.PathLike):
        from torchtam.data.files import read_file

        series = read_file(series, (), *({*map(str, as_list(names))} for names in (continuous, categorical)))
    if _is_stack(series):
        if recording is not None or time is not None:
            raise ValueError(
                "A list or 3-D array holds one recording per item, so give no recording or time."
            )
        recording, series = np.repeat(np.arange(len(series)), [len(part) for part in series]), list(series)
    recordings = None if recording is None else labelled(*_values(series, recording, "recording"))[1]
    table = encode(series, categorical=categorical, continuous=continuous)
    times = _times(series, time, recordings, recording if _is_name(recording) else None)
    not_variables = [*(times.columns if times else ()), *[recording] * _is_name(recording)]
    if not_variables:
        table = table.select([p for p, name in enumerate(table.names) if name not in not_variables])
    if not table.variables:
        raise ValueError("No column varies over time, so there is no process to learn about.")
    return table.run_on(device, lambda there: _series_tests(there, times, recordings, lags))


def _series_tests(
    table: Table, times: _Times | None, recordings: Int64 | None, lags: int | None
) -> LocalIndependence:
    table = mask_sentinels(read_counts(table))
    what = times.what if times else ""
    line = timeline(table.n_rows, elapsed(times.values) if times else None, recordings, what)
    if shuffled := bool((np.diff(line.order) < 0).any()):
        table = table.subsample(torch.as_tensor(line.order, device=table.device))
    complete = ~table.holes().any(0).cpu().numpy() if table.has_holes else np.ones(table.n_rows, bool)
    depth = line.depth(complete)
    check_steps(depth, (lags or 1) + 1)
    check_width(len(table.variables), sum(table.n_levels) - len(table.codes) + len(table.values), 2)
    features = features_of(table, complete, _clock(line, depth, times), lags or TESTED_LAGS)
    lagged = LaggedSeries(features, line.step, line.depth(features.settled), lags)

    variables = [table.names[position] for position in table.variables]
    remarks = {
        f"Rows were put in order of time ({what[:1].lower()}{what[1:]}).": shuffled and times is not None,
        f"Time skips ahead in {line.n_gaps:,} places, and no test looks across those gaps.": line.n_gaps,
        f"{(~complete).sum():,} rows have a missing cell, and no test looks across them.": ~complete.all(),
        f"There was room for only {lagged.history} steps of history, so a hidden process may cause extra "
        "edges.": lagged.history < lagged.lags + EXTRA_HISTORY - 1,
    }
    notes = [note for note, applies in remarks.items() if applies] + _same_step_notes(lagged, variables)
    notes += _column_notes(table, [variables[node] for node in np.flatnonzero(features.told_by_time)])
    settings = {
        "time": _time_setting(times),
        "recordings": 1 if recordings is None else int(recordings.max()) + 1,
        "steps": len(lagged.rows),
        "lags": lagged.lags,
        "history": lagged.history,
        "device": str(table.device),
    }
    tests, allowed_for = _tests(table, lagged, features), _allowances(features.findings, variables)
    return LocalIndependence(table.names, variables, tests, settings, (*notes,), table.columns, allowed_for)


def event_tests(
    times: Any,
    types: Any,
    *,
    recording: Any = None,
    timescale: float | None = None,
    device: str | torch.device = "auto",
) -> LocalIndependence:
    """Tests for an event log. The keywords are those of `learn_events`.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> times, types, truth = simulate.hawkes([[1, 1], [0, 1]], 3000)
        >>> dynamics.event_tests(times, types).p_value(0, 1) < 0.001
        True
    """
    if timescale is not None and not 0 < timescale < np.inf:
        raise ValueError(f"timescale must be a positive number, not {timescale!r}.")
    home = times.device if isinstance(times, torch.Tensor) else CPU
    written = vector(times, "times")
    moments = read_times(written, "The time")
    times = elapsed(moments)
    names, codes = labelled(vector(types, "types"), "The event type")
    recordings = np.zeros(len(times), np.int64)
    if recording is not None:
        recordings = labelled(vector(recording, "recording"), "The recording")[1]
    for name, values in (("types", codes), ("recording", recordings)):
        if len(values) != len(times):
            raise ValueError(f"{name} has {len(values):,} values, but times has {len(times):,}.")
    log = event_log(times, codes, recordings)
    earliest = [times.argmin()]
    origin = local_dates(written[earliest], moments[earliest])
    job = partial(_event_tests, log, names, None if origin is None else origin[0], timescale)
    return run_on(device, home, len(times) * len(names), job)


def _event_tests(
    log: EventLog,
    names: list[Any],
    origin: np.datetime64 | None,
    timescale: float | None,
    device: torch.device,
) -> LocalIndependence:
    scales = timescale / np.array(TESTED_RATES) if timescale else best_timescales(log)
    rates = EventRates(log, scales[1], origin, device)
    if (findings := rates.background.findings) and not timescale:
        scales = best_timescales(log, rates.profiles[log.types, rates.bins])
    settings = {
        "recordings": int(log.first.sum()),
        "events": len(log.times),
        "timescale": float(scales[1]),
        "quickest": float(scales[0]),
        "slowest": float(scales[-1]),
        "device": str(device),
    }
    tests = build_event_tests(log, scales, rates if findings else None, device)
    notes = tuple(_describe_timestamps(log, names))
    return LocalIndependence(names, names, tests, settings, notes, allowed_for=_allowances(findings, names))


def _describe_timestamps(log: EventLog, names: list[Any]) -> Iterator[str]:
    """Yield notes on the types with coarse timestamps, and on the pairs of types with excess ties."""
    for index, grid in enumerate(log.grids[1:], 1):
        coarse = _abbreviate([repr(names[one]) for one in np.flatnonzero(log.grid_indices == index)])
        yield f"The timestamps of {coarse} have a resolution of {grid.resolution:.3g}, and others are finer."
    is_tied, precedes = log.ties
    if pairs := [f"{names[a]!r} before {names[b]!r}" for a, b in np.argwhere(precedes)]:
        yield f"Tied events were ordered by the log or by adjacent ticks: {_abbreviate(pairs)}."
    unordered = np.argwhere(np.triu(is_tied & ~precedes & ~precedes.T))
    if pairs := [f"{names[a]!r} with {names[b]!r}" for a, b in unordered]:
        yield (
            f"Timestamps are tied more often than chance, in unknown order: {_abbreviate(pairs)}. An effect "
            "or a latent confounder that acts within one tick has no edge; finer timestamps would show it."
        )


def _abbreviate(items: list[str], max_count: int = 10) -> str:
    return ", ".join(items[:max_count]) + f" and {len(items) - max_count:,} more" * (len(items) > max_count)


def _tests(table: Table, lagged: LaggedSeries, features: Features) -> Tests:
    if len(table.codes) < 2:
        return lagged.tests()
    from torchtam.temporal.interactions import InteractionTests

    timed = [np.zeros_like(features.uneven), *(one.series for one in features.findings)]
    return InteractionTests(table, lagged, np.any(timed, 0))


def _allowances(findings: list[Finding], names: list[Any]) -> tuple[Allowance, ...]:
    shown: dict[str, Any] = {}
    for what, series in findings:
        shown[what] = shown.get(what, False) | series
    return tuple(Allowance(what, (*(names[i] for i in np.flatnonzero(shown[what])),)) for what in shown)


def _times(series: Any, time: Any, recordings: Int64 | None, besides: Name | None) -> _Times | None:
    index = getattr(getattr(series, "index", None), "dtype", np.dtype(int))
    if time is None and (index.kind in "Mm" or index.name.startswith("period")):
        time = series.index
    if time is False:
        return None
    if time is not None and not _is_name(time):
        values = read_times(written := vector(time, "time"), "The time")
        return _Times([], "The time", values, local_dates(written, values))
    if (found := find_times(series, time, recordings, besides)) is None:
        return None
    names, values = found
    what = f"Column {' with '.join(map(repr, names))}"
    return _Times(names, what, values, local_dates(column(series, names[0]), values))


def _time_setting(times: _Times | None) -> Name | list[Name] | None:
    names = times.columns if times else []
    return names[0] if len(names) == 1 else names or None


def _clock(line: Timeline, depth: Int64, times: _Times | None) -> Clock:
    complete = depth >= 0
    dates = None if times is None or times.dates is None else times.dates[line.order][complete]
    return Clock.of(line.tick[complete], line.recording[complete], depth[complete], dates)


def _is_stack(series: Any) -> bool:
    if isinstance(series, list | tuple):
        return len(series) > 0 and np.ndim(series[0]) == 2
    return getattr(series, "ndim", 2) == 3


def _is_name(selector: Any) -> bool:
    return isinstance(selector, str | int | np.integer) and selector is not False


def _values(series: Any, selector: Any, keyword: str) -> tuple[np.ndarray, str]:
    """A column of the series or a vector beside it, and what messages call it."""
    if _is_name(selector):
        return column(series, selector), f"Column {selector!r}"
    return vector(selector, keyword), f"The {keyword}"


def _column_notes(table: Table, told_by_time: list[Name]) -> Iterator[str]:
    yield from (f"Time alone determines {name!r}, so it has no edges." for name in told_by_time)
    for one in table.columns:
        if one.missing_codes:
            codes = " or ".join(f"{code:g}" for code in one.missing_codes)
            yield f"In column {one.name!r}, a cell of {codes} was taken as missing."
        if one.kind == "ignored":
            yield f"Column {one.name!r} was not used: {one.reason}."


def _same_step_notes(lagged: LaggedSeries, variables: list[Name]) -> list[str]:
    """Effects faster than one step are outside the theory, and this is how they show."""
    owner = lagged.owners
    between = lagged.noise_correlation.abs().cpu().numpy() * (owner < owner[:, None])
    if not between.max() > SAME_STEP_CORRELATION:
        return []
    second, first = (variables[owner[feature]] for feature in divmod(int(between.argmax()), len(owner)))
    return [
        f"{first!r} and {second!r} move together within one step (correlation {between.max():.2f}). They "
        "share a hidden driver, or one acts faster than the sampling: then indirect effects may look direct."
    ]
