"""The facts about a processor that code is shaped to."""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding

CACHE_LINE = 64  # bytes
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # in versions 2 and 1


class Machine(NamedTuple):
    """A target, by LLVM's names for it."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}," in self.features + ","

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512bw") else 32 if self.has("avx2") else 16

    @property
    def registers(self) -> int:
        """How many vectors fit in registers."""
        return 16 if self.triple.startswith("x86") and self.vector_bytes < 64 else 32

    @property
    def has_free_masks(self) -> bool:
        """Whether part of a vector loads and stores as quickly as a whole one."""
        return self.vector_bytes == 64

    def lanes(self, dtype: np.dtype[Any], length: int | None = None) -> int:
        """The elements in a vector: a full one, or the shortest that holds `length`."""
        full = self.vector_bytes // max(dtype.itemsize, 4)
        return full if length is None else min(full, 1 << (length - 1).bit_length())


@functools.cache
def host() -> Machine:
    """This computer's processor."""
    features = binding.get_host_cpu_features().flatten()
    return Machine(binding.get_process_triple(), binding.get_host_cpu_name(), features)


@functools.cache
def _quotas(root: Path = Path("/")) -> list[int]:
    """The whole cores' worth of time that Linux allows to each control group that we are in.

    A container sees all the host's cores, and is paused whenever its threads overspend.
    """
    quotas, mount, folders = [], root / "sys/fs/cgroup", []
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                path = Path(group.lstrip("/"))
                folders += [mount / controllers / each for each in (path, *path.parents)]
    for folder in folders:
        for names in _QUOTA_FILES:
            with contextlib.suppress(OSError, ValueError):  # no limit is "max", or else -1
                text = " ".join((folder / name).read_text("utf-8") for name in names)
                quota, period = map(int, text.split())
                quotas += [max(quota // period, 1)] * (quota > 0)
    return quotas


def thread_count() -> int:
    """The cores that this process may use, or fewer if one of the usual settings says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts = [cores or 1, *_quotas()]
    for setting in _THREAD_SETTINGS:
        first = os.environ.get(setting, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            counts.append(int(first))
    return min(counts)
