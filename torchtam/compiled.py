"""How kernels are compiled."""

import hashlib
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numba.extending
import numpy as np
from numba.core import config, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

# Inside a kernel these are plain integers of a fixed width, which is how type checkers should see them.
int32 = cast(Callable[[Any], int], np.int32)
int64 = cast(Callable[[Any], int], np.int64)
uint64 = cast(Callable[[Any], int], np.uint64)
intrinsic = cast(Callable[[Callable[..., Any]], Callable[..., Any]], numba.extending.intrinsic)

_NOTICE_DELAY_SECONDS = 2.0

cache_directories: set[Path] = set()
"""The directories in which numba caches the kernels that have been imported."""


@contextmanager
def _enable_jit() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT, since kernels call LLVM intrinsics and cannot run as Python."""
    with global_compiler_lock:
        was_disabled = config.DISABLE_JIT  # type: ignore[attr-defined]
        config.DISABLE_JIT = False  # type: ignore[attr-defined]
        try:
            yield
        finally:
            config.DISABLE_JIT = was_disabled  # type: ignore[attr-defined]


class _Interruptible(CPUDispatcher):
    """numba runs Python to hand arrays back, and reports a Ctrl-C that lands there as a SystemError."""

    def __call__(self, *arguments: Any) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            raise cause if isinstance(cause, KeyboardInterrupt) else error from None

    def compile(self, signature: Any) -> Any:
        with _enable_jit():  # numba applies `jit` to its own overloads during compilation
            return super().compile(signature)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code for later processes."""
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
    with _enable_jit():
        dispatcher = numba.njit(error_model="numpy", **options)(function)
    dispatcher.__class__ = _Interruptible
    with suppress(RuntimeError):  # no folder is writable, not even the user's cache
        dispatcher.enable_caching()
        _key_on_source(dispatcher)
        cache_directories.add(Path(dispatcher.stats.cache_path))
    return cast(Function, dispatcher)


def _key_on_source(dispatcher: Any) -> None:
    """numba watches only a kernel's own file, though steps and constants from others are compiled in.

    It checks an index's version before unpickling the rest, which may name a class that is gone.
    """
    dispatcher._cache._cache_file._version = source_stamp()


@cache
def source_stamp() -> str:
    """Changes with any of the package's code, and with what compiles it."""
    digest = hashlib.sha256(f"{numba.__version__} {sys.version}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def step[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """A part of a kernel that allocates nothing, and so can skip numba's costly reference counting."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True} | options
    with _enable_jit():
        return cast(Function, numba.njit(error_model="numpy", **options)(function))


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel that allocates. Python cannot call it, which spares compiling a way in."""
    return step(function, _nrt=True)


def reordered_step[Function: Callable[..., Any]](function: Function) -> Function:
    """A step that may reorder and fuse its arithmetic, without which sums cannot use vector instructions."""
    return step(function, fastmath={"reassoc", "contract"})


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The index of the lowest set bit of an int64."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.boolean, False))

    return numba.int64(numba.int64), generate


@intrinsic
def claim(_: Any, marks: Any, index: Any) -> Any:
    """Set the lowest bit of a byte, and say whether it was zero: of all threads that try, one succeeds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        zero, one = (context.get_constant(numba.uint8, value) for value in (0, 1))
        before = builder.atomic_rmw("or", builder.gep(data, [arguments[1]]), one, "monotonic")
        return builder.icmp_unsigned("==", before, zero)

    return numba.boolean(marks, numba.int64), generate


@cache
def announce_compiling() -> None:
    logging.getLogger("torchtam").warning("torchtam: compiling for this machine; later runs skip this")


class _CompilationNotice(event.Listener):
    """Explains a slow run. A small kernel for one more dtype is over before anyone wonders."""

    _depth, _since = 0, 0.0

    def on_start(self, compilation: Any) -> None:
        self._since = self._since if self._depth else time.thread_time()
        self._depth += 1

    def on_end(self, compilation: Any) -> None:
        self._depth -= 1
        module = compilation.data["dispatcher"].py_func.__module__ or ""  # None for generated code
        if module.startswith("torchtam.") and time.thread_time() - self._since > _NOTICE_DELAY_SECONDS:
            announce_compiling()


event.register("numba:compile", _CompilationNotice())
