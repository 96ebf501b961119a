"""The mean of a density in one dimension for each row, on grids that close in on its mass.

On a smooth density that vanishes at both ends, the error of an even grid falls faster than any power of its
spacing (Trefethen and Weideman 2014).
"""

from collections.abc import Callable

import torch
from torch import Tensor

GRIDS = (64, 64, 64, 128, 128, 256, 256, 1024, 4096)
"""The points of each try. Peaks that are narrow and far apart need the later ones."""

_NEGLIGIBLE_NATS = 25
_TOLERANCE = 5e-3
"""Between the even and the odd points. All of them together are far closer to the integral."""


def integrate_density(
    density: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]], low: Tensor, high: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each row's log mass and mean. A mean is NaN without mass, and infinite without convergence.

    `density(rows, grid)` gives log weights and the values to average, each [points, rows] like the grid.
    The search for each row's mass starts between `low` and `high`.
    """
    means, rows = torch.full_like(low, torch.nan), torch.arange(len(low), device=low.device)
    log_masses = torch.zeros_like(low)
    for n_points in GRIDS:
        grid = (
            low + (high - low) * torch.linspace(0, 1, n_points, dtype=low.dtype, device=low.device)[:, None]
        )
        log_weights, values = density(rows, grid)
        means = means.index_put((rows,), (log_weights.softmax(0) * values).sum(0))
        log_masses = log_masses.index_put((rows,), log_weights.logsumexp(0) + (grid[1] - grid[0]).log())
        is_open, low, high = _narrowed(grid, log_weights.detach(), values.detach())
        rows, low, high = rows[is_open], low[is_open], high[is_open]
        if not len(rows):
            break
    return log_masses, means.index_fill(0, rows, torch.inf)


def _narrowed(grid: Tensor, log_weights: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Which rows need another grid, and its ends."""
    weights, step, width = log_weights.softmax(0), grid[1] - grid[0], grid[-1] - grid[0]
    # A peak between two points may rise above them by an eighth of the second difference.
    heights = log_weights - log_weights.amax(0)
    is_heavy = heights > -_NEGLIGIBLE_NATS
    is_heavy[1:-1] |= (heights[1:-1] - heights.diff(n=2, dim=0) / 4) > -_NEGLIGIBLE_NATS
    low = grid.where(is_heavy, torch.inf).amin(0) - step.where(~is_heavy[0], 4 * width)
    high = grid.where(is_heavy, -torch.inf).amax(0) + step.where(~is_heavy[-1], 4 * width)

    centred = values - (weights * values).sum(0)
    deviation = (weights * centred.square()).sum(0).sqrt()
    mass, moment = ((part[::2] - part[1::2]).sum(0).abs() for part in (weights, weights * centred))
    is_coarse = (mass > _TOLERANCE) | (moment > _TOLERANCE * deviation)
    is_hiding = (is_heavy[1:-1] & (heights.diff(n=2, dim=0) < -8 * _NEGLIGIBLE_NATS)).any(0)
    return is_coarse | is_hiding | is_heavy[0] | is_heavy[-1], low, high
