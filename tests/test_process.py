"""Calls leave the process as they found it, and keep within its limits."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

import smoothaccessor as sa
from smoothaccessor.engine import execution
from smoothaccessor.smoothers.blas import serial_blas
from smoothaccessor.smoothers.threads import parallel_map
from tests.support import wave


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_gets_its_threads_back_whichever_thread_leaves_last():
    batch, entered, left = SimpleNamespace(n_series=2), threading.Event(), threading.Event()
    inside = []

    def outlast():
        with serial_blas(batch):
            entered.set()
            left.wait(10)
            inside.append(blas_threads())

    setter = threading.Thread(target=threadpool_limits, args=(2, "blas"))
    setter.start()
    setter.join()
    other = threading.Thread(target=outlast)
    with serial_blas(batch):
        other.start()
        entered.wait(10)
    left.set()
    other.join()
    assert (inside, blas_threads()) == ([{1}], {2})


def test_a_quota_of_one_core_means_no_threads(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 1)
    with execution.running(None):
        assert set(parallel_map(lambda _: threading.get_ident(), range(4))) == {threading.get_ident()}


@pytest.mark.slow
def test_a_worker_process_takes_one_thread_unless_told():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert [each.threads for each in pool.map(execution.running, [None, 3])] == [1, 3]


def test_the_memory_check_reads_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "_CGROUP_LIMITS", [limit := tmp_path / "memory.max", tmp_path / "absent"])
    limit.write_text("max\n")
    assert execution.memory_limit() > 200_000_000
    limit.write_text("200000000\n")
    with pytest.raises(ValueError, match="more than fits in memory"):
        wave().smooth.polynomial(at=sa.grid(10**7))
