import json
import math
import shutil
import statistics
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import torch

from torchtam import simulate
from torchtam.experiments import baselines, learners, tables
from torchtam.experiments.config import Job
from torchtam.experiments.job import run_job
from torchtam.experiments.records import UNFINISHED, read_records

SMALL = Job(
    tables.Synthetic("synthetic", "tree", "add", 5, 300, 1, 0.2, 3),
    learners.Learn("default"),
    0,
    3,
    None,
    "cpu",
    None,
)


@pytest.fixture
def tables_seen(monkeypatch):
    """Each table that a method was given."""
    seen = []

    def watched(fit):
        def spy(self, problem, **options):
            seen.append(problem.table)
            return fit(self, problem, **options)

        return spy

    for method in (learners.Learn, baselines.Baseline):
        monkeypatch.setattr(method, "fit", watched(method.fit))
        monkeypatch.setattr(method, "warm_up", lambda self, device: None)
    return seen


def test_a_sweep_recovers_additive_graphs(command, reported, tmp_path):
    sweep = "run -m data.graph=tree,er data.model=add data.d=12 data.n=3000 seed=1,2 hydra.sweep.dir=sweep"
    assert command(sweep) == 0
    rows = reported()
    assert [(row["data.graph"], row["seed"]) for row in rows] == [
        (g, s) for g in ("er", "tree") for s in "12"
    ]
    assert statistics.fmean(float(row["shd"]) for row in rows) <= 1
    assert all(float(row["f1"]) > 0.8 and float(row["seconds"]) > 0 for row in rows)
    record = json.loads((tmp_path / "sweep" / "jobs" / f"{rows[0]['job']}.json").read_text())
    assert record["config"]["data"]["n"] == 3000
    assert record["environment"]["versions"]["torch"] == torch.__version__
    assert record["replications"][0]["device"] == "cpu"


def test_a_sweep_draws_from_the_curved_models(command, tables_seen):
    assert command("run -m data.model=curved,interacting,heteroscedastic data.d=4 data.n=200") == 0
    assert [table.dtype for table in tables_seen] == [torch.float64] * 3


def test_methods_meet_the_same_tables_and_baselines_learn_from_them(command, reported, tables_seen):
    assert (
        command("run -m method=authors,pc,ges data.d=6 data.n=4000 replications=2 hydra.sweep.dir=sweep") == 0
    )
    first, second, *others = tables_seen
    assert not torch.equal(first, second)
    assert all(torch.equal(*pair) for pair in zip(others, [first, second] * 2, strict=True))
    assert [float(row["cpdag_shd"]) for row in reported() if row["method.name"] != "authors"] == [0] * 4


@pytest.mark.parametrize("method", [baselines.PC("pc", 0.01, None), baselines.GES("ges", "bic", None)])
@pytest.mark.parametrize("categorical", [[], [1], [0, 1, 2, 3]])
@pytest.mark.filterwarnings("ignore:.*may be category codes")
def test_baselines_keep_the_column_order_for_every_mix_of_kinds(method, categorical):
    collider = torch.zeros(4, 4, dtype=torch.bool)
    collider[[1, 3], 2] = True
    table = simulate.sample(collider, "add", 3000, seed=0).data.double()
    table[:, 0] = 7
    continuous = [column for column in range(4) if column not in categorical]
    problem = tables.Problem(
        table, [0, 1, 2, 3], collider, {"categorical": categorical, "continuous": continuous}
    )
    assert torch.equal(method.fit(problem, seed=0, device="cpu"), collider)


def test_an_open_direction_is_no_error_and_a_false_undirected_edge_is_one():
    truth, estimate = torch.zeros(2, 4, 4, dtype=torch.bool)
    truth[1, 0] = True
    estimate[[0, 1, 2, 3], [1, 0, 3, 2]] = True
    scores = SMALL.method.evaluate(estimate, tables.Problem(None, [0, 1, 2, 3], truth))
    assert scores == {"shd": 1, "cpdag_shd": 1, "f1": 2 / 3, "precision": 0.5, "recall": 1, "edges": 2}


