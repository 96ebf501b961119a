"""Sweeps that are scored against the true PAG."""

import numpy as np
import pytest
from tables import random_dag

from torchtam import BayesianNetwork
from torchtam.graphs.dag import topological_order
from torchtam.graphs.equivalence import cpdag, member


@pytest.mark.parametrize("methods", ["hidden-causes,fci", "default,pc data.hidden=0"])
def test_every_method_finds_the_pag_of_a_collider_and_its_effect(command, reported, tmp_path, methods):
    coin, either, copy = (
        [0.5, 0.5],
        [[[0.9, 0.1], [0.5, 0.5]], [[0.5, 0.5], [0.1, 0.9]]],
        np.eye(2) * 0.6 + 0.2,
    )
    BayesianNetwork.from_tables([[], [], [0, 1], [2]], [coin, coin, either, copy]).to_bif(tmp_path / "y.bif")
    assert (
        command(f"run -m data=bif data.path=y.bif method={methods} metric=pag_shd hydra.sweep.dir=sweep") == 0
    )
    scores = [
        [float(row[key]) for key in ("pag_shd", "causal_precision", "causal_claims", "edges")]
        for row in reported()
    ]
    assert scores == [[0, 1, 1, 3]] * 2
    assert "Results: pag_shd" in (tmp_path / "sweep" / "report.html").read_text()


def test_jobs_with_hidden_nodes_are_scored_as_pags(command, reported):
    data = "data.graph=er data.edges_per_node=2 data.model=gaussian data.hidden=null,0.2"
    assert command(f"run -m {data} method=default,ges hydra.sweep.dir=sweep") == 0
    scored = sorted((row["data.hidden"], bool(row["shd"]), bool(row["pag_shd"])) for row in reported())
    assert scored == [("", True, False)] * 2 + [("0.2", False, True)] * 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("data.hidden=2", "data.hidden"),
        ("data.hidden=0.1 data.experiments=0.5", "data.hidden"),
        ("data.hidden=0.1 metric=shd", "pag_shd"),
        ("method=tam method.hidden_causes=true", "no hidden causes"),
    ],
)
def test_mistakes_are_refused_before_any_job(command, overrides, message):
    with pytest.raises(SystemExit, match=message):
        command(f"run {overrides}")


@pytest.mark.parametrize("seed", range(10))
def test_a_class_is_read_through_a_member(seed):
    rng = np.random.default_rng(seed)
    found = cpdag(random_dag(8, 0.4, rng))
    assert (cpdag(member(found)) == found).all()
    tangle = (rng.random((8, 8)) < 0.4) & ~np.eye(8, dtype=bool)
    dag = member(tangle)
    assert len(topological_order(dag)) == 8 and ((dag | dag.T) == (tangle | tangle.T)).all()
