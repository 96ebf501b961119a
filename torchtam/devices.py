"""Where a job runs."""

import os
from collections.abc import Callable

import torch

CPU = torch.device("cpu")

CELLS_WORTH_A_GPU = 50_000_000
"""Below this, starting CUDA and launching kernels cost more than sixteen cores take for the whole job."""
_CODES_PER_MEASUREMENT = 8
"""Towards that, a measured cell counts as so many, since it becomes a row of functions."""

INT8_TENSOR_CORES = (8, 0)
"""The compute capability from which every CUDA build of PyTorch multiplies int8 matrices."""

_ROOM_PER_CELL = 4
"""Bytes. With less free, a card would work in chunks too small to be quick."""
_SIGNS_OF_NO_ROOM = ("out of memory", "ALLOC_FAILED", "busy or unavailable")
"""Only torch's own allocator raises OutOfMemoryError, and CUDA and cuBLAS allocate too."""

_IMPORTING_PROCESS = os.getpid()


def run_on[Result](
    requested: str | torch.device,
    home: torch.device,
    cells: int,
    job: Callable[[torch.device], Result],
    measured_cells: int = 0,
) -> Result:
    """`job` on the device that `choose_device` gives. "auto" leaves a card that has no room."""
    chosen = choose_device(requested, home, cells + (_CODES_PER_MEASUREMENT - 1) * measured_cells)
    if requested != "auto":
        return job(chosen)

    def if_roomy(device: torch.device) -> Result:
        return job(device if device in (CPU, home) or free_bytes(device) >= _ROOM_PER_CELL * cells else CPU)

    return or_on_cpu(chosen, if_roomy)


def or_on_cpu[Result](device: torch.device, job: Callable[[torch.device], Result]) -> Result:
    """`job` on this device or, if its memory runs out, on the CPU."""
    if device != CPU:
        try:
            return job(device)
        except RuntimeError as error:
            if not (
                isinstance(error, torch.OutOfMemoryError) or any(s in str(error) for s in _SIGNS_OF_NO_ROOM)
            ):
                raise
    return job(CPU)


def free_bytes(card: torch.device) -> int:
    cached = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + cached


def multiplies_int8(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= INT8_TENSOR_CORES


def choose_device(requested: str | torch.device, home: torch.device, cells: int) -> torch.device:
    """The device for a table of `cells` rows times columns that now lives on `home`."""
    if requested != "auto":
        return _usable(requested, home)
    if home.type == "cuda":
        return home
    if cells < CELLS_WORTH_A_GPU or _forked() or not torch.cuda.is_available():
        return CPU
    return _usable("cuda", home) if torch.cuda.get_device_capability() >= INT8_TENSOR_CORES else CPU


def _usable(requested: str | torch.device, home: torch.device) -> torch.device:
    unknown = f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {requested!r}"
    try:
        device = torch.device(requested)
    except (RuntimeError, TypeError):
        raise ValueError(unknown) from None
    if device.type == "cpu":
        return CPU
    if device.type != "cuda":
        raise ValueError(unknown)
    if not torch.cuda.is_available():
        raise ValueError(f"device '{device}' needs CUDA, which is not available here; use 'cpu' or 'auto'")
    if torch.cuda._is_in_bad_fork():
        raise ValueError("CUDA cannot be used in a forked worker; use 'cpu', or start workers with 'spawn'")
    if device.index is None:
        return home if home.type == "cuda" else torch.device("cuda", torch.cuda.current_device())
    if device.index >= (present := torch.cuda.device_count()):
        raise ValueError(f"device '{device}' does not exist; the last CUDA device is 'cuda:{present - 1}'")
    return device


def _forked() -> bool:
    """torch knows of a fork only if the parent had started CUDA, and this module only if it was imported."""
    return os.getpid() != _IMPORTING_PROCESS or torch.cuda._is_in_bad_fork()
