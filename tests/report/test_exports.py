import json
import shutil
import subprocess

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from made_up_structures import odd_structure, structure_over
from pgmpy.base import DAG


def test_networkx_and_pgmpy_keep_every_node():
    structure = odd_structure()
    graph = structure.to_networkx()
    assert list(graph) == structure.names
    assert np.array_equal(nx.to_numpy_array(graph), structure.adjacency)
    dag = DAG(graph.edges)
    dag.add_nodes_from(graph)
    assert (set(dag.nodes), set(dag.edges)) == (set(structure.names), set(structure.edges))


def test_graphml_keeps_names_and_attributes(tmp_path):
    structure = odd_structure()
    structure.to_graphml(tmp_path / "g.graphml")
    expected = nx.relabel_nodes(structure.to_networkx(), str)
    loaded = nx.read_graphml(tmp_path / "g.graphml")
    assert (loaded.nodes, loaded.adj) == (expected.nodes, expected.adj)


def test_graphml_escapes_what_xml_cannot_hold():
    graph = nx.parse_graphml(structure_over(["a\x01", r"a\x01"], []).to_graphml())
    assert list(graph) == [r"a\x01", r"a\x01_"]


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_shows_each_name_as_it_is():
    structure = odd_structure()
    drawn = json.loads(subprocess.check_output(["dot", "-Tjson"], input=structure.to_dot().encode()))
    shown = ["\n".join(op["text"] for op in node["_ldraw_"] if "text" in op) for node in drawn["objects"]]
    assert shown == [str(name) for name in structure.names]
    assert [[edge["tail"], edge["head"]] for edge in drawn["edges"]] == structure.edge_index.T.tolist()
    assert [edge["style"] for edge in drawn["edges"][:2]] == ["solid", "dashed"]


@pytest.mark.parametrize("export", ["to_networkx", "to_dot"])
def test_dowhy_finds_the_confounder(export):
    dowhy = pytest.importorskip("dowhy")
    names = ["age group", "dose", "cure", "alone"]
    structure = structure_over(names, [("age group", "dose"), ("age group", "cure"), ("dose", "cure")])
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 4)), columns=names)
    model = dowhy.CausalModel(frame, "dose", "cure", graph=getattr(structure, export)())
    assert model.identify_effect().get_backdoor_variables() == ["age group"]
