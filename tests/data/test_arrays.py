"""Arrays and tensors, against a naive encoding. The device encoder runs here on CPU tensors."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch

from torchtam.data import device, narrow
from torchtam.data.block import Block
from torchtam.data.encoding import encode
from torchtam.data.host import encode_on_host
from torchtam.data.limits import MAX_COLUMNS, MAX_LEVELS, MAX_ROWS


def assert_naive_encoding(table, array):
    codes, values = iter(table.codes.tolist()), iter(table.values.numpy())
    for column, cells in zip(table.columns, array.T, strict=True):
        levels = sorted({cell for cell in cells.tolist() if cell == cell})
        assert column.missing == np.isnan(cells.astype(float)).sum()
        if column.kind == "categorical":
            assert list(column.levels) == levels
            assert next(codes) == [levels.index(c) if c == c else len(levels) for c in cells.tolist()]
        elif column.kind == "continuous":
            np.testing.assert_array_equal(next(values), cells)


def random_array(seed, dtype, n=700):
    rng = np.random.default_rng(seed)
    columns = []
    for _ in range(rng.integers(1, 9)):
        offset, step = rng.choice([0, 1, -3, 120, -5000]), rng.choice([1, 1, 2, 50])
        cells = (offset + step * rng.integers(0, rng.choice([1, 2, 5, 128, 129, 300]), n)).astype(dtype)
        if cells.dtype.kind == "f":
            cells += rng.choice([0, 0, 0.5]) + (rng.random() < 0.2) * rng.normal(size=n)
            cells[rng.random(n) < rng.choice([0, 0.3, 1], p=[0.5, 0.4, 0.1])] = np.nan
        columns.append(cells)
    return np.stack(columns, axis=1)


@pytest.mark.parametrize("dtype", ["int16", "int64", "float32", "float64"])
def test_host_and_device_agree_with_a_naive_encoding(dtype, monkeypatch):
    monkeypatch.setattr(device, "CELLS_PER_SORT", 2000)
    for seed in range(25):
        array = random_array(seed, dtype)
        assert_naive_encoding(encode(array), array)
        block = Block(range(array.shape[1]), array, "numbers" if "float" in dtype else "integer codes")
        on_device = device.encode_on_device(block._replace(cells=torch.from_numpy(array)), {})
        for ours, theirs in zip(encode_on_host(block, {}), on_device, strict=True):
            assert ours.column == theirs.column
            np.testing.assert_array_equal(ours.row, theirs.row)


def test_threads_share_the_work_without_changing_it(monkeypatch):
    monkeypatch.setattr(narrow, "_CELLS_PER_THREAD", 100)
    monkeypatch.setattr(narrow, "available_threads", lambda: 3)
    for seed in range(10):
        array = random_array(seed, "float64")
        assert_naive_encoding(encode(array), array)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda a: a.astype(">i2"),
        lambda a: a.astype(np.uint64),
        lambda a: a.astype(object),
        lambda a: a.tolist(),
        lambda a: list(a),
        lambda a: torch.tensor(a, dtype=torch.bfloat16, requires_grad=True),
        lambda a: torch.tensor(a).to_sparse(),
    ],
)
def test_every_container_and_dtype_gives_the_same_codes(convert):
    array = np.random.default_rng(0).integers(0, 4, (50, 3))
    table = encode(convert(array))
    assert table.names == [0, 1, 2]
    assert table.codes.tolist() == array.T.tolist()


def test_booleans_keep_their_levels():
    assert encode(torch.eye(3, dtype=torch.bool)).columns[0].levels == (False, True)


def test_masked_cells_are_missing():
    table = encode(np.ma.masked_equal([[0, 1], [1, 0], [9, 1]], 9))
    assert table.codes.tolist() == [[0, 1, 2], [1, 0, 1]]


def test_integers_that_repeat_are_codes_however_far_apart():
    array = np.random.default_rng(0).integers(0, [100, 1000], (5000, 2)) * [1, 2**50]
    table = encode(array)
    assert table.positions("categorical") == [0, 1]
    assert_naive_encoding(table, array)


def test_the_table_shares_no_memory_with_the_input():
    array = np.random.default_rng(0).normal(size=(40, 1))
    before = array.copy()
    encode(array).values.zero_()
    np.testing.assert_array_equal(array, before)


def test_a_table_of_codes_is_never_widened():
    array = np.random.default_rng(0).integers(0, 2, (20_000, 200), dtype=np.int16)
    encode(array[:100])
    tracemalloc.start()
    encode(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * array.size


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((0, 3)), "no rows"),
        ([], "no rows"),
        (np.zeros((3, 0)), "no columns"),
        (np.zeros((1, 3)), "one row"),
        (np.zeros(5), "shape"),
        ([1, 2, 3], "shape"),
        (torch.zeros(2, 3, 4), "shape"),
        ([[1, 2], [3]], "differ in length"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "'b' has 3 rows"),
        ({1: [1, 2], "1": [1, 2]}, "duplicate column name"),
        ({"a": [1.0, 2.0], "dose": [1.0, -np.inf]}, "'dose' holds an infinite"),
        (np.zeros((2, 2), complex), "complex"),
        (None, "NoneType"),
        (np.broadcast_to(0, (2, MAX_COLUMNS + 1)), "columns, past the limit"),
        (np.broadcast_to(0, (MAX_ROWS + 1, 2)), "rows, past the limit"),
        (np.broadcast_to(0, (MAX_ROWS, MAX_COLUMNS)), "GiB of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_with_its_cause(data, message):
    with pytest.raises(ValueError, match=message):
        encode(data)


def test_too_many_levels_are_refused():
    with pytest.raises(ValueError, match="levels, past the limit"):
        encode(np.arange(2 * MAX_LEVELS + 2)[:, None] // 2, categorical=0)


def test_the_device_encoder_refuses_infinities():
    block = Block(["a", "b"], torch.tensor([[0, 1], [1, torch.inf], [0, torch.nan]]), "numbers")
    with pytest.raises(ValueError, match="'b' holds an infinite"):
        device.encode_on_device(block, {})


def test_arrays_and_files_load_no_pandas(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"a": ["x", "é", None] * 9, "b": np.r_[np.nan, 1:27] / 8, "c": [True] * 27})
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx")
    program = """if True:
        import sys, pathlib, numpy
        from torchtam.data.encoding import encode
        encode(numpy.eye(3))
        assert "pyarrow" not in sys.modules
        encode({"a": ["x", "y", "x"]})
        for path in pathlib.Path(sys.argv[1]).iterdir():
            encode(path)
            assert "pandas" not in sys.modules, path
    """
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
