"""P-values for independences, which a scan's evidence and information are not.

Where the given columns are all nominal, a count of the cells sees any kind of dependence. A test of
residuals serves everywhere, and sees trends in strata that are too thin to count.
"""

import math

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.compiled import kernel
from torchtam.counting.bins import binned_table
from torchtam.data.table import Table
from torchtam.information.covariances import Covariances
from torchtam.information.discrete import CountSource
from torchtam.information.source import padded
from torchtam.information.tails import chi_square_log_tail

_BINS = 4
_SHUFFLES = 64


class Significance:
    """Variables are numbered as in a `Source`. `design_effects` divides the statistic of each pair."""

    def __init__(self, table: Table, seed: int, design_effects: Floats | None = None) -> None:
        self._design_effects = design_effects
        self._table, self._holes, self._random = table, table.holes(), np.random.default_rng(seed)
        self._binned, self._covariances = binned_table(table, _BINS), Covariances(table, self._random)
        # Rows kept in proportion to their weights are a plain sample, which may be shuffled.
        weights, draws = table.study.weights, torch.from_numpy(self._random.random(table.n_rows))
        self._is_kept = draws.to(table.device) < (1 if weights is None else weights / weights.max())

    def log_p_values(self, target: int, given: tuple[int, ...], candidates: list[int]) -> Floats:
        """Of the target's independence of each candidate, on the rows that count for its family."""
        table = self._table
        is_own = table.study.rows_for(table.experiments[target], self._holes[[target, *given]])
        categorical = [variable for variable in given if variable < len(table.codes)]
        strata = torch.zeros_like(is_own, dtype=torch.int64)
        for variable in categorical:
            cells = strata * (table.n_levels[variable] + 1) + table.codes[variable]
            strata = cells.unique(return_inverse=True)[1]
        effects = (
            np.ones(len(candidates))
            if self._design_effects is None
            else self._design_effects[target, candidates]
        )
        inflation = torch.from_numpy(effects).to(table.device)
        found = self._covariances.log_p_values(target, given, candidates, is_own, strata, inflation)
        if len(categorical) == len(given) and not any(table.is_ordered[variable] for variable in given):
            counted = self._by_counts(target, given, candidates, is_own & self._is_kept, strata, inflation)
            found = found.minimum(counted) + math.log(2)
        return found.cpu().numpy()

    def _by_counts(
        self,
        target: int,
        given: tuple[int, ...],
        candidates: list[int],
        is_own: Tensor,
        strata: Tensor,
        inflation: Tensor,
    ) -> Tensor:
        """The G-test. Thin strata have no nominal degrees of freedom to speak of, so copies of the target
        that are shuffled within strata give its mean and variance (as in Tsamardinos and Borboudakis 2010).
        """
        codes, n_levels = self._binned
        rows = is_own.nonzero()[:, 0]
        if len(rows) < 2:
            return torch.zeros(len(candidates), dtype=torch.float64, device=codes.device)
        rows = rows[strata[rows].argsort(stable=True)]
        copies = codes[target, rows].cpu().numpy()[None].repeat(1 + _SHUFFLES, 0)
        keys = strata[rows].cpu().numpy()
        firsts = keys.searchsorted(keys)
        for copy in copies[1:]:
            _shuffle(copy, firsts, self._random.random(len(keys)))
        others = [*given, *candidates]
        levels = [n_levels[variable] for variable in others + [target] * len(copies)]
        source = CountSource(
            torch.cat([codes[others][:, rows], torch.from_numpy(copies).to(codes)]), levels, "plugin"
        )
        scan = source.scan(
            np.arange(len(others), len(levels), dtype=np.int32),
            padded([range(len(given))] * len(copies)),
            padded([range(len(given), len(others))] * len(copies)),
        )
        n_rows = (is_own & ~self._holes[candidates]).sum(1)
        statistics = 2 * n_rows * torch.from_numpy(scan.information[:, :-1]).to(n_rows.device)
        variance, mean = torch.var_mean(statistics[1:], 0)
        # Two standard errors more, and one degree for coincidences too rare to turn up in the shuffles.
        freedom = variance / 2 * (1 + 2 * math.sqrt(2 / _SHUFFLES)) + 1
        return chi_square_log_tail(statistics[0] / inflation - mean + freedom, freedom)


@kernel
def _shuffle(codes: np.ndarray, firsts: np.ndarray, draws: Floats) -> None:
    """Fisher and Yates's shuffle, within runs of rows. `firsts` holds the start of each row's run."""
    for row, first in enumerate(firsts):
        other = first + int(draws[row] * (row + 1 - first))
        codes[row], codes[other] = codes[other], codes[row]
