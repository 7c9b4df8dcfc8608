"""Kernels stay inside their buffers, and nothing grows without bound."""

import ctypes
import faulthandler
import gc
import math
import mmap
import multiprocessing
import os
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.recurrences import recurrence
from tests.compiler.tools import Trainer, assert_as_eager, assert_same, batch, traces
from tests.compiler.workout import arrays, workout
from tests.lacking import IS_EMULATED
from tinygrad_nn.compiler import RetraceWarning, function, machine
from tinygrad_nn.compiler.function import CALLS_BEFORE_SEAL
from tinygrad_nn.compiler.llvm import codegen, library
from tinygrad_nn.compiler.passes import memory, split, tiling
from tinygrad_nn.compiler.runtime import program, threads

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and mprotect")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def fenced(shape, dtype, at_end):
    """An array that touches a page which cannot be read or written, on one side."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inside = -(-size // page) * page
    block = mmap.mmap(-1, inside + 2 * page)
    address = ctypes.addressof(ctypes.c_char.from_buffer(block))
    for start in (address, address + page + inside):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), page, 0) == 0
    return np.ndarray(shape, dtype, block, page + (inside - size) * at_end)


def fenced_copy(array, at_end):
    copy = fenced(array.shape, array.dtype, at_end)
    copy[...] = array
    return copy


def exit_code_of(target, *args):
    child = multiprocessing.get_context("fork").Process(target=target, args=args)
    child.start()
    child.join()
    return child.exitcode


def _run_between_guard_pages(at_end, target, overrun=0):
    def allocate(statements, is_private):
        found = memory.allocate(statements)
        blocks = {(a.ctypes.data, a.size): a for b, a in found.items() if b.constant is None}
        blocks = {key: fenced(a.shape, a.dtype, at_end) for key, a in blocks.items()}
        return {
            b: blocks[a.ctypes.data, a.size] if b.constant is None else fenced_copy(a, at_end)
            for b, a in found.items()
        }

    memory.size_class = lambda size: size - overrun * (size > 64)
    memory.aligned_array = lambda shape, dtype: fenced(shape, dtype, at_end)
    program.allocate = allocate
    machine.host, machine.thread_count = lambda: target, lambda: 2
    if IS_EMULATED:  # qemu 7 may abort if a forked child starts a thread, so one takes every piece
        threads.pool().grow = lambda count: None
        threads.pool()._count.value = 0  # an earlier test may have grown the parent's pool
    split._LEAST_PROGRAM_CYCLES, split._LARGE_CYCLES, split._LEAST_PIECE_CYCLES = 0, 0, 600
    tiling._NEAR_BYTES, tiling._SHARING_ROWS = 0, 10  # so that some products have a panel
    data = [fenced_copy(array, at_end) for array in arrays(np.float32)]
    compiled, expected = tn.jit(workout), workout(*map(tn.Tensor, data))
    assert_same(compiled(*data), expected)
    # The results too, and then indices that are far out of range.
    (variant,) = compiled._variants
    variant.enter.__globals__["empty"] = memory.aligned_array
    assert_same(compiled(*data), expected)
    recurrent, data_too = recurrence("gated", "all", False, (5, 41, 35, 3), np.float32)
    assert_as_eager(recurrent, [fenced_copy(array, at_end) for array in data_too])
    for wild in (6, -7, 2**40, -(2**62)):
        data[-1][3] = wild
        with pytest.raises(IndexError):
            compiled(*data)


@needs_fork
@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("width", ["host", "sse2"])
def test_no_kernel_leaves_its_buffers(at_end, width):
    host = machine.host()
    target = host._replace(cpu="x86-64", features="+sse2") if width == "sse2" else host
    if width == "sse2" and not host.has("sse2"):
        pytest.skip("not an x86 processor")
    assert exit_code_of(_run_between_guard_pages, at_end, target) == 0


def _overrun_quietly():
    faulthandler.disable()
    _run_between_guard_pages(True, machine.host(), overrun=4)


@needs_fork
def test_the_guard_pages_catch_a_buffer_that_is_one_element_short():
    assert exit_code_of(_overrun_quietly) < 0


def test_buffers_are_reused_once_they_are_dead():
    def chain(x):
        for _ in range(40):
            x = (x @ x).tanh()
        return x

    compiled = tn.jit(chain)
    compiled(np.eye(32))
    blocks = {x.ctypes.data: x.nbytes for x in compiled._variants[0].program._memory.values()}
    assert sum(blocks.values()) <= 3 * np.eye(32).nbytes


def test_memory_is_flat_over_a_million_steps():
    trainer, (x, y) = Trainer(jit=True), batch()
    for _ in range(CALLS_BEFORE_SEAL + 3):  # the native way in is built once
        trainer.step(x, y)
    tracemalloc.start()
    gc.disable()
    try:
        blocks, counts = sys.getallocatedblocks(), [sys.getrefcount(v) for v in (x, y)]
        trainer.step.repeat(990_000, x, y)
        for _ in range(10_000):
            trainer.step(x, y)
        grown, _ = tracemalloc.get_traced_memory()
        assert [sys.getrefcount(v) for v in (x, y)] == counts
        assert sys.getallocatedblocks() - blocks < 200
    finally:
        gc.enable()
        tracemalloc.stop()
    assert grown < 10_000
    assert trainer.opt.state_dict()["state.0.step"].item() == 1_000_003 + CALLS_BEFORE_SEAL


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(function, "MOST_PROGRAMS", 4)
    monkeypatch.setattr(codegen, "MOST_BYTES", 3 * library._BYTES_PER_MODULE + 300_000)
    compiled = tn.jit(lambda x: x * 2)
    with pytest.warns(RetraceWarning, match=r"the shape of args\[0\] changed") as caught:
        for size in range(2, 14):
            assert compiled(np.ones(size)).tolist() == [2] * size
    assert len(caught) == 1
    assert (len(compiled._variants), len(codegen._kernels)) == (4, 3)
    gc.collect()
    assert compiled(np.ones(10)).tolist() == [2] * 10  # its kernel has left the cache, but lives
    assert traces(compiled) == 12


def _resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * mmap.PAGESIZE


@pytest.mark.filterwarnings("ignore::tinygrad_nn.compiler.RetraceWarning")
def test_programs_share_their_scratch_memory():
    compiled = tn.jit(lambda x: ((x @ x.T).tanh() @ x).sum())
    inputs = [np.full((rows, 2), 0.01) for rows in range(500, 533)]
    tracemalloc.start()
    try:
        for x in (*inputs, *inputs[1:]):
            assert_same(compiled(x), np.sum(np.tanh(x @ x.T) @ x))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 8 * 532**2 * 8  # each program needs one or two such squares


def test_a_primitive_may_call_a_compiled_function_of_the_same_size():
    def around(function):
        return lambda x: function(x @ x) + (x @ x) @ x

    inner = tn.jit(around(tn.sort))
    through = tn.primitive(lambda x: inner(x).numpy(), None)
    inner(x := np.arange(16.0).reshape(4, 4))
    compiled = tn.jit(around(through))
    for _ in range(2):
        assert_same(compiled(x), around(around(np.sort))(x))


def test_the_constants_of_old_programs_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(function, "MOST_BYTES", 12_000_000)
    compiled = tn.jit(lambda x, k: (x * tn.arange(500_000.0 + k)).sum())
    for k in range(7):
        compiled(np.ones(()), k)
    assert len(compiled._variants) == 4  # the last two, and two more of 4 MB and their code


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.filterwarnings("ignore::tinygrad_nn.compiler.RetraceWarning")
def test_code_is_bounded_in_bytes():
    tn.jit(tn.negative)(np.ones(2))
    before, compiled = _resident_bytes(), tn.jit(lambda x: x * 3)
    for size in range(2, 160):
        compiled(np.ones(size))
    assert _resident_bytes() - before < 2 * codegen.MOST_BYTES


def test_a_dropped_function_frees_its_model():
    trainer = Trainer(jit=True)
    trainer.step(*batch())
    model = weakref.ref(trainer.model)
    del trainer
    gc.collect()
    assert model() is None


def _collect_machine_code_from_cycles():
    codegen.MOST_BYTES = 0
    for size in range(2, 12):
        compiled = tn.jit(tn.tanh)
        compiled(np.ones(size))
        compiled.itself = compiled
        del compiled
        gc.collect()


@needs_fork
def test_the_garbage_collector_can_free_machine_code():
    assert exit_code_of(_collect_machine_code_from_cycles) == 0
