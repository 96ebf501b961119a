"""The kind that each column gets, in frames of every library."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from torchtam.data.encoding import encode
from torchtam.data.limits import MAX_LEVELS


def survey(n):
    rng = np.random.default_rng(n)
    return {
        "colour": ("categorical", rng.choice(["red", "None", "blue"], n)),
        "smoker": ("categorical", rng.random(n) < 0.5),
        "grade": ("categorical", rng.integers(1, 6, n)),
        "stored as 3.0": ("categorical", np.where(rng.random(n) < 0.2, np.nan, rng.integers(0, 4, n))),
        "dose": ("categorical", rng.choice([0.1, 0.5, 2.5], n)),
        "height": ("continuous", rng.normal(170, 9, n)),
        "mass in grams": ("continuous", rng.normal(6, 1, n) * 1e27),
        "age": ("continuous", rng.integers(18, 90, n)),
        "income": ("continuous", rng.lognormal(10.5, 0.6, n).astype(int)),
        "row": ("ignored", np.arange(1, n + 1)),
        "patient_id": ("ignored", rng.integers(1000, 9000, n)),
        "site_id": ("categorical", rng.integers(100, 103 + n // 50, n)),
        "account": ("ignored", rng.integers(10**11, 10**12, n)),
        "comment": ("ignored", np.array([f"note {i} of {rng.random()}" for i in range(n)])),
        "day": ("ignored", np.datetime64("2020-01-01", "us") + rng.integers(0, 9, n).astype("m8[D]")),
        "typed day": ("ignored", np.array([f"{day}/3/2021" for day in rng.integers(1, 9, n)])),
        "site": ("ignored", np.full(n, 7)),
        "empty": ("ignored", np.full(n, np.nan)),
    }


@pytest.mark.parametrize("n", [30, 2000])
@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_kinds_of_a_survey(n, container):
    columns = survey(n)
    table = encode(container({name: cells for name, (_, cells) in columns.items()}))
    assert {c.name: c.kind for c in table.columns} == {name: kind for name, (kind, _) in columns.items()}
    assert table.columns[0].levels == ("None", "blue", "red")
    np.testing.assert_array_equal(table.values[2], columns["age"][1])


def test_the_order_of_rows_changes_nothing():
    frame = pd.DataFrame({name: cells for name, (_, cells) in survey(600).items()})
    order = np.random.default_rng(0).permutation(len(frame))
    table, shuffled = encode(frame), encode(frame.iloc[order])
    assert shuffled.columns == table.columns
    assert shuffled.codes.equal(table.codes[:, order])
    assert shuffled.values.equal(table.values[:, order])


def test_row_numbers_with_gaps_and_in_integer_arrays_are_ignored():
    kept = np.flatnonzero(np.random.default_rng(0).random(1000) < 0.3)
    assert encode({"n": kept}).columns[0].kind == "ignored"
    assert [c.reason for c in encode(np.c_[0:50, np.arange(50) % 2]).columns] == [
        "row numbers",
        "integer codes",
    ]


@pytest.mark.parametrize("container", [np.asarray, torch.from_numpy, lambda array: np.split(array, 4)])
def test_integers_that_hardly_repeat_follow_the_rules_of_a_frame(container):
    n, rng = 1000, np.random.default_rng(0)
    income = rng.lognormal(10.5, 0.6, n).astype(int)
    columns = [
        ("integer codes", rng.integers(18, 90, n)),
        ("integer codes", rng.normal(125, 15, n).astype(int)),
        ("integer codes", np.r_[1, rng.integers(1, n, n - 1)]),
        ("whole numbers with many values", income),
        ("whole numbers with many values", income * (rng.random(n) < 0.8)),
        ("whole numbers with many values", rng.choice(10**7, n, replace=False)),
        ("row numbers", rng.permutation(n)),
        ("identifiers", rng.choice(3 * n, n, replace=False)),
        ("identifiers", rng.integers(10**11, 10**12, n)),
    ]
    array = np.stack([cells for _, cells in columns], axis=1)
    table = encode(container(array))
    assert [column.reason for column in table.columns] == [reason for reason, _ in columns]
    assert table.columns[3:] == encode(pd.DataFrame(array)).columns[3:]
    np.testing.assert_array_equal(table.values[0], income)


def test_integers_with_more_values_than_a_column_may_have_levels_are_continuous():
    assert encode(np.arange(4 * MAX_LEVELS + 4)[:, None] // 4).columns[0].kind == "continuous"


def test_overrides_win():
    frame = pd.DataFrame({"grade": [1, 2, 3] * 20, "age": np.arange(60) // 2 + 30, "text": ["1", "2.5"] * 30})
    table = encode(frame, categorical="age", continuous=["grade", "text"])
    assert [c.kind for c in table.columns] == ["continuous", "categorical", "continuous"]
    assert {c.reason for c in table.columns} == {"as requested"}
    assert table.values[:, :3].tolist() == [[1, 2, 3], [1, 2.5, 1]]
    assert encode(np.eye(3, dtype=int), continuous=np.array([0, 2])).positions("continuous") == [0, 2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"categorical": ["weight"]}, "'weight', which is not a column"),
        ({"categorical": ["a"], "continuous": ["a"]}, "both"),
        ({"continuous": ["b"]}, "'b' cannot be continuous"),
    ],
)
def test_impossible_overrides_are_refused(overrides, message):
    with pytest.raises(ValueError, match=message):
        encode({"a": [1, 2, 1], "b": ["x", "y", "x"]}, **overrides)


def test_the_column_types_of_pandas():
    frame = pd.DataFrame(
        {
            "nullable": pd.array([2, None, 5, 2] * 3, "Int64"),
            "flag": pd.array([False, None, True, False] * 3, "boolean"),
            "category": pd.Categorical([10, None, 30, 10] * 3, categories=[30, 20, 10]),
            "bins": pd.cut([1, np.nan, 7, 1] * 3, [0, 5, 9]),
            "mixed": [1, None, "one", 1] * 3,
            "blank": ["a", " ", "b ", "a"] * 3,
            "decimal": [decimal.Decimal("1.5"), None, decimal.Decimal(2), decimal.Decimal("1.5")] * 3,
            "bytes": [b"a", None, b"b", b"a"] * 3,
            "wait": pd.to_timedelta([1, None, 2, 1] * 3, "s"),
            "sparse": pd.arrays.SparseArray([0, np.nan, 1, 0] * 3),
            "date": [datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 2), None] * 3,
            "month": pd.period_range("2020-01", periods=12, freq="M"),
            "zoned": pd.date_range("2020-01-01", periods=12, tz="UTC"),
            "nothing": [None] * 12,
        }
    )
    before = frame.copy()
    table = encode(frame)
    assert table.codes.tolist() == [[0, 2, 1, 0] * 3] * 10
    assert table.columns[2].levels == (10, 30)
    assert table.positions("ignored") == [10, 11, 12, 13]
    pd.testing.assert_frame_equal(frame, before)


def test_the_column_types_of_polars():
    labels = ["a", None, "b", "a"]
    types = {"enum": pl.Enum(["b", "a"]), "category": pl.Categorical, "text": pl.String}
    table = encode(pl.DataFrame(dict.fromkeys(types, labels), schema=types))
    assert table.codes.tolist() == [[1, 2, 0, 1], [0, 2, 1, 0], [0, 2, 1, 0]]
    assert table.is_ordered == [True, False, False]


def test_measurements_held_as_text_are_numbers():
    cells = [f"{value:.3f}" for value in np.linspace(0, 1, 40)]
    column = encode({"x": [*cells, "?"]}).columns[0]
    assert (column.kind, column.missing) == ("continuous", 1)
    with pytest.raises(ValueError, match=r"'x' holds numbers, but also '<0\.1'"):
        encode({"x": [*cells, "<0.1"]})
    assert encode({"x": [*cells, "<0.1"]}, categorical=["x"]).n_levels == [41]


def test_duplicate_names_and_nested_cells_are_refused_by_name():
    with pytest.raises(ValueError, match="2 columns are called 'x'"):
        encode(pd.DataFrame(np.eye(3), columns=["x", "y", "x"]))
    with pytest.raises(ValueError, match="'tags' holds lists"):
        encode(pd.DataFrame({"tags": [[1], [2, 3]]}))
