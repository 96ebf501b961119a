import numpy as np
import pandas as pd
import pytest

from torchtam.cli import main
from torchtam.dynamics import learn, learn_events
from torchtam.simulate import processes

CHAIN = [[1, 1, 0], [0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize("d", [4, 10, 20])
@pytest.mark.parametrize("seed", range(3))
def test_any_known_edges_are_obeyed(d, seed):
    system = processes.random_system(d, hidden=1, edges_per_node=1.5, seed=seed)
    values, truth = processes.autoregression(system, 3000, hidden=1, seed=seed)
    forbidden = (
        truth.maximal().without_loops().directed[::2] if d < 20 else truth.without_loops().directed[::2]
    )
    pairs = np.random.default_rng(seed).integers(d, size=(3, 2)).tolist()
    required = {(a, b) for a, b in pairs if a != b} - set(forbidden)
    result = learn(values, required_edges=required, forbidden_edges=forbidden)
    assert required <= set(result.graph.directed) - set(result.dashed.directed)
    assert not set(forbidden) & {*result.graph.directed, *result.dashed.directed}


def test_required_edges_may_close_a_cycle_of_events():
    times, types, _ = processes.hawkes(CHAIN, 3000)
    result = learn_events(times, types, required_edges=[(2, 0)])
    assert result.graph.without_loops().directed == [(0, 1), (1, 2), (2, 0)]
    assert result.edge_table[2].p_value > 0.01


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"required_edges": [("a", "z")]}, "'z', which is not one of the processes"),
        ({"required_edges": [("a", "flat")]}, "'flat', which was not used"),
        ({"required_edges": ("a", "b")}, "pairs"),
        ({"forbidden_edges": [("a", "a")]}, "drives itself"),
        ({"required_edges": [("a", "b")], "forbidden_edges": [("a", "b")]}, "also forbidden"),
    ],
)
def test_refusals(keywords, message):
    frame = pd.DataFrame(processes.autoregression(CHAIN, 200).values.numpy(), columns=list("abc"))
    with pytest.raises(ValueError, match=message):
        learn(frame.assign(flat=1), **keywords)


def test_flags_name_numbered_nodes(tmp_path, capsys):
    times, types, _ = processes.hawkes(CHAIN, 3000)
    pd.DataFrame({"time": times, "type": types}).to_csv(tmp_path / "log.csv", index=False)
    np.save(tmp_path / "series.npy", processes.autoregression(CHAIN, 2000).values.numpy())
    for source in ([str(tmp_path / "log.csv"), "--type", "type"], [str(tmp_path / "series.npy")]):
        assert main(["dynamics", *source, "--require", "2", "0", "--forbid", "0", "1"]) == 0
        lines = capsys.readouterr().out.splitlines()
        assert "2 -> 0" in lines and not any(line.startswith("0 -> 1") for line in lines)
