"""`torchtam report`: a sweep's results as a table and a page."""

import argparse
from pathlib import Path
from typing import Any


def add_command(subparsers: Any) -> None:
    summary = "collect a sweep into results.csv and report.html"
    parser = subparsers.add_parser("report", help=summary, description=summary)
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder that `torchtam run` wrote to")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from torchtam.experiments.results import collect
    from torchtam.report.sweep import write_sweep

    folder = arguments.folder.expanduser()
    sweep = collect(folder)
    write_sweep(sweep, folder)
    print(f"{sweep.summary()}\nWrote {folder / 'results.csv'} and {folder / 'report.html'}")
