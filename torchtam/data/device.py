"""Encoding a tensor on its own device. Only each column's profile and levels travel to the host."""

from itertools import islice

import torch

from torchtam.data.block import Block, Encoded
from torchtam.data.host import encode_on_host
from torchtam.data.kinds import Overrides, Profile, Rule, decide, levels_of
from torchtam.data.table import Column
from torchtam.devices import CPU, or_on_cpu

CELLS_PER_SORT = 1 << 25
"""A sort and its ranks take about 40 bytes a cell."""


def encode_block(block: Block, overrides: Overrides, rule: Rule = decide) -> list[Encoded]:
    """Where its cells lie, if there is room."""
    if not isinstance(cells := block.cells, torch.Tensor):
        return encode_on_host(block, overrides, rule)
    return or_on_cpu(
        cells.device,
        lambda device: (
            encode_on_host(block._replace(cells=cells.cpu().numpy()), overrides, rule)
            if device == CPU
            else encode_on_device(block, overrides, rule)
        ),
    )


def encode_on_device(block: Block, overrides: Overrides, rule: Rule = decide) -> list[Encoded]:
    table = torch.as_tensor(block.cells, device=block.cells.device)
    width = max(CELLS_PER_SORT // len(table), 1)
    encoded = []
    for left in range(0, table.shape[1], width):
        part = block._replace(names=block.names[left : left + width])
        rows = table[:, left : left + width].T.clone(memory_format=torch.contiguous_format)
        encoded += _encode_rows(part, rows, overrides, rule)
    return encoded


def _encode_rows(block: Block, rows: torch.Tensor, overrides: Overrides, rule: Rule) -> list[Encoded]:
    n_rows = rows.shape[1]
    if rows.is_floating_point():
        rows.masked_fill_(rows.isnan(), torch.nan)  # a radix sort may put a NaN with its sign bit set first
    ordered, order = rows.sort(dim=1)
    holes = ordered.isnan()
    starts = ~holes
    starts[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    profiles = _profiles(block, ordered, starts, holes)
    decisions = [rule(profile, block.origin, overrides.get(str(profile.name))) for profile in profiles]

    categorical = torch.tensor([kind == "categorical" for kind, _ in decisions], device=rows.device)
    distinct = iter(ordered[starts & categorical[:, None]].tolist())
    ranks = starts.cumsum(dim=1, dtype=torch.int32) - (~holes).int()
    codes = torch.empty_like(ranks).scatter_(1, order, ranks)
    if all(
        p.distinct < 256 for p, (kind, _) in zip(profiles, decisions, strict=True) if kind == "categorical"
    ):
        codes = codes.to(torch.uint8)

    encoded = []
    for j, (profile, (kind, reason)) in enumerate(zip(profiles, decisions, strict=True)):
        levels, row = (), None
        if kind == "categorical":
            levels, row = levels_of(block, list(islice(distinct, profile.distinct)), profile.whole), codes[j]
        elif kind == "continuous":
            row = rows[j] if rows.is_floating_point() else rows[j].double()
        encoded.append(Encoded(Column(profile.name, kind, reason, levels, n_rows - profile.observed), row))
    return encoded


def _profiles(
    block: Block, ordered: torch.Tensor, starts: torch.Tensor, holes: torch.Tensor
) -> list[Profile]:
    observed = (~holes).sum(dim=1)
    whole = torch.ones_like(observed)
    if ordered.is_floating_point():
        # Floats too large to have a fraction tell nothing by lacking one.
        exact = ordered.abs() < 2 / torch.finfo(ordered.dtype).eps
        whole = (holes | (exact & (ordered == ordered.round()))).all(dim=1).long()
    ends = torch.stack([torch.zeros_like(observed), (observed - 1).clamp(min=0)], dim=1)
    counts = torch.stack([observed, starts.sum(dim=1), whole], dim=1).tolist()
    extremes = ordered.gather(1, ends).tolist()
    return [
        Profile(name, n_observed, n_distinct, low, high, bool(is_whole))
        for name, (n_observed, n_distinct, is_whole), (low, high) in zip(
            block.names, counts, extremes, strict=True
        )
    ]
