import math
import re
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from effect_tables import CURVES, OUTCOMES, TREATMENTS, case, truth

import torchtam
from torchtam.cli import main

TRIANGLE = [("z", "t"), ("z", "y"), ("t", "y")]


def confounded(seed=0, n=2000, effect=1.0, pull=1.0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    t = 1 * (pull * z + rng.logistic(size=n) > 0)
    return pd.DataFrame({"z": z, "t": t, "y": effect * t + 2 * z + rng.normal(size=n)})


def is_near(found, true):
    """Within about four standard errors."""
    return abs(found.estimate - true) < found.interval[1] - found.interval[0]


@pytest.mark.parametrize("treatment", TREATMENTS)
@pytest.mark.parametrize(("outcome", "curve"), list(zip(OUTCOMES, CURVES, strict=True)))
def test_every_pairing_finds_the_effect(treatment, outcome, curve):
    data, keywords = case(treatment, outcome, curve, 3000, 0, weighted=curve == "wave")
    found, true = torchtam.effect(data, "t", "y", **keywords), truth(treatment, outcome, curve, 100_000)
    assert found.adjusted_for == ("z1", "z2", "group", "other")
    assert is_near(found, true)
    assert found.overlaps


def test_intervals_cover_at_their_level():
    tables = (confounded(seed, 300) for seed in range(200))
    intervals = [torchtam.effect(table, "t", "y", TRIANGLE, level=0.8).interval for table in tables]
    assert 0.73 < np.mean([low < 1 < high for low, high in intervals]) < 0.89


def test_confounding_by_the_parity_of_three_columns_is_removed():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, 3000))
    t = 1 * (rng.random(3000) < 0.2 + 0.6 * (a ^ b ^ c))
    data = {"a": a, "b": b, "c": c, "t": t, "y": t + 3 * (a ^ b ^ c) + rng.normal(size=3000)}
    assert is_near(
        torchtam.effect(data, "t", "y", [*((z, end) for z in "abc" for end in "ty"), ("t", "y")]), 1
    )


def test_weights_and_missing_outcomes_keep_the_whole_population():
    table, rng = confounded(n=8000), np.random.default_rng(1)
    table["y"] += 2 * table.t * table.z
    chances = np.where(table.z > 0, 0.9, 0.3)
    is_drawn = rng.random(len(table)) < chances
    assert is_near(torchtam.effect(table[is_drawn], "t", "y", TRIANGLE, weights=1 / chances[is_drawn]), 1)
    assert not is_near(torchtam.effect(table[is_drawn], "t", "y", TRIANGLE), 1)
    table["y"] = table.y.where(is_drawn)
    table[["z", "t"]] = table[["z", "t"]].mask(rng.random((len(table), 2)) < 0.1)
    assert is_near(torchtam.effect(table, "t", "y", TRIANGLE), 1)


def test_rows_in_which_the_outcome_was_set_are_left_out():
    table = confounded().assign(set=["y", ""] * 1000)
    table.loc[::2, "y"] = 0.5
    assert is_near(torchtam.effect(table, "t", "y", TRIANGLE, intervened="set"), 1)


def test_groups_that_hardly_overlap_are_named():
    found = torchtam.effect(confounded(pull=8), "t", "y", TRIANGLE)
    assert not found.overlaps
    assert "hardly overlap" in str(found)


def test_a_treatment_that_copies_its_cause_gets_no_narrow_interval():
    low, high = torchtam.effect(confounded(pull=1e9).eval("z = t"), "t", "y", TRIANGLE).interval
    assert low < -10 < 10 < high


def test_no_causal_path_is_zero_by_the_graph():
    found = torchtam.effect(confounded(), "y", "t", TRIANGLE)
    assert (found.estimate, found.interval, found.adjusted_for) == (0, (0, 0), ())
    assert "0 by the graph" in str(found)


def test_an_edge_too_weak_to_learn_still_gets_an_interval():
    found = torchtam.effect(confounded(effect=0.03), "t", "y", temporal_order=["z", "t"])
    assert found.interval[0] < 0.03 < found.interval[1]
    assert found.adjusted_for == ("z",)


def assuming_z():
    graph = nx.DiGraph(TRIANGLE)
    graph.edges["z", "t"]["direction"] = "assumed"
    return graph


def test_an_assumed_arrow_that_matters_gives_every_answer():
    found = torchtam.effect(confounded(), "t", "y", assuming_z())
    adjusted, plain = found.answers
    assert is_near(adjusted, 1)
    assert plain.estimate == pytest.approx(confounded().groupby("t").y.mean().diff()[1])
    assert math.isnan(found.estimate)
    assert (found.interval, found.adjusted_for) == ((adjusted.interval[0], plain.interval[1]), None)
    assert re.search(r"2 possible answers.*if z -> t\n.*if t -> z", str(found), re.DOTALL)


