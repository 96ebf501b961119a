"""Reading the Bayesian Interchange Format (Cozman 1998), as bnlearn, pgmpy and pyAgrum write it."""

import json
import re
from collections.abc import Container
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from torchtam.atomic import FilePath
from torchtam.data.table import Column
from torchtam.graphs.formats_json import column_from_plain
from torchtam.network.families import Ignored
from torchtam.network.model import BayesianNetwork
from torchtam.network.tables import categorical_parts

MOST_CELLS = 10_000_000
"""In all the tables of one file."""

_COMMENT = r"//[^\r\n]*+|/\*.*?(?:\*/|\Z)"
_FREE_TEXT = re.compile(
    r'(?P<level>\]\s*\{\s*property)|"(?P<string>[^"\n]*)"'
    rf'|(?<=[{{;])(?>\s|{_COMMENT})*+(?P<property>property\s(?:"[^"\n]*"|[^;])*+;?)|{_COMMENT}',
    re.DOTALL,
)
_VARIABLE = re.compile(r"\bvariable\s([^{};]{1,4000}+)\{([^{}]*)\{([^{}]*)\}([^{}]*)\}")
_PROBABILITY = re.compile(r"\bprobability\s*\(([^{}]*)\)\s*\{([^{}]*)\}")
_ENTRY = re.compile(r"\s*(?:\((.*)\)|(table|default)\b)(.*)", re.DOTALL)
_ORIGINAL = re.compile(r"property torchtam = ([^\s;]+)")
_N_LEVELS = re.compile(r"\[\s*(\d+)\s*\]")


def read_bif(path: FilePath) -> BayesianNetwork:
    """The network in a .bif or .bif.gz file, its nodes in the file's order.

    Example:
        >>> from torchtam.network import BayesianNetwork, read_bif
        >>> tables = [[0.7, 0.3], [[0.9, 0.1], [0.2, 0.8]]]
        >>> BayesianNetwork.from_tables([[], [0]], tables, names=["rain", "wet"]).to_bif("lawn.bif")
        >>> read_bif("lawn.bif").edges
        [('rain', 'wet')]
    """
    from torchtam.data.text import Text

    try:
        with Text(Path(path).expanduser()).open() as file:
            return _parse(file.read())
    except KeyError as error:
        raise ValueError(f"cannot read {path} as BIF: {error} is used but not declared") from error
    except (ValueError, TypeError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise ValueError(f"cannot read {path} as BIF: {error}") from error


def _without_syntax(match: re.Match[str]) -> str:
    """Strings, comments and properties may hold braces and separators, which must not be parsed."""
    if match["string"] is not None:
        return f'"{quote(match["string"], safe="")}"'
    return match[0] if match["level"] or _ORIGINAL.match(match["property"] or "") else " "


def _parse(text: str) -> BayesianNetwork:
    text = _FREE_TEXT.sub(_without_syntax, text)
    codes: dict[str, dict[str, int]] = {}
    columns = []
    for declared, before, listed, after in _VARIABLE.findall(text):
        name, count = _word(declared), _N_LEVELS.search(before)
        levels = _words(listed, int(count[1]) if count else None)
        if count and len(levels) != int(count[1]):
            raise ValueError(f"{name!r} declares {count[1]} levels, but lists {len(levels)}")
        if name in codes or len(set(levels)) < len(levels):
            raise ValueError(f"{name!r} or one of its levels is declared twice")
        codes[name] = {level: code for code, level in enumerate(levels)}
        if original := _ORIGINAL.search(before + after):
            columns.append(column_from_plain(json.loads(unquote(original[1]))))
        else:
            columns.append(Column(name, "categorical", "stated", tuple(levels)))
    if not codes:
        raise ValueError("it declares no discrete variable")

    nodes = {name: node for node, name in enumerate(codes)}
    parents, tables = {}, {}
    for head, body in _PROBABILITY.findall(text):
        name, *given = _family(head, nodes)
        if name in tables or len(set(given)) < len(given):
            raise ValueError(f"{name!r} has two tables, or lists a parent twice")
        parents[name] = [nodes[parent] for parent in given]
        tables[name] = _table(name, body, [codes[member] for member in (*given, name)])
    if absent := [name for name in nodes if name not in tables]:
        raise ValueError(f"{absent[0]!r} has no probabilities")
    _, families = categorical_parts([parents[n] for n in nodes], [tables[n] for n in nodes], [*nodes], None)
    return BayesianNetwork(
        columns, [Ignored() if c.kind == "ignored" else f for c, f in zip(columns, families, strict=True)]
    )


def _family(head: str, nodes: Container[str]) -> list[str]:
    """The node and its parents. Spaces separate them too, unless they are part of a name."""
    pieces = [head] if _word(head) in nodes else re.split("[|,]", head)
    words = [word for piece in pieces for word in ([piece] if _word(piece) in nodes else piece.split())]
    return list(map(_word, words)) or [""]


def _words(text: str, count: int | None) -> list[str]:
    """A list split at commas, or in the format's first version at spaces."""
    if count == 1 and not re.search(r',|"\s+"', text):
        return [_word(text)]
    return list(map(_word, text.split(",") if "," in text else text.split()))


def _word(text: str) -> str:
    word = text.strip()
    return unquote(word[1:-1]) if word.startswith('"') and word.endswith('"') else word


def _table(name: str, body: str, codes: list[dict[str, int]]) -> np.ndarray:
    """An axis for each parent, then one for the node."""
    shape = [len(levels) for levels in codes]
    if np.prod(shape, dtype=float) > MOST_CELLS:
        raise ValueError(f"the table of {name!r} has more than {MOST_CELLS:,} cells")
    table = np.full(shape, np.nan)
    default = np.full(shape[-1], np.nan)
    for entry in filter(None, map(_ENTRY.match, body.split(";"))):
        configuration, keyword, listed = entry.groups()
        values = np.array(listed.replace(",", " ").split(), float)
        if len(values) != (table.size if keyword == "table" else shape[-1]):
            raise ValueError(f"the table of {name!r} has an entry of the wrong length, {len(values)}")
        if keyword == "table":  # here the node changes slowest
            if not np.isnan(table).all():
                raise ValueError(f"{name!r} has two tables")
            table[:] = values.reshape(shape[-1], -1).T.reshape(shape)
        elif keyword == "default":
            default = values
        else:
            if len(levels := _words(configuration, len(codes) - 1)) != len(codes) - 1:
                raise ValueError(f"the row ({configuration}) of {name!r} needs one level for each parent")
            row = tuple(of[level] for of, level in zip(codes, levels, strict=False))
            if not np.isnan(table[row][0]):
                raise ValueError(f"the table of {name!r} has two rows for ({configuration})")
            table[row] = values
    return np.where(np.isnan(table), default, table)
