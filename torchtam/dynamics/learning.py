"""Learn a local independence graph from a series or an event log."""

from typing import Any

import numpy as np
import torch

from torchtam.data.kinds import Selection
from torchtam.data.names import is_several
from torchtam.dynamics.result import Dynamics
from torchtam.search.knowledge import Pairs
from torchtam.temporal.equivalence import Edges
from torchtam.temporal.independence import LocalIndependence, event_tests, series_tests
from torchtam.temporal.search import MAX_POOL, Known, find_graph

DEFAULT_LEVEL = 0.05


def learn(
    series: Any,
    *,
    time: Any = None,
    recording: Any = None,
    level: float = DEFAULT_LEVEL,
    lags: int | None = None,
    categorical: Selection = None,
    continuous: Selection = None,
    required_edges: Pairs | None = None,
    forbidden_edges: Pairs | None = None,
    device: str | torch.device = "auto",
) -> Dynamics:
    """Learn which columns of an evenly spaced series drive which, allowing for hidden processes.

    Cycles, the calendar, trends, shifts and wandering levels make no edges: see the result's `allowed_for`.

    Args:
        series: [steps, variables], as a tensor, array, frame or path. A list of these, or an array
            [recordings, steps, variables], holds independent recordings of one system.
        time: A column's name, or one time per row. None looks for a column of dates or one named like a
            time, and False takes the rows as they come.
        recording: A column's name, or one label per row, that tells independent recordings apart.
        level: The chance of any edge at all among processes that are in truth unrelated.
        lags: How many past steps of a cause are tested. None finds effects that start within 8 steps.
        categorical, continuous: Columns whose kind is not to be inferred.
        required_edges, forbidden_edges: (source, target) pairs that must, or must not, be directed edges.
        device: Where the tests run.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> values, truth = simulate.autoregression([[1, 1], [0, 1]], 2000)
        >>> dynamics.learn(values).graph.without_loops().directed
        [(0, 1)]
    """
    check_level(level)
    tests = series_tests(
        series,
        time=time,
        recording=recording,
        lags=lags,
        categorical=categorical,
        continuous=continuous,
        device=device,
    )
    return _learn(tests, level, required_edges, forbidden_edges)


def learn_events(
    times: Any,
    types: Any,
    *,
    recording: Any = None,
    level: float = DEFAULT_LEVEL,
    timescale: float | None = None,
    required_edges: Pairs | None = None,
    forbidden_edges: Pairs | None = None,
    device: str | torch.device = "auto",
) -> Dynamics:
    """Learn which types of event raise or lower the rate of which, allowing for hidden types.

    Rhythms, the calendar, trends and shifts in the rates make no edges: see the result's `allowed_for`.

    Args:
        times: When each event happened, as numbers or dates, in any order.
        types: Each event's label. The graph's nodes are the distinct labels, sorted.
        recording: One label per event that tells independent recordings apart.
        level: The chance of any edge at all among types that are in truth unrelated.
        timescale: About how long an effect lasts, in the unit of `times` (seconds for dates). None fits it.
        required_edges, forbidden_edges: (source, target) pairs that must, or must not, be directed edges.
        device: Where the tests run.

    Example:
        >>> from torchtam import dynamics, simulate
        >>> times, types, truth = simulate.hawkes([[1, 1], [0, 1]], 3000)
        >>> dynamics.learn_events(times, types).graph.without_loops().directed
        [(0, 1)]
    """
    check_level(level)
    tests = event_tests(times, types, recording=recording, timescale=timescale, device=device)
    return _learn(tests, level, required_edges, forbidden_edges)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level!r}.")


def _learn(
    data: LocalIndependence, level: float, required: Pairs | None, forbidden: Pairs | None
) -> Dynamics:
    found = find_graph(data.tests, level, _known(data, required, forbidden))
    notes = data.notes + tuple(
        f"{node!r} depends on more than {MAX_POOL} processes, and only the strongest {MAX_POOL} were kept."
        for node, crowded in zip(data.variables, found.crowded, strict=True)
        if crowded
    )
    settings = data.settings | {"level": level, "tests": int((~found.evidence.given).sum())}
    return Dynamics(data.nodes, settings, notes, data.columns, data.allowed_for, data.variables, found)


def _known(data: LocalIndependence, required: Pairs | None, forbidden: Pairs | None) -> Known:
    """Feedback is allowed, so required edges may form cycles."""
    known = Known(*(Edges.empty(len(data.variables)) for _ in range(2)))
    for keyword, pairs, edges in zip(
        ("required_edges", "forbidden_edges"), (required, forbidden), known, strict=True
    ):
        for pair in () if pairs is None else pairs:
            ends = list(pair) if is_several(pair) else []
            if len(ends) != 2:
                raise ValueError(f"{keyword} must hold (source, target) pairs, not {pair!r}.")
            for end in ends:
                if end not in (data.variables if edges is known.required else data.nodes):
                    reason = "was not used" if end in data.nodes else "is not one of the processes"
                    raise ValueError(f"{keyword} names {end!r}, which {reason}.")
            if edges is known.forbidden and ends[0] == ends[1]:
                raise ValueError(f"{keyword} names a loop at {ends[0]!r}, but every process drives itself.")
            if all(end in data.variables for end in ends):
                edges.directed[tuple(map(data.variables.index, ends))] = True
    for a, b in np.argwhere(known.required.directed & known.forbidden.directed):
        raise ValueError(
            f"The required edge {data.variables[a]!r} -> {data.variables[b]!r} is also forbidden."
        )
    return known
