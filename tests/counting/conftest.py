import card
import pytest
import torch


@pytest.fixture(autouse=True)
def products(monkeypatch):
    """Hold each product to what CUDA accepts, and record its (rows, depth, columns)."""
    shapes = []

    def int_mm(left, right):
        shapes.append((*left.shape, right.shape[1]))
        return card.int_mm(left, right)

    monkeypatch.setattr(torch, "_int_mm", int_mm)
    return shapes
