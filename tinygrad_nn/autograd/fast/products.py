"""Quick forms of matrix products. `dot` has half the overhead of `@`, and is quick on thin ones."""

import functools
import math
import weakref
from typing import Any

import numpy as np
from numpy import ndarray

from .. import ops
from ..modes import current_mode
from ..op import Array, Op, Operand, Shape, declare
from ..ops import SHORT
from ..tensor import Tensor, apply, record
from ..writes.views import View
from .large import compiler
from .registry import IS_ON, PLAIN_RULES, quick_forward, quick_rule, rule_is_one_op
from .sums import sum_of_rows
from .tools import SMALL, filled

LONG, _BLOCK = 1024, 512  # terms
_SHALLOW = 32
# Multiplications. From the first, BLAS would wake its threads, which spin and leave every kernel
# just one core. Other code may wake them too, so past the second a kernel would risk too much.
_MIDDLING, _VAST = 2**19, 2**26


@functools.lru_cache(256)
def _suits_kernels(left: Shape, right: Shape, kind: str) -> bool:
    if min(len(left), len(right)) < 2 or kind not in "fd":
        return False
    work = max(math.prod(left) * right[-1], left[-2] * math.prod(right))
    is_vast = work > _VAST and left[-2] * left[-1] * right[-1] >= _MIDDLING
    return work >= _MIDDLING and not is_vast


def product_by_kernel(a: Array, b: Array, bias: Array = None, out: Array = None) -> Array:
    """a @ b + bias, or None if it is better left to NumPy."""
    is_suited = _suits_kernels(a.shape, b.shape, a.dtype.char) and IS_ON.get()
    return compiler.multiply(a, b, bias, out) if is_suited else None


def _in_blocks(a: Array, b: Array) -> Array:
    """a @ b with each long sum cut up, for a kernel, or since BLAS would keep one running total."""
    if a.ndim == 1:
        return _in_blocks(a[None], b).squeeze(-min(b.ndim, 2))[()]
    if b.ndim == 1:
        return _in_blocks(a, b[:, None])[..., 0]
    if min(a.shape[-2], b.shape[-1]) > _BLOCK:
        return a @ b
    count, rest = divmod(a.shape[-1], _BLOCK)
    left = a[..., rest:].reshape(*a.shape[:-1], count, _BLOCK).swapaxes(-2, -3)
    blocks = _matmul(left, b[..., rest:, :].reshape(*b.shape[:-2], count, _BLOCK, b.shape[-1]))
    total = ops.sum.forward(blocks, (blocks.ndim - 3,), False)
    return total + _matmul(a[..., :rest], b[..., :rest, :]) if rest else total


@quick_forward(ops.matmul)
def _matmul(a: Array, b: Array) -> Array:
    left, right = a.shape, b.shape
    rank = len(right)
    if rank == 2:
        if len(left) == 2 and left[1] == right[0] <= LONG and a.size > 1 < b.size:
            if left[0] * b.size < _MIDDLING or (z := product_by_kernel(a, b)) is None:
                return a.dot(b)  # with [[0]], dot drops NaNs
            return z
        if len(left) > 2 and 1 < left[-1] == right[0] <= LONG:
            return _matmul(a.reshape(-1, right[0]), b).reshape(left[:-1] + right[1:])
    elif 2 < rank == len(left) and left[:-2] == right[:-2] and (depth := left[-1]) == right[-2]:
        if (work := a.size * right[-1]) >= _MIDDLING and (z := product_by_kernel(a, b)) is not None:
            return z
        if depth == 1:  # NumPy would not give these to BLAS, and is slow to broadcast short rows
            return a * b if work > 8 * SMALL else a.repeat(right[-1], -1) * b.repeat(left[-2], -2)
        if depth <= LONG:
            is_worth_copying = _SHALLOW >= depth <= left[-2] and b.size <= 16 * SMALL
            if is_worth_copying and (strides := b.strides)[-1] > strides[-2]:
                b = b.copy()  # BLAS is slower on the view
            return a @ b
    if (z := product_by_kernel(a, b)) is not None:
        return z
    is_long = a.ndim and b.ndim and LONG < a.shape[-1] == b.shape[-min(b.ndim, 2)]
    kind = a.dtype.char if is_long and a.dtype == b.dtype else None
    if kind == "f" or (kind and _suits_kernels(left, right, kind) and IS_ON.get()):
        return _in_blocks(a, b)
    if b.ndim == 2 <= a.ndim and a.shape[-1] == len(b):
        if a.ndim > 2:  # NumPy would make one product for each matrix of the batch
            rows = a.reshape(math.prod(a.shape[:-1]), len(b))
            return _matmul(rows, b).reshape(*a.shape[:-1], b.shape[1])
        if a.size > 1 < b.size:
            return a.dot(b)
    return ops.matmul.definition(a, b)


