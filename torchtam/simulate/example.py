"""A small table whose true graph anyone can judge: why people get to work late."""

from typing import NamedTuple

import torch

from torchtam.network import BayesianNetwork
from torchtam.simulate.seeds import ROWS, generator_for


class _Variable(NamedTuple):
    levels: tuple[str, ...]
    parents: tuple[str, ...]
    percentages: list[tuple[int, ...]]
    """A row for each setting of the parents, the last parent changing fastest."""


# Every edge is part of a collider or follows from one, so the data alone fix every direction.
_STORY = {
    "weather": _Variable(("dry", "rain", "snow"), (), [(60, 28, 12)]),
    "roadworks": _Variable(("no", "yes"), (), [(75, 25)]),
    "traffic": _Variable(
        ("light", "heavy", "jammed"),
        ("weather", "roadworks"),
        [(80, 16, 4), (30, 50, 20), (45, 45, 10), (10, 45, 45), (15, 45, 40), (4, 16, 80)],
    ),
    "bedtime": _Variable(("early", "late"), (), [(65, 35)]),
    "alarm": _Variable(("rang", "failed"), (), [(85, 15)]),
    "overslept": _Variable(("no", "yes"), ("bedtime", "alarm"), [(95, 5), (45, 55), (65, 35), (10, 90)]),
    "breakfast": _Variable(("eaten", "skipped"), ("overslept",), [(85, 15), (25, 75)]),
    "arrival": _Variable(
        ("on time", "late"),
        ("traffic", "overslept"),
        [(96, 4), (50, 50), (70, 30), (22, 78), (30, 70), (5, 95)],
    ),
    "mood": _Variable(
        ("cheerful", "flat", "grumpy"),
        ("arrival", "breakfast"),
        [(70, 24, 6), (35, 45, 20), (25, 45, 30), (6, 24, 70)],
    ),
    "umbrella": _Variable(
        ("no", "yes"), ("weather", "overslept"), [(90, 10), (98, 2), (12, 88), (60, 40), (55, 45), (88, 12)]
    ),
}

EXAMPLE_EDGES = [(parent, name) for name, variable in _STORY.items() for parent in variable.parents]
"""The true graph of `example_table`."""


def example_table(n: int = 5000, seed: int = 0) -> dict[str, list[str]]:
    """`n` simulated mornings, as ten columns of text.

    Example:
        >>> from torchtam import simulate
        >>> table = simulate.example_table(100)
        >>> len(table), len(table["weather"])
        (10, 100)
    """
    names, variables = list(_STORY), _STORY.values()
    tables = [
        torch.tensor(variable.percentages, dtype=torch.float64, device="cpu")
        .div(100)
        .view(*(len(_STORY[parent].levels) for parent in variable.parents), -1)
        for variable in variables
    ]
    parents = [[names.index(parent) for parent in variable.parents] for variable in variables]
    codes = BayesianNetwork.from_tables(parents, tables).sample(n, seed=generator_for(seed, ROWS))
    return {
        name: [_STORY[name].levels[code] for code in column]
        for name, column in zip(names, codes.T.tolist(), strict=True)
    }
