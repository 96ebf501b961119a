"""Cards that are full, old or not CUDA give the CPU's results."""

import pytest
import torch
from card import Card

import torchtam
from torchtam import BayesianNetwork, devices, dynamics, simulate

DAG = simulate.random_dag("er", 6, seed=0)
EDGES = [tuple(edge) for edge in DAG.nonzero().tolist()]
TABLES = {model: simulate.sample(DAG, model, 2000, seed=0).data for model in ("table", "gaussian")}
SYSTEM = simulate.random_system(4)
EVENTS = simulate.hawkes(SYSTEM, 2000)[:2]

CALLS = {
    "learn": lambda data, **device: torchtam.learn(data, **device).edges,
    "entropy": lambda data, **device: torchtam.entropy(data, **device).cpu().round(decimals=3).tolist(),
    "effect": lambda data, **device: round(torchtam.effect(data, *EDGES[0], EDGES, **device).estimate, 3),
    "check": lambda data, **device: [found[:3] for found in torchtam.check(EDGES[1:], data, **device)[:1]],
    "blanket": lambda data, **device: torchtam.markov_blanket(data, 0, **device),
    "series": lambda data, **device: dynamics.learn(data, **device).graph,
    "events": lambda _, **device: dynamics.learn_events(*EVENTS, **device).graph,
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
every_table = pytest.mark.parametrize("data", TABLES.values(), ids=TABLES)


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(devices, "CELLS_WORTH_A_GPU", 0)


@every_call
@every_table
@pytest.mark.parametrize("is_noticed", [True, False], ids=["full", "fills up"])
def test_auto_leaves_a_full_card(simulated, monkeypatch, is_noticed, data, call):
    expected, simulated.free = call(data, device="cpu"), 1000
    if not is_noticed:
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1 << 30, 1 << 30))
    assert call(data) == expected


@every_table
def test_a_table_on_a_full_card_is_learned_on_the_host(simulated, data):
    on_card, simulated.free = data.cuda(), 1000
    found = torchtam.learn(on_card)
    assert found.edges == torchtam.learn(data, device="cpu").edges and found.adjacency.is_cuda


@pytest.mark.parametrize("message", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_auto_leaves_a_card_that_cannot_start(simulated, monkeypatch, message):
    def fail(_):
        raise RuntimeError(message)

    monkeypatch.setattr(torch.cuda, "mem_get_info", fail)
    assert torchtam.learn(TABLES["table"]).edges and not simulated.threads


def test_a_full_card_that_was_asked_for_is_reported(simulated):
    simulated.free = 1000
    with pytest.raises(torch.OutOfMemoryError):
        torchtam.learn(TABLES["table"], device="cuda")


@every_call
def test_the_cpu_was_asked_for(simulated, call):
    call(TABLES["table"], device="cpu")
    assert not simulated.threads


def test_the_bootstrap_runs_one_fit_at_a_time_on_a_card(simulated, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert torchtam.learn(TABLES["table"].cuda(), bootstrap=8).bootstrap.replicates == 8
    assert len(simulated.threads) == 1


@every_call
@every_table
@pytest.mark.parametrize("card", [{"capability": (7, 5)}, {"name": "mps:0"}], ids=["no int8", "no float64"])
def test_other_cards(monkeypatch, card, data, call):
    data = data.float() if data.is_floating_point() else data
    expected = call(data, device="cpu")
    with Card(**card).install(monkeypatch) as installed:
        assert call(data.to(installed.device)) == expected


@every_table
def test_results_and_networks_for_a_table_on_mps(monkeypatch, data):
    data = data.float()
    expected = BayesianNetwork.fit(EDGES, data).log_prob(data)
    with Card("mps:0").install(monkeypatch):
        there = data.to("mps")
        assert torchtam.learn(there).adjacency.device.type == "mps"
        torch.testing.assert_close(BayesianNetwork.fit(EDGES, there).log_prob(there), expected)
