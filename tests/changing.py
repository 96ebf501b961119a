"""Processes that change over time, unrelated or with the one effect 0 -> 1. Each kind is f(rng, effect)."""

import numpy as np
import pandas as pd

from torchtam import dynamics

STEPS = np.arange(2000)[:, None]
DAYS = pd.date_range("2015-03-04", periods=len(STEPS))


def memory(rng, effect, weight=0.6, shocks=None):
    values = rng.normal(size=(len(STEPS), 5)) if shocks is None else shocks
    weights = np.diag(np.broadcast_to(weight, 5)).astype(float)
    weights[0, 1] = 0.25 * effect
    for step in range(1, len(values)):
        values[step] += values[step - 1] @ weights
    return values


def sizes(rng):
    return rng.uniform(0.5, 1.5, 5)


def wave(rng, period):
    return np.sin(2 * np.pi * (STEPS / period + rng.random(5)))


def walk(rng, columns):
    return rng.normal(size=(len(STEPS), columns)).cumsum(0)


def weekends(rng):
    return 3 * sizes(rng) * (DAYS.day_of_week.to_numpy()[:, None] >= 5)


def dated(values):
    return pd.DataFrame(values, index=DAYS)


def added(pattern, weight=0.6):
    """The pattern lies on top of the system."""
    return lambda rng, effect: memory(rng, effect, weight) + pattern(rng)


def forced(pattern):
    """The pattern drives the system, and passes through its memory and effects."""
    return lambda rng, effect: memory(rng, effect, shocks=rng.normal(size=(len(STEPS), 5)) + pattern(rng))


def scaled(spread):
    return lambda rng, effect: memory(rng, effect, shocks=rng.normal(size=(len(STEPS), 5)) * spread(rng))


def binary(pattern):
    def draw(rng, effect):
        odds, values = pattern(rng) + rng.logistic(size=(len(STEPS), 5)), np.zeros((len(STEPS), 5), int)
        for step in range(1, len(values)):
            odds[step, 1] += effect * (values[step - 1, 0] - 0.5) * 1.2
            values[step] = odds[step] + values[step - 1] > 0.5
        return values

    return draw


def counts(pattern, mean):
    def draw(rng, effect):
        values = rng.poisson(mean * np.exp(pattern(rng)) * np.ones(5))
        values[1:, 1] += rng.binomial(values[:-1, 0], 0.25 * effect)
        return values

    return draw


def events(rate, horizon=1000.0, origin=None):
    """Times in hours. `rate(rng, times)` is from 0 to 1, for times [types, candidates]."""

    def draw(rng, effect):
        times = rng.uniform(0, horizon, (4, 3000))
        times = [
            own[kept] for own, kept in zip(times, rng.random(times.shape) < rate(rng, times), strict=True)
        ]
        causes = times[0][rng.random(len(times[0])) < 0.25 * effect]
        times[1] = np.r_[times[1], causes + rng.exponential(0.3, len(causes))]
        hours, types = np.concatenate(times), np.arange(4).repeat(list(map(len, times)))
        return hours if origin is None else np.datetime64(origin) + (hours * 3.6e9).astype("m8[us]"), types

    return draw


def curved(bend):
    def draw(rng, effect):
        values = memory(rng, 0)
        values[1:, 1] += effect * bend(values[:-1, 0])
        return values + 2 * wave(rng, 12)

    return draw


def multiplicative(growth):
    """Return a generator of daily sales whose weekly and yearly patterns multiply a growing level."""

    def draw(rng, effect):
        weekly = np.array([0, 0.2, 0, 0.1, 0.4, 0.7, -0.6])[DAYS.day_of_week][:, None]
        pattern = weekly + 0.3 * wave(rng, 365.25) + growth * STEPS / len(STEPS)
        return dated(50 * np.exp(pattern * sizes(rng) + 0.05 * memory(rng, effect)))

    return draw


