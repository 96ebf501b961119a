"""The distribution of one node given its parents."""

import math
from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn

from torchtam.counting.moments import product
from torchtam.network.strata import Strata, stacked
from torchtam.network.terms import Cells, Terms, Warp

_FAR = 1e3
"""An outer cut of an ordinal node. Infinity would spoil the gradients."""


class Mechanism(nn.Module):
    """How a family's parents give its node. A subclass that only samples needs only `draw`."""

    is_table = False
    """Whether `table` serves. Other families are evaluated wherever inference needs them."""

    def __init__(self, parents: Sequence[int]) -> None:
        super().__init__()
        self.parents = list(parents)

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        """The node's column for `n` rows, on the generator's device, given those of its parents."""
        raise NotImplementedError

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        """The log probability, or density, of each row of the node's column."""
        raise NotImplementedError

    def table(self, *, in_logs: bool) -> Tensor:
        """The probabilities in float64, with an axis for each parent and a last one for the node."""
        raise NotImplementedError

    @property
    def has_density(self) -> bool:
        return type(self).log_prob is not Mechanism.log_prob

    @property
    def is_intervened(self) -> bool:
        """Whether `do` has set or restricted the node."""
        return False

    def has_zeros(self) -> bool:
        """Whether it rules some value out."""
        return False


