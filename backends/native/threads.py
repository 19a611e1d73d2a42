"""TVM's thread pool, set up so that it leaves the caller's process as it was."""

import ctypes
import os
import threading

from .code.tir import tvm

_SHARE_ALL_CORES = -3
"""TVM's other modes pin the calling thread to one core."""
_configure = tvm.get_global_func("runtime.config_threadpool")
_pool_threads = tvm.get_global_func("runtime.NumThreads")
_local = threading.local()


def _cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def available_threads() -> int:
    """One for each CPU that the process may use, or fewer if TVM_NUM_THREADS says so."""
    limit = os.environ.get("TVM_NUM_THREADS", "")
    return min(len(_cpus()), int(limit)) if limit.isdecimal() and int(limit) else len(_cpus())


def claim(threads: int) -> int:
    """Size this Python thread's pool, and return how many threads it will really run at once."""
    owner = getattr(_local, "owner", None)
    # A forked child inherits the pool without its threads.
    if threads == 1 or owner not in (None, os.getpid()):
        return 1
    if owner is None or _local.asked != threads or _pool_threads() != _local.granted:
        cpus = _cpus()
        _configure(_SHARE_ALL_CORES, min(threads, len(cpus)), [str(cpu) for cpu in cpus])
        _local.owner, _local.asked, _local.granted = os.getpid(), threads, _pool_threads()
    return _local.granted


def _wake_workers() -> None:
    """If they slept at a fork, the child would wait for them for ever as it exits. Woken, they spin for a while."""
    if getattr(_local, "owner", None) == os.getpid():
        _configure(_SHARE_ALL_CORES, 0, [str(cpu) for cpu in _cpus()])
        process = ctypes.CDLL(None)
        process.TVMBackendParallelLaunch(process.sched_yield, None, 0)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wake_workers)
