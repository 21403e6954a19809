"""Timing helpers for the parts of speed.py."""

import time
from typing import NamedTuple


class Comparison(NamedTuple):
    """A row of speed.py's tables. Both times are measured in the same run."""

    label: str
    seconds: float
    baseline: str
    baseline_seconds: float


def time_once(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_best(function, repeats=5):
    """Return the minimum time of `repeats` calls, after a warm-up call that compiles and fills caches."""
    function()
    return min(time_once(function) for _ in range(repeats))
