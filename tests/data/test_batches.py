import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from torchtam.data import limits
from torchtam.data.encoding import encode

GENERATOR = torch.Generator().manual_seed(0)
CODES = torch.randint(0, 3, (100, 4), generator=GENERATOR)
VALUES = torch.randn(100, 2, generator=GENERATOR)


def assert_same(table, expected):
    assert table.columns == expected.columns
    assert table.codes.equal(expected.codes)
    np.testing.assert_array_equal(table.values, expected.values)


@pytest.mark.parametrize(
    "batches",
    [
        lambda: DataLoader(CODES, batch_size=32),
        lambda: DataLoader(TensorDataset(CODES), batch_size=1),
        lambda: DataLoader(TensorDataset(CODES[:, :3], CODES[:, 3]), batch_size=7),
        lambda: DataLoader(CODES.tolist(), batch_size=7),
        lambda: TensorDataset(CODES[:, :3], CODES[:, 3]),
        lambda: [CODES[:0], *CODES.split(30)],
        lambda: (batch.numpy() for batch in CODES.split(30)),
        lambda: (batch.tolist() for batch in CODES.split(30)),
        lambda: (list(map(tuple, batch.tolist())) for batch in CODES.split(30)),
        lambda: iter(CODES),
    ],
)
def test_batches_give_the_table_of_their_rows(batches):
    assert_same(encode(batches()), encode(CODES))


def test_each_part_of_a_batch_keeps_its_type():
    records = [{"x": x, "label": label} for x, label in zip(VALUES, CODES[:, 0], strict=True)]
    with torch.autocast("cpu"):
        table = encode(DataLoader(records, batch_size=16))
    assert [(c.name, c.kind) for c in table.columns] == [
        ("x_0", "continuous"),
        ("x_1", "continuous"),
        ("label", "categorical"),
    ]
    assert table.values.equal(VALUES.T)


def test_batches_of_different_precision_lose_nothing():
    batches = [
        torch.tensor([[3001], [-7]]),
        torch.tensor([[0.5], [torch.nan]]),
        torch.tensor([[200.0], [1.0]]),
    ]
    np.testing.assert_array_equal(encode(batches).values[0], [3001, -7, 0.5, np.nan, 200, 1])


def test_a_reused_buffer_is_copied():
    def refilling():
        buffer = torch.empty(10, 2)
        for batch in VALUES.split(10):
            yield buffer.copy_(batch)

    assert_same(encode(refilling()), encode(VALUES))


def test_a_shuffling_loader_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    encode(DataLoader(CODES, batch_size=8, shuffle=True))
    assert torch.get_rng_state().equal(state)


def test_chunks_of_a_frame_whose_types_drift(tmp_path):
    frame = pd.DataFrame(
        {"a": CODES[:, 0].numpy(), "b": CODES[:, 1].numpy(), "c": ["x", "y"] * 50}, dtype=object
    )
    frame.loc[95, "a"] = frame.loc[:19, "c"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    expected = encode(pd.read_csv(tmp_path / "t.csv"))
    assert_same(encode(pd.read_csv(tmp_path / "t.csv", chunksize=20)), expected)
    assert_same(encode(frame.to_dict("records")), expected)
    assert_same(encode(pa.table(frame).to_batches(30)), expected)


def test_batches_must_agree_on_their_columns():
    with pytest.raises(ValueError, match="batch 2 does not have the 4 columns"):
        encode([CODES, VALUES])


def test_a_loader_of_single_values_is_not_taken_for_rows():
    with pytest.raises(ValueError, match="shape"):
        encode(DataLoader(CODES[:, 0], batch_size=10))


def test_an_endless_iterable_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(ValueError, match="rows, past the limit"):
        encode(itertools.repeat(CODES))
