import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from torchtam import conditional_entropy, entropy, mutual_information

PLUGIN = {"estimator": "plugin"}


def make_frame(missing=0.0):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 3, 600)
    b = (a + (rng.random(600) < 0.3)) % 3
    c = (b > 0) ^ (rng.random(600) < 0.2)
    frame = pd.DataFrame({"a": a, "b": b, "c": c.astype(int), "d": rng.integers(0, 4, 600)})
    return frame.mask(rng.random(frame.shape) < missing)


def joint(frame, columns):
    shares = frame.value_counts(list(dict.fromkeys(columns)), normalize=True) if columns else np.ones(1)
    return -(shares * np.log(shares)).sum()


def naive_entropy(frame, columns, given=()):
    frame = frame.dropna(subset=[*columns, *given])
    return joint(frame, [*columns, *given]) - joint(frame, given)


def naive_information(frame, x, y, given=()):
    frame = frame.dropna(subset=[*x, y, *given])
    return naive_entropy(frame, x, given) - naive_entropy(frame, x, [*given, y])


def close(found, expected, tolerance=1e-7):
    found, expected = np.asarray(found), np.array(expected, float)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize("given", [[], ["b"], ["d", "a"]])
def test_against_frequencies(missing, given):
    frame = make_frame(missing)
    groups = [["a"], ["b"], ["c", "a"], ["d", "c", "b"], ["c", "c"]]
    close(entropy(frame, groups, given=given, **PLUGIN), [naive_entropy(frame, x, given) for x in groups])
    close(
        mutual_information(frame, groups, given=given, **PLUGIN),
        [[naive_information(frame, x, y, given) for y in frame] for x in groups],
    )


def test_defaults_are_all_columns_with_the_miller_madow_correction():
    frame = make_frame()
    expected = [naive_entropy(frame, [name]) + (frame[name].nunique() - 1) / 1200 for name in frame]
    matrix = mutual_information(frame)
    close(entropy(frame), expected)
    close(matrix.diagonal(), expected)
    close(matrix, matrix.T.numpy())


def test_each_query_may_have_its_own_conditions():
    frame, sets = make_frame(), [[], ["b"], ["b", "d"]]
    close(conditional_entropy(frame, "a", sets, **PLUGIN), [naive_entropy(frame, ["a"], s) for s in sets])
    close(
        mutual_information(frame, ["a", "c", "a"], ["b", "a", "c"], given=sets, paired=True, **PLUGIN),
        [naive_information(frame, [x], y, s) for x, y, s in zip("aca", "bac", sets, strict=True)],
    )


@pytest.mark.parametrize("columns", [["b", "d"], [1, -1], (1, "d"), np.array([1, 3]), torch.tensor([1, 3])])
def test_columns_by_name_or_index(columns):
    frame = make_frame()
    assert torch.equal(entropy(frame, columns), entropy(frame)[[1, 3]])


def test_shapes():
    frame = make_frame()
    shapes = {"a": (), ("a", "b"): (2,), None: (4,), (): (0,)}
    for x, y in product(shapes, repeat=2):
        assert mutual_information(frame, x, y).shape == shapes[x] + shapes[y]


def test_a_single_column():
    column = make_frame()["a"]
    for data in (column, column.to_numpy(), torch.tensor(column.to_numpy())):
        close(entropy(data, **PLUGIN), naive_entropy(column.to_frame(), ["a"]))


def test_constant_columns_give_zero_and_condition_on_nothing():
    frame = make_frame().assign(k=7)
    matrix = mutual_information(frame)
    assert entropy(frame, "k") == 0
    assert not matrix[4].any() and not matrix[:, 4].any()
    assert entropy(frame, "a", given="k") == entropy(frame, "a")
    assert entropy(torch.ones(5, 2)).tolist() == [0, 0]


def test_identifiers_are_not_passed_off_as_constants():
    frame = make_frame().assign(who=[f"person {row}" for row in range(600)])
    assert entropy(frame).isnan().tolist() == [False] * 4 + [True]
    assert mutual_information(frame).isnan().sum() == 9
    with pytest.raises(ValueError, match="'who' holds identifiers"):
        entropy(frame, "a", given="who")
    close(entropy(frame, "who", categorical="who", **PLUGIN), math.log(600))


@pytest.mark.parametrize("estimator", [None, "knn"])
def test_continuous_columns_against_the_normal_distribution(estimator):
    x, noise = torch.randn(2, 4000, generator=torch.Generator().manual_seed(0))
    data = torch.stack([3 * x, x + noise], 1)
    unit = 0.5 * math.log(2 * math.pi * math.e)
    expected = [unit + math.log(3), 2 * unit + math.log(3)]
    close(entropy(data, [0, [0, 1]], estimator=estimator), expected, 0.06)
    half = 0.5 * math.log(2)
    close(mutual_information(data, estimator=estimator), [[math.inf, half], [half, math.inf]], 0.04)


