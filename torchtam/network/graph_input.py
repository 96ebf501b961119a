"""The encoded table, the edges and the settings that a network is fitted with."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from torchtam.data.inputs import list_column_names
from torchtam.data.kinds import read_requests
from torchtam.data.missing import parse_missing_values
from torchtam.data.table import Column, Table
from torchtam.graphs.dag import Adjacency
from torchtam.graphs.given import GivenGraph, read_graph
from torchtam.network.group_nodes import append_group_variables, check_acyclic, contract_edges, number_groups
from torchtam.network.state import Annotations
from torchtam.preprocessing.encoder import TYPE_OPTIONS, TableEncoder


class TrainingData(NamedTuple):
    table: Table
    """With the variable of each one-hot group after the columns, which are ignored."""
    columns: list[Column]
    """Of the network's nodes."""
    dag: Adjacency
    annotations: Annotations
    settings: Mapping[str, Any]
    """The options that the graph was learned with, if it is a result."""


def read_training_data(graph: Any, data: Any, options: Mapping[str, Any]) -> TrainingData:
    """Encode `data` as `learn` does. `options` are the keywords of `TableEncoder`."""
    table, encoder, dag, is_assumed = _encode_data(graph, data, options)
    one_hot = tuple(
        group for group in encoder.schema.one_hot_groups if table.columns[group[0]].kind != "ignored"
    )
    groups, columns = number_groups(one_hot, len(table.columns) + len(one_hot)), list(table.columns)
    is_modelled = np.array([column.kind != "ignored" for column in columns])
    dag, is_firm = (
        contract_edges(edges & np.outer(is_modelled, is_modelled), groups)
        for edges in (dag, dag & ~is_assumed)
    )
    table = append_group_variables(table, groups)
    check_acyclic(dag, table.columns, groups)
    columns = [replace(column, experiment=0) for column in (*columns, *table.columns[len(columns) :])]
    assumed = tuple((source, target) for source, target in np.argwhere(dag & ~is_firm).tolist())
    annotations = Annotations(one_hot, assumed, tuple(parse_missing_values(encoder.missing)))
    return TrainingData(table, columns, dag, annotations, getattr(graph, "settings", {}))


def _encode_data(
    graph: Any, data: Any, options: Mapping[str, Any]
) -> tuple[Table, TableEncoder, Adjacency, Adjacency]:
    """Return the table, its encoder, the edges among its columns, and those of them that are assumed."""
    if hasattr(graph, "settings"):
        if declared := [key for key in TYPE_OPTIONS if options.get(key) is not None]:
            raise ValueError(
                f"a result has its own column kinds: give {declared[0]}= to learn, or fit its edges"
            )
        dag, encoder = graph.adjacency.cpu().numpy(), TableEncoder.from_structure(graph, **options)
        return encoder.transform(data, keep_unused_levels=True), encoder, dag, read_graph(graph).is_assumed
    encoder, given = _fit_encoder(graph, data, options)
    names = [column.name for column in encoder.schema.columns]
    if not given.names:
        raise ValueError("the graph has no nodes")
    table, nodes = encoder.transform(data, keep_unused_levels=True), set(given.names)
    for column in table.columns:
        if column.name in nodes and column.kind == "ignored":
            raise ValueError(
                f"column {column.name!r} is in the graph, but was taken for {column.reason}:"
                " declare it categorical or continuous, or leave it out"
            )
    others = {position for position, name in enumerate(names) if name not in nodes}
    # Any column of a one-hot group stands for the whole variable.
    others.difference_update(*[group for group in encoder.schema.one_hot_groups if not others >= {*group}])
    given = given.over(names)
    return table.ignore_columns(others, "not in the graph"), encoder, given.dag, given.is_assumed


def _fit_encoder(graph: Any, data: Any, options: Mapping[str, Any]) -> tuple[TableEncoder, GivenGraph]:
    """Fit to the whole table, as `learn` would. If that is unreadable, only the graph's columns matter."""
    try:
        encoder = TableEncoder(**options).fit(data)
    except ValueError:
        names = list_column_names(data)
        declared = read_requests(**{key: options.get(key) for key in TYPE_OPTIONS})
        used = {*map(str, read_graph(graph, names).names), *declared}
        encoder = TableEncoder(**options, ignore=[name for name in names if str(name) not in used]).fit(data)
    return encoder, read_graph(graph, [column.name for column in encoder.schema.columns])
