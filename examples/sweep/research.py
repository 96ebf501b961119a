"""A data generator and a method of your own, in a sweep beside the built-in ones. From this folder:

torchtam run --config-dir conf -m data=raw_scales data.standardised=false,true \\
    method=sort_and_regress,default replications=5 hydra.sweep.dir=sweep
torchtam report sweep

The method relies on variances that grow along the causal order, so standardising the columns ruins it.
"""

import numpy as np


def linear_model(d, n, standardised, seed):
    """A table, and the weighted adjacency matrix of its true graph."""
    rng = np.random.default_rng(seed)
    weights = rng.uniform(1, 2, (d, d)) * rng.choice([-1, 1], (d, d))
    weights *= np.triu(rng.random((d, d)) < 2 / d, 1)
    order = rng.permutation(d)
    weights = weights[np.ix_(order, order)]
    table = rng.normal(size=(n, d)) @ np.linalg.inv(np.eye(d) - weights)
    return table / table.std(axis=0) if standardised else table, weights


def sort_and_regress(table, threshold):
    """Regress each column on those of lower variance, after Reisach, Seiler and Weichwald (2021)."""
    table = np.asarray(table, float)
    table = table - table.mean(axis=0)
    order = table.var(axis=0).argsort()
    weights = np.zeros((len(order), len(order)))
    for place in range(1, len(order)):
        earlier, column = order[:place], order[place]
        weights[earlier, column] = np.linalg.lstsq(table[:, earlier], table[:, column], rcond=None)[0]
    return abs(weights) > threshold
