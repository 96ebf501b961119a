"""`torchtam run` as a Hydra application."""

import os
import shlex
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from torchtam.experiments import baselines, dynamics, learners, sources, tables
from torchtam.experiments.composed import job_from
from torchtam.experiments.config import Job
from torchtam.experiments.job import run_job
from torchtam.experiments.preflight import Preflight, output_folder, refusal
from torchtam.experiments.records import read_records
from torchtam.experiments.resources import fair_share

SCHEMAS = [
    Job,
    tables.Synthetic,
    tables.Bif,
    tables.File,
    learners.Learn,
    baselines.PC,
    baselines.GES,
    baselines.FCI,
    dynamics.Autoregression,
    dynamics.OrnsteinUhlenbeck,
    dynamics.Hawkes,
    dynamics.RandomDMG,
    dynamics.LearnDynamics,
    dynamics.LearnFromOracle,
]
"""A YAML file in conf/ names its schema by the class's name."""

_FULL_ERROR = "HYDRA_FULL_ERROR"
"""Makes Hydra raise its errors, which it otherwise prints."""

for schema in SCHEMAS:
    ConfigStore.instance().store(name=schema.__name__, node=schema)


def launch(arguments: Sequence[str]) -> None:
    """Run Hydra on these command-line arguments. If a job fails, raise ValueError once all have run."""
    identity = f"{time.time_ns():020}-{uuid.uuid4().hex}"
    sources.begin(identity)

    def task(config: DictConfig) -> float:
        return run_task(config, identity)

    own_arguments, sys.argv = sys.argv, ["torchtam run", *arguments]
    Preflight.folders = []
    full_error = os.environ.get(_FULL_ERROR, "0")
    os.environ[_FULL_ERROR] = "1"
    try:
        hydra.main("pkg://torchtam.conf", "config", version_base="1.3")(task)()
    except (HydraException, OmegaConfBaseException) as error:
        if full_error == "1":
            raise
        raise refusal(error) from None
    finally:
        sys.argv, os.environ[_FULL_ERROR] = own_arguments, full_error
    _conclude(Preflight.folders, identity)


def run_task(config: DictConfig, identity: str) -> float:
    sources.begin(identity)
    job, settings = job_from(config), HydraConfig.get()
    with fair_share(settings.launcher if settings.mode == RunMode.MULTIRUN else {}, job.threads, job.device):
        return run_job(job, output_folder(settings), identity)


def _conclude(folders: list[Path], identity: str) -> None:
    for folder in folders:
        print(f"Collect the results with: torchtam report {shlex.quote(str(folder))}")
    records = [record for folder in folders for record in read_records(folder)]
    if failed := [record for record in records if record.launch == identity and record.error]:
        raise ValueError(f"{len(failed)} of the jobs failed, such as {failed[0].key}: {failed[0].error}")
