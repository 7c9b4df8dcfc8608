"""Every measurement, as plain data."""

import re
import statistics
import subprocess
import sys
import tracemalloc
from contextlib import ExitStack

import numpy as np

from benchmarks import features, machine, programs, steps, workloads
from benchmarks.timing import Process, medians

INTERFACES = ("PyTorch", "eager", "np.*", "tn.jit", "jax.jit")


def feature_sizes(seed):
    """A small n, a large n, and the n that has a tenth of the large one's elements."""
    rng = np.random.default_rng([seed, 1])
    small, large = int(rng.integers(16, 32)) | 1, int(rng.integers(600, 800)) | 1
    return {"small": small, "large": large, "tenth": round(large / 10**0.5)}


def _peak_bytes(name, n):
    run = features.case("eager", name, n)
    tracemalloc.start()
    run(1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def feature_times(sizes):
    """Seconds by feature, size and interface, and eager's peak bytes by feature and size."""
    times, peaks = {}, {}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(Process()) for name in INTERFACES}
        for name in features.NAMES:
            times[name] = {}
            for size, n in sizes.items():
                used = ["eager"] if size == "tenth" else INTERFACES
                runs = {k: processes[k].build("features.case", k, name, n) for k in used}
                runs = {interface: run for interface, run in runs.items() if run is not None}
                times[name][size] = medians(runs, 0.02, 3)
            peaks[name] = [
                processes["eager"].call(_peak_bytes, name, sizes[k]) for k in ("tenth", "large")
            ]
            print(name, flush=True)
    return times, peaks


def _fits(library, *settings):
    """The median seconds of a process's first fit and of its second, and the accuracy."""
    results = []
    for _ in range(3):
        with Process() as process:
            run = process.build("jobs.estimator", library, *settings)
            (first, accuracy), (second, _) = run(1), run(1)
            results.append((first, second, accuracy))
    return [statistics.median(column) for column in zip(*results, strict=True)]


def _job(builder, *arguments):
    with Process() as process:
        return medians({"job": process.build(f"jobs.{builder}", *arguments)}, 0, 3)["job"]


def _result(builder, *arguments):
    with Process() as process:
        return process.build(f"jobs.{builder}", *arguments)(1)[1]


def _example(name, path):
    command = [sys.executable, f"examples/{name}.py", path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"^.*test accuracy.*$", output, re.M)


def everything(seed, mnist):
    listed, drawn = workloads.LISTED, workloads.drawn(seed)
    (wide,) = (work for work in listed if work.name == "wide")
    whole = programs.LISTED + programs.drawn(seed)
    loops = [work for work in whole if work.name in ("ode", "kalman", "pendulum")]
    scalars = [workloads.SCALAR, workloads.drawn_scalar(seed)]
    sizes = feature_sizes(seed)
    times, peaks = feature_times(sizes)
    libraries = ("tinygrad_nn", "scikit-learn")
    return {
        "seed": seed,
        "platform": machine.description(),
        "steps": steps.step_times([*listed, *scalars, *drawn, *whole]),
        "first": steps.first_calls([work for work in listed + drawn if work.is_small] + whole),
        "plain": steps.plain_loops([*loops, workloads.SCALAR]),
        "import": machine.import_times(),
        "memory": {
            name: machine.peak_memory(steps.STEP_ENGINES[name], wide)
            for name in ("eager", "tn.jit", "PyTorch")
        },
        "peak": machine.peak_flops(),
        "sizes": sizes,
        "features": times,
        "feature peaks": peaks,
        "fits": {str(batch): {k: _fits(k, batch) for k in libraries} for batch in (200, 32)},
        "mnist fits": {k: _fits(k, "auto", mnist) for k in libraries},
        "chain": {k: _result("chain_memory", k) for k in ("tinygrad_nn", "autograd")},
        "gradcheck": {
            "small": {name: _job("gradcheck", name, 15) for name in ("tinygrad_nn", "PyTorch")},
            "million": _job("gradcheck", "tinygrad_nn", 708),
        },
        "drawing": {str(nodes): _job("drawing", nodes) for nodes in (100, 1000)},
        "mnist": [line for name in ("mnist", "lenet") for line in _example(name, mnist)],
    }
