"""Atomic writes: a reader sees the old output or the new one, never a partial file."""

import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

lazy import filelock

type _PathLike = str | os.PathLike[str]


@contextmanager
def replace_atomically(path: _PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds.

    If `path` exists, the temporary file has its permissions before anything is written.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name}")
    try:
        if target.exists():
            temporary_path.touch(stat.S_IMODE(target.stat().st_mode) | stat.S_IWUSR)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        _replace_file(temporary_path, target)
    except OSError as error:
        if error.errno and error.filename in (None, temporary_path, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _replace_file(source: Path, target: Path) -> None:
    if target.exists():
        shutil.copymode(target, source)
    source.replace(target)


def require_no_outputs(directory: _PathLike, names: Iterable[str]) -> None:
    """Raise `OSError` if `directory` contains any of `names`, or if it or a parent is a file."""
    directory = Path(directory)
    _require_directory_path(directory)
    for name in names:
        if (directory / name).exists():
            raise FileExistsError(
                f"{directory / name} exists; choose another directory, or pass --overwrite (overwrite=True)"
            )


def _require_directory_path(directory: Path) -> None:
    for path in (directory, *directory.parents):
        if path.is_file():
            raise NotADirectoryError(f"{path} is a file, not a directory")


@dataclass
class StagingDirectory:
    """A hidden directory that holds outputs until they are complete."""

    output_directory: Path
    """The output directory."""
    path: Path
    """The directory to write to."""
    _stale_names: set[str]

    def publish(self) -> None:
        """Move the staged files to the output directory, and delete an earlier run's other outputs."""
        names = [path.name for path in self.path.iterdir()]
        for name in self._stale_names.difference(names):
            (self.output_directory / name).unlink(missing_ok=True)
        self._stale_names.clear()
        for name in names:
            _replace_file(self.path / name, self.output_directory / name)


@contextmanager
def stage_outputs(
    directory: _PathLike, names: Iterable[str], overwrite: bool = False
) -> Iterator[StagingDirectory]:
    """Lock the outputs `names` in `directory`, and publish those that the block writes if it succeeds.

    Enter it before a long computation. It raises `OSError` if `directory` is not writable, if another command
    is writing the same outputs, or if one of them exists and `overwrite` is false.
    """
    directory = Path(directory)
    names = list(names)
    with _create_staging_path(directory) as staging_path, ExitStack() as stack:
        # The last name is the report, the output that different commands have in common.
        message = f"another command is writing in {directory}; choose another directory"
        lock_path = stack.enter_context(acquire_lock(directory / names[-1], message))
        stack.callback(_remove_lock_file, lock_path)
        if not overwrite:
            require_no_outputs(directory, names)
        for name in names:
            if (directory / name).is_dir():
                raise IsADirectoryError(f"{directory / name} is a directory, so it cannot be replaced")
        stage = StagingDirectory(directory, staging_path, set(names))
        try:
            yield stage
        except OSError as error:
            if error.filename and Path(error.filename).parent == staging_path:
                error.filename = str(directory / Path(error.filename).name)
            raise
        stage.publish()


@contextmanager
def _create_staging_path(directory: Path) -> Iterator[Path]:
    """Yield a temporary subdirectory of `directory`. On exit, remove the new parents that are empty."""
    _require_directory_path(directory)
    with ExitStack() as stack:
        for path in reversed((directory, *directory.parents)):
            if not path.exists():
                stack.callback(remove_if_empty, path)
        try:
            directory.mkdir(parents=True, exist_ok=True)
            staging_path = stack.enter_context(
                tempfile.TemporaryDirectory(prefix=".unfinished-", dir=directory)
            )
        except OSError as error:
            raise OSError(
                f"cannot write in {directory}: {error.strerror}; choose another directory"
            ) from None
        yield Path(staging_path)


@contextmanager
def acquire_lock(path: _PathLike, timeout_message: str, timeout: float = 0) -> Iterator[Path]:
    """Lock `path` against other processes and threads, and yield the path of the hidden lock file.

    Raise `BlockingIOError(timeout_message)` if the lock is not available within `timeout` seconds.
    """
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), is_singleton=True)
    try:
        acquired_lock = lock.acquire(timeout)
    except filelock.Timeout:
        raise BlockingIOError(timeout_message) from None
    with acquired_lock:
        yield Path(lock.lock_file)


def _remove_lock_file(path: Path) -> None:
    with suppress(OSError):  # On Windows, the file is removed on release instead.
        path.unlink()


def remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
