"""Random tables with a random mix of the features that preprocessing has to handle."""

import numpy as np
import pandas as pd


def simulate_column(generator, signal):
    """Return a column of a random type that depends on `signal`."""
    row_count = len(signal)
    makers = {
        "continuous": lambda: signal,
        "rounded": lambda: (10 * signal + 50).round(),
        "skewed": lambda: np.exp(signal).round(2),
        "zero_inflated": lambda: (signal > 0.5) * generator.lognormal(size=row_count).round(2),
        "count": lambda: generator.poisson(np.exp(0.5 * signal.clip(-4, 4))),
        "likert": lambda: signal.round().clip(-2, 2).astype(int) + 3,
        "boolean": lambda: signal > 0,
        "rare": lambda: (signal > 2.3).astype(int),
        "text": lambda: np.array(["low", "mid", "high"])[np.digitize(signal, [-0.5, 0.5])],
        "mixed_case": lambda: np.where(signal > 0, generator.choice(["Yes", "yes"], row_count), "No"),
        "ordered": lambda: pd.cut(signal, [-np.inf, -1, 0, 1, np.inf]),
        "constant": lambda: np.ones(row_count),
    }
    return makers[generator.choice(list(makers))]()


def simulate_messy_table(seed):
    """Return a frame with the columns `t` and `y`, and the keywords that it should be read with."""
    generator, options = np.random.default_rng(seed), {}

    def is_drawn(probability):
        return generator.random() < probability

    row_count = int(generator.choice([6, 30, 120, 400, 900], p=[0.04, 0.1, 0.26, 0.4, 0.2]))
    group_count = int(generator.choice([3, 20, 60, 250]))
    group = generator.integers(group_count, size=row_count)
    signal, columns = generator.normal(size=group_count)[group] * is_drawn(0.5), {}
    for name in ["z", "t", "y", "v", "w"][: generator.integers(3, 6)]:
        signal = 0.6 * signal + 0.8 * generator.normal(size=row_count)
        columns[name] = simulate_column(generator, signal)
    table = pd.DataFrame(columns)
    if is_drawn(0.4):
        table["site"] = group + 1 if is_drawn(0.5) else np.char.add("s", group.astype(str))
        options |= {"clusters": "site"} if is_drawn(0.3) else {}
    if is_drawn(0.15):
        table["site_income"] = generator.normal(50, 10, group_count).round(2)[group]
    if is_drawn(0.2):
        dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(200, size=row_count), "D")
        table["date"] = dates if is_drawn(0.5) else dates.strftime("%d/%m/%Y")
    if is_drawn(0.15):
        table["row"] = np.arange(row_count)
    if is_drawn(0.15):
        zones = pd.Series(np.digitize(signal + generator.normal(size=row_count), [-0.5, 0.5]))
        table = table.join(pd.get_dummies(zones, prefix="zone", dtype=int))
    if is_drawn(0.08):
        table["sparse"] = np.r_[generator.normal(size=2), np.full(row_count - 2, np.nan)]
    for name in list(table):
        if is_drawn(0.12):
            table[name] = table[name].mask(generator.random(row_count) < generator.choice([0.02, 0.3, 0.9]))
        elif table[name].dtype == float and is_drawn(0.1):
            table.loc[generator.random(row_count) < 0.05, name] = code = generator.choice([-999, -9, 9999])
            options |= {"missing": [code]} if is_drawn(0.5) else {}
    if is_drawn(0.1):
        table["weight"], options["weights"] = generator.gamma(2, size=row_count) * (group > 0), "weight"
    if is_drawn(0.12):
        table = pd.concat([table, table[: row_count // 3]], ignore_index=True)
    return table, options
