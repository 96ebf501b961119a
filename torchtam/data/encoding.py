"""From whatever the user holds to a `Table`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torchtam.data.block import Block, Encoded, Entries, Part, common_length, select_column
from torchtam.data.device import encode_block
from torchtam.data.group_labels import GROUPING_REASONS, index_groups
from torchtam.data.inputs import as_block, to_parts
from torchtam.data.kinds import Overrides, Request, Scales, Selection, check_requests, read_requests
from torchtam.data.limits import check_memory, check_names, check_shape
from torchtam.data.ordinal import as_ordinal
from torchtam.data.shards import check_shards, encode_shard
from torchtam.data.study import Study
from torchtam.data.study_input import list_cluster_columns, read_study, study_columns
from torchtam.data.table import Kind, Table
from torchtam.devices import CPU, or_on_cpu
from torchtam.ranks import gather_rows, own_rank


def encode(
    data: Any,
    *,
    categorical: Selection = None,
    continuous: Selection = None,
    ordinal: Scales = None,
    ignore: Selection = None,
    intervened: Any = None,
    weights: Any = None,
    missing: Any = None,
    clusters: Any = None,
    beside: Any = None,
) -> Table:
    """Decide each column's kind and encode it, on the device where the data lies.

    `data` is a tensor, an array, a frame, a dict of columns, a list of rows, a path, or an iterable of
    batches of these. `beside` holds further columns, to come last. The other keywords are those of `learn`.
    In a group of ranks, each brings its own rows and gets the table of all.
    """
    requests = read_requests(categorical=categorical, continuous=continuous, ordinal=ordinal, ignore=ignore)
    roles = study_columns(intervened, weights)
    overrides: Overrides = {name: request.kind for name, request in requests.items()}
    cluster_columns = list_cluster_columns(clusters)
    roles |= {name: "clusters" for name in cluster_columns if name not in overrides}
    overrides |= dict.fromkeys(roles, "ignored")
    parts = to_parts(
        data,
        {name for name, kind in overrides.items() if kind == "ignored"} - {*roles, *cluster_columns},
        continuous={name for name, kind in overrides.items() if kind == "continuous"},
        categorical={name for name, kind in overrides.items() if kind == "categorical"},
        missing=missing,
    )
    parts, n_rows = check_shards(parts)
    check_shape(n_rows, sum(len(part.names) for part in parts))
    parts += [] if beside is None else to_parts(beside, missing=missing)
    names = [name for part in parts for name in part.names]
    check_names(names)
    check_requests(requests, names)
    parts, study, experiments = read_study(parts, intervened, weights, clusters)
    n_rows = common_length(parts)
    device = next((part.cells.device for part in parts if isinstance(part.cells, torch.Tensor)), CPU)

    encoder = _encode_parts if own_rank() is None else encode_shard
    encoded, groupings = [], list(study.groupings)
    for item, block in encoder(parts, overrides):
        name = item.column.name
        encoded.append(_finished(item, block, requests.get(str(name))))
        if clusters is None and item.column.reason in GROUPING_REASONS:
            groupings.append(index_groups(select_column(block, name), name))
    study = study._replace(groupings=tuple(groupings))

    def stack(kind: Kind, small: torch.dtype, large: torch.dtype, device: torch.device) -> torch.Tensor:
        rows = [row for column, row in encoded if column.kind == kind and row is not None]
        dtype = large if any(row.itemsize > small.itemsize for row in rows) else small
        return _stack(rows, dtype, device) if rows else torch.empty((0, n_rows), dtype=dtype, device=device)

    def stack_all(device: torch.device) -> tuple[torch.Tensor, torch.Tensor, Study]:
        codes = stack("categorical", torch.uint8, torch.int32, device)
        return codes, stack("continuous", torch.float32, torch.float64, device), study.to(device)

    columns = [column for column, _ in encoded]
    for position, column in enumerate(columns) if roles or any(experiments) else ():
        if role := roles.get(str(column.name)):
            column = replace(column, reason=role, missing=0)
        columns[position] = replace(column, experiment=experiments[position])
    codes, values, study = or_on_cpu(device, stack_all)
    return Table(tuple(columns), gather_rows(codes), gather_rows(values), study)


def _encode_parts(parts: list[Part], overrides: Overrides) -> Iterator[tuple[Encoded, Block]]:
    parts.reverse()
    while parts:  # a file's columns are freed one by one
        kind = overrides.get(str(parts[-1].names[0]))
        block = as_block(parts.pop(), kind)
        yield from ((encoded, block) for encoded in encode_block(block, overrides))


def _finished(encoded: Encoded, block: Block, request: Request | None) -> Encoded:
    column = encoded.column
    option, order = request or (None, None)
    if option == "ignore":
        return Encoded(replace(column, missing=0), None)  # most inputs never read its cells
    if column.kind == "categorical" and (option == "ordinal" or (option is None and block.order)):
        column, row = as_ordinal(
            encoded, order, block.order, column.reason if option else "ordered categories"
        )
        if block.unordered_as and not option:
            column = replace(column, ordered=False, reason=block.unordered_as)
        return Encoded(column, row)
    return encoded


def _stack(rows: list[Entries], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    shape = len(rows), len(rows[0])
    # The rows often still make up the array that the host encoder wrote them to.
    base: Any = getattr(rows[0], "base", None)
    if device == CPU and np.shape(base) == shape and all(getattr(row, "base", None) is base for row in rows):
        return torch.from_numpy(base)
    if device == CPU:
        check_memory(shape[0] * shape[1] * dtype.itemsize, "encoding the data")
    return torch.stack([torch.as_tensor(row, dtype=dtype, device=device) for row in rows])
