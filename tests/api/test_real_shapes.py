"""Tables as people have them, from end to end."""

import numpy as np
import pandas as pd
import pytest
from faulty_tables import TABLES, blank_rows_coded, frequent_code, long_and_mixed, many_causes, pasted_twice
from scans import ladder, skeleton, with_holes
from tables import network

import torchtam
from torchtam.data.encoding import encode
from torchtam.preprocessing.type_selection import select_numeric_types


def is_right(table, wanted):
    found, wanted = torchtam.learn(table).edges, set(wanted.split())
    return len(found) == len(wanted) and all({f"{a}>{b}", f"{a}-{b}", f"{b}-{a}"} & wanted for a, b in found)


@pytest.mark.parametrize("make", [make for make in TABLES if make not in (long_and_mixed, many_causes)])
def test_a_misleading_table_is_right_in_four_of_five_seeds(make):
    assert sum(is_right(*make(np.random.default_rng(seed))) for seed in range(20, 25)) >= 4


def test_seventy_small_causes_are_not_taken_for_effects():
    assert is_right(*many_causes(np.random.default_rng(20), p=70))


def test_every_row_of_a_long_mixed_table_counts():
    random = np.random.default_rng(0)
    (x, y, z), rare = random.normal(size=(3, 400_000)), random.random(400_000) < 1e-4
    assert skeleton(x + 1.5 * rare, rare, y, z + 0.015 * y) == {(0, 1), (2, 3)}


@pytest.mark.parametrize("sign", [1, -1])
def test_a_total_keeps_a_child_of_its_own(sign):
    a, b, noise = np.random.default_rng(1).normal(size=(3, 2000))
    edges = torchtam.learn({"a": a, "b": b, "t": a + sign * b, "y": a + sign * b + noise}).edges
    assert edges == [("a", "t"), ("b", "t"), ("t", "y")]


@pytest.mark.parametrize("ordinal", [None, ["fine", "coarse"]])
def test_derived_categories_are_told_by_their_counts_beside_a_measurement(ordinal):
    random = np.random.default_rng(0)
    (job, sector), fine = random.integers(1, 5, size=(2, 3000)), random.integers(8, size=3000)
    is_blank, labels = random.random(3000) < 0.1, np.array(list("?abcd"))
    table = {
        "job": labels[job * ~is_blank],
        "sector": labels[sector * ~is_blank],
        "fine": fine,
        "coarse": fine // 2,
    }
    table |= {"twin": labels[job * ~is_blank], "y": fine + random.normal(size=3000)}
    structure = torchtam.learn(table, ordinal=ordinal)
    assert [note for note in structure.notes if "copy" in note] == [
        "'twin' is a copy of 'job', whose edges could belong to either."
    ]
    assert ("fine", "coarse") in structure.edges
    assert {frozenset(edge) for edge in structure.edges if "y" in edge} == {frozenset(["fine", "y"])}


def test_what_is_set_aside_is_named():
    random = np.random.default_rng(0)
    coded = torchtam.learn(frequent_code(random)[0])
    assert [column.missing_codes for column in coded.columns] == [(), (-999,), (), ()]
    assert "b (-999)" in coded.summary()
    assert [column.missing for column in torchtam.learn(blank_rows_coded(random)[0]).columns] == [20] * 4
    twice = torchtam.learn(pasted_twice(random)[0])
    assert twice.n_rows == 300
    assert "300 rows repeat" in twice.summary()


@pytest.mark.parametrize(
    "column",
    [
        lambda random: (random.random(2000) < 0.5) * random.normal(1000, 5, 2000),
        lambda random: random.lognormal(size=2000).clip(max=5),
        lambda random: random.lognormal(0, 2, 2000).round(1),
        lambda random: random.integers(18, 100, 2000) * 1.0,
        lambda random: random.choice([2.81, 2.98, *np.linspace(3.8, 4.2, 12), 4.95, 5.35], 2000),
        lambda random: random.choice([*range(30, 50), 100, 250], 2000) * 1.0,
    ],
)
def test_zeros_ceilings_doses_and_coarse_readings_are_data(column):
    random = np.random.default_rng(2)
    structure = torchtam.learn({"x": column(random), "y": column(random), "g": random.random(2000) < 0.5})
    assert (structure.n_rows, [column.missing for column in structure.columns]) == (2000, [0, 0, 0])


