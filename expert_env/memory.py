"""Reject a job that needs more memory than this process can allocate, before the job starts."""

from contextlib import suppress
from pathlib import Path

lazy import psutil

# Querying the limits reads several files, which takes longer than a small job.
_MIN_CHECKED_BYTES = 2**26
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller ("" is cgroup v2): the limit file, the usage file, and the statistic for reclaimable cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def require_memory(description: str, n_bytes: float) -> None:
    """Raise `MemoryError`, starting with `description`, if `n_bytes` exceeds the available memory."""
    if n_bytes < _MIN_CHECKED_BYTES:
        return
    available = get_available_memory()
    if n_bytes > available:
        raise MemoryError(
            f"{description} needs {n_bytes / 1e9:,.2f} GB of memory, and {available / 1e9:,.2f} GB is free"
        )


def get_available_memory() -> float:
    """Return the minimum of the bytes available to the machine, the container and the `ulimit`."""
    available = [psutil.virtual_memory().available, *_read_cgroup_available_bytes()]
    process = psutil.Process()
    if hasattr(process, "rlimit"):
        usage = process.memory_info()
        for resource, used_bytes in [(psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data)]:
            soft_limit = process.rlimit(resource)[0]
            if soft_limit != psutil.RLIM_INFINITY:
                available.append(soft_limit - used_bytes)
    return max(min(available), 0)


def _read_cgroup_available_bytes() -> list[int]:
    """Return the bytes left under the limit of each Linux control group that contains this process."""
    if not _CGROUP_MEMBERSHIP_PATH.exists():
        return []
    available = []
    for line in _CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        innermost = Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            with suppress(OSError, ValueError, KeyError):  # The group is not mounted, or its limit is "max".
                directory = _CGROUP_ROOT / controller / group
                limit_file, usage_file, cache_key = _CGROUP_FILES[controller]
                statistics = dict(row.split() for row in (directory / "memory.stat").read_text().splitlines())
                used_bytes = int((directory / usage_file).read_text()) - int(statistics.get(cache_key, 0))
                available.append(int((directory / limit_file).read_text()) - used_bytes)
    return available
