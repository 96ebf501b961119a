"""`learn` inside someone else's training loop."""

import random
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import torchtam
from torchtam import simulate


@pytest.fixture(scope="module", params=["categorical", "continuous", "mixed"])
def rows(request):
    model = "table" if request.param == "categorical" else "gaussian"
    data = simulate.sample(simulate.random_dag("er", 8, seed=0), model, 3001, seed=0).data.float()
    if request.param == "mixed":
        data[:, :4] = data[:, :4] > 0
    return data


@pytest.fixture(scope="module")
def expected(rows):
    edges = torchtam.learn(rows).edge_table
    assert edges
    return edges


@contextmanager
def setting(read, write, value):
    before = read()
    write(value)
    try:
        yield
    finally:
        write(before)


MODES = {
    "autocast": lambda: torch.autocast("cpu"),
    "inference": torch.inference_mode,
    "no grad": torch.no_grad,
    "deterministic": lambda: setting(
        torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms, True
    ),
    "float64": lambda: setting(torch.get_default_dtype, torch.set_default_dtype, torch.float64),
    "bfloat16": lambda: setting(torch.get_default_dtype, torch.set_default_dtype, torch.bfloat16),
    "fast products": lambda: setting(
        torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "medium"
    ),
    "another default device": lambda: torch.device("meta"),
}


def global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        random.getstate(),
        torch.get_num_threads(),
        torch.get_default_dtype(),
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.are_deterministic_algorithms_enabled(),
        torch.get_float32_matmul_precision(),
        np.geterr(),
    )


@pytest.mark.parametrize("mode", MODES)
def test_the_callers_mode_changes_nothing_and_is_not_changed(rows, expected, mode):
    with MODES[mode]():
        before = global_state()
        assert torchtam.learn(rows).edge_table == expected
        assert global_state() == before


def test_a_bootstrap_from_a_loader_leaves_the_random_state_alone(rows):
    before = global_state()
    assert (
        torchtam.learn(DataLoader(rows, batch_size=512, shuffle=True), bootstrap=2).bootstrap.replicates == 2
    )
    assert global_state() == before


def test_activations_that_need_gradients_are_read_and_left_as_they_are(rows, expected):
    activations = rows.clone().requires_grad_() * 1
    assert torchtam.learn(activations).edge_table == expected
    assert torch.equal(activations, rows)
    assert activations._version == 0


def test_a_mask_learned_in_inference_mode_can_be_trained_through(rows):
    with torch.inference_mode():
        structure = torchtam.learn(rows)
    weights = torch.ones(8, 8, requires_grad=True)
    (weights * structure.ancestor_mask()).sum().backward()
    assert torch.equal(weights.grad.bool(), structure.ancestor_mask())


def learned_edges(rows):
    return torchtam.learn(rows).edges


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize("model", ["table", "gaussian"])
def test_forked_workers_learn_after_the_parent_has_used_its_threads(model):
    many = simulate.sample(simulate.random_dag("er", 20, seed=0), model, 60_000, seed=0).data
    with setting(torch.get_num_threads, torch.set_num_threads, 2):
        in_parent = learned_edges(many)
        workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
        in_workers = list(DataLoader([many] * 2, batch_size=None, collate_fn=learned_edges, **workers))
    assert in_workers == [in_parent] * 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_results_come_back_on_the_device_of_the_data(rows, expected):
    structure = torchtam.learn(rows.cuda())
    network = torchtam.BayesianNetwork.fit(structure, rows.cuda())
    assert structure.edges == [edge[:2] for edge in expected]
    assert structure.edge_index.is_cuda and network.log_prob(network.sample(10)).is_cuda


def test_learning_imports_no_heavy_library():
    program = (
        "import sys, torch, torchtam;"
        "print(torchtam.learn(torch.arange(900).view(-1, 3) % 7).summary(), file=sys.stderr);"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not loaded & {"hydra", "matplotlib", "networkx", "pandas", "scipy.special", "sklearn"}


def test_the_manuals_dotted_names_work_after_importing_torchtam_alone():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    names = {name for page in pages for name in re.findall(r"`(torchtam(?:\.\w+)+)\(", page.read_text())}
    assert "torchtam.network.read_bif" in names
    for name in {name.split(".")[1]: name for name in names if name.count(".") > 1}.values():
        subprocess.run([sys.executable, "-c", f"import torchtam; {name}"], check=True)
