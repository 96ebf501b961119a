"""`learn(hidden_causes=True)`, against graphs whose PAGs are known."""

import time

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from brute_ancestral import some_mag, sparse_seeds, statements, true_pag, with_hidden

import torchtam
from torchtam import metrics, simulate
from torchtam.graphs.ancestral import maximal_ancestral
from torchtam.graphs.dag import ancestors
from torchtam.graphs.pag import ARROWHEAD, TAIL, pag_of

CONFOUNDED_PAIR = {("a", "b", "may_cause"), ("b", "c", "confounded"), ("d", "c", "may_cause")}


def learn(data, **options):
    return torchtam.learn(data, hidden_causes=True, **options)


def said(found):
    """With the ends of a symmetric edge in the order of their names."""
    return {
        (*(e[:2] if e.relation in ("causes", "may_cause") else sorted(e[:2])), e.relation)
        for e in found.edge_table
    }


def confounded_pair(n=5000, curve=lambda x: x, seed=0):
    """a -> b <- hidden -> c <- d"""
    a, d, hidden, *noise = np.random.default_rng(seed).normal(size=(5, n))
    b, c = curve(a) + curve(hidden) + noise[0], curve(d) + 1.5 * curve(hidden) + noise[1]
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d})


def with_holes(table):
    return table.mask(np.random.default_rng(1).random(table.shape) < 0.08)


def exact_rows(dag, n_shown, seed, n=100_000):
    """Rows whose covariances are exactly those of a linear model in which no paths nearly cancel."""
    random = np.random.default_rng(seed)
    while True:
        weights = dag * random.uniform(0.5, 1.5, dag.shape) * random.choice([-1, 1], dag.shape)
        effects = np.linalg.inv(np.eye(len(dag)) - weights)[:, :n_shown]
        covariances = effects.T @ effects
        if not any(1e-9 < partial_correlation(covariances, *asked) < 0.02 for asked in statements(n_shown)):
            white = np.linalg.qr((rows := random.normal(size=(n, n_shown))) - rows.mean(0))[0]
            return white @ np.linalg.cholesky(covariances).T


def partial_correlation(covariances, a, b, given):
    precision = np.linalg.inv(covariances[np.ix_(*[[a, b, *given]] * 2)])
    return abs(precision[0, 1]) / np.sqrt(precision[0, 0] * precision[1, 1])


def simulation(model, seed, d=14, n=3000):
    dag = simulate.random_dag("er", d, edges_per_node=2, seed=seed)
    return simulate.hide(simulate.sample(dag, model, n, seed=seed), share=0.2, seed=seed)


@pytest.mark.parametrize("seed", sparse_seeds(12))
def test_an_exact_distribution_gives_the_true_pag(seed):
    assert (learn(exact_rows(with_hidden(seed), 5, seed)).pag.numpy() == true_pag(seed)).all()


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (confounded_pair(), {}),
        (confounded_pair(curve=np.square), {}),
        (confounded_pair(1500), {"estimator": "knn"}),
        (confounded_pair(), {"estimator": "gaussian"}),
        (with_holes(confounded_pair()), {}),
        (confounded_pair() > 0, {}),
        (with_holes((confounded_pair() > 0) * 1.0), {}),
        (confounded_pair().round().clip(-2, 2), {"ordinal": list("abcd")}),
        (confounded_pair().assign(b=lambda table: pd.qcut(table.b, 3, list("xyz")).astype(str)), {}),
        (confounded_pair(), {"weights": np.linspace(0.5, 2, 5000)}),
        (confounded_pair() > 0, {"weights": np.linspace(0.5, 2, 5000)}),
    ],
)
def test_every_kind_of_table_shows_a_confounded_pair(table, options):
    assert said(learn(table, **options)) == CONFOUNDED_PAIR


@pytest.mark.parametrize("is_categorical", [False, True])
def test_one_cause_of_many_joins_them_all_and_none_is_said_to_cause_another(is_categorical):
    random = np.random.default_rng(0)
    data = (
        (random.random((3000, 1)) < 0.5) * np.linspace(1, 2.5, 7)
        if is_categorical
        else random.normal(size=(3000, 1))
    )
    data = data + random.normal(size=(3000, 7))
    found = learn(data > 0.8 if is_categorical else data)
    assert said(found) == {(a, b, "undecided") for b in range(7) for a in range(b)}


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_node_with_a_parent_and_three_children_that_have_their_own(seed):
    dag = np.zeros((8, 8), bool)
    dag[[0, 1, 2, 6, 7, 7, 7], [3, 4, 5, 7, 3, 4, 5]] = True
    data = simulate.sample(dag, "gaussian", 5000, seed=seed).data[:, :7]
    assert metrics.pag_shd(learn(data), simulate.true_pag(dag, [7])) == 0


@pytest.mark.parametrize("model", ["table", "gaussian", "curved"])
def test_with_nothing_hidden_it_claims_no_hidden_cause(model):
    data = simulate.sample(simulate.random_dag("er", 15, seed=1), model, 3000, seed=1).data
    found = learn(data)
    assert found.edges and "confounded" not in {edge.relation for edge in found.edge_table}


