"""Regressions in which each family has rows of its own: those in which all its members are observed,
and its target was not set.

A family's moments are sums over rows. So they are taken from its own rows or, if fewer, as those of the
whole table less those of the others. `_rows` alone says which rows count.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.clock import check_time
from torchtam.counting.moments import Moments
from torchtam.data.study import FEWEST_ROWS
from torchtam.data.table import Table
from torchtam.information.correlations import standardise
from torchtam.information.discrete import CountSource
from torchtam.information.families import Prices, score_families
from torchtam.information.logistic import Rows
from torchtam.information.measured import MeasuredSource
from torchtam.information.regression import Gram
from torchtam.information.source import NONE, Indices, Scan, every_candidate, packed

Members = tuple[int, tuple[int, ...]]
"""A target, and all the members of its family in ascending order."""

_GROUPS_PER_PASS = 256


class LocalGram(NamedTuple):
    """What a `MeasuredSource` knows, for one group on its own rows. Variables are numbered within it."""

    gram: Gram
    prices: Prices
    terms: Indices
    """The whole table's number for each term."""


class ObservedSource:
    """`completed` is the source of `table` with anything in its holes.

    Unless it is exact, it also fills the last column of a scan that has candidates.
    """

    entropy_orients = False

    def __init__(self, table: Table, completed: MeasuredSource) -> None:
        self.n_variables, self.n_rows = completed.n_variables, completed.n_rows
        self._table, self.completed, self._holes = table, completed, table.holes()
        self._incomplete = set(self._holes.any(1).nonzero()[:, 0].tolist())
        self._parts: dict[Members, LocalGram] = {}
        self._experiments, weights = completed.terms.design.experiments, table.study.weights
        self._weights = (
            self._holes.new_ones(table.n_rows, dtype=torch.float64) if weights is None else weights
        )

    def _rows(self, group: Members) -> Tensor:
        """Boolean [rows]: those that count for this target given these others."""
        return self._table.study.rows_for(self._experiments.item(group[0]), self._holes[list(group[1])])

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        lists = every_candidate(len(targets), self.n_variables) if candidates is None else candidates
        fields = np.array(self.completed.scan(targets, given, lists))
        entries = self._incomplete_entries(targets.tolist(), given.tolist(), lists.tolist())
        for (target, members), part in zip(entries, self.parts(list(entries)), strict=True):
            queries, slots, added = np.array(entries[target, members]).T
            before, after = self._fit(part, members, target, given[queries], added)
            entropy = self.completed.entropy(target, part.gram, members.index(target))
            fields[:, queries, slots] = entropy - after[0], *(after - before), after[1]
        self._add_tables(targets, given, lists, fields[2])
        return Scan(*fields)

    def _incomplete_entries(
        self, targets: list[int], given: list[list[int]], lists: list[list[int]]
    ) -> dict[Members, list[tuple[int, int, int]]]:
        """The query, slot and candidate of each entry whose family lacks rows."""
        entries = defaultdict(list)
        for query, (target, known, listed) in enumerate(zip(targets, given, lists, strict=True)):
            new = [(slot, added) for slot, added in enumerate(listed) if added not in (NONE, target, *known)]
            for slot, added in [*new, (-1, NONE)] if self.completed.is_exact or not listed else new:
                members = {target, *known, added} - {NONE}
                if not self._incomplete.isdisjoint(members):
                    entries[target, tuple(sorted(members))].append((query, slot, added))
        return entries

    def parts(self, groups: Sequence[Members]) -> Iterator[LocalGram]:
        for start in range(0, len(groups), _GROUPS_PER_PASS):
            some = groups[start : start + _GROUPS_PER_PASS]
            if len(self._parts) > 2 * self.n_variables + _GROUPS_PER_PASS:
                self._parts = {}
            self._parts.update(self._measure([group for group in some if group not in self._parts]))
            yield from map(self._parts.__getitem__, some)

    def _measure(self, groups: list[Members]) -> Iterator[tuple[Members, LocalGram]]:
        whole, device = self.completed.gram, self._table.device
        layouts = [_layout(whole, members) for _, members in groups]
        columns = [torch.from_numpy(terms).to(device).long() for terms, _ in layouts]
        masks = [self._rows(group) for group in groups]
        sizes = [float(self._weights @ mask.double()) for mask in masks]
        visited = [
            mask if 2 * size < whole.n_rows else ~mask for mask, size in zip(masks, sizes, strict=True)
        ]
        sums = [Moments(len(own), device) for own in columns]
        for chunk in (
            self.completed.terms.chunks(lambda: [t for one in sums for t in one.totals]) if groups else ()
        ):
            for own, rows, moments in zip(columns, visited, sums, strict=True):
                if len(chosen := rows[chunk.rows].nonzero()):
                    moments.add(chunk.terms[chosen, own].double(), self._weights[chunk.rows][chosen[:, 0]])

        for group, (terms, gram), mask, size, moments in zip(
            groups, layouts, masks, sizes, sums, strict=True
        ):
            check_time()
            means, covariances = moments.finish()
            if 2 * size >= whole.n_rows:
                everything = whole.matrix[np.ix_(terms, terms)] * np.outer(gram.scales, gram.scales)
                np.fill_diagonal(everything, gram.variances)
                share, shift = moments.n_rows / size, gram.means - means
                covariances = everything + share * (
                    everything - covariances - (1 + share) * np.outer(shift, shift)
                )
                means = gram.means + share * shift
            yield group, self._part(group, terms, gram, mask, size, means, covariances)

    def _part(
        self,
        group: Members,
        terms: Indices,
        gram: Gram,
        mask: Tensor,
        size: float,
        means: Floats,
        matrix: Floats,
    ) -> LocalGram:
        (target, members), completed = group, self.completed
        scales, own, size = (
            standardise(matrix, means, gram.start, gram.n_leading),
            members.index(target),
            max(size, 1.0),
        )
        if n_bins := gram.n_bins[own]:
            functions = slice(gram.start[own], gram.start[own] + gram.width[own])
            stretch = gram.scales[functions] / scales[functions]
            gram.slopes[own, : len(stretch)] *= stretch[:, None] / stretch[0]
            gram.shares[own, :n_bins] = completed.terms.design.shares_among(target, self._weights * mask)
        first, spikiness, _ = completed.prices[0]
        prices = Prices(first, spikiness.take(members, 1), np.ones(len(members)))
        fees = gram.fees * gram.n_rows / size
        return LocalGram(
            gram._replace(matrix=matrix, means=means, scales=scales, fees=fees, n_rows=size), prices, terms
        )

    def _fit(
        self, part: LocalGram, members: tuple[int, ...], target: int, given: Indices, added: Indices
    ) -> Floats:
        """[without and with the added parent, information and score, queries]"""
        families = np.full((1 + 2 * len(added), given.shape[1] + 2), NONE)
        families[:, 0], families[1:, 1:-1], families[-len(added) :, -1] = (
            target,
            np.tile(given, (2, 1)),
            added,
        )
        families = packed(np.where(families == NONE, NONE, np.searchsorted(members, families)))
        fits = np.zeros((len(families), 2))
        if part.gram.n_rows < FEWEST_ROWS:
            fits[:, 1] = -(families[:, 1:] != NONE).sum(1)
        else:
            rows = self.completed.rows[0]
            if len(rows.terms) and self.completed.gram.is_nominal[target]:
                chosen = np.flatnonzero(self._rows((target, members)).cpu().numpy())
                rows = Rows(rows.terms[part.terms].take(chosen, 1), rows.weights[chosen])
            fits = score_families(part.gram, part.prices, rows, families, np.zeros(len(members)))
        return (fits[1:] - fits[0]).reshape(2, -1, 2).transpose(0, 2, 1)

    def _add_tables(self, targets: Indices, given: Indices, lists: Indices, evidence: Floats) -> None:
        """A categorical parent of a nominal target may act through the table of counts alone."""
        completed, n_categorical = self.completed, len(self._table.codes)
        if completed.counts and len(queries := np.flatnonzero(completed.gram.is_nominal[targets])):
            families = completed.categorical(np.column_stack([targets, given])[queries])
            listed = np.where(lists[queries] < n_categorical, lists[queries], NONE)
            counted = self._counts.scan(families[:, 0].copy(), families[:, 1:].copy(), listed).evidence
            evidence[queries] = np.where(
                counted > 0, np.maximum(evidence[queries], counted), evidence[queries]
            )

    @cached_property
    def _counts(self) -> CountSource:
        return CountSource.of(self._table, n_variables=self.n_variables)


def _layout(gram: Gram, members: tuple[int, ...]) -> tuple[Indices, Gram]:
    """The terms of these variables and of their products, and all of `gram` about them but the matrix."""
    variables = np.array(members)
    width = gram.width[variables]
    start = np.cumsum(width, dtype=np.int32) - width
    products = gram.products[: gram.first_product[-1]]
    products = products[np.isin(products[:, 1:], variables).all(1)] if len(products) else products
    functions = np.arange(width.sum()) + (gram.start[variables] - start).repeat(width)
    terms = np.append(functions, products[:, 0]).astype(np.int32)
    products = np.column_stack(
        [np.arange(len(functions), len(terms)), np.searchsorted(variables, products[:, 1:])]
    )
    by_variable = "is_nominal", "n_leading", "freedom", "slopes", "shares", "n_bins", "fees"
    return terms, gram._replace(
        means=gram.means[terms],
        scales=gram.scales[terms],
        variances=gram.variances[terms],
        start=start,
        width=width,
        first_product=np.searchsorted(products[:, 1], np.arange(len(members) + 1)).astype(np.int32),
        products=products.astype(np.int32),
        **{name: getattr(gram, name)[variables] for name in by_variable},
    )