def answers(seed, n=800):
    columns, edges = ladder(np.random.default_rng(seed).normal(size=(8, n)))
    return np.digitize(columns, [-1.2, -0.4, 0.4, 1.2]).T, edges


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_the_evidence_tells_answers_from_codes(form):
    assert all(select_numeric_types(encode(form(answers(0)[0]))).is_ordered)
    assert not any(select_numeric_types(encode(form(network(0)[0]))).is_ordered)
    assert not any(column.ordered for column in torchtam.learn(answers(0)[0], categorical=range(8)).columns)


@pytest.mark.parametrize("seed", range(3))
def test_a_short_survey_of_five_point_answers_is_recovered(seed):
    data, edges = answers(seed)
    assert skeleton(*data.T) == edges


@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
def test_a_continuous_table_with_holes_is_recovered(method):
    random = np.random.default_rng(3)
    columns = random.normal(size=(8, 4000))
    for k in range(2, 8):  # equal noise, so that the entropy order holds too
        columns[k] += 0.5 * columns[k - 1] + 0.5 * columns[k - 2]
    found = torchtam.learn(with_holes(columns, 0.15, random).T, method=method).edges
    assert set(found) == {(k - back, k) for k in range(2, 8) for back in (1, 2)}


def test_a_curved_table_with_holes_is_recovered():
    random = np.random.default_rng(4)
    x, a, b, c = random.normal(size=(4, 3000))
    y = x**2 + a / 2
    assert skeleton(*with_holes([x, y, np.cos(x) + b / 4, np.tanh(y) + c / 2], 0.2, random)) == {
        (0, 1),
        (0, 2),
        (1, 3),
    }


def test_columns_that_are_never_seen_together_are_not_joined():
    x, a, b = np.random.default_rng(5).normal(size=(3, 2000))
    first = np.arange(2000) < 1000
    assert skeleton(x, np.where(first, x + a, np.nan), np.where(first, np.nan, x + b)) == {(0, 1), (0, 2)}


def survey(kind, holes):
    random = np.random.default_rng(6)
    latent = ladder(random.normal(size=(10, 500)))[0]
    columns = {}
    for k, column in enumerate(latent):
        levels = np.digitize(column, [-0.8, 0, 0.8])
        own = {"mixed": ["nominal", "measured", "ordinal"][k % 3]}.get(kind, kind)
        forms = {
            "nominal": np.array(list("pqrs"), object)[levels],
            "measured": np.exp(column / 2),
            "ordinal": levels * 1.0,
        }
        columns[f"{own}{k}"] = forms[own]
    return pd.DataFrame(columns).mask(random.random((500, 10)) < holes)


@pytest.mark.parametrize("holes", [0, 0.15])
@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
@pytest.mark.parametrize("kind", ["nominal", "measured", "ordinal", "mixed"])
def test_the_arrangement_of_a_table_changes_no_edge(kind, method, holes):
    frame = survey(kind, holes)
    other = frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
    other = other.replace(dict(zip("pqrs", "zwyx", strict=True)))
    first, second = (set(torchtam.learn(table, method=method).edges) for table in (frame, other))
    assert first
    assert first == second


@pytest.mark.parametrize("holes", [0, 0.15])
def test_the_arrangement_changes_no_edge_found_by_neighbours(holes):
    frame = survey("measured", holes).iloc[:, :5]
    other = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert set(torchtam.learn(frame, estimator="knn").edges) == set(
        torchtam.learn(other, estimator="knn").edges
    )


@pytest.mark.parametrize("kind", ["measured", "ordinal", "mixed"])
def test_the_bootstrap_takes_every_kind_of_table_with_holes(kind):
    structure = torchtam.learn(survey(kind, 0.1), bootstrap=3)
    assert structure.bootstrap.adjacency_frequency[structure.adjacency].mean() > 0.5
