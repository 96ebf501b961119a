"""Fitted families, their residuals, and the products of parents that those show to be missing."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.arrays import Floats
from torchtam.counting.design import KEPT_CELLS, Chunk, Design
from torchtam.counting.moments import StudyMoments, product, row_chunks
from torchtam.information.correlations import ROUNDING, Grams, compute_extension_ridge
from torchtam.information.regression import BLUR, Gram, residual_weights
from torchtam.information.source import Family, Indices, family_rows
from torchtam.ranks import Totals

_ALL_PAIRS = 128
"""Up to this many factors, every pair is tried on every target; beyond it, a target's neighbours."""
_MOST_NEAR = 32
_MOST_CUBED = 6
_PRODUCTS_PER_VARIABLE = 12
_CLEAR = 3.0
"""Standard errors at which a product shows in a residual."""


class Expansion:
    """A design, and the `products` [products, 3] of its factors that follow its own terms."""

    def __init__(self, design: Design, products: Indices | None = None) -> None:
        self.design, self.products = design, np.empty((0, 3), np.int32) if products is None else products
        self._kept: dict[int, Chunk] = {}

    def chunks(self, totals: Totals | None = None) -> Iterator[Chunk]:
        is_small = self.design.n_rows * (self.design.n_terms + len(self.products)) <= KEPT_CELLS
        for chunk in self.design.chunks(totals):
            index = chunk.rows.start
            if len(self.products) and index not in self._kept:
                chunk = chunk._replace(
                    terms=torch.cat([chunk.terms, _multiply(chunk.factors, self.products).T], 1)
                )
                if is_small:
                    self._kept[index] = chunk
            yield self._kept.get(index, chunk)

    def residuals(
        self, models: Sequence[Grams], families: Sequence[Family], totals: Sequence[Tensor]
    ) -> Iterator[tuple[Chunk, Tensor, Tensor | None]]:
        """Each chunk, with the standardised residuals [rows, models * families] and how much each counts.

        The caller does nothing with them but add to `totals`.
        """
        members = family_rows(families)
        weights = np.empty((len(models), len(families), len(models[0].each[0].matrix)))
        offsets = np.empty(weights.shape[:2])
        for model, grams in enumerate(models):
            for number, own in grams.split(members[:, 0]):
                raw, deviations = residual_weights(gram := grams.each[number], members[own])
                weights[model, own] = raw / np.maximum(deviations, math.sqrt(ROUNDING))[:, None] / gram.scales
                offsets[model, own] = weights[model, own] @ gram.means
        matrix, shifts = (
            torch.from_numpy(x).flatten(0, 1).float().to(self.design.device) for x in (weights, offsets)
        )
        targets = members[:, 0].tolist() * len(models)
        for chunk in self.chunks(lambda: totals):
            yield (
                chunk,
                product(chunk.terms, matrix.T).sub_(shifts),
                self.design.counting(chunk.rows, targets),
            )


class MissingProducts(NamedTuple):
    products: Indices
    leads: list[Family]
    """Families that one of the products may make worth having."""


def missing_products(terms: Expansion, grams: Grams, families: Sequence[Family]) -> MissingProducts:
    design = terms.design
    tried, related = _worth_trying(design, families)
    if not len(tried):
        return MissingProducts(tried, [])
    # In a wide table, a few families at a time meet the products of their own neighbours.
    step = len(families) if _is_narrow(design) else _MOST_NEAR
    blocks = [slice(start, start + step) for start in range(0, len(families), step)]
    chosen = (
        [np.unique(np.concatenate(related[block])).astype(int) for block in blocks]
        if blocks[1:]
        else [np.arange(len(tried))]
    )
    totals = [
        torch.zeros(len(some), len(families[block]) + 2, dtype=torch.float64, device=design.device)
        for some, block in zip(chosen, blocks, strict=True)
    ]
    for chunk, residuals, counting in terms.residuals([grams], families, totals):
        weights = design.study.of_rows(chunk.rows).weights
        roots = residuals.new_ones(len(residuals), 1) if weights is None else weights.float().sqrt()[:, None]
        residuals = residuals if counting is None else residuals * counting / roots
        for some, block, sums in zip(chosen, blocks, totals, strict=True):
            padded = torch.cat([residuals[:, block], roots], 1)
            for rows in row_chunks(len(residuals), len(some) * 4, design.device):
                products = _multiply(chunk.factors[:, rows], tried[some])
                products = products if weights is None else products.mul_(roots[rows].T)
                sums[:, :-1] += product(products, padded[rows])
                sums[:, -1] += torch.linalg.vector_norm(products, dim=1).square()
    strengths = np.zeros((len(families), len(tried)), np.float32)
    for some, block, sums in zip(chosen, blocks, totals, strict=True):
        norms = (sums[:, -1] - sums[:, -2] ** 2 / design.sizes[0]).clamp(min=BLUR).sqrt()
        strengths[block, some] = (sums[:, :-2].T / norms).abs().cpu().numpy()
    return MissingProducts(*_choose(design, families, tried, related, strengths, terms.products))