@quick_rule(ops.matmul, 0)
def _matmul_by_left(g: Array, out: Array, a: Array, b: Array) -> Array:
    if type(g) is ndarray and a.ndim > 1 and b.ndim > 2:
        return _matmul(g, b.mT)
    if b.ndim != 2 or a.ndim < 2:
        return PLAIN_RULES[ops.matmul][0](g, out, a, b)
    # On tensors this is one node, with none for the transposition.
    if type(g) is type(b) is Tensor:
        return apply(ops.linear, g, b, ops.NO_BIAS)
    return ops.linear(g, b, ops.NO_BIAS) if isinstance(g, Operand) else _matmul(g, b.T)


@quick_rule(ops.matmul, 1)
def _matmul_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    if type(g) is ndarray and a.ndim == 2 == b.ndim:
        return _matmul(a.T, g)
    if type(g) is ndarray and a.ndim > 1 <= b.ndim <= 2 and a.size > LONG and b.size:
        return _matmul(a.reshape(-1, len(b)).T, g.reshape(-1, *b.shape[1:]))
    if type(g) is ndarray and a.ndim > 1 and b.ndim > 2:
        return _matmul(a.mT, g)
    return PLAIN_RULES[ops.matmul][1](g, out, a, b)


def linear_if_ready(x: Any, weight: Any, bias: Any) -> Tensor | None:
    """`F.linear` if its inputs are tensors that fit, as they nearly always are, or else None."""
    is_watched = current_mode().interpreter is not None
    if type(x) is View and not is_watched:
        x = x._source.now()
    try:
        a, w = x._value, weight._value
        dtype, (nout, nin), b, made = w.dtype, w.shape, ops.NO_BIAS, None
        if bias is not None:
            b, made = bias._value, bias._node
            if b.shape != (nout,) or b.dtype is not dtype:
                return None
        if a.dtype is not dtype or a.shape[-1] != nin or dtype.kind != "f":
            return None
        parents = x._node, weight._node, made
    except (AttributeError, IndexError, ValueError):
        return None
    if is_watched:
        return apply(ops.linear, x, weight, b if bias is None else bias)
    return record(ops.linear, (a, w, b), parents, ops.linear.forward(a, w, b))


@quick_forward(ops.linear)
def _linear(x: Array, weight: Array, bias: Array) -> Array:
    if (work := x.size * (nout := len(weight))) >= _MIDDLING and x.shape[-1] == weight.shape[-1]:
        rows, added = x.reshape(-1, x.shape[-1]), None if bias is ops.NO_BIAS else bias
        if (z := product_by_kernel(rows, weight.T, added)) is not None:
            return z if x.ndim == 2 else z.reshape(*x.shape[:-1], nout)
    is_plain = x.ndim == 2 and 1 < weight.size <= LONG * nout and work > nout
    z = x.dot(weight.T) if is_plain else _matmul(x, weight.T)
    if bias is not ops.NO_BIAS:
        z += bias
    return z


