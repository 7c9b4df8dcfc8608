"""Quick forms of matrix products. `dot` has half the overhead of `@`, and is quick on thin ones."""

import math

from numpy import ndarray

from .. import ops
from ..op import Array, Operand
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .sums import sum_of_rows


@quick_forward(ops.matmul)
def _matmul(a: Array, b: Array) -> Array:
    if b.ndim == 2 <= a.ndim and a.shape[-1] == len(b):
        if a.ndim > 2:  # NumPy would make one product for each matrix of the batch
            rows = a.reshape(math.prod(a.shape[:-1]), len(b))
            return _matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
        if a.size > 1 < b.size:  # with [[0]], dot drops NaNs
            return a.dot(b)
    return ops.matmul.definition(a, b)


@quick_rule(ops.matmul, 0)
def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if b.ndim != 2 or a.ndim < 2:
        return PLAIN_RULES[ops.matmul][0](g, out, a, b)
    # On tensors this is one node, with none for the transposition.
    return ops.linear(g, b, ops.NO_BIAS) if isinstance(g, Operand) else _matmul(g, b.T)


@quick_rule(ops.matmul, 1)
def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if type(g) is ndarray and a.ndim == 2 == b.ndim:
        return _matmul(a.T, g)
    return PLAIN_RULES[ops.matmul][1](g, out, a, b)


@quick_forward(ops.linear)
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    z = x.dot(weight.T) if x.ndim == 2 and x.size > 1 < weight.size else _matmul(x, weight.T)
    if bias is not ops.NO_BIAS:
        z += bias
    return z


@quick_rule(ops.linear, 0)
def _linear_by_input(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if type(g) is ndarray and g.ndim == 2 and g.size > 1 < weight.size:
        return g.dot(weight)
    return ops.matmul(g, weight)


@quick_rule(ops.linear, 1)
def _linear_by_weight(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if type(g) is ndarray and g.ndim == 2 and g.size > 1 < x.size:
        return g.T.dot(x)
    return PLAIN_RULES[ops.linear][1](g, out, x, weight, bias)


@quick_rule(ops.linear, 2)
def _linear_by_bias(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    return sum_of_rows(g) if type(g) is ndarray and g.ndim == 2 and g.itemsize > 2 else g
