"""Systems that evolve in time, with feedback and hidden processes.

A system is a Boolean matrix in which [i, j] means that process i drives process j. Its last `hidden`
processes are simulated and then dropped.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from torchtam.dynamics.dmg import DMG
from torchtam.simulate.seeds import GRAPH, PARAMETERS, ROWS, derived_seed

_BURN_IN = 300


class Series(NamedTuple):
    values: torch.Tensor
    """[steps, observed processes]"""
    graph: DMG
    """The system's latent projection. A learner can at best find `graph.maximal()`."""


class Events(NamedTuple):
    times: torch.Tensor
    types: torch.Tensor
    graph: DMG


def check_system(d: int, hidden: int, edges_per_node: float) -> None:
    if d < 2:
        raise ValueError(f"d must be at least 2, not {d}")
    if hidden < 0:
        raise ValueError(f"hidden must be at least 0, not {hidden}")
    if not 0 <= edges_per_node <= d - 1:
        raise ValueError(f"edges_per_node must be from 0 to d - 1, not {edges_per_node}")


def random_system(d: int, *, hidden: int = 0, edges_per_node: float = 1.0, seed: int = 0) -> torch.Tensor:
    """d processes joined at random, cycles allowed, then `hidden` more that each drive two of them.

    Example:
        >>> from torchtam import simulate
        >>> simulate.random_system(4, hidden=1).shape
        torch.Size([5, 5])
    """
    check_system(d, hidden, edges_per_node)
    rng = _generator(seed, GRAPH)
    system = np.eye(d + hidden, dtype=bool)
    system[:d, :d] |= rng.random((d, d)) < edges_per_node / (d - 1)
    for driver in system[d:]:
        driver[rng.choice(d, 2, replace=False)] = True
    return torch.from_numpy(system)


def autoregression(system: Any, steps: int, *, hidden: int = 0, seed: int = 0) -> Series:
    """Each step is a linear function of the last, plus Gaussian noise.

    Example:
        >>> from torchtam import simulate
        >>> values, graph = simulate.autoregression([[1, 1], [0, 1]], 100)
        >>> values.shape, graph.without_loops().directed
        (torch.Size([100, 2]), [(0, 1)])
    """
    drives, graph = _parts(system, hidden, steps=steps)
    memory = np.diag(np.where(np.arange(len(drives)) < len(graph.nodes), 0.5, 0.7))
    weights = _stable(memory, _weights(drives, 0.25, 0.5, seed), limit=0.93)
    noise = _generator(seed, ROWS).normal(size=(steps + _BURN_IN, len(drives)))
    return _run(noise, lambda last, shock: last @ weights + shock, graph, steps)


def binary_autoregression(system: Any, steps: int, *, hidden: int = 0, seed: int = 0) -> Series:
    """Each process is 0 or 1, with log odds that are linear in the last step.

    Example:
        >>> from torchtam import simulate
        >>> simulate.binary_autoregression([[1, 1], [0, 1]], 100).values.unique().tolist()
        [0, 1]
    """
    drives, graph = _parts(system, hidden, steps=steps)
    weights = np.eye(len(drives)) + _weights(drives, 0.5, 1.0, seed)
    noise = _generator(seed, ROWS).logistic(size=(steps + _BURN_IN, len(drives)))
    values, _ = _run(noise, lambda last, shock: (2 * last - 1) @ weights + shock > 0, graph, steps)
    return Series(values.long(), graph)


