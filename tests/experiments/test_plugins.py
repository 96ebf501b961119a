"""The user's own data and methods, in modules of the working directory."""

import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from torchtam import BayesianNetwork, simulate
from torchtam.experiments.records import read_records

MINE = """
import random, sys
import networkx as nx, numpy as np, pandas as pd, torch
import torchtam

def note(*what):
    with open("calls.txt", "a") as file:
        print(*what, file=file)

def chain(seed, n=50):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 3)), columns=["a", "b", "c"])
    return table, np.eye(3, k=1)

def arrows(table, count=2):
    note("arrows")
    return np.diag(np.arange(table.shape[1] - 1) < (count or 0), k=1)

def draws():
    return random.random(), np.random.rand(), torch.rand(()).item()

def global_data():
    note("data", *draws())
    return np.random.rand(20, 3), None

def global_method(table):
    note("method", *draws())
    return []

class Estimator:
    def __init__(self, rule, network, seed):
        self.rule, self.network, self.seed = rule, network, seed

    def fit(self, table):
        assert not hasattr(self, "graph_")
        note(self.seed, self.network.weight.item())
        self.graph_ = self.rule(table)

class Generator:
    def __init__(self, n):
        self.n = n

    def __call__(self, **keywords):
        return chain(keywords["seed"], self.n)

def columns(table):
    note(*table.columns, *table.dtypes)
    return np.eye(table.shape[1], k=1)

def evaluated(table=None, *, text):
    return eval(text)
"""
CHAIN = "data=plugin data._target_=mine.chain"


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write(tmp_path, {"mine.py": MINE})
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("mine", "lab", "shared")]:
        del sys.modules[name]


@pytest.fixture
def sweep(command):
    return lambda overrides, flags="": command(f"run {flags} -m {overrides} hydra.sweep.dir=sweep")


