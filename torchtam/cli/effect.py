"""`torchtam effect`: the total effect of one column on another."""

import argparse
from pathlib import Path
from typing import Any

from torchtam.cli.files import FORMATS, add_file_flags, stated_file
from torchtam.cli.keywords import add_keywords, column, read_keywords


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "effect",
        help="estimate the effect of one column on another",
        description="Estimate the total effect of TREATMENT on OUTCOME, with an interval. "
        "Without --graph, one is learned in which the treatment comes before the outcome.",
        usage="%(prog)s FILE TREATMENT OUTCOME [options]",
        argument_default=argparse.SUPPRESS,  # the defaults are those of `torchtam.effect`
    )
    parser.set_defaults(run=run)
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help=f"{FORMATS}; rows are samples")
    add("treatment", metavar="TREATMENT", type=column, help="the column that would be set")
    add("outcome", metavar="OUTCOME", type=column, help="the column that would respond")
    add("--graph", metavar="FILE", type=Path, help="an edges.csv or a structure.json")
    add("--between", metavar=("FROM", "TO"), nargs=2, type=column, help="the two treatments to compare")
    add("--outcome-level", metavar="LEVEL", type=column, help="the outcome whose probability is wanted")
    add("--level", metavar="P", type=float, help="of the interval (default: 0.95)")
    add_file_flags(parser)
    add_keywords(parser)


def run(arguments: argparse.Namespace) -> None:
    keywords = read_keywords(arguments, ("run", "file"))

    import torchtam

    print(torchtam.effect(stated_file(arguments), **keywords))
