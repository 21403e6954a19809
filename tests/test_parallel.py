import os
import threading
import time

import pytest
from joblib import parallel_config

from expert_env import parallel
from expert_env.parallel import Job, Payload, count_workers, run_jobs, validate_n_jobs


def get_process_id(*arguments):
    return os.getpid()


@pytest.mark.parametrize("use_threads", [False, True])
@pytest.mark.parametrize("n_jobs", [None, 1, 2])
def test_every_result_comes_with_its_key(n_jobs, use_threads):
    jobs = [Job(("square", base), pow, (base, 2, None), use_threads) for base in range(5)]
    assert dict(run_jobs(jobs, n_jobs)) == {("square", base): base**2 for base in range(5)}


def test_backend_without_generator_support_returns_every_batch():
    jobs = [Job(base, pow, (base, 2)) for base in range(40)]
    with parallel_config(backend="multiprocessing", n_jobs=2):
        assert count_workers(None) == 2
        assert dict(run_jobs(jobs, None)) == {base: base**2 for base in range(40)}


def test_thread_jobs_run_concurrently():
    barrier = threading.Barrier(2, timeout=10)
    jobs = [Job(index, barrier.wait, (), use_threads=True) for index in range(2)]
    assert sorted(result for _, result in run_jobs(jobs, 2)) == [0, 1]


def test_workers_start_by_default_only_for_long_jobs(monkeypatch):
    monkeypatch.setattr(parallel, "_count_cores", lambda: 2)
    jobs = [Job(index, os.getpid, ()) for index in range(2)]
    assert set(dict(run_jobs(jobs, None)).values()) == {os.getpid()}
    assert os.getpid() not in dict(run_jobs(jobs, None, is_long=True)).values()


def test_job_with_unserializable_argument_runs_in_calling_process():
    jobs = [
        Job("lock", get_process_id, (Payload(threading.Lock()),)),
        Job("closure", get_process_id, (Payload(lambda: None),)),
    ]
    process_ids = dict(run_jobs(jobs, 2))
    assert process_ids["lock"] == os.getpid()
    assert process_ids["closure"] != os.getpid()


def test_job_with_unserializable_result_runs_in_calling_process():
    jobs = [Job(index, lambda: Payload((os.getpid(), threading.Lock())), ()) for index in range(2)]
    assert [payload.content[0] for _, payload in run_jobs(jobs, 2)] == [os.getpid()] * 2


def test_crashed_worker_raises_child_process_error():
    with pytest.raises(ChildProcessError, match="a worker process died"):
        list(run_jobs([Job(index, os._exit, (1,)) for index in range(2)], 2))


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_invalid_n_jobs_is_rejected(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be a number of workers"):
        validate_n_jobs(n_jobs)


def test_worker_that_grows_is_not_replaced():
    def grow_process(n_bytes):
        os.retained_memory = b"x" * n_bytes  # As importing torch does
        time.sleep(1.1 if n_bytes else 0.2)  # Loky measures the memory once a second.
        return os.getpid()

    jobs = [Job(index, grow_process, (n_bytes,)) for index, n_bytes in enumerate([0, 0, 2**29, 2**29, 0, 0])]
    assert len({pid for _, pid in run_jobs(jobs, n_jobs=2)}) <= 2
