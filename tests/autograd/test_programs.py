"""Random programs, judged by NumPy and by finite differences."""

import numpy as np
from hypothesis import given, settings

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.programs import programs
from tests.autograd.references import NUMPY
from tests.autograd.tools import assert_close


@settings(max_examples=60)
@given(programs(kinks=True))
def test_values_and_gradients(program):
    arrays = program.draw()
    found = program.values(tn, *tools.leaves(arrays))
    for value, expected in zip(found, program.values(NUMPY, *arrays), strict=True):
        assert_close(value, expected, 1e-11)
    gradient = tools.flat(tools.by_backward(program.function, arrays))
    for seed in range(3):
        along = tools.directions(arrays, seed)
        slope = tools.difference(program.expected, arrays, along)
        assert_close(gradient @ tools.flat(along), slope, 1e-7)


@settings(max_examples=40)
@given(programs())
def test_second_derivatives_in_both_modes(program):
    arrays = program.draw()
    along = tools.directions(arrays)
    expected = tools.difference(
        lambda *xs: tools.flat(tools.by_backward(program.function, xs)), arrays, along
    )
    reverse = tools.by_backward(tools.slope_along(program.function, along), arrays)
    assert_close(tools.flat(reverse), expected, 1e-6)
    gradient = tn.grad(program.function, tools.float_positions(arrays))
    _, forward = tn.jvp(gradient, tuple(arrays), tuple(along))
    assert_close(tools.flat([part.numpy() for part in forward]), tools.flat(reverse), 1e-11)


@given(programs(kinks=True))
def test_float32_is_never_widened(program):
    values = program.values(tn, *tools.leaves(program.draw(np.float32)))
    sum(value.sum() for value in values).backward()
    assert {v.dtype for v in values} | {v.grad.dtype for v in values} == {np.dtype(np.float32)}
