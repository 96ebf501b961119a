"""Applying the value labels of a Stata, SPSS or SAS column.

A label on only some values of a numeric variable either annotates the number ("90 or older" = 90) or replaces
it ("Don't know" = 98). Averaging a non-response code biases every estimate, so an undecided label is refused.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torchtam.data.arrow import from_numpy
from torchtam.data.block import UNORDERED_AS
from torchtam.data.kinds import HIGHEST_CODE, LABELLED_CODES

LabelledColumn = tuple[pa.Field, pa.Array]
Labels = Mapping[Any, str]
"""The label of each code."""

_ZERO_LABEL = re.compile(r"none|never|nothing|zero", re.IGNORECASE)
_CENSORED_LABEL = re.compile(
    r"\b(?:or|and) (?:more|older|over|above|higher|greater|up|less|fewer|younger|under|below|lower)\b"
    r"|\b(?:more than|less than|at least|at most|over|under) \W?\d|\d\+|[<>≤≥]",
    re.IGNORECASE,
)


def apply_labels(name: str, cells: Sequence[Any], labels: Labels, measure: str) -> LabelledColumn:
    """Return `cells` as categories named by `labels`, or as numbers if the labels only annotate some.

    `measure` is SPSS's level of measurement: "nominal", "ordinal", "scale" or "unknown".
    """
    plain = build_plain_column(name, cells)
    is_ordinal = measure == "ordinal" and pa.types.is_floating(plain[1].type)  # text is only in A to Z order
    if not (labels or is_ordinal):
        return plain
    codes, named = _collect_codes(cells, labels)
    are_few = len(codes) <= HIGHEST_CODE + 1
    if not (are_few or 2 * len(named) > len(codes)) or not (named or is_ordinal):
        return plain
    uses = Counter((levels := {code: named.get(code, _format_code(code)) for code in codes}).values())
    levels = {
        code: level if uses[level] == 1 else f"{level} ({_format_code(code)})"
        for code, level in levels.items()
    }
    if is_ordinal:
        return build_categorical_column(name, cells, levels if named else {c: c for c in codes}, None)
    return build_categorical_column(
        name, cells, levels, LABELLED_CODES if are_few and measure != "nominal" else "categories"
    )


def find_ambiguous_labels(cells: Sequence[Any], labels: Labels, measure: str) -> Labels:
    """Return the labelled values among the numbers in `cells` that may be non-response codes."""
    if not labels:
        return {}
    codes, named = _collect_codes(cells, labels)
    are_few, unlabelled_count = len(codes) <= HIGHEST_CODE + 1, len(codes) - len(named)
    # Mostly labelled, binary apart from its labels, or declared nominal: these codes are never averaged.
    is_categorical = unlabelled_count < max(len(named), 3) or (are_few and measure == "nominal")
    if is_categorical or not all(isinstance(code, int | float) for code in codes):
        return {}
    anchors = _find_scale_anchors(codes, labels, named) if are_few else []
    return {
        code: label
        for code, label in named.items()
        if code not in anchors and not _is_annotation(code, label)
    }


def refuse_ambiguous_labels(ambiguous: Mapping[str, Labels]) -> None:
    """Raise one ValueError for the labels of all columns in `ambiguous`, grouped by value and label."""
    columns: dict[tuple[Any, str], list[str]] = {}
    for name, labels in ambiguous.items():
        for code_and_label in labels.items():
            columns.setdefault(code_and_label, []).append(name)
    if columns:
        listing = "; ".join(
            f"{_format_code(code)} = {_quote(label)} in {', '.join(map(repr, names))}"
            for (code, label), names in columns.items()
        )
        missing = ", ".join(dict.fromkeys(_quote(label) for _, label in columns))
        raise ValueError(
            f"labelled values of numeric columns may be non-response codes or valid numbers: {listing}."
            f" List the labels of non-response codes in missing= (--missing), as in missing=[{missing}];"
            " list a column in continuous= (--continuous) to keep its numbers, or in ignore= (--ignore)"
        )


def build_categorical_column(
    name: str, cells: Sequence[Any], levels: Mapping[Any, Any], unordered_as: str | None
) -> LabelledColumn:
    """Dictionary-encode `cells`. `levels` gives each code's level, in the file's order."""
    index_of_code = {code: index for index, code in enumerate(levels)}
    indices = pc.cast(build_plain_column(name, list(map(index_of_code.get, cells)))[1], pa.int32())
    array = pa.DictionaryArray.from_arrays(
        indices, build_plain_column(name, list(levels.values()))[1], ordered=not unordered_as
    )
    return pa.field(name, array.type, metadata={UNORDERED_AS: unordered_as} if unordered_as else None), array


def build_plain_column(name: str, cells: Sequence[Any]) -> LabelledColumn:
    array = from_numpy(np.array(cells, object))
    return pa.field(name, array.type), array


def _collect_codes(cells: Sequence[Any], labels: Labels) -> tuple[list[Any], dict[Any, str]]:
    """Return the sorted distinct values of `cells`, and the labels that do more than repeat their code."""
    codes = sorted(set(cells) - {None, ""})
    trimmed = {code: labels.get(code, "").strip() for code in codes}
    return codes, {code: label for code, label in trimmed.items() if label not in ("", _format_code(code))}


def _format_code(code: Any) -> str:
    return f"{code:.15g}" if isinstance(code, int | float) else str(code)


def _quote(label: str) -> str:
    """Quote `label` without escapes, so that it can be copied into Python or a shell."""
    return f"'{label}'" if '"' in label else f'"{label}"'


def _is_annotation(code: float, label: str) -> bool:
    """Whether `label` states the value `code` itself: as zero, or as a top or bottom code such as "90+"."""
    if code == 0 and _ZERO_LABEL.fullmatch(label):
        return True
    numbers = re.findall(r"-?\d+(?:\.\d+)?", label.replace(",", ""))
    return bool(_CENSORED_LABEL.search(label)) and set(map(float, numbers)) == {code}


def _find_scale_anchors(codes: Sequence[float], labels: Labels, named: Labels) -> list[float]:
    """Return the points of the rating scale in `codes` if it is labelled at both ends, or else none.

    The scale is the run of codes around the unlabelled ones that has no wider gap than they have. A negative
    code below a non-negative scale is the usual non-response code, however close it is.
    """
    unlabelled = [code for code in codes if code not in named]
    step = max((high - low for low, high in pairwise(unlabelled)), default=1)
    # A label whose code no row has still marks an end of the scale.
    points = sorted({*codes, *(code for code in labels if isinstance(code, int | float))})
    runs: list[list[float]] = []
    for point in points:
        if point >= 0 or unlabelled[0] < 0:
            if not runs or point - runs[-1][-1] > step:
                runs.append([])
            runs[-1].append(point)
    scale = next(run for run in runs if unlabelled[0] in run)
    return scale if scale[0] < unlabelled[0] and scale[-1] > unlabelled[-1] else []
