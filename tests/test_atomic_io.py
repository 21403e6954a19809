"""Outputs appear together or not at all, also under concurrent writers and I/O errors."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from expert_env.atomic_io import acquire_lock, replace_atomically, stage_outputs

NAMES = ["table.csv", "report.html"]


@pytest.fixture(autouse=True)
def change_to_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_outputs():
    return {path.name: path.read_text() for path in Path("out").iterdir()}


def write_outputs(text, names=NAMES, overwrite=False):
    with stage_outputs("out", NAMES, overwrite) as stage:
        for name in names:
            (stage.path / name).write_text(text)


def test_concurrent_writer_of_the_same_outputs_is_rejected():
    with stage_outputs("out", NAMES) as stage, ThreadPoolExecutor(1) as pool:
        with pytest.raises(OSError, match="another command is writing in out"):
            pool.submit(write_outputs, "second", overwrite=True).result()
        (stage.path / "table.csv").write_text("first")
    assert read_outputs() == {"table.csv": "first"}


def test_lock_is_mutually_exclusive():
    counter = Path("counter")
    counter.write_text("0")

    def increment_counter(_):
        with acquire_lock(counter, "timed out", timeout=30):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(100)))
    assert counter.read_text() == "100"


def test_full_disk_leaves_earlier_outputs_unchanged():
    write_outputs("old")
    with (
        pytest.raises(OSError, match=r"out.report\.html"),
        stage_outputs("out", NAMES, overwrite=True) as stage,
    ):
        (stage.path / "table.csv").write_text("new")
        with replace_atomically(stage.path / "report.html"):
            raise OSError(errno.ENOSPC, "No space left on device")
    assert read_outputs() == dict.fromkeys(NAMES, "old")


def test_failure_removes_the_directories_that_staging_created():
    Path("existing").mkdir()
    with pytest.raises(RuntimeError), stage_outputs("existing/new/out", NAMES):
        raise RuntimeError
    assert list(Path().rglob("*")) == [Path("existing")]


def test_overwrite_deletes_stale_outputs():
    write_outputs("old")
    with pytest.raises(FileExistsError):
        write_outputs("new")
    write_outputs("new", NAMES[:1], overwrite=True)
    assert read_outputs() == {"table.csv": "new"}


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file modes")
def test_temporary_file_has_the_permissions_of_its_target():
    Path("state").touch(0o600)
    with replace_atomically("state") as temporary_path:
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
