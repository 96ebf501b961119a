"""What `torchtam dynamics` prints, and writes to the folder that `--out` names."""

import json
from collections.abc import Iterator
from pathlib import Path

from torchtam.atomic import FilePath
from torchtam.report import page
from torchtam.report.described import Processes
from torchtam.report.folder import write_files
from torchtam.report.spreadsheet import csv_text
from torchtam.report.summary import listed, printable

HEADER = ("source", "target", "kind", "line", "p_value")
DYNAMICS_FILES = {
    "edges.csv": csv_text(HEADER, []),
    "graph.json": '{\n "format": "torchtam.dynamics",',
    "report.html": page.OPENING,
}

_ARROWS = {"directed": "->", "bidirected": "<->"}
_NAMED = 6


def edge_lines(result: Processes) -> list[str]:
    return [
        f"{printable(source)} {_ARROWS[kind]} {printable(target)}"
        + ("  (dashed)" if line == "dashed" else "")
        for source, target, kind, line, _ in result.edge_table
    ]


def allowance_lines(result: Processes) -> list[str]:
    """What time itself explains, and in which processes."""
    return [f"{pattern} (in {listed([*map(repr, names)], _NAMED)})" for pattern, names in result.allowed_for]


def write_dynamics(result: Processes, out: FilePath, *, input_path: FilePath) -> None:
    graph = {
        "format": "torchtam.dynamics",
        "version": 1,
        "nodes": result.graph.nodes,
        "directed": result.graph.directed,
        "bidirected": result.graph.bidirected,
        "dashed": {"directed": result.dashed.directed, "bidirected": result.dashed.bidirected},
        "allowed_for": [{"pattern": what, "processes": shown} for what, shown in result.allowed_for],
        "settings": result.settings,
        "notes": result.notes,
    }
    contents = {
        "edges.csv": csv_text(HEADER, result.edge_table),
        "graph.json": json.dumps(graph, indent=1, ensure_ascii=False, default=str),
        "report.html": page.page(f"What drives what in {Path(input_path).name}", _sections(result)),
    }
    write_files(out, contents, input_path=input_path, openings=DYNAMICS_FILES)


def _sections(result: Processes) -> Iterator[str]:
    from matplotlib.figure import Figure

    from torchtam.report.dmg_plot import draw

    yield page.paragraph(result.headline())
    yield from map(page.note, result.notes)
    yield page.picture(draw(result.graph.without_loops(), result.dashed, Figure()), "The learned graph")
    yield page.heading("Edges")
    yield page.paragraph(
        "Every process is taken to drive itself. The data are explained equally well without any one dashed "
        "edge. The p-value is the largest among the tests of that pair."
    )
    yield page.table(HEADER, ((str(a), str(b), *rest) for a, b, *rest in result.edge_table))
    yield page.heading("What time explains")
    if result.allowed_for:
        yield page.paragraph("These patterns were allowed for in every process, so they make no edges.")
        rows = ((what, ", ".join(map(str, shown))) for what, shown in result.allowed_for)
        yield page.table(("pattern", "clear in"), rows)
    else:
        yield page.paragraph("No cycle, calendar effect, trend, shift or wandering level was found.")
    if result.columns:
        yield page.heading("Columns")
        yield page.table(
            ("column", "kind", "reason", "missing"),
            ((str(column.name), column.kind, column.reason, column.missing) for column in result.columns),
        )
    yield page.heading("Settings")
    yield page.table(list(result.settings), [list(result.settings.values())])
