"""Imports and whole commands in a new process, with a cold and with a warm compilation cache."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from timing import Comparison, time_best, time_once

FIRST_PLAY_SCRIPT = "import expert_env, agents; expert_env.play(agents.AdaHedge(), 'HedgeAdversary-v0')"
COMMANDS = [
    "list",
    "benchmark",
    "benchmark --agent adahedge --losses table.csv",
    "reproduce",
    "train --steps 6400",
    "worst-case --agent adahedge --evaluations 100",
    "combine table.csv --outcome y",
]


def run_python(directory, cache_name, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(directory, cache_name))}
    subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=environment, check=True, capture_output=True
    )


def run_comparisons():
    with tempfile.TemporaryDirectory() as directory:
        table = np.random.default_rng(0).random((500, 4))
        np.savetxt(Path(directory, "table.csv"), table, delimiter=",", header="a,b,c,y", comments="")

        def time_python(*arguments):
            return time_best(partial(run_python, directory, "unused-cache", *arguments))

        baseline = "import gymnasium", time_python("-c", "import gymnasium")
        yield Comparison("import expert_env", time_python("-c", "import expert_env"), *baseline)
        yield Comparison("expert-env --help", time_python("-m", "expert_env", "--help"), *baseline)

        jobs = {"a first play": ["-c", FIRST_PLAY_SCRIPT]}
        jobs |= {f"expert-env {command}": ["-m", "expert_env", *command.split()] for command in COMMANDS}
        for index, (label, arguments) in enumerate(jobs.items()):
            run_job = partial(run_python, directory, f"cache-{index}", *arguments)
            cold_seconds = time_once(run_job)
            yield Comparison(f"{label}, warm", time_once(run_job), "cold", cold_seconds)
