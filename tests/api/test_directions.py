"""Labels, confidence and signs."""

import numpy as np
import pandas as pd
import pytest

import torchtam
from torchtam import simulate
from torchtam.graphs.equivalence import cpdag


def noise(count, n=4000, seed=0):
    return np.random.default_rng(seed).normal(size=(count, n))


def by_ends(data, **options):
    return {edge[:2]: edge for edge in torchtam.learn(data, **options).edge_table}


def collider(n=4000, weight=1.0, seed=0):
    a, b, c, d = noise(4, n, seed)
    c += a + weight * b
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": c + d})


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_clear_collider_fixes_its_arrows_and_those_below(is_binary):
    frame = collider(8000)
    if is_binary:
        frame = (frame > 0).assign(d=(frame.c > 0) ^ (noise(1, 8000, 1)[0] > 1))
    edges = by_ends(frame)
    assert edges.keys() == {("a", "c"), ("b", "c"), ("c", "d")}
    assert all(e.direction == "data" and e.confidence > 0.95 and e.sign == 1 for e in edges.values())


def test_a_lone_linear_edge_is_a_toss():
    (edge,) = by_ends(collider()[["c", "d"]]).values()
    assert edge.direction == "assumed" and edge.confidence == pytest.approx(0.5, abs=0.03)


def test_a_collider_that_hardly_shows_is_not_vouched_for():
    a, b, c = noise(3, 1500)
    edges = by_ends({"a": a, "b": b, "c": c + 0.17 * (a + b)})
    assert len(edges) == 2 and all(
        e.direction == "assumed" and e.confidence < 0.95 and e.sign == 1 for e in edges.values()
    )


def test_a_shape_chooses_an_arrow_without_making_it_data():
    x, y = noise(2)
    edges = by_ends({"x": x, "y": x**2 + y})
    assert edges["x", "y"].direction == "assumed" and edges["x", "y"].confidence > 0.8


def test_tiers_make_no_arrow_data():
    a, b, c = noise(3)
    chain = {"a": a, "b": a + b, "c": a + b + c}
    for tiers in ([["a"], ["b"], ["c"]], [["a", "c"], ["b"]], [["a"], ["b", "c"]]):
        edges = by_ends(chain, temporal_order=tiers)
        assert "data" not in {edge.direction for edge in edges.values()}
        assert edges["a", "b"].direction == "prior" and edges["a", "b"].confidence > 0.9
    weak = by_ends({"a": a, "b": b, "c": c + 0.1 * (a + b)}, temporal_order=[["a", "b"], ["c"]])
    assert [edge.direction for edge in weak.values()] == ["prior", "prior"]


def test_tiers_take_no_clear_arrow_from_the_data():
    edges = by_ends(collider(), temporal_order=[["a", "b"], ["c"], ["d"]])
    assert [edge.direction for edge in edges.values()] == ["data"] * 3


def test_an_arrow_at_a_copied_column_could_be_either_one_s():
    data = simulate.sample([[0, 0, 1], [0, 0, 1], [0, 0, 0]], "add", 4000, seed=0).data.numpy()
    edges = by_ends(data[:, [0, 1, 2, 2]])
    assert all(
        edges[parent, 2].direction == "assumed" and edges[parent, 2].confidence <= 0.5 for parent in (0, 1)
    )


@pytest.mark.parametrize("model", ["table", "gaussian", "curved"])
def test_data_arrows_are_fixed_by_the_class_and_mostly_right(model):
    right = []
    for seed in range(5):
        dag = simulate.random_dag("er", 15, edges_per_node=1.5, seed=seed)
        found = torchtam.learn(simulate.sample(dag, model, 2000, seed=seed).data)
        marked = [edge[:2] for edge in found.edge_table if edge.direction == "data"]
        assert not any(cpdag(found.adjacency.numpy())[target, source] for source, target in marked)
        right += [bool(dag[ends]) for ends in marked]
    assert len(right) > 40 and np.mean(right) > 0.95


def signs_into_y(columns, **options):
    tiers = [[name for name in columns if name != "y"], ["y"]]
    return {a: e.sign for (a, b), e in by_ends(columns, temporal_order=tiers, **options).items() if b == "y"}


@pytest.mark.parametrize("options", [{}, {"method": "tam"}, {"estimator": "knn"}])
def test_a_sign_holds_the_other_parents_fixed(options):
    a, b, y = noise(3)
    b += 2 * a
    assert signs_into_y({"a": a, "b": b, "y": 2 * b - 2 * a + y / 2}, **options) == {"a": -1, "b": 1}


def test_signs_of_curves_products_and_spreads():
    a, b, c, d, y = noise(5)
    curves = {
        "a": a,
        "b": b,
        "c": c,
        "d": d,
        "y": np.tanh(3 * a) - b**3 / 4 + c**2 + np.maximum(d, 0) + y / 2,
    }
    assert signs_into_y(curves) == {"a": 1, "b": -1, "c": 0, "d": 1}
    assert signs_into_y({"a": a, "b": b, "y": a * b + y / 2}) == {"a": 0, "b": 0}
    assert signs_into_y({"a": a, "y": y * np.exp(a / 2)}) == {"a": 0}


@pytest.mark.parametrize("holes", [0, 0.05])
def test_signs_of_categories(holes):
    a, b, c, y = noise(4, 8000)

    def signs(**columns):
        return signs_into_y(
            pd.DataFrame(columns).mask(np.random.default_rng(0).random((8000, len(columns))) < holes)
        )

    b += 1.5 * a
    assert signs(a=1 * (a > 0), b=1 * (b > 0), y=1 * (2 * (b > 0) - (a > 0) + y > 0.5)) == {"a": -1, "b": 1}
    assert signs(a=1 * (a > 0.5), c=1 * (c > 0.5), y=1 * ((a > 0.5) ^ (c > 0.5) ^ (y > 1))) == {
        "a": 0,
        "c": 0,
    }
    for labels, sign in ((["No", "Yes"], 1), (["Yes", "No"], -1), ([5, 2], -1), (["female", "male"], 0)):
        assert signs(a=np.array(labels)[1 * (a > 0)], y=a + y) == {"a": sign}
        assert signs(a=a, y=np.array(labels)[1 * (a + y > 0)]) == {"a": sign}
    assert signs(a=np.array([*"pqr"])[np.digitize(a, [-0.5, 0.5])], y=a + y) == {"a": 0}


@pytest.mark.parametrize("estimator", [None, "plugin"])
def test_an_ordinal_sign_follows_the_stated_order(estimator):
    a, y = noise(2)
    sizes = np.array(["small", "medium", "large"])
    columns = {"a": sizes[np.digitize(a, [-0.5, 0.5])], "y": sizes[np.digitize(y - a, [-0.5, 0.5])]}
    assert signs_into_y(columns, ordinal=dict.fromkeys("ay", sizes), estimator=estimator) == {"a": -1}


@pytest.mark.parametrize("boundary", ["pps", "backward"])
@pytest.mark.parametrize("method", ["tam", "min-entropy"])
def test_an_entropy_order_is_vouched_for_only_where_entropies_are_equal(method, boundary):
    dag = [[0, 0, 1, 0], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    equal = by_ends(simulate.sample(dag, "add", 8000, seed=0).data, method=method, boundary=boundary)
    assert equal[0, 2].direction == equal[1, 2].direction == "data"
    assert {edge.direction for edge in by_ends(collider(), method=method, boundary=boundary).values()} == {
        "assumed"
    }