@pytest.mark.parametrize("model", ["table", "gaussian", "curved"])
@pytest.mark.parametrize("seed", range(2))
def test_the_result_is_a_valid_pag_whatever_the_order_of_rows_and_columns(model, seed):
    data, random = simulation(model, seed).data.numpy(), np.random.default_rng(seed)
    found, columns = learn(data), random.permutation(data.shape[1])
    pag = found.pag.numpy()
    mag = some_mag(pag)
    assert np.array_equal(maximal_ancestral(mag), mag) and (pag_of(mag) == pag).all()
    shuffled = learn(pd.DataFrame(random.permutation(data))[columns])
    assert set(shuffled.edge_table) == set(found.edge_table)


@pytest.mark.parametrize("model", ["table", "gaussian"])
@pytest.mark.parametrize("seed", range(4))
def test_it_obeys_prior_knowledge_that_the_data_contradict(model, seed, tmp_path):
    data, random = simulation(model, seed).data, np.random.default_rng(seed)
    order = random.permutation(data.shape[1]).tolist()
    tiers, required = (
        [order[:3], order[3:7]],
        [(order[0], order[4]), (order[4], order[-1]), (order[-1], order[-2])],
    )
    forbidden = [pair for pair in torchtam.learn(data).edges[::3] if pair not in required]
    found = learn(
        data,
        temporal_order=tiers,
        required_edges=required,
        forbidden_edges=forbidden,
        max_parents=3,
        ignore=[order[-1]] * (seed % 2),
    )
    pag = found.pag.numpy()
    causes = pag.T == TAIL
    assert all(causes[pair] and pag[pair] == ARROWHEAD for pair in required)
    assert all(pag[b, a] in (0, ARROWHEAD) for a, b in forbidden)
    assert set(pag[np.ix_(*tiers)].flat) <= {0, ARROWHEAD}
    assert not ancestors(causes)[np.ix_(*tiers[::-1])].any() and causes.sum(0).max() <= 3
    assert {(e.direction, e.confidence) for e in found.edge_table if e[:2] in required} == {("prior", 1)}
    found.save(tmp_path / "pag.json")
    assert torchtam.load(tmp_path / "pag.json").edge_table == found.edge_table


def test_columns_that_may_not_cause_each_other_are_confounded():
    found = learn(confounded_pair()[["b", "c"]], forbidden_edges=[("b", "c"), ("c", "b")])
    assert said(found) == {("b", "c", "confounded")} and found.edge_table[0].direction == "prior"


def test_an_edge_has_the_strength_and_sign_of_its_dependence():
    table = confounded_pair(20_000).assign(c=lambda table: -table.c)
    edges = {frozenset(edge[:2]): edge for edge in learn(table).edge_table}
    assert [edges[frozenset(pair)].sign for pair in ("ab", "bc", "cd")] == [1, -1, -1]
    assert edges[frozenset("ab")].strength == pytest.approx(np.log(3 / 2) / 2, abs=0.01)
    assert all(0.5 < edge.confidence < 1 for edge in edges.values())


def test_a_bootstrap_counts_a_bidirected_edge_half_each_way():
    bootstrap = learn(confounded_pair(), bootstrap=4).bootstrap
    assert bootstrap.direction_frequency[[0, 1, 2, 3], [1, 2, 1, 2]].tolist() == [1, 0.5, 0.5, 1]
    assert (bootstrap.consensus.numpy() == nx.to_numpy_array(nx.path_graph(4))).all()


def test_a_time_limit_ends_the_search_with_a_pag():
    data = simulation("gaussian", 0).data
    learn(data)
    start = time.perf_counter()
    found = learn(data, effort=1e4, time_limit=1)
    assert found.cut_short and found.edges and time.perf_counter() - start < 30
    assert (pag_of(some_mag(found.pag.numpy())) == found.pag.numpy()).all()


@pytest.mark.parametrize("time_limit", [0, None])
@pytest.mark.parametrize(
    "table",
    [
        {"a": [1.0] * 50, "b": np.arange(50) % 2},
        dict(enumerate(np.random.default_rng(0).normal(size=(3, 50)))),
        dict(enumerate(np.random.default_rng(0).integers(2, size=(3, 4)))),
    ],
)
def test_a_table_with_nothing_to_find_gives_an_empty_pag(table, time_limit):
    found = learn(table, time_limit=time_limit)
    assert not found.pag.any() and "The graph is empty" in found.notes[-1]


def test_copies_and_sums_hide_no_cause():
    table = confounded_pair()[["a", "d"]].assign(total=lambda t: t.a + t.d, again=lambda t: 2 * t.a)
    found = learn(table)
    assert len(found.edges) == 3 and "confounded" not in {edge.relation for edge in found.edge_table}


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"method": "tam"}, "leave the method out"),
        ({"kappa": 0.01}, "leave kappa out"),
        ({"intervened": np.eye(100, 4, dtype=bool)}, "only observed"),
    ],
)
def test_what_it_cannot_do_is_refused(options, advice):
    with pytest.raises(ValueError, match=advice):
        learn(confounded_pair(100), **options)
