"""The maths functions as methods, written out so that editors can complete them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from .. import autograd
from .operators import Operators

if TYPE_CHECKING:
    from .maths.axes import Axes
    from .tensor import Tensor, TensorLike


class Methods(Operators):
    """`t.f(...)` is `tn.f(t, ...)`, which has the details."""

    __slots__ = ()

    @property
    def T(self: Any) -> Tensor:
        """The axes reversed."""
        return autograd.maths.transpose(self)

    @property
    def mT(self: Any) -> Tensor:
        """The last two axes exchanged."""
        return autograd.maths.matrix_transpose(self)

    def reshape(self: Any, *shape: Any) -> Tensor:
        """See `tn.reshape`."""
        return autograd.maths.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Tensor:
        """See `tn.transpose`."""
        return autograd.maths.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any) -> Tensor:
        """A copy with one axis."""
        return autograd.maths.ravel(self).copy()

    def sign(self: Any) -> Tensor:
        """See `tn.sign`."""
        return autograd.maths.sign(self)

    def sqrt(self: Any) -> Tensor:
        """See `tn.sqrt`."""
        return autograd.maths.sqrt(self)

    def exp(self: Any) -> Tensor:
        """See `tn.exp`."""
        return autograd.maths.exp(self)

    def expm1(self: Any) -> Tensor:
        """See `tn.expm1`."""
        return autograd.maths.expm1(self)

    def log(self: Any) -> Tensor:
        """See `tn.log`."""
        return autograd.maths.log(self)

    def log1p(self: Any) -> Tensor:
        """See `tn.log1p`."""
        return autograd.maths.log1p(self)

    def log2(self: Any) -> Tensor:
        """See `tn.log2`."""
        return autograd.maths.log2(self)

    def log10(self: Any) -> Tensor:
        """See `tn.log10`."""
        return autograd.maths.log10(self)

    def sin(self: Any) -> Tensor:
        """See `tn.sin`."""
        return autograd.maths.sin(self)

    def cos(self: Any) -> Tensor:
        """See `tn.cos`."""
        return autograd.maths.cos(self)

    def tan(self: Any) -> Tensor:
        """See `tn.tan`."""
        return autograd.maths.tan(self)

    def arcsin(self: Any) -> Tensor:
        """See `tn.arcsin`."""
        return autograd.maths.arcsin(self)

    def arccos(self: Any) -> Tensor:
        """See `tn.arccos`."""
        return autograd.maths.arccos(self)

    def arctan(self: Any) -> Tensor:
        """See `tn.arctan`."""
        return autograd.maths.arctan(self)

    def sinh(self: Any) -> Tensor:
        """See `tn.sinh`."""
        return autograd.maths.sinh(self)

    def cosh(self: Any) -> Tensor:
        """See `tn.cosh`."""
        return autograd.maths.cosh(self)

    def tanh(self: Any) -> Tensor:
        """See `tn.tanh`."""
        return autograd.maths.tanh(self)

    def arcsinh(self: Any) -> Tensor:
        """See `tn.arcsinh`."""
        return autograd.maths.arcsinh(self)

    def arccosh(self: Any) -> Tensor:
        """See `tn.arccosh`."""
        return autograd.maths.arccosh(self)

    def arctanh(self: Any) -> Tensor:
        """See `tn.arctanh`."""
        return autograd.maths.arctanh(self)

    def floor(self: Any) -> Tensor:
        """See `tn.floor`."""
        return autograd.maths.floor(self)

    def ceil(self: Any) -> Tensor:
        """See `tn.ceil`."""
        return autograd.maths.ceil(self)

    def isnan(self: Any) -> Tensor:
        """See `tn.isnan`."""
        return autograd.maths.isnan(self)

    def isinf(self: Any) -> Tensor:
        """See `tn.isinf`."""
        return autograd.maths.isinf(self)

    def isfinite(self: Any) -> Tensor:
        """See `tn.isfinite`."""
        return autograd.maths.isfinite(self)

    def relu(self: Any) -> Tensor:
        """See `tn.relu`."""
        return autograd.maths.relu(self)

    def step(self: Any) -> Tensor:
        """See `tn.step`."""
        return autograd.maths.step(self)

    def power(self: Any, other: TensorLike) -> Tensor:
        """See `tn.power`."""
        return autograd.maths.power(self, other)

    def mod(self: Any, other: TensorLike) -> Tensor:
        """See `tn.mod`."""
        return autograd.maths.mod(self, other)

    def maximum(self: Any, other: TensorLike) -> Tensor:
        """See `tn.maximum`."""
        return autograd.maths.maximum(self, other)

    def minimum(self: Any, other: TensorLike) -> Tensor:
        """See `tn.minimum`."""
        return autograd.maths.minimum(self, other)

    def hypot(self: Any, other: TensorLike) -> Tensor:
        """See `tn.hypot`."""
        return autograd.maths.hypot(self, other)

    def arctan2(self: Any, other: TensorLike) -> Tensor:
        """See `tn.arctan2`."""
        return autograd.maths.arctan2(self, other)

    def logaddexp(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logaddexp`."""
        return autograd.maths.logaddexp(self, other)

    def abs(self: Any) -> Tensor:
        """See `tn.abs`."""
        return autograd.maths.abs(self)

    def astype(self: Any, dtype: DTypeLike) -> Tensor:
        """See `tn.astype`."""
        return autograd.maths.astype(self, dtype)

    def copy(self: Any) -> Tensor:
        """See `tn.copy`."""
        return autograd.maths.copy(self)

    def square(self: Any) -> Tensor:
        """See `tn.square`."""
        return autograd.maths.square(self)

    def reciprocal(self: Any) -> Tensor:
        """See `tn.reciprocal`."""
        return autograd.maths.reciprocal(self)

    def round(self: Any, decimals: int = 0) -> Tensor:
        """See `tn.round`."""
        return autograd.maths.round(self, decimals)

    def clip(self: Any, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        """See `tn.clip`."""
        return autograd.maths.clip(self, min, max)

    def logical_and(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_and`."""
        return autograd.maths.logical_and(self, other)

    def logical_or(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_or`."""
        return autograd.maths.logical_or(self, other)

    def logical_xor(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_xor`."""
        return autograd.maths.logical_xor(self, other)

    def logical_not(self: Any) -> Tensor:
        """See `tn.logical_not`."""
        return autograd.maths.logical_not(self)

    def sigmoid(self: Any) -> Tensor:
        """See `tn.sigmoid`."""
        return autograd.maths.sigmoid(self)

    def leaky_relu(self: Any, negative_slope: float = 0.01) -> Tensor:
        """See `tn.leaky_relu`."""
        return autograd.maths.leaky_relu(self, negative_slope)

    def softplus(self: Any) -> Tensor:
        """See `tn.softplus`."""
        return autograd.maths.softplus(self)

    def log_sigmoid(self: Any) -> Tensor:
        """See `tn.log_sigmoid`."""
        return autograd.maths.log_sigmoid(self)

    def sum(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Tensor:
        """See `tn.sum`."""
        return autograd.maths.sum(self, axis, dtype, keepdims=keepdims)

    def mean(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Tensor:
        """See `tn.mean`."""
        return autograd.maths.mean(self, axis, dtype, keepdims=keepdims)

    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.max`."""
        return autograd.maths.max(self, axis, keepdims=keepdims)

    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.min`."""
        return autograd.maths.min(self, axis, keepdims=keepdims)

    def prod(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.prod`."""
        return autograd.maths.prod(self, axis, keepdims=keepdims)

    def var(self: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `tn.var`."""
        return autograd.maths.var(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `tn.std`."""
        return autograd.maths.std(self, axis, ddof=ddof, keepdims=keepdims)

    def cumsum(self: Any, axis: int | None = None) -> Tensor:
        """See `tn.cumsum`."""
        return autograd.maths.cumsum(self, axis)

    def logsumexp(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.logsumexp`."""
        return autograd.maths.logsumexp(self, axis, keepdims=keepdims)

    def softmax(self: Any, axis: Axes = -1) -> Tensor:
        """See `tn.softmax`."""
        return autograd.maths.softmax(self, axis)

    def log_softmax(self: Any, axis: Axes = -1) -> Tensor:
        """See `tn.log_softmax`."""
        return autograd.maths.log_softmax(self, axis)

    def argmax(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.argmax`."""
        return autograd.maths.argmax(self, axis, keepdims=keepdims)

    def argmin(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.argmin`."""
        return autograd.maths.argmin(self, axis, keepdims=keepdims)

    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.any`."""
        return autograd.maths.any(self, axis, keepdims=keepdims)

    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.all`."""
        return autograd.maths.all(self, axis, keepdims=keepdims)

    def ravel(self: Any) -> Tensor:
        """See `tn.ravel`."""
        return autograd.maths.ravel(self)

    def swapaxes(self: Any, axis1: int, axis2: int) -> Tensor:
        """See `tn.swapaxes`."""
        return autograd.maths.swapaxes(self, axis1, axis2)

    def moveaxis(
        self: Any, source: int | Sequence[int], destination: int | Sequence[int]
    ) -> Tensor:
        """See `tn.moveaxis`."""
        return autograd.maths.moveaxis(self, source, destination)

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        """See `tn.squeeze`."""
        return autograd.maths.squeeze(self, axis)

    def expand_dims(self: Any, axis: int | Sequence[int]) -> Tensor:
        """See `tn.expand_dims`."""
        return autograd.maths.expand_dims(self, axis)

    def broadcast_to(self: Any, shape: int | Sequence[int]) -> Tensor:
        """See `tn.broadcast_to`."""
        return autograd.maths.broadcast_to(self, shape)

    def flip(self: Any, axis: Axes = None) -> Tensor:
        """See `tn.flip`."""
        return autograd.maths.flip(self, axis)

    def split(self: Any, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
        """See `tn.split`."""
        return autograd.maths.split(self, indices_or_sections, axis)

    def pad(
        self: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
    ) -> Tensor:
        """See `tn.pad`."""
        return autograd.maths.pad(self, pad_width, mode, constant_values=constant_values)

    def tile(self: Any, reps: int | Sequence[int]) -> Tensor:
        """See `tn.tile`."""
        return autograd.maths.tile(self, reps)

    def repeat(self: Any, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
        """See `tn.repeat`."""
        return autograd.maths.repeat(self, repeats, axis)

    def roll(self: Any, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
        """See `tn.roll`."""
        return autograd.maths.roll(self, shift, axis)

    def diff(self: Any, n: int = 1, axis: int = -1) -> Tensor:
        """See `tn.diff`."""
        return autograd.maths.diff(self, n, axis)

    def take(self: Any, indices: TensorLike, axis: int | None = None) -> Tensor:
        """See `tn.take`."""
        return autograd.maths.take(self, indices, axis)

    def take_along_axis(self: Any, indices: TensorLike, axis: int | None = -1) -> Tensor:
        """See `tn.take_along_axis`."""
        return autograd.maths.take_along_axis(self, indices, axis)

    def argsort(self: Any, axis: int | None = -1) -> Tensor:
        """See `tn.argsort`."""
        return autograd.maths.argsort(self, axis)

    def sort(self: Any, axis: int | None = -1) -> Tensor:
        """See `tn.sort`."""
        return autograd.maths.sort(self, axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """See `tn.diagonal`."""
        return autograd.maths.diagonal(self, offset, axis1, axis2)

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """See `tn.trace`."""
        return autograd.maths.trace(self, offset, axis1, axis2)

    def diag(self: Any, k: int = 0) -> Tensor:
        """See `tn.diag`."""
        return autograd.maths.diag(self, k)

    def tril(self: Any, k: int = 0) -> Tensor:
        """See `tn.tril`."""
        return autograd.maths.tril(self, k)

    def triu(self: Any, k: int = 0) -> Tensor:
        """See `tn.triu`."""
        return autograd.maths.triu(self, k)

    def matmul(self: Any, other: TensorLike) -> Tensor:
        """See `tn.matmul`."""
        return autograd.maths.matmul(self, other)

    def dot(self: Any, other: TensorLike) -> Tensor:
        """See `tn.dot`."""
        return autograd.maths.dot(self, other)

    def outer(self: Any, other: TensorLike) -> Tensor:
        """See `tn.outer`."""
        return autograd.maths.outer(self, other)

    def tensordot(self: Any, other: TensorLike, axes: Any = 2) -> Tensor:
        """See `tn.tensordot`."""
        return autograd.maths.tensordot(self, other, axes)

    def norm(
        self: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
    ) -> Tensor:
        """See `tn.norm`."""
        return autograd.maths.norm(self, ord, axis, keepdims)

    def solve(self: Any, other: TensorLike) -> Tensor:
        """See `tn.solve`."""
        return autograd.maths.solve(self, other)

    def inv(self: Any) -> Tensor:
        """See `tn.inv`."""
        return autograd.maths.inv(self)

    def det(self: Any) -> Tensor:
        """See `tn.det`."""
        return autograd.maths.det(self)

    def slogdet(self: Any) -> tuple[Tensor, Tensor]:
        """See `tn.slogdet`."""
        return autograd.maths.slogdet(self)

    def cholesky(self: Any) -> Tensor:
        """See `tn.cholesky`."""
        return autograd.maths.cholesky(self)
