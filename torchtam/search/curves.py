"""The search of a table whose relations may be curved.

Linear models come first: they are quick, and equivalent graphs score alike, which leaves few local optima.
Curves, then products and changing noise, are brought in only where that graph shows a need for them.
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from torchtam.arrays import Floats
from torchtam.graphs.dag import ancestors, from_parents
from torchtam.information.choice import is_regression
from torchtam.information.measured import MeasuredSource
from torchtam.information.source import Family, padded
from torchtam.search.canonical import renumbered
from torchtam.search.functions import find_functions, find_hubs, search_with_families
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.moderators import find_parities, list_reversals, orient_symmetric_interactions
from torchtam.search.orientation import covered_turns
from torchtam.search.plan import Plan
from torchtam.search.pool import Pool
from torchtam.search.regressed import from_blankets, resume
from torchtam.search.scanner import Found, Outcome, Scanner
from torchtam.search.verdict import DECISIVE_NATS, choose_by_neighbourhood

Judge = Callable[[Sequence[Family]], Floats]

_SHORT = 20_000
_WORTH_A_SEARCH = 10.0
"""Nats that richer models must add to some family."""
_MIN_RIVAL_FRACTION = 0.75
"""Of an edge's gain from curves, that its reversal must gain from products or heteroscedasticity."""


def by_regression(scanner: Scanner, source: MeasuredSource, plan: Plan) -> Found:
    """`scanner` reads `source.straight`. The one returned reads the richest source that was used."""

    def search_linear(knowledge: Knowledge) -> Found:
        constrained = Scanner(scanner.source, knowledge, scanner.watch, Pool(knowledge))
        return constrained, from_blankets(constrained, plan)

    def search_nonlinear(start: Found) -> Found:
        return start if scanner.out_of_time() else _CurvedSearch(start[0], source, plan).run(start[1])

    found = scanner, from_blankets(scanner, plan)
    if scanner.out_of_time():
        return found
    functions = list(find_functions(scanner, source.straight, found[1]))
    found = search_nonlinear(search_with_families(found, search_linear, functions, find_hubs(*found)))
    richest = found[0].source.inner
    if plan.is_draft or not (is_regression(richest) and richest.is_curved) or scanner.out_of_time():
        return found
    functions = list(find_functions(found[0], richest, found[1]))
    return search_with_families(
        found[0].keep(found[1]), lambda rules: search_nonlinear(search_linear(rules)), functions
    )


