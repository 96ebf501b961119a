"""Levels of a text column that differ only in case."""

from collections import defaultdict
from dataclasses import replace

import torch

from torchtam.data.names import fold_case
from torchtam.data.table import Table

_MIN_WORD_LENGTH = 3
"""In shorter labels, such as the alleles A and a, case often carries the meaning."""
_MAX_TYPO_FRACTION = 0.1
"""Of a short label's rows, the fraction that its other spellings may have and still count as typos."""


def merge_case_variants(table: Table) -> tuple[Table, list[str]]:
    """Return `table` with each level's spellings merged into the commonest, and a note for each column.

    Declared and ordered columns stay as they are, as does one like AA, Aa and aa that would be constant.
    """
    columns, codes, notes = list(table.columns), table.codes, []
    for row, position in enumerate(table.positions("categorical")):
        column = columns[position]
        if column.reason != "text" or not 1 < len({*map(fold_case, column.levels)}) < len(column.levels):
            continue
        counts = torch.bincount(codes[row], minlength=len(column.levels)).tolist()
        targets = _choose_spellings(column.levels, counts)
        kept = sorted(set(targets))
        if len(kept) == len(targets):
            continue
        codes = codes.clone() if codes is table.codes else codes
        new_code = {old: new for new, old in enumerate(kept)}
        codes[row] = codes.new_tensor([*map(new_code.__getitem__, targets), len(kept)])[codes[row].long()]
        columns[position] = replace(column, levels=tuple(column.levels[code] for code in kept))
        variant, target = next((code, target) for code, target in enumerate(targets) if code != target)
        notes.append(
            f"In {column.name!r}, levels that differ only in case were merged, as"
            f" {column.levels[variant]!r} into {column.levels[target]!r}; categorical= keeps them apart."
        )
    return replace(table, columns=tuple(columns), codes=codes), notes


def _choose_spellings(levels: tuple[str, ...], counts: list[int]) -> list[int]:
    """Return the code of the level that each of `levels` is merged into."""
    variants, targets = defaultdict(list), list(range(len(levels)))
    for code, level in enumerate(levels):
        variants[fold_case(level)].append(code)
    are_words = max(map(len, levels)) >= _MIN_WORD_LENGTH
    for codes in variants.values():
        commonest = max(codes, key=counts.__getitem__)
        if are_words or counts[commonest] > (1 - _MAX_TYPO_FRACTION) * sum(counts[code] for code in codes):
            for code in codes:
                targets[code] = commonest
    return targets
