from pathlib import Path

import psutil
import pytest

from expert_env import memory


@pytest.mark.parametrize(
    ("line", "limit", "usage", "cached"),
    [
        ("0::/jobs/7", "jobs/memory.max", "jobs/memory.current", "inactive_file"),
        (
            "4:memory:/x",
            "memory/memory.limit_in_bytes",
            "memory/memory.usage_in_bytes",
            "total_inactive_file",
        ),
    ],
)
def test_cgroup_limit_is_respected(tmp_path, monkeypatch, line, limit, usage, cached):
    monkeypatch.chdir(tmp_path)
    Path(limit).parent.mkdir()
    Path(limit).with_name("memory.stat").write_text(f"anon 5\n{cached} {10**8}\n")
    for name, text in [("cgroup", f"2:cpu:/\n{line}"), (limit, 4 * 10**8), (usage, 3 * 10**8)]:
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_PATH", Path("cgroup"))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", Path())
    memory.require_memory("this", 1.9e8)
    with pytest.raises(MemoryError, match=r"0\.20 GB is free"):
        memory.require_memory("this", 2.1e8)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no ulimit -v")
def test_address_space_limit_is_respected():
    process = psutil.Process()
    original_limits = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 10**8, original_limits[1]))
    try:
        with pytest.raises(MemoryError, match=r"0\.(09|10) GB is free"):
            memory.require_memory("this", 2e8)
    finally:
        process.rlimit(psutil.RLIMIT_AS, original_limits)