def _worth_trying(design: Design, families: Sequence[Family]) -> tuple[Indices, list[list[int]]]:
    """Products of factors, and for each family those of them that are made of its target's neighbours."""
    owners, one, n_numeric = design.factor_owners.tolist(), len(design.factor_owners), len(design.numeric)
    factors, neighbours = defaultdict[int, list[int]](list), defaultdict[int, set[int]](set)
    for factor in range(one - n_numeric):
        factors[owners[factor]].append(factor)
    for target, parents in families:
        neighbours[target].update(parents)
        for parent in parents:
            neighbours[parent].add(target)

    def pairs(among: Sequence[int]) -> list[tuple[int, ...]]:
        """An indicator takes the plain factor, which gives its level a slope of its own."""
        return [
            (a, b + n_numeric * (a < len(design.common) <= b), one)
            for a, b in combinations(among, 2)
            if owners[a] != owners[b]
        ]

    index: dict[tuple[int, ...], int] = {}
    related = []
    for target, parents in families:
        products = pairs(
            sorted(factor for other in neighbours[target] for factor in factors[other])[:_MOST_NEAR]
        )
        own = [factors[parent][0] for parent in parents if parent in design.measured]
        if target in design.measured and len(own) <= _MOST_CUBED:
            products += pairs([factor + n_numeric for factor in own])
            products += [three for three in combinations_with_replacement(own, 3) if three[0] != three[2]]
        related.append([index.setdefault(members, len(index)) for members in products])
    for members in pairs(range(one - n_numeric)) if _is_narrow(design) else ():
        index.setdefault(members, len(index))
    return np.array(list(index), np.int32).reshape(-1, 3), related


def _is_narrow(design: Design) -> bool:
    return len(design.common) + len(design.numeric) <= _ALL_PAIRS


def _choose(
    design: Design,
    families: Sequence[Family],
    tried: Indices,
    related: list[list[int]],
    strengths: np.ndarray,
    known: Indices,
) -> tuple[Indices, list[Family]]:
    """Where one of its neighbours' products shows in a residual, all are kept: they overlap too much to
    be told apart here. Any other pair must stand out among all that were tried."""
    owners = np.append(design.factor_owners, -1)[tried]
    merit, leads = np.zeros(len(tried)), list[Family]()
    is_cubic = owners[:, 2] >= 0
    for (target, _), near, shown in zip(families, related, strengths, strict=True):
        is_idle = is_cubic | (owners[:, 0] == target) | (owners[:, 1] == target)
        is_idle[near] = False
        shown[is_idle] = 0
    far = math.sqrt(2 * math.log(strengths.size) + 4)
    of_parents = [
        shown[index]
        for (_, parents), near, shown in zip(families, related, strengths, strict=True)
        for index, members in zip(near, owners[near].tolist(), strict=True)
        if {*members} <= {*parents, -1}
    ]
    # By chance, a product with descendants of the target varies up to three times as much.
    if (
        max(of_parents, default=0) ** 2 < 2 * math.log(len(of_parents) + 1) + 4
        and strengths.max() ** 2 < 3 * far**2
    ):
        return tried[:0], leads
    for (target, parents), near, shown in zip(families, related, strengths, strict=True):
        if near and shown[near].max() > _CLEAR:
            merit[near] = np.maximum(merit[near], shown[near] + shown[near].max())
        clear = np.flatnonzero(shown > far)
        for best in clear[np.argsort(-shown[clear])[:2]]:
            merit[best] = max(merit[best], 2 * shown[best])
            leads.append((target, tuple(sorted({*parents, *owners[best].tolist()} - {-1}))))
    seen = set(map(tuple, known.tolist()))
    best = [
        index for index in np.argsort(-merit)[: np.count_nonzero(merit)] if tuple(tried[index]) not in seen
    ]
    return tried[best[: min(_PRODUCTS_PER_VARIABLE * len(design.start) + 32, 1024)]], leads


def with_products(terms: Expansion, grams: Grams, products: Indices) -> tuple[Expansion, Grams]:
    """`grams` must hold nothing but `terms`."""
    design, first = terms.design, len(grams.each[0].matrix)
    terms = Expansion(design, np.concatenate([terms.products, products]))
    moments = StudyMoments(design.study, first + len(products), design.device, first)
    for chunk in terms.chunks(moments.totals):
        moments.add(chunk.terms, chunk.rows)
    members = np.append(design.factor_owners, -1)[terms.products]
    members = np.where(members < 0, members[:, :1], members)
    table = np.column_stack([design.n_terms + np.arange(len(members)), members]).astype(np.int32)
    table = table[np.argsort(members[:, 0], kind="stable")]
    first_product = np.searchsorted(table[:, 1], np.arange(len(design.start) + 1)).astype(np.int32)
    each = [
        _widened(gram, *of_products)._replace(products=table, first_product=first_product)
        for gram, of_products in zip(grams.each, moments.finish(), strict=True)
    ]
    return terms, grams._replace(each=each)


def _widened(gram: Gram, means: Floats, rows: Floats) -> Gram:
    first = len(gram.matrix)
    variances = rows[:, first:].diagonal().copy()
    scales = np.append(gram.scales, np.sqrt(np.maximum(variances, BLUR)))
    rows = rows / scales / scales[first:, None]
    np.fill_diagonal(rows[:, first:], 1 + ROUNDING)
    rows[:, first:] += compute_extension_ridge(gram, rows)
    return gram._replace(
        matrix=np.block([[gram.matrix, rows[:, :first].T], [rows]]),
        means=np.append(gram.means, means[first:]),
        variances=np.append(gram.variances, variances),
        scales=scales,
    )


def _multiply(factors: Tensor, products: Indices) -> Tensor:
    first, second, third = torch.from_numpy(products.T.astype(np.int64)).to(factors.device)
    result = factors.index_select(0, first).mul_(factors.index_select(0, second))
    cubic = torch.from_numpy(np.flatnonzero(products[:, 2] < len(factors) - 1)).to(factors.device)
    result[cubic] *= factors.index_select(0, third[cubic])
    return result
