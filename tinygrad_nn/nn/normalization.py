"""Layers that standardise their input, and then learn a scale and a shift for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from ..maths.arguments import as_shape
from . import functional as F
from .checks import caller, number, parameter_dtype, whole
from .module import Module
from .parameter import Buffer, Parameter


class LayerNorm(Module):
    """Standardise each sample over its last axes, whose shape is `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = tuple(whole("a length", n) for n in as_shape(normalized_shape))
        self.eps = number("eps", eps)
        zeros = np.zeros(self.normalized_shape, parameter_dtype(dtype))
        self.weight: Any = Parameter(zeros + 1) if elementwise_affine else None
        self.bias: Any = Parameter(zeros) if elementwise_affine and bias else None

    def forward(self, x: TensorLike) -> Tensor:
        """The standardised, scaled and shifted samples."""
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class RMSNorm(Module):
    """Scale each sample to a root mean square of 1 over its last axes. Nothing is subtracted."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.normalized_shape = tuple(whole("a length", n) for n in as_shape(normalized_shape))
        self.eps = None if eps is None else number("eps", eps)
        ones = np.ones(self.normalized_shape, parameter_dtype(dtype))
        self.weight: Any = Parameter(ones) if elementwise_affine else None

    def forward(self, x: TensorLike) -> Tensor:
        """The scaled samples."""
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class GroupNorm(Module):
    """Standardise each of `num_groups` groups of channels, in each sample on its own."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_groups, self.eps = whole("num_groups", num_groups), number("eps", eps)
        self.num_channels = whole("num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}")
        zeros = np.zeros(num_channels, parameter_dtype(dtype))
        self.weight: Any = Parameter(zeros + 1) if affine else None
        self.bias: Any = Parameter(zeros) if affine else None

    def forward(self, x: TensorLike) -> Tensor:
        """The standardised, scaled and shifted batch."""
        x = as_tensor(x)
        if x.shape[1:2] != (self.num_channels,):
            raise ValueError(
                f"{caller('group_norm')} takes shape (N, C, ...) with C = {self.num_channels}, but "
                f"got {x.shape}. For one sample, use x[None]"
            )
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, eps={self.eps}"


class _BatchNorm(Module):
    layouts: ClassVar[dict[int, str]]  # by number of axes

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.num_features, self.eps = whole("num_features", num_features), number("eps", eps)
        self.momentum = None if momentum is None else number("momentum", momentum, most=1)
        zeros = np.zeros(num_features, parameter_dtype(dtype))
        self.weight: Any = Parameter(zeros + 1) if affine else None
        self.bias: Any = Parameter(zeros) if affine else None
        self.running_mean: Any = Buffer(zeros) if track_running_stats else None
        self.running_var: Any = Buffer(zeros + 1) if track_running_stats else None
        self.num_batches_tracked: Any = Buffer(np.int64(0)) if track_running_stats else None

    def forward(self, x: TensorLike) -> Tensor:
        """Standardise by the batch in training, and by the running statistics after `eval()`."""
        x = as_tensor(x)
        if x.ndim not in self.layouts or x.shape[1] != self.num_features:
            raise ValueError(
                f"{caller('batch_norm')} takes shape {' or '.join(self.layouts.values())} with "
                f"C = {self.num_features}, but got {x.shape}. For one sample, use x[None]"
            )
        count = self.num_batches_tracked
        by_batch = count is None or self.training
        momentum = self.momentum or 0.0
        if self.momentum is None and count is not None:
            momentum = 1 / (count + 1)  # every batch so far counts equally
        out = F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias,
            by_batch, momentum, self.eps,
        )  # fmt: skip
        if by_batch and count is not None:
            count.data = count + 1
        return out

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class BatchNorm1d(_BatchNorm):
    """Standardise each feature over the batch. `momentum=None` keeps a plain average."""

    layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """Standardise each channel over the batch and over the pixels."""

    layouts: ClassVar = {4: "(N, C, H, W)"}
