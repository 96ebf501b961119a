"""Scans of a complete table that is not purely nominal, from the correlations of its columns' functions.

A screen estimates what every candidate adds, and the few most promising families are then fitted.
"""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from torchtam.arrays import Floats
from torchtam.counting.design import Design
from torchtam.data.sorting import sorted_rows
from torchtam.data.table import Table
from torchtam.information.correlations import Grams, correlate
from torchtam.information.discrete import CountSource
from torchtam.information.families import Prices, score_families, screen
from torchtam.information.logistic import NO_ROWS, Rows, class_shares, rows_of
from torchtam.information.memo import Memo
from torchtam.information.noise import shape_gains, spread_families, spread_gains
from torchtam.information.regression import Gram
from torchtam.information.residuals import Expansion, missing_products, with_products
from torchtam.information.source import NONE, Family, Indices, Scan, every_candidate, family_rows, packed
from torchtam.parallel import available_threads, thread_map
from torchtam.ranks import share

_NORMAL_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
_LINEAR_FITS, _CURVED_FITS = 8, 3
"""Candidates fitted for each query. Logistic models, which the screen foretells worst, get one more."""
_FAMILIES_PER_PART = 256
_ROWS_PER_PART = 1 << 19


class MeasuredSource:
    """`n_columns` is the width of the whole table, if this is a part. `exact` scans fit every candidate."""

    entropy_orients = False

    def __init__(
        self,
        table: Table,
        *,
        linear: bool,
        unit_free: bool,
        n_columns: int | None = None,
        exact: bool = False,
    ) -> None:
        self.n_variables, self.is_exact = len(table.variables), exact
        self._n_categorical, n_columns = len(table.codes), n_columns or self.n_variables
        self._table, design = table, Design(table, linear=linear)
        grams, self.prices = correlate(design, n_columns)
        gram, self._own_rows = grams.each[0], design.sizes[design.experiments]
        self.n_rows = round(gram.n_rows)
        self.is_curved, self.counts = design.size > 1, None
        self._log_units = np.zeros(self.n_variables)
        self._log_units[design.numeric] = (
            -np.log(gram.scales[design.start[design.numeric]]) if unit_free else np.log(design.units)
        )
        self._entropies = np.array(
            [self.entropy(variable, grams.of(variable), variable) for variable in range(self.n_variables)]
        )
        self.log_levels = np.log([*table.n_levels, 1])
        if len(design.nominal):
            self.counts = CountSource.of(table, "plugin", n_columns)
            self._tables = Memo(partial(_tabulate, self.counts), self.n_variables)
            nominal = design.nominal.astype(np.int32)[:, None]
            self._table_entropies = np.zeros(self.n_variables)
            self._table_entropies[design.nominal] = -_tabulate(self.counts, nominal)[:, 0]
        self._use(Expansion(design), grams, rows_of(design, design.chunks(), gram))

    @cached_property
    def straight(self) -> "MeasuredSource":
        """The same table under linear models and Wilks's lambda, which score equivalent graphs alike."""
        other = copy(self)
        each = [
            gram._replace(width=gram.n_leading, n_bins=0 * gram.n_bins, first_product=0 * gram.first_product)
            for gram in self.grams.each
        ]
        other.is_curved, other.counts = False, None
        other._use(
            self.terms, self.grams._replace(each=each), [NO_ROWS._replace(is_bounded=False)] * len(each)
        )
        return other

    def with_products(self, families: Sequence[Family]) -> tuple["MeasuredSource", list[Family]]:
        """A source that has the products that these families lack, and the families that may now pay."""
        products, leads = missing_products(self.terms, self.grams, families)
        if not len(products):
            return self, leads
        other, (terms, grams) = copy(self), with_products(self.terms, self.grams, products)
        other._use(terms, grams, rows_of(terms.design, terms.chunks(), gram := grams.each[0]))
        is_product = np.zeros((self.n_variables + 1,) * 2, bool)
        is_product[gram.products[:, 1:2], gram.products[:, 2:]] = True
        np.fill_diagonal(is_product, False)
        other._regressions.inherit(
            self._regressions,
            lambda parents: is_product[parents[..., None], parents[:, None]].sum((1, 2)) > 0,
        )
        return other, leads

    def with_spreads(
        self, families: Sequence[Family], may_join: NDArray[np.bool_], rivals: Sequence[Family] = ()
    ) -> tuple["MeasuredSource", list[Family]]:
        """Likewise for parents of the residual variance, among `may_join` [families, variables].

        `rivals` are further families whose scores allow for heteroscedasticity.
        """
        if not (leads := [*spread_families(self.terms, self.grams, families, may_join), *rivals]):
            return self, leads
        other = copy(self)
        other._use(self.terms, self.grams, self.rows)
        other._regressions.inherit(self._regressions, lambda parents: np.zeros(len(parents), bool))
        other._credit(other.compute_spread_gains([*families, *leads]))
        return other, leads

    def compute_spread_gains(self, families: Sequence[Family]) -> dict[Family, float]:
        """Return the nats per row that each family gains if its parents may change the residual variance."""
        continuous = [family for family in families if self.gram.n_bins[family[0]] > 1]
        gains = dict.fromkeys(families, 0.0) | spread_gains(self.terms, self.grams, continuous)
        if not (varying := [family for family, gain in gains.items() if gain > 0]):
            return gains
        # A response transformation absorbs some heteroscedasticity, and then distorts the mean.
        plain = self.grams._replace(each=[gram._replace(n_bins=0 * gram.n_bins) for gram in self.grams.each])
        rows = family_rows(varying)
        losses = np.subtract(
            *(_regress(one, self.prices, self.rows, self._alone, rows) for one in (self.grams, plain))
        )
        losses = losses[:, 1] / self._own_rows[rows[:, 0]]
        for (family, gain), loss in zip(
            spread_gains(self.terms, plain, varying).items(), losses, strict=True
        ):
            gains[family] = max(gains[family], gain - loss)
        return gains

    def counted_pairs(self) -> Scan:
        """The scan of every categorical variable given nothing, against the others, from counts."""
        targets = np.arange(self._n_categorical, dtype=np.int32)
        counts = self.counts or CountSource.of(self._table)
        return counts.scan(targets, np.empty((len(targets), 0), np.int32))

    def entropy(self, variable: int, gram: Gram, own: int) -> float:
        """Of a variable alone, on the rows of a Gram in which it has the number `own`."""
        if not gram.is_nominal[own]:
            return _NORMAL_ENTROPY + math.log(gram.scales[gram.start[own]]) + self._log_units[variable]
        return class_shares(gram, own)[1]

    def get_deviation(self, variable: int) -> float:
        """Return a continuous variable's standard deviation, in the units given."""
        design = self.terms.design
        return design.units[design.numeric == variable].item() * self.gram.scales[design.start[variable]]

    def compute_resolution(self, variable: int) -> float:
        """Return the least difference between a numeric variable's values, in standard deviations."""
        is_ordinal = variable < self._n_categorical
        cells = (
            self._table.codes[variable] if is_ordinal else self._table.values[variable - self._n_categorical]
        )
        steps = sorted_rows(cells.double()).diff()
        return float(steps[steps > 0].min() / cells.double().std()) if steps.any() else 0.0

    def scores(self, families: Sequence[Family]) -> Floats:
        return self._fit(family_rows(families))[:, 1]

    def shaped_scores(self, families: Sequence[Family]) -> Floats:
        """Scores that let a measured target's noise have any shape, under its linear or its best model."""
        targets, sources = np.array([target for target, _ in families]), (self, self.straight)
        measured, gains = np.flatnonzero(targets >= self._n_categorical), np.zeros((2, len(families)))
        gains[1, self.gram.is_nominal[targets]] = -np.inf  # Wilks's lambda is no likelihood
        if len(measured):
            some = [families[index] for index in measured.tolist()]
            if new := [family for family in dict.fromkeys(some) if family not in self._shapes]:
                found = shape_gains(self.terms, [one.grams for one in sources], new)
                self._shapes.update(zip(new, found.T, strict=True))
            gains[:, measured] = np.column_stack([self._shapes[family] for family in some])
            if self._spreads:  # a changing size looks like long tails, and must not count twice
                self._credit(self.compute_spread_gains([f for f in some if f not in self._spreads]))
                gains[0, measured] = (
                    gains[0, measured] - [self._own_rows[f[0]] * self._spreads[f] for f in some]
                ).clip(0)
        return np.max(
            gains + [one.scores(families) + self._own_rows[targets] * one._alone[targets] for one in sources],
            0,
        )

    def is_spread(self, family: Family) -> bool:
        """Whether the family's score counts a changing noise."""
        return self._spreads.get(family, 0) > 0

    def prefers_table(self, target: int, parents: tuple[int, ...]) -> bool:
        """Whether a nominal target's categorical parents do better as a table than as a sum."""
        return self.counts is not None and bool(self._table_surplus(family_rows([(target, parents)])).any())

    def categorical(self, families: Indices) -> Indices:
        """The families without their measured parents."""
        return packed(np.where(families < self._n_categorical, families, NONE))

    def scan(self, targets: Indices, given: Indices, candidates: Indices | None = None) -> Scan:
        families = np.column_stack([targets, given]).astype(np.int32)
        lists = every_candidate(len(targets), self.n_variables) if candidates is None else candidates
        information, evidence, chosen = self._screen(families, np.array(lists, np.int32, order="C"))
        queries, slots = np.nonzero(chosen)
        owners, added = np.r_[: len(targets), queries], np.r_[np.full(len(targets), NONE), lists[chosen]]
        fits = self._fit(np.column_stack([families[owners], added]))
        own, joined = fits[: len(targets)], fits[len(targets) :]

        # An estimate may be too high, and must not pass for a better family than one that was fitted.
        ceiling = np.full(len(targets), np.inf)
        np.minimum.at(ceiling, queries, joined[:, 1])
        scores = np.minimum(own[:, 1:] + evidence, ceiling[:, None])
        scores[queries, slots], scores[:, -1] = joined[:, 1], own[:, 1]
        information[queries, slots], evidence[queries, slots] = (joined - own[queries]).T
        return Scan(self._entropies[targets, None] - own[:, :1] - information, information, evidence, scores)

    def _screen(self, families: Indices, lists: Indices) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """Estimates of each candidate's information and evidence, and which candidates to fit."""
        fields = np.zeros((3, len(lists), lists.shape[1] + 1))
        if self.is_exact or lists.shape[1] <= families.shape[1]:
            return fields[0], fields[1], (lists != NONE) & (lists[:, :, None] != families[:, None]).all(2)

        def work(number: int, queries: NDArray[np.intp]) -> None:
            screen(self.grams.each[number], self.prices[number], families, lists, queries, fields)

        _in_parts(work, self.grams, families[:, 0])
        promise = fields[2, :, :-1]
        if self.counts and len(nominal := self._tabled(families)):
            # A parent may act only together with others, which the table of counts shows.
            tables, slots = self.categorical(families[nominal]), lists[nominal]
            counted = self.counts.scan(tables[:, 0].copy(), tables[:, 1:].copy()).evidence
            counted = np.take_along_axis(counted, np.where(slots < self._n_categorical, slots, NONE), 1)
            estimated = promise[nominal]
            promise[nominal] = np.where(estimated > -np.inf, np.maximum(estimated, counted), 0)
        most = min(
            (_CURVED_FITS if self.is_curved else _LINEAR_FITS) + bool(len(self.rows[0].terms)), lists.shape[1]
        )
        least = np.partition(promise, -most)[:, -most, None]
        return fields[0], fields[1], (promise > 0) & (promise >= least)

    def _use(self, terms: Expansion, grams: Grams, rows: list[Rows]) -> None:
        self.terms, self.grams, self.rows = terms, grams, rows
        self.gram = grams.each[0]
        """Of all rows."""
        vars(self).pop("straight", None)
        regress = partial(_regress, grams, self.prices, rows)
        everyone = np.arange(self.n_variables, dtype=np.int32)[:, None]
        # A strided view would compile the kernel again.
        self._alone = regress(np.zeros(self.n_variables), everyone)[:, 0].copy()
        self._regressions = Memo(partial(regress, self._alone), self.n_variables)
        self._spreads: dict[Family, float] = {}
        self._shapes: dict[Family, Floats] = {}

    def _credit(self, spreads: dict[Family, float]) -> None:
        if spreads:
            families, gains = family_rows(list(spreads)), np.array([*spreads.values()])
            self._regressions.add(families, np.column_stack([gains, gains * self._own_rows[families[:, 0]]]))
            self._spreads |= spreads

    def _fit(self, families: Indices) -> Floats:
        """[families, 2]: the information and the score. Padding may stand anywhere among the parents."""
        fits = self._regressions(families)
        if len(tabled := self._tabled(families)):
            fits[tabled] += self._table_surplus(families[tabled])
        return fits

    def _tabled(self, families: Indices) -> NDArray[np.intp]:
        """The families of nominal targets with rows enough for the table of their categorical members."""
        if self.counts is None:
            return np.empty(0, np.intp)
        log_cells = self.log_levels[np.where(families < self._n_categorical, families, NONE)].sum(1)
        return np.flatnonzero(self.gram.is_nominal[families[:, 0]] & (log_cells < math.log(self.n_rows)))

    def _table_surplus(self, families: Indices) -> Floats:
        """[families, 2]: what the table of a nominal target's categorical parents adds to their sum."""
        categorical = self.categorical(families)
        surplus = self._tables(categorical) - self._regressions(categorical)
        surplus[:, 0] += self._table_entropies[families[:, 0]]
        return surplus * (surplus[:, 1:] > 0)


