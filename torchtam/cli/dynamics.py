"""`torchtam dynamics`: which processes drive which, from a series or an event log."""

import argparse
import sys
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from torchtam.cli.files import add_file_flags, stated_file
from torchtam.cli.keywords import add_known_edges

if TYPE_CHECKING:
    from torchtam.dynamics import Dynamics


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "dynamics",
        help="learn which processes drive which, from a time series or an event log",
        description="Print the edges: a -> b if a's past drives b, a <-> b if they share a hidden driver.",
    )
    parser.add_argument("file", metavar="FILE", help="a row per time step or, with --type, a row per event")
    parser.add_argument("--time", metavar="COL", help="the time (default: a column of dates, or named so)")
    parser.add_argument("--type", metavar="COL", help="each event's type, which makes FILE an event log")
    parser.add_argument("--recording", metavar="COL", help="tells independent recordings apart")
    parser.add_argument("--out", metavar="DIR", help="write edges.csv, graph.json and report.html here")
    parser.add_argument(
        "--level", type=float, help="the chance of any edge among unrelated processes (default: 0.05)"
    )
    parser.add_argument("--device", help="auto (the default), cpu, cuda or cuda:N")
    add_known_edges(parser.add_argument_group("prior knowledge"))
    series = parser.add_argument_group("series")
    series.add_argument("--lags", type=int, help="past steps of a cause to test (default: fitted, up to 9)")
    for kind in ("categorical", "continuous"):
        series.add_argument(f"--{kind}", metavar="COL", nargs="+", action="extend", help=f"treat as {kind}")
    events = parser.add_argument_group("event logs")
    events.add_argument(
        "--timescale",
        type=float,
        help="about how long an effect lasts, in seconds for dates (default: fitted)",
    )
    add_file_flags(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from torchtam.report.dmg_folder import DYNAMICS_FILES, allowance_lines, edge_lines, write_dynamics
    from torchtam.report.folder import check_folder
    from torchtam.report.summary import printable

    options.file = stated_file(options)
    if options.out:
        check_folder(options.out, input_path=options.file, openings=DYNAMICS_FILES)
    result = _from_series(options) if options.type is None else _from_events(options)
    if options.out:
        write_dynamics(result, options.out, input_path=options.file)
    remarks = [f"allowed for {line}" for line in allowance_lines(result)]
    remarks += [f"note: {note}" for note in result.notes]
    print(result.headline(), *map(printable, remarks), sep="\n", file=sys.stderr)
    for line in edge_lines(result):
        print(line)


def _from_series(options: argparse.Namespace) -> "Dynamics":
    from torchtam.data.files import read_table
    from torchtam.dynamics import learn
    from torchtam.temporal.times import column_names

    if options.timescale is not None:
        raise ValueError("--timescale is for event logs, which need --type")
    keywords = _given(options, "time", "recording", "level", "device", "lags", "categorical", "continuous")
    table = read_table(options.file, (), options.continuous or (), options.categorical or ())
    return learn(table, **keywords, **_known_edges(options, column_names(table) or range(len(table.T))))


def _from_events(options: argparse.Namespace) -> "Dynamics":
    from torchtam.data.files import read_table
    from torchtam.dynamics import learn_events
    from torchtam.temporal.times import clock_columns, column

    if misplaced := _given(options, "lags", "categorical", "continuous"):
        raise ValueError(f"--{next(iter(misplaced))} is for series, and --type makes the file an event log")
    table = read_table(options.file)
    time = options.time or next(chain(*clock_columns(table, options.type)), None)
    if time is None:
        raise ValueError("an event log needs a time for each event: name its column with --time")
    result = learn_events(
        column(table, time),
        column(table, options.type),
        recording=None if options.recording is None else column(table, options.recording),
        **_given(options, "level", "device", "timescale"),
        **_known_edges(options, set(column(table, options.type).tolist())),
    )
    if not options.time:
        print(f"note: the time was taken from column {time!r}", file=sys.stderr)
    return result


def _known_edges(options: argparse.Namespace, nodes: Iterable[Any]) -> dict[str, Any]:
    """A flag's text also stands for a node that is a number."""
    named = {str(node): node for node in nodes}
    return {
        keyword: [(named.get(source, source), named.get(target, target)) for source, target in edges]
        for keyword, edges in _given(options, "required_edges", "forbidden_edges").items()
    }


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}
