"""The kernels at other vector widths, and for another architecture."""

import collections
import functools
import re
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

import tinygrad_nn as tn
from tests.compiler import test_complex_arithmetic as in_parts
from tests.compiler.test_elementary import (
    FUNCTIONS,
    assert_accurate,
    assert_powers_accurate,
    samples,
)
from tests.compiler.tools import assert_as_eager, normal
from tests.compiler.workout import arrays, workout
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.llvm import codegen, elementary, functions, library
from tinygrad_nn.compiler.llvm.library import target_for
from tinygrad_nn.compiler.passes import split
from tinygrad_nn.compiler.passes.tiling import best_tile
from tinygrad_nn.compiler.runtime import native, threads

HOST = machine.host()
NARROWER = {
    "avx2": machine.Machine(HOST.triple, "x86-64-v3", "+avx2,+fma"),
    "sse2": machine.Machine(HOST.triple, "x86-64", "+sse2"),
}

OTHERS = {
    "arm linux": machine.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
    "arm macos": machine.Machine("arm64-apple-darwin23.0.0", "apple-m1", ""),
    "old x86 linux": machine.Machine("x86_64-unknown-linux-gnu", "x86-64", "+sse2"),
    "x86 windows": machine.Machine("x86_64-pc-windows-msvc", "x86-64-v3", "+avx2,+fma"),
}
SET_UPS = ["one thread", "three threads", "avx2"]


def set_up(name, monkeypatch):
    """Compile for one of `SET_UPS`, with even a small product counted as large."""
    monkeypatch.setattr(machine, "thread_count", lambda: 3 if name == "three threads" else 1)
    if name == "avx2":
        monkeypatch.setattr(machine, "host", lambda: NARROWER["avx2"])
    monkeypatch.setattr(split, "_LEAST_PROGRAM_CYCLES", 0)
    monkeypatch.setattr(split, "_LARGE_CYCLES", 0)


def assembly(text, target):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    module = binding.parse_assembly(text)
    module.triple = target.triple
    module.verify()
    return target_for(target).emit_assembly(module)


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


PANELS = {
    "odd sizes": (lambda a, b: a @ b, (53, 131), (131, 61)),
    "a sum in blocks": (lambda a, b: a @ b, (96, 1030), (1030, 48)),
    "batched": (lambda a, b: a @ b, (2, 49, 90), (2, 90, 59)),
    "reversed": (lambda a, b: a @ b[::-1], (53, 131), (131, 61)),
    "part of a vector": (lambda a, b: a @ b[:, 1:8], (200, 30), (30, 300)),
    "in a loop": (
        lambda a, b: tn.scan(lambda h, x: (h @ x / 9, None), a, b)[0],
        (49, 75),
        (3, 75, 75),
    ),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", PANELS)
def test_products_that_copy_a_panel(narrower, case, dtype, monkeypatch):
    monkeypatch.setattr(machine, "thread_count", lambda: 1)  # a piece may be too small for one
    function, *shapes = PANELS[case]
    calls = [[normal(*shape, dtype=dtype, seed=k) / 4 for shape in shapes] for k in (0, 1)]
    assert "panel" in assert_as_eager(function, *calls).inspect(*calls[0]).kernels


def test_a_tile_leaves_a_register_for_its_mask():
    for columns, is_full in [(23, False), (24, True)]:
        _, tile = best_tile(56, columns, 1, 242, False, np.dtype("f4"), OTHERS["x86 windows"])
        assert (tile.rows * tile.columns + tile.columns + 1 == 16) == is_full


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "?"])
def test_tails_and_transpositions_at_narrower_widths(narrower, dtype):
    def function(*inputs):
        return [(x.T.reshape(-1), tn.where(x[:, :1] > 0, x, x[:1])) for x in inputs]

    shapes = [(4 + 5 * n % 14, n) for n in range(1, 18)]
    inputs = [(normal(*shape) * 3).round().astype(dtype) for shape in shapes]
    text = assert_as_eager(function, inputs).inspect(*inputs).llvm
    assert "llvm.masked.store" not in text


@pytest.mark.parametrize(("columns", "factor"), [(64, 4), (63, 1)])
def test_a_long_formula_takes_several_vectors_if_they_fit(narrower, columns, factor):
    def function(x, bias):
        return (hidden := (x + bias).tanh()), hidden.sum(1)

    inputs = [normal(5, columns, dtype="f4"), normal(columns, dtype="f4")]
    text = assert_as_eager(function, inputs).inspect(*inputs).llvm
    widths = {int(n) for n in re.findall(r"llvm.fmuladd.v(\d+)", text)}
    assert widths == {narrower.lanes(np.dtype("f4")) * factor}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_are_accurate_at_narrower_widths(narrower, dtype):
    for name in FUNCTIONS:
        assert_accurate(name, dtype)