class Regression(Mechanism):
    """`strata` pick a row of the parameters, whose slopes multiply `terms`, or these parents as they are."""

    def __init__(self, strata: Strata, terms: Terms | Sequence[int]) -> None:
        super().__init__(terms.parents if isinstance(terms, Terms) else [*strata.parents, *terms])
        self.strata, self.terms = strata, terms

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        return self.forward(column, *self.given(cells, len(column)))

    def forward(self, column: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        """The log probability of each cell of the column, after `given`."""
        raise NotImplementedError

    def given(self, cells: Cells, n: int) -> tuple[Tensor, Tensor]:
        """The strata [n] and the terms [n, terms]."""
        like = next(self.parameters(recurse=False))
        rows = self.strata.rows(cells, n, like.device)
        if isinstance(self.terms, Terms):
            return rows, self.terms(cells)
        return rows, stacked(cells, self.terms, n, like.dtype, like.device).T


class Categorical(Regression):
    """A softmax of `logits` [strata, levels], plus `slopes` [terms, levels] times the terms.

    An intervention may restrict it to the levels that `is_allowed` [levels] marks.
    """

    is_allowed: Tensor | None

    def __init__(
        self,
        strata: Strata,
        terms: Terms | Sequence[int],
        logits: Tensor,
        slopes: Tensor | None = None,
        is_allowed: Tensor | None = None,
    ) -> None:
        super().__init__(strata, terms)
        self.logits = nn.Parameter(logits)
        self.slopes = None if slopes is None else nn.Parameter(slopes.contiguous())
        self.register_buffer("is_allowed", is_allowed)

    @property
    def is_table(self) -> bool:  # type: ignore[override]
        extras = self.slopes, self.is_allowed, self.strata.seen, self.strata.aliases
        return all(extra is None for extra in extras) and self.parents == self.strata.parents

    @property
    def is_intervened(self) -> bool:
        return self.is_allowed is not None

    def table(self, *, in_logs: bool) -> Tensor:
        softmax = torch.log_softmax if in_logs else torch.softmax
        return softmax(self.logits, 1, dtype=torch.float64).view(*self.strata.n_levels, -1)

    def has_zeros(self) -> bool:
        return self.is_intervened or self.logits.detach().min().item() == -math.inf

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        logits, rows = self._logits(*self.given(cells, n))
        # The table as one line of integer intervals. Deterministic mode refuses a float `cumsum` on CUDA.
        lengths = (logits.double().softmax(1) * (2**52 // max(len(logits), 1))).long()
        ends = lengths.flatten().cumsum(0)
        totals = lengths.sum(1)
        starts = totals.cumsum(0) - totals
        uniform = torch.rand(n, generator=generator, dtype=torch.float64, device=logits.device)
        points = starts[rows] + (uniform * totals[rows]).long()
        return torch.searchsorted(ends, points, right=True) - rows * logits.shape[1]

    def forward(self, column: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        logits, rows = self._logits(rows, inputs)
        return logits.T.log_softmax(0)[column, rows]  # several times as fast as along a short last axis

    def _logits(self, rows: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A table of logits, and which of its rows applies to each row of the batch."""
        logits = self.logits if self.is_allowed is None else self.logits.where(self.is_allowed, -math.inf)
        if self.slopes is None:
            return logits, rows
        return _of_rows(logits, rows) + product(inputs, self.slopes), torch.arange(
            len(rows), device=rows.device
        )


class Ordinal(Regression):
    """An ordered probit: the level is the number of cuts below `slopes` times the terms plus normal noise."""

    def __init__(self, terms: Terms, first_cut: Tensor, log_gaps: Tensor, slopes: Tensor) -> None:
        super().__init__(Strata([], []), terms)
        self.first_cut, self.log_gaps, self.slopes = map(nn.Parameter, (first_cut, log_gaps, slopes))

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        mean = product(self.given(cells, n)[1], self.slopes)
        return torch.bucketize(mean + _noise(mean, generator), self._cuts()[1:-1].detach())

    def forward(self, column: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        ends = self._cuts()[torch.stack([column, column + 1])] - product(inputs, self.slopes)
        return compute_log_normal_mass(ends)

    def _cuts(self) -> Tensor:
        gaps = self.log_gaps.exp()
        inner = self.first_cut + gaps.expand(len(gaps) + 1, -1).tril(-1).sum(1)
        return torch.cat([inner[:1] - _FAR, inner, inner[-1:] + _FAR])


class Gaussian(Regression):
    """A normal distribution, of the node or of its increasing `warp`.

    The log of its scale also has `spread` times the terms at `spread_of`. Those are held within
    `spread_range` [2, terms], since the scale would otherwise extrapolate exponentially. `noise_shape` [2]
    holds the log tail weight and the skew of noise that is not normal (sinh-arcsinh: Jones and Pewsey 2009).
    """

    spread_of: Tensor | None
    spread_range: Tensor | None

    def __init__(
        self,
        strata: Strata,
        terms: Terms | Sequence[int],
        intercept: Tensor,
        slopes: Tensor,
        log_scale: Tensor,
        warp: Warp | None = None,
        spread_of: Tensor | None = None,
        spread: Tensor | None = None,
        spread_range: Tensor | None = None,
        noise_shape: Tensor | None = None,
    ) -> None:
        super().__init__(strata, terms)
        self.intercept, self.slopes, self.log_scale = map(nn.Parameter, (intercept, slopes, log_scale))
        self.warp, self.spread = warp, None if spread is None else nn.Parameter(spread)
        self.noise_shape = None if noise_shape is None else nn.Parameter(noise_shape)
        self.register_buffer("spread_of", spread_of)
        self.register_buffer("spread_range", spread_range)

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        mean, log_scale = self.normal(*self.given(cells, n))
        return self.to_values(mean + log_scale.exp() * self.shape_noise(_noise(mean, generator)))

    def forward(self, column: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        if self.warp is None:
            return self.compute_latent_log_density(column, rows, inputs)
        latent, slope = self.warp(column)
        return self.compute_latent_log_density(latent, rows, inputs) + slope.log()

    def compute_latent_log_density(self, latent: Tensor, rows: Tensor, inputs: Tensor) -> Tensor:
        """Return the log density of the warped node, after `given`."""
        mean, log_scale = self.normal(rows, inputs)
        residuals, log_height = (latent - mean) / log_scale.exp(), -log_scale - math.log(2 * math.pi) / 2
        normal = self.normalize_noise(residuals)
        if self.noise_shape is not None:
            log_slope = (normal.square().log1p() - residuals.square().log1p()) / 2 - self.noise_shape[0]
            log_height = log_height + log_slope
        return log_height - normal.square() / 2

    def shape_noise(self, normal: Tensor) -> Tensor:
        """Return the standardized residuals that correspond to standard `normal` values."""
        if self.noise_shape is None:
            return normal
        return ((normal.asinh() + self.noise_shape[1]) * self.noise_shape[0].exp()).sinh()

    def normalize_noise(self, residuals: Tensor) -> Tensor:
        """Invert `shape_noise`."""
        if self.noise_shape is None:
            return residuals
        return (residuals.asinh() / self.noise_shape[0].exp() - self.noise_shape[1]).sinh()

    def to_values(self, latent: Tensor) -> Tensor:
        """Return the node's values at these points of its warped scale."""
        return latent if self.warp is None else self.warp.inverse(latent.flatten()).view_as(latent)

    def normal(self, rows: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log scale, after `given`."""
        shift = (
            product(inputs, self.slopes[0]) if len(self.slopes) == 1 else (inputs * self.slopes[rows]).sum(1)
        )
        log_scale = _of_rows(self.log_scale, rows)
        if self.spread is not None and self.spread_of is not None:
            terms = inputs.index_select(1, self.spread_of)
            terms = terms if self.spread_range is None else terms.clamp(*self.spread_range)
            log_scale = log_scale + product(terms, self.spread)
        return _of_rows(self.intercept, rows) + shift, log_scale


class Fixed(Mechanism):
    """A node that an intervention holds at one code or number."""

    value: Tensor

    def __init__(self, value: Tensor) -> None:
        super().__init__([])
        self.register_buffer("value", value)

    @property
    def is_intervened(self) -> bool:
        return True

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        return self.value.expand(n)

    def log_prob(self, column: Tensor, cells: Cells) -> Tensor:
        return (column == self.value).double().log()

    def has_zeros(self) -> bool:
        return True


class Ignored(Mechanism):
    """A column that is not modelled, such as row numbers. It keeps its place and is sampled as NaN."""

    def __init__(self) -> None:
        super().__init__([])

    def draw(self, cells: Cells, n: int, generator: torch.Generator) -> Tensor:
        return torch.full([n], torch.nan, dtype=torch.float32, device=generator.device)


def copy_sharing_parameters(family: Mechanism) -> Mechanism:
    """Return a copy of `family` with its own buffers and the same parameters."""
    return deepcopy(family, {id(parameter): parameter for parameter in family.parameters()})


def compute_log_normal_mass(ends: Tensor) -> Tensor:
    """Return the log probability that a standard normal variable lies between `ends` [2, rows]."""
    # The lower tail is the precise one.
    low, high = torch.special.log_ndtr(torch.where(ends.sum(0) > 0, -ends.flip(0), ends))
    return high + (-(low - high).expm1()).log()


def _of_rows(parameter: Tensor, rows: Tensor) -> Tensor:
    return parameter if len(parameter) == 1 else parameter[rows]


def _noise(like: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(len(like), generator=generator, dtype=like.dtype, device=like.device)
