"""Declared missing values, sentinel values, duplicate rows and the spelling of levels."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchtam
from torchtam.preprocessing import TableEncoder, encode_table

pytestmark = pytest.mark.filterwarnings("error::torchtam.PreprocessingWarning")


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def test_missing_applies_to_frames_files_arrays_and_tensors(generator, tmp_path):
    ages, answers = generator.integers(18, 90, 400), generator.integers(1, 4, 400)
    answers[:30] = -9
    frame = pd.DataFrame({"age": [*["refused"] * 20, *ages[20:].tolist()], "answer": answers})
    frame.to_csv(path := tmp_path / "survey.csv", index=False)
    for data in (frame, path):
        age, answer = torchtam.learn(data, missing=[-9, "refused"]).columns
        assert (age.kind, age.missing, answer.levels, answer.missing) == ("continuous", 20, (1, 2, 3), 30)
    matrix = np.c_[ages, answers]
    for data in (matrix, torch.from_numpy(matrix)):
        assert torchtam.learn(data, missing=-9).columns[1].missing == 30
    assert (matrix[:30, 1] == -9).all()
    with pytest.raises(ValueError, match="missing must be"):
        torchtam.learn(frame, missing={"answer": -9})


def test_a_declared_column_keeps_a_value_that_looks_like_a_sentinel(generator):
    table = {"price": np.r_[np.full(20, 999), generator.gamma(4, 10, 480)], "x": generator.normal(size=500)}
    assert torchtam.learn(table, continuous="price").columns[0].missing == 0
    with pytest.warns(torchtam.PreprocessingWarning, match="'price', 999 was read as missing") as caught:
        assert torchtam.learn(table).columns[0].missing == 20
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("decimals", [1, 8])
def test_rows_that_were_pasted_again_count_once(generator, decimals):
    rows = generator.normal(size=(300, 8)).round(decimals)
    with pytest.warns(torchtam.PreprocessingWarning, match="100 rows repeat"):
        assert encode_table(np.r_[rows, rows[:100]]).n_rows == 300
    assert encode_table(np.r_[rows, rows[:100]], clusters=False).n_rows == 400


@pytest.mark.parametrize("kind", ["binary", "age", "one_hot"])
def test_equal_rows_of_a_merged_table_all_count(generator, kind):
    table = pd.DataFrame(generator.normal(size=(50, 4))[generator.integers(50, size=3000)]).add_prefix("r")
    if kind == "one_hot":
        table = table.join(pd.get_dummies(generator.integers(3, size=3000), prefix="zone"))
    else:
        table["own"] = generator.integers(18, 90 if kind == "age" else 20, 3000)
    assert encode_table(table).n_rows == 3000


def test_rows_of_zeros_all_count(generator):
    spending = (generator.random(1000) < 0.4) * generator.lognormal(size=1000)
    assert encode_table({"spending": spending, "tax": spending * generator.random(1000)}).n_rows == 1000


def test_levels_that_differ_only_in_case_are_merged():
    table = {
        "answer": ["Yes", "No", "yes", "Yes", None] * 20,
        "genotype": ["AA", "Aa", "aa", "Aa", "aa"] * 20,
    }
    table["allele"] = list("AaBbb") * 20
    encoder = TableEncoder()
    with pytest.warns(torchtam.PreprocessingWarning, match="'yes' into 'Yes'"):
        encoded = encoder.fit_transform(table)
    assert [column.levels for column in encoded.columns] == [("No", "Yes"), ("AA", "Aa", "aa"), tuple("ABab")]
    assert encoded.codes[0, :5].tolist() == [1, 0, 1, 1, 2]
    assert encoder.transform(table).codes.tolist() == encoded.codes.tolist()
    assert encode_table(table, categorical="answer").columns[0].levels == ("No", "Yes", "yes")


@pytest.mark.parametrize("values", [(0.3, 1.7), (54.0, 71.0)])
def test_a_float_column_that_is_observed_twice_is_continuous(generator, values):
    table = {"rare": np.r_[values, np.full(98, np.nan)], "x": generator.normal(size=100)}
    assert torchtam.learn(table).columns[0].kind == "continuous"


def test_two_text_levels_need_their_order_unless_they_are_no_and_yes():
    table = {"dose": ["high", "low"] * 20, "smokes": ["no", "no", "Yes", "Yes"] * 10}
    with pytest.raises(ValueError, match="list its levels from lowest to highest"):
        torchtam.learn(table, ordinal="dose")
    result = torchtam.learn(table, ordinal={"dose": ["low", "high"], "smokes": None})
    assert [column.levels for column in result.columns] == [("low", "high"), ("no", "Yes")]


def test_an_effect_asks_whether_a_remote_positive_outcome_is_real(generator):
    treated = generator.random(4000) < 0.5
    price = np.where(generator.random(4000) < 0.02 + 0.04 * treated, 999, generator.gamma(4, 10, 4000))
    arguments = {"t": treated, "y": price}, "t", "y", [("t", "y")]
    message = r"999 may stand.*missing=\[999\].*continuous='y'"
    with pytest.warns(torchtam.PreprocessingWarning), pytest.raises(ValueError, match=message):
        torchtam.effect(*arguments)
    for options, values in (
        ({"missing": 999}, np.where(price == 999, np.nan, price)),
        ({"continuous": "y"}, price),
    ):
        expected = np.nanmean(values[treated]) - np.nanmean(values[~treated])
        assert torchtam.effect(*arguments, **options).estimate == pytest.approx(expected, abs=0.05)


def test_ties_of_one_rounded_column_all_count(generator):
    income = generator.lognormal(size=150).round(2)
    assert encode_table({"income": income, "is_high": income > 1}).n_rows == 150
