"""Forward mode against reverse mode, for every op and for random programs."""

import numpy as np
from hypothesis import given, settings

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.programs import programs
from tests.autograd.records import RECORDS
from tests.autograd.tools import assert_close
from tests.transforms.tools import assert_same, batch_for, each, looped, needs_compiler, tensors
from tinygrad_nn import Tensor

SMOOTH = [record for record in RECORDS if tools.float_positions(record.draw())]
STATIC = [record for record in SMOOTH if record.static]


def pushed(f, along):
    """The derivative of `f` along one direction per floating-point input, in forward mode."""

    def slope(*inputs):
        def of_floats(*floats):
            given = iter(floats)
            return f(*(next(given) if tools.is_float(x) else x for x in inputs))

        return tn.jvp(of_floats, tuple(filter(tools.is_float, inputs)), tuple(along))[1]

    return slope


def assert_modes_agree(source):
    arrays, f = source.draw(), tools.scalar(source.function)
    u, v, inputs = tools.directions(arrays), tools.directions(arrays, 1), tensors(arrays)
    assert_close(pushed(f, u)(*inputs), tools.slope_along(f, u)(*inputs).item(), 1e-11)
    second = tools.slope_along(tools.slope_along(f, u), v)(*inputs).item()
    for outer, inner in [
        (pushed, pushed),
        (pushed, tools.slope_along),
        (tools.slope_along, pushed),
    ]:
        assert_close(outer(inner(f, u), v)(*inputs), second, 1e-10)


def assert_maps(source):
    arrays = source.draw()
    in_axes, slope = [0] * len(arrays), pushed(source.function, tools.directions(arrays))
    points = tensors(batch_for(source, in_axes))
    assert_same(tn.vmap(slope)(*points), looped(slope, in_axes)(*points))

    def along(*directions):
        return pushed(source.function, directions)(*tensors(arrays))

    many = tensors(tools.directions(points))
    assert_same(tn.vmap(along)(*many), looped(along, [0] * len(many))(*many))
    mapped, loop = tn.vmap(source.function), looped(source.function, in_axes)
    assert_same(pushed(mapped, many)(*points), pushed(loop, many)(*points))


def assert_compiles(source):
    along, f = tools.directions(source.draw()), tools.scalar(source.function)

    def slopes(*inputs):
        return pushed(source.function, along)(*inputs), pushed(pushed(f, along), along)(*inputs)

    compiled = tn.jit(slopes)
    for seed in (0, 1):
        inputs = tensors(source.draw(seed=seed))
        assert_same(compiled(*inputs), slopes(*inputs), 1e-10)


@each(SMOOTH)
def test_first_and_second_derivatives(record):
    assert_modes_agree(record)


@each(SMOOTH)
def test_a_change_has_the_shape_and_dtype_of_its_value(record):
    arrays = record.draw(np.float32)
    out = record.function(*tensors(arrays))
    change = pushed(record.function, tools.directions(arrays))(*tensors(arrays))
    assert (change.shape, change.dtype) == (out.shape, out.dtype)


@each(STATIC)
def test_with_vmap(record):
    assert_maps(record)


@each(STATIC)
def test_masked_passes_give_the_same_jacobian(record):
    """Under vmap the values are unknown, so `jacobian` masks the zeros of every seed."""
    arrays = record.draw()
    positions = tools.float_positions(arrays)
    count = sum(arrays[k].size for k in positions)

    def tall(*inputs):
        return tn.stack([record.function(*inputs)] * (count + 1))

    u, points = tools.directions(arrays), [Tensor(a[None]) for a in arrays]
    for f in (record.function, tall):
        blocks = tn.vmap(tn.jacobian(f, positions))(*points)
        found = sum(np.tensordot(b.numpy()[0], d, d.ndim) for b, d in zip(blocks, u, strict=True))
        assert_close(found, pushed(f, u)(*tensors(arrays)).numpy(), 1e-11)


@settings(max_examples=15)
@given(programs(kinks=True))
def test_random_programs(program):
    assert_modes_agree(program)
    assert_maps(program)


@needs_compiler
@each(STATIC[::20])  # compiling is slow, and the compiler's own tests cover each op
def test_compiled(record):
    assert_compiles(record)


@needs_compiler
@settings(max_examples=3)
@given(programs(max_steps=5, kinks=True))
def test_compiled_programs(program):
    assert_compiles(program)
