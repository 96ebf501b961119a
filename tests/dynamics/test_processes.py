"""The simulators, against the moments that their equations imply."""

import numpy as np
import pytest

from torchtam.simulate import processes


def test_autoregression_has_effects_exactly_on_the_edges():
    system = processes.random_system(5, edges_per_node=1.5)
    values = processes.autoregression(system, 20_000).values.numpy()
    fitted = np.linalg.lstsq(values[:-1], values[1:], rcond=None)[0]
    assert np.array_equal(np.abs(fitted) > 0.1, system)


@pytest.mark.parametrize("dt", [0.1, 2])
def test_ornstein_uhlenbeck_is_exact_at_any_step(dt):
    cause, effect = processes.ornstein_uhlenbeck([[1, 1], [0, 1]], 40_000, dt=dt).values.numpy().T
    assert cause.var() == pytest.approx(0.5, rel=0.08)
    assert np.corrcoef(cause[:-1], cause[1:])[0, 1] == pytest.approx(np.exp(-dt), abs=0.02)
    drift = 4 * np.cov(cause, effect)[0, 1]
    assert effect.var() == pytest.approx(0.5 + drift**2 / 4, rel=0.08)


def test_hawkes_rate_and_hidden_types():
    times, types, graph = processes.hawkes([[1, 0, 0], [0, 1, 0], [0, 1, 1]], 50_000, hidden=1)
    assert (times.diff() >= 0).all() and set(types.tolist()) == {0, 1} == set(graph.nodes)
    assert (types == 0).sum() / 50_000 == pytest.approx(0.2 / (1 - 0.3), rel=0.04)
    assert graph.bidirected == [(1, 1)]


def test_the_seed_decides_everything():
    system = processes.random_system(4, hidden=2, seed=1)
    assert system[4:, :4].sum(1).tolist() == [2, 2]
    first, again, other = (processes.binary_autoregression(system, 50, hidden=2, seed=s) for s in (1, 1, 2))
    assert first.values.shape == (50, 4)
    assert first.values.equal(again.values) and not first.values.equal(other.values)
