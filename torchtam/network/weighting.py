"""Inference by likelihood weighting.

Rows are drawn in topological order with the given nodes held at their values, and each row is weighted by
the probability of those values (Fung and Chang 1990; Shachter and Peot 1990).
"""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from torchtam.data.table import Column
from torchtam.network.budget import Budget
from torchtam.network.contraction import LOG_ZERO
from torchtam.network.factors import joined_to, with_ancestors
from torchtam.network.families import Fixed, Mechanism
from torchtam.network.queries import Posterior
from torchtam.network.terms import Cells
from torchtam.preprocessing.transform import is_missing

BLOCK_ROWS = 2**15
"""Rows drawn at a time, which bounds the memory in use."""
MOST_DRAWS = 10_000_000
FEWEST_EFFECTIVE_SAMPLES = 100
_MOST_DRAWS_PER_SAMPLE = 1000
_FEWEST_FOR_A_ROW = 10
_SMALLEST_BLOCK = 2**10
_CELLS_PER_DRAW = 4


class Weighting:
    def __init__(
        self,
        columns: Sequence[Column],
        families: Sequence[Mechanism],
        order: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        self._columns, self._families, self._order, self._generator = columns, families, order, generator

    def draw(self, n: int) -> Cells:
        return self._complete({}, self._order, n, self._generator)[0]

    def _complete(
        self, given: Cells, nodes: Sequence[int], n: int, generator: torch.Generator, *, scored: bool = False
    ) -> tuple[Cells, Tensor]:
        """Draw whatever `given` lacks of `nodes`. Returns every cell, and the log probability of the given.

        If `scored`, gradients pass through the weights, and otherwise through the continuous draws.
        """
        cells, wanted = dict(given), set(nodes)
        log_weights = torch.zeros(n, dtype=torch.float64, device=generator.device)
        for node in filter(wanted.__contains__, self._order):
            family = self._families[node]
            gaps = is_missing(given[node]) if node in given else log_weights.new_ones(n, dtype=torch.bool)
            # A family without a density to differentiate passes its gradient through its draws.
            is_scored = scored and family.has_density and not isinstance(family, Fixed)
            if node not in given or gaps.any():
                drawn = family.draw(cells, n, generator)
                drawn = drawn.detach() if is_scored else drawn
                cells[node] = torch.where(gaps, drawn, given[node]) if node in given else drawn
            if node in given or (is_scored and torch.is_grad_enabled()):
                term = family.log_prob(cells[node], cells)
                # A drawn cell leaves the weight as it is, but its probability depends on the parameters.
                log_weights = log_weights + term - term.detach().where(gaps, 0)
        return cells, log_weights

    def log_probs(self, cells: Cells, draws: int, budget: Budget) -> Tensor:
        """Of each row's cells."""
        rows = torch.arange(len(next(iter(cells.values()))), device=self._generator.device)
        nodes = with_ancestors(self._families, cells)
        sums = self._moments(None, nodes, cells, rows, draws, budget)[0]
        return sums.masked_fill(sums <= LOG_ZERO, -torch.inf) - math.log(draws)

    @torch.no_grad()
    def posterior(self, target: int, given: Cells, samples: int) -> Posterior:
        """Draws for one row, until they are worth `samples` independent ones."""
        nodes = with_ancestors(self._families, [target, *given])
        held = {node: cell.expand(BLOCK_ROWS) for node, cell in given.items()}
        values, log_weights, moments = [], [], []
        n_drawn, effective = 0, 0.0
        while round(effective) < samples and n_drawn < max(MOST_DRAWS, samples):
            cells, log_weight = self._complete(held, nodes, BLOCK_ROWS, self._generator)
            n_drawn += BLOCK_ROWS
            possible = log_weight > -torch.inf
            values.append(cells[target][possible])
            log_weights.append(log_weight[possible])
            moments.append(torch.stack([log_weight, 2 * log_weight]).logsumexp(1))
            effective = float(_worth(*torch.stack(moments).logsumexp(0)))
        if round(effective) < min(samples, FEWEST_EFFECTIVE_SAMPLES):
            raise _too_rare("the given values", n_drawn, effective)
        return Posterior(self._columns[target], torch.cat(values), torch.cat(log_weights).softmax(0))

    def predictions(self, target: int, cells: Cells, rows: Tensor, samples: int, budget: Budget) -> Tensor:
        """[levels or one, rows] of probabilities or means, each from draws worth `samples`."""
        cells = {node: column[rows] for node, column in cells.items()}
        seen = {node for node, column in cells.items() if not is_missing(column).any()}
        nodes = joined_to(self._families, target, with_ancestors(self._families, [target, *cells]), seen)
        cells = {node: cells[node] for node in with_ancestors(self._families, nodes) if node in cells}
        waiting, n_drawn = torch.arange(len(rows), device=rows.device), samples
        found = self._moments(target, nodes, cells, waiting, samples, budget)
        while n_drawn < _MOST_DRAWS_PER_SAMPLE * samples:
            if not len(waiting := (_worth(*found[:2]).round() < samples).nonzero()[:, 0]):
                break
            fresh = self._moments(target, nodes, cells, waiting, n_drawn, budget)
            found, n_drawn = found.index_copy(1, waiting, _merged([found[:, waiting], fresh])), 2 * n_drawn
        effective, worst = _worth(*found[:2]).min(0)
        if effective.round() < min(samples, _FEWEST_FOR_A_ROW):
            raise _too_rare(f"the values in row {int(rows[worst]) + 1:,}", n_drawn, float(effective))
        return found[2:]

    def _moments(
        self, target: int | None, nodes: list[int], cells: Cells, rows: Tensor, draws: int, budget: Budget
    ) -> Tensor:
        """For each row, the logs of the sums of the weights and of their squares, then the weighted means."""
        cost = max(sum(len(self._families[node].parents) + _CELLS_PER_DRAW for node in nodes), 1)
        size = min(max(budget.cells // cost, _SMALLEST_BLOCK), BLOCK_ROWS)

        def block(part: Tensor, n: int) -> Tensor:
            seed = int(torch.randint(2**62, (), generator=self._generator, device=rows.device))
            return budget.run(cost * len(part) * n, partial(self._block, target, nodes, part, n, seed), cells)

        counts = [min(size, draws - start) for start in range(0, draws, size)]
        return torch.cat(
            [_merged([block(part, n) for n in counts]) for part in rows.split(size // counts[0])], 1
        )

    def _block(
        self, target: int | None, nodes: list[int], rows: Tensor, draws: int, seed: int, cells: Cells
    ) -> Tensor:
        """With a seed of its own, so that the backward pass can draw the same again."""
        copies = {node: column[rows].repeat(draws) for node, column in cells.items()}
        generator = torch.Generator(rows.device).manual_seed(seed)
        drawn, log_weights = self._complete(copies, nodes, len(rows) * draws, generator, scored=True)
        log_weights = log_weights.view(draws, -1).clamp(min=LOG_ZERO)
        sums = torch.stack([log_weights, 2 * log_weights]).logsumexp(1)
        if target is None:
            return sums
        values, weights = drawn[target].view(draws, -1), log_weights.softmax(0)
        if n_levels := len(self._columns[target].levels):
            return torch.cat([sums, weights.new_zeros(n_levels, len(rows)).scatter_add(0, values, weights)])
        return torch.cat([sums, (weights * values).sum(0, keepdim=True)])


def _merged(moments: list[Tensor]) -> Tensor:
    """Those of several sets of draws together."""
    each = torch.stack(moments)
    return torch.cat([each[:, :2].logsumexp(0), (each[:, :1].softmax(0) * each[:, 2:]).sum(0)])


def _worth(log_sum: Tensor, log_sum_of_squares: Tensor) -> Tensor:
    """How many independent draws these weights are worth (Kish 1965)."""
    return (2 * log_sum - log_sum_of_squares).exp().where(log_sum > LOG_ZERO, 0).detach()


def _too_rare(values: str, n_drawn: int, effective: float) -> ValueError:
    return ValueError(
        f"{values} are impossible or too rare: {n_drawn:,} weighted draws "
        f"were worth only {effective:.0f} independent ones"
    )
