"""The pool and the climber, against exhaustive search over every family and every order."""

from itertools import combinations, permutations

import numpy as np
import pytest

from torchtam import simulate
from torchtam.data.encoding import encode
from torchtam.information.discrete import CountSource
from torchtam.information.source import padded
from torchtam.search.climbing import DRAWS_PER_KICK, explore, reversal_losses
from torchtam.search.knowledge import Knowledge
from torchtam.search.pool import Pool
from torchtam.search.verdict import DECISIVE_NATS

D = 6
ROUNDING = 2e-3
PRIORS = {
    "free": {},
    "bound": {"required_edges": [(0, 1)], "forbidden_edges": [(2, 3)], "temporal_order": [[4], [5, 2]]},
}
every_case = pytest.mark.parametrize(("seed", "prior"), [(s, prior) for s in range(10) for prior in PRIORS])


def subsets(nodes):
    return [subset for size in range(len(nodes) + 1) for subset in combinations(sorted(nodes), size)]


class Case:
    def __init__(self, seed, prior):
        self.rng, self.knowledge = (
            np.random.default_rng(seed),
            Knowledge.from_names(range(D), **PRIORS[prior]),
        )
        dag = np.triu(self.rng.random((D, D)) < 0.5, 1)
        source = CountSource.of(encode(simulate.sample(dag, "table", 2000, seed=seed).data))
        families = [(node, parents) for node in range(D) for parents in subsets({*range(D)} - {node})]
        families = [families[index] for index in self.rng.permutation(len(families))]
        nodes, parents = zip(*(one for one in families if self.knowledge.allows(*one)), strict=True)
        scores = source.scan(np.array(nodes, np.int32), padded(parents)).score[:, -1]
        self.scores = dict(zip(zip(nodes, parents, strict=True), scores, strict=True))
        self.pool = Pool(self.knowledge)
        self.pool.add(nodes, parents, scores)
        precedes = self.knowledge.precedes.copy()
        self.rules = self.pool.families, precedes, precedes.any(0) | precedes.any(1)
        self.totals = {
            order: sum(self.best(node, order[:place]) for place, node in enumerate(order))
            for order in permutations(range(D))
            if not np.tril(precedes[np.ix_(order, order)]).any()
        }

    def best(self, node, earlier):
        return max(self.scores.get((node, parents), -np.inf) for parents in subsets(earlier))

    def best_family(self, node, earlier):
        return max(subsets(earlier), key=lambda parents: self.scores.get((node, parents), -np.inf))

    def climb(self, n_kicks):
        order = np.array(list(self.totals)[self.rng.integers(len(self.totals))])
        choice, _ = explore(*self.rules, order, self.rng.integers(1 << 40, size=(n_kicks, DRAWS_PER_KICK)))
        order = tuple(order.tolist())
        assert self.pool.families.scores[range(D), choice].sum() == pytest.approx(
            self.totals[order], abs=ROUNDING
        )
        return order


@every_case
def test_the_first_pooled_family_that_fits_is_the_best(seed, prior):
    case = Case(seed, prior)
    pooled = case.pool.families
    for node, earlier in case.scores:
        masks = pooled.masks[node, : pooled.n_families[node]].tolist()
        first = next(found for mask in masks if {*(found := case.pool.parents(node, mask))} <= {*earlier})
        assert case.scores[node, first] == pytest.approx(case.best(node, earlier), abs=ROUNDING)


@every_case
def test_kicks_find_the_best_order(seed, prior):
    case = Case(seed, prior)
    assert case.totals[case.climb(200)] == pytest.approx(max(case.totals.values()), abs=ROUNDING)


@pytest.mark.parametrize("prior", PRIORS)
def test_margins_bound_the_exact_ones_and_mostly_agree_on_what_is_decisive(prior):
    found, exact = [], []
    for case in (Case(seed, prior) for seed in range(15)):
        order = case.climb(200)
        arrows = [(a, b) for place, b in enumerate(order) for a in case.best_family(b, order[:place])]
        found += reversal_losses(*case.rules, np.array(order), np.array(arrows)).tolist()
        for a, b in arrows:
            rivals = [total for other, total in case.totals.items() if other.index(b) < other.index(a)]
            exact.append(case.totals[order] - max(rivals, default=-np.inf))
    found, exact = np.array(found), np.array(exact)
    assert (found >= exact - ROUNDING).all()
    assert np.mean((found > DECISIVE_NATS) == (exact > DECISIVE_NATS)) > 0.9
