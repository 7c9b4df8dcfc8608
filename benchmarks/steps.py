"""Training steps beside the peers."""

import math
import statistics
from contextlib import ExitStack

from benchmarks.engines import FIT_BATCHES
from benchmarks.programs import Ensemble, Gpt, Maml, Program
from benchmarks.timing import Process, medians

STEP_ENGINES = {
    "eager": "ours.eager",
    "tn.jit": "ours.jit",
    "PyTorch": "pytorch.eager",
    "jax.jit": "jax_.jit",
}
COMPILED = ("tn.jit", "jax.jit")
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


def _engines_for(work):
    if work.name.endswith("scalar"):
        return SCALAR_ENGINES
    if isinstance(work, Program):  # PyTorch has no scan
        has_loop = not isinstance(work, Ensemble | Maml | Gpt)
        return {name: STEP_ENGINES[name] for name in COMPILED} if has_loop else STEP_ENGINES
    return STEP_ENGINES if work.is_small else STEP_ENGINES | LARGE_ENGINES


def _in_new_processes(workloads):
    with ExitStack() as stack:
        names = {*STEP_ENGINES, *LARGE_ENGINES, *LOOP_ENGINES, *SCALAR_ENGINES}
        processes = {name: stack.enter_context(Process()) for name in names}
        for work in workloads:
            runs = _agreeing(processes, _engines_for(work), work)
            times = medians(runs, 0.05 if work.is_small else 0.1, 7)
            is_dense = work.is_small and getattr(work, "kind", "") == "dense"
            if is_dense and "tn.jit" in runs:
                times |= medians(_agreeing(processes, LOOP_ENGINES, work), 1.0, 5, FIT_BATCHES)
            print(work.name, {k: f"{t * 1e6:.1f}" for k, t in times.items()}, flush=True)
            yield work.name, times


def step_times(workloads):
    """Seconds a step, by workload and engine, in the best of three processes."""
    best = {work.name: {} for work in workloads}
    for _ in range(3):
        for name, times in _in_new_processes(workloads):
            best[name] |= {k: min(t, best[name].get(k, t)) for k, t in times.items()}
    return best


def plain_loops(workloads):
    """Seconds for an eager step, the first compiled one and a later one, with Python's loops."""

    def once(work):
        with Process() as eager, Process() as compiled:
            runs = {
                "eager": eager.build("engines.ours.plain_eager", work),
                "tn.jit": compiled.build("engines.ours.plain_jit", work),
            }
            first = runs["tn.jit"](1)[0]
            return medians(runs, 0.05, 3) | {"first": first}

    tries = {work.name: [once(work) for _ in range(3)] for work in workloads}
    return {
        name: {key: statistics.median(times[key] for times in each) for key in each[0]}
        for name, each in tries.items()
    }


def first_calls(workloads):
    """Seconds for the first compiled step in a new process, by workload and engine."""

    def once(name, work):
        with Process() as process:
            return process.build(f"engines.{STEP_ENGINES[name]}", work)(1)[0]

    return {
        work.name: {
            name: statistics.median(once(name, work) for _ in range(3)) for name in COMPILED
        }
        for work in workloads
    }
