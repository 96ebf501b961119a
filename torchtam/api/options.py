"""The keywords of `learn`, checked in one place."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

import torch

from torchtam.data.kinds import Scales, Selection
from torchtam.data.names import is_several
from torchtam.data.study_input import is_name, list_cluster_columns
from torchtam.data.table import Name
from torchtam.information.choice import ESTIMATORS
from torchtam.preprocessing.encoder import ENCODER_OPTIONS

Threshold = float | Literal["theory"] | None
NamedPairs = Iterable[tuple[Name, Name]]
Tiers = Iterable[Iterable[Name] | Name]

_CHOICES: dict[str, tuple[str | None, ...]] = {
    "method": ("auto", "tam", "min-entropy"),
    "boundary": ("pps", "backward"),
    "masking": ("single", "joint"),
    "estimator": (None, *ESTIMATORS),
}


@dataclass(kw_only=True, eq=False)
class Keywords:
    """The keywords of `learn`, as given. `TAM` and `Options` take their signatures from here."""

    method: str = "auto"
    boundary: str = "pps"
    masking: str = "single"
    estimator: str | None = None
    kappa: Threshold = None
    omega: Threshold = None
    theory_constant: float = 1.0
    required_edges: NamedPairs | None = None
    forbidden_edges: NamedPairs | None = None
    temporal_order: Tiers | None = None
    max_parents: int | None = None
    categorical: Selection = None
    continuous: Selection = None
    ordinal: Scales = None
    ignore: Selection = None
    missing: Any = None
    intervened: Any = None
    weights: Any = None
    clusters: Any = None
    hidden_causes: bool = False
    bootstrap: int | None = 0
    effort: float = 1.0
    time_limit: float | None = None
    device: str | torch.device = "auto"
    seed: int = 0
    progress: bool | None = None
    group: Any = None


@dataclass(kw_only=True, eq=False)
class Options(Keywords):
    """Checked keywords. Building one raises ValueError for a bad value."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """From the keywords that `arguments` has, and the defaults of the others."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(filter(None, choices))}, not {value!r}")
        for name in ("kappa", "omega"):
            self._check_number(name, Real, "a number of at least 0, 'theory' or None", also=(None, "theory"))
        self._check_number("theory_constant", Real, "a number of at least 0")
        self._check_number("effort", Real, "a number of at least 0")
        self._check_number("time_limit", Real, "a number of seconds", also=(None, math.inf))
        self._check_number("seed", Integral, "a whole number of at least 0")
        for name in ("max_parents", "bootstrap"):
            self._check_number(name, Integral, "a whole number of at least 0", also=(None,))
        for name in ("required_edges", "forbidden_edges"):
            edges = self._groups(name, "a list of (source, target) pairs")
            for edge in edges:
                if len(edge) != 2:
                    raise ValueError(f"{name} must hold (source, target) pairs, not {edge!r}")
        self._groups("temporal_order", "a list of tiers, each a list of columns")
        if self.hidden_causes not in (True, False):
            raise ValueError(f"hidden_causes must be True or False, not {self.hidden_causes!r}")
        if self.hidden_causes:
            self._check_for_hidden_causes()

    def get_encoder_options(self) -> dict[str, Any]:
        """Return the keywords of `TableEncoder`. Only the default method and estimator select types."""
        selects_types = self.method == "auto" and self.estimator is None
        return {key: getattr(self, key) for key in ENCODER_OPTIONS} | {"selects_types": selects_types}

    def thresholds(self, n_rows: int, n_variables: int) -> tuple[float | None, float | None]:
        """Kappa and omega, with "theory" as the rate of Theorem E.2."""
        d = max(n_variables, 2)
        log_d = math.log(d)
        rate = (d**3 * log_d * ((d / (n_rows * log_d)) ** 2 + log_d / math.sqrt(n_rows))) ** 0.25
        theory = self.theory_constant * rate
        return (
            theory if isinstance(self.kappa, str) else self.kappa,
            theory if isinstance(self.omega, str) else self.omega,
        )

    def settings(self) -> dict[str, Any]:
        """The options that shape the result, as plain values."""
        shaping = (field.name for field in fields(self) if field.name not in ("device", "progress", "group"))
        settings = {name: getattr(self, name) for name in shaping}
        for name in ("intervened", "weights"):  # a result must not carry a value for each row
            settings[name] = settings[name] if settings[name] is None or is_name(settings[name]) else True
        if not (self.clusters is None or self.clusters is False or list_cluster_columns(self.clusters)):
            settings["clusters"] = True
        return {name: _plain(value) for name, value in settings.items()}

    def _check_for_hidden_causes(self) -> None:
        if self.method != "auto":
            raise ValueError(f"method {self.method!r} assumes no hidden causes; leave the method out")
        if self.kappa is not None:
            raise ValueError("hidden_causes weighs each edge by its evidence; leave kappa out")
        if self.intervened is not None:
            raise ValueError(
                "hidden_causes needs rows that were only observed; drop the experiments' rows and intervened"
            )

    def _check_number(self, name: str, kind: type, expected: str, also: tuple[Any, ...] = ()) -> None:
        value = getattr(self, name)
        is_number = isinstance(value, kind) and not isinstance(value, bool)
        if value not in also and not (is_number and 0 <= float(value) < math.inf):
            raise ValueError(f"{name} must be {expected}, not {value!r}")

    def _groups(self, name: str, expected: str) -> list[list[Name]]:
        """Read an iterable once, into lists. A lone name is a group of one."""
        value = getattr(self, name)
        if value is None:
            return []
        if not isinstance(groups := _plain(value), list):
            raise ValueError(f"{name} must be {expected}, not {value!r}")
        groups = [group if isinstance(group, list) else [group] for group in groups]
        if any(isinstance(member, list) for group in groups for member in group):
            raise ValueError(f"{name} must be {expected}, not {value!r}")
        setattr(self, name, groups)
        return groups


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if is_several(value):
        return [_plain(item) for item in value]
    return value
