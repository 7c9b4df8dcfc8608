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
from tests.compiler.tools import Trainer, assert_same, batch, traces
from tests.compiler.workout import arrays, workout
from tinygrad_nn.compiler import RetraceWarning, function, machine
from tinygrad_nn.compiler.llvm import codegen
from tinygrad_nn.compiler.passes import memory, split
from tinygrad_nn.compiler.runtime import program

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
    def allocate(statements):
        found = memory.allocate(statements)
        return {b: a if b.constant is None else fenced_copy(a, at_end) for b, a in found.items()}

    memory.size_class = lambda size: size - overrun * (size > 64)
    memory.aligned_array = lambda shape, dtype: fenced(shape, dtype, at_end)
    program.allocate = allocate
    machine.host, machine.thread_count = lambda: target, lambda: 2
    split._LEAST_PROGRAM_CYCLES, split._LEAST_PIECE_CYCLES = 0, 600
    data = [fenced_copy(array, at_end) for array in arrays(np.float32)]
    compiled, expected = tn.jit(workout), workout(*map(tn.Tensor, data))
    assert_same(compiled(*data), expected)
    # The results too, and then indices that are far out of range.
    (variant,) = compiled._variants
    variant.enter.__globals__["empty"] = memory.aligned_array
    assert_same(compiled(*data), expected)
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
    blocks = {id(block) for block in compiled._variants[0].program._memory.values()}
    assert len(blocks) <= 3


def test_memory_is_flat_over_a_million_steps():
    trainer, (x, y) = Trainer(jit=True), batch()
    trainer.step.repeat(3, x, y)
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
    assert trainer.opt.state_dict()["state.0.step"].item() == 1_000_003


def test_the_caches_are_bounded(monkeypatch):
    monkeypatch.setattr(function, "MOST_PROGRAMS", 4)
    monkeypatch.setattr(codegen, "MOST_KERNELS", 3)
    compiled = tn.jit(lambda x: x * 2)
    with pytest.warns(RetraceWarning, match=r"the shape of args\[0\] changed") as caught:
        for size in range(2, 14):
            assert compiled(np.ones(size)).tolist() == [2] * size
    assert len(caught) == 1
    assert (len(compiled._variants), len(codegen._kernels)) == (4, 3)
    gc.collect()
    assert compiled(np.ones(10)).tolist() == [2] * 10  # its kernel has left the cache, but lives
    assert traces(compiled) == 12


def test_a_dropped_function_frees_its_model():
    trainer = Trainer(jit=True)
    trainer.step(*batch())
    model = weakref.ref(trainer.model)
    del trainer
    gc.collect()
    assert model() is None


def _collect_machine_code_from_cycles():
    codegen.MOST_KERNELS = 0
    for size in range(2, 12):
        compiled = tn.jit(tn.tanh)
        compiled(np.ones(size))
        compiled.itself = compiled
        del compiled
        gc.collect()


@needs_fork
def test_the_garbage_collector_can_free_machine_code():
    assert exit_code_of(_collect_machine_code_from_cycles) == 0
