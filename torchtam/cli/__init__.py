"""The `torchtam` command. Each subcommand is a module that imports nothing heavy until it runs."""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

COMMANDS = ("learn", "effect", "dynamics", "run", "report")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


class _PrintVersion(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"torchtam {version('torchtam')}")
        parser.exit()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand and return the exit status. Bad input gets one line, not a traceback."""
    parser = _Parser(prog="torchtam", description="Learn causal graphs from data.")
    parser.add_argument(
        "--version",
        action=_PrintVersion,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the version and exit",
    )
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        import_module(f"torchtam.cli.{command}").add_command(subparsers)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack the letters of a name
    # Collecting garbage while torch and numba load, and again at exit, would cost more than a small job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _print_warning
            status = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, MemoryError) as error:
        print(f"torchtam: error: {_one_line(error)}", file=sys.stderr)
        return 1
    return status or 0


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without the source line of the library that raised it."""
    print(f"torchtam: warning: {_one_line(message)}", file=sys.stderr)


def _one_line(error: Exception | str) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: use fewer rows or columns"
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return " ".join(line.strip() for line in str(error).splitlines())
