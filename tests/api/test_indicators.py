"""Columns that others determine keep the graph of the variables behind them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import torchtam


def survey(seed, n_zones=4, n=3000):
    """age - zone - y - w, and x - y."""
    rng = np.random.default_rng(seed)
    age, x = rng.integers(3, size=(2, n))

    def noisy(values, n_levels):
        return np.where(rng.random(n) < 0.7, values % n_levels, rng.integers(n_levels, size=n))

    zone = noisy(age + 3 * rng.integers(2, size=n), n_zones)
    y = noisy(zone + (x > 0), 3)
    frame = pd.DataFrame({"age": age, "x": x, "zone": zone, "y": y, "w": noisy(y, 3)})
    return frame.map("abcdefgh".__getitem__)


def skeleton(found):
    return {frozenset(edge[:2]) for edge in found.edge_table}


def expected(dummies):
    return {frozenset(pair) for pair in [*product(dummies, ["age", "y"]), ("x", "y"), ("y", "w")]}


def dummies_of(frame):
    return [name for name in frame if name not in ("age", "x", "y", "w")]


ENCODINGS = {
    "booleans": lambda frame: pd.get_dummies(frame, columns=["zone"]),
    "floats": lambda frame: pd.get_dummies(frame, columns=["zone"], dtype=float, prefix_sep="="),
    "first dropped": lambda frame: pd.get_dummies(frame, columns=["zone"], drop_first=True),
    "no stem": lambda frame: frame.drop(columns="zone").join(pd.get_dummies(frame["zone"], dtype=int)),
    "scattered": lambda frame: pd.get_dummies(frame, columns=["zone"]).sample(frac=1, axis=1, random_state=0),
    "holes": lambda frame: frame.drop(columns="zone").join(
        pd.get_dummies(frame["zone"], "home_zone", dtype=float)[frame.index % 10 > 0]
    ),
}


@pytest.mark.parametrize("n_zones", [3, 6])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_indicators_share_the_edges_of_their_variable(encoding, n_zones):
    frame = ENCODINGS[encoding](survey(n_zones, n_zones))
    found = torchtam.learn(frame)
    assert skeleton(found) == expected(dummies_of(frame))
    assert sum("encode one variable" in note for note in found.notes) == 1
    assert all(column.kind == "categorical" for column in found.columns)


@pytest.mark.parametrize("options", [{"bootstrap": 3}, {"hidden_causes": True}])
def test_every_part_of_the_result_has_the_indicators(tmp_path, options):
    frame = ENCODINGS["booleans"](survey(0))
    torchtam.learn(frame, **options).save(tmp_path / "s.json")
    found = torchtam.load(tmp_path / "s.json")
    assert skeleton(found) == expected(dummies_of(frame))
    if found.bootstrap:
        assert found.bootstrap.adjacency_frequency[found.names.index("y"), -4:].tolist() == pytest.approx(
            [1] * 4
        )


def test_prior_knowledge_about_one_indicator_holds():
    frame = ENCODINGS["booleans"](survey(0))
    dummies = set(dummies_of(frame))
    banned = [("zone_b", "y"), ("y", "zone_b")]
    found = torchtam.learn(frame, forbidden_edges=banned, required_edges=[("x", "zone_c")], max_parents=2)
    assert ("x", "zone_c") in found.edges and not set(banned) & set(found.edges)
    assert found.adjacency.sum(0).max() <= 2
    assert not any(pair <= dummies for pair in skeleton(found))


@pytest.mark.parametrize(
    "knowledge",
    [
        {"temporal_order": ["y", "zone_b"]},
        {"forbidden_edges": [("zone_c", "y")]},
        {"required_edges": [("y", "zone_d")]},
    ],
)
def test_an_order_for_one_indicator_holds_for_its_variable(knowledge):
    frame = ENCODINGS["booleans"](survey(0))
    assert set(product(["y"], dummies_of(frame))) <= set(torchtam.learn(frame, **knowledge).edges)


def test_indicators_that_are_searched_apart_gain_no_false_edge():
    frame = ENCODINGS["booleans"](survey(0))
    found = torchtam.learn(frame, max_parents=5, bootstrap=2)
    assert any("y" in pair and pair & set(dummies_of(frame)) for pair in skeleton(found))
    assert skeleton(found) <= expected(dummies_of(frame))
    assert not found.bootstrap.adjacency_frequency[-4:, -4:].any()


def test_the_effect_of_an_indicator_is_not_adjusted_for_the_others():
    frame = ENCODINGS["booleans"](survey(0))
    frame["y"] = (
        2.0 * frame["zone_b"] + (frame["age"] == "b") + np.random.default_rng(0).normal(size=len(frame))
    )
    (answer,) = torchtam.effect(frame, "zone_b", "y", temporal_order=["age", "zone_b"]).answers
    assert answer.interval == pytest.approx((2, 2), abs=0.25)


def test_indicators_beside_their_source_hang_off_it():
    frame = survey(0)
    found = torchtam.learn(frame.join(pd.get_dummies(frame["zone"], "area")))
    assert skeleton(found) == expected(["zone"]) | {frozenset(["zone", f"area_{z}"]) for z in "abcd"}


def test_flags_that_exclude_each_other_are_not_one_variable():
    rng = np.random.default_rng(0)
    male = rng.random(2000) < 0.5
    flags = {"is_male": male, "is_pregnant": ~male & (rng.random(2000) < 0.2)}
    rare = {f"drug_{k}": np.arange(2000) // 5 == k for k in range(4)}  # too rare to have met
    found = torchtam.learn(flags | rare)
    assert (skeleton(found), found.notes) == ({frozenset(flags)}, ())


@pytest.mark.parametrize(("seed", "unit", "n_parents"), [(0, 1, 2), (1, 2540, 2), (2, 0.0254, 1)])
def test_a_column_that_a_group_determines_is_no_copy_and_keeps_its_effects(seed, unit, n_parents):
    rng = np.random.default_rng(seed)
    family = rng.integers(200, size=900)
    parents = {name: rng.normal(67, 2.5, 200).round(1)[family] for name in ("father", "mother")[:n_parents]}
    height = 0.4 * sum(parents.values()) + rng.normal(0, 2, 900)
    table = {"family": family, "height": height} | {name: unit * x for name, x in parents.items()}
    found = torchtam.learn(table, categorical=["family"])
    assert skeleton(found) == {frozenset(pair) for pair in product(parents, ["family", "height"])}
    assert not any("copy" in note for note in found.notes)


@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
def test_holes_in_a_mixed_table_do_not_make_the_order_of_rows_matter(method):
    rng = np.random.default_rng(0)
    chain = rng.normal(size=(300, 6)).cumsum(1)
    frame = pd.DataFrame(chain).add_prefix("v")
    for name in frame.columns[::2]:
        frame[name] = pd.qcut(frame[name], 3, labels=list("abc")).astype(object)
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    forwards, backwards = (torchtam.learn(rows, method=method).edges for rows in (frame, frame[::-1]))
    assert forwards and forwards == backwards


def test_check_accepts_the_learned_graph_of_a_one_hot_group():
    generator = np.random.default_rng(0)
    zone = generator.integers(3, size=2000)
    table = pd.get_dummies(pd.Series(zone), prefix="zone").assign(y=zone + generator.normal(size=2000))
    structure = torchtam.learn(table, temporal_order=[["zone_0"], ["y"]])
    assert torchtam.check(structure, table) == []
