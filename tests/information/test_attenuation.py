"""The correction of ordinal scores for attenuation must leave a valid correlation matrix."""

from pathlib import Path

import numpy as np
import pytest

import torchtam
from torchtam.data.encoding import encode
from torchtam.information.measured import MeasuredSource


def simulate_rounded_columns(seed):
    """Return eight rounded, strongly interacting columns, and the names of those with at most 12 values."""
    rng = np.random.default_rng(seed)
    row_count, columns = rng.integers(60, 900), []
    for _ in range(8):
        column = rng.normal(size=row_count) * rng.uniform(0.1, 1)
        for parent in columns:
            if rng.random() < 0.4:
                terms = [parent, parent**2 / 2, np.tanh(parent), parent * columns[0]]
                column = column + rng.normal() * terms[rng.integers(4)]
        columns.append(column / column.std())
    data = {f"c{index}": np.round(x * rng.choice([1, 1.5, 3, 10])) for index, x in enumerate(columns)}
    return data, [name for name, column in data.items() if len(set(column)) <= 12]


@pytest.mark.parametrize("seed", [10, 13, 17, 31, 36])
def test_correlations_stay_positive_semidefinite_with_interaction_terms(seed):
    data, ordinal = simulate_rounded_columns(seed)
    table = encode(data, ordinal=ordinal, continuous=[name for name in data if name not in ordinal])
    source = MeasuredSource(table, linear=False, unit_free=True)
    extended, _ = source.with_products([(target, tuple(range(target))[-4:]) for target in range(8)])
    assert len(extended.gram.matrix) > len(source.gram.matrix)
    assert np.linalg.eigvalsh(extended.gram.matrix)[0] > -1e-6


def test_rounded_integers_give_a_graph():
    assert torchtam.learn(Path(__file__).with_name("rounded_integers.csv")).edges