class _CurvedSearch:
    def __init__(self, scanner: Scanner, source: MeasuredSource, plan: Plan) -> None:
        self._scanner, self._source, self._plan = scanner, source, plan
        self._variables = scanner.source.original
        self._nodes = np.argsort(self._variables)

    def run(self, start: Outcome) -> Found:
        source, is_thorough = self._source, self._source.is_curved and not self._plan.is_draft
        if self._plan.is_draft and source.counts:
            # Logistic models are too slow for a draft's search and, as rows make it dense, for its pruning.
            return self._scanner if source.n_rows > _SHORT else self._scanner.on(source), start
        outcome = straight = self._oriented(start) if is_thorough else start
        # Nominal targets always have better models than the linear search gave them.
        if source.counts or (source.is_curved and self._curves_pay(straight.parents)):
            parities = find_parities(self._scanner, source, straight.parents, self._plan.effort)
            outcome = self._resume(source, straight, parities)
        if not is_thorough or self._scanner.out_of_time():
            return self._scanner.on(source), outcome

        if sum(map(len, outcome.parents)) <= self._plan.most_edges(len(outcome.parents)):
            outcome = self._extended(outcome, straight)
        parents = outcome.parents
        if outcome is not straight and (parents := self._oriented(outcome).parents) != straight.parents:
            scores = self._judge([*enumerate(straight.parents), *enumerate(parents)]).reshape(2, -1)
            parents = choose_by_neighbourhood(
                self._scanner.knowledge, straight.parents, parents, scores[1] - scores[0]
            )[0]
        scanner = self._scanner.on(self._source)
        parents = orient_symmetric_interactions(scanner, self._source, parents)
        spared = [node for node, one in enumerate(self._families(parents)) if self._source.is_spread(one)]
        return scanner, Outcome(parents, spared=spared)

    def _extended(self, outcome: Outcome, straight: Outcome) -> Outcome:
        """After a search with products and changing noise, if the residuals call for one."""
        families = self._families(outcome.parents)
        # A wrong graph may have explained a product away, so the linear one is examined too.
        richer, leads = self._source.with_products(
            list(dict.fromkeys(families + self._families(straight.parents)))
        )
        before, may_join = self._source.scores(families), self._may_join(outcome.parents)
        # A descendant would add to any family, whatever the product.
        watched = families + [
            (target, members)
            for target, members in leads
            if all(
                may_join[self._nodes[target], one] or one in families[self._nodes[target]][1]
                for one in members
            )
        ]
        gains = richer.scores(watched) - before[self._nodes[[target for target, _ in watched]]]
        if gains.max() < _WORTH_A_SEARCH:
            richer, leads = self._source, []
        moderated, heteroscedastic = self._select_reversals(outcome.parents, straight.parents)
        if moderated:
            richer, leads = richer.with_products(moderated)[0], leads + moderated
        richest, spreading = richer.with_spreads(families, may_join, heteroscedastic)
        if richest is self._source and not leads:
            return outcome
        return self._resume(richest, outcome, renumbered(leads + spreading, self._nodes))

    def _select_reversals(self, parents: list[Parents], linear: list[Parents]) -> list[list[Family]]:
        """Return the reversals of nonlinear edges that rival them by products, and by heteroscedasticity."""
        if not (reversals := dict(list_reversals(parents, linear, self._scanner.knowledge))):
            return [[], []]
        source, families = self._source, renumbered(reversals, self._variables)
        children = renumbered(((child, parents[child]) for child in reversals.values()), self._variables)
        curve_gains = source.scores(children) - source.straight.scores(children)
        min_gains = np.maximum(curve_gains * _MIN_RIVAL_FRACTION, _WORTH_A_SEARCH)
        product_gains = source.with_products(families)[0].scores(families) - source.scores(families)
        spread_gains = source.n_rows * np.array([*source.compute_spread_gains(families).values()])
        # A child among the parents also changes the residual's size, but it correlates or interacts too.
        pairs = [(target, (child,)) for (target, _), (child, _) in zip(families, children, strict=True)]
        spread_gains *= (source.straight.scores(pairs) < 0) & (2 * product_gains < spread_gains)
        # So does one child of a latent confounder, given the other.
        spread_gains *= not self._plan.has_latent_confounders
        return [list(compress(families, gains > min_gains)) for gains in (product_gains, spread_gains)]

    def _oriented(self, outcome: Outcome) -> Outcome:
        return Outcome(orient_by_shape(outcome.parents, self._scanner.knowledge, self._judge))

    def _curves_pay(self, parents: list[Parents]) -> bool:
        families = self._families(parents)
        scan = self._source.scan(self._variables, padded([of_node for _, of_node in families]))
        gains = scan.score[:, -1] - self._source.straight.scores(families)
        return bool(
            abs(gains).max() > _WORTH_A_SEARCH
            or (scan.evidence[:, :-1] * self._may_join(parents)).max() > DECISIVE_NATS
        )

    def _resume(self, source: MeasuredSource, start: Outcome, leads: list[Family]) -> Outcome:
        if self._scanner.out_of_time():
            return start
        self._source, self._scanner = source, self._scanner.on(source, Pool(self._scanner.knowledge))
        return resume(self._scanner, self._plan, start, leads)

    def _may_join(self, parents: list[Parents]) -> np.ndarray:
        """[nodes, variables]: the permitted further parents that close no cycle."""
        dag = from_parents(parents)
        return (self._scanner.knowledge.permitted.T & ~dag.T & ~ancestors(dag))[:, self._nodes]

    def _families(self, parents: list[Parents]) -> list[Family]:
        return renumbered(enumerate(parents), self._variables)

    def _judge(self, families: Sequence[Family]) -> Floats:
        return self._source.shaped_scores(renumbered(families, self._variables))


def orient_by_shape(parents: list[Parents], knowledge: Knowledge, judge: Judge) -> list[Parents]:
    """Reverse covered edges, which leaves the equivalence class alone, for as long as that clearly pays.

    In the causal direction alone is a column a function of its parents plus noise of one shape (Shimizu and
    others 2006; Hoyer and others 2008; Zhang and Hyvärinen 2009).
    """
    parents, scores = list(parents), dict[Family, float]()
    while True:
        turns = list(covered_turns(parents, knowledge))
        if new := list(dict.fromkeys(family for turn in turns for family in turn if family not in scores)):
            scores.update(zip(new, judge(new), strict=True))
        of_turns = np.array([[scores[family] for family in turn] for turn in turns]).reshape(-1, 4)
        gains = of_turns @ [-1, -1, 1, 1]
        if gains.max(initial=0) < DECISIVE_NATS:
            return parents
        for index in np.argsort(-gains.round(3), kind="stable")[: np.sum(gains >= DECISIVE_NATS)]:
            if all(parents[node] == of_node for node, of_node in turns[index][:2]):
                for node, of_node in turns[index][2:]:
                    parents[node] = of_node
