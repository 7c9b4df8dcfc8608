"""Timing functions in processes of their own, in turns, so that drift affects all alike."""

import importlib
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

# OpenBLAS spins for a tenth of a second after its last product, on a core that the next needs.
_REST = 0.15
_built = {}


def _build(key, builder, arguments):
    module, _, name = builder.rpartition(".")
    _built[key] = getattr(importlib.import_module(f"benchmarks.{module}"), name)(*arguments)
    return _built[key] is not None


def _run(key, count):
    start = time.perf_counter()
    result = _built[key](count)
    return time.perf_counter() - start, result


class Process:
    """A fresh interpreter that holds one engine's `run(count)` functions."""

    def __init__(self):
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._pool.shutdown()

    def call(self, function, *arguments):
        return self._pool.submit(function, *arguments).result()

    def build(self, builder, *arguments):
        """A function from a count to (seconds, result), or None if the builder has no such case."""
        if not self.call(_build, builder, builder, arguments):
            return None
        return lambda count: self.call(_run, builder, count)


def medians(runs, seconds=0.1, rounds=7, least=1):
    """For each of `runs`, the median time of one step, over rounds of about `seconds` each."""
    counts = {}
    for name, run in runs.items():
        count = least
        time.sleep(_REST)
        run(count)
        while (taken := run(count)[0]) < seconds / 2:
            count *= max(2, min(int(seconds / taken), 100))
        counts[name] = count
    times = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            if len(runs) > 1:
                time.sleep(_REST)
                run(max(counts[name] // 4 // least, 1) * least)  # to wake its threads and caches
            times[name].append(run(counts[name])[0] / counts[name])
    return {name: statistics.median(each) for name, each in times.items()}
