"""Data with a known graph, from an explicit seed."""

from torchtam.simulate.example import EXAMPLE_EDGES, example_table
from torchtam.simulate.experiments import random_experiments
from torchtam.simulate.graphs import random_dag
from torchtam.simulate.hidden import PartialSimulation, hide, true_pag
from torchtam.simulate.models import Simulation, sample, sample_bif
from torchtam.simulate.processes import (
    autoregression,
    binary_autoregression,
    hawkes,
    ornstein_uhlenbeck,
    random_system,
)

__all__ = [
    "EXAMPLE_EDGES",
    "PartialSimulation",
    "Simulation",
    "autoregression",
    "binary_autoregression",
    "example_table",
    "hawkes",
    "hide",
    "ornstein_uhlenbeck",
    "random_dag",
    "random_experiments",
    "random_system",
    "sample",
    "sample_bif",
    "true_pag",
]
