"""The maths functions as methods, written out so that editors can complete them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

import tinygrad_nn

from .operators import Operators

if TYPE_CHECKING:
    from ..maths.axes import Axes
    from .tensor import Tensor, TensorLike


class Methods(Operators):
    """`t.f(...)` is `tn.f(t, ...)`, which has the details."""

    __slots__ = ()

    @property
    def T(self: Any) -> Tensor:
        """The axes reversed."""
        return tinygrad_nn.maths.transpose(self)

    @property
    def mT(self: Any) -> Tensor:
        """The last two axes exchanged."""
        return tinygrad_nn.maths.matrix_transpose(self)

    def reshape(self: Any, *shape: Any) -> Tensor:
        """See `tn.reshape`."""
        return tinygrad_nn.maths.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Tensor:
        """See `tn.transpose`."""
        return tinygrad_nn.maths.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any) -> Tensor:
        """A copy with one axis."""
        return tinygrad_nn.maths.ravel(self).copy()

    def sign(self: Any) -> Tensor:
        """See `tn.sign`."""
        return tinygrad_nn.maths.sign(self)

    def sqrt(self: Any) -> Tensor:
        """See `tn.sqrt`."""
        return tinygrad_nn.maths.sqrt(self)

    def exp(self: Any) -> Tensor:
        """See `tn.exp`."""
        return tinygrad_nn.maths.exp(self)

    def expm1(self: Any) -> Tensor:
        """See `tn.expm1`."""
        return tinygrad_nn.maths.expm1(self)

    def log(self: Any) -> Tensor:
        """See `tn.log`."""
        return tinygrad_nn.maths.log(self)

    def log1p(self: Any) -> Tensor:
        """See `tn.log1p`."""
        return tinygrad_nn.maths.log1p(self)

    def log2(self: Any) -> Tensor:
        """See `tn.log2`."""
        return tinygrad_nn.maths.log2(self)

    def log10(self: Any) -> Tensor:
        """See `tn.log10`."""
        return tinygrad_nn.maths.log10(self)

    def sin(self: Any) -> Tensor:
        """See `tn.sin`."""
        return tinygrad_nn.maths.sin(self)

    def cos(self: Any) -> Tensor:
        """See `tn.cos`."""
        return tinygrad_nn.maths.cos(self)

    def tan(self: Any) -> Tensor:
        """See `tn.tan`."""
        return tinygrad_nn.maths.tan(self)

    def arcsin(self: Any) -> Tensor:
        """See `tn.arcsin`."""
        return tinygrad_nn.maths.arcsin(self)

    def arccos(self: Any) -> Tensor:
        """See `tn.arccos`."""
        return tinygrad_nn.maths.arccos(self)

    def arctan(self: Any) -> Tensor:
        """See `tn.arctan`."""
        return tinygrad_nn.maths.arctan(self)

    def sinh(self: Any) -> Tensor:
        """See `tn.sinh`."""
        return tinygrad_nn.maths.sinh(self)

    def cosh(self: Any) -> Tensor:
        """See `tn.cosh`."""
        return tinygrad_nn.maths.cosh(self)

    def tanh(self: Any) -> Tensor:
        """See `tn.tanh`."""
        return tinygrad_nn.maths.tanh(self)

    def arcsinh(self: Any) -> Tensor:
        """See `tn.arcsinh`."""
        return tinygrad_nn.maths.arcsinh(self)

    def arccosh(self: Any) -> Tensor:
        """See `tn.arccosh`."""
        return tinygrad_nn.maths.arccosh(self)

    def arctanh(self: Any) -> Tensor:
        """See `tn.arctanh`."""
        return tinygrad_nn.maths.arctanh(self)

    def floor(self: Any) -> Tensor:
        """See `tn.floor`."""
        return tinygrad_nn.maths.floor(self)

    def ceil(self: Any) -> Tensor:
        """See `tn.ceil`."""
        return tinygrad_nn.maths.ceil(self)

    def isnan(self: Any) -> Tensor:
        """See `tn.isnan`."""
        return tinygrad_nn.maths.isnan(self)

    def isinf(self: Any) -> Tensor:
        """See `tn.isinf`."""
        return tinygrad_nn.maths.isinf(self)

    def isfinite(self: Any) -> Tensor:
        """See `tn.isfinite`."""
        return tinygrad_nn.maths.isfinite(self)

    def relu(self: Any) -> Tensor:
        """See `tn.relu`."""
        return tinygrad_nn.maths.relu(self)

    def step(self: Any) -> Tensor:
        """See `tn.step`."""
        return tinygrad_nn.maths.step(self)

    def power(self: Any, other: TensorLike) -> Tensor:
        """See `tn.power`."""
        return tinygrad_nn.maths.power(self, other)

    def mod(self: Any, other: TensorLike) -> Tensor:
        """See `tn.mod`."""
        return tinygrad_nn.maths.mod(self, other)

    def maximum(self: Any, other: TensorLike) -> Tensor:
        """See `tn.maximum`."""
        return tinygrad_nn.maths.maximum(self, other)

    def minimum(self: Any, other: TensorLike) -> Tensor:
        """See `tn.minimum`."""
        return tinygrad_nn.maths.minimum(self, other)

    def hypot(self: Any, other: TensorLike) -> Tensor:
        """See `tn.hypot`."""
        return tinygrad_nn.maths.hypot(self, other)

    def arctan2(self: Any, other: TensorLike) -> Tensor:
        """See `tn.arctan2`."""
        return tinygrad_nn.maths.arctan2(self, other)

    def logaddexp(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logaddexp`."""
        return tinygrad_nn.maths.logaddexp(self, other)

    def abs(self: Any) -> Tensor:
        """See `tn.abs`."""
        return tinygrad_nn.maths.abs(self)

    def astype(self: Any, dtype: DTypeLike) -> Tensor:
        """See `tn.astype`."""
        return tinygrad_nn.maths.astype(self, dtype)

    def copy(self: Any) -> Tensor:
        """See `tn.copy`."""
        return tinygrad_nn.maths.copy(self)

    def square(self: Any) -> Tensor:
        """See `tn.square`."""
        return tinygrad_nn.maths.square(self)

    def reciprocal(self: Any) -> Tensor:
        """See `tn.reciprocal`."""
        return tinygrad_nn.maths.reciprocal(self)

    def round(self: Any, decimals: int = 0) -> Tensor:
        """See `tn.round`."""
        return tinygrad_nn.maths.round(self, decimals)

    def clip(self: Any, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
        """See `tn.clip`."""
        return tinygrad_nn.maths.clip(self, min, max)

    def logical_and(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_and`."""
        return tinygrad_nn.maths.logical_and(self, other)

    def logical_or(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_or`."""
        return tinygrad_nn.maths.logical_or(self, other)

    def logical_xor(self: Any, other: TensorLike) -> Tensor:
        """See `tn.logical_xor`."""
        return tinygrad_nn.maths.logical_xor(self, other)

    def logical_not(self: Any) -> Tensor:
        """See `tn.logical_not`."""
        return tinygrad_nn.maths.logical_not(self)

    def sigmoid(self: Any) -> Tensor:
        """See `tn.sigmoid`."""
        return tinygrad_nn.maths.sigmoid(self)

    def leaky_relu(self: Any, negative_slope: float = 0.01) -> Tensor:
        """See `tn.leaky_relu`."""
        return tinygrad_nn.maths.leaky_relu(self, negative_slope)

    def softplus(self: Any) -> Tensor:
        """See `tn.softplus`."""
        return tinygrad_nn.maths.softplus(self)

    def log_sigmoid(self: Any) -> Tensor:
        """See `tn.log_sigmoid`."""
        return tinygrad_nn.maths.log_sigmoid(self)

    def sum(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Tensor:
        """See `tn.sum`."""
        return tinygrad_nn.maths.sum(self, axis, dtype, keepdims=keepdims)

    def mean(
        self: Any, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
    ) -> Tensor:
        """See `tn.mean`."""
        return tinygrad_nn.maths.mean(self, axis, dtype, keepdims=keepdims)

    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.max`."""
        return tinygrad_nn.maths.max(self, axis, keepdims=keepdims)

    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.min`."""
        return tinygrad_nn.maths.min(self, axis, keepdims=keepdims)

    def prod(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.prod`."""
        return tinygrad_nn.maths.prod(self, axis, keepdims=keepdims)

    def var(self: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `tn.var`."""
        return tinygrad_nn.maths.var(self, axis, ddof=ddof, keepdims=keepdims)

    def std(self: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
        """See `tn.std`."""
        return tinygrad_nn.maths.std(self, axis, ddof=ddof, keepdims=keepdims)

    def cumsum(self: Any, axis: int | None = None) -> Tensor:
        """See `tn.cumsum`."""
        return tinygrad_nn.maths.cumsum(self, axis)

    def logsumexp(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.logsumexp`."""
        return tinygrad_nn.maths.logsumexp(self, axis, keepdims=keepdims)

    def softmax(self: Any, axis: Axes = -1) -> Tensor:
        """See `tn.softmax`."""
        return tinygrad_nn.maths.softmax(self, axis)

    def log_softmax(self: Any, axis: Axes = -1) -> Tensor:
        """See `tn.log_softmax`."""
        return tinygrad_nn.maths.log_softmax(self, axis)

    def argmax(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.argmax`."""
        return tinygrad_nn.maths.argmax(self, axis, keepdims=keepdims)

    def argmin(self: Any, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.argmin`."""
        return tinygrad_nn.maths.argmin(self, axis, keepdims=keepdims)

    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.any`."""
        return tinygrad_nn.maths.any(self, axis, keepdims=keepdims)

    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
        """See `tn.all`."""
        return tinygrad_nn.maths.all(self, axis, keepdims=keepdims)

    def ravel(self: Any) -> Tensor:
        """See `tn.ravel`."""
        return tinygrad_nn.maths.ravel(self)

    def swapaxes(self: Any, axis1: int, axis2: int) -> Tensor:
        """See `tn.swapaxes`."""
        return tinygrad_nn.maths.swapaxes(self, axis1, axis2)

    def moveaxis(
        self: Any, source: int | Sequence[int], destination: int | Sequence[int]
    ) -> Tensor:
        """See `tn.moveaxis`."""
        return tinygrad_nn.maths.moveaxis(self, source, destination)

    def squeeze(self: Any, axis: Axes = None) -> Tensor:
        """See `tn.squeeze`."""
        return tinygrad_nn.maths.squeeze(self, axis)

    def expand_dims(self: Any, axis: int | Sequence[int]) -> Tensor:
        """See `tn.expand_dims`."""
        return tinygrad_nn.maths.expand_dims(self, axis)

    def broadcast_to(self: Any, shape: int | Sequence[int]) -> Tensor:
        """See `tn.broadcast_to`."""
        return tinygrad_nn.maths.broadcast_to(self, shape)

    def flip(self: Any, axis: Axes = None) -> Tensor:
        """See `tn.flip`."""
        return tinygrad_nn.maths.flip(self, axis)

    def split(self: Any, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
        """See `tn.split`."""
        return tinygrad_nn.maths.split(self, indices_or_sections, axis)

    def pad(
        self: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
    ) -> Tensor:
        """See `tn.pad`."""
        return tinygrad_nn.maths.pad(self, pad_width, mode, constant_values=constant_values)

    def tile(self: Any, reps: int | Sequence[int]) -> Tensor:
        """See `tn.tile`."""
        return tinygrad_nn.maths.tile(self, reps)

    def repeat(self: Any, repeats: int | Sequence[int], axis: int | None = None) -> Tensor:
        """See `tn.repeat`."""
        return tinygrad_nn.maths.repeat(self, repeats, axis)

    def roll(self: Any, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
        """See `tn.roll`."""
        return tinygrad_nn.maths.roll(self, shift, axis)

    def diff(self: Any, n: int = 1, axis: int = -1) -> Tensor:
        """See `tn.diff`."""
        return tinygrad_nn.maths.diff(self, n, axis)

    def take(self: Any, indices: TensorLike, axis: int | None = None) -> Tensor:
        """See `tn.take`."""
        return tinygrad_nn.maths.take(self, indices, axis)

    def take_along_axis(self: Any, indices: TensorLike, axis: int | None = -1) -> Tensor:
        """See `tn.take_along_axis`."""
        return tinygrad_nn.maths.take_along_axis(self, indices, axis)

    def argsort(self: Any, axis: int | None = -1) -> Tensor:
        """See `tn.argsort`."""
        return tinygrad_nn.maths.argsort(self, axis)

    def sort(self: Any, axis: int | None = -1) -> Tensor:
        """See `tn.sort`."""
        return tinygrad_nn.maths.sort(self, axis)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """See `tn.diagonal`."""
        return tinygrad_nn.maths.diagonal(self, offset, axis1, axis2)

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
        """See `tn.trace`."""
        return tinygrad_nn.maths.trace(self, offset, axis1, axis2)

    def diag(self: Any, k: int = 0) -> Tensor:
        """See `tn.diag`."""
        return tinygrad_nn.maths.diag(self, k)

    def tril(self: Any, k: int = 0) -> Tensor:
        """See `tn.tril`."""
        return tinygrad_nn.maths.tril(self, k)

    def triu(self: Any, k: int = 0) -> Tensor:
        """See `tn.triu`."""
        return tinygrad_nn.maths.triu(self, k)

    def matmul(self: Any, other: TensorLike) -> Tensor:
        """See `tn.matmul`."""
        return tinygrad_nn.maths.matmul(self, other)

    def dot(self: Any, other: TensorLike) -> Tensor:
        """See `tn.dot`."""
        return tinygrad_nn.maths.dot(self, other)

    def outer(self: Any, other: TensorLike) -> Tensor:
        """See `tn.outer`."""
        return tinygrad_nn.maths.outer(self, other)

    def tensordot(self: Any, other: TensorLike, axes: Any = 2) -> Tensor:
        """See `tn.tensordot`."""
        return tinygrad_nn.maths.tensordot(self, other, axes)

    def norm(
        self: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
    ) -> Tensor:
        """See `tn.norm`."""
        return tinygrad_nn.maths.norm(self, ord, axis, keepdims)

    def solve(self: Any, other: TensorLike) -> Tensor:
        """See `tn.solve`."""
        return tinygrad_nn.maths.solve(self, other)

    def inv(self: Any) -> Tensor:
        """See `tn.inv`."""
        return tinygrad_nn.maths.inv(self)

    def det(self: Any) -> Tensor:
        """See `tn.det`."""
        return tinygrad_nn.maths.det(self)

    def slogdet(self: Any) -> tuple[Tensor, Tensor]:
        """See `tn.slogdet`."""
        return tinygrad_nn.maths.slogdet(self)

    def cholesky(self: Any) -> Tensor:
        """See `tn.cholesky`."""
        return tinygrad_nn.maths.cholesky(self)
