"""Generators made from a seed. The global random state is never used."""

import numpy as np
import torch


def derived_seed(seed: int, stream: int) -> int:
    """Hashed, so that no two pairs share a sequence as they would with `seed + stream`."""
    if seed < 0:
        raise ValueError(f"seed must be at least 0, not {seed}")
    return int(np.random.SeedSequence(seed, spawn_key=[stream]).generate_state(1)[0])


def generator_for(seed: int, stream: int, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, stream))


def uniform(generator: torch.Generator, *shape: int) -> torch.Tensor:
    return torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device)


# One seed gives unrelated sequences for a graph, its parameters, its rows, and the nodes set or hidden.
GRAPH, PARAMETERS, ROWS, TARGETS, HIDDEN = range(5)
