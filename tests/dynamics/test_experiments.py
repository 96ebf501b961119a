import pytest

from torchtam.cli import main
from torchtam.dynamics import DMG
from torchtam.experiments.dynamics import scores
from torchtam.experiments.records import read_records


def results(folder, *overrides):
    assert main(["run", *overrides, f"hydra.run.dir={folder}"]) == 0
    (record,) = read_records(folder)
    return [replication["results"] for replication in record.replications]


def test_the_oracle_study(tmp_path):
    for row in results(tmp_path, "experiment=dmg_oracle", "replications=5"):
        removed = row["separation_removed"] + row["pruning_removed"] + row["potential_removed"]
        assert row["exact"] == 1 and removed >= 40 - 15
    assert main(["report", str(tmp_path)]) == 0


@pytest.mark.parametrize("data", ["autoregression", "ornstein_uhlenbeck", "hawkes"])
def test_each_simulator_in_a_job(tmp_path, data):
    (row,) = results(tmp_path, f"data={data}", "data.d=3", "data.hidden=0", "method=dynamics")
    assert row["f1"] >= 0.8


def test_scores_are_against_the_maximal_graph_without_loops():
    truth = DMG("ab", [("a", "a"), ("b", "b")], [("a", "b")])
    found = scores(DMG("ab", [("a", "b")]), truth)
    assert found == {"f1": pytest.approx(2 / 3), "bidirected_f1": 0, "exact": 0, "edges": 1}
