import gzip
from importlib.resources import files

import numpy as np
import pytest
import torch
from made_up_structures import ODD_NAMES, odd_structure, structure_for
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

from torchtam.network import BayesianNetwork, read_bif


def both(name):
    path = files("pgmpy") / f"utils/example_models/{name}.bif.gz"
    return read_bif(path), BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()


def exact(model, target, given=None):
    factor = VariableElimination(model).query([target], given, show_progress=False)
    return dict(zip(factor.state_names[target], factor.values, strict=True))


def joint(model, row):
    return np.prod([cpd.get_value(**{v: row[v] for v in cpd.variables}) for cpd in model.cpds])


@pytest.mark.parametrize("name", ["asia", "child", "alarm"])
def test_log_prob_is_the_product_of_the_tables(name):
    network, model = both(name)
    assert set(network.edges) == set(model.edges)
    rows = network.sample(10, seed=0)
    expected = [np.log(joint(model, row)) for row in network.to_frame(rows).to_dict("records")]
    assert network.log_prob(rows).tolist() == pytest.approx(expected, abs=1e-5)


def test_samples_have_the_exact_marginals():
    network, model = both("child")
    frame = network.to_frame(network.sample(100_000, seed=0))
    for name in network.names:
        shares = frame[name].value_counts(normalize=True).to_dict()
        assert shares == pytest.approx(exact(model, name), abs=0.007)


@pytest.mark.parametrize(
    ("name", "target", "given"),
    [
        ("asia", "tub", {"xray": "yes", "dysp": "yes", "asia": "yes"}),
        ("asia", "smoke", {"either": "yes"}),
        ("alarm", "LVFAILURE", {"BP": "LOW", "CVP": "HIGH", "HISTORY": "TRUE"}),
        ("child", "Disease", {"LowerBodyO2": "<5", "XrayReport": "Asy/Patchy"}),
    ],
)
def test_queries_match_exact_inference(name, target, given):
    network, model = both(name)
    assert network.query(target, given).probabilities == pytest.approx(exact(model, target, given), abs=1e-6)
    sampled = network.query(target, given, memory=0).probabilities
    assert sampled == pytest.approx(exact(model, target, given), abs=0.01)


def test_predictions_match_exact_inference():
    network, model = both("alarm")
    rows = network.to_frame(network.sample(10, seed=0)).drop(columns="INTUBATION")
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.6)
    for (_, row), shares in zip(rows.iterrows(), network.predict(rows, "INTUBATION").tolist(), strict=True):
        assert shares == pytest.approx(
            [*exact(model, "INTUBATION", row.dropna().to_dict()).values()], abs=1e-6
        )


def test_an_intervention_leaves_the_causes_alone():
    network, model = both("asia")
    treated, cut = network.do({"bronc": "yes"}), model.do(["bronc"])
    for target in ("smoke", "lung", "dysp"):
        expected = exact(cut, target, {"bronc": "yes"})
        assert treated.query(target).probabilities == pytest.approx(expected, abs=0.01)
    assert ("smoke", "bronc") in set(network.edges) - set(treated.edges)


def test_missing_cells_are_summed_out():
    network, model = both("asia")
    row = torch.full([1, 8], torch.nan)
    row[0, network.names.index("dysp")] = 0
    probability = network.log_prob(row, draws=50_000).exp().item()
    assert probability == pytest.approx(exact(model, "dysp")["yes"], abs=0.01)


def test_a_fit_without_a_prior_is_maximum_likelihood(tmp_path):
    truth, _ = both("asia")
    frame = truth.to_frame(truth.sample(3000, seed=0))
    BayesianNetwork.fit(structure_for(frame, truth.edges), frame, prior=0).to_bif(tmp_path / "fit.bif")
    model = BIFReader(tmp_path / "fit.bif").get_model()
    assert model.check_model()
    shares = frame.groupby(["bronc", "either"], observed=True)["dysp"].value_counts(normalize=True)
    for (bronc, either, dysp), share in shares.items():
        assert model.get_cpds("dysp").get_value(bronc=bronc, either=either, dysp=dysp) == pytest.approx(share)


def test_odd_names_give_a_file_that_pgmpy_reads_and_we_restore(tmp_path):
    rows = torch.randint(2, (200, len(ODD_NAMES) + 1), generator=torch.Generator().manual_seed(0))
    structure, path = odd_structure(), tmp_path / "odd.bif"
    structure.to_bif(path, rows)
    model, restored = BIFReader(path).get_model(), read_bif(path)
    assert model.check_model()
    assert (len(model.nodes), len(model.edges)) == (len(structure.names), len(structure.edges))
    assert (restored.names, restored.edges) == (structure.names, structure.edges)
    torch.testing.assert_close(restored.log_prob(rows), BayesianNetwork.fit(structure, rows).log_prob(rows))
