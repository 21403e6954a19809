import atexit
import os
import shutil
import tempfile

# Use an empty compile cache, so that no test depends on an earlier run. Child processes share it.
if "NUMBA_CACHE_DIR" not in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="expert-env-")
    atexit.register(shutil.rmtree, os.environ["NUMBA_CACHE_DIR"], ignore_errors=True)
os.environ["MPLBACKEND"] = "Agg"
# The tests run in parallel, where the threads of torch would spin-wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")
