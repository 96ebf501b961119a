"""Writing files so that a reader, or a crash, sees the old content or the new and never a part."""

import os
import shutil
import sys
import uuid
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]

_TEMPORARY_NAME = ".torchtam-{}.tmp"


def write_atomically(path: FilePath, content: str | bytes) -> None:
    """Replace the file at `path`, keeping its permissions and any link to it. Text is written as UTF-8."""
    write_together({path: content})


def write_together(contents: Mapping[FilePath, str | bytes]) -> None:
    """Likewise, but no file is replaced until all are on the disk, so a full disk leaves them all old."""
    targets = {path: _target(path) for path in contents}
    for directory in {target.parent for target in targets.values()}:
        _remove_stale_files(directory)
    temporary_paths = {}
    try:
        with ExitStack() as cleanup:
            for path, content in contents.items():
                temporary_paths[path] = _create_temporary_file(targets[path].parent, cleanup)
                with temporary_paths[path].open("wb") as file:
                    if targets[path].exists():
                        shutil.copymode(targets[path], temporary_paths[path])
                    file.write(content.encode() if isinstance(content, str) else content)
                    file.flush()
                    os.fsync(file.fileno())
            for path, temporary_path in temporary_paths.items():
                temporary_path.replace(targets[path])
    except OSError as error:  # it names the temporary file, or no file at all
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error


def _create_temporary_file(directory: Path, cleanup: ExitStack) -> Path:
    """Create an empty file in `directory` that is locked until `cleanup` exits and removes it."""
    while True:
        path = directory / _TEMPORARY_NAME.format(uuid.uuid4().hex)
        cleanup.callback(path.unlink, missing_ok=True)
        path.touch(exist_ok=False)
        if sys.platform != "win32":  # Windows cannot rename an open file
            with suppress(OSError):  # the file system has no locks, or the file is gone
                fcntl.flock(cleanup.enter_context(path.open("r+b")), fcntl.LOCK_EX)
        if path.exists():  # another writer may remove it before it is locked
            return path


def _remove_stale_files(directory: Path) -> None:
    """Remove the temporary files of killed writers, whose locks the kernel has released."""
    if sys.platform != "win32":
        for path in directory.glob(_TEMPORARY_NAME.format("*")):
            with suppress(OSError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()


def _target(path: FilePath) -> Path:
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    return target
