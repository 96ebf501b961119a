"""Tables drawn from a DAG."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from torchtam.atomic import FilePath
from torchtam.data.table import Name
from torchtam.devices import CPU, choose_device
from torchtam.graphs.dag import Adjacency, topological_order
from torchtam.network import BayesianNetwork, read_bif
from torchtam.network.families import Categorical
from torchtam.network.strata import Strata
from torchtam.simulate.experiments import Experiments
from torchtam.simulate.seeds import GRAPH, PARAMETERS, ROWS, generator_for, uniform

_CURVED = ("curved", "interacting", "heteroscedastic")
MODELS = ("add", "mod", "table", "gaussian", *_CURVED)
_WAVES = 3
"""In one random curve."""


class Simulation(NamedTuple):
    """A simulated table with its true graph.

    Example:
        >>> from torchtam import simulate
        >>> simulation = simulate.sample([[0, 1], [0, 0]], "add", 100, seed=0)
        >>> simulation.data.shape, simulation.adjacency.tolist()
        (torch.Size([100, 2]), [[False, True], [False, False]])
    """

    data: torch.Tensor
    """[n, d]: int64, or float64 from the continuous models."""
    adjacency: torch.Tensor
    """The true DAG: Boolean [d, d], where [i, j] means i -> j."""
    names: list[Name]


def sample(
    dag: Any,
    model: str,
    n: int,
    *,
    noise: float = 0.2,
    levels: int = 3,
    intervened: Any = None,
    seed: int,
    device: str | torch.device = "cpu",
) -> Simulation:
    """`n` rows from a random model of the adjacency matrix `dag`. With Z ~ Bernoulli(`noise`), a node is:

    - "add": the sum of its parents and Z;
    - "mod": the parity of that sum, inverted in a random half of the nodes;
    - "table": one of `levels` values, with Dirichlet(1/2) probabilities for each setting of its parents;
    - "gaussian": its parents times weights of size 0.3 to 1, plus normal noise of scale 0.7 to 1.4;
    - "curved": a random smooth curve of each parent, of scale 0.5 to 1, plus normal noise of 0.4 to 0.8;
    - "interacting": as "curved", plus a product for each parent and the next, of scale 0.5 to 1;
    - "heteroscedastic": as "curved", but each parent also scales the noise.

    Where the mask `intervened` [n, d] is true, a cell ignores its parents: it is uniform over its column's
    levels, or normal with its column's mean and variance.
    Continuous columns are standardised, so that their variances do not give the order away.
    Each kind of device has its own random numbers, so the rows of one seed differ between CPU and CUDA.

    Example:
        >>> from torchtam import simulate
        >>> dag = simulate.random_dag("er", 5, seed=0)
        >>> simulate.sample(dag, "gaussian", 100, seed=0).data.shape
        torch.Size([100, 5])
    """
    check_model(model, noise, levels)
    matrix = read_dag(dag)
    rows = _row_generator(n, len(matrix), seed, device)
    parameters, experiments = generator_for(seed, PARAMETERS), Experiments(intervened, n, len(matrix), rows)
    if model == "gaussian":
        data = _linear_gaussian(matrix, parameters, rows, experiments)
    elif model in _CURVED:
        data = _curves(matrix, n, model, parameters, rows, experiments)
    elif model == "table":
        data = _random_tables(matrix, n, levels, rows, experiments)
    else:
        data = _sums(matrix, n, noise, parameters, rows, experiments, parity=model == "mod")
    return Simulation(data, torch.from_numpy(matrix).to(data.device), list(range(len(matrix))))


def sample_bif(
    path: FilePath, n: int, *, intervened: Any = None, seed: int, device: str | torch.device = "cpu"
) -> Simulation:
    """`n` rows from the network in a BIF file. The columns are shuffled: files often list causes first.

    Example:
        >>> from torchtam import BayesianNetwork, simulate
        >>> tables = [[0.7, 0.3], [[0.9, 0.1], [0.2, 0.8]]]
        >>> BayesianNetwork.from_tables([[], [0]], tables, names=["rain", "wet"]).to_bif("lawn.bif")
        >>> sorted(simulate.sample_bif("lawn.bif", 100, seed=0).names)
        ['rain', 'wet']
    """
    network = read_bif(path)
    names = network.names
    rows = _row_generator(n, len(names), seed, device)
    network.to(rows.device)
    order = uniform(generator_for(seed, GRAPH), len(names)).argsort().tolist()
    data = Experiments(intervened, n, len(names), rows, order).sample(network)
    return Simulation(data.T[order].T, network.adjacency[order][:, order], [names[node] for node in order])


def read_dag(dag: Any) -> Adjacency:
    matrix = torch.as_tensor(dag).cpu().numpy() != 0
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1]:
        raise ValueError(f"dag must be a square adjacency matrix, not of shape {matrix.shape}")
    return matrix


def check_model(model: str, noise: float, levels: int) -> None:
    if model not in MODELS:
        raise ValueError(f"model must be one of {', '.join(MODELS)}, not {model!r}")
    if not 0 < noise < 1:
        raise ValueError(f"noise must be between 0 and 1, not {noise}")
    if levels < 2:
        raise ValueError(f"levels must be at least 2, not {levels}")


def _row_generator(n: int, d: int, seed: int, device: str | torch.device) -> torch.Generator:
    if n < 2:
        raise ValueError(f"n must be at least 2, not {n}")
    return generator_for(seed, ROWS, choose_device(device, CPU, n * d))


def _sums(
    dag: np.ndarray,
    n: int,
    noise: float,
    parameters: torch.Generator,
    rows: torch.Generator,
    experiments: Experiments,
    *,
    parity: bool,
) -> torch.Tensor:
    columns = torch.empty(len(dag), n, dtype=torch.int64, device=rows.device)
    inverted = (uniform(parameters, len(dag)) < 0.5).tolist()
    largest = np.zeros(len(dag))
    for node in topological_order(dag):
        parents = np.flatnonzero(dag[:, node]).tolist()
        largest[node] = 1 if parity else 1 + largest[parents].sum()
        if largest[node] >= 2.0**63:
            raise ValueError("this graph is too dense for the add model: its sums would overflow")
        total = columns[parents].sum(0) + (uniform(rows, n) < noise)
        columns[node] = experiments.run(node, (total + inverted[node]) & 1 if parity else total)
    return columns.T


@torch.no_grad()
def _random_tables(
    dag: np.ndarray, n: int, levels: int, rows: torch.Generator, experiments: Experiments
) -> torch.Tensor:
    """Only the settings of the parents that occur get a row, so a node may have any number of parents."""
    columns = torch.empty(len(dag), n, dtype=torch.int64, device=rows.device)
    for node in topological_order(dag):
        parents = np.flatnonzero(dag[:, node]).tolist()
        strata = Strata.observed_in(columns[parents], parents, [levels] * len(parents))
        # Squares of normal draws, scaled to sum to one, are Dirichlet(1/2).
        normal = torch.randn(strata.n_rows, levels, generator=rows, dtype=torch.float64, device=rows.device)
        family = Categorical(strata, [], normal.square().log())
        drawn = family.draw({parent: columns[parent] for parent in parents}, n, rows)
        columns[node] = experiments.run(node, drawn, levels)
    return columns.T


def _linear_gaussian(
    dag: np.ndarray, parameters: torch.Generator, rows: torch.Generator, experiments: Experiments
) -> torch.Tensor:
    d = len(dag)
    signs = (uniform(parameters, d, d) < 0.5) * 2 - 1
    weights = torch.from_numpy(dag) * signs * (0.3 + 0.7 * uniform(parameters, d, d))
    network = BayesianNetwork.from_coefficients(weights, scales=0.7 + 0.7 * uniform(parameters, d))
    return _standardised(experiments.sample(network.to(rows.device)))


def _curves(
    dag: np.ndarray,
    n: int,
    model: str,
    parameters: torch.Generator,
    rows: torch.Generator,
    experiments: Experiments,
) -> torch.Tensor:
    """Each node is standardised before its children read it, so that every curve bends where the rows lie."""

    def between(low: float, high: float, *shape: int) -> torch.Tensor:
        return (low + (high - low) * uniform(parameters, *shape)).to(rows.device)

    def weighted(terms: torch.Tensor) -> torch.Tensor:
        count = terms.shape[1]
        return (terms * between(-1, 1, count).sign() * between(0.5, 1, count)).sum(1)

    columns = torch.empty(len(dag), n, dtype=torch.float64, device=rows.device)
    for node in topological_order(dag):
        noise = between(0.4, 0.8) * torch.randn(n, generator=rows, dtype=torch.float64, device=rows.device)
        parents = columns[np.flatnonzero(dag[:, node]).tolist()].T
        k = parents.shape[1]
        waves = parents[..., None] * between(0.5, 2, k, _WAVES) + between(0, 2 * math.pi, k, _WAVES)
        mean = weighted(_standardised(waves.sin().sum(2)))
        bounded = parents.tanh()  # products and exponentials of the parents themselves would grow heavy tails
        if model == "interacting":
            mean += weighted(_standardised(bounded[:, 1:] * bounded[:, :-1]))
        if model == "heteroscedastic" and k:
            noise *= (weighted(bounded) / math.sqrt(k)).exp()
        columns[node] = _standardised(experiments.run(node, mean + noise))
    return columns.T


def _standardised(data: torch.Tensor) -> torch.Tensor:
    # A source has no terms, and in two rows a product of standardised columns is constant.
    return (data - data.mean(0)) / data.std(0).clamp(min=1e-12) if data.numel() else data
