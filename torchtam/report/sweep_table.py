"""A sweep's results, and their means over the replications of each setting."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple


class Row(NamedTuple):
    """One replication, or the error that ended its job."""

    job: str
    settings: dict[str, Any]
    replication: int
    results: dict[str, float]
    device: str
    error: str | None = None


class Mean(NamedTuple):
    value: float
    standard_error: float


class Cell(NamedTuple):
    """The replications of one method on one setting of the data, whatever their seeds."""

    data: dict[str, Any]
    method: str
    size: int
    means: dict[str, Mean]


class Sweep:
    def __init__(
        self, rows: Sequence[Row], environments: Sequence[dict[str, Any]] = (), outdated: int = 0
    ) -> None:
        self.setting_names = sorted(_names(row.settings for row in rows), key=_group_rank)
        self.result_names = _names(row.results for row in rows)
        self.rows = sorted(rows, key=self._position)
        self.finished = [row for row in self.rows if not row.error]
        self.failed = [row for row in self.rows if row.error]
        self.environments = environments
        self.outdated = outdated

    def summary(self) -> str:
        text = f"Replications: {len(self.finished):,}. Jobs: {len({row.job for row in self.rows}):,}."
        if self.outdated:
            text += f" Left out, since a plug-in was edited after they ran: {self.outdated:,} more."
        return f"{text} Failed or unfinished jobs: {len(self.failed):,}." if self.failed else text

    @cached_property
    def cells(self) -> list[Cell]:
        groups: defaultdict[Any, dict[Any, dict[str, float]]] = defaultdict(dict)
        for row in self.finished:
            # By data set, which two jobs share if one said device=auto and the other device=cpu.
            results = groups[tuple(_part(row.settings, "data").items()), self.label(row)]
            results[row.settings["seed"], row.replication] = row.results
        return [
            Cell(dict(data), method, len(results), means_of(list(results.values())))
            for (data, method), results in groups.items()
        ]

    def label(self, row: Row) -> str:
        """The method's name, and whatever tells it from other methods of that name."""
        method = _method(row)
        differences = {key: method[key] for key in self._method_differences[method["name"]] if key in method}
        return f"{method['name']} ({spelled(differences)})" if differences else method["name"]

    @cached_property
    def _method_differences(self) -> dict[str, list[str]]:
        namesakes = defaultdict(list)
        for row in self.finished:
            namesakes[row.settings["method.name"]].append(_method(row))
        return {name: varying(methods) for name, methods in namesakes.items()}

    def _position(self, row: Row) -> list[Any]:
        values = [*map(row.settings.get, self.setting_names), row.device, row.replication]
        return [(0, value) if isinstance(value, int | float) else (1, str(value)) for value in values]


def means_of(results: Sequence[Mapping[str, float]]) -> dict[str, Mean]:
    """Where a result is absent or NaN, the mean is of the others."""
    means = {}
    for name in _names(results):
        if values := [row[name] for row in results if math.isfinite(row.get(name, math.nan))]:
            spread = statistics.stdev(values) if len(values) > 1 else 0.0
            means[name] = Mean(statistics.fmean(values), spread / math.sqrt(len(values)))
    return means


def varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys on which some of these differ."""
    return [key for key in _names(settings) if len({each.get(key) for each in settings}) > 1]


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items() if value is not None)


def _method(row: Row) -> dict[str, Any]:
    """Times are comparable only on one kind of device and one number of threads."""
    hardware = {"device": row.device.partition(":")[0], "threads": row.settings.get("threads")}
    own = _part(row.settings, "method")
    return own | {key: value for key, value in hardware.items() if key not in own}


def _group_rank(name: str) -> tuple[bool, bool]:
    """The data's settings, then the method's, then the job's."""
    return not name.startswith("data."), not name.startswith("method.")


def _part(settings: Mapping[str, Any], group: str) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in settings.items() if key.startswith(f"{group}.")}


def _names(mappings: Iterable[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))
