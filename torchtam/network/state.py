"""Reading and writing the `state_dict` of a network. Keys that later versions added are optional."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from torchtam.data.table import Column
from torchtam.graphs.formats_json import column_from_plain, column_to_plain
from torchtam.network.assumed_arrows import Arrow
from torchtam.network.families import Categorical, Fixed, Gaussian, Ignored, Mechanism, Ordinal
from torchtam.network.group_nodes import list_indicators, number_groups
from torchtam.network.strata import Strata
from torchtam.network.support import RestrictedGaussian
from torchtam.network.terms import Curve, Terms, Warp
from torchtam.network.unseen_values import accepts_unseen_values
from torchtam.preprocessing.one_hot import OneHot


class Annotations(NamedTuple):
    """What a fitted network knows besides its columns and families."""

    one_hot_groups: tuple[OneHot, ...] = ()
    assumed_arrows: tuple[Arrow, ...] = ()
    missing: tuple[str, ...] = ()
    """The values that `missing=` declared, as text."""


class Layout(NamedTuple):
    """All of a network but its tensors. `columns` and `parents` include the variables of one-hot groups."""

    columns: Sequence[Column]
    parents: list[list[int]]
    annotations: Annotations


def encode_layout(layout: Layout) -> Tensor:
    """Return `layout` as the bytes of a JSON text, so that a state holds only tensors."""
    columns = (
        replace(column, reason=column.reason if accepts_unseen_values(column) else "stated", missing=0)
        for column in layout.columns
    )
    plain = {"columns": [*map(column_to_plain, columns)], "parents": layout.parents}
    text = json.dumps(plain | layout.annotations._asdict())
    return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8).clone()


def decode_layout(state: Tensor) -> Layout:
    """Invert `encode_layout`."""
    plain = json.loads(bytes(state.tolist()))
    groups, arrows = (tuple(map(tuple, plain.get(key, ()))) for key in ("one_hot_groups", "assumed_arrows"))
    annotations = Annotations(groups, arrows, tuple(plain.get("missing", ())))
    return Layout([*map(column_from_plain, plain["columns"])], plain["parents"], annotations)


def load_families(state: Mapping[str, Tensor], layout: Layout) -> list[Mechanism]:
    """Return the family of each node in a network's `state`."""
    indicators = list_indicators(number_groups(layout.annotations.one_hot_groups, len(layout.columns)))
    return [
        indicators.get(node) or _load_family(own, node, layout)
        for node, own in enumerate(_split_state(state, layout))
    ]


def adopt_state_forms(
    state: Mapping[str, Tensor], columns: Sequence[Column], families: nn.ModuleList, like: Tensor
) -> tuple[list[Column], Annotations]:
    """Replace each of `families` whose form differs in `state`, as it may between fits of one graph.

    Return `columns` with the state's properties, and its annotations.
    """
    layout = decode_layout(state["_extra_state"])
    theirs, ours = ([(c.name, c.kind, c.levels) for c in of] for of in (layout.columns, columns))
    if theirs != ours or layout.parents != [family.parents for family in families]:
        raise ValueError("this state is of another graph or other levels: use from_state_dict")
    for node, own in enumerate(_split_state(state, layout)):
        shapes, present = (
            {key: x.shape for key, x in of.items()} for of in (own, families[node].state_dict())
        )
        if shapes and shapes != present:
            families[node] = _load_family(own, node, layout).to(like)
    return [
        replace(
            a, ordered=b.ordered, missing_codes=b.missing_codes, reason=b.reason if a.levels else a.reason
        )
        for a, b in zip(columns, layout.columns, strict=True)
    ], layout.annotations


def _split_state(state: Mapping[str, Tensor], layout: Layout) -> list[dict[str, Tensor]]:
    """Return the `state_dict` of each family in a network's `state`."""
    states: list[dict[str, Tensor]] = [{} for _ in layout.columns]
    for key, value in state.items():
        if key.startswith("families."):
            _, node, name = key.split(".", 2)
            states[int(node)][name] = value
    return states


def _load_family(state: Mapping[str, Tensor], node: int, layout: Layout, prefix: str = "") -> Any:
    """Return the family of `node` whose own `state_dict` is in `state` under `prefix`."""

    def copy(name: str) -> Any:
        tensor = state.get(prefix + name)
        return None if tensor is None else tensor.detach().clone()

    def load_curve(name: str) -> Any:
        if (heights := copy(f"{name}.heights")) is None:
            return None
        return Curve(
            heights, copy(f"{name}.knots"), copy(f"{name}.tails"), load_curve(f"{name}.continuation")
        )

    columns, parents = layout.columns, layout.parents[node]
    if columns[node].kind == "ignored":
        return Ignored()
    if (value := copy("value")) is not None:
        return Fixed(value)
    factors = [parent for parent in parents if columns[parent].kind == "categorical"]
    terms: Any = [parent for parent in parents if parent not in factors]
    logits, aliases = copy("logits"), copy("strata.aliases")
    if (kept := copy("terms.kept")) is not None:
        curves = [load_curve(f"terms.curves.{index}") for index in range(len(parents))]
        terms = Terms(parents, curves, kept, copy("terms.products"))
        factors *= logits is not None and (len(logits) > 1 or aliases is not None)
    if (first_cut := copy("first_cut")) is not None:
        return Ordinal(terms, first_cut, copy("log_gaps"), copy("slopes"))
    level_counts = [len(columns[factor].levels) for factor in factors]
    level_counts = level_counts if aliases is None else (aliases.amax(1) + 1).tolist()
    strata = Strata(factors, level_counts, copy("strata.seen"), aliases)
    if logits is not None:
        return Categorical(strata, terms, logits, copy("slopes"), copy("is_allowed"))
    warp = (
        None if copy("warp.knots") is None else Warp(*map(copy, ("warp.heights", "warp.knots", "warp.tails")))
    )
    normal = copy("intercept"), copy("slopes"), copy("log_scale")
    noise = map(copy, ("spread_of", "spread", "spread_range", "noise_shape"))
    family = Gaussian(strata, terms, *normal, warp, *noise)
    if (bounds := copy("bounds")) is None:
        return family
    gate = _load_family(state, node, layout, "gate.") if "gate.logits" in state else None
    return RestrictedGaussian(family, bounds, copy("is_integer"), copy("point_masses"), gate)
