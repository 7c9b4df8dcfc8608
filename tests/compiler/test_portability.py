"""The kernels at other vector widths, and for another architecture."""

import collections
import functools
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

import tinygrad_nn as tn
from tests.compiler.test_elementary import FUNCTIONS, assert_accurate
from tests.compiler.tools import assert_as_eager
from tests.compiler.workout import arrays, workout
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.llvm import codegen, elementary, functions
from tinygrad_nn.compiler.llvm.codegen import target_for

HOST = machine.host()
NARROWER = {
    "avx2": machine.Machine(HOST.triple, "x86-64-v3", "+avx2,+fma"),
    "sse2": machine.Machine(HOST.triple, "x86-64", "+sse2"),
}


@pytest.fixture(params=NARROWER)
def narrower(request, monkeypatch):
    if not HOST.has(request.param):
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setattr(machine, "host", lambda: NARROWER[request.param])
    return NARROWER[request.param]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kind_of_kernel_runs_at_narrower_widths(narrower, dtype):
    compiled = assert_as_eager(workout, arrays(dtype), arrays(dtype, seed=1))
    lanes, kind = narrower.lanes(np.dtype(dtype)), "float" if dtype is np.float32 else "double"
    text = compiled.inspect(*arrays(dtype)).llvm
    assert f"call <{lanes} x {kind}> @llvm.fmuladd" in text
    assert f"call <{2 * lanes} x {kind}> @llvm.fmuladd" not in text


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate_at_narrower_widths(narrower, dtype):
    for name in FUNCTIONS:
        assert_accurate(name, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_kind_of_kernel_compiles_for_aarch64(monkeypatch, dtype):
    arm = machine.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon")
    monkeypatch.setattr(machine, "host", lambda: arm)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = binding.parse_assembly(tn.jit(workout).inspect(*arrays(dtype)).llvm)
    module.triple = arm.triple
    module.verify()
    assert "fmla\tv" in target_for(arm).emit_assembly(module)


def test_narrowing_casts_of_short_arrays_do_not_abort_llvm(narrower):
    def casts(*inputs):
        return [x.astype(dtype) * 3 for x in inputs for dtype in ("u1", "i2", "f4")]

    inputs = [np.arange(n, dtype=dtype) for n in (3, 5) for dtype in ("i4", "u4", "i8", "f8")]
    assert_as_eager(casts, inputs)


def test_a_host_that_denies_executable_memory_is_told_before_the_function_runs():
    code = """
import ctypes, sys, numpy as np, tinygrad_nn as tn
from llvmlite import binding
if sys.platform != "linux" or ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE
    def deny(): raise PermissionError(1, "denied")
    binding.check_jit_execution = deny
try: tn.jit(lambda: sys.exit("it ran"))()
except tn.JitError as error: print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "denies executable memory" in done.stdout, done.stderr


def test_a_function_that_the_c_library_lacks_is_refused(monkeypatch):
    absent = functools.partial(elementary.from_libm, "no_such_function")
    monkeypatch.setitem(functions.FUNCTIONS, "arctanh", functions.Function("f", absent))
    monkeypatch.setattr(codegen, "_kernels", collections.OrderedDict())
    w = tn.Tensor([0.5, 0.25])
    with pytest.raises(tn.JitError, match="no_such_function, which this host"):
        tn.jit(lambda: setattr(w, "data", tn.arctanh(w)))()
    assert w.tolist() == [0.5, 0.25]
