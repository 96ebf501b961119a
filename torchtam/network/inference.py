"""Questions to a network, answered exactly where that is possible and by sampling elsewhere."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from torchtam.data.table import Column
from torchtam.network.budget import Budget
from torchtam.network.cells import Evidence
from torchtam.network.exact import Elimination
from torchtam.network.families import Mechanism
from torchtam.network.queries import Posterior
from torchtam.network.terms import Cells
from torchtam.network.unseen_values import extend_families, find_nearest_levels
from torchtam.network.weighting import Weighting
from torchtam.preprocessing.transform import is_missing

_IMPOSSIBLE = "impossible: the network gives them probability 0"


Seed = int | torch.Generator | None


class Inference:
    """`order` is a topological order, and `unit` has the network's device and dtype."""

    def __init__(
        self,
        columns: Sequence[Column],
        families: Sequence[Mechanism],
        order: Sequence[int],
        unit: Tensor,
        memory: float,
        seed: Seed,
    ) -> None:
        self.columns, self.families, self.device = columns, list(families), unit.device
        self.budget = Budget(memory, nn.ModuleList(families))
        self._order, self._unit, self._memory, self._seed = order, unit, memory, seed

    def make_weighting(self) -> Weighting:
        """Return a sampler that starts from the seed."""
        if not isinstance(generator := self._seed, torch.Generator):
            generator = torch.Generator(self.device)
            generator.manual_seed(generator.seed() if self._seed is None else int(self._seed))  # type: ignore[arg-type]
        return Weighting(self.columns, self.families, self._order, generator)

    def extend_levels(self, extended: Mapping[int, Column]) -> "Inference":
        """Return the inference in which the `extended` columns have their further levels."""
        if not extended:
            return self
        columns, families = extend_families(self.columns, self.families, extended, self._unit)
        return Inference(columns, families, self._order, self._unit, self._memory, self._seed)

    def answer_rows(
        self,
        answer: Callable[["Inference", Cells, int], tuple[Tensor, ...]],
        evidence: Evidence,
        row_count: int,
    ) -> tuple[Tensor, ...]:
        """Return `answer(inference, cells, row_count)` for rows that may have unseen values.

        A column is extended only for the rows with an unseen value in it, so none is ever summed over.
        """
        cells, extended = evidence
        is_unseen = {node: cells[node] >= len(self.columns[node].levels) for node in extended}
        # The first pass has every row, at the nearest fitted levels, so that an error names the right one.
        substitutes = dict(cells)
        for node, column in extended.items():
            nearest = find_nearest_levels(self.columns[node], column, self.device)[0]
            substitutes[node] = nearest[cells[node]].where(is_unseen[node], cells[node])
        results = answer(self, substitutes, row_count)
        if not extended:
            return results
        patterns, indices = torch.stack([*is_unseen.values()], 1).unique(dim=0, return_inverse=True)
        for index, pattern in enumerate(patterns.tolist()):
            if own := {node: extended[node] for node, flag in zip(extended, pattern, strict=True) if flag}:
                rows = (indices == index).nonzero()[:, 0]
                parts = answer(self.extend_levels(own), _rows(cells, rows), len(rows))
                results = tuple(old.index_copy(0, rows, new) for old, new in zip(results, parts, strict=True))
        return results

    def log_probs(self, cells: Cells, draws: int) -> tuple[Tensor, Tensor]:
        """Of each row, and whether it is exact."""
        has_gap = torch.stack([is_missing(column) for column in cells.values()]).any(0)
        whole, holed = (~has_gap).nonzero()[:, 0], has_gap.nonzero()[:, 0]
        result = torch.zeros_like(has_gap, dtype=torch.float64)
        complete = _rows(cells, whole) if len(holed) else cells
        terms = (self.families[node].log_prob(column, complete) for node, column in complete.items())
        result[whole] = sum(terms, result[whole])
        result[holed], is_exact = self._exact(None, _rows(cells, holed), result[holed])
        if len(sampled := holed[~is_exact]):
            result[sampled] = self.make_weighting().log_probs(_rows(cells, sampled), draws, self.budget)
        return result, torch.ones_like(has_gap).index_fill(0, sampled, False)

    def predictions(self, target: int, cells: Cells, n: int, samples: int) -> tuple[Tensor, Tensor]:
        """Probabilities [rows, levels] or means [rows], and whether each is exact."""
        n_levels = len(self.columns[target].levels)
        blank = torch.zeros(max(n_levels, 1), n, dtype=torch.float64, device=self.device)
        result, is_exact = self._exact(target, cells, blank)
        result = result.softmax(0) if n_levels else result
        if len(impossible := result[0].isnan().nonzero()):
            raise ValueError(f"the values in row {int(impossible[0]) + 1:,} are {_IMPOSSIBLE}")
        if len(rows := (~is_exact).nonzero()[:, 0]):
            sampled = self.make_weighting().predictions(target, cells, rows, samples, self.budget)
            result = result.index_copy(1, rows, sampled)
        return result.T.contiguous() if n_levels else result[0], is_exact

    def posterior(self, target: int, given: Cells, samples: int) -> Posterior:
        """`given` is one row without holes."""
        column = self.columns[target]
        found = self._elimination(target).of_one(given) if column.levels else None
        if found is None:
            return self.make_weighting().posterior(target, given, samples)
        weights = (probabilities := found.softmax(0)).detach()
        if weights[0].isnan():
            raise ValueError(f"the given values are {_IMPOSSIBLE}")
        return Posterior(
            column, torch.arange(len(weights), device=self.device), weights, "exact", probabilities
        )

    def _exact(self, target: int | None, cells: Cells, blank: Tensor) -> tuple[Tensor, Tensor]:
        """`blank` [..., rows] with the answers that can be had exactly, and which rows those are."""
        is_exact = blank.new_zeros(blank.shape[-1], dtype=torch.bool)
        if answers := list(self._elimination(target).answers(cells, len(is_exact))):
            rows, values = (torch.cat(parts, -1) for parts in zip(*answers, strict=True))
            blank[..., rows], is_exact[rows] = values, True
        return blank, is_exact

    def _elimination(self, target: int | None) -> Elimination:
        return Elimination(self.columns, self.families, target, self.budget, self.device)


def _rows(cells: Cells, rows: Tensor) -> Cells:
    return {node: column[rows] for node, column in cells.items()}
