"""Compiling several modules at the same time."""

import collections
import ctypes
import os
import threading
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.tools import assert_as_eager, normal
from tests.compiler.workout import arrays, workout
from tinygrad_nn.autograd.fast.tools import ON_ONE_CORE
from tinygrad_nn.compiler.capture import products
from tinygrad_nn.compiler.llvm import codegen, library
from tinygrad_nn.compiler.machine import host


@pytest.fixture
def compilers(monkeypatch):
    """The thread that compiles each module, of those that are made for the test."""
    found, finalize = [], library._finalize

    def noting(engine):
        found.append(threading.current_thread())
        finalize(engine)

    tn.jit(tn.exp)(1.0)  # so that the runtime is there
    monkeypatch.setattr(library, "_finalize", noting)
    monkeypatch.setattr(codegen, "_kernels", collections.OrderedDict())
    return found


def use_cores(monkeypatch, count):
    for module in (codegen, library):
        monkeypatch.setattr(module, "thread_count", lambda: count)


def answering(number):
    return library.Library(f"define i32 @answer() {{ ret i32 {number} }}", host())


def answer_of(module):
    return ctypes.CFUNCTYPE(ctypes.c_int32)(module.function("answer"))()


def test_llvmlite_still_has_the_call_without_its_lock():
    assert library._finalize is not library._LOCKED


@pytest.mark.parametrize(("cores", "modules"), [(1, 1), (2, 2), (64, 4)])
def test_a_program_is_compiled_in_a_module_for_each_core(monkeypatch, compilers, cores, modules):
    use_cores(monkeypatch, cores)
    assert_as_eager(workout, arrays(np.float64))
    assert len(compilers) == modules
    assert [x for x in compilers if x.is_alive()] == [threading.current_thread()]


def test_a_small_program_takes_no_thread(monkeypatch, compilers):
    use_cores(monkeypatch, 8)
    assert_as_eager(lambda x: x.sum() * x, [normal(5)])
    assert compilers == [threading.current_thread()]


def test_compiling_goes_on_if_no_thread_can_be_started(monkeypatch, compilers):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    use_cores(monkeypatch, 3)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert_as_eager(workout, arrays(np.float32))
    assert compilers == [threading.current_thread()] * 3


def test_many_modules_at_once_and_some_dropped_unfinished(monkeypatch):
    use_cores(monkeypatch, 2)
    kept = {}
    for number in range(40):
        (module := answering(number)).start()
        kept |= {number: module} if number % 3 else {}
    assert [answer_of(module) for module in kept.values()] == list(kept)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_module_that_is_being_compiled(monkeypatch):
    has_begun, finalize = threading.Event(), library._finalize

    def slowly(engine):
        has_begun.set()
        threading.Event().wait(0.2)
        finalize(engine)

    use_cores(monkeypatch, 2)
    monkeypatch.setattr(library, "_finalize", slowly)
    (module := answering(7)).start()
    has_begun.wait()
    if not (child := os.fork()):
        os._exit(answer_of(module) if module._is_compiled else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7


@pytest.mark.parametrize("shape", [(200, 64, 100), (1, 700, 501), (333, 1500, 2)])
def test_a_traces_products_are_too_small_to_wake_blas(monkeypatch, shape):
    def noting(rows):
        blocks.extend(block for row in rows for block in row)
        found.append(np.block(rows))
        return found[-1]

    blocks, found, a, b = [], [], normal(*shape[:2]), normal(*shape[1:])
    monkeypatch.setattr(products, "np", types.SimpleNamespace(ndim=np.ndim, block=noting))
    assert_as_eager(lambda a, b: (a @ b, -a @ b), [a, b])
    assert max(block.size for block in blocks) * len(b) <= ON_ONE_CORE
    np.testing.assert_allclose(found, [a @ b, -a @ b], atol=1e-11)
