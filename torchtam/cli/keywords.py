"""The keywords of `torchtam.learn` as flags, for every command that may learn a graph."""

import argparse
from collections.abc import Iterable
from typing import Any

from torchtam.cli.files import FILE_FLAGS


def add_keywords(parser: Any) -> None:
    add = parser.add_argument
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="a bar on long runs (default: in a terminal)",
    )

    add = parser.add_argument_group("columns").add_argument
    names = {"metavar": "COLUMN", "nargs": "+", "type": column}
    add("--categorical", **names, action="extend", help="treat these columns as categories")
    add("--continuous", **names, action="extend", help="treat these columns as measurements")
    add("--ordinal", **names, action="extend", help="treat these columns as scales, ordered by value")
    add(
        "--levels",
        **names | {"metavar": ("COLUMN", "LEVEL")},
        action="append",
        help="an ordinal column and its levels, from lowest to highest; repeat for more",
    )
    add("--ignore", **names, action="extend", help="leave these columns out, whatever they hold")

    add = parser.add_argument_group("experiments and surveys").add_argument
    name = {"metavar": "COLUMN", "type": column}
    add("--intervened", **name, help="names the column that each row's experiment set; blank for none")
    add("--weights", **name, help="holds each row's sampling weight")
    add("--clusters", **names, action="extend", help="groups correlated rows, as a patient or a date does")
    add("--no-clusters", dest="clusters", action="store_false", help="take the rows as independent")

    knowledge = parser.add_argument_group("prior knowledge")
    add_known_edges(knowledge)
    add = knowledge.add_argument
    add(
        "--temporal-order",
        "--tier",
        **names,
        action="append",
        help="one tier; repeat, from earliest to latest",
    )
    add("--max-parents", metavar="N", type=int, help="the most parents of any column")

    add = parser.add_argument_group("method").add_argument
    add(
        "--hidden-causes",
        action="store_true",
        help="allow for common causes that the table lacks; each edge is then also said in words",
    )
    add("--method", metavar="NAME", help="auto (default), tam or min-entropy")
    add("--boundary", metavar="NAME", help="how parents are found: pps or backward")
    add("--masking", metavar="NAME", help="TAM's masking test: single or joint")
    add("--estimator", metavar="NAME", help="plugin, miller-madow, wu-yang, gaussian or knn")
    add(
        "--kappa",
        metavar="NATS",
        type=_threshold,
        help="threshold for a parent, or 'theory' (default: calibrated)",
    )
    add(
        "--omega",
        metavar="NATS",
        type=_threshold,
        help="threshold for masking, or 'theory' (default: calibrated)",
    )
    add("--theory-constant", metavar="C", type=float, help="the factor on the 'theory' thresholds")

    add = parser.add_argument_group("work").add_argument
    add("--bootstrap", metavar="B", type=int, help="measure each edge's stability on B subsamples")
    add("--effort", metavar="X", type=float, help="scales the work of the search (default: 1)")
    add("--time-limit", metavar="SECONDS", type=float, help="stop then, with the best graph so far")
    add("--device", metavar="NAME", help="auto (default), cpu, cuda or cuda:N")
    add("--seed", metavar="N", type=int, help="of the search and the subsamples")


def add_known_edges(group: Any) -> None:
    add = group.add_argument
    edge = {"metavar": ("SOURCE", "TARGET"), "nargs": 2, "type": column, "action": "append"}
    add("--required-edges", "--require", **edge, help="an edge that must be there; repeat for more")
    add("--forbidden-edges", "--forbid", **edge, help="an edge that must not be there; repeat for more")


def read_keywords(arguments: argparse.Namespace, others: Iterable[str]) -> dict[str, Any]:
    """The flags that were given, less those of the file and the command's `others`."""
    keywords = {key: value for key, value in vars(arguments).items() if key not in (*others, *FILE_FLAGS)}
    if "levels" in keywords:
        keywords["ordinal"] = dict.fromkeys(keywords.get("ordinal", ())) | _orders(keywords.pop("levels"))
    if arguments.file is not None and arguments.file.suffix.lower() == ".npy":
        for key in keywords.keys() & {"required_edges", "forbidden_edges", "temporal_order"}:
            keywords[key] = [[int(n) if n.isdecimal() else n for n in group] for group in keywords[key]]
    return keywords


def _orders(groups: list[list[str]]) -> dict[str, list[str]]:
    orders: dict[str, list[str]] = {}
    for name, *levels in groups:
        if not levels or name in orders:
            raise ValueError(f"give --levels {name!r} once, followed by its levels from lowest to highest")
        orders[name] = levels
    return orders


def column(text: str) -> str:
    """argparse takes "-x" for an option, but " -x" for a value."""
    return text[1:] if text.startswith(" -") else text


def _threshold(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # `learn` accepts "theory" and refuses the rest
