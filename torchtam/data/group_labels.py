"""From a column of cluster labels or dates to the group index of each row."""

import warnings

import numpy as np
import torch

from torchtam.data.block import Block
from torchtam.data.study import Grouping
from torchtam.data.table import Name
from torchtam.ranks import gather, own_rank

GROUPING_REASONS = ("dates or times", "identifiers", "identifiers or free text")
"""The reasons of the ignored columns that may still group the rows."""


def index_groups(block: Block, name: Name | None) -> Grouping:
    """Return the grouping that the first column of `block` defines, over the rows of all ranks."""
    cells = block.cells[:, 0]
    cells = cells.detach().cpu().numpy() if isinstance(cells, torch.Tensor) else cells
    is_observed = cells == cells
    keys, inverse = np.unique(cells[is_observed], return_inverse=True)
    is_temporal = any(gather(block.origin == "dates"))  # a rank without rows has no type
    # Within one process the codes serve, which spares a million identifiers a trip through Python.
    if block.labels is not None and (is_temporal or own_rank() is not None):
        keys = np.array(block.labels.to_pylist(), object)[keys.astype(np.intp)]
    all_keys = np.unique(np.concatenate(gather(keys)))
    groups = all_keys.searchsorted(keys)
    if is_temporal and all_keys.dtype == object:
        times = _parse_dates(all_keys)
        is_temporal = times is not None
        groups = groups if times is None else np.unique(times, return_inverse=True)[1][groups]
    index = np.full(len(cells), -1)
    index[is_observed] = groups[inverse]
    return Grouping(name, torch.from_numpy(np.concatenate(gather(index))), is_temporal)


def _parse_dates(labels: np.ndarray) -> np.ndarray | None:
    """Return the times that `labels` spell, or None if no one order of day and month fits them all."""
    import pandas as pd

    for options in ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}):
        with warnings.catch_warnings(action="ignore"):  # pandas warns about the formats that do not fit
            times = pd.to_datetime(labels, utc=True, errors="coerce", **options)
        if times.notna().all():
            return np.asarray(times.tz_localize(None))
    return None
