"""Values that are missing at random, and nodes without data."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import torchtam

MEDIATED = [("z", "t"), ("z", "y"), ("t", "m"), ("m", "y")]
BLOCKED = [("u", "z"), ("z", "t"), ("t", "y"), ("u", "y")]


def simulate_mediation(missing, cause, row_count=4000):
    """The effect is 1. Column `missing` lacks more values where column `cause` is high."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=row_count)
    t = 1.0 * (rng.random(row_count) < expit(z))
    m = t + rng.normal(size=row_count)
    table = pd.DataFrame({"z": z, "t": t, "m": m, "y": m + z + 0.5 * rng.normal(size=row_count)})
    table[missing] = table[missing].mask(rng.random(row_count) < expit(1.5 * table[cause] - 2))
    return table


def simulate_latent_confounder():
    """The effect is 0.7."""
    u, *noise = np.random.default_rng(0).normal(size=(4, 3000))
    z = u + noise[0]
    t = z + noise[1]
    return pd.DataFrame({"u": u, "z": z, "t": t, "y": 0.7 * t + u + noise[2]})


@pytest.mark.parametrize(("missing", "cause"), [("y", "m"), ("z", "y"), ("t", "y")])
def test_values_missing_at_random_cause_no_bias(missing, cause):
    table = simulate_mediation(missing, cause)
    result = torchtam.effect(table, "t", "y", MEDIATED)
    assert result.interval[0] < 1 < result.interval[1] < result.interval[0] + 0.3
    assert torchtam.effect(table.dropna(), "t", "y", MEDIATED).interval[1] < 0.97


def test_imputation_depends_on_the_seed_and_not_on_the_row_order():
    table = simulate_mediation("z", "y", 400)[["z", "t", "y"]]
    table["z"] = table.z.where(table.index < 40, table.z.fillna(0))
    graph = [("z", "t"), ("z", "y"), ("t", "y")]
    expected = torchtam.effect(table, "t", "y", graph).interval
    assert torchtam.effect(table[::-1], "t", "y", graph).interval == pytest.approx(expected)
    assert torchtam.effect(table, "t", "y", graph, seed=1).interval != pytest.approx(expected)


def test_columns_computed_from_the_outcome_do_not_predict_it():
    table = simulate_mediation("y", "m", 1000)
    derived = table.assign(is_high=table.y > 0, doubled=2 * table.y, responded=table.y.notna())
    expected = torchtam.effect(table, "t", "y", MEDIATED).interval
    assert torchtam.effect(derived, "t", "y", MEDIATED).interval == pytest.approx(expected)


def test_declared_sentinels_are_missing():
    table = simulate_mediation("y", "m", 1000)
    expected = torchtam.effect(table, "t", "y", MEDIATED).interval
    assert torchtam.effect(table.fillna(-7), "t", "y", MEDIATED, missing=[-7]).interval == pytest.approx(
        expected
    )


def test_preprocessing_warns_once_and_is_in_the_notes():
    table = simulate_mediation("y", "m", 1000).fillna(-999)
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = torchtam.effect(table, "t", "y")
    (message,) = (str(each.message) for each in caught if each.category is torchtam.PreprocessingWarning)
    assert message in result.notes


@pytest.mark.parametrize("form", ["empty", "ignored", "not a column"])
def test_an_unobserved_node_is_adjusted_around(form):
    table = simulate_latent_confounder()
    table = {"empty": table.assign(u=np.nan), "ignored": table, "not a column": table.drop(columns="u")}[form]
    keywords = {"ignore": "u"} if form == "ignored" else {}
    result = torchtam.effect(table, "t", "y", BLOCKED, **keywords)
    assert result.adjusted_for == ("z",)
    assert result.interval == pytest.approx((0.7, 0.7), abs=0.12)
    assert "unobserved: 'u'" in str(result)

    unidentified = torchtam.effect(table, "t", "y", [*BLOCKED, ("u", "t")], **keywords)
    assert math.isnan(unidentified.estimate)
    assert "cannot be identified" in str(unidentified)


@pytest.mark.parametrize("node", ["incme", "Income"])
def test_a_misspelled_node_is_refused(node):
    table = simulate_latent_confounder().rename(columns={"z": "income"})
    with pytest.raises(ValueError, match=f"names '{node}', which is not a column; did you mean 'income'"):
        torchtam.effect(table, "t", "y", [("income", "t"), (node, "y"), ("t", "y")])


def test_an_irrelevant_incomplete_column_costs_no_rows_and_no_imputation():
    table = simulate_mediation("y", "m", 1000)
    table["other"] = pd.Series(np.random.default_rng(1).normal(size=300))
    first, second = (
        torchtam.effect(table, "t", "y", temporal_order=list("ztmy"), seed=seed) for seed in (0, 1)
    )
    assert first.interval == second.interval
    assert (first.adjusted_for, first.answers[0].n_rows) == (("z", "other"), 1000)
