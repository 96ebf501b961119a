"""Every view shows an edge's label, confidence and sign."""

import json
import re
from itertools import combinations
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pydot
import pytest
from made_up_structures import rated, structure_over
from matplotlib.figure import Figure

import torchtam
from torchtam.api.folder import write_folder
from torchtam.report.drawing import TAG_SIZE, draw
from torchtam.report.summary import edge_lines

UNRATED = structure_over("abcd", ["ab", "bc", "cd"])
RATED = rated(UNRATED, [0.999, 0.29, np.float32(0.5)], [1, np.int64(-1), 0])
TAGS = ["99% (+)", "29% (\N{MINUS SIGN})", "50%"]


def test_printed_edges():
    assert edge_lines(RATED) == [
        "a -> b   (data, confidence 99%, positive)",
        "b -?> c  (assumed, confidence 29%, negative)",
        "c -> d   (prior, confidence 50%)",
    ]
    assert edge_lines(UNRATED) == ["a -> b   (data)", "b -?> c  (assumed)", "c -> d   (prior)"]


@pytest.mark.parametrize("name", ["x -> y", "x -?> y", "x  (data)", "x\ny"])
def test_a_name_cannot_pass_for_a_label(name):
    assert edge_lines(structure_over([name, "b"], [(name, "b")])) == [f"{name!r} -> b  (data)"]


def test_the_summary_names_the_surest_edges_of_each_label():
    assert RATED.summary().splitlines()[1:4] == [
        "direction fixed by the data (1): a -> b (confidence 99%, positive)",
        "direction from prior knowledge (1): c -> d (confidence 50%)",
        "direction assumed, may be the reverse (1): b -?> c (confidence 29%, negative)",
    ]
    many = rated(structure_over(range(16), [(0, i) for i in range(1, 16)]), np.linspace(0, 0.7, 15), [0])
    assert re.search(r"data \(5\): 0 -> 13 \(confidence 60%\), .* and 2 more\n", many.summary())


@pytest.mark.parametrize("view", ["to_html", "_repr_html_"])
def test_a_page_tags_each_arrow_and_leaves_an_assumed_head_hollow(view):
    html = getattr(RATED, view)()
    graph = ElementTree.fromstring(re.search(r"<svg xmlns.*?</svg>", html, re.DOTALL)[0])
    arrows = graph.findall("{*}g[@class='edge']")
    assert [arrow.find(".//{*}text").text for arrow in arrows] == TAGS
    assert [arrow.find("{*}polygon").get("fill") == "#fff" for arrow in arrows] == [False, True, False]
    assert "cause" not in "".join(arrows[1].itertext())
    assert "%: confidence" in html and "%: confidence" not in getattr(UNRATED, view)()


def test_so_does_the_plot():
    ax = RATED.plot(Figure().add_subplot()).axes[0]
    assert [text.get_text() for text in ax.texts] == [*TAGS, *"abcd"]
    assert [head.get_facecolor() == (1, 1, 1, 1) for head in ax.patches[1:6:2]] == [False, True, False]


def test_no_tag_covers_another_in_a_complete_graph():
    drawing = draw(rated(structure_over(range(12), list(combinations(range(12), 2)))))
    for a, b in combinations((arrow.tag_centre for arrow in drawing.arrows), 2):
        assert abs((a - b).real) >= TAG_SIZE.real or abs((a - b).imag) >= TAG_SIZE.imag


def test_exports_carry_what_is_known():
    for graph in (RATED.to_networkx(), nx.parse_graphml(RATED.to_graphml())):
        assert graph.edges["b", "c"] == {
            "strength": 1 / 3,
            "direction": "assumed",
            "confidence": 0.29,
            "sign": -1,
        }
    assert nx.parse_graphml(UNRATED.to_graphml()).edges["a", "b"] == {"strength": 0.5, "direction": "data"}
    assumed = pydot.graph_from_dot_data(RATED.to_dot())[0].get_edges()[1]
    shown = [assumed.get(key).strip('"') for key in ("confidence", "sign", "style", "arrowhead", "label")]
    assert shown == ["0.29", "-1", "dashed", "empty", TAGS[1]]


def test_a_folder_of_the_first_release_is_replaced_and_reads_back(tmp_path):
    (tmp_path / "edges.csv").write_bytes(b"source,target,strength,direction\r\n")
    write_folder(RATED, tmp_path)
    assert (tmp_path / "edges.csv").read_text().splitlines()[::3] == [
        "source,target,strength,direction,confidence,sign",
        "c,d,0.25,prior,0.5,0",
    ]
    assert torchtam.load(tmp_path).edge_table == RATED.edge_table


@pytest.mark.parametrize(
    ("field", "value"),
    [("confidence", value) for value in (1.5, -0.1, "high", True, {"float": "nan"})]
    + [("sign", value) for value in (2, 0.5, "+", True, [1])],
)
def test_a_file_with_an_impossible_value_is_refused(tmp_path, field, value):
    RATED.save(path := tmp_path / "s.json")
    document = json.loads(path.read_text())
    document["edges"][1][field] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match=f"'b' -> 'c' has {field}"):
        torchtam.load(path)
