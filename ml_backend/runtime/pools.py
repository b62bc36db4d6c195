"""This process's cores, the thread pools that feed networks on them, and the memory that threads hold back."""

import ctypes
import os
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache

from tracks.errors import PacerError


def _cores() -> int:
    if not (given := os.environ.get("PACER_CORES", "").strip()):
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not given.isdecimal() or int(given) < 1:
        raise PacerError(f"PACER_CORES must be a whole number of at least 1, not {given!r}")
    return int(given)


CORES = _cores()
WORKERS = min(CORES, 8)
"""How many pictures the CPU works on at once. Small networks run faster side by side than spread over cores."""


@cache
def thread_pool(purpose: str) -> Executor:
    """`WORKERS` threads that live as long as the process, so that their buffers and malloc arenas are reused.

    Each purpose has its own pool: a press's pictures do not queue behind a pre-label's. Never shut one down.
    """
    return ThreadPoolExecutor(WORKERS, thread_name_prefix=purpose)


def release_free_memory() -> None:
    """glibc gives each thread a malloc arena, which keeps the most that the thread ever used. Requests go to threads in
    turn, so a server would grow until each had met its largest request. Other C libraries have no such call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))
