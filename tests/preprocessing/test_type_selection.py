"""Integer columns are nominal or ordinal according to the model that generated them."""

import numpy as np
import pandas as pd
import pytest

import torchtam
from torchtam.data.encoding import encode
from torchtam.preprocessing.type_selection import select_numeric_types


def get_types(data):
    columns = select_numeric_types(encode(data)).columns
    return {c.name: "ordinal" if c.ordered else c.kind.replace("categorical", "nominal") for c in columns}


def simulate_dag(rng, node_count, edges_per_node):
    return np.triu(rng.random((node_count, node_count)) < 2 * edges_per_node / (node_count - 1), 1)


def simulate_sums(seed, edges_per_node, probability=0.2):
    """Return Gao and Aragam's ADD model: each column is the sum of its parents and Bernoulli noise."""
    rng = np.random.default_rng(seed)
    dag, data = simulate_dag(rng, 25, edges_per_node), np.zeros((2000, 25), int)
    for node in range(25):
        data[:, node] = data[:, dag[:, node]].sum(1) + (rng.random(2000) < probability)
    return data


def simulate_answers(seed, row_count, level_count, column_count=12):
    rng = np.random.default_rng(seed)
    dag, latent = simulate_dag(rng, column_count, 1.5), rng.normal(size=(row_count, column_count))
    for node in range(column_count):
        latent[:, node] += latent[:, dag[:, node]] @ rng.choice([-0.7, 0.7], dag[:, node].sum())
        latent[:, node] /= latent[:, node].std()
    return np.digitize(latent, np.linspace(-1.4, 1.4, level_count + 1)[1:-1] * 1.3)


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize(("edges_per_node", "probability"), [(1, 0.2), (2, 0.2), (3, 0.2), (2, 0.4)])
def test_sums_of_counts_are_nominal(convert, edges_per_node, probability):
    for seed in range(4):
        assert {*get_types(convert(simulate_sums(seed, edges_per_node, probability))).values()} == {"nominal"}


def test_a_frame_of_sums_with_missing_values_is_encoded_as_if_declared_categorical():
    frame = pd.DataFrame(simulate_sums(1, 3)).astype(float)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.01)
    assert len(encode(frame).values)
    result, expected = select_numeric_types(encode(frame)), encode(frame, categorical=list(frame))
    assert [(c.levels, c.missing) for c in result.columns] == [
        (c.levels, c.missing) for c in expected.columns
    ]
    assert result.codes.tolist() == expected.codes.tolist()


@pytest.mark.parametrize(("row_count", "level_count"), [(400, 5), (2000, 3), (2000, 11), (40_000, 5)])
def test_likert_answers_are_ordinal(row_count, level_count):
    for seed in range(3):
        assert {*get_types(simulate_answers(seed, row_count, level_count)).values()} == {"ordinal"}


def test_a_wide_survey_is_ordinal():
    assert [*get_types(simulate_answers(0, 500, 5, 700)).values()].count("ordinal") > 690


@pytest.mark.parametrize(("site_count", "site_deviation"), [(12, 1), (40, 0.3), (300, 1)])
def test_a_site_number_is_nominal_beside_an_ordinal_count(site_count, site_deviation):
    rng = np.random.default_rng(0)
    site, x = rng.integers(site_count, size=3000), rng.normal(size=3000)
    y = rng.normal(0, site_deviation, site_count)[site] + rng.normal(size=3000)
    visits, age = rng.poisson(np.exp(0.5 + 0.4 * x)), rng.integers(20, 80, 3000)
    u_shaped = ((age - 50) / 15) ** 2 + rng.normal(size=3000)
    types = get_types(np.c_[site, visits, age, 1e4 * x, 1e4 * y, 1e4 * u_shaped].astype(int))
    assert [types[0], types[1], types[2]] == ["nominal", "ordinal", "continuous"]


def test_an_age_stays_continuous_among_nominal_columns():
    rng = np.random.default_rng(0)
    columns = [rng.integers(4, size=3000)]
    for _ in range(10):
        columns.append(
            np.where(rng.random(3000) < 0.7, rng.permutation(4)[columns[-1]], rng.integers(4, size=3000))
        )
    frame = pd.DataFrame(np.transpose(columns)).assign(
        age=(rng.normal(45, 10, 3000) + 3 * columns[0]).round()
    )
    assert get_types(frame)["age"] == "continuous"


@pytest.mark.parametrize("seed", range(4))
def test_types_do_not_depend_on_row_or_column_order(seed):
    rng = np.random.default_rng(seed)
    data = simulate_answers(seed, 300, 4, 30)
    data[:, ::3] = rng.permutation(4)[data[:, ::3]]
    rows, columns = rng.permutation(300), rng.permutation(30)
    expected = np.array([*get_types(data).values()])[columns]
    assert [*get_types(data[rows][:, columns]).values()] == expected.tolist()


def test_sums_give_the_same_graph_as_when_declared_categorical():
    data = simulate_sums(0, 2)
    assert torchtam.learn(pd.DataFrame(data)).edges == torchtam.learn(data, categorical=range(25)).edges


def test_independent_amounts_that_are_mostly_zero_are_not_joined():
    for seed in (1, 3, 5):
        rng = np.random.default_rng(seed)
        data = {f"x{index}": (rng.random(500) < 0.02) * rng.lognormal(size=500) for index in range(20)}
        assert not torchtam.learn(data).edges
