"""Threads of ours, threads of the user's, other processes and Ctrl-C."""

import functools
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import re
import signal
import statistics
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import Trainer, assert_as_eager, assert_same, batch, normal, traces
from tests.compiler.workout import arrays, workout
from tests.lacking import IS_EMULATED
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.capture.recording import Recording
from tinygrad_nn.compiler.passes import split

SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def square(x):
    return (x @ x).tanh()


@tn.jit
def double(x):
    return x * 2


@pytest.mark.usefixtures("finely_cut")
@pytest.mark.parametrize("threads", [2, 5])
def test_every_kind_of_kernel_can_be_split(monkeypatch, threads):
    monkeypatch.setattr(machine, "thread_count", lambda: threads)
    monkeypatch.setattr(split, "_LEAST_PIECE_CYCLES", 100)
    calls = [arrays(np.float64, rows=37, seed=seed) for seed in range(3)]
    kernels = assert_as_eager(workout, *calls).inspect(*calls[0]).kernels
    for kind in ("product", "loop", "transposition"):
        assert re.search(rf"thread 1, kernel\d+: {kind}", kernels)


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    widths, found = (64, 256, 64), []
    for threads in (1, 2, 5):
        monkeypatch.setattr(machine, "thread_count", lambda threads=threads: threads)
        trainer, data = Trainer(True, widths=widths, dtype="float32"), batch(400, widths=widths)
        assert ("threads" in trainer.step.inspect(*data).kernels) == (threads > 1)
        trainer.step.repeat(3, *data)
        found.append(trainer.state())
    np.testing.assert_equal(found[1:], found[:1] * 2)


def test_only_large_programs_use_threads(monkeypatch):
    monkeypatch.setattr(machine, "thread_count", lambda: 2)
    assert (
        "2 threads"
        in assert_as_eager(square, [normal(300, 300) / 20]).inspect(normal(300, 300)).kernels
    )
    assert "threads" not in tn.jit(square).inspect(normal(60, 60)).kernels


@pytest.mark.parametrize("setting", SETTINGS)
def test_the_usual_settings_limit_the_threads(monkeypatch, setting):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(machine, "_quotas", list)
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    assert machine.thread_count() == 8
    monkeypatch.setenv(setting, "3")
    assert machine.thread_count() == 3


V1 = {"cpu,cpuacct/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "count"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "350000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, 8),
        ("0::/", {"cpu.max": "1600000 100000\n"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "500000 100000\n", "a/cpu.max": "150000 50000\n"}, 3),
        ("0::/a", {"b/cpu.max": "100000 100000\n"}, 8),
        # Docker mounts its own group as the root, but gives the host's path for it.
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/x", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "400000"}, 4),
        ("2:cpu,cpuacct:/", V1 | {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 8),
        (None, {}, 8),
    ],
)
def test_a_containers_quota_limits_the_threads(monkeypatch, tmp_path, groups, files, count):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items() if groups else ():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    monkeypatch.setattr(machine, "_quotas", functools.partial(machine._quotas, tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in SETTINGS:
        monkeypatch.delenv(name, raising=False)
    assert machine.thread_count() == count


FORKS = """
import os, time, warnings, numpy as np, tinygrad_nn as tn
from tinygrad_nn.compiler import machine

def threads():
    return len(os.listdir("/proc/self/task")) - others

def work():
    return np.allclose(square(x).numpy(), x @ x) and threads() == 2

machine.thread_count = lambda: 3
others, at_fork = len(os.listdir("/proc/self/task")), []
square, x = tn.jit(lambda x: x @ x), np.random.default_rng(0).random((200, 200))
square(x)
for _ in range(1000):  # Linux counts a thread that has compiled for a moment after it is joined
    time.sleep(0.01 * (threads() > 2))
os.register_at_fork(after_in_parent=lambda: at_fork.append(threads()))
with warnings.catch_warnings(record=True, action="always") as caught:
    for turn in range(10):
        assert work()
        time.sleep(turn % 2 * 0.05)  # so that the workers are now spinning, and now asleep
        if not (child := os.fork()):
            os._exit(not work())
        assert os.waitpid(child, 0)[1] == 0
assert at_fork == [0] * 10 and not caught, (at_fork, caught)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and counts threads in /proc")
def test_a_fork_meets_no_threads_of_ours_and_both_sides_get_new_ones():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    root = Path(tn.__file__).parents[1]
    subprocess.run(
        [sys.executable, "-c", FORKS], cwd=root, env=environment, check=True, timeout=600
    )


def test_two_threads_call_one_function():
    sort_twice = tn.jit(lambda x: tn.sort(x * 2) + x)  # it leaves native code in the middle
    inputs = [normal(50, seed=seed) for seed in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(sort_twice, inputs)), [np.sort(x * 2) + x for x in inputs])


def test_no_step_is_lost_between_threads():
    shared, alone, data = Trainer(jit=True), Trainer(jit=True), batch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: shared.step(*data), range(40)))
    for _ in range(40):
        alone.step(*data)
    np.testing.assert_equal(shared.state(), alone.state())


def _work(compiled):
    x = normal(300, 300) / 20
    return compiled(x).numpy(), tn.jit(lambda x: x @ x + 1)(x).numpy()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"] if hasattr(os, "fork") else ["spawn"])
def test_a_worker_process_compiles_and_runs(monkeypatch, method):
    if IS_EMULATED and method == "fork":
        pytest.skip("qemu 7 may abort if a forked child starts a thread")
    monkeypatch.setattr(machine, "thread_count", lambda: 2)
    compiled = tn.jit(square)
    expected = _work(compiled)  # so the parent has threads of its own
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_same(pool.apply_async(_work, [compiled]).get(60), expected)


def test_a_decorated_function_pickles_by_name():
    assert pickle.loads(pickle.dumps(double)) is double


def test_ctrl_c_interrupts_a_long_repeat_between_steps(request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    first, second = tn.Tensor(0), tn.Tensor(0)

    @tn.jit
    def step():
        first.data, second.data = first + 1, second + 1

    step()
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        step.repeat(10**15)
    assert first.item() == second.item() > 1


@pytest.fixture
def drawing_thread(monkeypatch):
    """Another thread draws from Python's generator in the middle of every trace."""
    asked, done = queue.SimpleQueue(), queue.SimpleQueue()

    def serve():
        while asked.get():
            done.put(random.random())

    def run(self, function, run=Recording.run):
        asked.put(True)
        done.get()
        run(self, function)

    (thread := threading.Thread(target=serve)).start()
    monkeypatch.setattr(Recording, "run", run)
    yield
    asked.put(False)
    thread.join()


def test_another_threads_draws_are_no_effect_of_the_step(drawing_thread):
    compiled = tn.jit(lambda x: x + 1)
    assert [compiled(np.array(k)).item() for k in range(4)] == [1, 2, 3, 4]
    assert traces(compiled) == 1


ROLL, ROLLS = functools.partial(random.random), iter(random.random, None)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: random.random(),
        lambda: random.gauss(0, 1),
        lambda: ROLL(),
        lambda: next(ROLLS),
        lambda: sum(itertools.starmap(random.random, [()])),
        lambda: statistics.NormalDist().samples(1)[0],
    ],
)
def test_the_steps_own_draws_are_refused_beside_another_threads(drawing_thread, draw):
    compiled = tn.jit(lambda x: x + draw())
    with pytest.raises(tn.JitError):
        for _ in range(4):
            compiled(np.array(0.0))