def write(folder, files):
    """Always at the same time, as when edits follow within a second."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (1e9, 1e9))


def calls():
    return Path("calls.txt").read_text().splitlines()


def test_the_example(sweep, reported, tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "sweep", tmp_path, dirs_exist_ok=True)
    overrides = "data=raw_scales data.standardised=false,true method=sort_and_regress,default replications=5"
    assert sweep(overrides, "--config-dir conf") == 0
    means = (
        pd.DataFrame(reported()).astype({"cpdag_shd": float}).groupby(["method.name", "data.standardised"])
    )
    errors = means["cpdag_shd"].mean()
    assert errors["sort_and_regress", "False"] < 1 and errors["sort_and_regress", "True"] > 5
    assert errors["default", "False"] == errors["default", "True"] < 1


@pytest.mark.parametrize("hidden", ["", "data.hidden=0.2 method.hidden_causes=true"])
def test_learn_as_a_plug_in_gives_the_built_in_results(sweep, tmp_path, hidden):
    overrides = f"data.graph=er data.n=300 replications=2 {hidden}"
    assert sweep(f"{overrides} +method._target_=null,torchtam.learn,torchtam.TAM") == 0
    records = {record.config["method"]["name"]: record for record in read_records(tmp_path / "sweep")}
    for record in records.values():
        for replication in record.replications:
            del replication["results"]["seconds"]
    assert records["default"].replications == records["learn"].replications == records["TAM"].replications


def test_a_simulator_as_a_plug_in_gives_the_built_in_results(sweep, tmp_path):
    BayesianNetwork.from_tables([[], [0]], [[0.5, 0.5], np.eye(2) * 0.6 + 0.2]).to_bif(tmp_path / "x.bif")
    assert sweep("data=bif data.path=x.bif data.n=500") == 0
    assert sweep("data=plugin data._target_=torchtam.simulate.sample_bif +data.path=x.bif +data.n=500") == 0
    first, second = (record.replications[0] for record in read_records(tmp_path / "sweep"))
    assert first["graph"] == second["graph"] != []
    BayesianNetwork.from_tables([[], []], [[0.5, 0.5]] * 2).to_bif(tmp_path / "x.bif")
    assert sweep("data=plugin data._target_=torchtam.simulate.sample_bif +data.path=x.bif +data.n=500") == 0
    assert [] in [record.replications[0]["graph"] for record in read_records(tmp_path / "sweep")]


def test_only_new_replications_run_and_none_is_an_argument_of_its_own(sweep, reported, tmp_path):
    method = f"{CHAIN} method=plugin method._target_=mine.arrows"
    assert sweep(method) == sweep(f"{method} replications=2") == sweep(f"{method} +method.count=null,1") == 0
    assert len(calls()) == 4
    assert sorted((row["method.count"], row["shd"]) for row in reported()) == [
        ("", "0"),
        ("", "0"),
        ("1", "1"),
        ("null", "2"),
    ]
    assert "arrows (count=null)" in (tmp_path / "sweep" / "report.html").read_text(encoding="utf-8")


def test_global_generators_follow_the_seed_and_are_put_back(sweep, tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    both = "data=plugin data._target_=mine.global_data method=plugin method._target_=mine.global_method"
    before = states()
    assert sweep(f"{both} replications=2") == 0
    assert states() == before
    shutil.rmtree(tmp_path / "sweep")
    assert sweep(both) == sweep(f"{both} replications=2") == 0
    assert calls()[:4] == calls()[4:]
    assert len({number for line in calls() for number in line.split()[1:]}) == 12


def test_classes_nested_targets_and_partials(sweep, reported, tmp_path):
    method = """
        _target_: mine.Estimator
        _partial_: true
        name: net
        rule: {_target_: mine.arrows, _partial_: true, count: 2}
        network: {_target_: torch.nn.Linear, in_features: 1, out_features: 1}
    """
    data = "_target_: mine.Generator\nn: 9"
    write(tmp_path, {"conf/method/net.yaml": method, "conf/data/own.yaml": data})
    assert sweep("data=own method=net method.rule.count=1,2 replications=2", "--config-dir conf") == 0
    assert [(row["method.name"], row["shd"]) for row in reported()] == [("net", shd) for shd in "1100"]
    first, second, *others = calls()[::2]
    assert [first, second] == others and not set(first.split()) & set(second.split())


@pytest.mark.parametrize("launcher", ["basic", "joblib hydra.launcher.n_jobs=2"])
def test_an_edit_to_any_of_the_users_modules_replaces_the_results(
    sweep, reported, tmp_path, capsys, launcher
):
    learn = "from mine import arrows\ndef learn(table):\n from . import k\n return arrows(table, k.K + 0)"
    files = {
        "lab/__init__.py": "",
        "lab/m.py": learn,
        "lab/k.py": "from shared import K",
        "shared.py": "K = 0",
    }
    steps = [
        (files, "0", 1),
        ({"unrelated.py": "", "lab/other.py": ""}, "0", 1),
        ({"shared.py": "K = 1"}, "1", 2),
        ({"lab/m.py": learn.replace("+ 0", "+ 1")}, "2", 3),
        (files, "0", 3),
    ]
    for edits, edges, n_calls in steps:
        write(tmp_path, edits)
        assert sweep(f"hydra/launcher={launcher} data.d=4 +method._target_=lab.m.learn") == 0
        assert ([row["edges"] for row in reported()], len(calls())) == ([edges], n_calls)
    assert "edited after they ran: 2 more" in capsys.readouterr().out


def test_an_edit_to_the_data_or_a_nested_target_replaces_only_its_results(sweep, reported, tmp_path):
    write(tmp_path, {"conf/data/own.yaml": "_target_: mine.chain\nn: {_target_: shared.n}"})
    for n in (10, 20):
        write(tmp_path, {"shared.py": f"def n(): return {n}"})
        assert sweep("data=own,synthetic +method._target_=mine.arrows", "--config-dir conf") == 0
    assert (len(calls()), len(reported())) == (3, 2)


def test_an_edit_during_a_sweep_is_not_credited_with_the_old_codes_results(sweep, reported, tmp_path):
    edited = "def learn(table): return [(0, 1)]"
    write(tmp_path, {"shared.py": f"def learn(table):\n open(__file__, 'w').write({edited!r})\n return []"})
    for edges in "01":
        assert sweep("seed=0,1 +method._target_=shared.learn") == 0
        assert [row["edges"] for row in reported()] == [edges] * 2


def test_submitit_jobs_find_the_module_from_another_folder(reported, tmp_path):
    overrides = f"{CHAIN} +method._target_=mine.arrows hydra.job.chdir=true hydra.sweep.dir=sweep"
    run = f"-P -m torchtam run -m hydra/launcher=submitit_local {overrides}"
    subprocess.run([sys.executable, *run.split()], cwd=tmp_path, check=True)
    assert [row["shd"] for row in reported()] == ["0"]


def test_columns_that_are_not_data_are_kept_from_the_method(sweep, reported, tmp_path):
    (tmp_path / "t.csv").write_text("id,a,set,b,w\n" + "1,0,,1,2\n2,1,a,0,1\n" * 9)
    file = "data=file data.path=t.csv data.intervened=set +method._target_=mine.columns"
    assert sweep(f"{file} data.ignore=[id,w]") == 0
    assert calls() == ["a b int64 int64"]
    assert read_records(tmp_path / "sweep")[0].replications[0]["graph"] == [["a", "b"]]
    assert sweep(f"{file} data.weights=w") == 1
    assert any("cannot use weights" in row["error"] for row in reported())


def test_a_file_gives_learn_as_a_plug_in_its_keywords(sweep, tmp_path):
    pd.DataFrame(simulate.example_table()).assign(w=[1, 2] * 2500).to_csv("t.csv", index=False)
    file = "data=file data.path=t.csv data.weights=w data.ignore=[traffic]"
    assert sweep(f"{file} +method._target_=null,torchtam.learn") == 0
    first, second = (record.replications[0]["graph"] for record in read_records(tmp_path / "sweep"))
    assert first == second != []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("method=plugin", "method._target_"),
        ("+method._target_=mine.arrows,absent.learn", "method._target_: .*No module named 'absent'"),
        ("+method._target_=mine.arows", "'mine' has no attribute 'arows'"),
        ("+method._target_=shared.learn", "SyntaxError.*shared.py, line 1"),
        ("+method._target_=mine", "is a module, not a function"),
        ("+method._target_=mine.arrows +method.count._target_=mine.absent", "cannot load mine.absent"),
        ("+method._target_=mine.arrows +method.cuont=1", "unexpected keyword argument 'cuont'"),
        ("+method._target_=mine.Estimator", "missing a required argument: 'rule'"),
        ("+method._target_=mine.draws", "with the table first"),
        ("+method._target_=mine.arrows +method._args_=[1]", "method._args_ cannot"),
        ("+method._target_=mine.arrows data=hawkes", "learns from a table"),
        ("+data._target_=mine.chain", "data=plugin starts with no keys"),
        (f"{CHAIN} +data.seed=1", "data.seed cannot be set"),
    ],
)
def test_bad_targets_are_refused_before_any_job(sweep, tmp_path, overrides, message):
    write(tmp_path, {"shared.py": "def learn(:"})
    with pytest.raises(SystemExit, match=f"^torchtam: error: .*{message}"):
        sweep(overrides)
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize(
    ("group", "text", "message"),
    [
        ("method", "None", "mine.evaluated returned None as its graph"),
        ("method", "np.eye(2,k=1)", "it has 2 nodes, and the table has 10 columns"),
        ("method", "1/0", "ZeroDivisionError"),
        ("method", "sys.exit(3)", "SystemExit: 3"),
        ("data", "np.eye(2)", "must return (table, true graph or None), not a value of type ndarray"),
        ("data", "None,None", "must return a table"),
        ("data", "np.eye(3),np.eye(2,k=1)", "it has 2 nodes, and the table has 3 columns"),
    ],
)
def test_bad_returns_fail_their_job_by_name(sweep, reported, group, text, message):
    assert sweep(f"""{group}=plugin {group}._target_=mine.evaluated "+{group}.text='{text}'" """) == 1
    [row] = reported()
    assert message in row["error"]


def test_data_without_a_truth_has_no_shd(sweep, reported, capsys):
    overrides = "data=plugin data._target_=mine.global_data +method._target_=mine.arrows"
    assert sweep(overrides) == 0
    assert [(row["edges"], "shd" in row) for row in reported()] == [("2", False)]
    assert sweep(f"{overrides} metric=shd") == 1
    assert "metric must be one of edges, seconds" in capsys.readouterr().err
