"""A PAG prints, draws, saves and exports, and never passes for a DAG."""

import csv
import json
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import combinations, cycle, pairwise
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
import torch
from made_up_structures import ODD_NAMES, pag_over, structure_over
from matplotlib.figure import Figure

import torchtam
from torchtam import metrics
from torchtam.api.folder import write_folder
from torchtam.api.structure import Bootstrap
from torchtam.cli import main
from torchtam.report.drawing import draw
from torchtam.report.summary import edge_lines

EDGES = [
    ("b", "a", "causes", "data"),
    ("c", "b", "may_cause", "prior"),
    ("b", "d", "confounded", "assumed"),
    ("c", "e", "undecided", "assumed"),
]
PAG = pag_over("abcdef", EDGES)
WORDS = ["b causes a", "b does not cause c", "b and d share a hidden cause", "c and e: undecided"]
ODD = pag_over(ODD_NAMES, [(*ends, *edge[2:]) for ends, edge in zip(pairwise(ODD_NAMES[::-1]), cycle(EDGES))])


def test_marks_and_words():
    rows = ["030000", "201200", "020010", "020000", "001000", "000000"]
    assert PAG.pag.tolist() == [list(map(int, row)) for row in rows]
    assert (PAG.pag.dtype, PAG.to("meta").pag.device.type) == (torch.int8, "meta")
    assert [edge.meaning for edge in PAG.edge_table] == WORDS
    assert all(words in view for words in WORDS for view in (PAG.summary(), PAG.to_html()))
    assert [line.partition("  (")[0].strip() for line in edge_lines(PAG)] == [
        "b -> a: b causes a",
        "b <-?> d: b and d share a hidden cause",
        "c o-> b: b does not cause c",
        "c o-o e: c and e: undecided",
    ]


def test_a_dag_has_no_pag_and_no_relation(tmp_path):
    dag = structure_over("abc", ["ab", "bc"])
    with pytest.raises(ValueError, match="learn with hidden_causes=True"):
        _ = dag.pag
    write_folder(dag, tmp_path)
    assert not any("relation" in (tmp_path / name).read_text() for name in ("edges.csv", "structure.json"))
    assert [edge.meaning for edge in dag.edge_table] == ["a causes b", "b and c: undecided"]


@pytest.mark.parametrize("pag", [PAG, pag_over("abcdef", [])])
def test_what_needs_a_dag_is_refused(pag, tmp_path):
    attributes = ["adjacency", "cpdag", "edge_index", "layers", "topological_order"]
    for ask in [
        *(lambda name=name: getattr(pag, name) for name in attributes),
        pag.ancestor_mask,
        lambda: pag.to_bif(tmp_path / "g.bif", None),
        lambda: torchtam.BayesianNetwork.fit(pag, None),
        lambda: metrics.cpdag_shd(pag, np.zeros((6, 6))),
        lambda: metrics.f1(np.zeros((6, 6)), pag),
    ]:
        with pytest.raises(ValueError, match=r"^this needs a DAG.*without hidden_causes$"):
            ask()
    assert not any(hasattr(pag, name) for name in attributes)
    assert pag.to_html() and pag.to_dot() and pag.plot(Figure().add_subplot())


def test_the_estimator_and_the_command(tmp_path, capsys):
    model = torchtam.TAM(hidden_causes=True).fit(torchtam.simulate.example_table())
    assert not model.causal_graph_.is_directed()
    with pytest.raises(ValueError, match="needs a DAG"):
        _ = model.adjacency_matrix_
    for flags in (["--hidden-causes"], [], ["--hidden-causes"]):  # each replaces the other's folder
        capsys.readouterr()
        assert main(["learn", "--example", "--out", str(tmp_path), *flags]) == 0
    assert torchtam.load(tmp_path).pag.equal(model.structure_.pag)
    assert capsys.readouterr().out.splitlines() == edge_lines(model.structure_)