@pytest.mark.parametrize("function", [np.square, lambda x: np.sin(2 * x), lambda x: 2 * np.abs(x)])
@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_nonlinear_information_matches_numerical_integration(function, missing_fraction):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 4000))
    y = function(x) + 0.5 * noise
    # I(x; y) = H(y) - H(noise), where the density of y is a mixture over x.
    means = function(stats.norm.ppf((np.arange(1000) + 0.5) / 1000))
    densities = stats.norm.pdf(y[:, None], means, 0.5).mean(1)
    expected = np.mean(stats.norm.logpdf(0.5 * noise, 0, 0.5) - np.log(densities.clip(1e-4)))
    frame = pd.DataFrame({"x": x, "y": y}).mask(rng.random((4000, 2)) < missing_fraction)
    for first, second in ("xy", "yx"):
        close(mutual_information(frame, first, second), expected, 0.06)
        close(entropy(frame, first) - conditional_entropy(frame, first, second), expected, 0.06)


def test_conditional_information_sees_curves_interactions_and_variances():
    x, z, *noise = np.random.default_rng(0).normal(size=(6, 4000))
    frame = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "square": x**2 + z + noise[0],
            "product": x * z + noise[1],
            "scaled": np.exp(x / 2) * noise[2],
            "unrelated": z**2 + noise[3],
        }
    )
    columns = list(frame)[2:]
    result = mutual_information(frame, "x", columns, given="z")
    close(mutual_information(frame, columns, "x", given="z"), result.numpy(), 0.02)
    close(result, [0.41, np.log1p(z**2).mean() / 2, 0.16, 0], 0.05)
    assert result[-1] < 0.005
    remaining = conditional_entropy(frame, "x", [[name, "z"] for name in columns])
    close(conditional_entropy(frame, "x", "z") - remaining, result.numpy(), 0.03)


def test_independent_skewed_columns_have_no_information():
    rng = np.random.default_rng(0)
    data = np.column_stack([rng.lognormal(size=2000), rng.standard_t(2, 2000), *rng.random((2, 2000))])
    assert mutual_information(data).fill_diagonal_(0).max() < 0.01


def test_gaussian_data_get_the_closed_form():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 5))
    expected = -0.5 * np.log1p(-(np.corrcoef(data.T)[0, 1:] ** 2))
    close(mutual_information(data, 0, estimator="gaussian")[1:], expected, 1e-5)
    for given in ([], [3, 4]):
        closed_form = mutual_information(data, given=given, estimator="gaussian")
        close(mutual_information(data, given=given), closed_form.numpy(), 0.01)


def test_a_value_does_not_depend_on_columns_of_another_kind():
    frame = make_frame()
    noise = np.random.default_rng(1).normal(size=(2, 600))
    measurements = pd.DataFrame({"x": frame["c"] + noise[0], "y": noise.sum(0)})
    mixed = pd.concat([measurements["x"], frame, measurements["y"]], axis=1)
    matrix = mutual_information(mixed)
    close(matrix[1:5, 1:5], mutual_information(frame).numpy())
    close(matrix[0, 5], mutual_information(measurements, "x", "y").numpy())
    close(entropy(mixed, "a", **PLUGIN), naive_entropy(frame, ["a"]))
    expected = -0.5 * math.log(1 - mixed["x"].corr(mixed["c"]) ** 2)
    close(matrix[[0, 3], [3, 0]], [expected] * 2, 0.02)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_results_are_float64_on_the_device_of_the_data(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    data = torch.tensor(make_frame().to_numpy(), dtype=torch.float32, device=device, requires_grad=True)
    found = mutual_information(data)
    assert (found.device, found.dtype, found.requires_grad) == (data.device, torch.float64, False)
    assert torch.equal(found, mutual_information(data, device="cpu"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: entropy(frame, "z"), "'z' is not one of the 4 columns"),
        (lambda frame: entropy(frame, 4), "4 is not one of"),
        (lambda frame: entropy(frame, [True, False]), "a name or an index"),
        (lambda frame: entropy(frame, given=[["a"], ["b"]]), "2 lists for 4 queries"),
        (lambda frame: entropy(frame, estimator="best"), "estimator must be"),
        (lambda frame: entropy(frame, device="gpu"), "device must be"),
        (lambda frame: conditional_entropy(frame, "a"), "needs `given`"),
        (lambda frame: mutual_information(frame, "a", [["b", "c"]]), "single columns"),
        (lambda frame: mutual_information(frame, ["a"], ["b", "c"], paired=True), "as many x as y"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(make_frame())