def test_a_second_sweep_runs_only_what_is_new(command, reported, tables_seen):
    command("run -m data.d=4 data.n=200 seed=1,2 hydra.sweep.dir=sweep")
    command("run -m data.d=4 data.n=200 seed=2,3 replications=2 hydra.sweep.dir=sweep")
    assert len(tables_seen) == 5
    assert len({table.numpy().tobytes() for table in tables_seen}) == 5
    assert [row["seed"] + row["replication"] for row in reported()] == ["10", "20", "21", "30", "31"]


def test_a_job_returns_the_mean_of_its_metric_even_when_skipped(tmp_path, tables_seen):
    job = replace(SMALL, method=learners.Learn("empty", max_parents=0))
    assert run_job(job, tmp_path, "") == 4  # a tree on five nodes
    assert run_job(replace(job, metric="edges"), tmp_path, "") == 0
    assert len(tables_seen) == 3


@pytest.mark.parametrize("error", [RuntimeError("no memory"), KeyboardInterrupt()])
def test_a_stopped_job_keeps_its_replications_and_resumes(tmp_path, monkeypatch, tables_seen, error):
    def draw(self, seed, original=tables.Synthetic.draw):
        if len(tables_seen) == 2:
            raise error
        return original(self, seed)

    with monkeypatch.context() as patch:
        patch.setattr(tables.Synthetic, "draw", draw)
        if isinstance(error, Exception):
            assert math.isnan(run_job(SMALL, tmp_path, ""))
        else:
            with pytest.raises(KeyboardInterrupt):
                run_job(SMALL, tmp_path, "")
    [record] = read_records(tmp_path)
    assert record.error == ("RuntimeError: no memory" if isinstance(error, Exception) else UNFINISHED)
    run_job(SMALL, tmp_path, "")
    [record] = read_records(tmp_path)
    assert (record.error, len(record.replications), len(tables_seen)) == (None, 3, 3)


def test_a_failed_job_loses_no_other_and_is_reported(command, reported, tmp_path, capsys):
    pd.DataFrame(simulate.example_table()).to_csv("table.csv", index=False)
    pd.DataFrame(simulate.EXAMPLE_EDGES, columns=["source", "target"]).to_csv("right.csv", index=False)
    (tmp_path / "wrong.csv").write_text("source,target\nweather,<b>mist\n")
    assert (
        command("run -m data=file data.path=table.csv data.truth=wrong.csv,right.csv hydra.sweep.dir=sweep")
        == 1
    )
    assert "<b>mist" in capsys.readouterr().err
    right, wrong = reported()
    assert (float(right["shd"]), right["error"]) == (0, "")
    assert "<b>mist" in wrong["error"]
    assert "&lt;b&gt;mist" in (tmp_path / "sweep" / "report.html").read_text(encoding="utf-8")


def test_a_changed_file_is_run_again(command, reported, tmp_path, tables_seen):
    for seed in (0, 0, 1):
        pd.DataFrame(simulate.example_table(seed=seed)).to_csv("table.csv", index=False)
        assert command("run data=file data.path=table.csv hydra.run.dir=sweep hydra.job.chdir=true") == 0
    assert len(tables_seen) == len({row["data.digest"] for row in reported()}) == 2
    assert ["roadworks", "traffic"] in read_records(tmp_path / "sweep")[0].replications[0]["graph"]


def test_users_add_choices_from_their_own_folder(command, reported, tmp_path):
    for group, text in {
        "data": "defaults: [synthetic, _self_]\ngraph: chain\nmodel: gaussian\nd: 4",
        "method": "defaults: [default, _self_]\nname: mine\nmax_parents: 1",
        "experiment": "# @package _global_\ndefaults:\n- override /data: mine\nreplications: 2",
    }.items():
        (tmp_path / "own" / group).mkdir(parents=True)
        (tmp_path / "own" / group / "mine.yaml").write_text(text)
    assert command("run --config-dir own -m experiment=mine method=mine hydra.sweep.dir=sweep") == 0
    assert [(row["data.graph"], row["method.name"], row["edges"]) for row in reported()] == [
        ("chain", "mine", "3")
    ] * 2