def ornstein_uhlenbeck(system: Any, steps: int, *, dt: float = 0.1, hidden: int = 0, seed: int = 0) -> Series:
    """A linear diffusion in which each process decays at rate 1, sampled exactly every `dt`.

    Example:
        >>> from torchtam import simulate
        >>> simulate.ornstein_uhlenbeck([[1, 1], [0, 1]], 100, dt=0.5).values.shape
        torch.Size([100, 2])
    """
    drives, graph = _parts(system, hidden, steps=steps, dt=dt)
    identity = np.eye(len(drives))
    drift = _stable(0 * identity, _weights(drives, 0.5, 1.0, seed), limit=0.8) - identity
    # Van Loan's block exponential gives the transition and the noise of one step together.
    blocks = torch.tensor(np.block([[-drift.T, identity], [0 * identity, drift]]))
    moments, transition = np.vsplit(torch.matrix_exp(blocks * dt).numpy()[:, len(drives) :], 2)
    covariance = transition.T @ moments
    noise = _generator(seed, ROWS).normal(size=(steps + int(min(30 / dt, 1e5)), len(drives)))
    noise = noise @ np.linalg.cholesky(covariance).T
    return _run(noise, lambda last, shock: last @ transition + shock, graph, steps)


def hawkes(system: Any, horizon: float, *, hidden: int = 0, seed: int = 0) -> Events:
    """Each type occurs at rate 0.2 by itself, and each event raises the rates it drives for about time 1.

    Example:
        >>> from torchtam import simulate
        >>> times, types, graph = simulate.hawkes([[1, 1], [0, 1]], horizon=100)
        >>> types.unique().tolist(), bool(times.max() < 100)
        ([0, 1], True)
    """
    drives, graph = _parts(system, hidden, horizon=horizon)
    branching = _stable(0.3 * np.eye(len(drives)), np.abs(_weights(drives, 0.2, 0.4, seed)), limit=0.8)
    rng = _generator(seed, ROWS)
    types = np.arange(len(drives)).repeat(rng.poisson(0.2 * (horizon + _BURN_IN), len(drives)))
    generations = [(rng.uniform(-_BURN_IN, horizon, len(types)), types)]
    while len(generations[-1][0]):
        times, types = generations[-1]
        offspring = rng.poisson(branching[types])
        parents, kinds = (index.repeat(offspring[offspring > 0]) for index in offspring.nonzero())
        generations.append((times[parents] + rng.exponential(size=len(parents)), kinds))
    times, types = map(np.concatenate, zip(*generations, strict=True))
    order = times.argsort()
    order = order[(times[order] >= 0) & (times[order] < horizon) & (types[order] < len(graph.nodes))]
    return Events(torch.from_numpy(times[order]), torch.from_numpy(types[order]), graph)


def _generator(seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng(derived_seed(seed, stream))


def _parts(system: Any, hidden: int, **positive: float) -> tuple[np.ndarray, DMG]:
    """The edges between distinct processes, and the graph that an observer faces."""
    matrix = torch.as_tensor(system).cpu().numpy() != 0
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise ValueError(f"system must be a square matrix, not one of shape {list(matrix.shape)}")
    if not 0 <= hidden < len(matrix):
        raise ValueError(f"hidden must be from 0 to {len(matrix) - 1}, not {hidden}")
    check_positive(**positive)
    loops = np.eye(len(matrix), dtype=bool)
    whole = DMG.from_matrices(range(len(matrix)), matrix | loops)
    return matrix & ~loops, whole.project(range(len(matrix) - hidden))


def check_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive, not {value}")


def _weights(drives: np.ndarray, least: float, most: float, seed: int) -> np.ndarray:
    rng = _generator(seed, PARAMETERS)
    return drives * rng.uniform(least, most, drives.shape) * rng.choice([-1, 1], drives.shape)


def _stable(memory: np.ndarray, effects: np.ndarray, limit: float) -> np.ndarray:
    """Weaken the effects until feedback cannot grow without bound."""
    while np.abs(np.linalg.eigvals(memory + effects)).max() > limit:
        effects = 0.95 * effects
    return memory + effects


def _run(noise: np.ndarray, advance: Callable[..., np.ndarray], graph: DMG, steps: int) -> Series:
    """The last `steps` steps of the observed processes. The earlier ones let the system settle."""
    values = np.zeros_like(noise)
    for step in range(1, len(values)):
        values[step] = advance(values[step - 1], noise[step])
    return Series(torch.tensor(values[-steps:, : len(graph.nodes)]), graph)
