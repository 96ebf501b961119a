"""`torchtam learn`: the causal graph of a table."""

import argparse
import sys
from pathlib import Path
from typing import Any

from torchtam.cli.files import FORMATS, add_file_flags, stated_file
from torchtam.cli.keywords import add_keywords, read_keywords

_NOT_KEYWORDS = ("run", "file", "example", "out")


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "learn",
        help="learn the causal graph of a table",
        description="Learn the causal graph of a table. The edges go to stdout, a summary to stderr. "
        "a -> b is fixed by the data or by prior knowledge; a -?> b is assumed, and may be the reverse.",
        usage="%(prog)s (FILE | --example) [options]",
        epilog="Put a space before a column name that starts with a dash: ' -log p'.",
        argument_default=argparse.SUPPRESS,  # the defaults are those of `torchtam.learn`
    )
    parser.set_defaults(run=run, example=False, out=None)
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        nargs="?",
        type=Path,
        default=None,
        help=f"{FORMATS}; rows are samples",
    )
    add("--example", action="store_true", help="learn from a simulated table instead")
    add("--out", metavar="DIR", type=Path, help="write edges.csv, structure.json and report.html there")
    add_file_flags(parser)
    add_keywords(parser)


def run(arguments: argparse.Namespace) -> None:
    file, out = arguments.file, arguments.out
    if (file is not None) == arguments.example:
        raise ValueError("give either FILE, ahead of any list of columns, or --example")
    keywords = read_keywords(arguments, _NOT_KEYWORDS)

    import torchtam
    from torchtam.report.summary import edge_lines

    if out is not None:
        from torchtam.report.folder import check_folder

        check_folder(out, input_path=file)
    data = torchtam.simulate.example_table() if file is None else stated_file(arguments)
    structure = torchtam.learn(data, **keywords)
    if out is not None:
        from torchtam.api.folder import write_folder

        # Before printing, so that a reader who closes the pipe does not lose the files.
        write_folder(structure, out, input_path=file)

    print(structure.summary(), file=sys.stderr)
    for line in edge_lines(structure):
        print(line)
