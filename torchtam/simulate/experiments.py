"""Rows in which an experiment sets a column."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from torchtam.graphs.dag import topological_order
from torchtam.network import BayesianNetwork
from torchtam.network.cells import as_numbers
from torchtam.simulate.seeds import TARGETS, generator_for, uniform


def random_experiments(n: int, d: int, *, share: float = 1 / 3, seed: int) -> Tensor:
    """A mask [n, d] for `intervened`. The first half of the rows are observed. The others are divided among
    experiments that each set one of a random `share` of the columns.

    Example:
        >>> from torchtam import simulate
        >>> mask = simulate.random_experiments(100, 6, seed=0)
        >>> sorted(mask.sum(0).tolist())
        [0, 0, 0, 0, 25, 25]
    """
    check_share(share)
    targets = uniform(generator_for(seed, TARGETS), d).argsort()[: max(round(share * d), share > 0)]
    mask, rows = torch.zeros(n, d, dtype=torch.bool, device="cpu"), torch.arange(n // 2, n, device="cpu")
    if len(targets):
        mask[rows, targets[rows % len(targets)]] = True
    return mask


def check_share(share: float) -> None:
    if not 0 <= share <= 1:
        raise ValueError(f"the share of columns that experiments set must be from 0 to 1, not {share}")


class Experiments:
    """`nodes` has the node behind each column of the mask, if they are shuffled."""

    def __init__(self, mask: Any, n: int, d: int, rows: torch.Generator, nodes: Sequence[int] = ()) -> None:
        self._n, self._rows, self._set = n, rows, dict[int, Tensor]()
        if mask is not None:
            marks = torch.as_tensor(mask, device=rows.device) != 0
            if marks.shape != (n, d):
                raise ValueError(f"intervened must have the shape {[n, d]}, not {list(marks.shape)}")
            self._set = {node: own for node, own in zip(nodes or range(d), marks.T, strict=True) if own.any()}

    def run(self, node: int, column: Tensor, n_levels: int = 0) -> Tensor:
        """The column, with values that ignore its parents in the rows where it is set."""
        if node not in self._set:
            return column
        like: dict[str, Any] = {"generator": self._rows, "device": column.device, "dtype": column.dtype}
        if column.is_floating_point():
            settings = column.mean() + column.std() * torch.randn(self._n, **like)
        else:
            settings = torch.randint(n_levels or max(int(column.max()) + 1, 2), (self._n,), **like)
        return settings.where(self._set[node], column)

    @torch.no_grad()
    def sample(self, network: BayesianNetwork) -> Tensor:
        if not self._set:
            return network.sample(self._n, seed=self._rows)
        cells, dtype = dict[int, Tensor](), network.sample(0).dtype
        for node in topological_order(network.adjacency.cpu().numpy()):
            drawn = network.families[node].draw(cells, self._n, self._rows)
            cells[node] = self.run(node, drawn, len(network.columns[node].levels))
        return torch.stack([as_numbers(cells[node], of, dtype) for node, of in enumerate(network.columns)], 1)
