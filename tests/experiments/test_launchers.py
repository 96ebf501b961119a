import multiprocessing
import subprocess
import sys
from contextlib import nullcontext

import joblib
import pytest
import torch

from torchtam.experiments import resources
from torchtam.experiments.records import read_records


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_launchers_run_every_job_on_a_share_of_the_cores(launcher, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(joblib.cpu_count()))
    sweep = f"-m torchtam run -m hydra/launcher={launcher} data.d=5 seed=1,2 hydra.sweep.dir=sweep"
    subprocess.run([sys.executable, *sweep.split()], cwd=tmp_path, check=True)
    records = read_records(tmp_path / "sweep")
    assert sorted(record.config["seed"] for record in records) == [1, 2]
    for record in records:
        assert record.replications[0]["results"]["shd"] == 0
        assert record.environment["threads"] <= max(joblib.cpu_count() // 2, 1)


def test_workers_take_turns_at_the_gpus(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", lambda index: nullcontext(chosen.append(index)))
    for name in ("MainProcess", "LokyProcess-1", "LokyProcess-2", "LokyProcess-3"):
        monkeypatch.setattr(multiprocessing.current_process(), "name", name)
        with resources.fair_share({}, None, "auto"):
            pass
    assert chosen == [0, 0, 1, 0]


def test_real_workers_know_their_numbers():
    with joblib.parallel_config(backend="loky"):
        names = joblib.Parallel(2)([joblib.delayed(lambda: multiprocessing.current_process().name)()])
    assert names[0].rpartition("-")[2].isdigit()


def test_a_job_gives_its_threads_back():
    before = torch.get_num_threads()
    with resources.fair_share({"cpus_per_task": before + 1}, None, "cpu"):
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before


def test_a_pinned_job_stays_on_its_gpu(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "device", lambda index: nullcontext(chosen.append(index)))
    with resources.fair_share({}, None, "cuda:2"):
        assert chosen == [2]


@pytest.mark.parametrize(
    "overrides",
    ["method=default,pc", "+method._target_=torchtam.learn", "data=hawkes method=dynamics data.horizon=200"],
)
def test_a_cpu_sweep_never_touches_cuda(command, monkeypatch, overrides):
    touched = []
    answers = {"device_count": 4, "is_available": True, "device": nullcontext(), "current_device": 0}
    others = ["_lazy_init", "_lazy_call", "set_device", "get_device_name", "manual_seed_all", "synchronize"]
    for name, answer in (answers | dict.fromkeys(others)).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, n=name, a=answer, **__: touched.append(n) or a)
    assert command(f"run -m device=cpu {overrides}") == 0
    assert touched == []
