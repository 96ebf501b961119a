"""How often 95% intervals hold the true effect, beside the time that they take.

Each pairing's tables take turns among four curves of confounding, three sizes, and weighted or plain rows.
"""

import argparse
import sys
import time
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np

import torchtam

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from effect_tables import CURVES, OUTCOMES, TREATMENTS, case, truth

SIZES = (400, 1000, 2500)


def measure(treatment, outcome, curve, n, seed, weighted, population=100_000):
    """Whether the interval holds the truth, the error, the interval's width, and the seconds."""
    data, keywords = case(treatment, outcome, curve, n, seed, weighted)
    start = time.perf_counter()
    found = torchtam.effect(data, "t", "y", **keywords)
    seconds, (low, high) = time.perf_counter() - start, found.interval
    true = truth(treatment, outcome, curve, population)
    return low <= true <= high, abs(found.estimate - true), high - low, seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=24, help="for each pairing")
    parser.add_argument("--treatments", nargs="+", choices=TREATMENTS, default=TREATMENTS)
    parser.add_argument("--outcomes", nargs="+", choices=OUTCOMES, default=OUTCOMES)
    options = parser.parse_args()
    population = 100_000 if options.tables < 100 else 1_000_000  # the rows that give the true effect
    measure("binary", "continuous", "square", 400, 0, False)  # loads the compiled code
    print("| treatment | outcome | covered | mean error | width | seconds |\n|---|---|---:|---:|---:|---:|")
    for pairing in product(options.treatments, options.outcomes):
        turns = enumerate(islice(cycle(product(CURVES, SIZES, (False, True))), options.tables))
        rows = [
            measure(*pairing, curve, n, seed, weighted, population) for seed, (curve, n, weighted) in turns
        ]
        print(
            "| {} | {} | {:.1%} | {:.3f} | {:.3f} | {:.3f} |".format(*pairing, *np.mean(rows, 0)), flush=True
        )
    print("\n| rows | error | width | seconds |\n|---:|---:|---:|---:|")
    for n in (1_000, 10_000, 100_000):
        figures = measure("binary", "continuous", "wave", n, 0, False)[1:]
        print("| {:,} | {:.3f} | {:.3f} | {:.2f} |".format(n, *figures))
