import pickle

import numpy as np
import pandas as pd
import pytest
import torch

from torchtam.dynamics import event_tests, learn, learn_events
from torchtam.experiments.dynamics import scores
from torchtam.simulate import processes

CYCLE = [[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 1, 0], [0, 0, 0, 1]]
CYCLE_EDGES = [(0, 1), (1, 2), (2, 0)]
NAMED_EDGES = [("a", "b"), ("b", "c"), ("c", "a")]


def edges(result):
    graph = result.graph.without_loops()
    assert not graph.bidirected
    return graph.directed


@pytest.fixture(scope="module")
def values():
    return processes.autoregression(CYCLE, 2000).values.numpy()


@pytest.fixture
def frame(values):
    return pd.DataFrame(values, columns=list("abcd"))


@pytest.fixture(scope="module")
def events():
    return tuple(part.numpy() for part in processes.hawkes(CYCLE, 3000)[:2])


@pytest.mark.parametrize(
    "simulator", [processes.autoregression, processes.binary_autoregression, processes.ornstein_uhlenbeck]
)
def test_a_cycle_is_found(simulator):
    values, truth = simulator(CYCLE, 4000)
    assert learn(values).graph == truth.maximal()


def test_a_hidden_driver_is_told_from_feedback():
    system = np.eye(5)
    system[0, 1] = system[4, 1] = system[4, 2] = system[3, 2] = 1
    values, truth = processes.autoregression(system, 30_000, hidden=1)
    result = learn(values)
    assert result.graph == truth.maximal()
    assert result.dashed == truth.dashed()
    assert (1, 2, "bidirected", "solid") in [link[:4] for link in result.edge_table]
    assert all(link.p_value < 0.01 for link in result.edge_table)


@pytest.mark.parametrize(("d", "hidden", "least"), [(12, 0, 0.97), (10, 2, 0.85), (5, 2, 0.85)])
def test_random_systems(d, hidden, least):
    found = []
    for seed in range(4):
        system = processes.random_system(d, hidden=hidden, seed=seed)
        values, truth = processes.autoregression(system, 10_000, hidden=hidden, seed=seed)
        found.append(scores(learn(values).graph, truth)["f1"])
    assert np.mean(found) >= least


@pytest.mark.parametrize("seed", range(3))
def test_a_large_system_with_long_cycles(seed):
    values, truth = processes.autoregression(processes.random_system(60, edges_per_node=1.8, seed=seed), 5000)
    assert len(set(learn(values).graph.directed) ^ set(truth.directed)) <= 2


def test_unrelated_series_seldom_get_an_edge():
    rng = np.random.default_rng(0)
    assert sum(bool(learn(rng.normal(size=(300, 8))).edge_table) for _ in range(40)) <= 5


def test_shared_trends_are_not_edges():
    rng = np.random.default_rng(0)
    assert not learn(rng.normal(size=(2000, 3)) + np.linspace(0, 30, 2000)[:, None]).edge_table


def test_a_delayed_effect():
    values = np.random.default_rng(0).normal(size=(3000, 3))
    values[8:, 1] += 0.3 * values[:-8, 0]
    values[20:, 2] += 0.3 * values[:-20, 0]
    assert (0, 1) in edges(learn(values))
    assert edges(learn(values, lags=20, level=0.01)) == [(0, 1), (0, 2)]


@pytest.mark.parametrize(("levels", "d"), [(2, 4), (2, 9), (3, 5)])
def test_a_pure_interaction(levels, d):
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=(3000, d))
    codes[1:, 2] = (codes[:-1, 0] + codes[:-1, 1] + (rng.random(2999) < 0.2)) % levels
    assert edges(learn(codes)) == [(0, 2), (1, 2)]


def test_mixed_kinds_and_unused_columns(frame):
    frame["alarm"] = pd.cut(
        frame.d.shift(fill_value=0) + np.sin(np.arange(2000.0) ** 2), [-9, -1, 1, 9]
    ).astype(str)
    frame["site"] = "north"
    result = learn(frame)
    assert result.graph.nodes == list(frame.columns)
    assert edges(result) == [*NAMED_EDGES, ("d", "alarm")]
    assert "'site'" in result.notes[-1]


def test_units_copies_and_global_modes_change_nothing(values):
    before = values.copy()
    assert edges(learn(values * [1e-9, 1, 1e12, 1] + [0, 1e6, 0, 0])) == CYCLE_EDGES
    assert edges(learn(np.column_stack([values, values[:, 3]]))) == CYCLE_EDGES
    state = torch.get_rng_state()
    with torch.autocast("cpu"), torch.inference_mode():
        result = learn(torch.from_numpy(values))
        assert result.graph.maximal() == result.graph
    assert pickle.loads(pickle.dumps(result)).edge_table == learn(values).edge_table
    assert np.array_equal(values, before) and torch.get_rng_state().equal(state)


