"""structure.json. docs/results.md describes the format."""

import json
from dataclasses import replace
from typing import Any, get_args

import torch

from torchtam.api.structure import Bootstrap, Direction, Edge, Structure
from torchtam.data.table import Kind
from torchtam.graphs.dag import ancestors
from torchtam.graphs.formats_json import (
    COUNT,
    FLAG,
    Requirement,
    check_fields,
    column_from_plain,
    column_to_plain,
    from_plain,
    list_of,
    to_plain,
)
from torchtam.graphs.pag import ARROWHEAD, TAIL, Relation

FORMAT = "torchtam.structure"
VERSION = 2
"""Version 1 lacks a column's `ordered`, `missing_codes` and `experiment`, and an edge's `confidence` and
`sign`. They read as their defaults.
"""
_FIELDS: dict[str, Requirement] = {
    "n_rows": COUNT,
    "notes": list_of("texts", lambda note: type(note) is str),
    "cut_short": FLAG,
    "order_contradicted": FLAG,
    "placed_layers": list_of("layers", list_of("positions", COUNT[1])[1]),
}
_BOOTSTRAP_FIELDS: dict[str, Requirement] = {
    "replicates": COUNT,
    "direction_frequency": list_of("shares", lambda share: type(share) in (int, float) and 0 <= share <= 1),
    **dict.fromkeys(["pairs", "consensus"], list_of("pairs", list_of("positions", COUNT[1])[1])),
}


def to_json(structure: Structure) -> str:
    keys = [key for key in Edge._fields if key != "relation" or structure.is_pag]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "n_rows": to_plain(structure.n_rows),
        "columns": [column_to_plain(column) for column in structure.columns],
        "edges": [{key: to_plain(getattr(edge, key)) for key in keys} for edge in structure.edge_table],
        "placed_layers": [list(layer) for layer in structure.placed_layers],
        "settings": {key: to_plain(value) for key, value in structure.settings.items()},
        "notes": list(structure.notes),
        "cut_short": bool(structure.cut_short),
        "order_contradicted": bool(structure.order_contradicted),
        "bootstrap": _bootstrap_to_plain(structure.bootstrap) if structure.bootstrap else None,
    }
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def from_json(content: bytes) -> Structure:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError("it is not a JSON file, or not a whole one") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it is not a structure saved by torchtam")
    if (version := document.get("version")) not in range(1, VERSION + 1):
        raise ValueError(
            f"it has format version {version}, and this torchtam reads 1 to {VERSION}; upgrade torchtam"
        )
    try:
        return _checked(_structure(document))
    except (LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError) as error:
        raise ValueError(f"it is damaged ({type(error).__name__}: {error})") from error


def _structure(document: dict[str, Any]) -> Structure:
    check_fields(document, _FIELDS, "it")
    columns = tuple(column_from_plain(column) for column in document["columns"])
    bootstrap = document["bootstrap"]
    return Structure(
        columns=columns,
        edge_table=tuple(
            Edge(**{key: from_plain(edge[key]) for key in Edge._fields if key in edge})
            for edge in document["edges"]
        ),
        n_rows=document["n_rows"],
        settings={key: from_plain(value) for key, value in document["settings"].items()},
        notes=tuple(document["notes"]),
        cut_short=document["cut_short"],
        order_contradicted=document["order_contradicted"],
        bootstrap=_bootstrap_from_plain(bootstrap, len(columns)) if bootstrap else None,
        placed_layers=tuple(map(tuple, document["placed_layers"])),
    )


def _checked(structure: Structure) -> Structure:
    """People edit these files, to drop or reverse an edge."""
    names = set(structure.names)
    if len(names) < len(structure.columns) or len(set(structure.edges)) < len(structure.edges):
        raise ValueError("it lists a column or an edge twice")
    for column in structure.columns:
        if column.kind not in get_args(Kind):
            raise ValueError(f"column {column.name!r} has the unknown kind {column.kind!r}")
    for source, target, strength, direction, confidence, sign, relation in structure.edge_table:
        if not {source, target} <= names:
            raise ValueError(f"the edge {source!r} -> {target!r} names an unknown column")
        if direction not in get_args(Direction) or not isinstance(strength, int | float):
            raise ValueError(f"the edge {source!r} -> {target!r} has no valid direction or strength")
        # By type, since JSON's true would pass for 1.
        if confidence is not None and not (type(confidence) in (int, float) and 0 <= confidence <= 1):
            raise ValueError(f"the edge {source!r} -> {target!r} has confidence {confidence!r}, not 0 to 1")
        if sign is not None and not (type(sign) is int and abs(sign) <= 1):
            raise ValueError(f"the edge {source!r} -> {target!r} has sign {sign!r}, not 1, -1 or 0")
        if relation is not None and not structure.is_pag:
            raise ValueError(
                f"the edge {source!r} -> {target!r} has a relation, but hidden_causes is not set"
            )
    if structure.is_pag:
        _check_pag(structure)
        return replace(structure, placed_layers=())
    _ = structure.topological_order  # raises on a cycle
    listed = structure.names
    layer_of = {listed[node]: index for index, layer in enumerate(structure.layers) for node in layer}
    is_layered = all(layer_of[source] < layer_of[target] for source, target in structure.edges)
    return structure if is_layered else replace(structure, placed_layers=())


def _check_pag(structure: Structure) -> None:
    pairs = set()
    for edge in structure.edge_table:
        named, pair = f"the edge of {edge.source!r} and {edge.target!r}", frozenset(edge[:2])
        if edge.relation not in (known := get_args(Relation)):
            raise ValueError(f"{named} has relation {edge.relation!r}, not one of {', '.join(known)}")
        if edge.relation == "undecided" and edge.direction != "assumed":
            raise ValueError(f"{named} is undecided, so its direction must be 'assumed'")
        if len(pair) < 2 or pair in pairs:
            raise ValueError(f"{named} is listed twice, or joins a column to itself")
        pairs.add(pair)
    marks = structure.pag.numpy().T
    causes = ancestors(marks == TAIL)  # raises on a cycle
    if (denied := causes & (marks == ARROWHEAD)).any():
        cause, effect = (structure.names[nodes[0]] for nodes in denied.nonzero())
        raise ValueError(f"its edges say both that {cause!r} causes {effect!r} and that it does not")


def _bootstrap_to_plain(bootstrap: Bootstrap) -> dict[str, Any]:
    frequency = bootstrap.direction_frequency.cpu()
    pairs = frequency.nonzero()
    return {
        "replicates": int(bootstrap.replicates),
        "dtype": str(frequency.dtype).removeprefix("torch."),
        "pairs": pairs.tolist(),
        "direction_frequency": frequency[*pairs.T].tolist(),
        "consensus": bootstrap.consensus.nonzero().tolist(),
    }


def _bootstrap_from_plain(plain: dict[str, Any], d: int) -> Bootstrap:
    def matrix(pairs: list[list[int]], values: Any, dtype: torch.dtype) -> torch.Tensor:
        dense = torch.zeros(d, d, dtype=dtype, device="cpu")
        dense[[i for i, _ in pairs], [j for _, j in pairs]] = dense.new_tensor(values)
        return dense

    check_fields(plain, _BOOTSTRAP_FIELDS, "its bootstrap")
    dtype = {"float32": torch.float32, "float64": torch.float64}[plain["dtype"]]
    frequency = matrix(plain["pairs"], plain["direction_frequency"], dtype)
    return Bootstrap(plain["replicates"], frequency, matrix(plain["consensus"], True, torch.bool))