def test_a_confounder_whose_paths_cancel_is_not_taken_for_an_effect_of_the_outcome():
    z, *noise = np.random.default_rng(0).normal(size=(3, 3000))
    data = {"z": z, "t": z + noise[0], "y": 2 * z + noise[0] + noise[1]}
    found = torchtam.effect(data, "t", "y")
    assert [answer.estimate for answer in found.answers] == pytest.approx([1.5, 1], abs=0.06)
    for tiers, true in (([["z"], ["t"], ["y"]], 1), ([["t"], ["y"], ["z"]], 1.5)):
        assert is_near(torchtam.effect(data, "t", "y", temporal_order=tiers), true)


def test_answers_that_agree_read_as_one():
    found = torchtam.effect(confounded(pull=0), "t", "y", assuming_z())
    assert len(found.answers) == 1
    assert is_near(found, 1)


def test_a_pag_identifies_an_effect_only_along_visible_edges():
    a, b, noise, more = np.random.default_rng(0).normal(size=(4, 3000))
    table = pd.DataFrame({"a": a, "b": b, "t": a + b + noise, "y": a + b + noise + more})
    assert is_near(torchtam.effect(table, "t", "y", hidden_causes=True), 1)
    found = torchtam.effect(table[["t", "y"]], "t", "y", hidden_causes=True)
    assert (math.isnan(found.estimate), found.interval, found.answers) == (True, (-math.inf, math.inf), ())
    assert "cannot be identified" in str(found)


def test_a_result_brings_its_kinds_and_weights(tmp_path):
    table = confounded().assign(w=[1, 5] * 1000)
    keywords = {"weights": "w", "continuous": ["t"]}
    graph = torchtam.learn(table, temporal_order=["z", "t", "y"], **keywords)
    graph.save(tmp_path / "structure.json")
    expected = torchtam.effect(table, "t", "y", TRIANGLE, **keywords).interval
    for given in (graph, tmp_path / "structure.json"):
        assert torchtam.effect(table, "t", "y", given).interval == pytest.approx(expected)


def test_tensors_and_units_change_nothing():
    table = confounded()
    expected = torchtam.effect(table, "t", "y", TRIANGLE, between=(1, 0)).estimate
    cells = torch.tensor(table.to_numpy() * [1e6, 1, 1e-6] + [1e9, 0, 0], requires_grad=True)
    found = torchtam.effect(cells, 1, 2, [(0, 1), (0, 2), (1, 2)])
    assert found.estimate == pytest.approx(-1e-6 * expected, rel=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"treatment": "x"}, "the treatment 'x' is not a column"),
        ({"outcome": "t"}, "both 't'"),
        ({"between": (0, 2)}, "no level 2; its levels are 0, 1"),
        ({"between": (1, "1")}, "two different values"),
        ({"between": 1}, "between must be two values"),
        ({"treatment": "z", "between": ("low", "high")}, "needs numbers"),
        ({"outcome_level": 1}, "'y' is continuous"),
        ({"level": 95}, "between 0 and 1"),
        ({"graph": [("z", "y")]}, "no node 't'"),
        ({"temporal_order": ["z", "t"]}, "is for learning a graph"),
        ({"graph": None, "temporal_order": ["y", "t"]}, "puts the outcome 'y' before"),
        ({"data": confounded(n=8)}, "too few rows"),
    ],
)
def test_bad_input_gets_one_line(keywords, message):
    usual = {"data": confounded(), "treatment": "t", "outcome": "y", "graph": TRIANGLE}
    with pytest.raises(ValueError, match=message):
        torchtam.effect(**usual | keywords)


def test_the_command_reads_levels_as_text(tmp_path, capsys):
    np.save(file := tmp_path / "table.npy", confounded().to_numpy())
    flags = ["--tier", "0", "--tier", "1", "--between", "1", "0", "--level", "0.9"]
    assert main(["effect", str(file), "1", "2", *flags]) == 0
    assert re.match(r"Setting 1 to 0 instead of 1 .* by -[01]\.\d+ \(90% interval", capsys.readouterr().out)


def test_the_command_takes_a_file_of_edges(tmp_path, capsys):
    confounded().to_csv(file := tmp_path / "table.csv", index=False)
    pd.DataFrame(TRIANGLE, columns=["source", "target"]).to_csv(edges := tmp_path / "edges.csv", index=False)
    assert main(["effect", str(file), "t", "y", "--graph", str(edges)]) == 0
    assert capsys.readouterr().out == f"{torchtam.effect(confounded(), 't', 'y', TRIANGLE)}\n"


def test_the_manual_runs_and_prints_what_it_says(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "effects.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.MULTILINE), {}
    monkeypatch.chdir(tmp_path)
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "sh":
            assert main(shlex.split(code)[1:]) == 0
    assert capsys.readouterr().out == 2 * dict(blocks)[""]
    assert all(low < 2 < high for low, high in (names["found"].interval, names["own"].interval))
