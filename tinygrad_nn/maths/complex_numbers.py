"""The parts of complex numbers. Each function also takes real ones."""

from __future__ import annotations

from ..autograd import ops
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes.views import view
from .elementwise import arctan2, copy, degrees, where


def real(x: TensorLike) -> Tensor:
    """The real part. As in NumPy, it is a view."""
    x = as_tensor(x)
    return view(ops.real, x) if ops.is_complex(x) else x


def imag(x: TensorLike) -> Tensor:
    """The imaginary part. As in NumPy, it is a view."""
    x = as_tensor(x)
    if ops.is_complex(x):
        return view(ops.imag, x)
    return view(ops.broadcast_to, as_tensor(0, x.dtype), x.shape)


def conj(x: TensorLike) -> Tensor:
    """The complex conjugate."""
    x = as_tensor(x)
    return apply(ops.conj, x) if ops.is_complex(x) else copy(x)


def conjugate(x: TensorLike) -> Tensor:
    """The same as `conj`."""
    return conj(x)


def angle(z: TensorLike, deg: bool = False) -> Tensor:
    """The angle from the positive real axis, from -π to π. Its gradient at 0 is 0."""
    z = as_tensor(z)
    z = where(z == 0, z.detach(), z)
    out = arctan2(imag(z), real(z))
    return degrees(out) if deg else out
