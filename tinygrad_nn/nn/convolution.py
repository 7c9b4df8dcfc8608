"""Convolution and pooling layers, for signals (batch, channels, length) and for images."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike
from . import functional as F
from .activations import FunctionModule
from .checks import one_of, parameter_dtype, whole
from .describe import unusual
from .functional.convolution import PADDING_MODES, convolve, margins_for
from .functional.windows import Size, check_groups, per_axis
from .init import fan_uniform
from .module import Module


class Kernels(Module):
    """The settings and parameters that a convolution and its transpose both have."""

    rank: ClassVar[int]

    def _set_sizes(
        self, inputs: int, outputs: int, kernel: Size, stride: Size, dilation: Size, groups: int
    ) -> None:
        self.in_channels = whole("in_channels", inputs)
        self.out_channels = whole("out_channels", outputs)
        self.kernel_size = per_axis("kernel_size", kernel, self.rank)
        self.stride = per_axis("stride", stride, self.rank)
        self.dilation = per_axis("dilation", dilation, self.rank)
        self.groups = check_groups(groups, inputs, outputs)

    def _draw(self, rows: int, columns: int, bias: bool, dtype: DTypeLike | None) -> None:
        row, dtype = (columns // self.groups, *self.kernel_size), parameter_dtype(dtype)
        self.weight: Any = fan_uniform((rows, *row), math.prod(row), dtype)
        self.bias: Any = fan_uniform((self.out_channels,), math.prod(row), dtype) if bias else None

    def _described(self, **paddings: object) -> str:
        ones = (1,) * self.rank
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"]
        parts += unusual(self, {"stride": ones, **paddings, "dilation": ones, "groups": 1})
        return ", ".join(parts + ["bias=False"] * (self.bias is None))


class _Conv(Kernels):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_sizes(in_channels, out_channels, kernel_size, stride, dilation, groups)
        margins_for(padding, self.kernel_size, self.stride, self.dilation)  # refuse a bad one now
        self.padding = padding
        self.padding_mode = one_of("padding_mode", padding_mode, PADDING_MODES)
        self._draw(out_channels, in_channels, bias, dtype)

    def forward(self, x: TensorLike) -> Tensor:
        """A channel for each kernel, for one sample or a batch."""
        settings = (self.stride, self.padding, self.dilation, self.groups, self.padding_mode)
        return convolve(self.rank, x, self.weight, self.bias, *settings)

    def extra_repr(self) -> str:
        return self._described(padding=0, padding_mode="zeros")


class Conv1d(_Conv):
    """`F.conv1d` with trained kernels of shape (out_channels, in_channels / groups, size)."""

    rank = 1


class Conv2d(_Conv):
    """`F.conv2d` with trained kernels. `padding_mode` is zeros, reflect, replicate or circular."""

    rank = 2


class _Pool(FunctionModule):
    def __init__(self, kernel_size: Size, stride: Size | None, padding: Size, ceil_mode: bool):
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"

    def _keywords(self) -> dict[str, Any]:
        return {
            "kernel_size": self.kernel_size,
            "stride": self.stride,
            "padding": self.padding,
            "ceil_mode": self.ceil_mode,
        }


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"dilation": self.dilation}


class MaxPool1d(_MaxPool):
    """`F.max_pool1d`."""

    function = F.max_pool1d


class MaxPool2d(_MaxPool):
    """`F.max_pool2d`."""

    function = F.max_pool2d


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad

    def _keywords(self) -> dict[str, Any]:
        return super()._keywords() | {"count_include_pad": self.count_include_pad}


class AvgPool1d(_AvgPool):
    """`F.avg_pool1d`."""

    function = F.avg_pool1d


class AvgPool2d(_AvgPool):
    """`F.avg_pool2d`."""

    function = F.avg_pool2d


class _AdaptivePool(FunctionModule):
    def __init__(self, output_size: Size) -> None:
        self.output_size = output_size

    def _keywords(self) -> dict[str, Any]:
        return {"output_size": self.output_size}


class AdaptiveAvgPool1d(_AdaptivePool):
    """`F.adaptive_avg_pool1d`."""

    function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """`F.adaptive_avg_pool2d`."""

    function = F.adaptive_avg_pool2d
