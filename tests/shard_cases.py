"""Tables cut into shards. As a script, one rank that learns from its shards and saves what happened."""

import pickle
import sys
from datetime import timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
import torch.distributed as dist

import torchtam
from torchtam import simulate
from torchtam.counting import moments
from torchtam.counting.bits import BitCounter

N_ROWS = 1500
DAG = simulate.random_dag("er", 7, seed=3)
SECRET = "remark number"


def sample(model, **options):
    return simulate.sample(DAG, model, N_ROWS, seed=1, **options).data


def in_order(table):
    """Sorted, so that most shards lack a level of the first column."""
    return table[table[:, 0].argsort(stable=True)]


def holed(table):
    holes = torch.rand(table.shape, generator=torch.Generator().manual_seed(0)) < 0.06
    return in_order(table.double().masked_fill(holes, torch.nan))


def mixed():
    table = sample("interacting")
    return in_order(torch.cat([table[:, :3] > 0, table[:, 3:]], 1))


def frame():
    """Columns that some shard alone would take for another kind."""
    codes, rows = in_order(sample("table", levels=3)).numpy(), np.arange(N_ROWS)
    return pd.DataFrame(
        {
            "text": np.array(["low", "mid", "high"])[codes[:, 0]],
            "scale": pd.Categorical.from_codes(codes[:, 1], ["z", "y", "x"], ordered=True),
            "late": np.where(rows < 1000, None, np.array(list("abc"))[codes[:, 2]]),
            "numerals": np.where(rows < 1000, codes[:, 3].astype(str), np.array(list("0x2"))[codes[:, 3]]),
            "counts": np.where(rows < 200, codes[:, 4], codes[:, 4] * 300 + rows % 97),
            "halves": np.where(rows < 1000, codes[:, 5], codes[:, 5] / 2),
            "spelled": [f"{x:.3f}" for x in codes[:, 6] + np.sin(rows)],
            "flag": codes[:, 6] > 0,
            "row": rows,
            "twice": [f"label {row % 125}" for row in rows],
            "remark": [f"{SECRET} {row}" for row in rows],
            "day": pd.date_range("2020-01-01", periods=N_ROWS),
            "nothing": np.nan,
            "private": SECRET,
        }
    )


def study():
    table, rows = pd.DataFrame(sample("gaussian").numpy(), columns=list("abcdefg")), np.arange(N_ROWS)
    return table.assign(w=np.where(rows < 30, 0, 1 + rows % 3), set=np.where(rows > 1200, "c", None))


def simulate_dated_panel():
    generator, subject = np.random.default_rng(0), np.arange(N_ROWS) // 6
    values = generator.normal(size=(N_ROWS, 4))[subject] + generator.normal(0, 0.5, (N_ROWS, 4))
    values[:, 1] += values[:, 0]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(90, size=N_ROWS), "D")
    labels = {"subject": [f"s{index}" for index in subject], "day": days, "text": days.strftime("%d/%m/%Y")}
    return pd.DataFrame(values).add_prefix("x").assign(**labels)


TABLES = {
    "categorical": lambda: (in_order(sample("table", levels=4)), {}),
    "tam": lambda: (in_order(sample("table", levels=4)), {"method": "tam"}),
    "continuous": lambda: (in_order(sample("heteroscedastic")), {}),
    "mixed": lambda: (mixed(), {}),
    "incomplete categories": lambda: (holed(sample("table")), {}),
    "incomplete measurements": lambda: (holed(mixed()), {}),
    "frame": lambda: (frame(), {"ignore": "private"}),
    "study": lambda: (study(), {"weights": "w", "intervened": "set"}),
    "bootstrap": lambda: (sample("table"), {"bootstrap": 5}),
    "detected groupings": lambda: (simulate_dated_panel(), {}),
    "declared clusters": lambda: (simulate_dated_panel(), {"clusters": ["subject", "text"]}),
}


def shard(table, rank, size):
    ends = [0, 125, N_ROWS] if size == 2 else [0, 125, 1000, N_ROWS]
    return table[ends[rank] : ends[rank + 1]]


def outcomes(rank, size):
    def learn(table, **options):
        try:
            return torchtam.learn(table, group=dist.group.WORLD, **options)
        except Exception as error:
            return error

    for name, make in TABLES.items():
        table, options = make()
        with mock.patch.object(dist, "all_gather_object", wraps=dist.all_gather_object) as sent:
            yield name, learn(shard(table, rank, size), **options)
        yield f"{name} sent", pickle.dumps([call.args[1] for call in sent.call_args_list])

    whole, is_last = TABLES["categorical"]()[0], rank == size - 1
    own = shard(whole, rank, size)
    with (
        mock.patch.object(
            BitCounter, "sum_terms", autospec=True, side_effect=BitCounter.sum_terms
        ) as counted,
        mock.patch.object(dist, "broadcast", wraps=dist.broadcast) as broadcast,
    ):
        learn(own)
    yield "queries", sum(len(call.args[2]) for call in counted.call_args_list)
    yield "bytes", sum(call.args[0].nbytes for call in broadcast.call_args_list)

    yield "no rows", learn(whole if is_last else [])
    yield "infinite", learn(own / 0 if is_last else own)
    yield "no table", learn(None if is_last else own)
    yield "other columns", learn(own[:, 1:] if is_last else own)
    yield "bad option", learn(own, effort=-is_last)
    yield "other option", learn(own, seed=int(is_last))
    yield "no time", learn(own, time_limit=0)
    crash = mock.Mock(side_effect=MemoryError("no room"))
    with mock.patch.object(BitCounter, "sum_terms", crash if is_last else BitCounter.sum_terms):
        yield "crash", learn(own)
    with mock.patch.object(moments, "CHUNK_CELLS", 60_000 if is_last else moments.CHUNK_CELLS):
        yield "out of step", learn(shard(TABLES["continuous"]()[0], rank, size))
    yield "afterwards", learn(own)


if __name__ == "__main__":
    folder, rank, size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    torch.set_num_threads(1)
    moments.CHUNK_CELLS = 1  # so that a short table has several chunks to share
    dist.init_process_group(
        "gloo", (folder / "store").as_uri(), timedelta(minutes=5), world_size=size, rank=rank
    )
    (folder / f"{rank}.pickle").write_bytes(pickle.dumps(dict(outcomes(rank, size))))
    dist.destroy_process_group()
