"""Tables whose true effect is known: by rerunning their equations with the treatment set."""

from functools import cache

import numpy as np

GRAPH = [
    *[(z, end) for z in ("z1", "z2", "group") for end in ("t", "y")],
    *[("instrument", "t"), ("t", "mediator"), ("mediator", "y"), ("t", "y"), ("other", "y")],
    *[("t", "collider"), ("y", "collider")],
]
CURVES = {
    "square": lambda a, b: 0.5 * (a**2 - 1) + 0.6 * b,
    "wave": lambda a, b: np.sin(2 * a) + np.abs(b) - 0.8,
    "product": lambda a, b: 0.6 * a * b + np.tanh(2 * a),
    "step": lambda a, b: (a > 0.5) + 0.6 * np.exp(b / 1.5) - 1,
}
TREATMENTS = {"binary": None, "levels": ("a", "c"), "ordinal": (0, 3), "slope": None, "doses": (-0.5, 1.0)}
"""With their `between`."""
OUTCOMES = ("continuous", "binary", "levels", "ordinal")


def table(treatment, outcome, curve, n, seed, set_to=None):
    """`set_to` maps the treatment that a row would have had to the one that it gets."""
    rng, f = np.random.default_rng(seed), CURVES[curve]
    z1, z2, instrument, other, noise = rng.normal(size=(5, n))
    group = rng.integers(3, size=n)
    drive = 0.8 * f(z1, z2) + 0.4 * (group - 1) + 0.4 * instrument
    chosen = drive + rng.logistic(size=n)
    t = {
        "binary": 1 * (chosen > 0),
        "levels": np.array(["c", "b", "a"])[np.digitize(chosen, [-0.8, 0.8])],
        "ordinal": np.digitize(chosen, [-1.1, 0, 1.1]),
    }.get(treatment, drive + noise)
    t = t if set_to is None else set_to(t)
    dose = (
        (t == "c") - 0.5 * (t == "b") if treatment == "levels" else t / (3 if treatment == "ordinal" else 1)
    )
    mediator = 0.6 * dose + rng.normal(size=n)
    direct = 0.4 * dose * (1 + 0.5 * z2) + 0.4 * np.tanh(dose)
    y = direct + 0.5 * mediator + f(z1, z2) + 0.5 * (group == 1) + 0.5 * other
    y += rng.normal(size=n) * (0.8 + 0.3 * np.abs(z1))
    collider = dose + y + rng.normal(size=n)
    y = {
        "binary": 1 * (y > 0.5),
        "levels": np.array(["u", "w", "v"])[np.digitize(y, [-0.3, 1.3])],
        "ordinal": np.digitize(y, [-1, 0, 1, 2]),
    }.get(outcome, y)
    columns = {"z1": z1, "z2": z2, "group": group, "instrument": instrument, "other": other}
    return columns | {"t": t, "mediator": mediator, "y": y, "collider": collider}


@cache
def truth(treatment, outcome, curve, n=1_000_000):
    def mean(set_to):
        y = table(treatment, outcome, curve, n, 0, set_to)["y"]
        return np.mean(y == "w" if outcome == "levels" else y)

    if treatment == "slope":
        return (mean(lambda t: t + 0.1) - mean(lambda t: t - 0.1)) / 0.2
    low, high = TREATMENTS[treatment] or (0, 1)
    return mean(lambda t: np.full(n, high)) - mean(lambda t: np.full(n, low))


def case(treatment, outcome, curve, n, seed, weighted=False):
    """A table and the keywords of `effect`. A weighted one favours rows by a confounder and the collider."""
    data = table(treatment, outcome, curve, n * (1 + weighted), seed + 1)
    kinds = {"t": treatment, "y": outcome}
    keywords = {"graph": GRAPH, "between": TREATMENTS[treatment]}
    keywords["ordinal"] = [name for name, kind in kinds.items() if kind == "ordinal"]
    if weighted:
        chances = 0.25 + 0.3 * (data["z2"] > 0) + 0.2 * (data["collider"] > 1)
        is_drawn = np.random.default_rng([seed, 1]).random(2 * n) < chances
        data = {name: column[is_drawn] for name, column in data.items()}
        keywords["weights"] = 1 / chances[is_drawn]
    return data, keywords
