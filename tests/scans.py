"""Short ways to question a source, and to read a learned graph."""

import numpy as np

import torchtam
from torchtam.data.encoding import encode
from torchtam.information.choice import source_for
from torchtam.information.source import Scan


def source(*columns, estimator=None, unit_free=True, categorical=0, exact=False):
    """The first `categorical` columns are categorical, so that variables keep the order of the columns."""
    names = range(len(columns))
    kinds = {"categorical": list(names[:categorical]), "continuous": list(names[categorical:])}
    table = encode(np.column_stack(columns), **kinds)
    return source_for(table, estimator=estimator, unit_free=unit_free, exact=exact)


def ask(source, target, given=(), candidates=None):
    """One query's scan, with fields of shape [candidates + 1]."""
    lists = None if candidates is None else np.array([candidates], np.int32)
    scan = source.scan(np.array([target], np.int32), np.array([given], np.int32), lists)
    return Scan(*(field[0] for field in scan))


def skeleton(*columns, **options):
    adjacency = torchtam.learn(np.column_stack(columns), **options).adjacency
    return {tuple(sorted(edge)) for edge in adjacency.nonzero().tolist()}


def with_holes(columns, share, random):
    return np.where(random.random(np.shape(columns)) < share, np.nan, columns)


def ladder(noise):
    """Columns in which each depends on the two before it, from noise [columns, rows]; and their edges."""
    columns = np.array(noise)
    for index in range(2, len(columns)):
        columns[index] += 0.7 * columns[index - 1] - 0.6 * columns[index - 2]
    edges = {(index - back, index) for index in range(2, len(columns)) for back in (1, 2)}
    return columns / columns.std(1, keepdims=True), edges
