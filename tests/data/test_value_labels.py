"""A labelled non-response code is never averaged, and `missing=` matches its code or its label."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import torchtam
from torchtam.data.files import read_table

WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}


@pytest.fixture(params=WRITERS)
def write_survey(request, tmp_path):
    def write(columns, labels):
        path = tmp_path / f"survey.{request.param}"
        WRITERS[request.param](pd.DataFrame(columns, dtype=float), path, variable_value_labels=labels)
        return path

    return write


@pytest.mark.parametrize(
    ("values", "labels", "code"),
    [
        (range(1, 80), {98: "Don't know"}, 98),
        (range(18, 98), {98: "98. Refused"}, 98),
        (range(200), {99: "weiß nicht"}, 99),
        (range(1, 80), {0: "Not applicable"}, 0),
        (range(1, 30), {88: "None"}, 88),
        (range(1, 80), {97: "80 or more"}, 97),
        (range(8), {8: "Don't know"}, 8),
        (range(1, 10), {0: "not at all", 10: "fully", 88: "Don't know"}, 88),
        (range(1, 10), {0: "not at all", 10: "fully", -1: "Don't know"}, -1),
    ],
)
def test_a_possible_nonresponse_code_is_refused_until_declared(write_survey, values, labels, code):
    cells = [*values, *labels] * 3
    path = write_survey({"y": cells}, {"y": labels})
    with pytest.raises(
        ValueError, match=f'numbers: {code} = "{labels[code]}" in .y.\\. .*missing=.*continuous='
    ):
        read_table(path)
    for missing in (code, labels[code]):
        column = read_table(torchtam.File(path, missing=missing))["y"]
        assert column.is_null().to_pylist() == [cell == code for cell in cells]
    assert read_table(path, continuous={"y"})["y"].to_pylist() == cells
    assert read_table(path, ignored={"y"}).num_rows == read_table(path, categorical={"y"}).num_rows


@pytest.mark.parametrize(
    "labels", [{90: "90 or older"}, {90: "90+", 0: "none"}, {1000: "$1,000 and over"}, {98: "never observed"}]
)
def test_a_label_that_states_its_number_keeps_it(write_survey, labels):
    cells = [*range(91), 1000]
    assert read_table(write_survey({"y": cells}, {"y": labels}))["y"].to_pylist() == cells


@pytest.mark.parametrize(
    ("code_count", "labels"),
    [
        (2, {1: "selected"}),
        (11, {0: "not at all", 5: "neutral", 10: "fully"}),
        (10, {0: "not at all", 10: "fully"}),
        (40, {code: f"occupation {code}" for code in range(37)}),
    ],
)
def test_partly_labelled_categories_stay_categories(write_survey, code_count, labels):
    column = read_table(write_survey({"y": range(code_count)}, {"y": labels}))["y"]
    assert column.to_pylist() == [labels.get(code, str(code)) for code in range(code_count)]


def test_one_error_lists_every_label_and_labels_spare_other_columns(write_survey):
    columns = {"a": [*range(40), 98, 98], "b": [*range(40), 98, -9], "weight": range(60, 102)}
    path = write_survey(columns, {"a": {98: "Don't know"}, "b": {98: "Don't know", -9: "Refused"}})
    with pytest.raises(
        ValueError, match=r"""in 'a', 'b'; -9 .* in 'b'.*missing=\["Don't know", "Refused"]"""
    ):
        read_table(path)
    table = read_table(torchtam.File(path, missing=["Don't know", "Refused"]))
    assert [column.null_count for column in table.columns] == [2, 2, 0]


def test_missing_matches_the_code_of_a_labelled_category(write_survey):
    path = write_survey({"q": [-9, 1, 2, 1]}, {"q": {-9: "refused", 1: "never", 2: "often"}})
    assert read_table(torchtam.File(path, missing=-9))["q"].to_pylist() == [None, "never", "often", "never"]
    assert read_table(path, continuous={"q"})["q"].to_pylist() == [-9, 1, 2, 1]


def test_missing_matches_a_single_precision_fraction(tmp_path):
    pd.DataFrame({"x": np.float32([99.9, 1.5])}).to_stata(tmp_path / "t.dta", write_index=False)
    assert read_table(torchtam.File(tmp_path / "t.dta", missing=99.9))["x"].to_pylist() == [None, 1.5]


def test_an_effect_excludes_the_declared_nonresponse(write_survey):
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=3000)
    is_unknown = rng.random(3000) < np.where(treated, 0.12, 0.03)
    hours = np.where(is_unknown, 98, rng.normal(38, 10, 3000).clip(1, 80).round())
    path = write_survey({"t": treated, "y": hours}, {"y": {98: "Don't know"}})
    with pytest.raises(ValueError, match="Don't know"):
        torchtam.effect(path, "t", "y", [("t", "y")])
    low, high = torchtam.effect(path, "t", "y", [("t", "y")], missing="Don't know").interval
    assert -1.5 < low < 0 < high < 1.5


def test_every_entry_point_respects_declarations_and_no_inferred_type(write_survey):
    hours = np.random.default_rng(0).choice([*range(1, 60), 98], 600)
    path = write_survey(
        {"t": np.arange(600) % 2, "y": hours, "z": hours[::-1]}, {name: {98: "DK"} for name in "yz"}
    )
    columns = torchtam.learn(path, categorical="y", continuous="z").columns
    assert [column.kind for column in columns[1:]] == ["categorical", "continuous"]
    assert torchtam.BayesianNetwork.fit([("t", "y")], path, continuous="y").names  # z takes no part
    structure = torchtam.learn(torchtam.File(path, missing="DK"))
    with pytest.raises(ValueError, match="DK"):
        torchtam.check(structure, path)