def test_a_folder_with_a_bootstrap_reads_back(tmp_path):
    frequency = torch.zeros(6, 6)
    frequency[1, 0], frequency[[4, 5], [5, 4]] = 1, 0.375
    resampled = replace(PAG, bootstrap=Bootstrap(8, frequency, frequency + frequency.T > 0.5))
    write_folder(resampled, tmp_path)
    write_folder(loaded := torchtam.load(tmp_path), tmp_path)
    assert loaded.edge_table == PAG.edge_table and "2 edges in the consensus" in loaded.summary()
    assert loaded.to_html().count(">0.750<") == 1
    rows = list(csv.DictReader((tmp_path / "edges.csv").read_text().splitlines()))
    assert [(r["source"], r["target"], r["relation"], r["direction"]) for r in rows] == EDGES
    assert [row["meaning"] for row in rows] == WORDS


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"relation": None}, "has relation None, not one of causes"),
        ({"relation": ["causes"]}, "not one of causes"),
        ({"relation": "undecided", "direction": "data"}, "must be 'assumed'"),
        ({"source": "b", "target": "a"}, "listed twice"),
        ({"target": "c"}, "to itself"),
        ({"relation": "causes"}, "cycle"),
        ({"relation": "may_cause"}, "both that 'a' causes 'c' and that it does not"),
        ({"relation": "confounded"}, "both that 'a' causes 'c' and that it does not"),
    ],
)
def test_a_bad_edit_is_refused(tmp_path, edit, message):
    edges = [(*"ab", "causes", "data"), (*"bc", "causes", "data"), (*"ca", "undecided", "assumed")]
    pag_over("abc", edges).save(path := tmp_path / "s.json")
    document = json.loads(path.read_text())
    document["edges"][2] |= edit
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=message):
        torchtam.load(path)


def test_an_edit_of_the_setting_makes_no_dag(tmp_path):
    PAG.save(path := tmp_path / "s.json")
    path.write_text(path.read_text().replace('"hidden_causes": true', '"hidden_causes": false'))
    with pytest.raises(ValueError, match="hidden_causes is not set"):
        torchtam.load(path)


@pytest.mark.parametrize("seed", range(3))
def test_each_mark_is_drawn_at_its_column_even_in_a_cycle(seed):
    rng = np.random.default_rng(seed)
    kinds = zip(combinations(range(9), 2), rng.integers(4, size=36), strict=True)
    pag = pag_over(range(9), [(*(rng.permutation(p).tolist() if k else p), *EDGES[k][2:]) for p, k in kinds])
    drawing, marks, tips = draw(pag), np.zeros((9, 9), int), []
    boxes = {box.node: box for box in drawing.boxes}
    for arrow in drawing.arrows:
        a, b = arrow.ends
        marks[a, b] = marks[b, a] = 3
        assert arrow.edge.relation != "causes" or boxes[a].corner.real < boxes[b].corner.real
        for outline, _ in arrow.shapes:
            tips.append(tip := outline[0])
            is_at_a = -0.1 < (tip - boxes[a].corner).real < boxes[a].size.real + 0.1
            marks[(b, a) if is_at_a else (a, b)] = 2 if len(outline) == 3 else 1
    assert marks.tolist() == pag.pag.tolist()
    assert min(abs(a - b) for a, b in combinations(tips, 2)) > 13


def test_both_pictures_have_the_marks_and_a_legend_in_words():
    view, ax = PAG._repr_html_(), PAG.plot(Figure().add_subplot()).axes[0]
    graph = ElementTree.fromstring(re.search(r"<svg xmlns.*?</svg>", view, re.DOTALL)[0])
    shapes = {g.get("data-meaning"): len(g.findall("{*}polygon")) for g in graph.findall("*[@class='edge']")}
    assert shapes == dict(zip(WORDS, [1, 2, 2, 2], strict=True))
    assert sum(type(patch).__name__ == "Polygon" for patch in ax.patches) == 7
    for legend in (view, " ".join(text.get_text() for text in ax.get_legend().texts)):
        assert "a and b share a hidden cause" in legend and "reverse" not in legend


def test_networkx_and_graphml_are_undirected_and_keep_the_ends():
    for graph in (PAG.to_networkx(), nx.parse_graphml(PAG.to_graphml())):
        assert not graph.is_directed() and graph.graph["kind"] == "pag" and list(graph) == PAG.names
        said = [(e["source"], e["target"], e["relation"], e["direction"]) for *_, e in graph.edges(data=True)]
        assert sorted(said) == sorted(EDGES)


def test_names_stay_text(tmp_path):
    assert "<script>alert" not in ODD.to_html() + ODD._repr_html_()
    edges = nx.parse_graphml(ODD.to_graphml()).edges(data=True)
    assert all({a, b} == {edge["source"], edge["target"]} for a, b, edge in edges)
    write_folder(pag_over(["=1", "b"], [("b", "=1", "may_cause", "data")]), tmp_path)
    assert "b,'=1,may_cause,'=1 does not cause b" in (tmp_path / "edges.csv").read_text()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_the_ends():
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson"], input=ODD.to_dot().encode()))
    marks, codes = torch.zeros_like(ODD.pag), {"odot": 1, "normal": 2, "empty": 2, "none": 3}
    for edge in drawn["edges"]:
        a, b = edge["tail"], edge["head"]
        marks[b, a], marks[a, b] = codes[edge["arrowtail"]], codes[edge["arrowhead"]]
        assert ("_tdraw_" in edge) == (edge["relation"] != "causes")
    assert marks.equal(ODD.pag) and not drawn["directed"]
