"""The geometry that convolution and pooling share. A signal is an image with one row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from ... import maths
from ...autograd.ops.windows import Window
from ...autograd.tensor import Tensor
from ..checks import caller, whole

Size: TypeAlias = int | Sequence[int]
Margins: TypeAlias = list[tuple[int, int]]  # (before, after) for each spatial axis


def per_axis(name: str, size: Size, rank: int, least: int = 1) -> tuple[int, ...]:
    """One whole number for each of `rank` spatial axes."""
    if type(size) is int and size >= least:
        return (size,) * rank
    sizes = list(size) if isinstance(size, list | tuple) else [size] * rank
    if len(sizes) != rank:
        raise ValueError(f"{name} must be one number, or one for each of {rank} axes, not {size!r}")
    return tuple(whole(name, each, least) for each in sizes)


def check_batch(x: Tensor, rank: int, function: str) -> None:
    """Refuse anything but a sample or a batch, with channels and `rank` spatial axes."""
    if x.ndim not in (rank + 1, rank + 2):
        axes = "length" if rank == 1 else "height, width"
        raise ValueError(
            f"{caller(function)} takes shape (batch, channels, {axes}) or (channels, {axes}), "
            f"but got {x.shape}"
        )
    if not x._value.size:
        raise ValueError(f"{caller(function)} got an empty batch (shape {x.shape})")


def padded(x: Tensor, margins: Margins, mode: str = "constant", fill: float = 0) -> Tensor:
    """`x` as a batch of images, with margins round its spatial axes."""
    if any(map(any, margins)):
        widths = [(0, 0)] * (x.ndim - len(margins)) + margins
        x = maths.pad(x, widths, mode, constant_values=fill)
    if len(margins) == 1:
        x = x.expand_dims(-2)
    return x if x.ndim == 4 else x.expand_dims(0)


def window_on(images: Tensor, function: str, *settings: tuple[int, ...]) -> Window:
    """The path over padded `images` of a kernel with these (size, stride, dilation)."""
    fields: Any = [images.shape[2:], *((1, *setting)[-2:] for setting in settings)]
    window = Window(*fields)
    if min(window.output) < 1:
        raise ValueError(
            f"{caller(function)} has a kernel of {settings[0]} with dilation {settings[2]}, which "
            f"does not fit in an input of {window.image[-len(settings[0]) :]} after padding. "
            "Use more padding or a smaller kernel"
        )
    return window


def shaped_like(images: Tensor, x: Tensor, rank: int) -> Tensor:
    """A batch of images without the axes that `padded` added to `x`."""
    if rank == 1:
        images = images.squeeze(2)
    return images if images.ndim == x.ndim else images.squeeze(0)


def check_channels(x: Tensor, rank: int, channels: int, function: str) -> None:
    """Refuse an input that does not have `channels` channels."""
    if (given := x.shape[-rank - 1]) != channels:
        cure = "x[:, None] adds that axis" if channels == 1 else "move them with x.moveaxis(-1, 1)"
        raise ValueError(
            f"{caller(function)} takes {channels} input channels, but got {given} (shape "
            f"{x.shape}). Channels come straight after the batch axis; {cure}"
        )


def check_groups(groups: int, in_channels: int, out_channels: int) -> int:
    """`groups`, if it divides both counts of channels."""
    if in_channels % whole("groups", groups) or out_channels % groups:
        raise ValueError(
            f"groups={groups} must divide both {in_channels} and {out_channels} channels"
        )
    return int(groups)
