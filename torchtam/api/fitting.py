"""One fit: from an encoded table to parents, in the positions of the input's columns."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from torchtam.api.options import Options
from torchtam.clock import GRACE, until
from torchtam.data.canonical import canonical
from torchtam.data.limits import check_memory
from torchtam.data.table import Table
from torchtam.information.choice import is_counted
from torchtam.information.signs import orientation, trends
from torchtam.information.source import Family, Source, padded
from torchtam.preprocessing.design_effects import discount_rows
from torchtam.search.canonical import renumbered
from torchtam.search.directions import Grounds, Pair, weigh_arrows
from torchtam.search.knowledge import Knowledge, Parents
from torchtam.search.methods import search
from torchtam.search.plan import Plan
from torchtam.search.scanner import Outcome, Report, Watch

if TYPE_CHECKING:
    from torchtam.hidden.trust import Claim

_BYTES_PER_PAIR = 32


def _fill_holes(table: Table, source: Source, parents: list[Parents], seed: int) -> Table:
    from torchtam.network.imputation import fill_holes  # a complete table never loads the networks

    return fill_holes(table, source, parents, seed)


class Fit:
    """Ignored columns take no part, and keep only the edges that prior knowledge requires."""

    def __init__(
        self, table: Table, knowledge: Knowledge, options: Options, deadline: float, report: Report
    ) -> None:
        if table.study.was_set is not None:
            knowledge = knowledge.under([column.experiment for column in table.columns], table.always_set)
        self._table, self._knowledge, self._options = table, knowledge, options
        self._watch, self._positions = Watch(deadline, report), table.variables
        is_finished = len(self._positions) < 2
        if not is_finished:
            check_memory(_BYTES_PER_PAIR * len(table.columns) ** 2, "comparing every pair of columns")
            with until(deadline + GRACE):
                self._run(table)
                is_finished = True
        self.cut_short = self._watch.cut_short or not is_finished
        best = self._watch.best
        self._scanner, self._outcome = best[0] if best else None, best[1] if best else Outcome([])
        if self._scanner:
            self._positions = [self._positions[variable] for variable in self._scanner.source.original]

        self.order_contradicted = self._outcome.order_contradicted
        self.shifted = sorted(self._locate(self._outcome.shifted))
        self.copies = {self._positions[copy]: self._positions[of] for copy, of in self._outcome.copies}
        self.parents = [set(required) for required in knowledge.required_parents]
        for position, found in zip(self._positions, self._outcome.parents, strict=False):
            self.parents[position].update(self._locate(found))

    def _run(self, table: Table) -> None:
        options, estimator = self._options, self._options.estimator
        table = discount_rows(table) if options.hidden_causes else table
        # Counts and sums ignore how a table is arranged, but random draws from it do not.
        is_plainly_counted = table.study.weights is None and is_counted(table, estimator)
        draws = table.has_holes or estimator == "knn" or options.hidden_causes
        if draws or (len(table.codes) and not is_plainly_counted):
            table, self._positions = canonical(table)
        self._searched = table
        kappa, omega = options.thresholds(table.effective_rows, len(self._positions))
        backward, joint = options.boundary == "backward", options.masking == "joint"
        self._plan = Plan(
            options.method,
            estimator,
            backward,
            joint,
            kappa,
            omega,
            options.effort,
            options.seed,
            options.hidden_causes,
        )
        search(table, self._knowledge.among(self._positions), self._plan, self._watch, _fill_holes)

    def placed_layers(self) -> tuple[tuple[int, ...], ...]:
        """TAM's own layers, if it ran and they order every edge. Ignored columns join the first."""
        ignored, required = self._table.positions("ignored"), self._knowledge.required
        if not self._outcome.layers or required[ignored].any() or required[:, ignored].any():
            return ()
        first, *later = map(self._locate, self._outcome.layers)
        return tuple(tuple(sorted(layer)) for layer in (first + ignored, *later))

    def grounds(self) -> dict[Pair, Grounds]:
        """What speaks for each searched arrow, if time allows."""
        with until(self._watch.deadline + 2 * GRACE):
            if self._scanner:
                is_refined = self._options.method == "auto"
                found = weigh_arrows(self._scanner, self._outcome, self._completed(), is_refined)
                return {(self._positions[a], self._positions[b]): of for (a, b), of in found.items()}
        return {}

    def claims(self) -> "list[Claim]":
        """The edges of the PAG, after a search for hidden causes that starts from this fit's DAG."""
        from torchtam.hidden.search import Findings, search_hidden
        from torchtam.hidden.trust import claims

        scanner, parents = self._scanner, self._outcome.parents
        places = list(dict.fromkeys([*self._positions, *range(len(self.parents))]))
        prior, found = self._knowledge.among(places), Findings(len(parents), parents, {}, [])
        if scanner and self._watch.table and not scanner.out_of_time():
            observed = 1 - self._searched.holes().count_nonzero(1).cpu().numpy() / (self._table.n_rows + 1)
            with until(self._watch.deadline + GRACE):
                found = search_hidden(
                    scanner,
                    self._outcome,
                    self._completed(),
                    self._watch.table,
                    observed,
                    prior,
                    self._plan,
                )
            scanner.out_of_time()
        self.cut_short |= self._watch.cut_short
        shown = [
            tuple(one for one in of_node if one < len(parents)) for of_node in found.graph[: len(parents)]
        ]
        self._outcome, self.order_contradicted = Outcome(shown), False
        return [
            claim._replace(source=places[claim.source], target=places[claim.target])
            for claim in claims(found._replace(rivals=[]) if self.cut_short else found, prior)
        ]

    def dependences(self, pairs: Iterable[Pair]) -> dict[Pair, tuple[float, int]]:
        """The information and the sign of each searched pair, given the second's other parents."""
        node = {position: node for node, position in enumerate(self._positions)}
        parents = self._outcome.parents
        ends = [(node[a], node[b]) for a, b in pairs if a in node and b in node]
        if not (self._scanner and ends):
            return {}
        others = [sorted({*parents[b]} - {a}) for a, b in ends]
        sources, targets = np.array(ends, np.int32).T.copy()
        with until(self._watch.deadline + 2 * GRACE):
            scan = self._scanner.source.scan(targets, padded(others), sources[:, None])
            # A later family has the last word on a sign, so each node's own comes last.
            widened = [
                (b, (*rest, a)) for (a, b), rest in zip(ends, others, strict=True) if a not in parents[b]
            ]
            signs = self.signs(widened)
            return {
                (pair := (self._positions[a], self._positions[b])): (information, signs.get(pair, 0))
                for (a, b), information in zip(ends, scan.information[:, 0].tolist(), strict=True)
            }
        return {}

    def signs(self, further: Iterable[Family] = ()) -> dict[Pair, int]:
        """Of the searched edges between ordered columns, if time allows."""
        if not self._scanner:
            return {}
        table, variables = self._searched, self._scanner.source.original
        orientations = [orientation(table.columns[position]) for position in table.variables]
        families = [
            (node, parents)
            for node, parents in renumbered([*further, *enumerate(self._outcome.parents)], variables)
            if orientations[node] and any(orientations[parent] for parent in parents)
        ]
        position = dict(zip(variables.tolist(), self._positions, strict=True))
        with until(self._watch.deadline + 2 * GRACE):
            return {
                (position[a], position[b]): sign * orientations[a] * orientations[b]
                for (a, b), sign in (trends(table, self._completed(), families) if families else {}).items()
            }
        return {}

    def _completed(self) -> Source:
        assert self._scanner
        return getattr(self._scanner.source.inner, "completed", self._scanner.source.inner)

    def _locate(self, nodes: Iterable[int]) -> list[int]:
        return [self._positions[node] for node in nodes]
