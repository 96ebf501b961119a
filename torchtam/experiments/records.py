"""The file that each job leaves in its sweep's folder."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchtam.atomic import write_atomically

UNFINISHED = "The job did not finish: it was stopped, or is still running."

TARGET = "_target_"
SOURCE = "_source_"
"""Beside a plug-in's target, the digest of its code."""

# These say how much to run and what to return, and leave each replication as it is.
_NOT_HASHED = ("replications", "metric")


@dataclass
class Record:
    config: dict[str, Any]
    """Resolved. Where the data come from files, `data.digest` stands for their content."""
    launch: str = ""
    """Identifies the command that last ran the job. For jobs with plug-ins, a later one sorts later."""
    error: str | None = UNFINISHED
    traceback: str | None = None
    environment: dict[str, Any] = field(default_factory=dict)
    replications: list[dict[str, Any]] = field(default_factory=list)
    """For each finished one, in order: "results", which holds its numbers, and the method's details."""

    @property
    def settings(self) -> dict[str, Any]:
        """What determines a replication, under the names that the command line uses."""
        flat: dict[str, Any] = {}
        for key, value in self.config.items():
            if isinstance(value, dict):
                # To a plug-in, None is an argument like any other, and may differ from its default.
                null = "null" if TARGET in value else None
                flat |= {f"{key}.{inner}": null if each is None else each for inner, each in value.items()}
            elif key not in _NOT_HASHED:
                flat[key] = value
        return {key: value for key, value in flat.items() if value is not None}

    @property
    def sources(self) -> dict[tuple[str, ...], str]:
        """For each plug-in, its targets and the digest of their code."""
        parts = [self.config[group] for group in ("data", "method")]
        return {targets_in(part): part[SOURCE] for part in parts if SOURCE in part}

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:16]

    def path(self, folder: Path) -> Path:
        return folder / "jobs" / f"{self.key}.json"

    def save(self, folder: Path) -> None:
        path = self.path(folder)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(vars(self)))

    @classmethod
    def read(cls, path: Path) -> "Record":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is not a job's result: {error}") from None


def targets_in(config: Any) -> tuple[str, ...]:
    """The dotted paths of all the code that a config names, at any depth."""
    if isinstance(config, list):
        return tuple(sorted({target for each in config for target in targets_in(each)}))
    if not isinstance(config, dict):
        return ()
    keys = [TARGET, "path"] if str(config.get(TARGET)).startswith("hydra.utils.get_") else [TARGET]
    return tuple(
        sorted({*(str(config[key]) for key in keys if key in config), *targets_in([*config.values()])})
    )


def read_records(folder: Path) -> list[Record]:
    return [Record.read(path) for path in sorted(folder.glob("jobs/" + "[0-9a-f]" * 16 + ".json"))]