@quick_rule(ops.linear, 0)
def _linear_by_input(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if type(g) is ndarray and g.ndim == 2:
        rows, nout = g.shape
        is_plain = rows * nout > 1 < (size := weight.size) and nout <= LONG
        return g.dot(weight) if is_plain and rows * size < _MIDDLING else _matmul(g, weight)
    return (
        apply(ops.matmul, g, weight) if type(g) is type(weight) is Tensor else ops.matmul(g, weight)
    )


rule_is_one_op(ops.linear, 0, ops.matmul, 0, 3)


@quick_rule(ops.linear, 1)
def _linear_by_weight(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if type(g) is ndarray and g.ndim == 2:
        rows, nout = g.shape
        if rows * nout > 1 < (size := x.size) and rows <= LONG and nout * size < _MIDDLING:
            return g.T.dot(x)
    if type(g) is ndarray and g.size and x.size:
        return _matmul(g.reshape(-1, g.shape[-1]).T, x.reshape(-1, x.shape[-1]))
    if g.ndim == 2:
        return _outer_sums(g, x)
    return PLAIN_RULES[ops.linear][1](g, out, x, weight, bias)


@quick_rule(ops.linear, 2)
def _linear_by_bias(g: Array, out: Array, x: Array, weight: Array, bias: Array) -> Array:
    if type(g) is not ndarray:
        return g
    if (ones := _ones_to_add_rows(g.shape, g.dtype)) is not None:
        return ones.dot(g)
    is_plain = g.ndim > 1 and g.itemsize > 2 and g.size and (g.ndim == 2 or g.flags.c_contiguous)
    return sum_of_rows(g.reshape(-1, g.shape[-1])) if is_plain and bias.ndim == 1 else g


@functools.lru_cache(256)
def _ones_to_add_rows(shape: Shape, dtype: np.dtype[Any]) -> Array:
    is_short = len(shape) == 2 and 1 < math.prod(shape) <= SMALL and shape[0] <= SHORT
    return filled(1, shape[0], dtype) if is_short and dtype.itemsize > 2 else None


@functools.lru_cache(256)
def ones_if_small(given: Shape, result: Shape, dtype: np.dtype[Any]) -> Array:
    """Ones that add up a product's rows, if each of its shares is a plain `dot`, or else None."""
    if len(given) != 2 or len(result) != 2:
        return None
    (rows, nin), nout = given, result[1]
    is_plain = rows * nin > 1 < nin * nout and nout <= LONG and rows * nin * nout < _MIDDLING
    return _ones_to_add_rows(result, dtype) if is_plain else None


_solved: dict[tuple[int, int], Array] = {}  # by the ids of a gradient and a matrix, while both live


def _by_transpose(a: Array, g: Array) -> Array:
    """solve(a.mT, g), which both rules of `solve` need, found once."""
    if not (type(g) is type(a) is ndarray and a.size > SMALL):
        return ops.solve(a.mT, g)
    if (found := _solved.pop(key := (id(g), id(a)), None)) is None:
        forget = functools.partial(_solved.pop, key)
        found = _solved[key] = ops.solve(a.mT, g), weakref.ref(g, forget), weakref.ref(a, forget)
    return found[0]


quick_rule(ops.solve, 0)(lambda g, out, a, b: -_by_transpose(a, g) @ out.mT)
quick_rule(ops.solve, 1)(lambda g, out, a, b: _by_transpose(a, g))


def _outer_sums(a: Array, b: Array) -> Array:
    """a.mT @ b. On tensors, the transposition needs no view."""
    if isinstance(a, Operand):
        return ops.matmul(ops.transpose(a, (*range(a.ndim - 2), a.ndim - 1, a.ndim - 2)), b)  # type: ignore[attr-defined]
    return ops.matmul(a.mT, b)


# `linear` with a stack of weights, as vmap makes. As one op, it leaves one node and not three.
linear_layers: Op = declare(
    "linear_layers",
    lambda x, weights, bias: x @ weights.mT + bias,
    lambda g, out, x, weights, bias: ops.matmul(g, weights),
    lambda g, out, x, weights, bias: _outer_sums(g, x),
    lambda g, out, x, weights, bias: g,
    composite=True,
)


@quick_forward(linear_layers)
def _linear_layers(x: Array, weights: Array, bias: Array) -> Array:
    is_small = x.shape[-2] >= weights.shape[-1] and weights.size <= 4 * SMALL
    z = _matmul(x, weights.mT.copy() if is_small else weights.mT)  # BLAS is slower on the view
    if bias is ops.NO_BIAS:
        return z
    is_stacked = type(bias) is ndarray and bias.ndim > 1
    return z + (bias.repeat(z.shape[-2], -2) if is_small and is_stacked else bias)
