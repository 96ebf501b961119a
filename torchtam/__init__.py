"""Fast, accurate causal graph learning on PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torchtam import dynamics, metrics, network, simulate
    from torchtam.api.blanket import markov_blanket
    from torchtam.api.checking import check
    from torchtam.api.effects import effect
    from torchtam.api.estimator import TAM
    from torchtam.api.learning import learn
    from torchtam.api.measures import conditional_entropy, entropy, mutual_information
    from torchtam.api.selector import BlanketSelector as BlanketSelector
    from torchtam.api.structure import Structure, load
    from torchtam.data.file_options import File
    from torchtam.network import BayesianNetwork
    from torchtam.preprocessing import PreprocessingWarning

# BlanketSelector is left out, so that `import *` works without scikit-learn.
__all__ = [
    "TAM",
    "BayesianNetwork",
    "File",
    "PreprocessingWarning",
    "Structure",
    "check",
    "conditional_entropy",
    "dynamics",
    "effect",
    "entropy",
    "learn",
    "load",
    "markov_blanket",
    "metrics",
    "mutual_information",
    "network",
    "simulate",
]

# Names resolve on first use, so that `torchtam --help` does not wait for torch.
_HOMES = {
    "TAM": "api.estimator",
    "BayesianNetwork": "network",
    "BlanketSelector": "api.selector",
    "File": "data.file_options",
    "PreprocessingWarning": "preprocessing",
    "Structure": "api.structure",
    "check": "api.checking",
    "conditional_entropy": "api.measures",
    "effect": "api.effects",
    "entropy": "api.measures",
    "learn": "api.learning",
    "load": "api.structure",
    "markov_blanket": "api.blanket",
    "mutual_information": "api.measures",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"torchtam.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"torchtam.{name}")
    raise AttributeError(f"module 'torchtam' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
