"""`learn(shard, group=...)` on real processes, against one process with the whole table."""

import pickle
import subprocess
import sys
from functools import cache
from unittest import mock

import pytest
import shard_cases
import torch
from shard_cases import N_ROWS, SECRET, TABLES

import torchtam
from torchtam.counting.bits import BitCounter


@pytest.fixture(scope="module", params=[2, 3])
def ranks(request, tmp_path_factory):
    """What happened on each rank, by case."""
    folder, size = tmp_path_factory.mktemp("ranks"), request.param
    for name in TABLES:
        alone(name)  # compiles once for all ranks
    command = [sys.executable, shard_cases.__file__, str(folder)]
    workers = [subprocess.Popen([*command, str(rank), str(size)]) for rank in range(size)]
    try:
        assert [worker.wait(600) for worker in workers] == [0] * size
    finally:
        for worker in workers:
            worker.kill()
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(size)]


@cache
def alone(name):
    table, options = TABLES[name]()
    return torchtam.learn(table, **options)


@pytest.mark.parametrize(
    ("case", "table"),
    [
        *((name, name) for name in TABLES),
        ("no rows", "categorical"),
        ("out of step", "continuous"),
        ("afterwards", "categorical"),
    ],
)
def test_every_rank_gets_the_graph_of_the_whole_table(ranks, case, table):
    expected = alone(table)
    for found in (rank[case] for rank in ranks):
        assert isinstance(found, torchtam.Structure), found
        assert found.columns == expected.columns and found.notes == expected.notes
        assert expected.edges and found.edges == expected.edges
        strengths = [[edge.strength for edge in one.edge_table] for one in (found, expected)]
        assert strengths[0] == pytest.approx(strengths[1], rel=1e-3)
        if expected.bootstrap:
            assert torch.equal(found.bootstrap.direction_frequency, expected.bootstrap.direction_frequency)


def test_ranks_share_the_counting_and_send_a_byte_a_cell(ranks):
    with mock.patch.object(
        BitCounter, "sum_terms", autospec=True, side_effect=BitCounter.sum_terms
    ) as counted:
        torchtam.learn(TABLES["categorical"]()[0])
    shares = [rank["queries"] / sum(len(call.args[2]) for call in counted.call_args_list) for rank in ranks]
    assert sum(shares) == pytest.approx(1, abs=0.1) and min(shares) > 0.5 / len(ranks)
    assert all(rank["bytes"] == 7 * N_ROWS for rank in ranks)


def test_ignored_text_stays_on_its_rank(ranks):
    sent = b"".join(rank["frame sent"] for rank in ranks)
    assert b"label 1" in sent and SECRET.encode() not in sent


@pytest.mark.parametrize(
    ("case", "kind", "cause"),
    [
        ("infinite", ValueError, "infinite"),
        ("no table", ValueError, "cannot read a table"),
        ("other columns", ValueError, "does not have the columns of rank 0"),
        ("bad option", ValueError, "effort must be"),
        ("other option", ValueError, "has another seed"),
        ("crash", Exception, "no room"),
    ],
)
def test_trouble_on_one_rank_raises_on_all(ranks, case, kind, cause):
    assert all(isinstance(rank[case], kind) and cause in str(rank[case]) for rank in ranks)


def test_ranks_that_run_out_of_time_agree(ranks):
    assert all(
        rank["no time"].cut_short and rank["no time"].edges == ranks[0]["no time"].edges for rank in ranks
    )


def test_a_group_must_be_one():
    with pytest.raises(ValueError, match="group must be"):
        torchtam.learn(TABLES["tam"]()[0], group="world")
