"""From the levels of a node's categorical parents to a row of its parameters."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn


class Strata(nn.Module):
    """A row for every configuration of the parents, the last parent changing fastest.

    With `seen` [parents, configurations], in that same order, there are rows for those alone and one more
    that all the others share, so a family of sixty parents needs no more rows than the data have.
    `aliases` [parents, codes] give the level that stands for each code of a parent.
    """

    seen: Tensor | None
    aliases: Tensor | None

    def __init__(
        self,
        parents: Sequence[int],
        n_levels: Sequence[int],
        seen: Tensor | None = None,
        aliases: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.parents, self.n_levels = list(parents), list(n_levels)
        self.register_buffer("seen", seen)
        self.register_buffer("aliases", aliases)

    @classmethod
    def observed_in(cls, codes: Tensor, parents: Sequence[int], n_levels: Sequence[int]) -> "Strata":
        """The strata of the configurations in `codes` [parents, rows]."""
        keys, order = keys_of(codes, n_levels).sort()
        counts = keys.unique_consecutive(return_counts=True)[1]
        return cls(parents, n_levels, codes[:, order[counts.cumsum(0) - 1]])

    @property
    def n_rows(self) -> int:
        return math.prod(self.n_levels) if self.seen is None else self.seen.shape[1] + 1

    def add_aliases(self, parent: int, targets: Tensor) -> None:
        """Treat each code of `parent` as the code that `targets` has for it."""
        rows = [torch.arange(count, device=targets.device) for count in self.n_levels]
        rows, index = rows if self.aliases is None else list(self.aliases), self.parents.index(parent)
        rows[index] = rows[index][targets]
        self.aliases = nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def rows(self, cells: Mapping[int, Tensor], n: int, device: torch.device) -> Tensor:
        """The row of each of `n` configurations, given as a column for each node."""
        return self(stacked(cells, self.parents, n, torch.int64, device))

    def forward(self, codes: Tensor) -> Tensor:
        """The row of each configuration in `codes` [parents, batch]."""
        if self.aliases is not None:
            codes = self.aliases.gather(1, codes)
        if self.seen is None:
            return keys_of(codes, self.n_levels)
        n_seen = self.seen.shape[1]
        keys = keys_of(torch.cat([self.seen, codes], 1), self.n_levels)
        known, asked = keys[:n_seen], keys[n_seen:]
        rows = torch.searchsorted(known, asked).clamp(max=n_seen - 1)
        return rows.where(known[rows] == asked, n_seen)


def stacked(
    cells: Mapping[int, Tensor], nodes: Sequence[int], n: int, dtype: torch.dtype, device: torch.device
) -> Tensor:
    """The columns of `nodes`, of which there may be none, as [nodes, n]."""
    columns = [cells[node].to(dtype) for node in nodes]
    return torch.stack(columns) if columns else torch.empty(0, n, dtype=dtype, device=device)


def keys_of(codes: Tensor, n_levels: Sequence[int]) -> Tensor:
    """One integer for each configuration, in lexicographic order: its mixed-radix number where that fits."""
    keys, bound = codes.new_zeros(codes.shape[1]), 1
    for column, radix in zip(codes, n_levels, strict=True):
        if bound * radix >= 2**63:
            keys, bound = keys.unique(return_inverse=True)[1], len(keys)
        keys, bound = keys * radix + column, bound * radix
    return keys
