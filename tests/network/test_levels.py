"""A network knows the cells of the frame that it was fitted to, and the categories of its types."""

import numpy as np
import pandas as pd
import pytest

import torchtam
from torchtam import BayesianNetwork

RNG = np.random.default_rng(0)
AMOUNT = RNG.normal(size=400)
EFFECT = AMOUNT + RNG.normal(size=400)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("effect", [EFFECT, EFFECT > 0], ids=["measured", "counted"])
@pytest.mark.parametrize("edge", [("a", "b"), ("b", "a")])
@pytest.mark.parametrize("levels", [["none", "low", "mid", "high", "top"], [0, 10, 20, 30, 40]])
def test_a_declared_category_that_no_row_has_is_possible(ordered, effect, edge, levels):
    kind = pd.CategoricalDtype(levels, ordered)
    frame = pd.DataFrame({"a": pd.Categorical.from_codes(1 + 2 * (AMOUNT > 0), dtype=kind), "b": effect})
    for graph in ([edge], torchtam.learn(frame, required_edges=[edge])):
        network = BayesianNetwork.fit(graph, frame)
        unseen, seen = network.log_prob(frame[:5].assign(a=levels)).view(-1)[::2], network.log_prob(frame)
        assert unseen.isfinite().all() and seen.mean() > -3
        shares = network.query("a").probabilities
        assert shares[levels[1]] + shares[levels[3]] > 0.95
        assert list(shares) == levels if ordered else set(shares) == set(levels)


@pytest.mark.parametrize(
    "cells",
    [
        pd.qcut(AMOUNT, 3),
        pd.cut(np.where(np.arange(400) == 9, np.nan, AMOUNT), [-9, 0, 1, 9], right=False),
        pd.arrays.IntervalArray.from_arrays(np.sign(AMOUNT), np.sign(AMOUNT) + 1),
        pd.Categorical(pd.to_datetime(np.where(AMOUNT > 0, "2020-01-01", "2021-06-01"))),
        pd.to_datetime(np.where(AMOUNT > 0, "2020-01-01", "2021-06-01")),
        np.where(AMOUNT > 0, 0.1, 0.7).astype("f4"),
        np.where(AMOUNT > 0, " cafe\N{COMBINING ACUTE ACCENT}", "tea "),
        AMOUNT > 0,
    ],
    ids=["qcut", "cut", "intervals", "date categories", "dates", "float32", "text", "booleans"],
)
def test_a_cell_of_the_frame_serves_as_evidence(cells):
    frame = pd.DataFrame({"a": cells, "b": EFFECT > 0})
    network, cell = BayesianNetwork.fit([("a", "b")], frame, categorical="a"), frame["a"][0]
    share = pytest.approx(frame["b"][frame["a"] == cell].mean(), abs=0.02)
    assert network.query("b", given={"a": cell}).probabilities[True] == share
    assert network.do({"a": cell}).query("b").probabilities[True] == share
