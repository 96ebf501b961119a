"""Keeping a computation, and what it saves for its gradient, within a number of bytes."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from torchtam.network.terms import Cells

Piece = Callable[[Cells], Tensor]

MEMORY = 2**30
"""The default budget."""

_BYTES_PER_CELL = 16
"""A float64, and the copy that a step or its gradient makes."""


class Budget:
    """Half is for the piece of work in hand, and half for what earlier pieces have saved."""

    def __init__(self, memory: float, families: nn.Module) -> None:
        if not memory >= 0:
            raise ValueError(f"memory must be a number of bytes, zero or more, not {memory!r}")
        self.cells = self._spare = int(min(memory, 2**60)) // (2 * _BYTES_PER_CELL)
        self._families = families

    def run(self, cost: int, piece: Piece, cells: Cells) -> Tensor:
        """Once there is no room to save a piece's `cost` numbers, the backward pass computes it again."""
        self._spare -= cost
        if self._spare >= 0 or not torch.is_grad_enabled():
            return piece(cells)

        holder = _Holder(self._families)
        tensors = chain(holder.named_parameters(), holder.named_buffers())
        state = {name: tensor for name, tensor in tensors if tensor.requires_grad}

        def again(*copies: Tensor) -> Tensor:
            swapped = dict(zip(state, copies[len(cells) :], strict=True))
            return torch.func.functional_call(
                holder, swapped, (piece, dict(zip(cells, copies, strict=False)))
            )

        return _Recomputed.apply(lambda: piece(cells), again, *cells.values(), *state.values())


class _Holder(nn.Module):
    def __init__(self, families: nn.Module) -> None:
        super().__init__()
        self.families = families

    def forward(self, piece: Piece, cells: Cells) -> Tensor:
        return piece(cells)


class _Recomputed(torch.autograd.Function):
    """`torch.utils.checkpoint` would keep the graph of each piece, megabytes in a large network."""

    @staticmethod
    def forward(
        ctx: Any, first: Callable[[], Tensor], again: Callable[..., Tensor], *tensors: Tensor
    ) -> Tensor:
        ctx.again = again
        ctx.save_for_backward(*tensors)
        return first()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        copies = [x.detach().requires_grad_(x.requires_grad) for x in ctx.saved_tensors]
        with torch.enable_grad():
            if (result := ctx.again(*copies)).requires_grad:
                result.backward(gradient)
        return None, None, *(x.grad for x in copies)
