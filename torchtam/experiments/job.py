"""Running one job: the replications that its file does not hold yet."""

import logging
import math
import platform
import random
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from torchtam.experiments.config import Job
from torchtam.experiments.records import Record
from torchtam.report.sweep_table import means_of
from torchtam.simulate.seeds import derived_seed

log = logging.getLogger("torchtam")

_SECONDS_BETWEEN_SAVES = 10

# Streams apart from the simulators', and from each other, or a method could draw the true graph again.
_DRAWING, _FITTING = 100, 101


def run_job(job: Job, folder: Path, launch: str) -> float:
    """The mean of the job's metric. A failure is recorded and gives NaN, so the other jobs go on."""
    record = Record(job.settings(), launch)
    with suppress(FileNotFoundError, ValueError):  # without a readable earlier result, start afresh
        record.replications = Record.read(record.path(folder)).replications
    if len(record.replications) >= job.replications:
        log.info("%s is finished already", record.key)
        if record.sources:  # after an edit is undone, these are the latest results again
            replace(Record.read(record.path(folder)), launch=launch, error=None, traceback=None).save(folder)
    else:
        _complete(record, job, folder)
        if record.error:
            log.error("%s failed: %s", record.key, record.error)
            return math.nan
    rows = [replication["results"] for replication in record.replications[: job.replications]]
    means = {name: mean.value for name, mean in means_of(rows).items()}
    job.check_metric(list(means))  # a plug-in's columns show only now
    log.info("%s %s", record.key, ", ".join(f"{name} {mean:.3g}" for name, mean in means.items()))
    return means[job.metric or next(iter(means))]


def _complete(record: Record, job: Job, folder: Path) -> None:
    record.environment = _environment(job)
    record.save(folder)  # a job that is killed outright still shows in the report
    saved = time.monotonic()
    try:
        job.method.warm_up(job.device)
        for replication in range(len(record.replications), job.replications):
            record.replications.append(_replicate(job, derived_seed(job.seed, replication)))
            if time.monotonic() - saved > _SECONDS_BETWEEN_SAVES and replication + 1 < job.replications:
                record.save(folder)
                saved = time.monotonic()
        record.error = None
    except (Exception, SystemExit) as error:
        record.error, record.traceback = f"{type(error).__name__}: {error}", traceback.format_exc()
    finally:
        record.save(folder)


def _replicate(job: Job, seed: int) -> dict[str, Any]:
    with _global_generators(derived_seed(seed, _DRAWING), job.device):
        problem = job.data.draw(seed)
    with _global_generators(derived_seed(seed, _FITTING), job.device):
        estimate, seconds = job.method.timed_fit(problem, seed=seed, device=job.device)
    results = job.method.evaluate(estimate, problem) | {"seconds": seconds}
    return {"seed": seed, "results": results, **job.method.details(estimate, problem)}


@contextmanager
def _global_generators(seed: int, device: str) -> Iterator[None]:
    """For plug-ins that draw from them. Those of CUDA are not put back, since reading one starts CUDA."""
    python_state, numpy_state, torch_state = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(derived_seed(seed, 0))  # torch would draw the same numbers from the same seed
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        torch.cuda.manual_seed_all(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)


def _environment(job: Job) -> dict[str, Any]:
    libraries = filter(None, ["torchtam", "numpy", "numba", "hydra-core", job.method.library])
    return {
        # The package metadata of torch may leave out its build, such as +cu130.
        "versions": {"python": platform.python_version(), "torch": str(torch.__version__)}
        | {name: version(name) for name in libraries},
        "platform": platform.platform(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if job.device != "cpu" and torch.cuda.is_available() else None,
    }