def test_a_sweep_of_version_0_1_0_is_reported_and_resumed(command, reported, tmp_path, tables_seen):
    shutil.copytree(Path(__file__).with_name("sweep-0.1.0"), tmp_path / "sweep")
    shutil.move("sweep/table.csv", tmp_path)
    before = reported()
    assert [(row["data.name"], row["edges"]) for row in before] == [("file", "1"), ("synthetic", "3")]
    for replications in (1, 2):
        for data in ("data=file data.path=table.csv data.categorical=[rain]", "data.d=4 data.n=200"):
            assert command(f"run -m {data} replications={replications} hydra.sweep.dir=sweep") == 0
        assert len(tables_seen) == 2 * (replications - 1)
    assert reported()[::2] == before


@pytest.mark.parametrize("method", ["default", "ges"])
def test_a_file_has_ordinal_and_ignored_columns(command, reported, tmp_path, method):
    (tmp_path / "t.csv").write_text("size;n;cost\n" + "S;1;1,234\nM;2;987\nL;2;inf\n" * 30)
    sweep = f"run -m method={method} data=file data.path=t.csv data.ignore=[cost] hydra.sweep.dir=sweep"
    assert command(sweep + " data.ordinal=[n],{size:[S,M,L],n:null},{size:[S,M]}") == 1
    assert {row["data.ordinal"]: row["edges"] or row["error"] for row in reported()} == {
        '["n"]': "1",
        '{"size": ["S", "M", "L"], "n": null}': "1",
        '{"size": ["S", "M"]}': "ValueError: the order of column 'size' lacks 'L', which is in the data",
    }


@pytest.mark.parametrize(
    "sweep",
    [
        "-m data=file data.path=a.csv,b.csv 'data.truth=${data.path}.truth'",
        "-m data=file 'data.truth=${data.path}.truth' data.path=a.csv,b.csv hydra/launcher=joblib",
        "-m data=file data.path=a.csv,b.csv 'data.truth=${.path}.truth'",
        "-m data=file data.name=a,b 'data.path=${data.name}.csv' 'data.truth=${data.path}.truth'",
        "--config-dir . -m experiment=pairs",
    ],
)
def test_an_interpolation_follows_a_swept_key(command, reported, tmp_path, sweep):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text(f"x,{name}\n" + "0,0\n1,1\n" * 20)
        (tmp_path / f"{name}.csv.truth").write_text(f"source,target\nx,{name}\n")
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "pairs.yaml").write_text(
        "# @package _global_\ndefaults: [{override /data: file}]\n"
        "hydra: {sweeper: {params: {data.path: 'a.csv,b.csv', data.truth: '${data.path}.truth'}}}"
    )
    assert command(f"run {sweep} hydra.sweep.dir=sweep") == 0
    assert [(row["data.truth"], row["cpdag_shd"]) for row in reported()] == [
        ("a.csv.truth", "0"),
        ("b.csv.truth", "0"),
    ]


def test_an_interpolation_is_checked_with_each_swept_value(command):
    with pytest.raises(SystemExit, match=r"data\.n must be at least 2, not 1"):
        command("run -m seed=5,1 'data.n=${seed}'")


def test_the_folder_may_depend_on_a_swept_key(command, tmp_path, capsys):
    assert command("run -m data.d=4,5 'method.required_edges=[[0,4]]' 'hydra.sweep.dir=d${data.d}'") == 1
    assert [bool(read_records(tmp_path / name)[0].error) for name in ("d4", "d5")] == [True, False]
    assert capsys.readouterr().out.count("Collect the results") == 2
