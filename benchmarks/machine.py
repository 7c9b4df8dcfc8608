"""What the process and the processor cost or allow: import time, memory and peak arithmetic."""

import ctypes
import os
import platform
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from itertools import pairwise
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.timing import Process


def import_times():
    """Seconds to import each package in a new interpreter."""
    code = "import time; t = time.perf_counter(); import {}; print(time.perf_counter() - t)"
    times = {"numpy": [], "tinygrad_nn": []}
    # An installed package has its bytecode, so a checkout is allowed to write its own.
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for _ in range(15):
        for name, each in times.items():
            command = [sys.executable, "-c", code.format(name)]
            each.append(float(subprocess.check_output(command, env=settings)))
    return {name: statistics.median(each) for name, each in times.items()}


def _peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def peak_memory(builder, work):
    """The most memory that a process has held after 20 steps. Linux only."""
    with Process() as process:
        process.build(f"engines.{builder}", work)(20)
        return process.call(_peak_bytes)


def peak_flops():
    """float32 operations a second, from multiply-adds on registers alone, on every core."""
    from tinygrad_nn.compiler import machine
    from tinygrad_nn.compiler.llvm import kernel
    from tinygrad_nn.compiler.llvm.library import Library

    host, dtype, turns, chains = machine.host(), np.dtype(np.float32), 20_000_000, 12
    code, lanes, threads = kernel.Kernel([], host), host.lanes(dtype), machine.thread_count()
    starts = [code.constant(k, dtype, lanes) for k in range(chains)]
    sums = code.loop(turns, 1, lambda _, s: [x.intrinsic("fmuladd", 0.5, x) for x in s], starts)
    code.status = sum(sums).across(lambda a, b: a + b).reinterpreted("i")
    library = Library("\n".join([code.text("spin"), *code.declarations]), host)
    spin = ctypes.CFUNCTYPE(ctypes.c_int)(library.function("spin"))
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(7):
            start = time.perf_counter()
            list(pool.map(lambda _: spin(), range(threads)))
            times.append(time.perf_counter() - start)
    return 2 * turns * chains * lanes * threads / min(times)


def flops(work):
    """The operations in a step's products: forward, to the weights, and to all but the input."""
    side, layers = 28, []
    for nin, nout in pairwise(work.channels):
        layers.append(nin * nout * 25 * (side - 4) ** 2)
        side = (side - 4) // 2
    layers += [nin * nout for nin, nout in pairwise(work.widths)]
    return 2 * work.batch * (3 * sum(layers) - layers[0])


def description():
    """The processor and the versions, in words."""
    from tinygrad_nn.compiler import machine

    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    packages = ("numpy", "llvmlite", "torch", "jax", "scikit-learn")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    host = machine.host()
    # Only OpenBLAS names its kernels, and NumPy may have been built with another BLAS.
    kernels = {
        info["architecture"] for info in threadpool_info() if info["internal_api"] == "openblas"
    }
    return (
        f"{machine.thread_count()} cores of an {processor} ({host.cpu}, "
        f"{host.vector_bytes * 8}-bit vectors), Python {platform.python_version()}, {versions}"
    ) + "".join(f", with OpenBLAS's {name} kernels" for name in sorted(kernels))
