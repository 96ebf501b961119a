"""Experiments and sampling weights."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import torchtam
from torchtam import BayesianNetwork, simulate
from torchtam.data.encoding import encode
from torchtam.graphs.dag import is_acyclic, parent_sets
from torchtam.graphs.equivalence import cpdag
from torchtam.information.choice import source_for
from torchtam.preprocessing.transform import find, parts_of

KINDS = ["binary", "levels", "linear", "curved", "ordinal", "mixed"]


def respond(kind, column, cause, random):
    noise = random.normal(size=len(cause))
    if kind == "binary" or (kind == "mixed" and column == "b"):
        return 1.0 * (2 * cause - 1 + noise > 0)
    if kind == "levels":
        return np.where(noise > 0.3, random.integers(3, size=len(cause)), (cause + 1) % 3)
    if kind == "ordinal":
        return np.round(0.8 * cause + noise).clip(-2, 2)
    return (2 * np.sin(1.5 * cause) if kind == "curved" else cause) + noise


def chain(kind, seed=0, n=3000, holes=0.0):
    """a -> b -> c, with b set in a third of the rows."""
    random = np.random.default_rng(seed)
    start = random.integers(2, size=n) if kind in ("binary", "levels") else random.normal(size=n)
    a = respond(kind, "a", start, random)
    b, is_set = respond(kind, "b", a, random), np.arange(n) % 3 == 0
    b[is_set] = random.permutation(b)[is_set]
    frame = pd.DataFrame({"a": a, "b": b, "c": respond(kind, "c", b, random)})
    return frame.mask(random.random(frame.shape) < holes).assign(target=np.where(is_set, "b", None))


def options_for(kind):
    return {"ordinal": ["a", "b", "c"]} if kind == "ordinal" else {}


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("kind", KINDS)
def test_an_experiment_directs_a_chain(kind, holes):
    found = torchtam.learn(chain(kind, holes=holes), intervened="target", **options_for(kind))
    assert [(*edge[:2], edge.direction) for edge in found.edge_table] == [
        ("a", "b", "data"),
        ("b", "c", "data"),
    ]
    assert torch.equal(found.cpdag, found.adjacency) and found.columns[3].kind == "ignored"


@pytest.mark.parametrize(
    "options",
    [{"method": "tam"}, {"method": "min-entropy"}, {"boundary": "backward"}, {"estimator": "knn"}, {}],
)
def test_columns_that_were_set_together_are_not_joined(options):
    random = np.random.default_rng(0)
    data, is_set = random.normal(size=(2000, 3)), np.arange(2000) < 1000
    data[is_set, :2] = 3 + random.normal(size=(1000, 1))
    data = data if "estimator" in options else 1 * (data > 1)
    assert torchtam.learn(data, **options).edges
    assert not torchtam.learn(data, intervened=is_set[:, None] & [True, True, False], **options).edges


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("kind", ["levels", "linear", "mixed"])
def test_a_target_is_measured_as_on_its_own_rows_alone(kind, holes):
    frame = chain(kind, holes=holes)

    def information(table, target):
        variable = {table.names[position]: index for index, position in enumerate(table.variables)}
        source = source_for(table, estimator=None, unit_free=False, exact=True)
        queries = (
            np.int32([variable[target]]),
            np.int32([[variable["a"]]]),
            np.int32([[variable["bc".replace(target, "")]]]),
        )
        return source.scan(*queries).information[0, 0]

    table = encode(frame, intervened="target")
    assert information(table, "b") == pytest.approx(
        information(encode(frame[frame.target.isna()]), "b"), abs=1e-3
    )
    assert information(table, "c") == pytest.approx(
        information(encode(frame, ignore="target"), "c"), abs=1e-6
    )


def test_every_way_to_say_what_was_set_agrees(tmp_path):
    frame = chain("linear")
    plain, is_set = frame[["a", "b", "c"]], frame.target.notna().to_numpy()
    mask, expected = (
        is_set[:, None] & [False, True, False],
        torchtam.learn(frame, intervened="target").edge_table,
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert torchtam.learn(tmp_path / "rows.csv", intervened="target").edges == [edge[:2] for edge in expected]
    for way in (
        mask,
        torch.tensor(mask),
        mask.tolist(),
        1 * mask,
        frame.target,
        list(frame.target.fillna("")),
        {"b": is_set},
    ):
        found = torchtam.learn(plain, intervened=way)
        assert [edge[:2] for edge in found.edge_table] == [edge[:2] for edge in expected]
        assert found.settings["intervened"] is True and [c.experiment for c in found.columns] == [0, 1, 0]
    numbered = np.column_stack([plain, np.where(is_set, 1, np.nan)])
    assert torchtam.learn(numbered, intervened=3).edges == [(0, 1), (1, 2)]
    several = encode(frame.replace({"target": {"b": "c; b"}}), intervened="target")
    assert [column.experiment for column in several.columns] == [0, 1, 1, 0]


def test_a_column_that_is_always_set_has_effects_and_no_causes():
    frame = chain("linear").assign(target="b")
    found = torchtam.learn(frame, intervened="target")
    assert not [edge for edge in found.edges if edge[1] == "b"] and ("b", "c") in found.edges
    assert any("'b' was always set" in note for note in found.notes)
    assert BayesianNetwork.fit(found, frame).log_prob(frame).isfinite().all()
    with pytest.raises(ValueError, match="other than rows in which it was set"):
        BayesianNetwork.fit(torchtam.learn(chain("linear"), intervened="target"), frame)


@pytest.mark.parametrize("dose", [lambda n, random: 1.0, lambda n, random: random.uniform(1, 2, n)])
def test_a_column_that_varies_only_when_set(dose):
    random, is_set = np.random.default_rng(0), np.arange(2000) % 2 == 0
    drug = is_set * dose(2000, random)
    data = {"drug": drug, "pulse": drug + random.normal(size=2000), "age": random.normal(size=2000)}
    found = torchtam.learn(data, intervened={"drug": is_set})
    assert [(*edge[:2], edge.direction) for edge in found.edge_table] == [("drug", "pulse", "data")]


def test_a_setting_is_not_taken_for_a_missing_code():
    frame = chain("linear")
    frame.loc[frame.target == "b", "b"] = -99
    assert torchtam.learn(frame, intervened="target").columns[1].missing_codes == ()


@pytest.mark.parametrize("seed", range(20))
def test_the_class_under_experiments_against_brute_force(seed):
    random = np.random.default_rng(seed)
    dag, targets = np.triu(random.random((5, 5)) < 0.5, 1), random.random((2, 5)) < 0.3

    def classes(graph):
        return [cpdag(graph & ~was_set).tobytes() for was_set in (np.zeros(5, bool), *targets)]

    union, edges = np.zeros_like(dag), np.argwhere(dag)
    for turned in itertools.product([False, True], repeat=len(edges)):
        other = np.zeros_like(dag)
        other[*np.where(np.array(turned, bool)[:, None], edges[:, ::-1], edges).T] = True
        union |= other & (is_acyclic(parent_sets(other)) and classes(other) == classes(dag))
    assert np.array_equal(cpdag(dag, ([1, 2] @ targets).tolist()), union)


@pytest.mark.parametrize("model", ["add", "mod", "table", "gaussian", "curved"])
def test_simulated_experiments_cut_a_column_from_its_parents(model):
    mask = torch.arange(8000)[:, None].expand(-1, 2) * torch.tensor([0, 1]) >= 4000
    data = simulate.sample([[0, 1], [0, 0]], model, 8000, intervened=mask, seed=1).data
    assert torchtam.learn(data[:4000]).edges and not torchtam.learn(data[4000:]).edges


def biased_sample(kind, n=8000, seed=0):
    """Of independent columns, in which rows where the first two agree are four times as likely."""
    random = np.random.default_rng(seed)
    data = random.normal(size=(n, 3))
    weights = np.where((data[:, 0] > 0) == (data[:, 1] > 0), 1.0, 4.0)
    if kind == "ordinal":
        data = np.digitize(data, [-1, 0, 1])
    data[:, : {"binary": 3, "mixed": 1}.get(kind, 0)] = data[:, : {"binary": 3, "mixed": 1}.get(kind, 0)] > 0
    is_drawn = random.random(n) < 1 / weights
    return data[is_drawn], weights[is_drawn]


@pytest.mark.parametrize(
    "kind, options",
    [
        ("binary", {}),
        ("binary", {"method": "tam"}),
        ("binary", {"estimator": "wu-yang"}),
        ("ordinal", {"ordinal": [0, 1, 2]}),
        ("mixed", {}),
        ("measured", {}),
        ("measured", {"method": "min-entropy"}),
        ("measured", {"estimator": "knn"}),
    ],
)
@pytest.mark.parametrize("holes", [0, 0.05])
def test_weights_undo_a_biased_sample(kind, options, holes):
    data, weights = biased_sample(kind)
    data = np.where(np.random.default_rng(1).random(data.shape) < holes, np.nan, data)
    assert torchtam.learn(data, **options).edges
    assert not torchtam.learn(data, weights=weights, **options).edges


@pytest.mark.parametrize("n_levels", [2, 6, 20, None])
@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_unequal_weights_invent_no_edge(n_levels, spread):
    for seed, n in enumerate((500, 3000)):
        random = np.random.default_rng(seed)
        data = random.integers(n_levels, size=(n, 8)) if n_levels else random.normal(size=(n, 8))
        assert not torchtam.learn(data, weights=random.lognormal(0, spread, n)).edges


@pytest.mark.parametrize("kind", KINDS)
def test_scale_order_and_weightless_rows_change_nothing(kind):
    frame, random = chain(kind), np.random.default_rng(0)
    frame["w"] = random.integers(1, 6, len(frame))

    def edges(rows):
        return torchtam.learn(rows, intervened="target", weights="w", **options_for(kind)).edge_table

    expected, junk = edges(frame), frame.head(500).assign(c=7.0, w=0)
    assert [edge[:2] for edge in expected] == [("a", "b"), ("b", "c")]
    for other in (
        frame.assign(w=frame.w * 1e-7),
        frame.sample(frac=1, random_state=0),
        pd.concat([junk, frame]),
    ):
        assert edges(other) == expected
    assert (
        edges(frame.assign(w=2.5))
        == torchtam.learn(frame, intervened="target", ignore="w", **options_for(kind)).edge_table
    )


@pytest.mark.parametrize("is_binary", [True, False])
def test_evidence_follows_the_effective_sample_size(is_binary):
    random = np.random.default_rng(0)
    data = random.normal(size=(20_000, 2)) @ [[1, 0.08], [0, 1]]
    data, weights = data > 0 if is_binary else data, np.where(np.arange(20_000) < 200, 1e4, 1)
    found = torchtam.learn(data, weights=weights)
    assert torchtam.learn(data).edges and not found.edges and "count as 201" in found.notes[0]


def test_the_bootstrap_keeps_both():
    data, weights = biased_sample("binary")
    assert not torchtam.learn(data, weights=weights, bootstrap=4).bootstrap.consensus.any()
    frequency = torchtam.learn(
        chain("linear"), intervened="target", bootstrap=4
    ).bootstrap.direction_frequency
    assert frequency[0, 1] == frequency[1, 2] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_is_fitted_as_on_own_rows_repeated_by_weight(kind):
    frame = chain(kind)
    frame["w"] = np.where(frame.a * frame.c > 0, 3, 1)
    linear = {"estimator": "gaussian"} if kind in ("linear", "curved", "mixed") else options_for(kind)
    graph = torchtam.learn(
        frame,
        intervened="target",
        weights="w",
        required_edges=[("a", "b"), ("b", "c")],
        max_parents=1,
        **linear,
    )
    network, repeated = (
        BayesianNetwork.fit(graph, frame, prior=0),
        frame.loc[frame.index.repeat(frame.w), ["a", "b", "c"]],
    )
    own = frame.loc[frame.index.repeat(frame.w)].target.isna().to_numpy()

    def densities(network, node):
        cells = network._read_rows(find(parts_of(frame, network.columns), network.columns)).cells
        return network.families[node].log_prob(cells[node], cells).detach()

    exact = kind in ("binary", "levels", "linear", "curved")
    for node, rows in ((0, repeated), (1, repeated[own]), (2, repeated)):
        difference = densities(network, node) - densities(
            BayesianNetwork.fit(graph, rows, prior=0, clusters=False), node
        )
        assert difference.abs().mean() < (1e-5 if exact else 0.05)
    given = BayesianNetwork.fit(
        graph, frame[["a", "b", "c"]], prior=0, intervened=frame.target, weights=frame.w / 9
    )
    torch.testing.assert_close(given.log_prob(frame), network.log_prob(frame))


def test_experiments_are_saved(tmp_path):
    found = torchtam.learn(chain("binary"), intervened="target", weights=np.arange(3000) % 3 + 1)
    found.save(tmp_path / "found.json")
    loaded = torchtam.load(tmp_path / "found.json")
    assert torch.equal(loaded.cpdag, found.adjacency) and loaded.settings["weights"] is True


@pytest.mark.parametrize(
    "options, message",
    [
        ({"weights": [-1.0] + [1.0] * 59}, "negative in 1 of 60 rows, first in row 1"),
        ({"weights": [1.0] * 59 + [None]}, "missing in 1 of 60 rows, first in row 60"),
        ({"weights": [np.inf] * 60}, "infinite"),
        ({"weights": np.zeros(60)}, "zero in every row"),
        ({"weights": np.ones(59)}, r"each of 60 rows, not \[59\]"),
        ({"weights": np.ones((60, 2))}, r"each of 60 rows, not \[60, 2\]"),
        ({"weights": 2.0}, "cannot read weights"),
        ({"weights": "w"}, "weights names 'w', which is not a column"),
        ({"weights": "target"}, "weights must be numbers"),
        ({"intervened": "set"}, "intervened names 'set', which is not a column"),
        ({"intervened": ["control"] * 60}, "intervened names 'control', which is not a column; leave"),
        ({"intervened": {"z": np.ones(60, bool)}}, "intervened names 'z'"),
        ({"intervened": np.zeros((60, 3), bool)}, r"shape, \[60, 4\], not \[60, 3\]"),
        ({"intervened": np.zeros((4, 60), bool)}, r"shape, \[60, 4\], not \[4, 60\]"),
        ({"intervened": np.zeros(60, bool)}, "must name a column in each row"),
        ({"intervened": np.full((60, 4), 0.5)}, "only True and False"),
    ],
)
def test_bad_input_gets_one_line(options, message):
    with pytest.raises(ValueError, match=message) as caught:
        torchtam.learn(chain("linear", n=60), **options)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize("is_binary", [False, True])
def test_a_batch_effect_makes_no_edge(is_binary, holes):
    random, is_set = np.random.default_rng(1), np.arange(6000) % 2 == 0
    a, b, c, d = random.normal(size=(4, 6000))
    frame = pd.DataFrame({"a": a, "b": a + b, "c": c + 1.5 * is_set - 0.7, "d": d + 1.5 * is_set - 0.7})
    frame = (1 * (frame > 0) if is_binary else frame).mask(random.random(frame.shape) < holes)
    found = torchtam.learn(frame, intervened={"a": is_set})
    assert len(torchtam.learn(frame).edges) == 2 and found.edges == [("a", "b")]
    assert "batch effect" in found.notes[0]


def test_doses_that_the_conditions_fix_keep_their_effects():
    random, arm = np.random.default_rng(0), np.arange(3000) % 4
    doses = {f"drug{k}": 1.0 * (arm == k) for k in (1, 2, 3)}
    data = doses | {"pulse": arm + random.normal(size=3000)}
    found = torchtam.learn(data, intervened={name: dose > 0 for name, dose in doses.items()})
    assert found.edges == [(name, "pulse") for name in doses]


@pytest.mark.parametrize("name", ["_first", "z_last"])
def test_a_copy_that_follows_a_set_column_is_its_effect(name):
    frame = chain("levels")
    found = torchtam.learn(frame.assign(**{name: frame.b}), intervened="target")
    assert set(found.edges) == {("a", "b"), ("b", "c"), ("b", name)}


def test_an_experiment_without_weight_fixes_nothing():
    frame = chain("linear")
    found = torchtam.learn(frame, intervened="target", weights=frame.target.isna())
    assert found.n_rows == 2000 and torch.equal(found.cpdag, found.cpdag.T)
