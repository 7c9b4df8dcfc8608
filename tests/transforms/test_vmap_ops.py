"""vmap against a Python loop, for every op and for random programs."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.programs import programs
from tests.autograd.records import DRAWS, RECORDS
from tests.transforms.tools import (
    assert_same,
    batch_for,
    each,
    looped,
    needs_compiler,
    ops_computed,
    subsets,
    tensors,
)

STATIC = [record for record in RECORDS if record.static]


def assert_as_loop(source, in_axes, size=3, dtype=np.float64, tolerance=1e-11):
    f, arrays = source.function, batch_for(source, in_axes, size, dtype)
    mapped, loop = tn.vmap(f, in_axes), looped(f, in_axes)
    assert_same(mapped(*tensors(arrays)), loop(*tensors(arrays)), tolerance)
    if not (positions := tools.float_positions(arrays)):
        return
    expected = tools.by_backward(tools.scalar(loop), arrays)
    assert_same(tools.by_backward(tools.scalar(mapped), arrays), expected, tolerance)
    assert_same(tn.grad(tools.scalar(mapped), positions)(*tensors(arrays)), expected, tolerance)
    gradient = tn.grad(tools.scalar(f), positions)
    found, expected = (way(gradient, in_axes)(*tensors(arrays)) for way in (tn.vmap, looped))
    assert_same(found, expected, tolerance)


@each(STATIC)
def test_values_and_gradients_for_each_choice_of_inputs(record):
    for in_axes in subsets(len(record.inputs)):
        assert_as_loop(record, in_axes)


@each(STATIC)
def test_a_batch_of_one_in_float32(record):
    assert_as_loop(record, subsets(len(record.inputs))[0], 1, np.float32, 1e-5)


@each(STATIC)
def test_an_empty_batch(record):
    one = record.function(*tensors(record.draw()))
    for in_axes in subsets(len(record.inputs)):
        arrays, mapped = batch_for(record, in_axes, 0), tn.vmap(record.function, in_axes)
        assert_same(mapped(*tensors(arrays)), np.zeros((0, *one.shape), one.dtype))
        zeros = [np.zeros_like(a) for a in arrays if tools.is_float(a)]
        assert_same(tools.by_backward(tools.scalar(mapped), arrays), zeros)


@each(STATIC)
def test_nested(record):
    choices = subsets(len(record.inputs))
    for outer, inner in {(choices[0], choices[0]), (choices[-1], choices[len(choices) // 2])}:
        rows = zip(*(batch_for(record, inner, 2, seed=2 * k) for k in range(3)), strict=True)
        arrays = [np.stack(x) if axis == 0 else x[0] for x, axis in zip(rows, outer, strict=True)]
        mapped, loop = (way(way(record.function, inner), outer) for way in (tn.vmap, looped))
        assert_same(mapped(*tensors(arrays)), loop(*tensors(arrays)))
        assert_same(*(tools.by_backward(tools.scalar(f), arrays) for f in (mapped, loop)))


@each(STATIC)
def test_the_number_of_ops_does_not_grow_with_the_batch(record):
    f, positions = record.function, tools.float_positions(record.draw())
    f = tn.value_and_grad(tools.scalar(f), positions) if positions else f
    for in_axes in subsets(len(record.inputs)):
        few, many = (
            ops_computed(functools.partial(tn.vmap(f, in_axes), *batch_for(record, in_axes, size)))
            for size in (7, 11)
        )
        assert few == many


@each([record for record in RECORDS if not record.static])
def test_a_shape_that_differs_between_elements_is_refused(record):
    with pytest.raises(ValueError, match=r"mask.*tn\.where"):
        tn.vmap(record.function)(*batch_for(record, [0]))


@each(DRAWS)
def test_each_element_has_its_own_draws(record):
    out = tn.vmap(tn.vmap(record.function))(np.ones((2, 5, 4), np.float32))
    assert out.shape == (2, 5, 3, 4) and out.dtype == np.float32
    assert len(np.unique(out.numpy())) == out.size


@settings(max_examples=30)
@given(programs(kinks=True), st.data())
def test_random_programs(program, data):
    assert_as_loop(program, data.draw(st.sampled_from(subsets(len(program.shapes)))))


def assert_compiles(source, in_axes):
    f, positions = source.function, tools.float_positions(source.draw())

    def everything(*xs):
        if not positions:
            return tn.vmap(f, in_axes)(*xs)
        return (
            tn.vmap(tn.value_and_grad(tools.scalar(f), positions), in_axes)(*xs),
            tn.grad(tools.scalar(tn.vmap(f, in_axes)), positions)(*xs),
        )

    compiled = tn.jit(everything)
    for seed in (0, 5):
        inputs = tensors(batch_for(source, in_axes, seed=seed))
        assert_same(compiled(*inputs), everything(*inputs), 1e-10)


@needs_compiler
@each(STATIC[::20])  # compiling is slow, and the compiler's own tests cover each op
def test_compiled(record):
    choices = subsets(len(record.inputs))
    assert_compiles(record, choices[len(record.name) % len(choices)])


@needs_compiler
@settings(max_examples=4)
@given(programs(max_steps=6, kinks=True), st.data())
def test_compiled_programs(program, data):
    assert_compiles(program, data.draw(st.sampled_from(subsets(len(program.shapes)))))
