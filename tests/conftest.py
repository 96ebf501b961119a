import pytest
import torch
from card import Card


@pytest.fixture
def simulated(monkeypatch):
    """A simulated CUDA card."""
    with Card().install(monkeypatch) as card:
        yield card


@pytest.fixture
def cuda(request):
    """The machine's card if it has one, and otherwise a simulated one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("simulated")
