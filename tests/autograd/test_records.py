"""The tests that every record in records.py generates."""

import operator

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import DRAWS, RECORDS
from tests.autograd.references import NUMPY
from tests.autograd.tools import assert_close
from tinygrad_nn import Tensor, maths
from tinygrad_nn.autograd import ops
from tinygrad_nn.autograd.interpreter import Interpreter
from tinygrad_nn.autograd.tensor import wrap


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


# detach hides a dependence on purpose, so differences cannot judge it.
SMOOTH = [r for r in RECORDS if tools.float_positions(r.draw()) and r.name != "detach"]
# NumPy does not look for a tensor among the arguments of these.
UNDISPATCHED = ("full", "zeros", "ones", "eye", "arange", "linspace", "fftfreq", "rfftfreq")


def ops_run_by(record):
    seen = set()

    class Recorder(Interpreter):
        def apply(self, op, args):
            seen.add(op.name)
            return super().apply(op, args)

    with Recorder().running():
        record.function(*tools.leaves(record.draw()))
    return seen


def test_every_op_has_a_record_that_runs_it():
    covered = {r.subject for r in RECORDS + DRAWS if r.subject in ops_run_by(r)}
    assert set(ops.OPS) - covered == set()


def test_every_function_has_a_record():
    assert set(maths.__all__) - {r.subject for r in RECORDS + DRAWS} == set()
    assert set(tn.fft.__all__) - {r.subject for r in RECORDS} == set()
    assert len({r.name for r in RECORDS}) == len(RECORDS)


class AsMethods:
    """A namespace whose `f(x, ...)` is `x.f(...)`, where there is such a method."""

    fft = tn.fft
    real, imag = (staticmethod(operator.attrgetter(name)) for name in ("real", "imag"))

    def __getattr__(self, name):
        method = None if name in ("sort", "norm") else getattr(Tensor, name, None)  # they differ
        function = getattr(tn, name)
        return lambda x, *rest, **keywords: (
            method if method and isinstance(x, Tensor) else function
        )(x, *rest, **keywords)


@each(RECORDS)
def test_value_shape_and_dtype_are_numpys(record):
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-5)]:
        arrays = record.draw(dtype)
        expected = record.expected(*arrays)
        for namespace in [tn] if record.subject in UNDISPATCHED else [tn, NUMPY, AsMethods()]:
            out = record.call(namespace, *tools.leaves(arrays))
            assert isinstance(out, Tensor)
            assert out.dtype == expected.dtype
            assert_close(out, expected, tolerance)


@each(SMOOTH)
def test_gradient_matches_differences(record):
    arrays = record.draw()
    found = tools.by_backward(tools.scalar(record.function), arrays)
    expected = tools.by_differences(tools.scalar(record.expected), arrays)
    for g, slope in zip(found, expected, strict=True):
        assert_close(g, slope, 1e-7)


@each(SMOOTH)
def test_second_and_third_derivatives_match_differences(record):
    arrays, function = record.draw(), tools.scalar(record.function)
    for order in (2, 3):
        along = tools.directions(arrays, order)
        expected = tools.difference(
            lambda *xs, f=function: tools.flat(tools.by_backward(f, xs)), arrays, along
        )
        function = tools.slope_along(function, along)
        found = tools.flat(tools.by_backward(function, arrays))
        scale = np.abs(expected).max(initial=1)
        assert_close(found / scale, expected / scale, 1e-6)


@each(SMOOTH)
def test_the_pass_on_tensors_matches_the_pass_on_arrays(record):
    function = tools.scalar(record.function)
    for dtype, tolerance in [(np.float64, 1e-13), (np.float32, 1e-6)]:
        arrays = record.draw(dtype)
        on_arrays = tools.by_backward(function, arrays)
        on_tensors = tn.grad(function, tools.float_positions(arrays))(*tools.leaves(arrays))
        for fast, recorded in zip(on_arrays, on_tensors, strict=True):
            assert fast.dtype == recorded.dtype == dtype
            assert_close(recorded, fast, tolerance)


@each(SMOOTH)
def test_strided_inputs_give_the_same_and_are_never_written(record):
    def strided_leaf(array):
        room = np.zeros([2 * length for length in array.shape], array.dtype, order="F")
        view = room[(*[slice(None, None, -2)] * array.ndim, ...)]
        view[...] = array
        view.setflags(write=False)
        leaf = wrap(view)  # a copy would be contiguous
        leaf.requires_grad = tools.is_float(array)
        return leaf

    arrays, function = record.draw(), tools.scalar(record.function)
    inputs = [strided_leaf(array) for array in arrays]
    assert_close(record.function(*inputs), record.expected(*arrays), 1e-12)
    with tn.no_grad():
        found = tn.grad(function, tools.float_positions(arrays))(*inputs)
    for g, expected in zip(found, tools.by_backward(function, arrays), strict=True):
        assert_close(g, expected, 1e-12)
    for tensor, array in zip(inputs, arrays, strict=True):
        assert np.array_equal(tensor.data, array)


@each(DRAWS)
def test_draws_follow_the_seed(record):
    (x,) = tools.leaves(record.draw(np.float32))
    tn.seed(3)
    first, second = record.function(x), record.function(x)
    tn.seed(3)
    assert np.array_equal(record.function(x), first)
    assert not np.array_equal(first, second)
    first.sum().backward()
    assert x.grad.dtype == first.dtype == np.float32
    assert_close(x.grad, (first.data / x.data).sum(0), 1e-5)
