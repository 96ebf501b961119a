"""The scores of graphs with hidden nodes, against the likelihoods of the shown columns."""

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.decomposition import FactorAnalysis

from torchtam.data.canonical import canonical
from torchtam.data.encoding import encode
from torchtam.hidden.classes import ClassModel
from torchtam.hidden.climbing import Rules, settle
from torchtam.hidden.model import ScoreCache
from torchtam.hidden.terms import linear_model
from torchtam.information.choice import source_for

D = 6
NODES = np.arange(D, dtype=np.int32)


def gain(model, n_hidden):
    """Of hidden nodes that cause every column, over no edges at all. What their edges cost is given back."""
    size, random, scores = D + n_hidden, np.random.default_rng(0), []
    fixed = np.zeros((size, size), bool)
    rules = Rules(
        fixed,
        ~fixed,
        np.tri(size, k=-1, dtype=bool).T.copy(),
        np.arange(size) < size - 1,
        np.full(size, 3, np.int32),
    )
    graph, memory = np.full((size, 4), -1, np.int32), ScoreCache.fresh(D, size, random)
    scores.append(settle(model, memory, rules, graph, np.ones(size, bool), -np.inf))
    for hidden in range(n_hidden):
        model.guess(D + hidden, [hidden * (D - 1)], random)
        graph[:D, hidden], memory.keys[D + hidden] = D + hidden, 1 + hidden
    for _ in range(20):
        scores.append(settle(model, memory, rules, graph, np.ones(size, bool), -np.inf))
    return scores[-1] - scores[0] + D * n_hidden * model.edge_cost


@pytest.mark.parametrize("n_hidden", [1, 2])
def test_a_linear_model_reaches_the_likelihood_of_factor_analysis(n_hidden):
    random = np.random.default_rng(n_hidden)
    data = random.normal(size=(4000, n_hidden)) @ random.normal(size=(n_hidden, D)) + random.normal(
        size=(4000, D)
    )
    source = source_for(encode(data), estimator="gaussian", unit_free=True)
    model = linear_model(source, NODES, [(node, ()) for node in range(D)], n_hidden, np.ones(D))
    fitted = FactorAnalysis(n_hidden, tol=1e-6, max_iter=10_000, svd_method="lapack").fit(data).score(data)
    alone = -np.log(2 * np.pi * np.e * data.var(0)).sum() / 2
    assert gain(model, n_hidden) == pytest.approx(len(data) * (fitted - alone), abs=1)


def test_a_long_table_with_many_distinct_rows_is_thinned_evenly():
    data = np.random.default_rng(0).random((300_000, 15)) < 0.45
    model = ClassModel.of(canonical(encode(data))[0], np.arange(15, dtype=np.int32), 0, np.ones(15))
    assert len(model.repeats) < 25_000
    assert abs(abs(np.average(model.codes, 1, model.repeats) - 0.5) - 0.05).max() < 0.01


@pytest.mark.parametrize("n_rows", [3000, 200_000])
def test_drawn_classes_reach_the_likelihood_of_a_mixture(n_rows):
    random = np.random.default_rng(0)
    data = random.random((n_rows, D)) < np.where(random.random((n_rows, 1)) < 0.4, 0.25, 0.8)
    rows, counts = np.unique(data, axis=0, return_counts=True)

    def loss(logits):
        share, *chances = 1 / (1 + np.exp(-logits))
        classes = np.where(rows[:, None], chances := np.reshape(chances, (2, D)), 1 - chances).prod(2)
        return -counts @ np.log(classes @ [share, 1 - share]) / n_rows

    best = n_rows * minimize(loss, np.r_[0, [-1] * D, [1] * D], tol=1e-9).fun
    alone = -np.log(np.where(data, data.mean(0), 1 - data.mean(0))).sum()
    model = ClassModel.of(canonical(encode(data))[0], NODES, 1, np.ones(D))
    # The score charges a little for each of the 7 further parameters.
    assert 0 < alone - best - gain(model, 1) < 7 * 3