def false_or_missed(kind, seeds, effect):
    """The share of runs whose graph is not exactly the true one."""
    wrong = []
    for seed in seeds:
        data = (SERIES | EVENTS)[kind](np.random.default_rng([seed, effect, *kind.encode()]), effect)
        result = dynamics.learn_events(*data) if kind in EVENTS else dynamics.learn(data)
        wrong.append([link[:3] for link in result.edge_table] != [(0, 1, "directed")] * effect)
    return np.mean(wrong)


def _levels(rng):
    return rng.normal(0, 3, (6, 5))[np.searchsorted(np.sort(rng.integers(100, 1900, 5)), STEPS[:, 0])]


SERIES = {
    "stationary": memory,
    "season": added(lambda rng: 2 * wave(rng, 12)),
    "strong season": added(lambda rng: 100 * wave(rng, rng.uniform(5, 300))),
    "two seasons": added(lambda rng: 2 * wave(rng, 7) + 3 * wave(rng, 365.25)),
    "sawtooth": added(lambda rng: 5 * ((STEPS / rng.uniform(20, 100) + rng.random(5)) % 1)),
    "spikes": added(lambda rng: 5 * ((STEPS + rng.integers(3, size=5)) % 50 == 0)),
    "forcing season": forced(lambda rng: wave(rng, 30.4)),
    "weekends": added(weekends),
    "dated weekends and months": lambda rng, effect: dated(
        memory(rng, effect) + weekends(rng) + rng.normal(0, 2, (12, 1))[DAYS.month - 1] * sizes(rng)
    ),
    "growth": added(lambda rng: 3 * np.exp(STEPS / 667) * sizes(rng)),
    "steep growth": added(lambda rng: np.exp(STEPS / 250) * sizes(rng)),
    "own shifts": added(lambda rng: 4 * (rng.integers(200, 1800, 5) < STEPS)),
    "shared shift": added(lambda rng: 3 * sizes(rng) * (rng.integers(200, 1800) < STEPS)),
    "five shared shifts": added(_levels),
    "episode": forced(lambda rng: -3 * sizes(rng) * (abs(STEPS - rng.integers(200, 1800)) < 45)),
    "recordings with own levels": lambda rng, effect: (
        memory(rng, effect).reshape(20, 100, 5) + rng.normal(0, 3, (20, 1, 5))
    ),
    "random walk": lambda rng, effect: memory(rng, effect, 1),
    "noisy random walk": added(lambda rng: 0.1 * walk(rng, 5), 0),
    "shared wandering": added(lambda rng: 0.1 * walk(rng, 1) * sizes(rng)),
    "variance that jumps": scaled(lambda rng: 1 + 2 * (rng.integers(500, 1800) < STEPS)),
    "variance that grows": scaled(lambda rng: np.exp(STEPS / 700)),
    "squared effect, with a season": curved(lambda x: 0.2 * x**2),
    "multiplicative seasons": multiplicative(growth=2),
    "binary season": binary(lambda rng: 1.5 * wave(rng, 24)),
    "binary shift": binary(lambda rng: 2 * (rng.integers(400, 1600) < STEPS) - np.ones(5)),
    "counts with a season": counts(lambda rng: 0.7 * wave(rng, 52), 3),
    "counts that grow": counts(lambda rng: STEPS / 800, 5),
}
EVENTS = {
    "steady events": events(lambda rng, t: 0.5),
    "daily events": events(lambda rng, t: 0.5 + 0.4 * np.sin(2 * np.pi * t / 24)),
    "office hours": events(
        lambda rng, t: 0.1 + 0.9 * (abs(t % 24 - 13) < 4) * (t // 24 % 7 < 5), origin="2024-01-01"
    ),
    "growing events": events(lambda rng, t: np.exp(t / 400 - 2.5)),
    "events that shift": events(lambda rng, t: 0.2 + 0.6 * (t > rng.uniform(200, 800))),
}
