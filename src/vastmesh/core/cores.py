"""How many cores there are to size a pool of threads or processes by."""

import math
import os
from pathlib import Path

_QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")
"""A container's CPU time and the period that it is counted over, as cgroup v2 gives them."""


def core_count() -> int:
    """Return how many cores this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota_us, period_us = map(int, _QUOTA_FILE.read_bytes().split())
    except (OSError, ValueError):  # There is no such file, or its quota is "max".
        return cores or 1
    return min(cores or 1, math.ceil(quota_us / period_us))