def test_powers_are_accurate_at_narrower_widths(narrower):
    assert_powers_accurate(samples(np.float32)[::7, None], [-3, -0.3, 0, 1.7, 12])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["arm linux", "arm macos"])
def test_every_kind_of_kernel_compiles_for_aarch64(monkeypatch, name, dtype):
    monkeypatch.setattr(machine, "host", lambda: OTHERS[name])
    text = tn.jit(workout).inspect(*arrays(dtype)).llvm
    assert re.search(r"fmla(\.\w+)?\tv", assembly(text, OTHERS[name]))


@pytest.mark.parametrize("dtype", in_parts.DTYPES)
def test_complex_arithmetic_at_narrower_widths(narrower, dtype):
    arrays = in_parts.formula_arrays(19, dtype)
    found = tn.jit(in_parts.formula)(*arrays)
    in_parts.assert_close(found, in_parts.formula(*map(tn.Tensor, arrays)))


@pytest.mark.parametrize("name", ["arm linux", "arm macos"])
def test_the_thread_pool_orders_its_memory_on_aarch64(monkeypatch, name):
    monkeypatch.setattr(threads, "host", lambda: OTHERS[name])
    code = assembly(threads._text(), OTHERS[name])
    instructions = set(re.findall(r"^\t(\w+)", code, re.MULTILINE))
    assert {"stlr", "casal", "ldaddl", "isb"} <= instructions
    assert {"ldar", "ldapr", "ldapur"} & instructions  # a load that acquires, in its three forms


@pytest.mark.parametrize("name", OTHERS)
def test_llvm_calls_no_function_that_was_not_looked_for(monkeypatch, name):
    """LLVM turns some instructions into calls, by target. One that is missing would crash."""

    def everything(*inputs):
        unary = [*FUNCTIONS, "floor", "ceil", "trunc", "rint", "sqrt", "log2", "tan", "arcsinh"]
        results = [getattr(tn, name)(x) for name in unary for x in inputs]
        return results, [(x % 3, x**x, tn.hypot(x, 2), x.astype("u8")) for x in inputs]

    monkeypatch.setattr(machine, "host", lambda: OTHERS[name])
    inputs = np.full(3, 0.5, "f4"), np.full(3, 0.5)
    for function, arguments in [(everything, inputs), (workout, arrays(np.float32))]:
        text = tn.jit(function).inspect(*arguments).llvm
        code = assembly(text, OTHERS[name])
        called = re.findall(r"(?:movabsq\t\$|:abs_g0_nc:|\tbl\t_?|adrp\t\w+, _)([a-z_]\w*)", code)
        defined = re.findall(r"^(\w+)\S*:", code, re.MULTILINE)
        assert set(called) - set(defined) <= set(library._c_functions(text))
        assert function is workout or {"fmodf", "pow"} <= set(called)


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


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("_DATA", native._BASE),
        ("_NDIM", native._FLAGS),
        ("_SHAPE", native._SHAPE + 8),
        ("_BASE", native._DTYPE),
        ("_DTYPE", native._BASE),
        ("_FLAGS", native._NDIM),
        ("_CONTIGUOUS_AND_ALIGNED", 0x1),
        ("_CONTIGUOUS_AND_ALIGNED", 0x100),
        ("TYPE", 0),
        ("LIST_ITEMS", native.LIST_ITEMS + 8),
    ],
)
def test_another_layout_of_arrays_is_refused_before_the_function_runs(monkeypatch, name, wrong):
    monkeypatch.setattr(native, name, wrong)
    native.runtime.cache_clear()
    with pytest.raises(tn.JitError, match="not laid out in memory as"):
        tn.jit(lambda: pytest.fail("it ran"))()


def test_float32_hypot_needs_no_hypotf(monkeypatch):
    def without_hypotf(name):
        return name != "hypotf" and address_of_symbol(name)

    address_of_symbol = binding.address_of_symbol
    monkeypatch.setattr(binding, "address_of_symbol", without_hypotf)
    monkeypatch.setattr(codegen, "_kernels", collections.OrderedDict())
    x = np.array([3, 3e30, 3e-30, np.inf], np.float32)
    assert_as_eager(lambda x: (tn.hypot(x, x / 2), tn.hypot(x[0], 4)), [x])
