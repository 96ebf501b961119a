"""Writing BIF.

The format has no quoting that its readers agree on. So names and levels become ASCII identifiers, and a
property of the variable holds the true ones, which `read_bif` restores.
"""

import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, product
from urllib.parse import quote

import torch

from torchtam.data.table import Column
from torchtam.graphs.formats_json import column_to_plain
from torchtam.network.bif import MOST_CELLS
from torchtam.network.families import Mechanism

_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
_BLOCK_START = re.compile("v(?=ariable)|p(?=robability)")
"""pgmpy starts a block wherever it meets these words, even inside another."""
_NAME, _LEVEL = re.compile(r"[A-Za-z]\w*"), re.compile(r"[A-Za-z]\w*|\d{1,9}")


def bif_text(columns: Sequence[Column], families: Sequence[Mechanism], device: torch.device) -> str:
    if continuous := [column.name for column in columns if column.kind == "continuous"]:
        raise ValueError(f"BIF holds categorical nodes only, and {continuous[0]!r} is continuous")
    names = _identifiers([column.name for column in columns], _NAME)
    levels = [["ignored"] if c.kind == "ignored" else _identifiers(c.levels, _LEVEL) for c in columns]
    for node in set(range(len(columns))).difference(*(family.parents for family in families)):
        if len(levels[node]) == 1:  # pyAgrum refuses a variable with one state
            levels[node].append(f"not_{levels[node][0]}")
    members = [[*family.parents, node] for node, family in enumerate(families)]
    sizes = [math.prod(len(levels[member]) for member in family) for family in members]
    if sum(sizes) > MOST_CELLS:
        largest = columns[sizes.index(max(sizes))].name
        raise ValueError(
            f"BIF needs full tables, here more than {MOST_CELLS:,} cells; that of {largest!r} is the largest"
        )

    lines = ["network torchtam {", "}"]
    for column, name, of_node in zip(columns, names, levels, strict=True):
        lines += [f"variable {name} {{", f"  type discrete [ {len(of_node)} ] {{ {', '.join(of_node)} }};"]
        if (name, tuple(of_node)) != (column.name, column.levels) or column.ordered:
            quoted = quote(json.dumps(column_to_plain(column)), safe="")
            escaped = _BLOCK_START.sub(lambda letter: f"%{ord(letter[0]):X}", quoted)
            lines.append(f"  property torchtam = {escaped};")
        lines.append("}")
    for *parents, node in members:
        given = " | " + ", ".join(names[parent] for parent in parents) if parents else ""
        lines.append(f"probability ( {names[node]}{given} ) {{")
        rows = _table(columns, families[node], [*parents, node], device)
        for configuration, row in zip(product(*(levels[parent] for parent in parents)), rows, strict=True):
            label = f"({', '.join(configuration)})" if parents else "table"
            padded = row + [0.0] * (len(levels[node]) - len(row))
            lines.append(f"  {label} {', '.join(map(repr, padded))};")
        lines.append("}")
    return "\n".join(lines) + "\n"


@torch.no_grad()
def _table(
    columns: Sequence[Column], family: Mechanism, members: list[int], device: torch.device
) -> list[list[float]]:
    """The probabilities of the last member, for each configuration of the others."""
    node = members[-1]
    if columns[node].kind == "ignored":
        return [[1.0]]
    axes = [torch.arange(len(columns[member].levels), device=device) for member in members]
    grids = torch.meshgrid(axes, indexing="ij")
    cells = {member: grid.flatten() for member, grid in zip(members, grids, strict=True)}
    return family.log_prob(cells[node], cells).exp().view(-1, len(axes[-1])).tolist()


def _identifiers(values: Iterable[object], form: re.Pattern[str]) -> list[str]:
    """Distinct words of this form. A value that is one already stays as it is."""
    texts = [str(value) for value in values]
    originals, used = set(texts), set(_KEYWORDS)
    suffixes: dict[str, Iterator[int]] = defaultdict(lambda: count(2))

    def choices(text: str) -> Iterator[str]:
        unaccented = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
        word = re.sub(r"\W", "_", unaccented, flags=re.ASCII)
        word = _BLOCK_START.sub(lambda letter: letter[0].upper(), word)
        word = word if form.fullmatch(word) else f"x{word}"
        if word == text or word not in originals:
            yield word
        stem = word if _NAME.fullmatch(word) else f"x{word}"
        yield from (numbered for i in suffixes[stem] if (numbered := f"{stem}_{i}") not in originals)

    words = []
    for text in texts:
        words.append(next(word for word in choices(text) if word not in used))
        used.add(words[-1])
    return words
