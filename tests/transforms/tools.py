"""The plain ways to map and to differentiate, which the transforms are compared with."""

import importlib.util
import itertools
import tracemalloc

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tinygrad_nn import Tensor
from tinygrad_nn.autograd import trees
from tinygrad_nn.autograd.interpreter import Interpreter

needs_compiler = pytest.mark.skipif(not importlib.util.find_spec("llvmlite"), reason="no llvmlite")


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.name)


def looped(f, in_axes):
    """What `tn.vmap(f, in_axes)` stands for, where each axis is 0 or None."""

    def loop(*args):
        pairs = list(zip(args, in_axes, strict=True))
        size = next(len(x) for x, axis in pairs if axis == 0)
        outs = [f(*(x if axis is None else x[k] for x, axis in pairs)) for k in range(size)]
        parts = zip(*map(trees.leaves, outs), strict=True)
        return trees.with_leaves(outs[0], list(map(tn.stack, parts)))

    return loop


def subsets(count):
    """Every choice of the inputs to map. The first maps them all."""
    return list(itertools.product([0, None], repeat=count))[:-1]


def batch_for(source, in_axes, size=3, dtype=np.float64, seed=0):
    """Inputs for a record or a program, with `size` draws of those that are mapped."""
    columns = zip(*(source.draw(dtype, seed + k) for k in range(size + 1)), strict=True)
    return [
        np.stack(column)[:size] if axis == 0 else column[0]
        for column, axis in zip(columns, in_axes, strict=True)
    ]


def tensors(arrays):
    return list(map(Tensor, arrays))


def assert_same(found, expected, tolerance=1e-11):
    """Two trees have the same shapes, dtypes and, nearly, values."""
    for a, b in zip(trees.leaves(found), trees.leaves(expected), strict=True):
        a, b = (x.numpy() if isinstance(x, Tensor) else np.asarray(x) for x in (a, b))
        assert a.dtype == b.dtype
        tools.assert_close(a, b, tolerance)


def ops_computed(job):
    """How many ops `job` hands to NumPy."""
    seen = []

    class Counter(Interpreter):
        def apply(self, op, args):
            seen.append(op)
            return super().apply(op, args)

    Counter().call(job)
    return len(seen)


def peak_memory(job):
    """The result of `job`, and the most bytes that it held at once."""
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
