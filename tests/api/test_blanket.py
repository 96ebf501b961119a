import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import torchtam
from torchtam import simulate

EDGES = [(0, 1), (1, 3), (2, 3), (3, 4), (5, 4), (3, 6), (4, 7), (8, 5)]
BLANKET = [1, 2, 4, 5, 6]
"""Of node 3: two parents, two children and a spouse."""


def table(model, n_columns=60, n_rows=2000):
    dag = np.zeros((n_columns, n_columns), bool)
    dag[tuple(zip(*EDGES, strict=True))] = True
    return simulate.sample(dag, model, n_rows, seed=1).data.numpy()


@pytest.mark.parametrize("model", ["add", "mod", "table", "gaussian", "curved", "heteroscedastic"])
def test_it_finds_parents_children_and_spouses(model):
    assert torchtam.markov_blanket(table(model), 3) == BLANKET


def test_a_table_too_wide_for_learn_has_a_blanket():
    noise = np.random.default_rng(0).standard_normal((1000, 10_000), np.float32)
    assert torchtam.markov_blanket(np.hstack([table("gaussian", 9, 1000), noise], dtype="f"), 3) == BLANKET


def test_mixed_columns_with_holes_keep_their_names():
    frame = pd.DataFrame(table("gaussian", 20, 3000)).add_prefix("x")
    frame["x6"] = np.where(frame.x6 > 0, "yes", "no")
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    assert torchtam.markov_blanket(frame, "x3") == [f"x{node}" for node in BLANKET]
    assert torchtam.markov_blanket(frame, "x6") == ["x3"]
    assert torchtam.markov_blanket(frame, "x19") == []
    assert "x6" not in torchtam.markov_blanket(frame, "x3", ignore="x6")


def test_a_hub_has_all_its_children():
    random = np.random.default_rng(0)
    hub = random.integers(2, size=(2000, 1))
    data = np.hstack([hub, hub ^ (random.random((2000, 30)) < 0.25), random.integers(2, size=(2000, 50))])
    assert torchtam.markov_blanket(data, 0) == list(range(1, 31))


def test_weights_undo_a_selection():
    random = np.random.default_rng(0)
    data = random.normal(size=(4000, 5))
    chances = np.where(data[:, 0] * data[:, 1] > 0, 0.8, 0.2)
    is_drawn = random.random(4000) < chances
    assert torchtam.markov_blanket(data[is_drawn], 0) == [1]
    assert torchtam.markov_blanket(data[is_drawn], 0, weights=1 / chances[is_drawn]) == []


def test_a_target_that_cannot_serve_gets_one_line():
    data = {"id": np.arange(50), "one": np.ones(50), "x": np.arange(50) % 2}
    assert torchtam.markov_blanket(data, "one") == torchtam.markov_blanket(data, "x") == []
    with pytest.raises(ValueError, match="'y' is not a column"):
        torchtam.markov_blanket(data, "y")
    with pytest.raises(ValueError, match="'id' is ignored"):
        torchtam.markov_blanket(data, "id")


def test_the_selector_leads_a_pipeline():
    X = pd.DataFrame(table("gaussian")).add_prefix("x")
    y, names = X.pop("x3"), [f"x{node}" for node in BLANKET]
    pipeline = make_pipeline(torchtam.BlanketSelector(), LinearRegression()).set_output(transform="pandas")
    assert list(pipeline.fit(X, y)[-1].feature_names_in_) == names
    assert pipeline[0].transform(X).equals(X[names])
    of_tensors = torchtam.BlanketSelector().fit(torch.tensor(X.to_numpy()), torch.tensor(y.to_numpy()))
    assert list(X.columns[of_tensors.get_support()]) == names


def test_the_selector_reads_text_and_a_column_of_weights():
    X = pd.DataFrame(simulate.example_table()).assign(w=lambda frame: np.arange(len(frame)) % 3)
    y = X.pop("roadworks")
    selector = torchtam.BlanketSelector(weights="w").fit(X, y.astype("category"))
    assert sorted(selector.get_feature_names_out()) == ["traffic", "weather"]


def test_cross_validation_splits_the_sample_weights_of_the_selector():
    rng = np.random.default_rng(0)
    X, is_counted = rng.normal(size=(900, 3)), rng.random(900) < 0.5
    y, weights = np.where(is_counted, X[:, 0], X[:, 1]) + rng.normal(size=900), is_counted * 1.0
    pipeline = make_pipeline(torchtam.BlanketSelector(), LinearRegression())
    parameters = {"blanketselector__sample_weight": weights}
    result = cross_validate(pipeline, X, y, cv=3, params=parameters, return_estimator=True)
    assert [fold[0].get_support().tolist() for fold in result["estimator"]] == [[True, False, False]] * 3
    with pytest.raises(ValueError, match="to fit as sample_weight"):
        torchtam.BlanketSelector(weights=weights).fit(X[:600], y[:600])
    with pytest.raises(ValueError, match="both given"):
        torchtam.BlanketSelector(weights=weights).fit(X, y, sample_weight=weights)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["TAM", "BlanketSelector"])
def test_scikit_learn_accepts_it(name):
    check_estimator(getattr(torchtam, name)())


def test_only_the_selector_needs_scikit_learn():
    program = """
import sys
sys.modules["sklearn"] = None
import torchtam
table = torchtam.simulate.example_table()
assert not hasattr(torchtam.TAM(), "causal_graph_")
torchtam.TAM().fit(table), torchtam.markov_blanket(table, "traffic")
torchtam.BlanketSelector
"""
    errors = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "ImportError: BlanketSelector needs scikit-learn" in errors.splitlines()[-1]
