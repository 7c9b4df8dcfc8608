"""Layers that make an image larger, as in a decoder or a generator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from ..autograd.tensor import Tensor, TensorLike, as_tensor
from . import functional as F
from .activations import FunctionModule
from .checks import one_of
from .convolution import Kernels
from .functional.enlarging import MODES, reach, transposed
from .functional.windows import Size, check_batch, per_axis


class _ConvTranspose(Kernels):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self._set_sizes(in_channels, out_channels, kernel_size, stride, dilation, groups)
        self.padding = per_axis("padding", padding, self.rank, least=0)
        self.output_padding = per_axis("output_padding", output_padding, self.rank, least=0)
        self._draw(in_channels, out_channels, bias, dtype)

    def forward(self, x: TensorLike, output_size: Sequence[int] | None = None) -> Tensor:
        """The enlarged sample or batch. `output_size` picks among the sizes a stride allows."""
        x = as_tensor(x)
        extra = self.output_padding if output_size is None else self._padding_for(x, output_size)
        settings = (self.stride, self.padding, extra, self.groups, self.dilation)
        return transposed(self.rank, x, self.weight, self.bias, *settings)

    def _padding_for(self, x: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        check_batch(x, self.rank, type(self).__name__)
        wanted = per_axis("output_size", output_size[-self.rank :], self.rank)
        full = reach(x.shape[-self.rank :], self.kernel_size, self.stride, self.dilation)
        least = tuple(n - 2 * side for n, side in zip(full, self.padding, strict=True))
        extra = tuple(n - m for n, m in zip(wanted, least, strict=True))
        if not all(0 <= n < step for n, step in zip(extra, self.stride, strict=True)):
            raise ValueError(f"output_size {wanted} must be {least}, or less than a stride more")
        return extra

    def extra_repr(self) -> str:
        zeros = (0,) * self.rank
        return self._described(padding=zeros, output_padding=zeros)


class ConvTranspose1d(_ConvTranspose):
    """`F.conv_transpose1d` with trained kernels (in_channels, out_channels / groups, size)."""

    rank = 1


class ConvTranspose2d(_ConvTranspose):
    """`F.conv_transpose2d` with trained kernels."""

    rank = 2


class Upsample(FunctionModule):
    """`F.interpolate`."""

    function = F.interpolate

    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        self.size, self.scale_factor = size, scale_factor
        self.mode, self.align_corners = one_of("mode", mode, MODES), align_corners

    def _keywords(self) -> dict[str, Any]:
        return {
            "size": self.size,
            "scale_factor": self.scale_factor,
            "mode": self.mode,
            "align_corners": self.align_corners,
        }
