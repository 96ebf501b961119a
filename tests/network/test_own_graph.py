import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from made_up_structures import structure_for

from torchtam.network import BayesianNetwork

EDGES = [("group", "dose"), ("dose", "grade")]


def frame(n=300):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=n)
    dose = group + rng.normal(size=n)
    grade = np.digitize(dose + rng.normal(size=n), [0, 1])
    return pd.DataFrame({"id": range(n), "group": np.array(["a", "b"])[group], "dose": dose, "grade": grade})


def test_edges_fit_as_a_result_with_those_edges_does(tmp_path):
    data = frame()
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    expected = BayesianNetwork.fit(structure_for(data, EDGES), data)(data)
    for graph, rows in ((EDGES, data), (nx.DiGraph(EDGES), path), (EDGES, iter([data[:100], data[100:]]))):
        torch.testing.assert_close(BayesianNetwork.fit(graph, rows)(data), expected)


def test_other_columns_take_no_part():
    data = frame().assign(notes=[[1]] * 300, weight=1 + np.arange(300) % 2)
    network = BayesianNetwork.fit(EDGES[:1], data, weights="weight", ordinal="grade", prior=0)
    assert [column.name for column in network.columns if column.kind != "ignored"] == ["group", "dose"]
    share = np.average(data["group"] == "a", weights=data["weight"])
    assert network.query("group").probabilities["a"] == pytest.approx(share)


def test_kinds_can_be_declared():
    assert BayesianNetwork.fit(EDGES, frame(), continuous="grade").columns[3].kind == "continuous"
    grade = BayesianNetwork.fit(EDGES, frame(), ordinal={"grade": [2, 1, 0]}).columns[3]
    assert (grade.levels, grade.ordered) == ((2, 1, 0), True)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ([("id", "dose")], {}, "'id' is in the graph"),
        ([], {}, "no nodes"),
        (EDGES, {"categorical": "age"}, "'age', which is not a column"),
        (structure_for(frame(), EDGES), {"continuous": "grade"}, "its own column kinds"),
    ],
)
def test_misuse_gets_one_line(graph, options, message):
    with pytest.raises(ValueError, match=message):
        BayesianNetwork.fit(graph, frame(), **options)
