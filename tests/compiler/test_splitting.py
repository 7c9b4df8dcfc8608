"""Threads keep to their own loops and their own memory, and change no result."""

import itertools
import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.recurrences import APART, CELLS, MEETING, USES, recurrence
from tests.compiler.tools import assert_as_eager, assert_same, normal
from tests.transforms import loops
from tinygrad_nn.autograd import trees
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.ir import Parallel, views_of
from tinygrad_nn.compiler.passes import own_loops, split
from tinygrad_nn.compiler.runtime import program

pytestmark = pytest.mark.usefixtures("finely_cut")


@pytest.fixture
def use_threads(monkeypatch):
    return lambda count: monkeypatch.setattr(machine, "thread_count", lambda: count)


def assert_same_bits(use_threads, function, *calls):
    found = []
    for count in (1, 2, 5):
        use_threads(count)
        compiled = tn.jit(function)
        found.append([[x.numpy() for x in trees.leaves(compiled(*call))] for call in calls])
    np.testing.assert_equal(found[1:], found[:1] * 2)
    assert_same(found[0][-1], trees.leaves(function(*map(tn.Tensor, calls[-1]))))


def count_own_loops(function, arrays):
    kernels = assert_as_eager(function, arrays).inspect(*arrays).kernels
    return len(re.findall(r"thread 1, kernel\d+: next turn", kernels))


@pytest.mark.parametrize("seed, case", list(enumerate(itertools.product(CELLS, USES))))
def test_threads_change_no_bit_of_a_loop(use_threads, seed, case):
    rng = np.random.default_rng(seed)
    choices = (2, 3, 7), (2, 3, 8, 15, 33), (1, 3, 9, 16, 40), (2, 5, 32)
    sizes = [int(rng.choice(each)) for each in choices]
    function, arrays = recurrence(*case, bool(rng.integers(2)), sizes, rng.choice(["f4", "f8"]))
    assert_same_bits(use_threads, function, [x * 2 for x in arrays], arrays)


@pytest.mark.parametrize("looping", loops.PROGRAMS)
def test_threads_change_no_bit_of_any_kind_of_loop(use_threads, monkeypatch, looping):
    monkeypatch.setattr(split, "_LEAST_PIECE_CYCLES", 1)
    function = tn.value_and_grad(lambda w, x: looping(tn, w, x), (0, 1))
    assert_same_bits(use_threads, function, loops.inputs(1), loops.inputs())


@pytest.mark.parametrize("shape", [(33,), (40, 2)])
def test_no_thread_is_left_with_one_lane(use_threads, shape):
    def function(x):
        y = tn.exp(tn.tanh(tn.exp(x) * x + x)) * x
        return y if y.ndim == 1 else y.max(0)

    calls = [[normal(*shape, dtype=np.float32, seed=seed)] for seed in range(600)]
    assert_same_bits(use_threads, function, *calls)


@pytest.mark.parametrize("batch", [16, 15])
@pytest.mark.parametrize("cell", APART | MEETING)
def test_threads_have_their_own_loops_unless_the_samples_meet(use_threads, cell, batch):
    use_threads(2)
    function, arrays = recurrence(cell, "last", False, (6, batch, 64, 32), np.float32)
    assert (count_own_loops(function, arrays) > 0) == (cell in APART)


def test_a_long_loop_still_goes_back_to_python(use_threads, monkeypatch):
    use_threads(2)
    monkeypatch.setattr(own_loops, "_MOST_CYCLES", 100_000)
    counts = [
        count_own_loops(*recurrence("plain", "last", False, (turns, 16, 64, 32), np.float64))
        for turns in (5, 100)
    ]
    assert counts[0] > 0 == counts[1]


@pytest.mark.parametrize("rows", [64, 37])
def test_a_threads_memory_is_all_on_one_side_of_the_others(use_threads, monkeypatch, rows):
    def chain(x, w):
        for _ in range(4):
            x = tn.tanh(x @ w)
        return x

    use_threads(2)
    plans, plan = [], program.plan
    monkeypatch.setattr(program, "plan", lambda *args: plans.append(plan(*args)) or plans[-1])
    compiled = assert_as_eager(chain, [normal(rows, 24), normal(24, 24) / 5])
    ((phase,),), memory = plans, compiled._variants[0].program._memory
    assert isinstance(phase, Parallel)
    buffers = ({view.buffer for piece in run for view in views_of(piece)} for run in phase.runs)
    first, second = sorted(
        [memory[x].ctypes.data for x in own if x.is_temporary and x in memory] for own in buffers
    )
    assert max(first) < min(second)
