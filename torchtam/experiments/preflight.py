"""Refusing a sweep with a bad value before any of its jobs starts. Hydra checks only keys and types."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import fields, is_dataclass
from itertools import product
from pathlib import Path
from typing import Any, ClassVar

from hydra import compose
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import ConfigAttributeError, OmegaConfBaseException

from torchtam.experiments.composed import job_from, unknown_key
from torchtam.experiments.config import Job

_OF_A_JOB = re.compile(rf"\$\{{\s*({'|'.join(field.name for field in fields(Job))})\b")
"""An interpolation whose value may differ from job to job."""


class Preflight(Callback):
    folders: ClassVar[list[Path]] = []
    """Where the jobs last checked will write. `hydra.main` tells its caller nothing."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        _defer_interpolations(config)
        swept = OmegaConf.select(config, "hydra.sweeper.params") or {}
        _check(config, [f"{key}={values}" for key, values in swept.items()])

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        _check(config, [])


def output_folder(settings: Any) -> Path:
    """From the `hydra` part of a config."""
    return Path(
        settings.runtime.cwd, (settings.sweep if settings.mode == RunMode.MULTIRUN else settings.run).dir
    )


def refusal(error: Exception) -> SystemExit:
    """Hydra's own answer to a misspelled key is several lines, which advise adding the key."""
    cause, message = error.__cause__, str(error)
    if isinstance(cause, ConfigAttributeError) and is_dataclass(cause.object_type):
        message = unknown_key(str(cause.full_key), cause.object_type)
    elif cause:
        message += ": " + str(cause).partition("\n")[0]
    return SystemExit(f"torchtam: error: {message}")


def _check(config: DictConfig, swept: list[str]) -> None:
    try:
        output_folder(config.hydra)  # fixes ${now:...} before the copy
        whole, folders = deepcopy(config), set()
        arguments = [*swept, *_unresolved(config.hydra.overrides.task)]
        for job_config in _job_configs(config.hydra.job.config_name, arguments):
            job_from(job_config)
            for key in job_config:
                whole[key] = job_config[key]
            folders.add(output_folder(whole.hydra))
    except (ValueError, HydraException, OmegaConfBaseException) as error:
        # Hydra would turn an Exception from a callback into a warning, and carry on.
        raise refusal(error) from None
    Preflight.folders = sorted(folders)


def _defer_interpolations(config: DictConfig) -> None:
    """Hydra resolves `hydra.sweeper.params` before any key is swept, but leaves overrides to each job."""
    if not (params := OmegaConf.select(config, "hydra.sweeper.params")):
        return
    deferred = {key: value for key, value in _unresolved(params).items() if _OF_A_JOB.search(str(value))}
    overrides = config.hydra.overrides
    with flag_override(params, ["readonly", "struct"], False), flag_override(overrides, "readonly", False):
        for key in deferred:
            del params[key]
        overrides.task = [
            *(f"{key}={value}" for key, value in deferred.items()),
            *_unresolved(overrides.task),
        ]


def _unresolved(node: Any) -> Any:
    return OmegaConf.to_container(node, resolve=False)


def _job_configs(config_name: str, arguments: list[str]) -> Iterator[DictConfig]:
    """Composing is slow, so it is done once for each choice of groups, and swept values are set in place."""
    parser = OverridesParser.create()
    loader = GlobalHydra.instance().config_loader()
    overrides = {override.get_key_element(): override for override in parser.parse_overrides(arguments)}
    composed, values = [], {}
    for override in overrides.values():
        lines = _alternatives(override)
        if override.is_sweep_override() and not loader.get_group_options(override.key_or_group):
            values[override.key_or_group] = [parser.parse_override(line).value() for line in lines]
            lines = lines[:1]
        composed.append(lines)
    for choice in product(*composed):
        config = compose(config_name, list(choice))
        for combination in product(*values.values()):
            for key, value in zip(values, combination, strict=True):
                OmegaConf.update(config, key, value, merge=False)  # not into the last combination
            yield config


def _alternatives(override: Override) -> list[str]:
    key = override.get_key_element()
    if override.is_discrete_sweep():
        return [f"{key}={value}" for value in override.sweep_string_iterator()]
    if override.is_interval_sweep():  # a sweeper such as Optuna picks the points
        interval: Any = override.value()
        middle = (interval.start + interval.end) / 2
        return [f"{key}={int(middle) if 'int' in interval.tags else middle}"]
    return [str(override.input_line)]
