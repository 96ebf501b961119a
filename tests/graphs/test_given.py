import networkx as nx
import numpy as np
import pandas as pd
import pytest

import torchtam
from torchtam import metrics
from torchtam.api.folder import write_folder
from torchtam.graphs.given import read_graph

AWKWARD = ["NA", "01", "=1+1", "-3", "total", "a;b", "source", 'é, "x"', "1.50", "True"]


@pytest.fixture(scope="module", params=[False, True], ids=["dag", "pag"])
def found(request):
    table = dict(zip(AWKWARD, torchtam.simulate.example_table().values(), strict=True))
    return torchtam.learn(table, hidden_causes=request.param, effort=0.2)


def test_every_form_of_a_result_is_the_same_graph(found, tmp_path):
    write_folder(found, tmp_path)
    frame = pd.DataFrame(found.edge_table)
    expected = read_graph(found)
    assert (
        (expected.marks == found.pag.numpy()).all()
        if found.is_pag
        else (expected.dag == found.adjacency.numpy()).all()
    )
    files = tmp_path, tmp_path / "edges.csv", str(tmp_path / "structure.json")
    for form in (found.to_networkx(), found.edge_table, frame, *files):
        graph = read_graph(form, AWKWARD).over(AWKWARD)
        assert all(map(np.array_equal, graph, expected))
        assert metrics.pag_shd(form, found) == metrics.pag_shd(found, form) == 0


@pytest.mark.parametrize(
    "content",
    [
        b"source,target\n0,2\n2,1\n",
        b"\xef\xbb\xbfSource;Target;note\r\n0;2;sure\r\n\r\n2;1;\r\n;;\r\n",
        "from\tto\n0\t2\n2\t1".encode("utf-16"),
        b'"","from","to"\n"1","0","2"\n"2","2","1"\n',
        b"source, target\n0, 2\n2, 1\n",
    ],
)
def test_a_file_as_people_save_it(content, tmp_path):
    (tmp_path / "edges.csv").write_bytes(content)
    graph = read_graph(tmp_path / "edges.csv", range(4))
    assert graph.names == [0, 1, 2] and np.argwhere(graph.dag).tolist() == [[0, 2], [2, 1]]


def test_labels_may_have_spaces_and_capitals(tmp_path):
    (tmp_path / "edges.csv").write_text("source, target, direction\na, b, Assumed\nb, c, data\n")
    assert np.argwhere(read_graph(tmp_path / "edges.csv", list("abc")).is_assumed).tolist() == [[0, 1]]


def test_a_file_without_edges_is_the_empty_graph(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,strength,direction\r\n")
    assert read_graph(tmp_path / "edges.csv", ["a"]).names == []


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([("a", "b"), ("b", "c"), ("c", "a")], "cycle, 'a' -> 'b' -> 'c' -> 'a'"),
        ([("a", "b"), ("b", "a")], "cycle"),
        ([("a", "a")], "cycle, 'a' -> 'a'"),
        ([("a", "z")], "names 'z', which is not a column"),
        (["ab"], "pair, not 'ab'"),
        (nx.Graph([("a", "b")]), "undirected"),
        (np.zeros((3, 3)), "not ndarray"),
        ("absent.csv", "absent.csv: No such file"),
    ],
)
def test_a_fault_gets_one_line(graph, message):
    with pytest.raises(ValueError, match=message):
        read_graph(graph, list("abc"))


@pytest.mark.parametrize("form", [list, nx.DiGraph])
def test_metrics_take_edges_beside_matrices_and_other_edges(form):
    chain = [[0, 1, 0], [0, 0, 1], [0, 0, 0]]
    assert metrics.shd(form([(0, 1), (1, 2)]), chain) == 0
    assert metrics.shd(np.array(chain), form([(1, 0)])) == 2
    assert metrics.f1(form([("a", "b"), ("c", "d")]), [("a", "b")]) == pytest.approx(2 / 3)
    assert metrics.shd([(0, 1), (0, 0)], [[0, 1], [0, 0]]) == 0
