import io
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from made_up_structures import structure_for
from sklearn.linear_model import LogisticRegression

from torchtam.network import BayesianNetwork

WEIGHTS = torch.tensor([[0, 2.0, -1.0], [0, 0, 0.5], [0, 0, 0]], dtype=torch.float64)
MIXED_EDGES = [("group", "dose"), ("group", "level"), ("dose", "level"), ("level", "ill")]


def mixed_frame(n=4000):
    rng = np.random.default_rng(0)
    second = rng.random(n) < 0.4
    dose = 1000 + 3 * second + rng.normal(size=n)
    level = np.where(second, -1, 2) * (dose - 1000) + np.where(second, 0.5, 2) * rng.normal(size=n)
    ill = rng.random(n) < 1 / (1 + np.exp(-level / 2))
    return pd.DataFrame(
        {"row": range(n), "group": np.where(second, "b", "a"), "dose": dose, "level": level, "ill": ill}
    )


def fitted(data, edges=MIXED_EDGES, **options):
    return BayesianNetwork.fit(structure_for(data, edges), data, **options)


def test_a_linear_network_is_the_multivariate_normal():
    scales, intercepts = WEIGHTS.new_tensor([1, 0.5, 2]), WEIGHTS.new_tensor([1, 0, -3])
    network = BayesianNetwork.from_coefficients(WEIGHTS, scales=scales, intercepts=intercepts)
    mixing = torch.linalg.inv(torch.eye(3) - WEIGHTS)
    mean, covariance = intercepts @ mixing, mixing.T @ scales.square().diag() @ mixing
    rows = network.sample(60_000, seed=0)
    torch.testing.assert_close(rows.T.cov(), covariance, atol=0.1, rtol=0)
    normal = torch.distributions.MultivariateNormal(mean, covariance)
    torch.testing.assert_close(network(rows.view(6, -1, 3)), normal.log_prob(rows.view(6, -1, 3)))
    posterior, gain = network.query(0, {1: 4.0}), (covariance[0, 1] / covariance[1, 1]).item()
    assert posterior.mean == pytest.approx(1 + gain * (4 - 2), abs=0.01)
    assert posterior.std == pytest.approx((1 - 2 * gain) ** 0.5, abs=0.01)
    assert network.do({1: 4.0}).query(2).mean == pytest.approx(-3 - 1 + 0.5 * 4, abs=0.04)


def test_a_gaussian_node_has_each_groups_own_line_and_scale():
    frame = mixed_frame()
    network = fitted(frame, prior=0)
    for name, group in frame.groupby("group"):
        line = np.polyfit(group["dose"], group["level"], 1)
        scale = np.std(group["level"] - np.polyval(line, group["dose"]))
        for dose in group["dose"].quantile([0.05, 0.5, 0.95]):
            posterior = network.do({"group": name, "dose": dose}).query("level")
            assert posterior.mean == pytest.approx(np.polyval(line, dose), abs=0.1 * scale)
            assert posterior.std == pytest.approx(scale, rel=0.05)


def test_a_categorical_node_with_a_continuous_parent_is_logistic_regression():
    frame = mixed_frame()
    reference = LogisticRegression(alpha=1e-9).fit(frame[["level"]].to_numpy(), frame["ill"])
    ours = fitted(frame).do({"level": 1.5}).query("ill").probabilities[True]
    assert ours == pytest.approx(reference.predict_proba([[1.5]])[0, 1], abs=0.01)


def test_missing_cells_cost_only_precision():
    frame = mixed_frame().drop(columns="row")
    holed = frame.astype({"ill": "boolean"}).mask(np.random.default_rng(1).random(frame.shape) < 0.15)
    whole, partial = fitted(frame), fitted(holed)
    assert partial(frame).mean().item() == pytest.approx(whole(frame).mean().item(), abs=0.01)
    assert partial(holed[:200]).isfinite().all()


def test_gradients_through_missing_cells_are_those_of_the_marginal():
    network = BayesianNetwork.from_tables([[], [0]], [[0.3, 0.7], [[0.9, 0.1], [0.2, 0.8]]])
    parameters = list(network.parameters())
    estimate = network.log_prob(torch.tensor([[torch.nan, 1]]), draws=30_000).sum()
    marginal = network.log_prob(torch.tensor([[0, 1], [1, 1]])).logsumexp(0)
    gradients = [torch.autograd.grad(value, parameters) for value in (estimate, marginal)]
    torch.testing.assert_close(*gradients, atol=0.01, rtol=0)


def test_seventy_parents_need_no_dense_table():
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=(40, 71))[rng.integers(40, size=600)]
    rows[:, 0], rows[:300, 1] = rng.integers(2, size=600), 0
    network = fitted(rows, [(parent, 0) for parent in range(1, 71)], prior=0)
    assert sum(parameter.numel() for parameter in network.families[0].parameters()) <= 2 * 81
    joint, margin = Counter(map(tuple, rows)), Counter(map(tuple, rows[:, 1:]))
    expected = [joint[tuple(row)] / margin[tuple(row[1:])] for row in rows] + [np.mean(rows[:, 0] == 0)]
    cells = dict(enumerate(torch.tensor(np.vstack([rows, np.zeros(71, int)])).T))
    assert network.families[0].log_prob(cells[0], cells).exp().tolist() == pytest.approx(expected)
    assert network(network.sample(50, seed=0)).isfinite().all()
    holed = torch.tensor(rows[:71]).double().fill_diagonal_(torch.nan)
    assert network.predict(holed, 0, return_exact=True)[1].all()
    assert network.query(0, samples=100).method == "sampling"


