import numpy as np
import pytest
import torch
from scans import ask, ladder, skeleton, source, with_holes
from scipy import stats

import torchtam
from torchtam.counting import moments
from torchtam.data.table import Column, Table
from torchtam.information.choice import source_for


def source_of(values):
    columns = [Column(k, "continuous", "stated", (), int(row.isnan().sum())) for k, row in enumerate(values)]
    table = Table(tuple(columns), torch.empty(0, values.shape[1], dtype=torch.uint8), values)
    return source_for(table, estimator=None, unit_free=True, exact=True)


def residual_entropy(target, *parents):
    design = np.column_stack([np.ones_like(target), *parents])
    return stats.norm(scale=(target - design @ np.linalg.lstsq(design, target)[0]).std()).entropy()


@pytest.mark.parametrize("given", [(), (1,), (4, 0, 2)])
def test_entropies_are_those_of_least_squares(given, monkeypatch):
    monkeypatch.setattr(moments, "CHUNK_CELLS", 700)
    monkeypatch.setattr(moments, "_FEWEST_ROWS", 1)
    random = np.random.default_rng(0)
    columns = random.normal(size=(6, 6)) @ random.normal(size=(6, 500)) + 100
    scan = ask(source(*columns, unit_free=False), 3, given)
    before = residual_entropy(columns[3], *columns[list(given)])
    assert scan.entropy[-1] == pytest.approx(before)
    for candidate in set(range(6)) - {3, *given}:
        after = residual_entropy(columns[3], *columns[[*given, candidate]])
        assert (scan.entropy[candidate], scan.information[candidate]) == pytest.approx(
            (after, before - after), abs=1e-7
        )


def test_equivalent_graphs_score_alike():
    scanned = source(*ladder(np.random.default_rng(1).normal(size=(4, 50)))[0])
    forward = ask(scanned, 2, [1]).score[-1] + ask(scanned, 3, [1, 2]).score[-1]
    assert ask(scanned, 3, [1]).score[-1] + ask(scanned, 2, [1, 3]).score[-1] == pytest.approx(forward)


@pytest.mark.parametrize("seed", range(3))
def test_tam_recovers_the_unfaithful_example(seed):
    w, z, x, y = np.random.default_rng(seed).normal(size=(4, 20_000)) * np.sqrt([[0.5], [1], [0.5], [1]])
    x += w + z / 2
    y += x - z / 2
    adjacency = torchtam.learn(np.column_stack([w, z, x, y]), method="tam").adjacency
    assert adjacency.nonzero().tolist() == [[0, 2], [1, 2], [1, 3], [2, 3]]


def test_the_default_graph_ignores_units():
    random = np.random.default_rng(2)
    data = random.normal(size=(300, 15)) @ (np.eye(15) + (random.random((15, 15)) < 0.2))
    converted = data * np.exp(3 * random.normal(size=15)) + random.normal(size=15)
    assert torch.equal(torchtam.learn(data).cpdag, torchtam.learn(converted).cpdag)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_total_is_the_collider_of_its_parts(dtype):
    a, b, noise, other = np.random.default_rng(3).normal(size=(4, 1000))
    cpdag = torchtam.learn(np.column_stack([a + b, a, b, a + noise, other]).astype(dtype)).cpdag
    assert cpdag.nonzero().tolist() == [[1, 0], [1, 3], [2, 0], [3, 1]]


def test_a_second_copy_adds_nothing():
    a, noise = np.random.default_rng(4).normal(size=(2, 1000))
    scanned = source(a, a, 1.8 * a + 32, a + noise)
    for target in (2, 3):
        assert ask(scanned, target, [0]).evidence[1] < 0
    assert np.isfinite(ask(scanned, 3, [0, 1, 2])).all()


def test_constant_and_empty_columns_of_a_subsample_are_nobodys_parents():
    a, noise = torch.from_numpy(np.random.default_rng(5).normal(size=(2, 200)))
    values = torch.stack([a, a + noise, torch.full_like(a, 0.1), torch.full_like(a, torch.nan)])
    scanned = source_of(values)
    assert (ask(scanned, 0).evidence[1:4] > 0).tolist() == [True, False, False]
    assert all(np.isfinite(ask(scanned, target, [1])).all() for target in (2, 3))


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("shape", [(6, 25), (60, 30), (30, 1000)])
def test_independent_columns_have_no_edges(shape, holes):
    random = np.random.default_rng(6)
    assert skeleton(*with_holes(random.normal(size=shape), holes, random)) == set()


@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_family_with_holes_is_least_squares_on_its_complete_rows(share):
    random = np.random.default_rng(7)
    columns = with_holes(random.normal(size=(5, 5)) @ random.normal(size=(5, 900)) + 3, share, random)
    scan = ask(source(*columns, unit_free=False, exact=True), 3, [0])
    for candidate in (1, 2, 4):
        family = columns[[3, 0, candidate]]
        family = family[:, ~np.isnan(family).any(0)]
        before, after = residual_entropy(*family[:2]), residual_entropy(*family)
        assert (scan.entropy[candidate], scan.information[candidate]) == pytest.approx(
            (after, before - after), abs=1e-6
        )


def test_holes_in_nearly_every_row_neither_lose_nor_invent_parents():
    random = np.random.default_rng(8)
    scanned = source(*with_holes(ladder(random.normal(size=(16, 3000)))[0], 0.2, random))
    for node in range(3, 16):
        assert ask(scanned, node, [node - 1]).evidence[node - 2] > 0
        assert ask(scanned, node, [node - 2]).evidence[node - 1] > 0
        assert ask(scanned, node, [node - 1, node - 2]).evidence[: node - 2].max() < 0


def test_holes_that_follow_another_column_invent_no_edge():
    a, b, c = np.random.default_rng(9).normal(size=(3, 3000)).cumsum(0)
    assert skeleton(a, np.where(a > 0.3, np.nan, b), c) == {(0, 1), (1, 2)}


def test_too_wide_a_table_is_refused():
    with pytest.raises(ValueError, match="at most 10,000"):
        source_of(torch.zeros((10_001, 3)))
