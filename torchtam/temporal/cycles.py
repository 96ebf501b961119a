"""Cycles of unknown period and shape, from lines that stand above their neighbours in the periodogram.

The powers of a period's harmonics are summed, as in searches for pulsars, so a sharp shape is found whole.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchtam.temporal.patterns import FEE, Clock, Trend
from torchtam.temporal.regression import log_tail

_HARMONICS = (1, 2, 4, 8, 16)
_MOST_HARMONICS = 64
_FEWEST_TURNS = 2.5
"""A slower cycle is a trend."""
_NEIGHBOURS = 48
"""The most independent frequencies on either side of a line that it is compared with."""
_OWN_WIDTH = 1.5
_PEAKS = 3
"""A resonance of the system itself also makes a peak, and must not hide a true cycle."""


class Cycle(NamedTuple):
    frequency: float
    """Turns per step."""
    harmonics: int
    rivals: float
    swell: int = 0
    """The degree of a polynomial that multiplies it, as its strength or phase slowly changes."""

    @property
    def size(self) -> int:
        return 2 * self.harmonics

    def columns(self, ticks: Tensor) -> Tensor:
        orders = torch.arange(1, self.harmonics + 1, device=ticks.device)
        angles = orders[:, None] * (2 * math.pi * self.frequency * ticks)
        waves = torch.cat([angles.cos(), angles.sin()])
        return waves * Trend(self.swell, 1).columns(ticks) if self.swell else waves

    def describe(self, clock: Clock) -> str:
        return f"a cycle of {clock.duration(1 / self.frequency)}"

    def refines(self, other: "Cycle", n_ticks: int) -> bool:
        """Whether this is one more harmonic of the other, or a slow change in its strength."""
        order = round(self.frequency / other.frequency)
        return (
            0 < order <= 4 * other.harmonics and abs(self.frequency - order * other.frequency) * n_ticks < 3
        )


def cycles(changes: Tensor, clock: Clock) -> Iterator[Cycle]:
    """The most promising for these series [series, rows], which should have little memory left."""
    sums = clock.gather(changes)
    n_ticks = sums.shape[1]
    if n_ticks < 8 * _FEWEST_TURNS:
        return
    length = 1 << math.ceil(math.log2(1.5 * n_ticks))
    power, floor = _lines(sums, length)
    lowest = math.ceil(_FEWEST_TURNS * length / n_ticks)
    for _ in range(_PEAKS):
        nats, place, harmonics = _best_comb(power, lowest)
        if nats < math.log(n_ticks) + FEE / 2:
            return
        frequency = _sharpened(sums, place / length, harmonics, floor)
        orders = np.arange(1, min(int(0.5 / frequency + 0.01), _MOST_HARMONICS) + 1)
        places = np.rint(orders * frequency * length).astype(int).clip(max=length // 2)
        # A comb with too many teeth also catches the lines of a cycle that is some times shorter.
        _, times, harmonics = min(_best_run(power[:, places[k - 1 :: k]], k) for k in orders[:harmonics])
        # Harmonics too faint to prove themselves would still be shared.
        frequency, places = frequency * times, places[times - 1 :: times]
        harmonics = min(2 * harmonics - 1, len(places))
        yield Cycle(frequency, harmonics, n_ticks * harmonics)
        if abs(frequency - 1 / (whole := round(1 / frequency))) * n_ticks < 0.5:
            yield Cycle(1 / whole, min(harmonics, whole // 2), min(whole**2, n_ticks))
        for centre in places[:harmonics]:
            power[:, max(centre - 2 * lowest, 0) : centre + 2 * lowest] = 1


def _lines(sums: Tensor, length: int) -> tuple[np.ndarray, Tensor]:
    """[series, frequencies]: power that is a standard exponential by chance, and the floor it stands on."""
    spectrum = torch.fft.rfft(sums.float(), length)
    power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
    # The floor is smooth, so it is found for groups of frequencies. A line fills its own and the next.
    spacing = length / sums.shape[1]
    group = math.ceil(_OWN_WIDTH * spacing)
    # Amplitudes are averaged, which other lines disturb less than they would powers.
    amplitudes = torch.nn.functional.avg_pool1d(power.sqrt(), group, ceil_mode=True)
    totals = torch.nn.functional.pad(amplitudes.double().cumsum(1), (1, 0))
    places = np.arange(amplitudes.shape[1])
    reach = (places // 2).clip(3, round(_NEIGHBOURS * spacing / group))
    ends = np.stack([places - reach, places - 1, places + 2, places + reach + 1]).clip(0, len(places))
    a, b, c, d = totals.index_select(1, torch.as_tensor(ends.ravel(), device=sums.device)).chunk(4, 1)
    count = power.new_tensor(ends[1] - ends[0] + ends[3] - ends[2])
    floor = ((b - a + d - c).float() / count).square_().mul_(4 / math.pi).add_(1e-20)
    both = torch.cat([floor, count[None] * group / spacing]).repeat_interleave(group, 1)[:, : power.shape[1]]
    floor, freedom = both[:-1], both[-1]  # the floor is itself uncertain, as in an F-test
    return power.div_(floor).div_(freedom).log1p_().mul_(freedom).cpu().numpy(), floor


def _best_comb(power: np.ndarray, lowest: int) -> tuple[float, float, int]:
    """The evidence, the fundamental's place in the periodogram, and the number of harmonics."""
    pooled, tops = power.sum(0), np.arange(power.shape[1])
    totals, combs = np.zeros_like(pooled), [(lowest + int(power[:, lowest:].max(0).argmax()), 1)]
    for count in (count for count in _HARMONICS if count * lowest < len(pooled)):
        for order in range(1, count + 1, 2):  # by its highest harmonic, a comb holds the one before it
            totals += pooled.take((tops * order + count // 2) >> count.bit_length() - 1)
        combs.append((count * lowest + int(totals[count * lowest :].argmax()), count))
    tops, counts = np.array(combs).T
    sums = [
        power[:, (top * np.arange(1, count + 1) + count // 2) // count].sum(1).max() for top, count in combs
    ]
    best = (log_p := log_tail(2 * np.array(sums), 2 * counts)).argmin()
    return -log_p[best] - math.log(len(power)), tops[best] / counts[best], int(counts[best])


def _best_run(power: np.ndarray, times: int) -> tuple[float, int, int]:
    """The least log p-value of the first few of these harmonics, `times`, and how many they are."""
    log_p = log_tail(2 * power.cumsum(1).max(0), 2 * np.arange(1, power.shape[1] + 1))
    return log_p.min(), int(times), int(log_p.argmin()) + 1


def _sharpened(sums: Tensor, frequency: float, harmonics: int, floor: Tensor) -> float:
    """The frequency near this one at which the harmonics have the most power, by Newton's method."""
    n_ticks, orders = sums.shape[1], torch.arange(1, harmonics + 1, device=sums.device)
    ticks = torch.arange(n_ticks, device=sums.device).double() - n_ticks / 2
    last = floor.shape[1] - 1
    weights = 1 / floor[:, (orders * frequency * 2 * last).round().long().clamp(max=last)]
    moments, reach = torch.stack([sums * ticks**k for k in range(3)]), 0.25 / n_ticks / harmonics
    for _ in range(4):
        waves = moments @ Cycle(frequency, harmonics, 0).columns(ticks).T
        value, first, second = torch.complex(*waves.chunk(2, 2))
        slope = float((weights * orders * (value * first.conj()).imag).sum())
        bend = float((weights * orders**2 * ((value * second.conj()).real - first.abs() ** 2)).sum())
        frequency += min(max(slope / max(2 * math.pi * bend, 1e-200), -reach), reach)
    return min(frequency, 0.5)
