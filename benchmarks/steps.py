"""Training steps beside the peers."""

import math
import statistics
from contextlib import ExitStack

from benchmarks.engines import FIT_BATCHES
from benchmarks.timing import Process, medians
from benchmarks.workloads import SCALAR

STEP_ENGINES = {
    "eager": "ours.eager",
    "tn.jit": "ours.jit",
    "PyTorch": "pytorch.eager",
    "jax.jit": "jax_.jit",
}
LARGE_ENGINES = {"torch.compile": "pytorch.compiled"}  # on small nets it trails jax.jit by far
LOOP_ENGINES = {"tn.fit": "ours.fit", "JAX scan": "jax_.scan"}
SCALAR_ENGINES = {"eager": "ours.scalar", "micrograd": "scalars.micrograd"}


def _agreeing(processes, engines, work):
    """Each engine's run, once their losses are seen to agree after five steps."""
    runs = {
        name: processes[name].build(f"engines.{builder}", work) for name, builder in engines.items()
    }
    losses = {name: run(5)[1] for name, run in runs.items()}
    first = next(iter(losses.values()))
    assert all(math.isclose(x, first, rel_tol=1e-3) for x in losses.values()), (work.name, losses)
    return runs


def step_times(workloads):
    """Seconds a step, by workload and engine."""
    times = {}
    with ExitStack() as stack:
        names = {*STEP_ENGINES, *LARGE_ENGINES, *LOOP_ENGINES, *SCALAR_ENGINES}
        processes = {name: stack.enter_context(Process()) for name in names}
        for work in workloads:
            engines = STEP_ENGINES if work.is_small else STEP_ENGINES | LARGE_ENGINES
            runs = _agreeing(processes, SCALAR_ENGINES if work is SCALAR else engines, work)
            times[work.name] = medians(runs, 0.1 if work.is_small else 0.3)
            if work.is_small and work.kind == "dense" and work is not SCALAR:
                runs = _agreeing(processes, LOOP_ENGINES, work)
                times[work.name] |= medians(runs, 1.0, 3, FIT_BATCHES)
            print(work.name, {k: f"{t * 1e6:.1f}" for k, t in times[work.name].items()}, flush=True)
    return times


def first_calls(workloads):
    """Seconds for the first compiled step in a new process, by workload and engine."""

    def once(name, work):
        with Process() as process:
            return process.build(f"engines.{STEP_ENGINES[name]}", work)(1)[0]

    return {
        work.name: {
            name: statistics.median(once(name, work) for _ in range(3))
            for name in ("tn.jit", "jax.jit")
        }
        for work in workloads
    }
