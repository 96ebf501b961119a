"""Every public entry point gives on a card what it gives on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import torchtam
from torchtam import BayesianNetwork, dynamics, metrics, simulate

pytestmark = pytest.mark.usefixtures("cuda")

DAG = simulate.random_dag("er", 8, seed=0)


def table(kind):
    if kind == "categorical":
        return simulate.sample(DAG, "table", 3000, seed=0).data
    if kind == "linear":
        return simulate.sample(DAG, "gaussian", 3000, seed=0).data
    curved = simulate.sample(DAG, "heteroscedastic" if kind == "spread" else "interacting", 3000, seed=0).data
    if kind == "ordinal":
        return curved.round().clamp(-2, 2)
    return torch.cat([curved[:, :4], curved[:, 4:] > 0], 1) if kind == "mixed" else curved


def with_holes(data):
    holes = torch.rand(data.shape, generator=torch.Generator().manual_seed(0)) < 0.05
    return data.double().masked_fill(holes, torch.nan)


KINDS = ["categorical", "linear", "curved", "spread", "ordinal", "mixed"]


@pytest.mark.parametrize("method", ["auto", "tam", "min-entropy"])
@pytest.mark.parametrize("kind", KINDS)
def test_graphs(kind, method):
    data = table(kind)
    found, expected = (torchtam.learn(rows, method=method) for rows in (data.cuda(), data))
    assert found.edges == expected.edges and found.adjacency.is_cuda and found.cpdag.is_cuda


@pytest.mark.parametrize("kind", KINDS)
def test_graphs_with_holes(kind):
    data = with_holes(table(kind))
    found, expected = (torchtam.learn(rows).adjacency.cpu() for rows in (data.cuda(), data))
    assert ((found | found.T) != (expected | expected.T)).sum() <= 2  # each device has its own draws


@pytest.mark.parametrize("options", [{"estimator": "knn"}, {"estimator": "gaussian"}, {"bootstrap": 4}])
def test_host_data_sent_to_the_card(options):
    data = table("linear")[:600]
    found, expected = (torchtam.learn(data, device=device, **options) for device in ("cuda", "cpu"))
    assert found.edges == expected.edges and not found.adjacency.is_cuda


@pytest.mark.parametrize("kind", KINDS)
def test_experiments_and_weights(kind):
    data = table(kind)
    weights = torch.rand(len(data), generator=torch.Generator().manual_seed(0)) + 0.5
    study = {"intervened": simulate.random_experiments(*data.shape, seed=0), "weights": weights}
    on_card = {key: value.cuda() for key, value in study.items()}
    found, expected = torchtam.learn(data.cuda(), **on_card), torchtam.learn(data, **study)
    assert [(*e[:2], e.sign) for e in found.edge_table] == [(*e[:2], e.sign) for e in expected.edge_table]
    assert BayesianNetwork.fit(found, data.cuda(), **on_card).log_prob(data.cuda()).isfinite().all()


@pytest.mark.parametrize("kind", KINDS)
def test_hidden_causes(kind):
    found, expected = (
        torchtam.learn(rows, hidden_causes=True).pag for rows in (table(kind).cuda(), table(kind))
    )
    assert found.is_cuda and torch.equal(found.cpu(), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_answers(kind):
    data, edges = table(kind), [tuple(edge) for edge in DAG.nonzero().tolist()]

    def answers(rows):
        network = BayesianNetwork.fit(edges, rows)
        predicted = network.predict(rows[:50], edges[0][0])
        assert predicted.device == network.rsample(5, seed=0).device == rows.device
        violations = [violation[:2] for violation in torchtam.check(edges[1:], rows)]
        numbers = [*predicted.flatten().tolist(), *torchtam.effect(rows, *edges[0], edges).interval]
        return numbers, violations[:1], torchtam.markov_blanket(rows, edges[0][0])

    (found, *names), (expected, *wanted) = answers(data.cuda()), answers(data)
    assert found == pytest.approx(expected, abs=1e-3) and names == wanted


def test_bootstrap():
    data = table("categorical")
    found, expected = (torchtam.learn(rows, bootstrap=8).bootstrap for rows in (data.cuda(), data))
    assert found.consensus.is_cuda
    assert torch.equal(found.direction_frequency.cpu(), expected.direction_frequency)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "uint16", "float16", "bfloat16"])
def test_dtypes(dtype):
    data = (table("categorical") > 0).to(getattr(torch, dtype))
    found = torchtam.learn(data.cuda())
    assert found.edges == torchtam.learn(data).edges
    assert BayesianNetwork.fit(found, data.cuda()).log_prob(data.cuda()).isfinite().all()


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_networks(kind, holes):
    complete = table(kind)
    data, structure = with_holes(complete) if holes else complete, torchtam.learn(complete)
    accepted = tuple(edge._replace(direction="prior") for edge in structure.edge_table)
    structure = replace(structure, edge_table=accepted)  # `do` refuses to cross an assumed arrow
    found, expected = (BayesianNetwork.fit(structure, rows) for rows in (data.cuda(), data))
    densities = found.log_prob(complete.cuda())
    assert densities.is_cuda
    assert densities.mean().item() == pytest.approx(expected.log_prob(complete).mean().item(), abs=1e-3)
    found.log_prob(data[:50].cuda()).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in found.parameters())
    setting = {0: complete[0, 0].item()}
    assert found.do(setting).sample(10, seed=0).is_cuda
    assert found.query(7, setting, samples=1000) is not None
    assert len(found.to_frame(found.sample(10, seed=0))) == 10
    assert torch.equal(
        BayesianNetwork.from_state_dict(found.state_dict()).log_prob(complete.cuda()), densities
    )


@pytest.mark.parametrize("kind", ["categorical", "mixed"])
def test_columns_on_both_devices(kind):
    data = table(kind)
    columns = {j: column.cuda() if j % 2 else column.numpy() for j, column in enumerate(data.T)}
    structure = torchtam.learn(columns)
    assert structure.edges == torchtam.learn(data).edges
    found, expected = (BayesianNetwork.fit(structure, rows).log_prob(rows) for rows in (columns, data))
    torch.testing.assert_close(found.cpu(), expected, atol=1e-3, rtol=0)


def test_rows_of_scalars():
    data = table("categorical")[:300]
    rows = [dict(enumerate(row)) for row in data.cuda()]
    assert torchtam.learn(rows).edges == torchtam.learn(data).edges


@pytest.mark.parametrize("kind", ["categorical", "linear", "mixed"])
def test_measures(kind):
    data = table(kind)
    for measure in (torchtam.entropy, torchtam.mutual_information):
        torch.testing.assert_close(measure(data.cuda()).cpu(), measure(data), atol=1e-4, rtol=0)


def test_autocast_tf32_and_deterministic_mode_change_nothing():
    tables = [table(kind).float().cuda() for kind in KINDS]
    expected = [torchtam.learn(data).edges for data in tables]
    torch.use_deterministic_algorithms(True)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cuda"):
            assert [torchtam.learn(data).edges for data in tables] == expected
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("process", [simulate.autoregression, simulate.binary_autoregression])
def test_series(process):
    values = process(simulate.random_system(5), 3000)[0]
    assert dynamics.learn(values.cuda()).graph == dynamics.learn(values).graph


def test_events():
    times, types = simulate.hawkes(simulate.random_system(4), 3000)[:2]
    assert (
        dynamics.learn_events(times.cuda(), types.cuda()).graph == dynamics.learn_events(times, types).graph
    )


@pytest.mark.parametrize("model", simulate.models.MODELS)
def test_simulation(model):
    data = simulate.sample(DAG, model, 100, seed=0, device="cuda").data
    assert data.is_cuda and data.isfinite().all()


def test_simulated_experiments_and_networks(tmp_path):
    mask = simulate.random_experiments(100, len(DAG), seed=0).cuda()
    assert simulate.sample(DAG.cuda(), "table", 100, intervened=mask, seed=0, device="cuda").data.is_cuda
    data = table("categorical").cuda()
    network = BayesianNetwork.fit(torchtam.learn(data), data)
    network.to_bif(tmp_path / "network.bif")
    assert simulate.sample_bif(tmp_path / "network.bif", 10, seed=0, device="cuda").data.is_cuda


def test_results_are_scored_saved_and_drawn(tmp_path):
    data = table("mixed")
    found, expected = (torchtam.TAM(bootstrap=2).fit(rows).structure_ for rows in (data.cuda(), data))
    assert metrics.shd(found.adjacency, DAG.cuda()) == metrics.shd(expected.adjacency, DAG)
    found.save(tmp_path / "structure.json")
    assert (
        torchtam.load(tmp_path / "structure.json").edges == expected.edges and found.ancestor_mask().is_cuda
    )
    assert sorted(found.to_networkx().edges) == sorted(expected.edges) and found.summary()


def test_batches_and_the_selector():
    data = table("categorical")
    assert torchtam.learn(iter(data.cuda().split(700))).edges == torchtam.learn(data).edges
    found, expected = (torchtam.BlanketSelector().fit(x[:, 1:], x[:, 0]) for x in (data.cuda(), data))
    assert found.get_support().tolist() == expected.get_support().tolist()


def test_the_card_refuses_what_cuda_refuses():
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    mistakes = [
        lambda: there + here,
        lambda: here[there.long()],
        lambda: there[1:].numpy(),
        lambda: torch.rand(3, device="cuda", generator=torch.Generator()),
        lambda: torch.rand(3, generator=torch.Generator("cuda")),
        lambda: ThreadPoolExecutor().submit(torch.cat, [there, here]).result(),
    ]
    for mistake in mistakes:
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    assert (there[here.long()] * here.sum()).cpu().numpy().tolist() == [3, 3, 3]


def test_indicator_columns():
    codes = table("categorical").long()
    data = torch.cat([codes[:, 3:], torch.nn.functional.one_hot(codes[:, :3].sum(1) % 4)], 1)
    found, expected = (torchtam.learn(rows, bootstrap=2) for rows in (data.cuda(), data))
    assert (found.edges, found.notes) == (expected.edges, expected.notes)
    assert "encode one variable" in found.notes[-1]


def test_clustered_rows_with_sentinels_and_duplicates():
    generator, subject = torch.Generator().manual_seed(0), torch.arange(3000) // 12
    values = torch.randn(250, 5, generator=generator)[subject] + torch.randn(3000, 5, generator=generator) / 2
    values[:, 1] += values[:, 0] / 2
    values[:40, 4] = -9
    data = torch.cat([values, subject[:, None]], 1)[[*range(3000), *range(100)]]
    with pytest.warns(torchtam.PreprocessingWarning):
        results = [torchtam.learn(rows, missing=-9) for rows in (data.cuda(), data)]
        assert torchtam.check(results[0], data.cuda()) == []
    assert [(result.n_rows, sorted(*result.edges)) for result in results] == [(3000, [0, 1])] * 2
