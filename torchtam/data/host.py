"""Encoding blocks that lie in host memory."""

import numpy as np

from torchtam.data.block import Block, Encoded
from torchtam.data.kinds import FEW_VALUES, Overrides, Profile, Rule, decide, levels_of
from torchtam.data.limits import check_memory
from torchtam.data.narrow import encode_narrow
from torchtam.data.table import Column, Kind, Name

_CELLS_IN_CACHE = 1 << 16
_GLANCE = 64


def encode_on_host(block: Block, overrides: Overrides, rule: Rule = decide) -> list[Encoded]:
    table = np.asarray(block.cells)
    check_memory(table.size, "encoding the data")
    codes, distinct, missing = encode_narrow(table)
    wide = iter(_transpose(table, [j for j, values in enumerate(distinct) if values is None]))
    encoded = []
    for j, (name, values, holes) in enumerate(zip(block.names, distinct, missing, strict=True)):
        override = overrides.get(str(name))
        if values is None:
            encoded.append(_encode_wide(block, name, next(wide), override, rule))
            continue
        low, high = (values[0], values[-1]) if values else (0, 0)
        profile = Profile(name, len(table) - holes, len(values), low, high, True)
        kind, reason = rule(profile, block.origin, override)
        if kind == "categorical":
            levels = levels_of(block, values, whole=True)
            encoded.append(Encoded(Column(name, kind, reason, levels, holes), codes[j]))
        else:
            row = np.array([*values, np.nan], np.float32)[codes[j]] if kind == "continuous" else None
            encoded.append(Encoded(Column(name, kind, reason, (), holes), row))
    return encoded


def _transpose(table: np.ndarray, columns: list[int]) -> np.ndarray:
    """These columns as the rows of a new array."""
    check_memory(len(columns) * len(table) * table.itemsize, "encoding the data")
    rows = np.empty((len(columns), len(table)), table.dtype)
    if columns:
        step = max(_CELLS_IN_CACHE // len(columns), 64)
        chosen = slice(None) if len(columns) == table.shape[1] else np.array(columns)
        for top in range(0, len(table), step):
            rows[:, top : top + step] = table[top : top + step, chosen].T
    return rows


def _encode_wide(block: Block, name: Name, row: np.ndarray, override: Kind | None, rule: Rule) -> Encoded:
    """A column with fractions, or with values far apart."""
    floating = row.dtype.kind == "f"
    missing = int(np.count_nonzero(np.isnan(row))) if floating else 0
    observed = row[~np.isnan(row)] if missing else row
    low, high = observed.min().item(), observed.max().item()
    glance = set(observed[:_GLANCE].tolist())
    # Floats too large to have a fraction tell nothing by lacking one.
    whole = not floating or (
        all(map(float.is_integer, glance))
        and max(-low, high) * np.finfo(row.dtype).eps.item() < 2
        and np.array_equal(observed, np.rint(observed))
    )
    n_distinct = len(glance)
    if whole or override == "categorical" or n_distinct <= FEW_VALUES:
        n_distinct = len(distinct := _sorted_distinct(observed))
    kind, reason = rule(Profile(name, len(observed), n_distinct, low, high, whole), block.origin, override)
    if kind == "ignored":
        return Encoded(Column(name, kind, reason, (), missing), None)
    if kind == "continuous":
        return Encoded(Column(name, kind, reason, (), missing), row if floating else row.astype(np.float64))
    # NaN sorts last, so a missing cell gets the number of levels.
    codes = np.searchsorted(distinct, row).astype(np.uint8 if len(distinct) < 256 else np.int32)
    return Encoded(Column(name, kind, reason, levels_of(block, distinct.tolist(), whole), missing), codes)


def _sorted_distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique`, which hashes integers and is then many times slower than a vectorised sort."""
    ordered = np.sort(values)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]
