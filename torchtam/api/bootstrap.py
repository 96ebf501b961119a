"""How a graph varies over subsamples of the rows.

Subsamples are drawn without replacement: a repeated row would count as fresh evidence and invent edges.
"""

import math
import time
from itertools import chain, count

import numpy as np
import torch
from numpy.typing import NDArray

from torchtam.api.fitting import Fit
from torchtam.api.options import Options
from torchtam.api.structure import Bootstrap
from torchtam.data.table import Table
from torchtam.graphs.dag import Adjacency
from torchtam.graphs.pag import ENDS
from torchtam.parallel import thread_map
from torchtam.ranks import share
from torchtam.search.knowledge import Knowledge
from torchtam.search.scanner import Report, silent

_SHARE_OF_ROWS = 0.5
"""Half-samples vary about the full sample as much as full samples vary about the truth."""


def resample(
    table: Table, knowledge: Knowledge, options: Options, deadline: float, report: Report
) -> Bootstrap | None:
    """The replicates that finish before the deadline, or None if none does."""
    wanted, finished = options.bootstrap or 0, count(1)

    def replicate(index: int) -> list[tuple[int, int, float]] | None:
        if time.perf_counter() > deadline:
            return None
        subsample = table.subsample(_draw_rows(table, np.random.default_rng([options.seed, index])))
        fit = Fit(subsample, knowledge, options, deadline, silent)
        edges = _votes(fit, options.hidden_causes)
        report("resampling", next(finished), wanted)
        return None if fit.cut_short else edges

    def replicates(part: slice) -> list[list[tuple[int, int, float]] | None]:
        # One fit at a time fills a card, and takes its memory for its own.
        return list((map if table.codes.is_cuda else thread_map)(replicate, range(wanted)[part]))

    graphs = [edges for edges in chain(*share(replicates, wanted, "bootstrap")) if edges is not None]
    if not graphs:
        return None
    counts = np.zeros(knowledge.required.shape)
    for source, target, vote in chain.from_iterable(graphs):
        counts[source, target] += vote
    frequency = torch.from_numpy((counts / len(graphs)).astype(np.float32))
    is_held = 2 * (counts + counts.T) > len(graphs)
    agreed = torch.from_numpy(is_held if options.hidden_causes else consensus(counts, len(graphs), knowledge))
    return Bootstrap(len(graphs), frequency, agreed)


def _draw_rows(table: Table, generator: np.random.Generator) -> torch.Tensor:
    """Return the indices of half of the rows: whole clusters or blocks of time, if the rows are grouped."""
    units = np.arange(table.n_rows)
    if table.study.groupings:
        _, index, is_temporal, _ = min(table.study.groupings, key=lambda grouping: int(grouping.index.max()))
        groups = index.cpu().numpy() // (math.isqrt(int(index.max()) + 1) if is_temporal else 1)
        units = np.unique(np.where(groups < 0, -1 - units, groups), return_inverse=True)[1]
    unit_count = units.max() + 1
    chosen = generator.permutation(unit_count)[: max(round(_SHARE_OF_ROWS * unit_count), 2)]
    return torch.from_numpy(np.flatnonzero(np.isin(units, chosen))).to(table.device)


def _votes(fit: Fit, hidden_causes: bool) -> list[tuple[int, int, float]]:
    """An edge of a PAG whose ends are alike counts as a half each way."""
    if not hidden_causes:
        return [(parent, node, 1.0) for node, parents in enumerate(fit.parents) for parent in parents]
    votes = []
    for a, b, relation, *_ in fit.claims():
        votes += [(a, b, 0.5), (b, a, 0.5)] if len(set(ENDS[relation])) == 1 else [(a, b, 1.0)]
    return votes


def consensus(counts: NDArray[np.float64], n_graphs: int, knowledge: Knowledge) -> Adjacency:
    """Each adjacency that most graphs hold, in its commonest direction that closes no cycle."""
    dag, reaches = knowledge.required.copy(), knowledge.precedes | np.eye(len(counts), dtype=bool)
    sources, targets = np.nonzero((2 * (counts + counts.T) > n_graphs) & (counts > 0) & ~dag)
    for index in np.argsort(-counts[sources, targets], kind="stable"):
        source, target = sources[index], targets[index]
        if not reaches[target, source] and dag[:, target].sum() < knowledge.most_parents[target]:
            dag[source, target] = True
            reaches[reaches[:, source]] |= reaches[target]
    return dag
