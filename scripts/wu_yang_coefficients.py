"""Compute the polynomials of the Wu-Yang entropy estimator, and write them into the package.

Each is the best uniform approximation of -x ln x on [0, 1], found by Remez exchange. High precision is
needed because the coefficients of degree 18 reach 1e10 and cancel to an error of 1e-3.
"""

import json
from itertools import pairwise
from pathlib import Path

from mpmath import mp, mpf

MAX_DEGREE = 18
DIGITS = 60
OUTPUT = Path(__file__).resolve().parents[1] / "torchtam" / "information" / "wu_yang_coefficients.json"


def target(x: mpf) -> mpf:
    return -x * mp.log(x) if x else mpf(0)


def error(coefficients: list[mpf], x: mpf) -> mpf:
    return mp.polyval(coefficients[::-1], x) - target(x)


def level(degree: int, points: list[mpf]) -> list[mpf]:
    """The polynomial whose errors at the degree + 2 points are equal in size and alternate in sign."""
    rows = [[x**power for power in range(degree + 1)] + [(-1) ** i] for i, x in enumerate(points)]
    return list(mp.lu_solve(mp.matrix(rows), mp.matrix([target(x) for x in points])))[:-1]


def extrema(coefficients: list[mpf], points: list[mpf]) -> list[mpf]:
    """Both ends of the interval, and the error's turning point between each two of its zeros."""
    derivative = [power * coefficient for power, coefficient in enumerate(coefficients)][:0:-1]

    def slope(x: mpf) -> mpf:
        return mp.polyval(derivative, x) + mp.log(x) + 1

    zeros = [mp.findroot(lambda x: error(coefficients, x), ends, "anderson") for ends in pairwise(points)]
    return [mpf(0), *(mp.findroot(slope, ends, "anderson") for ends in pairwise(zeros)), mpf(1)]


@mp.workdps(DIGITS)
def best_polynomial(degree: int) -> list[float]:
    """Coefficients from the constant term up, for a degree of at least 1."""
    points = [(1 - mp.cospi(mpf(i) / (degree + 1))) / 2 for i in range(degree + 2)]
    while True:
        coefficients = level(degree, points)
        points = extrema(coefficients, points)
        errors = [abs(error(coefficients, x)) for x in points]
        if max(errors) - min(errors) < 1e-35:
            return [float(coefficient) for coefficient in coefficients]


if __name__ == "__main__":
    lines = [f' "{degree}": {json.dumps(best_polynomial(degree))}' for degree in range(1, MAX_DEGREE + 1)]
    OUTPUT.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Wrote {OUTPUT}")
