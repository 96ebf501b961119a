"""From the config that Hydra composed to a job."""

from dataclasses import fields
from importlib.resources import files
from typing import Any

from omegaconf import DictConfig, OmegaConf

from torchtam.experiments.config import Job
from torchtam.experiments.records import TARGET


def job_from(config: DictConfig) -> Job:
    """Validate a composed config."""
    if OmegaConf.get_type(config) is dict:
        raise ValueError("a primary config of your own must start with `defaults: [config, _self_]`")
    _refuse_added_keys(config, "")
    parts: dict[str, Any] = {}
    for key in map(str, config):
        value = config[key]
        parts[key] = _choice(key, value) if isinstance(value, DictConfig) else value
    return Job(**parts)


def unknown_key(key: str, schema: Any) -> str:
    return f"unknown key {key}; the keys are {', '.join(_keys(schema))}"


def _choice(group: str, config: DictConfig) -> Any:
    is_plugin = TARGET in config.keys() and config[TARGET] is not None  # noqa: SIM118
    if not is_plugin:
        _refuse_added_keys(config, f"{group}.")
    try:
        return _plugin(group, config) if is_plugin else OmegaConf.to_object(config)
    except ValueError as error:
        named = str(error).partition(" ")[0].rstrip(":") in config.keys()  # noqa: SIM118
        raise ValueError(f"{group}.{error}" if named else f"{group}: {error}") from None


def _plugin(group: str, config: DictConfig) -> Any:
    from torchtam.experiments.plugins import PluginData, PluginMethod  # which load pandas

    resolved: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    inherited = _keys(OmegaConf.get_type(config))
    if inherited and (files("torchtam.conf") / group / f"{resolved['name']}.yaml").is_file():
        resolved["name"] = None  # or its results would pass for those of the choice it was added to
    given = {
        key: value for key, value in resolved.items() if value is not None or key not in {*inherited, "name"}
    }
    name = str(given.get("name") or str(given[TARGET]).rpartition(".")[2])
    try:
        return (PluginData if group == "data" else PluginMethod)(name, given)
    except ValueError as error:
        if extra := [key for key in inherited if key in given and key != "name"]:
            advice = f"It inherits {', '.join(extra)}; {group}=plugin starts with no keys"
            raise ValueError(f"{error}. {advice}") from None
        raise


def _keys(schema: Any) -> list[str]:
    return [] if schema is dict else [field.name for field in fields(schema)]


def _refuse_added_keys(config: DictConfig, prefix: str) -> None:
    """Hydra answers a misspelled key by suggesting `+key=`, which adds it to any schema, to no effect."""
    schema = OmegaConf.get_type(config)
    for key in config.keys() if schema is not dict else ():
        if key not in [*_keys(schema), *([TARGET] if prefix else [])]:
            raise ValueError(unknown_key(f"{prefix}{key!s}", schema))
