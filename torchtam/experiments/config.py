"""What a job's config becomes.

Each choice of the groups `data` and `method` is a dataclass that Hydra uses as its schema, and that does
the work it describes. Building one validates it, with a ValueError that starts with the key at fault.
To add a choice: subclass `Data` or `Method`, list the class in `launch.SCHEMAS`, and write its YAML file.
"""

import hashlib
import re
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from hydra.utils import to_absolute_path


@dataclass
class Data:
    name: str

    kind: ClassVar[str] = "table"
    """What `draw` returns. A job's method must learn from the same kind."""

    def draw(self, seed: int) -> Any:
        """One problem, which depends on nothing but this config, its files and the seed."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """What identifies the data in a job's file."""
        return asdict(self) | self._file_digest()

    def _file_digest(self) -> dict[str, str]:
        if not (files := self.files()):
            return {}
        digest = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return {"digest": digest.hexdigest()[:12]}

    def files(self) -> list[Path]:
        return []

    def has_truth(self) -> bool:
        return True

    def hides_nodes(self) -> bool:
        return False


@dataclass
class Method:
    name: str
    """The method's label in reports."""

    kind: ClassVar[str] = "table"
    metrics: ClassVar[tuple[str, ...]] = ()
    """The columns that `evaluate` gives where the truth is known."""
    library: ClassVar[str | None] = None
    """The outside distribution that does the work, whose version is recorded."""

    def settings(self) -> dict[str, Any]:
        """What identifies the method in a job's file."""
        return asdict(self)

    def metrics_on(self, data: Data) -> tuple[str, ...]:
        return self.metrics

    def warm_up(self, device: str) -> None:
        """Import and compile, so that the first `fit` is not charged for it."""

    def fit(self, problem: Any, *, seed: int, device: str) -> Any:
        raise NotImplementedError

    def timed_fit(self, problem: Any, *, seed: int, device: str) -> tuple[Any, float]:
        """The estimate, and the seconds that learning it took."""
        start = time.perf_counter()
        estimate = self.fit(problem, seed=seed, device=device)
        return estimate, time.perf_counter() - start

    def evaluate(self, estimate: Any, problem: Any) -> dict[str, float]:
        raise NotImplementedError

    def details(self, estimate: Any, problem: Any) -> dict[str, Any]:
        """What else the job's file keeps of a replication, as JSON. A "device" goes to results.csv too."""
        return {}


@dataclass
class Job:
    data: Any
    method: Any
    seed: int
    replications: int
    metric: str | None
    device: str
    threads: int | None

    def __post_init__(self) -> None:
        for group, base, example in (("data", Data, "synthetic"), ("method", Method, "default")):
            if not isinstance(getattr(self, group), base):
                raise ValueError(
                    f"{group} needs a _target_, or must extend a built-in choice: start its YAML file with "
                    f"`defaults: [{example}, _self_]`"
                )
        if self.data.kind != self.method.kind:
            raise ValueError(
                f"method={self.method.name} learns from a {self.method.kind}, "
                f"but data={self.data.name} is a {self.data.kind}"
            )
        at_least(0, seed=self.seed)
        at_least(1, replications=self.replications, threads=self.threads)
        self.check_metric(
            [*(self.method.metrics_on(self.data) if self.data.has_truth() else ["edges"]), "seconds"]
        )
        # Only the spelling: a cluster's login node has none of the GPUs that its jobs will get.
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}")

    def check_metric(self, offered: list[str]) -> None:
        if self.metric not in [None, *offered]:
            raise ValueError(f"metric must be one of {', '.join(offered)}, not {self.metric!r}")

    def settings(self) -> dict[str, Any]:
        return vars(self) | {"data": self.data.settings(), "method": self.method.settings()}


def at_least(least: int, **values: int | None) -> None:
    for key, value in values.items():
        if value is not None and value < least:
            raise ValueError(f"{key} must be at least {least}, not {value}")


def existing_file(key: str, path: str) -> Path:
    """Relative paths start where the command was typed, even under `hydra.job.chdir`."""
    file = Path(to_absolute_path(str(Path(path).expanduser())))
    if not file.is_file():
        raise ValueError(f"{key}: there is no file {path}")
    return file
