import importlib.util
import math
from importlib.resources import files

import pytest
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from torchtam.experiments import launch
from torchtam.experiments.composed import job_from
from torchtam.experiments.config import Data, Method


def choices(group):
    paths = (files("torchtam.conf") / group).iterdir()
    return sorted(path.name.removesuffix(".yaml") for path in paths if path.name.endswith(".yaml"))


def composed(*overrides):
    with initialize_config_module("torchtam.conf", version_base="1.3"):
        return compose("config", list(overrides), return_hydra_config=True)


@pytest.mark.parametrize(
    ("group", "choice"),
    [(group, choice) for group in ("data", "method") for choice in choices(group) if choice != "plugin"],
)
def test_every_choice_builds_its_schema(group, choice):
    config = composed(f"{group}={choice}")[group]
    if OmegaConf.is_missing(config, "path"):
        config.path = __file__
    built = OmegaConf.to_object(config)
    assert isinstance(built, {"data": Data, "method": Method}[group])
    assert type(built) in launch.SCHEMAS
    assert built.name == choice


@pytest.mark.parametrize("experiment", choices("experiment"))
def test_every_experiment_is_a_valid_job(experiment):
    with initialize_config_module("torchtam.conf", version_base="1.3"):
        job = job_from(compose("config", [f"experiment={experiment}"]))
    assert job.data.kind == job.method.kind


def test_the_paper_has_3600_data_sets_for_each_method():
    config = composed("experiment=paper")
    grid = {key: values.split(",") for key, values in config.hydra.sweeper.params.items()}
    assert grid.pop("method") == ["default", "authors"]
    assert math.prod(map(len, grid.values())) * config.replications == 3600


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ("data.grahp=tree,er", "data.grahp"),
        ("+data.grahp=er", "data.grahp"),
        ("+sead=1", "sead"),
        ("data.graph=tree,ring", "data.graph"),
        ("data.d=5,many", "data.d"),
        ("data.n=100,0", "data.n"),
        ("data.graph=er,tree data.edges_per_node=1,2", "data.edges_per_node"),
        ("method=default,tma", "tma"),
        ("method=tam method.kappa=0.01,-1", "kappa"),
        ("method=pc method.alpha=0.1,2", "method.alpha"),
        ("experiment=paper replications=0", "replications"),
        ("metric=shd,sdh", "metric"),
        ("device=cpu,gpu", "device"),
        ("data=file", "data.path"),
        ("data=file data.path=absent.csv", "data.path"),
        (f"data=file data.path={__file__} data.ordinal={{size:S}}", "data.ordinal"),
        (f"data=file data.path={__file__} data.ordinal=[size] data.ignore=[size]", "'size'"),
    ],
)
def test_mistakes_are_refused_by_name_before_any_job(command, tmp_path, capsys, overrides, named):
    with pytest.raises(SystemExit) as refusal:
        command(f"run -m {overrides} hydra.sweep.dir=sweep")
    assert refusal.value.code
    message = f"{refusal.value.code} {capsys.readouterr().err}"
    assert named in message
    assert "Traceback" not in message
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize("overrides", ["method.kapa=1", "+method.kapa=1", "-m method.kapa=1,2"])
def test_a_misspelled_keyword_gets_one_line(command, capsys, overrides):
    with pytest.raises(SystemExit, match=r"^torchtam: error: unknown key method.kapa; .* kappa, .*$"):
        command(f"run {overrides}")
    assert capsys.readouterr().err == ""


def test_a_baseline_without_its_library_names_the_extra(command, monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "andrey" else find_spec(name)
    )
    with pytest.raises(SystemExit, match=r"torchtam\[baselines\]"):
        command("run -m method=default,ges")
