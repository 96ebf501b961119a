import pytest
import torch

from torchtam import devices
from torchtam.data.encoding import encode
from torchtam.data.table import Table
from torchtam.devices import CELLS_WORTH_A_GPU, CPU, choose_device

FIRST, SECOND = torch.device("cuda:0"), torch.device("cuda:1")


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))


@pytest.mark.parametrize(
    ("requested", "home", "cells", "expected"),
    [
        ("auto", CPU, CELLS_WORTH_A_GPU - 1, CPU),
        ("auto", CPU, CELLS_WORTH_A_GPU, FIRST),
        ("auto", SECOND, 10, SECOND),
        ("cuda", CPU, 10, FIRST),
        ("cuda", SECOND, 10, SECOND),
        (SECOND, FIRST, 10, SECOND),
        ("cpu", FIRST, 10**12, CPU),
    ],
)
def test_choice(two_gpus, requested, home, cells, expected):
    assert choose_device(requested, home, cells) == expected


def test_measurements_go_to_a_card_sooner_than_codes(two_gpus, monkeypatch):
    monkeypatch.setattr(devices, "CELLS_WORTH_A_GPU", 1000)
    monkeypatch.setattr(devices, "free_bytes", lambda _: 1600)
    monkeypatch.setattr(Table, "to", lambda _, device: device)
    numbers = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
    assert encode(numbers).run_on("auto", lambda device: device) == FIRST
    assert encode(numbers > 0).run_on("auto", lambda device: device) == CPU


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (devices, "_IMPORTING_PROCESS", -1),
        (torch.cuda, "_is_in_bad_fork", lambda: True),
        (torch.cuda, "is_available", lambda: False),
        (torch.cuda, "get_device_capability", lambda: (7, 0)),
    ],
)
def test_auto_falls_back_to_the_cpu(two_gpus, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert choose_device("auto", CPU, 10**12) == CPU


def test_cuda_without_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs CUDA"):
        choose_device("cuda", CPU, 10)


@pytest.mark.parametrize("requested", ["gpu", "mps", "cuda:x", "cuda:2", "", None, 1.5])
def test_unknown_devices(two_gpus, requested):
    with pytest.raises(ValueError, match=r"^device"):
        choose_device(requested, CPU, 10)
