"""What `effect` adjusts for and reports when it learns the graph."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import torchtam

RANK_SCRIPT = """
import sys, pandas as pd, torch.distributed as dist, torchtam
directory, rank = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo", f"file://{directory}/store", world_size=2, rank=rank)
table = pd.read_pickle(f"{directory}/table.pickle")
shard = table[200:] if rank else table[:200]
print(*torchtam.effect(shard, "t", "y", temporal_order=["z0", "t"], group=dist.group.WORLD).interval)
dist.destroy_process_group()
"""


def simulate_weak_confounders(count, row_count):
    """The treatment has no effect."""
    rng = np.random.default_rng(0)
    z = pd.DataFrame(rng.normal(size=(row_count, count))).add_prefix("z")
    t = 0.2 * z.sum(axis=1) + rng.logistic(size=row_count) > 0
    return z.assign(t=t, y=0.1 * z.sum(axis=1) + rng.normal(size=row_count))


@pytest.mark.parametrize(("row_count", "has_tiers"), [(1000, True), (1000, False), (8000, False)])
def test_many_weak_confounders_are_adjusted_for(row_count, has_tiers):
    table = simulate_weak_confounders(20, row_count)
    confounders = list(table)[:20]
    regressors = np.c_[table[["t", *confounders]].astype(float), np.ones(row_count)]
    expected = np.linalg.lstsq(regressors, table.y)[0][0]
    result = torchtam.effect(table, "t", "y", temporal_order=[confounders, "t", "y"] if has_tiers else None)
    assert result.adjusted_for == tuple(confounders)
    assert result.estimate == pytest.approx(expected, abs=2 / np.sqrt(row_count))


def test_a_column_in_a_later_tier_is_never_adjusted_for():
    table = simulate_weak_confounders(3, 500)
    result = torchtam.effect(table, "t", "y", temporal_order=["z0", "t", "y", ["z1", "z2"]])
    assert result.adjusted_for == ("z0",)


def test_data_that_direct_the_edge_into_the_treatment_are_reported():
    y, other, noise = np.random.default_rng(0).normal(size=(3, 2000))
    table = {"y": y, "other": other, "t": y + other + noise}
    assert "they say y -> t" in str(torchtam.effect(table, "t", "y"))
    assert "contradict" not in str(torchtam.effect(table, "y", "t"))


def test_every_rank_gets_the_effect_in_the_whole_table(tmp_path):
    table = simulate_weak_confounders(2, 600)
    table.to_pickle(tmp_path / "table.pickle")
    expected = torchtam.effect(table, "t", "y", temporal_order=["z0", "t"]).interval
    commands = ([sys.executable, "-c", RANK_SCRIPT, str(tmp_path), rank] for rank in "01")
    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    try:
        for worker in workers:
            assert list(map(float, worker.communicate(timeout=300)[0].split())) == pytest.approx(expected)
    finally:
        for worker in workers:
            worker.kill()
