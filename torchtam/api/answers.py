"""The result of `effect`, and its wording."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from torchtam.data.table import Name
from torchtam.report.summary import MOST_NAMES, listed, printable

_UNMATCHED = 0.18
"""The share of the rows without a counterpart from which the groups are said to hardly overlap."""


class Answer(NamedTuple):
    """The effect under one reading of the graph."""

    estimate: float
    interval: tuple[float, float]
    adjusted_for: tuple[Name, ...] = ()
    assuming: tuple[tuple[Name, Name], ...] = ()
    """A way for the assumed arrows at the treatment to point that gives this answer."""
    n_rows: int = 0
    """How many rows it was fitted to. None are needed where the graph has no causal path."""
    unmatched: float = 0.0
    """The share of the rows among whose like the treatment hardly varies."""


@dataclass(frozen=True, repr=False)
class Effect:
    """A total effect. It prints as a few sentences."""

    treatment: Name
    outcome: Name
    answers: tuple[Answer, ...]
    """One; several if assumed arrows matter; or none if the effect cannot be identified."""
    level: float
    change: str
    """What is done to the treatment, in words."""
    measure: str
    """What the estimate is a difference in, in words."""
    notes: tuple[str, ...] = ()

    @property
    def estimate(self) -> float:
        """NaN unless there is exactly one answer."""
        return self.answers[0].estimate if len(self.answers) == 1 else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """It spans every answer's interval, and is unbounded if there is no answer."""
        return _span(self.answers) if self.answers else (-math.inf, math.inf)

    @property
    def adjusted_for(self) -> tuple[Name, ...] | None:
        """None unless there is exactly one answer."""
        return self.answers[0].adjusted_for if len(self.answers) == 1 else None

    @property
    def overlaps(self) -> bool:
        """Whether like rows are found under both treatments. If not, the estimate extrapolates."""
        return all(answer.unmatched < _UNMATCHED for answer in self.answers)

    def __repr__(self) -> str:
        return "\n".join(map(printable, [*self._findings(), *(f"note: {note}" for note in self._caveats())]))

    def _findings(self) -> Iterator[str]:
        effect = f"The effect of {self.treatment} on {self.outcome}"
        if not self.answers:
            yield f"{effect} cannot be identified by adjustment."
            yield "The graph leaves open an unobserved common cause, or the direction of a path between them."
        elif len(self.answers) > 1:
            yield f"{effect} depends on assumed arrows, and has {len(self.answers)} possible answers."
            yield f"{self.change} changes {self.measure} by"
            for answer in self.answers:
                arrows = " and ".join(f"{source} -> {target}" for source, target in answer.assuming)
                amount = (
                    f"{self._amount(answer)}, {_adjusted(answer)}"
                    if answer.n_rows
                    else "0, with no causal path"
                )
                yield f"  {amount}, if {arrows}"
            yield f"To settle it, say what comes before {self.treatment}, with tiers or a graph of your own."
        elif (answer := self.answers[0]).n_rows:
            yield f"{self.change} changes {self.measure} by {self._amount(answer)}."
            yield f"This is the total effect on average, from {answer.n_rows:,} rows, {_adjusted(answer)}."
        else:
            yield f"{effect} is 0 by the graph, which has no causal path from one to the other."
            yield "Nothing was estimated. If the graph may lack an edge, add it."

    def _caveats(self) -> Iterator[str]:
        if not self.overlaps:
            unmatched = max(answer.unmatched for answer in self.answers)
            yield (
                f"The groups hardly overlap: {unmatched:.0%} of the rows have almost no counterpart under"
                " the other treatment. The estimate extrapolates to them, and the interval may be too narrow."
            )
        yield from self.notes

    def _amount(self, answer: Answer) -> str:
        """To the second digit of the interval's width."""
        low, high = answer.interval
        digits = min(max(1 - math.floor(math.log10((high - low) / 2 or 1)), 0), 12)
        value, start, end = (f"{number:z,.{digits}f}" for number in (answer.estimate, low, high))
        return f"{value} ({100 * self.level:g}% interval {start} to {end})"


def merge_answers(answers: Iterable[Answer]) -> tuple[Answer, ...]:
    """Answers agree if they differ by less than an interval's margin. The first then stands for them all,
    with an interval that spans theirs.
    """
    groups: list[list[Answer]] = []
    for answer in sorted(answers, key=lambda answer: not answer.n_rows):
        if group := next((group for group in groups if _agree(group[0], answer)), None):
            group.append(answer)
        else:
            groups.append([answer])
    return tuple(group[0]._replace(interval=_span(group)) for group in groups)


def _agree(first: Answer, second: Answer) -> bool:
    return any(a.interval[0] <= b.estimate <= a.interval[1] for a, b in ((first, second), (second, first)))


def _span(answers: Iterable[Answer]) -> tuple[float, float]:
    ends = [end for answer in answers for end in answer.interval]
    return min(ends), max(ends)


def _adjusted(answer: Answer) -> str:
    return f"adjusted for {listed(answer.adjusted_for, MOST_NAMES) or 'nothing'}"
