"""The output directory that `--out` names. A run replaces an earlier run's unedited files, and no others."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchtam.atomic import FilePath, write_together
from torchtam.report import page
from torchtam.report.spreadsheet import csv_text

Openings = Mapping[str, str | tuple[str, ...]]
"""The files that a command writes, each with the text, or texts, that only our own would start with."""

STRUCTURE_FILES: Openings = {
    "edges.csv": tuple(
        f"source,target,{words}strength,direction{trust}{frequencies}\r\n"
        for words in ("", "relation,meaning,")
        for trust in (",confidence,sign", "")  # the output of 0.1.0 may be replaced too
        for frequencies in ("", ",adjacency_frequency,direction_frequency")
    ),
    "structure.json": '{\n "format": "torchtam.structure",',
    "report.html": page.OPENING,
}

# The report ends with a checksum for each of the other files of its run.
_REPORT = "report.html"
_CHECKSUM_LINE = "<!-- sha256 {name} {checksum} -->\n"
_CHECKSUM_PATTERN = re.compile(rb"^<!-- sha256 ([\w.]+) ([0-9a-f]{64}) -->$", re.MULTILINE)


def check_folder(out: FilePath, *, input_path: FilePath | None, openings: Openings = STRUCTURE_FILES) -> None:
    """Raise ValueError unless the files in `openings` can be written into `out` without data loss."""
    directory = Path(out).expanduser().absolute()
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise ValueError(f"cannot write into {out}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise ValueError(f"cannot write into {out}: no permission to change {nearest}")
    source = Path(input_path).expanduser() if input_path else None
    existing = [directory / name for name in openings if os.path.lexists(directory / name)]
    checksums = _read_checksums(directory / _REPORT)
    for path in existing:
        if source and source.exists() and path.exists() and path.samefile(source):
            raise ValueError(f"{path} is the input and would be overwritten; choose another directory")
        if path.is_symlink() or not path.is_file():
            problem = "is not a result of this command"
        elif path.name in checksums and _compute_checksum(path.read_bytes()) != checksums[path.name]:
            problem = "has been edited"
        elif not _starts_with(path, openings[path.name]):
            problem = "is not a result of this command"
        else:
            continue
        raise ValueError(f"{path} {problem} and would be overwritten; move it or choose another directory")
    if (edges_path := directory / "edges.csv") in existing and edges_path.name not in checksums:
        graph_path = directory / next(name for name in openings if name.endswith(".json"))
        if not _have_equal_edges(edges_path, graph_path):
            raise ValueError(
                f"{edges_path} does not match {graph_path.name}, so one of them has been edited and would be "
                "overwritten; move them or choose another directory"
            )


def write_files(
    out: FilePath, contents: Mapping[str, str], *, input_path: FilePath | None, openings: Openings
) -> None:
    """Check the directory `out`, create it if necessary, and write all of `contents` or nothing."""
    check_folder(out, input_path=input_path, openings=openings)
    directory = Path(out).expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    report = contents[_REPORT] + "".join(
        _CHECKSUM_LINE.format(name=name, checksum=_compute_checksum(content.encode()))
        for name, content in contents.items()
        if name != _REPORT
    )
    write_together({directory / name: content for name, content in {**contents, _REPORT: report}.items()})


def _compute_checksum(content: bytes) -> str:
    """Hash `content` apart from its line endings, which version control may convert."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _read_checksums(report_path: Path) -> dict[str, str]:
    content = report_path.read_bytes() if report_path.is_file() else b""
    return {name.decode(): checksum.decode() for name, checksum in _CHECKSUM_PATTERN.findall(content)}


def _starts_with(path: Path, opening: str | tuple[str, ...]) -> bool:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return file.read(1000).startswith(opening)


def _have_equal_edges(edges_path: Path, graph_path: Path) -> bool:
    """Compare the edge list with the JSON graph of the same run, in every field that both have.

    This detects edits where there are no checksums: the report was deleted, or is from an earlier release.
    """
    try:
        header, *rows = _parse_csv(edges_path.read_bytes().decode())
        edges = _list_edges(json.loads(graph_path.read_bytes())) if graph_path.exists() else []
        expected_rows = [
            [edge.get(key, cell) for key, cell in zip(header, row, strict=True)]
            for edge, row in zip(edges, rows, strict=True)
        ]
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error):
        return False
    return _parse_csv(csv_text(header, expected_rows))[1:] == rows


def _parse_csv(text: str) -> list[list[str]]:
    return list(csv.reader(io.StringIO(text, newline="")))


def _list_edges(graph: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the edges of a structure.json or graph.json document in the order of edges.csv."""
    if "edges" in graph:
        return list(graph["edges"])
    return [
        {"source": pair[0], "target": pair[1], "kind": kind}
        | {"line": "dashed" if pair in graph["dashed"][kind] else "solid"}
        for kind in ("directed", "bidirected")
        for pair in graph[kind]
        if pair[0] != pair[1]
    ]
