"""What batches ask of a GPU, counted without one, on meta tensors, which have shapes and no data."""

import collections

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torchtam.counting.products import MAX_BUDGET, ProductCounter
from torchtam.information.terms import evidence_terms

aten = torch.ops.aten

FREE = {aten.empty, aten.new_empty, aten._unsafe_view}
GATHERS = {aten.index, aten.gather, aten.index_select}
WAITS = {aten.nonzero, aten._unique2, aten.unique_consecutive, aten.masked_select}


class Tally(TorchDispatchMode):
    """Counts the operations on meta tensors, and stands in for those that need data.

    A launch is one tensor operation or copy to the device, though a sort runs several kernels.
    """

    def __init__(self) -> None:
        super().__init__()
        self.counts: collections.Counter[str] = collections.Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket
        if name is aten._to_copy and args[0].is_meta and kwargs.get("device") == torch.device("cpu"):
            self.counts["synchronisations"] += 1
            return torch.zeros(args[0].shape, dtype=args[0].dtype)
        if name in WAITS:  # the host waits to learn the size of the result
            self.counts.update(["launches", "synchronisations"])
            one, each = args[0].new_empty(1), args[0].new_empty(args[0].shape)
            if name is aten.nonzero:
                return one[:, None]
            return one if name is aten.masked_select else (one, each, one)
        if name is aten._int_mm:
            self.counts["multiply-adds"] += args[0].numel() * args[1].shape[1]
        result = operation(*args, **kwargs)
        if not operation.is_view and name not in FREE:
            # A gather reads only what it returns.
            read = (result, args[1:]) if name in GATHERS else args
            moved = sum(leaf.nbytes for leaf in tree_leaves((read, result)) if isinstance(leaf, torch.Tensor))
            self.counts.update({"launches": 1, "bytes moved": moved})
        return result


def replay(batches: list[tuple], n_levels: list[int], n_rows: int) -> collections.Counter[str]:
    """What these batches of (targets, given, candidates) cost on a large GPU."""
    codes = torch.empty((len(n_levels), n_rows), dtype=torch.uint8, device="meta")
    terms = evidence_terms(n_rows, n_levels)
    with Tally() as tally:
        counter = ProductCounter(codes, n_levels, budget=MAX_BUDGET)
        for batch in batches:
            counter.sum_terms(terms, *batch)
            tally.counts.update(batches=1, queries=len(batch[0]))
    return tally.counts
