"""Finding, checking and calling the function or class that a config's `_target_` names."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from hydra.utils import get_object, instantiate, to_absolute_path

from torchtam.experiments import sources
from torchtam.experiments.records import SOURCE, TARGET, targets_in

_HYDRAS_OWN = (TARGET, "_partial_", "_convert_", "_recursive_")


class Target:
    """A function, or a class whose instances have one of the `verbs` as a method.

    `config` holds `_target_` and the arguments. Offers are further keywords, for a callable that names them.
    """

    def __init__(self, config: dict[str, Any], verbs: tuple[str, ...]) -> None:
        if "_args_" in config:
            raise ValueError("_args_ cannot be used here; give the arguments by name")
        if (folder := to_absolute_path(".")) not in sys.path:
            sys.path.insert(0, folder)
        targets = targets_in(config)
        sources.read(targets)  # before they are imported
        self.path, self.callee = config[TARGET], _located(config[TARGET])
        for nested in targets:
            _located(nested)
        self.source = sources.digest(targets)  # only now, since a module may add to sys.path
        self.config = config
        is_class = inspect.isclass(self.callee)
        self.verb = next((verb for verb in verbs if is_class and verb in dir(self.callee)), None)

    def settings(self) -> dict[str, Any]:
        return self.config | {SOURCE: self.source}

    def takes(self, keyword: str) -> bool:
        callables = [self.callee, *([getattr(self.callee, self.verb)] if self.verb else [])]
        return any(keyword in _parameters(each) for each in callables)

    def check(self, n_inputs: int, offers: Iterable[str]) -> None:
        """Refuse arguments that the target does not take, and the lack of one that it needs."""
        try:
            signature = inspect.signature(self.callee)
        except ValueError:  # compiled code may have none
            return
        arguments = _named(self.callee, dict.fromkeys(offers)) | self._arguments()
        try:
            for bind in (signature.bind_partial, signature.bind):  # a misspelled name is also a missing one
                bind(*[None] * (0 if self.verb else n_inputs), **arguments)
        except TypeError as error:
            first = " with the table first" if n_inputs and not self.verb else ""
            raise ValueError(f"cannot call {self.path}{signature}{first}: {error}") from None

    def built(self, offers: Mapping[str, Any], *, always: bool = False) -> Callable[..., Any]:
        """Ready for its inputs. Every object is new, so no replication learns from the one before.

        With `always`, a `**kwargs` gets the offers too.
        """
        config = self.config if self.takes("name") else _without(self.config, "name")
        bound = instantiate({"_convert_": "all"} | config | {"_partial_": True})
        offers = {key: value for key, value in offers.items() if self.config.get(key) is None}
        call = partial(bound, **_named(self.callee, offers, always))
        if not self.verb:
            return call
        instance = call()
        method = getattr(instance, self.verb)

        def run(*inputs: Any) -> Any:
            returned = method(*inputs, **_named(method, offers, always))
            return instance if returned is None else returned

        return run

    def _arguments(self) -> dict[str, Any]:
        return _without(self.config, *_HYDRAS_OWN, *([] if self.takes("name") else ["name"]))


def _located(path: str) -> Any:
    try:
        found = get_object(path)
    except (Exception, SystemExit) as error:
        cause = error.__cause__ or error
        if isinstance(cause, ModuleNotFoundError) and f"{path}.".startswith(f"{cause.name}."):
            while cause.__context__:  # Hydra tries a missing attribute as a submodule
                cause = cause.__context__
        raise ValueError(f"{TARGET}: cannot load {path}: {type(cause).__name__}: {cause}") from None
    if not callable(found):
        raise ValueError(f"{TARGET}: {path} is a {type(found).__name__}, not a function or a class")
    return found


def _parameters(callee: Any) -> Mapping[str, inspect.Parameter]:
    with suppress(ValueError, TypeError):
        return inspect.signature(callee).parameters
    return {}


def _named(callee: Any, offers: Mapping[str, Any], always: bool = False) -> dict[str, Any]:
    """An offer of None leaves the parameter's default, if it has one."""
    parameters = _parameters(callee)
    if always and any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(offers)
    return {
        key: offers[key]
        for key, parameter in parameters.items()
        if key in offers and (offers[key] is not None or parameter.default is parameter.empty)
    }


def _without(config: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key not in keys}
