import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch.distributed as dist
from hydra.utils import instantiate
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import torchtam


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(torchtam.simulate.example_table(2000))


def test_fit_gives_learns_graph_under_pgmpys_names(frame):
    model, expected = torchtam.TAM(max_parents=1).fit(frame), torchtam.learn(frame, max_parents=1)
    assert set(model.causal_graph_.edges) == set(expected.edges)
    assert list(model.adjacency_matrix_.index) == list(model.feature_names_in_) == list(frame)
    assert model.adjacency_matrix_.to_numpy().tolist() == expected.adjacency.tolist()


def test_a_clone_has_the_options_and_a_pickle_the_graph_too(frame):
    model = torchtam.TAM(forbidden_edges=[("weather", "traffic")]).set_params(seed=3).fit(frame)
    assert repr(clone(model)) == "TAM(forbidden_edges=[('weather', 'traffic')], seed=3)"
    with pytest.raises(NotFittedError):
        check_is_fitted(clone(model))
    assert pickle.loads(pickle.dumps(model)).structure_.edge_table == model.structure_.edge_table


@pytest.mark.parametrize("name", ["structure_", "causal_graph_", "adjacency_matrix_", "n_features_in_"])
def test_fitted_attributes_raise_not_fitted_error(name):
    assert not hasattr(torchtam.TAM(), name)
    with pytest.raises(NotFittedError, match=name):
        getattr(torchtam.TAM(), name)


def test_a_process_group_survives_pickling_and_cloning(frame, tmp_path):
    dist.init_process_group("gloo", store=dist.FileStore(str(tmp_path / "store"), 1), rank=0, world_size=1)
    try:
        model = torchtam.TAM(group=dist.group.WORLD).fit(frame)
        pickled = pickle.dumps(model)
        for other in (clone(model), copy.deepcopy(model), pickle.loads(pickled)):
            assert other.group is dist.group.WORLD
    finally:
        dist.destroy_process_group()
    loaded = pickle.loads(pickled)
    assert loaded.group is None and loaded.structure_.edges == model.structure_.edges


def test_it_ends_a_pipeline(frame):
    imputer = SimpleImputer(strategy="most_frequent").set_output(transform="pandas")
    assert ("arrival", "mood") in make_pipeline(imputer, torchtam.TAM()).fit(frame)[-1].causal_graph_.edges


def test_hydra_builds_one_from_a_config(frame, tmp_path):
    model = instantiate({"_target_": "torchtam.TAM", "required_edges": [["alarm", "bedtime"]]}).fit(frame)
    model.structure_.save(tmp_path / "s.json")
    loaded = torchtam.load(tmp_path / "s.json")
    assert ("alarm", "bedtime") in loaded.edges
    assert loaded.settings == model.structure_.settings


def test_bad_options_are_refused(frame):
    with pytest.raises(ValueError, match="no option 'alpha'"):
        torchtam.TAM().set_params(alpha=0.05)
    with pytest.raises(TypeError, match="'alpha'"):
        torchtam.TAM(alpha=0.05)
    with pytest.raises(ValueError, match="method"):
        torchtam.TAM(method="pc").fit(frame)


def test_ordinal_and_ignore_reach_the_result_and_its_file(tmp_path):
    data = np.tile([[0, 0, 7], [1, 5, 8], [2, 5, 9]], (20, 1))
    structure = torchtam.TAM(ordinal={np.int64(0): np.array([2, 0, 1])}, ignore=[2]).fit(data).structure_
    assert (structure.columns[0].levels, structure.columns[2].kind) == ((2, 0, 1), "ignored")
    structure.save(tmp_path / "s.json")
    loaded = torchtam.load(tmp_path / "s.json")
    assert (loaded.columns, loaded.settings) == (structure.columns, structure.settings)
    assert repr(loaded.settings["ordinal"]) == "{0: [2, 0, 1]}"