def test_recordings_in_every_form(values, frame):
    stack = values.reshape(100, 20, 4)
    wanted = learn(stack).edge_table
    assert [link[:2] for link in wanted] == CYCLE_EDGES
    assert learn(list(stack)).edge_table == wanted
    assert learn(values, recording=np.arange(2000) // 20).edge_table == wanted
    interleaved = frame.assign(t=np.arange(2000) % 20, run=np.arange(2000) // 20).sort_values("t")
    assert edges(learn(interleaved, recording="run")) == NAMED_EDGES
    assert edges(learn(values.reshape(500, 4, 4))) == CYCLE_EDGES


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("time", np.arange(2000) * 0.1),
        ("t", np.arange(2000) + 1_700_000_000),
        ("when", pd.date_range("1850-01-01", periods=2000, freq="MS")),
        ("when", pd.date_range("2020-01-01", periods=2000, freq="D", tz="Europe/Paris")),
        ("Date", pd.date_range("2020-01-01", periods=2000).strftime("%d/%m/%Y")),
        ("Date", pd.date_range("2020-01-01", periods=2000).strftime("%m/%d/%Y")),
    ],
)
def test_a_time_column_orders_the_rows_and_is_no_node(frame, name, times):
    result = learn(frame.assign(**{name: times}).sample(frac=1, random_state=0))
    assert result.graph.nodes == list("abcd")
    assert result.edge_table == learn(frame).edge_table


def test_a_measured_time_stays_a_variable(frame):
    assert "reaction_time" in learn(frame.rename(columns={"d": "reaction_time"})).graph.nodes


def test_gaps_and_missing_cells_are_the_same(frame):
    lost = np.random.default_rng(0).random(2000) < 0.03
    lost[0] = False
    holed = learn(frame.assign(a=frame.a.mask(lost)))
    gapped = learn(frame.set_index(pd.date_range("2020", periods=2000, freq="h"))[~lost])
    assert edges(holed) == edges(gapped) == NAMED_EDGES
    assert holed.settings["steps"] == gapped.settings["steps"] < 1800


@pytest.mark.parametrize(
    ("change", "keywords", "message"),
    [
        (lambda f: f[:30], {}, "Too few time steps"),
        (lambda f: f.assign(time=np.arange(2000) // 2), {}, "'time' repeats a time in row 2"),
        (lambda f: f.assign(time=f.a.abs().cumsum()), {}, "'time' is unevenly spaced"),
        (lambda f: f.assign(time=[*range(1999), np.nan]), {}, "'time' is missing or infinite in row 2000"),
        (lambda f: f.assign(time="soon"), {}, "'soon', which is not a time"),
        (
            lambda f: f[:60].assign(date=[f"01/{m % 12 + 1:02}/{2000 + m // 12}" for m in range(60)]),
            {},
            "month first",
        ),
        (lambda f: f, {"time": "clock"}, "no column 'clock'"),
        (lambda f: f, {"recording": [1, 2]}, "recording has 2 values"),
        (lambda f: f, {"level": 0}, "level"),
        (lambda f: f, {"lags": 0}, "lags"),
        (lambda f: f * 0, {}, "No column varies"),
        (lambda f: f.assign(a=[*"abcdefghijklmnopqrst"] * 100), {}, "'a' has 20 levels"),
        (lambda f: np.tile(f, 200), {}, "limit is 6,000"),
    ],
)
def test_refused_series(frame, change, keywords, message):
    with pytest.raises(ValueError, match=message):
        learn(change(frame), **keywords)


def test_events_in_any_unit_and_order(events):
    times, types = events
    assert edges(learn_events(times, types)) == CYCLE_EDGES
    dates = np.datetime64("2024-01-01") + (times * 3.6e9).astype("m8[us]")
    result = learn_events(dates[::-1], np.array(list("abcd"))[types][::-1])
    assert edges(result) == NAMED_EDGES
    assert 3600 / 4 < result.settings["timescale"] < 3600 * 4


def test_the_timescale_is_found_among_many_types():
    times, types, _ = processes.hawkes(processes.random_system(60), 300)
    assert 1 / 3 < event_tests(times, types).settings["timescale"] < 3


def test_events_in_many_short_recordings(events):
    times, types = events
    assert edges(learn_events(times % 30, types, recording=times // 30)) == CYCLE_EDGES


def test_rounded_times_do_not_invent_edges():
    rng = np.random.default_rng(0)
    assert not learn_events(rng.integers(3000, size=9000), rng.integers(4, size=9000)).edge_table


def test_a_rare_event_type_gets_no_edge(events):
    times, types = events
    rare = types.copy()
    rare[[500, 2500]] = 9
    assert edges(learn_events(times, rare)) == CYCLE_EDGES


@pytest.mark.parametrize(
    ("times", "types", "message"),
    [
        ([], [], "Too few events"),
        (range(20), [0, 1] * 10, "Too few events"),
        (range(100), [0, 1], "types has 2 values"),
        ([1] * 100, [0, 1] * 50, "same time"),
        (range(100), ["a", None] * 50, "type is missing in row 2"),
        (range(1000), range(1000), "limit is 500"),
    ],
)
def test_refused_events(times, types, message):
    with pytest.raises(ValueError, match=message):
        learn_events(times, types)
