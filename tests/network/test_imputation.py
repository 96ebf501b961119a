"""Imputation and fitting when values are missing at random given other columns."""

import numpy as np
import pandas as pd
import pytest
import torch

from torchtam.data.encoding import encode
from torchtam.network import BayesianNetwork
from torchtam.network.imputation import impute_missing_values


def simulate_chain(rng, row_count=2000, noise=1.0):
    """Return x -> m -> y, and the same with m missing more often where y is high."""
    x = rng.normal(size=row_count)
    m = x + rng.normal(size=row_count)
    y = m + noise * rng.normal(size=row_count)
    complete = {"x": x, "m": m, "y": y}
    return complete, complete | {"m": np.where(rng.logistic(size=row_count) < 1.5 * y, np.nan, m)}


@pytest.mark.parametrize("noise", [1.0, 0.01])
def test_imputation_recovers_the_complete_regressions(noise):
    complete, incomplete = simulate_chain(np.random.default_rng(0), noise=noise)
    table = encode({"constant": np.ones(2000)} | incomplete)
    x, m, y = next(impute_missing_values(table, [[], [0], [1], [2]], seed=0)).values.numpy()
    assert np.polyfit(x, m, 1) == pytest.approx(np.polyfit(x, complete["m"], 1), abs=0.1)
    assert np.std(y - m) == pytest.approx(noise, rel=0.1)
    is_observed = ~np.isnan(incomplete["m"])
    assert np.array_equal(m[is_observed], complete["m"][is_observed])


def test_imputation_depends_on_the_seed_and_not_on_the_row_order():
    table = encode(simulate_chain(np.random.default_rng(1), 300)[1])
    order, parents = torch.arange(300).flip(0), [[], [0], [1]]
    first, second = (next(impute_missing_values(table, parents, seed)) for seed in (0, 1))
    assert not first.has_holes and not torch.equal(first.values, second.values)
    assert torch.equal(
        next(impute_missing_values(table.subsample(order), parents, 0)).values, first.values[:, order]
    )


def test_fit_keeps_the_margin_of_a_complete_child():
    rng = np.random.default_rng(0)
    ill = rng.random(2000) < 0.3
    cough = rng.random(2000) < np.where(ill, 0.8, 0.1)
    is_missing = rng.random(2000) < np.where(cough, 0.05, 0.6)
    network = BayesianNetwork.fit(
        [("ill", "cough")], {"ill": np.where(is_missing, np.nan, ill), "cough": cough}
    )
    assert network.query("cough").probabilities[True] == pytest.approx(cough.mean(), abs=0.005)
    # The maximum likelihood estimate of a monotone pattern has a closed form.
    expected = sum(ill[rows & ~is_missing].mean() * rows.mean() for rows in (cough, ~cough))
    assert network.query("ill").probabilities[1] == pytest.approx(expected, abs=0.005)


def test_fit_is_unbiased_and_independent_of_the_row_order():
    complete, incomplete = map(pd.DataFrame, simulate_chain(np.random.default_rng(0), 1000))
    first, second = (BayesianNetwork.fit([("x", "m"), ("m", "y")], f) for f in (incomplete, incomplete[::-1]))
    assert torch.equal(first(complete), second(complete))
    assert first.query("m").mean == pytest.approx(complete["m"].mean(), abs=0.08)
    assert incomplete["m"].mean() < complete["m"].mean() - 0.5


def test_imputed_values_stay_in_the_support():
    rng = np.random.default_rng(0)
    count = (rng.random(1000) < 0.6) * rng.poisson(30, 1000)
    signal = count / 15 + rng.normal(size=1000)
    table = encode({"count": np.where(rng.logistic(size=1000) < signal - 2, np.nan, count), "signal": signal})
    imputed = next(impute_missing_values(table, [[], [0]], seed=0)).values[0].numpy()
    assert (imputed % 1 == 0).all() and imputed.min() == 0
    assert (imputed == 0).mean() == pytest.approx((count == 0).mean(), abs=0.02)
