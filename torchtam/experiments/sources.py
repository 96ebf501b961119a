"""The code behind a `_target_`, as a digest that changes when the code is edited.

A process reads each file once, when it imports it, so an edit during a sweep leaves the digest true to the
code that runs.
"""

import ast
import hashlib
import importlib
import pkgutil
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path

_LIBRARY_FOLDERS = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
]

_contents: dict[tuple[str, Path], bytes] = {}
"""The user's modules by name and file, as they were when first read."""


@lru_cache(maxsize=1)
def begin(launch: str) -> None:
    """A process can outlive a command, as joblib's workers do. For a new one it drops edited modules."""
    importlib.invalidate_caches()
    if not all(path.is_file() and path.read_bytes() == content for (_, path), content in _contents.items()):
        for name, _ in _contents:
            sys.modules.pop(name, None)
        _contents.clear()
    digest.cache_clear()


@cache
def digest(targets: tuple[str, ...]) -> str:
    """Of the user's modules that the targets reach by imports, and of any library that holds a target."""
    packages = {package: _library_digest(package) for package, *_ in (name.split(".") for name in targets)}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in read(targets).items()}
    return hashlib.sha256(repr(sorted([*hashes.items(), *packages.items()])).encode()).hexdigest()[:12]


def read(targets: tuple[str, ...]) -> dict[str, bytes]:
    """The user's modules that the targets reach, found without running any."""
    found: dict[str, bytes] = {}
    waiting = list(targets)
    while waiting:
        for spec in _own_specs(waiting.pop()):
            if spec.has_location and spec.name not in found:
                found[spec.name] = _content(spec)
                waiting += _imported_names(found[spec.name], spec.parent)
    return found


def _content(spec: ModuleSpec) -> bytes:
    path = Path(str(spec.origin))
    if (spec.name, path) not in _contents:
        _contents[spec.name, path] = path.read_bytes()
        # Python trusts bytecode if the source has the same size and was saved in the same second.
        with suppress(OSError):
            Path(cache_from_source(path)).unlink()
    return _contents[spec.name, path]


def _own_specs(name: str) -> Iterator[ModuleSpec]:
    """For a.b.c, those of a, a.b and a.b.c that are modules, unless a is a library."""
    package, *parts = name.split(".")
    spec = _top_level(package)
    if spec is None or _is_library(spec):
        return
    yield spec
    for part in parts:
        finders = filter(None, map(pkgutil.get_importer, spec.submodule_search_locations or ()))
        inner = f"{spec.name}.{part}"
        if (spec := next(filter(None, (finder.find_spec(inner) for finder in finders)), None)) is None:
            return
        yield spec


def _top_level(package: str) -> ModuleSpec | None:
    try:
        return find_spec(package)
    except (ImportError, ValueError):  # such as __main__, which may have no spec
        return None


def _places(spec: ModuleSpec) -> list[Path]:
    places = spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else [])
    return [Path(place).resolve() for place in places]


def _is_library(spec: ModuleSpec) -> bool:
    return all(any(map(place.is_relative_to, _LIBRARY_FOLDERS)) for place in _places(spec))


@cache
def _library_digest(package: str) -> str:
    """Of every module, since following the imports of a large library would take many seconds."""
    spec, hashed = _top_level(package), hashlib.sha256()
    if spec is None or not _is_library(spec):
        return ""
    for place in _places(spec):
        for path in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
            hashed.update(path.read_bytes())
    return hashed.hexdigest()


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    """Inside functions too. `from a import b` gives a.b, whether or not b is a module."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a mistake that importing will report
        return
    for node in ast.walk(tree):
        with suppress(ImportError):  # a relative import outside any package
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    parent = resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in names)
                case ast.Call(
                    ast.Name("import_module") | ast.Attribute(_, "import_module"),
                    [ast.Constant(str(name)), *_],
                ):
                    yield resolve_name(name, package)
