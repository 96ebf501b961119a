"""Clusters and dates: detection, design effects, and their use in `learn` and `check`."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import torchtam
from torchtam.preprocessing import encode_table
from torchtam.preprocessing.design_effects import compute_design_effects

NAMES = [f"x{index}" for index in range(6)]


def simulate_panel(seed, subject_count=250, visit_count=12, slope=0.5):
    """Only x0 and x1 are related. The intraclass correlation is 0.8."""
    generator, subject = np.random.default_rng(seed), np.repeat(np.arange(subject_count), visit_count)
    values = generator.normal(size=(subject_count, 6))[subject] + generator.normal(0, 0.5, (len(subject), 6))
    values[:, 1] += slope * values[:, 0]
    return pd.DataFrame(values, columns=NAMES).assign(who=subject + 1)


def simulate_series(seed, autocorrelation=0.9, row_count=1000, slope=0.8):
    values = np.random.default_rng(seed).normal(size=(row_count, 6))
    values[:, 1] += slope * values[:, 0]
    for row in range(1, row_count):
        values[row] += autocorrelation * values[row - 1]
    return pd.DataFrame(values, columns=NAMES).assign(day=pd.date_range("1990-01-01", periods=row_count))


def list_adjacencies(structure):
    return sorted(sorted(edge) for edge in structure.edges if {*edge} <= {*NAMES})


TABLES = {
    "panel": simulate_panel,
    "few subjects": lambda seed: simulate_panel(seed, 30, 30),
    "binary panel": lambda seed: simulate_panel(seed, slope=1).apply(
        lambda x: x if x.name == "who" else x > 0
    ),
    "series": simulate_series,
    "text dates": lambda seed: (table := simulate_series(seed)).assign(day=table.day.dt.strftime("%d/%m/%Y")),
}


@pytest.mark.parametrize("kind", TABLES)
def test_only_the_real_edge_is_learned_in_any_row_order(kind):
    table = TABLES[kind](0)
    result = torchtam.learn(table)
    assert list_adjacencies(result) == [["x0", "x1"]]
    assert torchtam.learn(table.sample(frac=1, random_state=0)).edges == result.edges
    assert any("grouped by" in note for note in result.notes)


@pytest.mark.parametrize("kind", TABLES)
def test_check_accepts_the_true_graph_and_finds_a_deleted_edge(kind):
    table, graph = TABLES[kind](1), nx.empty_graph(NAMES, nx.DiGraph)
    assert [{*violation[:2]} for violation in torchtam.check(graph, table)] == [{"x0", "x1"}]
    graph.add_edge("x0", "x1")
    assert torchtam.check(graph, table) == []
    assert torchtam.check(graph, table, clusters=False)


def test_clusters_takes_a_name_or_a_vector_or_false():
    table = simulate_panel(2)
    named = torchtam.learn(table, clusters="who")
    assert (named.columns[-1].kind, named.columns[-1].reason) == ("ignored", "clusters")
    from_vector = torchtam.learn(table[NAMES], clusters=table.who.to_numpy())
    assert named.edges == from_vector.edges and list_adjacencies(named) == [["x0", "x1"]]
    assert (named.settings["clusters"], from_vector.settings["clusters"]) == ("who", True)
    assert len(list_adjacencies(torchtam.learn(table, clusters=False))) > 4
    assert torchtam.check(named, table) == []
    with pytest.raises(ValueError, match="clusters names 'nobody'"):
        torchtam.learn(table, clusters="nobody")


def test_design_effects_equal_the_formulas_of_moulton_and_bartlett():
    pairs = np.triu_indices(6, 1)
    of_panel = compute_design_effects(encode_table(simulate_panel(3, 2000, slope=0))).of_pairs
    np.testing.assert_allclose(of_panel[pairs], 1 + 11 * 0.8**2, rtol=0.08)
    of_series = compute_design_effects(encode_table(simulate_series(3, 0.8, 20_000, slope=0))).of_pairs
    np.testing.assert_allclose(of_series[pairs], (1 + 0.8**2) / (1 - 0.8**2), rtol=0.1)
    assert compute_design_effects(encode_table(simulate_series(3, 0))) is None


def test_a_site_number_groups_the_rows_and_an_age_does_not():
    generator = np.random.default_rng(4)
    age, site = generator.integers(18, 90, 3000), generator.integers(1, 41, 3000)
    outcome = np.sin(age / 10) + generator.normal(size=41)[site] + generator.normal(size=3000)
    table = encode_table({"age": age, "retired": age > 65, "place": site, "outcome": outcome})
    assert [grouping.name for grouping in table.study.groupings] == ["place"]
    assert [column.kind for column in table.columns[::2]] == ["continuous", "categorical"]
    assert table.columns[2].levels == tuple(range(1, 41))
    assert table.codes[1].tolist() == (site - 1).tolist()


def test_merged_statistics_of_a_region_are_not_joined():
    generator = np.random.default_rng(5)
    regions = generator.normal(50, 10, (50, 6)).round(2)[generator.integers(50, size=4000)]
    result = torchtam.learn(pd.DataFrame(regions, columns=NAMES).assign(answer=generator.random(4000) < 0.5))
    assert (result.n_rows, result.edges) == (4000, [])


def test_latent_search_blankets_and_bootstrap_allow_for_clusters():
    table = simulate_panel(6)
    assert list_adjacencies(torchtam.learn(table, hidden_causes=True)) == [["x0", "x1"]]
    assert torchtam.markov_blanket(table, "x0") == ["x1"]
    consensus = torchtam.learn(table, bootstrap=4).bootstrap.consensus
    assert sorted(consensus.nonzero().flatten().tolist()) == [0, 1]


def test_the_age_of_a_subject_stays_continuous_in_a_panel():
    table = simulate_panel(7)
    table["age"] = np.random.default_rng(7).integers(20, 60, 251)[table.who]
    encoded = encode_table(table)
    assert [grouping.name for grouping in encoded.study.groupings] == ["who"]
    assert encoded.columns[-1].kind == "continuous"
