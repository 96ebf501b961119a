import json
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from made_up_structures import odd_structure, structure_over
from matplotlib.figure import Figure

import torchtam
from torchtam.api.folder import write_folder
from torchtam.api.structure import Bootstrap, Edge, Structure
from torchtam.data.table import Column

VERSION_1 = Path(__file__).with_name("structure-version-1.json")


def full_structure():
    levels = (None, True, 2, 0.5, "None", b"\xff", Decimal("1.10"), (1, "a"), float("inf"), time(1, 2))
    dates = (date(2020, 1, 2), datetime(2020, 1, 2, 3, tzinfo=UTC), timedelta(days=1, microseconds=1))
    frequency = torch.zeros(3, 3, dtype=torch.float64)
    frequency[0, 1], frequency[1, 0] = 2 / 3, 1 / 3
    return Structure(
        columns=(
            Column("größe", "categorical", "text", levels + dates, missing=3),
            Column(1, "continuous", "measurements"),
            Column("id", "ignored", "row numbers"),
        ),
        edge_table=(Edge("größe", 1, 0.1 + 0.2, "assumed"),),
        n_rows=50,
        settings={"kappa": None, "time_limit": float("inf"), "required_edges": [("größe", 1)]},
        notes=("The search was cut short.",),
        cut_short=True,
        order_contradicted=True,
        bootstrap=Bootstrap(3, frequency, frequency > 0.5),
    )


def assert_same(loaded, original):
    for field in ("columns", "edge_table", "n_rows", "settings", "notes", "cut_short", "order_contradicted"):
        assert repr(getattr(loaded, field)) == repr(getattr(original, field))
    torch.testing.assert_close(vars(loaded.bootstrap), vars(original.bootstrap), atol=0, rtol=0)


@pytest.mark.parametrize("seed", range(5))
def test_tensors_agree_with_networkx(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(12)
    edges = order[np.argwhere(np.triu(rng.random((12, 12)) < 0.2, 1))].tolist()
    structure = structure_over(range(12), edges)
    graph = structure.to_networkx()
    assert structure.edge_index.T.tolist() == edges
    assert all(structure.topological_order.index(a) < structure.topological_order.index(b) for a, b in edges)
    for node in graph:
        readable = structure.ancestor_mask(include_self=False)[node].nonzero()[:, 0]
        assert set(readable.tolist()) == nx.ancestors(graph, node)
    assert structure.ancestor_mask().diagonal().all()


def test_a_graph_without_edges_has_every_view(tmp_path):
    structure = structure_over("ab", [], bootstrap=Bootstrap(2, torch.zeros(2, 2), torch.zeros(2, 2) > 0))
    assert (structure.edge_index.shape, structure.edge_index.dtype) == ((2, 0), torch.int64)
    assert repr(structure) == "Structure(2 columns, 0 edges, 100 rows)"
    assert "No edge was found" in structure.to_html()
    structure.save(tmp_path / "s.json")
    assert_same(torchtam.load(tmp_path / "s.json"), structure)


def test_tensors_follow_the_device():
    moved = full_structure().to("meta")
    tensors = [
        moved.adjacency,
        moved.cpdag,
        moved.edge_index,
        moved.ancestor_mask(),
        moved.bootstrap.consensus,
    ]
    assert all(tensor.is_meta for tensor in tensors)


def test_the_summary_names_every_decision_and_stays_short():
    wide = structure_over(range(5000), [])
    summary = replace(full_structure(), columns=full_structure().columns + wide.columns[2:]).summary()
    for fact in ("continuous (measurements): 1", "ignored (row numbers): id", "größe (3)", "cut short"):
        assert fact in summary
    assert len(summary) < 600


def test_the_summary_sends_no_control_characters_to_a_terminal():
    assert r"\x1b[2J" in structure_over(["\x1b[2J"], []).summary()


def test_a_saved_file_is_strict_json_and_reads_back_whole(tmp_path):
    full_structure().save(tmp_path / "structure.json")
    json.loads((tmp_path / "structure.json").read_text(), parse_constant=pytest.fail)
    assert_same(torchtam.load(tmp_path), full_structure())
    odd_structure().save(tmp_path / "odd")
    assert torchtam.load(tmp_path / "odd").edges == odd_structure().edges


def test_a_version_1_file_still_loads():
    assert_same(torchtam.load(VERSION_1), full_structure())


def test_a_version_1_file_has_every_view(tmp_path):
    old = torchtam.load(VERSION_1)
    write_folder(old, tmp_path)
    assert "assumed,,," in (tmp_path / "edges.csv").read_text("utf-8")
    old.plot(Figure().add_subplot()).savefig(tmp_path / "graph.png")
    for view in (old.summary(), old._repr_html_(), old.to_graphml(), old.to_dot()):
        assert "assumed" in view and "confidence None" not in view and '"None"' not in view
    assert_same(torchtam.load(tmp_path), old)


def test_every_view_names_ordinal_columns_and_missing_codes(tmp_path):
    columns = (
        Column("a", "categorical", "as requested", ("low", "high"), ordered=True),
        Column("b", "continuous", "measurements", missing=5, missing_codes=(-999.0, 9999999.5)),
    )
    structure = Structure(columns, (Edge("a", "b", 0.1, "data"),), 50)
    assert structure.summary().splitlines()[2:] == [
        "continuous (measurements): b",
        "ordinal (as requested): a",
        "missing cells: b (5)",
        "taken as missing: b (-999, 9999999.5)",
    ]
    for cell in ("ordinal</td>", "taken as missing</th>", "-999, 9999999.5</td>", "ordinal</span>"):
        assert cell in structure.to_html()
    assert dict(nx.parse_graphml(structure.to_graphml()).nodes) == {
        "a": {"kind": "ordinal", "layer": 0},
        "b": {"kind": "continuous", "layer": 1, "missing_codes": "-999, 9999999.5"},
    }
    structure.save(tmp_path / "s.json")
    document = json.loads((tmp_path / "s.json").read_text())
    assert document["version"] == 2
    stored = [(column["ordered"], column["missing_codes"]) for column in document["columns"]]
    assert stored == [(True, []), (False, [-999, 9999999.5])]
    assert torchtam.load(tmp_path / "s.json").columns == columns


def edge(source, target):
    return {"source": source, "target": target, "strength": 1, "direction": "data"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3.*upgrade"),
        ({"format": "other"}, "not a structure"),
        ({"columns": [{}]}, "damaged"),
        ({"edges": [edge(1, "nowhere")]}, "unknown column"),
        ({"edges": [edge(1, "größe"), edge("größe", 1)]}, "cycle"),
    ],
)
def test_a_changed_file_is_refused_with_its_cause(tmp_path, change, message):
    (tmp_path / "s.json").write_text(json.dumps(json.loads(VERSION_1.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        torchtam.load(tmp_path / "s.json")


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2", b"\x80\x04\x95", b"[1]", b'{"format": "torchtam.str'])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "s.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"cannot load .*s\.json: it is not a"):
        torchtam.load(tmp_path / "s.json")


def test_save_does_not_put_json_under_another_formats_name(tmp_path):
    with pytest.raises(ValueError, match="to_dot"):
        full_structure().save(tmp_path / "graph.dot")
