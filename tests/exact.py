"""Small distributions known exactly, and a Source that answers from them."""

import itertools
from functools import cache

import numpy as np

from torchtam.information.source import NONE, Scan
from torchtam.search.boundaries import BoundarySearch
from torchtam.search.canonical import CanonicalSource
from torchtam.search.knowledge import Knowledge
from torchtam.search.methods import entropy_order
from torchtam.search.plan import Plan
from torchtam.search.scanner import Scanner

TINY = 1e-10


class ExactSource:
    entropy_orients = True
    n_rows = 10**9

    def __init__(self, mechanisms):
        """Each mechanism maps the earlier values to a dict of value: probability."""
        outcomes = {(): 1.0}
        for mechanism in mechanisms:
            outcomes = {
                (*earlier, value): p * q
                for earlier, p in outcomes.items()
                for value, q in mechanism(*earlier).items()
            }
        self.values, self.probabilities = np.array(list(outcomes)), np.array(list(outcomes.values()))
        self.n_variables = len(mechanisms)
        self._joint = cache(self._joint)

    def _joint(self, variables):
        cells = (
            np.unique(self.values[:, sorted(variables)], axis=0, return_inverse=True)[1] if variables else 0
        )
        p = np.bincount(np.broadcast_to(np.ravel(cells), len(self.values)), self.probabilities)
        return float(-(p * np.log(p)).sum())

    def entropy(self, target, given):
        given = frozenset(given) - {NONE}
        return self._joint(given | {target}) - self._joint(given)

    def scan(self, targets, given, candidates=None):
        lists = itertools.repeat(range(self.n_variables)) if candidates is None else candidates
        queries = zip(targets, given, lists, strict=False)
        entropy = np.array([[self.entropy(k, [*m, c]) for c in [*cs, NONE]] for k, m, cs in queries])
        information = entropy[:, -1:] - entropy
        return Scan(entropy, information, information - TINY, -entropy)

    def sample(self, n, seed):
        return np.random.default_rng(seed).choice(self.values, n, p=self.probabilities)

    def edges(self, *, layered=True, **plan):
        scanner = Scanner(CanonicalSource(self), Knowledge.from_names(range(self.n_variables)))
        graph = entropy_order(
            BoundarySearch(scanner, TINY, TINY), Plan("tam" if layered else "min-entropy", **plan)
        )
        return {(parent, node) for node, parents in enumerate(graph.parents) for parent in parents}


def plus_coin(base, p):
    return {base: 1 - p, base + 1: p}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


EXAMPLE_1_EDGES = {(0, 1), (0, 2), (1, 3), (2, 3)}


def example_1(model):
    """Example 1 of the TAM supplement."""
    last = {
        "M1": lambda x1, x2, x3: plus_coin(x2, sigmoid(0.01 * x3 + np.log(1 / 9))),
        "M2": lambda x1, x2, x3: plus_coin(x2 + x3, 0.1),
    }[model]
    return ExactSource(
        [lambda: plus_coin(0, 0.2), lambda x1: plus_coin(-x1, 0.1), lambda x1, x2: plus_coin(x1, 0.2), last]
    )
