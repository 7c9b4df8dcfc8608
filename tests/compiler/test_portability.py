"""The kernels at other vector widths, and for another architecture."""

import numpy as np
import pytest
from llvmlite import binding

import tinygrad_nn as tn
from tests.compiler.test_elementary import FUNCTIONS, assert_accurate
from tests.compiler.tools import assert_as_eager
from tests.compiler.workout import arrays, workout
from tinygrad_nn.compiler import machine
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
