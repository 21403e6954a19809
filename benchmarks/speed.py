"""Time every feature against a baseline in the same run, and print Markdown tables.

python benchmarks/speed.py [against_jax] [learners] [environments] [evaluation] [forecasts] [start_up]
"""

import importlib
import os
import platform
import sys

from expert_env.reporting.formatting import format_duration, format_number
from expert_env.reporting.html import describe_versions

# Each part is a module whose `run_comparisons` yields `timing.Comparison` rows.
PARTS = ["against_jax", "learners", "environments", "evaluation", "forecasts", "start_up"]

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        print(f"\n## {part}\n\n| Task | Time | Baseline | Baseline's time | Ratio |\n|---|--:|---|--:|--:|")
        for label, seconds, baseline, baseline_seconds in importlib.import_module(part).run_comparisons():
            print(
                f"| {label} | {format_duration(seconds)} | {baseline} | {format_duration(baseline_seconds)} "
                f"| {format_number(baseline_seconds / seconds)} |",
                flush=True,
            )
    print(f"\n{os.cpu_count()} cores, {platform.machine()}. {describe_versions()}")
