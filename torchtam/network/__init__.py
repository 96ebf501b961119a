"""The fitted model: families, sampling, queries and BIF files."""

from torchtam.network.bif import read_bif
from torchtam.network.model import BayesianNetwork

__all__ = ["BayesianNetwork", "read_bif"]
