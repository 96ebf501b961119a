"""Exact answers against enumeration of the joint distribution, and against closed forms."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import trapezoid

from torchtam.network import BayesianNetwork, exact
from torchtam.network.contraction import _Planner


def random_network(seed, d=7, zeros=0.0):
    rng = np.random.default_rng(seed)
    sizes, order = rng.integers(2, 4, d), rng.permutation(d)
    parents = [[] for _ in range(d)]
    for rank, node in enumerate(order):
        parents[node] = rng.permutation(order[:rank])[: rng.integers(4)].tolist()
    tables = [rng.dirichlet(np.ones(sizes[node]), sizes[of]) for node, of in enumerate(parents)]
    tables = [table * ((rng.random(table.shape) >= zeros) | (table >= 0.33)) for table in tables]
    return BayesianNetwork.from_tables(parents, [table / table.sum(-1, keepdims=True) for table in tables])


def with_holes(rows, share, seed=0):
    return rows.double().masked_fill(
        torch.tensor(np.random.default_rng(seed).random(rows.shape) < share), math.nan
    )


def enumerated(network, rows, target):
    """Each row's probability, and the target's distribution given its other cells."""
    levels = [range(len(column.levels)) for column in network.columns]
    every = torch.tensor(list(itertools.product(*levels)))
    joint, agrees = network.log_prob(every).exp(), (rows[:, None] == every) | rows[:, None].isnan()
    total = agrees.all(2).double() @ joint
    agrees[:, :, target] = True
    shares = (agrees.all(2) * joint) @ torch.nn.functional.one_hot(every[:, target]).double()
    return total, shares / shares.sum(1, keepdim=True)


@pytest.mark.parametrize("seed", range(8))
def test_answers_and_gradients_are_those_of_enumeration(seed):
    network = random_network(seed, zeros=0.5 * (seed % 2))
    rows, target = with_holes(network.sample(30, seed=0), 0.4), seed % 7
    rows[0], rows[:, (seed + 3) % 7] = math.nan, math.nan
    total, shares = enumerated(network, rows, target)
    for memory in (2**30, 2**15):  # the second splits the rows, and recomputes them for the gradient
        scores, is_exact = network.log_prob(rows, memory=memory, return_exact=True)
        predicted, is_predicted = network.predict(rows, target, memory=memory, return_exact=True)
        assert is_exact.all() and is_predicted.all()
        for pair in ((scores.exp(), total), (predicted, shares)):
            torch.testing.assert_close(*pair)
            options = {"retain_graph": True, "materialize_grads": True}
            slopes = [torch.autograd.grad(x.square().sum(), [*network.parameters()], **options) for x in pair]
            torch.testing.assert_close(*slopes)
    for row, expected in zip(rows[:8].tolist(), shares, strict=False):
        given = {node: int(cell) for node, cell in enumerate(row) if node != target and not math.isnan(cell)}
        posterior = network.query(target, given)
        assert (posterior.method, posterior.effective_samples) == ("exact", math.inf)
        assert list(posterior.probabilities.values()) == pytest.approx(expected.tolist())


def test_gradcheck():
    network = random_network(1, d=5)
    rows = with_holes(network.sample(6, seed=0), 0.4)

    def answers(*parameters):  # gradcheck moves them in place
        return network.predict(rows, 2), network.log_prob(rows), network.do({0: 1}).query(2, {3: 0}).tensor

    assert torch.autograd.gradcheck(answers, tuple(network.parameters()), fast_mode=True)


def test_answers_follow_training_and_a_change_of_dtype():
    network = random_network(2)
    rows = with_holes(network.sample(20, seed=0), 0.3)
    before = network.predict(rows, 1)
    network.log_prob(rows).sum().backward()
    torch.optim.SGD(network.parameters(), lr=0.1).step()
    expected = enumerated(network, rows, 1)[1]
    assert not torch.allclose(before, expected)
    torch.testing.assert_close(network.predict(rows, 1), expected)
    with torch.autocast("cpu"), torch.inference_mode():
        torch.testing.assert_close(network.float().predict(rows, 1), expected.float())


def test_sparse_tables_and_regressions_are_summed_too(monkeypatch):
    truth = random_network(3)
    rows = truth.sample(400, seed=0)
    monkeypatch.setattr("torchtam.network.counts.DENSE_CELLS", 4)
    sparse = BayesianNetwork.fit(truth.edges, rows)
    regressed = BayesianNetwork.fit(truth.edges, rows, ordinal=[0, 2, 4, 6])
    for network in (sparse, regressed):
        assert not all(family.is_table for family in network.families)
        holed = with_holes(rows[:20], 0.4)
        total, shares = enumerated(network, holed, 2)
        torch.testing.assert_close(network.log_prob(holed).exp(), total)
        torch.testing.assert_close(network.predict(holed, 2), shares)


def test_evidence_that_pulls_both_ways_does_not_underflow():
    """A cause has 400 unseen effects, each with a seen copy. Either half alone leaves a level 1e-600."""
    sharp, n = [[0.999, 0.001], [0.001, 0.999]], 400
    network = BayesianNetwork.from_tables(
        [[], *[[0]] * n, *([1 + i] for i in range(n))], [[0.3, 0.7], *[sharp] * n, *[np.eye(2)] * n]
    )
    row = torch.tensor([[math.nan] * (n + 1) + [0] * (n // 2) + [1] * (n // 2)])
    assert network.predict(row, 0)[0].tolist() == pytest.approx([0.3, 0.7])
    assert network.log_prob(row).item() == pytest.approx(n / 2 * math.log(0.999 * 0.001))


def test_beyond_the_budget_sampling_takes_over_and_says_so():
    network = random_network(4)
    rows = with_holes(network.sample(5, seed=0), 0.5)
    sampled, is_exact = network.predict(rows, 1, memory=0, samples=20_000, return_exact=True)
    assert not is_exact.any()
    pair = sampled, network.predict(rows, 1)
    torch.testing.assert_close(*pair, atol=0.02, rtol=0)
    slopes = [
        torch.autograd.grad(x[:, 0].mean(), [*network.parameters()], materialize_grads=True) for x in pair
    ]
    torch.testing.assert_close(*slopes, atol=0.01, rtol=0)
    scores, is_exact = network.log_prob(rows, memory=0, draws=20_000, return_exact=True)
    assert torch.equal(is_exact, ~rows.isnan().any(1))
    torch.testing.assert_close(scores, network.log_prob(rows), atol=0.05, rtol=0)
    posterior = network.query(1, {3: 0}, memory=0)
    assert posterior.method == "sampling"
    assert posterior.probabilities == pytest.approx(network.query(1, {3: 0}).probabilities, abs=0.01)


@pytest.mark.parametrize("scale", [1.0, 1e-4])
def test_a_linear_network_predicts_the_normal_regression(scale):
    weights = torch.tensor(
        [[0, 2.0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1], [0, 0, -1, 0, 0], [0] * 5]
    ).double()
    scales = weights.new_tensor([1, 1, scale, 1, 1])
    network = BayesianNetwork.from_coefficients(weights, scales=scales)
    mixing = torch.linalg.inv(torch.eye(5) - weights)
    covariance = mixing.T @ scales.square().diag() @ mixing
    rows = network.sample(6, seed=0)
    rows[0, 2] += 500  # far beyond what the target's parent suggests
    rows[1, 4] = rows[2, [2, 4]] = math.nan
    rows[3, 0] = math.nan if scale == 1 else rows[3, 0]
    means, is_exact = network.predict(rows, 1, samples=20_000, return_exact=True)
    assert is_exact.tolist() == [True, True, True, scale != 1, True, True]
    for row, mean, is_known in zip(rows, means, is_exact, strict=True):
        seen = [node for node in (0, 2, 3, 4) if not row[node].isnan()]
        expected = covariance[1, seen] @ torch.linalg.solve(covariance[seen][:, seen], row[seen])
        assert mean.item() == pytest.approx(expected.item(), abs=1e-6 if is_known else 0.03)


@pytest.fixture(scope="module")
def mixed():
    rng, n = np.random.default_rng(0), 2000
    group = rng.random(n) < 0.4
    normal = group + rng.normal(size=n)
    columns = {"group": group, "skewed": np.exp(normal / 2), "square": normal**2 + 0.3 * rng.normal(size=n)}
    frame = pd.DataFrame(columns | {"ill": normal + rng.logistic(size=n) > 0})
    return BayesianNetwork.fit([("group", "skewed"), ("skewed", "square"), ("skewed", "ill")], frame), frame[
        :6
    ]


def test_a_mixed_network_is_exact_where_the_blanket_is_seen(mixed):
    network, rows = mixed
    for target in ("group", "ill"):
        scores = torch.stack([network(rows.assign(**{target: level})) for level in (False, True)], 1)
        torch.testing.assert_close(network.predict(rows, target), scores.softmax(1))
    grid = np.linspace(-2, 12, 20_001)
    means, is_exact = network.predict(rows.drop(columns="group"), "skewed", return_exact=True)
    assert is_exact.all()
    for index, mean in enumerate(means.tolist()):
        copies = rows.iloc[[index] * len(grid)].assign(skewed=grid)
        density = sum(network(copies.assign(group=level)).exp() for level in (False, True)).detach().numpy()
        assert mean == pytest.approx(trapezoid(density * grid) / trapezoid(density), abs=1e-3)


def test_an_unseen_number_is_sampled_and_a_set_one_is_known(mixed):
    network, rows = mixed
    shares, is_exact = network.predict(rows[["ill"]][:1], "group", samples=20_000, return_exact=True)
    posterior = network.query("group", {"ill": rows["ill"][0]})
    assert (is_exact.item(), posterior.method) == (False, "sampling")
    assert shares[0].tolist() == pytest.approx(list(posterior.probabilities.values()), abs=0.015)
    held = network.do({"skewed": 2.0})
    assert held.query("ill").method == "exact"
    torch.testing.assert_close(
        held.predict(rows[["group"]], "ill"), network.predict(rows.assign(skewed=2.0), "ill")
    )
    assert held.predict(rows, "skewed").tolist() == pytest.approx([2.0] * len(rows))


def test_gradients_pass_through_do_and_to_the_parameters(mixed):
    network = mixed[0]
    value = torch.tensor(1.3, dtype=torch.float64, requires_grad=True)

    def answers(value, *parameters):
        held = network.do({"skewed": value})
        return held.rsample(5, seed=0), network.rsample(5, seed=0), held.query("ill").tensor

    assert torch.autograd.gradcheck(answers, (value, *network.parameters()), fast_mode=True)
    assert torch.equal(network.rsample(5, seed=0), network.sample(5, seed=0))
    chain = BayesianNetwork.from_coefficients([[0, 2, 0], [0, 0, 3], [0, 0, 0]])
    for target, slope, tolerance in ((1, 2, 1e-6), (2, 6, 0.3)):
        mean = chain.do({0: value}).predict(torch.full([1, 3], math.nan), target, samples=50_000)
        assert torch.autograd.grad(mean, value)[0].item() == pytest.approx(slope, abs=tolerance)


def test_recomputing_gives_the_same_gradients_to_cells_and_parameters(mixed):
    network = mixed[0]
    rows = network.sample(40, seed=0).requires_grad_()
    for target in ("group", "skewed"):
        slopes = []
        for memory in (2**30, 2**18 if target == "skewed" else 2**13):
            answers, is_exact = network.predict(rows, target, memory=memory, return_exact=True)
            assert is_exact.all()
            inputs = rows, *network.parameters()
            slopes.append(torch.autograd.grad(answers.square().sum(), inputs, materialize_grads=True))
        torch.testing.assert_close(*slopes)


def lawn():
    tables = [[0.7, 0.3], [[1, 0], [0.2, 0.8]], [[0.9, 0.1], [0.4, 0.6]]]
    return BayesianNetwork.from_tables(
        [[], [0], [1]], tables, names=["rain", "wet", "slip"], levels=[["no", "yes"]] * 3
    )


def test_only_the_other_columns_are_evidence():
    network, frame = lawn(), pd.DataFrame({"rain": ["no", "yes"], "wet": ["no", "yes"], "slip": ["?", "?"]})
    expected = torch.tensor([[0.9, 0.1], [0.4, 0.6]], dtype=torch.float64)
    for rows in (frame, frame[["wet"]], frame.assign(id=[1, 2]), frame.astype("category")):
        torch.testing.assert_close(network.predict(rows, "slip"), expected)
    assert network.predict(frame[[]], "rain").flatten().tolist() == pytest.approx([0.7, 0.3] * 2)
    assert network.predict(frame[:0], "slip").shape == (0, 2)
    assert network.query("rain", {"rain": "yes"}).probabilities == {"no": 0, "yes": 1}
    assert network.log_prob({"rain": ["no"], "wet": ["yes"], "slip": [None]}).item() == -math.inf


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (
            lambda network: network.predict({"rain": ["no"] * 2, "wet": ["no", "yes"]}, "slip"),
            "row 2 are impossible",
        ),
        (lambda network: network.query("slip", {"rain": "no", "wet": "yes"}), "impossible"),
        (lambda network: network.query("wet", {"rain": "no", "wet": "yes"}), "impossible"),
        (lambda network: network.predict({"rain": ["no"]}, "fall"), "no column 'fall'"),
        (lambda network: network.predict({"Rain": ["no"]}, "wet"), "no column 'Rain'"),
        (lambda network: network.predict({"rain": ["hail"]}, "wet"), "no level 'hail'"),
        (
            lambda network: network.predict(pd.DataFrame({"rain": ["hail"]}, dtype="category"), "wet"),
            "no level 'hail'",
        ),
        (lambda network: network.predict(torch.zeros(2, 2), "wet"), r"\[rows, 3\]"),
        (lambda network: network.query("wet", memory=-1), "number of bytes"),
        (lambda network: network.do({"wet": torch.zeros(2)}), "one value"),
    ],
)
def test_misuse_gets_one_line(use, message):
    with pytest.raises(ValueError, match=message):
        use(lawn())


def test_both_orders_of_elimination_agree(monkeypatch):
    network = random_network(5, d=60)
    rows = network.sample(3, seed=0).double().masked_fill(network.adjacency.any(1), math.nan)
    answers = []
    for name in ("greedily", "by_least_fill"):
        monkeypatch.setattr(
            exact, "plan", lambda a, b, c, name=name: getattr(_Planner(a, dict(b), c), name)()
        )
        answers.append(network.log_prob(rows))
    torch.testing.assert_close(*answers)
