"""Discrete Fourier transforms, as in `numpy.fft`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..autograd import ops
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from .arguments import Axes, along, as_inexact, as_real, one_axis, some_axes
from .complex_numbers import conj
from .joining import pad, roll

__all__: list[str] = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

Lengths: TypeAlias = Sequence[int] | None
_Plan: TypeAlias = list[tuple[int | None, int]]  # a length, or None, and its axis


def _norm(norm: str | None) -> str:
    if norm is not None and norm not in ops.OPPOSITE_NORM:
        raise ValueError(f"norm is 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _points(n: int) -> int:
    if operator.index(n) < 1:
        raise ValueError(f"a Fourier transform needs at least one point, not {n}")
    return operator.index(n)


def _resized(a: Tensor, n: int, axis: int) -> Tensor:
    """`a` cut, or padded with zeros, to a length of `n`."""
    if n > a.shape[axis]:
        return pad(a, [(0, n - size if k == axis else 0) for k, size in enumerate(a.shape)])
    return a if n == a.shape[axis] else a[along(axis, slice(n))]


def _transform(op: ops.Op, a: TensorLike, n: int | None, axis: int, norm: str | None) -> Tensor:
    a = as_inexact(a)
    axis = one_axis(axis, a.ndim)
    a = _resized(a, _points(a.shape[axis] if n is None else n), axis)
    return apply(op, a, (axis,), _norm(norm))


def fft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The spectrum along an axis, which is first cut or padded with zeros to a length of `n`."""
    return _transform(ops.fft, a, n, axis, norm)


def ifft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _transform(ops.ifft, a, n, axis, norm)


def rfft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The spectrum of a real signal, without the negative frequencies, which mirror the others."""
    return _transform(ops.rfft, as_real(a, "rfft, unlike fft,"), n, axis, norm)


def irfft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of length `n`, which by default is even."""
    a = as_inexact(a)
    a, axis = as_tensor(a, np.result_type(a.dtype, 1j)), one_axis(axis, a.ndim)
    n = _points(2 * (a.shape[axis] - 1) if n is None else n)
    return apply(ops.irfft, _resized(a, n // 2 + 1, axis), (axis,), _norm(norm), n)


def hfft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a signal with Hermitian symmetry, from the signal's first half."""
    return irfft(conj(a), n, axis, ops.OPPOSITE_NORM[_norm(norm)])


def ihfft(a: TensorLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return conj(rfft(a, n, axis, ops.OPPOSITE_NORM[_norm(norm)]))


def _planned(a: TensorLike, s: Lengths, axes: Lengths) -> tuple[Tensor, _Plan]:
    a = as_tensor(a)
    if axes is None:
        axes = range(-(a.ndim if s is None else len(s)), 0)
    if s is None:
        return a, [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ValueError(f"s has {len(s)} lengths, but there are {len(axes)} axes")
    pairs = zip(s, axes, strict=True)
    return a, [(a.shape[one_axis(k, a.ndim)] if n == -1 else n, k) for n, k in pairs]


def _in_turn(transform: Callable[..., Tensor], a: Tensor, plan: _Plan, norm: str | None) -> Tensor:
    for n, axis in reversed(plan):
        a = transform(a, n, axis, norm)
    return a


def fftn(a: TensorLike, s: Lengths = None, axes: Lengths = None, norm: str | None = None) -> Tensor:
    """`fft` along several axes, by default all, with the lengths `s`."""
    return _in_turn(fft, *_planned(a, s, axes), norm)


def ifftn(
    a: TensorLike, s: Lengths = None, axes: Lengths = None, norm: str | None = None
) -> Tensor:
    """The inverse of `fftn`."""
    return _in_turn(ifft, *_planned(a, s, axes), norm)


def rfftn(
    a: TensorLike, s: Lengths = None, axes: Lengths = None, norm: str | None = None
) -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    a, plan = _planned(a, s, axes)
    return _in_turn(fft, rfft(a, *plan[-1], norm), plan[:-1], norm)


def irfftn(
    a: TensorLike, s: Lengths = None, axes: Lengths = None, norm: str | None = None
) -> Tensor:
    """The inverse of `rfftn`."""
    a, plan = _planned(a, s, axes)
    return irfft(_in_turn(ifft, a, plan[-2::-1], norm), *plan[-1], norm)


def fft2(
    a: TensorLike, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """`fftn` along the last two axes."""
    return fftn(a, s, axes, norm)


def ifft2(
    a: TensorLike, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


def rfft2(
    a: TensorLike, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """`rfftn` along the last two axes."""
    return rfftn(a, s, axes, norm)


def irfft2(
    a: TensorLike, s: Lengths = None, axes: Lengths = (-2, -1), norm: str | None = None
) -> Tensor:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)


def _shifted(x: TensorLike, axes: Axes, direction: int) -> Tensor:
    x = as_tensor(x)
    axes = some_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[k] // 2) for k in axes], axes)


def fftshift(x: TensorLike, axes: Axes = None) -> Tensor:
    """Move the frequency 0 to the middle of some axes, or all."""
    return _shifted(x, axes, 1)


def ifftshift(x: TensorLike, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


def fftfreq(n: int, d: TensorLike = 1.0) -> Tensor:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    d = as_inexact(d)
    return as_tensor(np.fft.fftfreq(_points(n)), d.dtype) / d


def rfftfreq(n: int, d: TensorLike = 1.0) -> Tensor:
    """The same for `rfft`."""
    d = as_inexact(d)
    return as_tensor(np.fft.rfftfreq(_points(n)), d.dtype) / d
