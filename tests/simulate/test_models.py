import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.preprocessing import SplineTransformer

import torchtam
from torchtam import simulate
from torchtam.graphs.equivalence import cpdag
from torchtam.simulate.models import MODELS

DAG = simulate.random_dag("er", 12, edges_per_node=1.5, seed=3)


def test_add_is_the_sum_of_the_parents_and_noise():
    data = simulate.sample(DAG, "add", 20_000, noise=0.3, seed=0).data
    noise = data - data @ DAG.long()
    assert noise.unique().tolist() == [0, 1]
    np.testing.assert_allclose(noise.double().mean(0), 0.3, atol=0.02)
    np.testing.assert_allclose(noise.double().T.corrcoef(), np.eye(12), atol=0.04)


def test_mod_is_the_parity_of_the_parents_flipped_at_either_rate():
    data = simulate.sample(DAG, "mod", 20_000, seed=0).data
    rates = ((data + data @ DAG.long()) % 2).double().mean(0)
    assert data.unique().tolist() == [0, 1]
    assert set(rates.round(decimals=1).tolist()) == {0.2, 0.8}


def test_gaussian_nodes_depend_on_just_their_parents():
    data = simulate.sample(DAG, "gaussian", 20_000, seed=0).data.numpy()
    np.testing.assert_allclose(data.std(0), 1, atol=1e-3)
    residuals = []
    for column, parents in zip(data.T, DAG.T.numpy(), strict=True):
        weights = np.linalg.lstsq(data[:, parents], column, rcond=None)[0]
        assert (abs(weights) > 0.05).all()
        residuals.append(column - data[:, parents] @ weights)
    np.testing.assert_allclose(np.corrcoef(residuals), np.eye(12), atol=0.04)


def residual_of(column, *features):
    design = np.column_stack([np.ones(len(column)), *features])
    return column - design @ np.linalg.lstsq(design, column, rcond=None)[0]


def splines(columns):
    return [SplineTransformer(n_knots=10).fit_transform(column[:, None]) for column in columns.T]


def explained(column, *features):
    return 1 - residual_of(column, *features).var() / column.var()


def families(model):
    """Each node's column, its parents' columns, and what additive splines of them leave."""
    data = simulate.sample(DAG, model, 10_000, seed=0).data.numpy()
    np.testing.assert_allclose([data.mean(0) + 1, data.std(0)], 1, atol=1e-3)
    return [
        (column, data[:, parents], residual_of(column, *splines(data[:, parents])))
        for column, parents in zip(data.T, DAG.T.numpy(), strict=True)
    ]


def test_curved_nodes_are_additive_in_their_parents_with_independent_normal_noise():
    nodes = families("curved")
    for column, parents, noise in nodes:
        assert stats.normaltest(noise).pvalue > 1e-4
        for left_out in range(parents.shape[1]):
            assert residual_of(column, *splines(np.delete(parents, left_out, 1))).var() > 1.1 * noise.var()
    np.testing.assert_allclose(np.corrcoef([noise for *_, noise in nodes]), np.eye(12), atol=0.05)
    lines = [residual_of(column, of).var() / noise.var() for column, of, noise in nodes if of.size]
    assert np.median(lines) > 1.5


@pytest.mark.parametrize("model", ["curved", "interacting", "heteroscedastic"])
def test_only_the_interacting_model_needs_products_of_parents(model):
    gains = [
        explained(noise, *(a * b for a in np.sign(parents.T) for b in np.sign(parents.T)))
        for _, parents, noise in families(model)
        if parents.shape[1] > 1
    ]
    assert min(gains) > 0.05 if model == "interacting" else max(gains) < 0.005


@pytest.mark.parametrize("model", ["curved", "heteroscedastic"])
def test_only_the_heteroscedastic_model_lets_parents_size_the_noise(model):
    gains = [explained(abs(noise), parents) for _, parents, noise in families(model) if parents.size]
    assert min(gains) > 0.05 if model == "heteroscedastic" else max(gains) < 0.005


def test_random_tables_keep_the_independences_of_a_chain():
    a, b, c = simulate.sample(np.eye(3, k=1), "table", 200_000, levels=4, seed=1).data.T
    joint = torch.bincount(16 * a + 4 * b + c, minlength=64).view(4, 4, 4) / len(a)
    ab, bc = joint.sum(2), joint.sum(0)
    np.testing.assert_allclose(joint, ab[:, :, None] * bc / bc.sum(1, keepdim=True), atol=0.003)
    assert (ab - ab.sum(1, keepdim=True) * ab.sum(0)).abs().max() > 0.02


def test_a_random_table_may_have_sixty_parents():
    star = np.zeros((61, 61))
    star[1:, 0] = 1
    assert simulate.sample(star, "table", 100, seed=0).data[:, 0].unique().tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", MODELS)
def test_two_rows_are_enough(model):
    assert simulate.sample(DAG, model, 2, seed=0).data.isfinite().all()


@pytest.mark.parametrize("model", MODELS)
def test_the_seed_alone_decides_the_table(model):
    state = torch.get_rng_state()
    first = simulate.sample(DAG, model, 50, seed=1).data
    assert torch.equal(state, torch.get_rng_state())
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            assert torch.equal(first, simulate.sample(DAG, model, 50, seed=1).data)
    finally:
        torch.set_default_dtype(torch.float32)
    assert not torch.equal(first, simulate.sample(DAG, model, 50, seed=1 + 2**32).data)


@pytest.mark.parametrize(
    ("dag", "message"),
    [(np.ones((2, 2)), "cycle"), (np.ones((2, 3)), "square"), (np.triu(np.ones((70, 70)), 1), "overflow")],
)
def test_impossible_graphs_are_refused(dag, message):
    with pytest.raises(ValueError, match=message):
        simulate.sample(dag, "add", 10, seed=0)


def test_bif_columns_are_shuffled_together_with_their_names_and_edges(tmp_path):
    path = tmp_path / "lawn.bif"
    path.write_text(
        "".join(
            f"variable {name} {{ type discrete [ 2 ] {{ no, yes }}; }}" for name in ("rain", "wet", "coin")
        )
        + "probability ( rain ) { table 0.9, 0.1; } probability ( coin ) { table 0.5, 0.5; }"
        + "probability ( wet | rain ) { (no) 0.8, 0.2; (yes) 0, 1; }"
    )
    orders = set()
    for seed in range(5):
        data, adjacency, names = simulate.sample_bif(path, 20_000, seed=seed)
        rates = dict(zip(names, data.double().mean(0).tolist(), strict=True))
        assert rates == pytest.approx({"rain": 0.1, "wet": 0.28, "coin": 0.5}, abs=0.015)
        assert adjacency.nonzero().tolist() == [[names.index("rain"), names.index("wet")]]
        orders.add(tuple(names))
    assert len(orders) > 1


@pytest.mark.parametrize("seed", range(3))
def test_the_example_is_identified_and_recovered(seed):
    structure = torchtam.learn(simulate.example_table(seed=seed))
    assert set(structure.edges) == set(simulate.EXAMPLE_EDGES)
    np.testing.assert_array_equal(cpdag(structure.adjacency.numpy()), structure.adjacency)
