"""Products of vectors, matrices and tensors, all built on `matmul`."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.ops import Shape
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes.views import view
from .arguments import some_axes
from .joining import concatenate
from .picking import diagonal

_SHORT_ROW = 4
_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"  # `string` is slow to import


def matmul(a: TensorLike, b: TensorLike) -> Tensor:
    """a @ b, for vectors, matrices and batches of matrices."""
    return apply(ops.matmul, as_tensor(a), as_tensor(b))


def dot(a: TensorLike, b: TensorLike) -> Tensor:
    """Sum over the last axis of `a` and the rows of `b`. With a scalar, multiply."""
    a, b = as_tensor(a), as_tensor(b)
    if a._value.ndim == 0 or b._value.ndim == 0:
        return a * b
    return matmul(a, b) if b._value.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: TensorLike, b: TensorLike) -> Tensor:
    """Sum over the last axis of both."""
    a, b = as_tensor(a), as_tensor(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vdot(a: TensorLike, b: TensorLike) -> Tensor:
    """The sum of conj(a) * b, after flattening both."""
    return matmul(ops.conjugated(as_tensor(a)).ravel(), as_tensor(b).ravel())


def vecdot(a: TensorLike, b: TensorLike, *, axis: int = -1) -> Tensor:
    """The sum of conj(a) * b along an axis. The others broadcast."""
    a, b = ops.conjugated(as_tensor(a)).moveaxis(axis, -1), as_tensor(b).moveaxis(axis, -1)
    return matmul(a[..., None, :], b[..., None])[..., 0, 0].copy()


def outer(a: TensorLike, b: TensorLike) -> Tensor:
    """The matrix of a[i] * b[j], after flattening both."""
    return as_tensor(a).reshape(-1, 1) * as_tensor(b).ravel()


def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product: a block a[i, j] * b for each element of `a`."""
    a, b = as_tensor(a), as_tensor(b)
    of_a, of_b = (1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape
    left = a.reshape([k for n in of_a for k in (n, 1)])
    right = b.reshape([k for n in of_b for k in (1, n)])
    if of_b and 0 < of_b[-1] <= _SHORT_ROW < of_a[-1] // 8:  # NumPy is slow along short rows
        blocks = concatenate([left * right[..., k : k + 1] for k in range(of_b[-1])], -1)
    else:
        blocks = left * right
    return _reshaped(blocks, tuple(m * n for m, n in zip(of_a, of_b, strict=True)))


def cross(
    a: TensorLike,
    b: TensorLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross product of vectors of length 3. For two of length 2, it is the third component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = as_tensor(a).moveaxis(axisa, -1), as_tensor(b).moveaxis(axisb, -1)
    lengths = (a.shape[-1], b.shape[-1])
    if not {2, 3}.issuperset(lengths):
        raise ValueError(f"cross takes vectors of length 2 or 3, not {lengths}")
    if lengths == (2, 2):
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (x.pad([(0, 0)] * (x.ndim - 1) + [(0, 1)]) if x.shape[-1] == 2 else x for x in (a, b))
    return (a.roll(-1, -1) * b.roll(1, -1) - a.roll(1, -1) * b.roll(-1, -1)).moveaxis(-1, axisc)


def _grouped(x: Tensor, *groups: Any) -> Tensor:
    """`x` with each group of axes merged into one."""
    shape = x.shape
    lengths = tuple([math.prod([shape[k] for k in group]) for group in groups])
    order = tuple([k for group in groups for k in group])
    x = x if order == tuple(range(len(order))) else apply(ops.transpose, x, order)
    return _reshaped(x, lengths)


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else apply(ops.reshape, x, shape)


def tensordot(a: TensorLike, b: TensorLike, axes: Any = 2) -> Tensor:
    """Sum over pairs of axes: (those of a, those of b), or the last and first `axes`."""
    a, b = as_tensor(a), as_tensor(b)
    if isinstance(axes, int | np.integer):
        axes = (range(-axes, 0), range(axes))
    summed_a, summed_b = some_axes(axes[0], a.ndim), some_axes(axes[1], b.ndim)
    if [a.shape[k] for k in summed_a] != [b.shape[k] for k in summed_b]:
        raise ValueError(f"axes {summed_a} of {a.shape} do not match axes {summed_b} of {b.shape}")
    kept_a = [k for k in range(a.ndim) if k not in summed_a]
    kept_b = [k for k in range(b.ndim) if k not in summed_b]
    product = _grouped(a, kept_a, summed_a) @ _grouped(b, summed_b, kept_b)
    return product.reshape([a.shape[k] for k in kept_a] + [b.shape[k] for k in kept_b])


@functools.lru_cache(256)
def _plan(subscripts: str, shapes: tuple[Shape, ...]) -> tuple[list[str], str, list[Any]]:
    """Each operand's letters, the result's letters, and the order in which to multiply."""
    stand_ins = [np.broadcast_to(0.0, shape) for shape in shapes]
    # NumPy checks the subscripts. Its default memory limit would ask for three-way products.
    path = np.einsum_path(subscripts, *stand_ins, optimize=("greedy", 2**62))[0][1:]
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    spare = "".join(letter for letter in _LETTERS.swapcase() if letter not in subscripts)
    terms = left.split(",")
    hidden = [
        len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)
    ]
    batch = spare[: max(hidden)]
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    elif batch and "..." not in result:
        raise ValueError(f"einsum {subscripts!r} has no '...' in its result for the batch axes")
    terms = [
        term.replace("...", batch[len(batch) - n :]) for term, n in zip(terms, hidden, strict=True)
    ]
    return terms, result.replace("...", batch), path


def _simplified(x: Tensor, letters: str, needed: str) -> tuple[Tensor, str]:
    """Take the diagonal for a repeated letter, and sum over the letters not needed later."""
    for letter in dict.fromkeys(letters):
        while letters.count(letter) > 1:
            first = letters.index(letter)
            second = letters.index(letter, first + 1)
            if x.shape[first] != x.shape[second]:
                raise ValueError(f"einsum's {letter!r} names axes of unequal length in {x.shape}")
            x = diagonal(x, 0, first, second)
            letters = letters.replace(letter, "", 2) + letter
    unneeded = [k for k, letter in enumerate(letters) if letter not in needed]
    if unneeded:
        x = x.sum(unneeded, x.dtype)
    return x, "".join(letter for letter in letters if letter in needed)


def _contract(a: Tensor, of_a: str, b: Tensor, of_b: str, needed: str) -> tuple[Tensor, str]:
    a, of_a = _simplified(a, of_a, of_b + needed)
    b, of_b = _simplified(b, of_b, of_a + needed)
    sizes = dict(zip(of_a, a.shape, strict=True))
    sizes |= {c: n for c, n in zip(of_b, b.shape, strict=True) if sizes.get(c, 1) == 1}
    batch = [c for c in of_a if c in of_b and c in needed]
    summed = [c for c in of_a if c in of_b and c not in needed]
    rows, columns = [c for c in of_a if c not in of_b], [c for c in of_b if c not in of_a]

    def matrices(x: Tensor, letters: str, *groups: list[str]) -> Tensor:
        shape = tuple(sizes[c] for c in letters)
        x = x if x.shape == shape else x.broadcast_to(shape)
        return _grouped(x, *([letters.index(c) for c in group] for group in groups))

    leading = [batch] if batch else []
    left = matrices(a, of_a, *leading, rows, summed)
    right = matrices(b, of_b, *leading, summed, columns)
    letters = "".join(batch + rows + columns)
    product = left @ right if summed else left * right
    return _reshaped(product, tuple([sizes[c] for c in letters])), letters


def _letters(labels: Any) -> str:
    """A list of numbers as subscripts. Capitals come first, as they do in a result's order."""
    letters = dict(enumerate(_LETTERS)) | {...: "..."}
    try:
        return "".join(letters[k if k is ... else operator.index(k)] for k in labels)
    except (KeyError, TypeError):
        raise TypeError(
            "einsum takes its subscripts as a string, such as 'ij,jk->ik', or after each operand "
            f"as a list of numbers from 0 to 51, not {labels!r:.60}"
        ) from None


def einsum(subscripts: Any, *operands: Any, optimize: Any = True) -> Tensor:
    """A sum of products in Einstein's notation, such as "ij,jk->ik". It is always optimized.

    That can also be written einsum(a, [0, 1], b, [1, 2], [0, 2]).
    """
    if not isinstance(subscripts, str):
        args = [subscripts, *operands]
        arrow = f"->{_letters(args.pop())}" if len(args) % 2 else ""
        subscripts, operands = ",".join(map(_letters, args[1::2])) + arrow, tuple(args[::2])
    tensors = [as_tensor(operand) for operand in operands]
    terms, result, path = _plan(subscripts, tuple(tensor.shape for tensor in tensors))
    pending = list(zip(tensors, terms, strict=True))
    for step in path:
        taken = [pending.pop(k) for k in sorted(step, reverse=True)]
        while len(taken) > 1:
            first, second = taken.pop(), taken.pop()
            needed = result + "".join(letters for _, letters in pending + taken)
            taken.append(_contract(*first, *second, needed))
        pending += taken
    out, letters = _simplified(*pending[0], result)
    return view(ops.transpose, out, tuple(letters.index(letter) for letter in result))
