"""Ordinal columns, by request or by their type, and columns that are ignored on request."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from torchtam.data import device, encoding
from torchtam.data.encoding import encode
from torchtam.data.limits import MAX_LEVELS
from torchtam.data.table import Column

SCALE = ["low", "mid", "high"]
ANSWERS = ["high", "low", None, "mid", "low", "high"] * 4
CODES = [2, 0, 3, 1, 0, 2] * 4
DAYS = ["2019-12-31", "2020-02-01", "2020-10-01"]


def scale_of(table, position=0):
    column = table.columns[position]
    assert (column.kind, column.ordered) == ("categorical", True)
    return list(column.levels)


def saved(frame, path):
    getattr(frame, {".xlsx": "to_excel"}.get(path.suffix, f"to_{path.suffix[1:]}"))(
        path, **({} if path.suffix == ".feather" else {"index": False})
    )
    return path


@pytest.fixture(params=["host", "device"])
def either_encoder(request, monkeypatch):
    """The device encoder runs here on CPU tensors."""

    def on_device(block, overrides):
        return device.encode_on_device(block._replace(cells=torch.tensor(block.cells)), overrides)

    if request.param == "device":
        monkeypatch.setattr(encoding, "encode_block", on_device)


@pytest.mark.parametrize(
    "container",
    [
        lambda frame, _: frame,
        lambda frame, _: frame.astype({"size": "category"}),
        lambda frame, _: {"size": ANSWERS, "n": frame["n"].to_numpy()},
        lambda frame, _: frame.to_dict("records"),
        lambda frame, _: pl.from_pandas(frame),
        lambda frame, _: (frame[:2], frame[2:3], frame[3:]),
        lambda frame, folder: saved(frame, folder / "t.csv"),
        lambda frame, folder: saved(frame, folder / "t.xlsx"),
        lambda frame, folder: saved(frame, folder / "t.parquet"),
    ],
)
def test_a_stated_order_numbers_the_codes(container, tmp_path):
    data = container(pd.DataFrame({"size": ANSWERS, "n": [30, 10, 20] * 8}), tmp_path)
    table = encode(data, ordinal={"size": ["none", *SCALE], "n": None})
    assert table.columns == (
        Column("size", "categorical", "as requested", tuple(SCALE), missing=4, ordered=True),
        Column("n", "categorical", "as requested", (10, 20, 30), ordered=True),
    )
    assert table.codes.tolist() == [CODES, [2, 0, 1] * 8]


@pytest.mark.parametrize("n_levels", [4, 255, 300])
def test_any_order_of_an_array_keeps_each_cell(either_encoder, n_levels):
    rng = np.random.default_rng(0)
    array = rng.integers(0, n_levels, (5000, 3)).astype(float)
    array[::7, 1] = np.nan
    before, order = array.copy(), rng.permutation(n_levels)
    table = encode(array, ordinal={1: order, 2: None}, categorical=0)
    assert scale_of(table, 1) == order.tolist()
    assert table.is_ordered == [False, True, True]
    for column, codes, cells in zip(table.columns, table.codes.numpy(), before.T, strict=True):
        np.testing.assert_array_equal(np.array([*column.levels, np.nan])[codes], cells)
    np.testing.assert_array_equal(array, before)


@pytest.mark.parametrize(
    ("cells", "order", "levels"),
    [
        ([True, False, True], None, [False, True]),
        ([2.5, -1.0, 10.0], None, [-1, 2.5, 10]),
        (["10", "9", "-2"], None, ["-2", "9", "10"]),
        (["yes", "no", "yes"], None, ["no", "yes"]),
        (pd.Series(pd.to_datetime(DAYS[::-1]).date), None, DAYS),
        (pd.Categorical([30, 10, 20], [30, 20, 10]), None, [10, 20, 30]),
        (pd.Categorical([30, 10, 20], [30, 20, 10], ordered=True), None, [30, 20, 10]),
        (pd.Categorical(SCALE, SCALE, ordered=True), SCALE[::-1], SCALE[::-1]),
        ([1, 2, 9], ["9", "1.0", "2"], [9, 1, 2]),
        ([True, False], ["TRUE", "false"], [True, False]),
        (np.float32([0.1, 0.7]), [0.7, 0.1], np.float32([0.7, 0.1]).tolist()),
        (["1.1", "1.10", "1.2"], ["1.1", "1.2", "1.10"], ["1.1", "1.2", "1.10"]),
        (["très bon ", "bon", "nul"], ["nul", "bon", "tre\u0300s\xa0bon"], ["nul", "bon", "très bon"]),
    ],
)
def test_the_order_of_each_type(cells, order, levels):
    table = encode({"x": cells}, ordinal={"x": order})
    assert scale_of(table) == levels


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ordinal": "size"}, r"'size' holds text.*ordinal=\{'size': \[.*--levels"),
        ({"ordinal": {"size": ["low", "high"]}}, "'size' lacks 'mid'"),
        ({"ordinal": {"size": []}}, "'size' lacks"),
        ({"ordinal": {"size": [*SCALE, "low"]}}, "repeats the level 'low'"),
        ({"ordinal": {"n": ["1", "2", "1.0"]}}, "repeats the level '1'"),
        ({"ordinal": {"size": "low,mid,high"}}, "a list of the levels of 'size'"),
        ({"ordinal": {"size": set(SCALE)}}, "a list of the levels of 'size'"),
        ({"ordinal": {"sise": SCALE}}, "ordinal names 'sise', which is not a column"),
        ({"ignore": ["sise"]}, "ignore names 'sise', which is not a column"),
        ({"ordinal": ["n"], "categorical": "n"}, "'n' cannot be in both categorical and ordinal"),
        ({"ordinal": {"size": SCALE}, "ignore": "size"}, "both ordinal and ignore"),
    ],
)
def test_impossible_requests_get_one_line(options, message):
    with pytest.raises(ValueError, match=message) as refusal:
        encode({"size": ANSWERS, "n": [1, 2] * 12}, **options)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    "container",
    [
        lambda frame, _: frame,
        lambda frame, _: {"size": frame["size"].array},
        lambda frame, _: pa.table(frame),
        lambda frame, _: pl.DataFrame({"size": ANSWERS}, schema={"size": pl.Enum(SCALE)}),
        lambda frame, _: (frame[:2], frame[2:3], frame[3:]),
        lambda frame, _: (frame[:2].apply(lambda cells: cells.cat.remove_unused_categories()), frame[2:]),
        lambda frame, folder: saved(frame, folder / "t.parquet"),
        lambda frame, folder: saved(frame, folder / "t.feather"),
    ],
)
def test_ordered_categories_are_ordinal(container, tmp_path):
    frame = pd.DataFrame({"size": pd.Categorical(ANSWERS, ["none", *SCALE], ordered=True)})
    data = container(frame, tmp_path)
    table = encode(data)
    assert (scale_of(table), table.columns[0].reason) == (SCALE, "ordered categories")
    assert table.codes.tolist() == [CODES]
    assert encode(data, categorical="size").columns == encode({"size": ANSWERS}, categorical="size").columns


def test_batches_that_disagree_on_the_order_give_none():
    batches = [{"size": pd.Categorical(ANSWERS, order, ordered=True)} for order in (SCALE, SCALE[::-1])]
    assert encode(batches).is_ordered == [False]
    assert scale_of(encode(batches, ordinal={"size": SCALE})) == SCALE


@pytest.mark.parametrize("container", [pd.DataFrame, lambda columns: pa.table(pd.DataFrame(columns))])
def test_intervals_rise_by_their_bounds_and_not_by_their_spelling(container):
    values = np.random.default_rng(0).uniform(-20, 120, 300)
    bins = {"cut": pd.cut(values, [-20, -5, 2, 10, 100]), "qcut": pd.qcut(values, 14)}
    table = encode(container(bins))
    assert table.is_ordered == [True, True]
    assert table.codes.tolist() == [(cut.codes % (len(cut.categories) + 1)).tolist() for cut in bins.values()]


def test_an_interval_is_spelled_alike_with_and_without_missing_cells():
    bins = pd.cut([1, 7, 1, 7, np.nan], [0, 5, 9])
    assert scale_of(encode([{"x": bins[:2]}, {"x": bins[2:]}])) == ["(0, 5]", "(5, 9]"]


UNREADABLE = {
    "infinite": [np.inf, 1.5] * 20,
    "lists": [[1], [2, 3]] * 20,
    "pairs": [[1, 2]] * 40,
    "records": [{"a": 1}, {"b": "x"}] * 20,
    "complex": [1j, 2] * 20,
    "spoilt": [f"{i / 8}" for i in range(39)] + ["<0.1"],
    "changing": [[1]] * 20 + [2] * 20,
}


@pytest.mark.parametrize("name", UNREADABLE)
@pytest.mark.parametrize(
    "container",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).to_dict("records"),
        lambda columns: [pd.DataFrame(columns)[top : top + 20] for top in (0, 20)],
    ],
)
def test_an_ignored_column_may_hold_anything(name, container):
    table = encode(container({"a": [0, 1] * 20, name: UNREADABLE[name], "b": [5, 4] * 20}), ignore=name)
    assert table.columns[1] == Column(name, "ignored", "as requested")
    assert table.codes.tolist() == [[0, 1] * 20, [1, 0] * 20]


def test_lists_are_ignored_in_rows_and_in_arrow_batches():
    rows = [[0, [1]], [1, [2, 3]]] * 5
    assert encode(rows, ignore=1).codes.tolist() == [[0, 1] * 5]
    with pytest.raises(ValueError, match="column 1 holds lists"):
        encode(rows)
    batches = [pa.table({"a": [0, 1], "tags": tags}) for tags in ([[1], [2, 3]], [4, 5])]
    assert encode(batches, ignore="tags").codes.tolist() == [[0, 1] * 2]


def test_ignored_columns_of_an_array(either_encoder):
    rows = np.arange(2 * MAX_LEVELS + 2)
    array = np.c_[rows // 2, np.where(rows % 2, np.inf, np.nan), rows * 0, rows % 2]
    table = encode(array, ignore=[0, 1, 2])
    assert table.columns[:3] == tuple(Column(j, "ignored", "as requested") for j in range(3))
    assert (table.n_levels, len(table.values)) == ([2], 0)


@pytest.mark.parametrize(
    ("rows", "ignore", "values"),
    [(["1;1,234", "2;987"], "b", [1, 2]), (["1,234;0.5;0,5", "987;1.5;1,5"], "b", [1.234, 987])],
)
def test_an_ignored_column_raises_no_doubt_about_the_decimal_mark(tmp_path, rows, ignore, values):
    path = tmp_path / "t.csv"
    path.write_text("\n".join([";".join("abc"[: rows[0].count(";") + 1]), *rows * 5]))
    with pytest.raises(ValueError, match="decimal mark"):
        encode(path)
    assert list(encode(path, ignore=ignore).columns[0].levels) == values
