"""Sharing a machine's cores and GPUs among the jobs that run on it at once."""

import multiprocessing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch


@contextmanager
def fair_share(launcher: Mapping[str, Any], threads: int | None, device: str) -> Iterator[None]:
    """Make a job's share torch's thread count and current GPU. `launcher` is Hydra's config of it."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or thread_share(launcher))
    gpus = 0 if device == "cpu" else torch.cuda.device_count()
    pinned = device.partition(":")[2]
    try:
        # A card that does not exist is refused by name once the job runs.
        with torch.cuda.device(int(pinned or worker_number()) % gpus) if gpus > 1 else nullcontext():
            yield
    finally:
        torch.set_num_threads(before)


def thread_share(launcher: Mapping[str, Any]) -> int:
    if "cpus_per_task" in launcher:  # submitit
        return launcher["cpus_per_task"] or 1
    if "n_jobs" in launcher:  # joblib, whose own limit gives way to a caller's OMP_NUM_THREADS
        import joblib

        share = joblib.cpu_count() // joblib.effective_n_jobs(launcher["n_jobs"])
        return max(1, min(share, torch.get_num_threads()))
    return torch.get_num_threads()


def worker_number() -> int:
    """From a pool's name for this process, such as LokyProcess-2; 0 outside a pool.

    Job numbers would not do: workers take jobs as they come free, so two could meet on one GPU.
    """
    number = multiprocessing.current_process().name.rpartition("-")[2]
    return int(number) - 1 if number.isdigit() else 0
