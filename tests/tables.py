"""Seeded tables with known graphs, made without the package's own simulators."""

import numpy as np


def random_dag(d, density, rng):
    order = rng.permutation(d)
    return np.triu(rng.random((d, d)) < density, 1)[np.ix_(order, order)]


def sample(dag, n, rng, mechanism):
    data, done = np.zeros((n, len(dag)), np.int64), np.zeros(len(dag), bool)
    while not done.all():
        for node in np.flatnonzero(~done & ~dag[~done].any(0)):
            data[:, node], done[node] = mechanism(data[:, dag[:, node]], rng), True
    return data


def additive(parents, rng):
    return parents.sum(1) + (rng.random(len(parents)) < 0.2)


def random_table(parents, rng):
    cell = (
        np.unique(parents, axis=0, return_inverse=True)[1].ravel()
        if parents.size
        else np.zeros(len(parents), int)
    )
    cumulative = rng.dirichlet([0.6] * 3, cell.max() + 1).cumsum(1)
    return (rng.random((len(parents), 1)) > cumulative[cell, :-1]).sum(1)


def network(seed, d=10, n=3000, mechanism=random_table, edges_per_node=1.2):
    rng = np.random.default_rng(seed)
    dag = random_dag(d, 2 * edges_per_node / (d - 1), rng)
    return sample(dag, n, rng, mechanism), dag


def edges_of(dag):
    return set(map(tuple, np.argwhere(dag).tolist()))