def test_a_column_of_many_levels_is_sampled_and_never_gives_an_impossible_one():
    table = np.zeros(100_000)
    table[[5, 70_000]] = 0.5
    assert BayesianNetwork.from_tables([[]], [table]).sample(40_000, seed=0).unique().tolist() == [5, 70_000]
    assert BayesianNetwork.from_tables([[]], [table]).sample(0).shape == (0, 1)


def test_tensors_hold_numeric_levels_as_they_are():
    rows = torch.tensor([[10, 2**60 + 1], [30, 2**60], [10, 2**60]] * 9)
    network = fitted(rows, [(0, 1)], prior=0)
    assert torch.equal(network.sample(200, seed=0).unique(dim=0), rows.unique(dim=0))
    assert network(rows[:1]).exp().item() == pytest.approx(1 / 3)
    assert network.query(0).mean == pytest.approx(50 / 3, abs=0.2)


def test_a_row_scores_the_same_in_any_form(tmp_path):
    frame = mixed_frame(500)
    network = fitted(frame)
    rows = network.sample(20, seed=0)
    labelled = network.to_frame(rows)
    labelled.to_csv(tmp_path / "rows.csv", index=False)
    for form in (rows.numpy(), labelled, labelled[["ill", "level", "dose", "group"]], tmp_path / "rows.csv"):
        torch.testing.assert_close(network(form), network(rows))
    torch.testing.assert_close(network(labelled[:1]), network(rows[0])[None])


def test_a_fit_takes_in_levels_that_the_structure_has_not_seen():
    frame = pd.DataFrame({"x": list("ababababc"), "y": list("uvuvuvuvu")})
    network = BayesianNetwork.fit(structure_for(frame[:8], [("x", "y")]), frame)
    assert network.columns[0].levels == ("a", "b", "c")


def test_a_constant_column_is_sampled_as_its_value():
    rows = torch.tensor([[0, 7], [1, 7]] * 5)
    assert fitted(rows, []).sample(3)[:, 1].tolist() == [7, 7, 7]


def test_degenerate_columns_give_finite_parameters():
    x = np.random.default_rng(0).normal(size=200)
    data = {"x": x, "copy": x, "sum": 2 * x, "sign": x > 0}
    network = fitted(data, [("x", "copy"), ("x", "sum"), ("copy", "sum"), ("x", "sign")])
    assert network(data).isfinite().all()
    assert network.do({"x": 1.0}).query("sum").mean == pytest.approx(2)


def test_training_moves_the_parameters_to_the_data():
    rows = BayesianNetwork.from_coefficients(WEIGHTS).sample(2000, seed=0)
    network = BayesianNetwork.from_coefficients(WEIGHTS.sign() / 10).float()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.1)
    for _ in range(200):
        optimizer.zero_grad()
        (-network(rows).mean()).backward()
        optimizer.step()
    assert network.families[2].slopes[0].tolist() == pytest.approx([-1, 0.5], abs=0.1)
    assert network.do({0: 1}).sample(1).dtype == torch.float32


def test_a_state_dict_is_the_whole_network():
    frame = mixed_frame(500)
    network, file = fitted(frame), io.BytesIO()
    torch.save(network.state_dict(), file)
    state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    reloaded = fitted(frame[:100])
    reloaded.load_state_dict(state)
    for copy in (reloaded, BayesianNetwork.from_state_dict(state), pickle.loads(pickle.dumps(network))):
        assert torch.equal(copy(frame), network(frame))
    with pytest.raises(ValueError, match="another graph"):
        fitted(frame, MIXED_EDGES[1:]).load_state_dict(state)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad, lambda: torch.autocast("cpu")])
def test_the_callers_modes_change_nothing(mode):
    frame = mixed_frame(300)
    expected, state = fitted(frame).float(), torch.get_rng_state()
    with mode():
        network = fitted(frame)
        scores, rows = expected(frame), expected.sample(5, seed=1)
    assert torch.equal(network.float()(frame), scores)
    torch.testing.assert_close(rows, expected.sample(5, seed=1), equal_nan=True)
    assert not torch.equal(network.sample(5)[:, 2], network.sample(5)[:, 2])
    assert torch.equal(torch.get_rng_state(), state)
    network(frame).sum().backward()


def test_to_moves_every_tensor():
    network = fitted(mixed_frame(300)).do({"dose": 1.0}).to("meta")
    tensors = [*network.parameters(), *network.buffers(), network.adjacency]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda network: network.do({"age": 1}), "no column 'age'"),
        (lambda network: network.do({"group": "c"}), "no level 'c'"),
        (lambda network: network.do({"dose": "high"}), "finite number"),
        (lambda network: network.query("row"), "not modelled"),
        (lambda network: network.do({"group": "a"}).query("group", {"group": "b"}), "impossible"),
        (lambda network: network.query("group").mean, "not numbers"),
        (lambda network: network(torch.zeros(2, 3)), r"\[rows, 5\]"),
        (lambda network: network(torch.full([2, 5], 7)), "by position"),
        (lambda network: network(mixed_frame(9).drop(columns="dose")), "no column 'dose'"),
        (lambda network: network(mixed_frame(9).assign(dose="high")), "'dose' is continuous"),
    ],
)
def test_misuse_is_refused_by_name(use, message):
    with pytest.raises(ValueError, match=message):
        use(fitted(mixed_frame(200)))