def _regress(
    grams: Grams, prices: list[Prices], rows: list[Rows], alone: Floats, families: Indices
) -> Floats:
    def fit(part: slice) -> Floats:
        own = families[part]
        fits = np.empty((len(own), 2))

        def work(number: int, some: NDArray[np.intp]) -> None:
            fits[some] = score_families(grams.each[number], prices[number], rows[number], own[some], alone)

        _in_parts(work, grams, own[:, 0], _ROWS_PER_PART // (rows[0].terms.shape[1] + 1) + 1)
        return fits

    # Only logistic fits read rows, and take longer than a message does.
    return np.vstack(share(fit, len(families), families)) if len(rows[0].terms) else fit(slice(None))


def _tabulate(counts: CountSource, families: Indices) -> Floats:
    """The negative entropy and the score."""
    scan = counts.scan(families[:, 0].copy(), families[:, 1:].copy(), families[:, :0])
    return np.hstack([-scan.entropy, scan.score])


def _in_parts(
    work: Callable[[int, NDArray[np.intp]], None],
    grams: Grams,
    targets: Indices,
    most: int = _FAMILIES_PER_PART,
) -> None:
    """Each part has the targets of one experiment, and is short, so that a deadline or Ctrl-C is heard."""
    size = min(max(-(-len(targets) // (2 * available_threads())), 16), most, _FAMILIES_PER_PART)
    parts = [
        (number, own[at : at + size])
        for number, own in grams.split(targets)
        for at in range(0, len(own), size)
    ]
    thread_map(lambda part: work(*part), parts)
