"""Arrays of any size, cut down to what a frame keeps."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from ...autograd.op import Array
from .layers import Layer, real

Frame: TypeAlias = dict[str, Array]  # each array has the same shape in every frame

BINS = 32
_LARGEST_SIDE = 32


@np.errstate(over="ignore")
def stored(values: Array) -> Array:
    """A copy that keeps no larger array alive: bytes, float32, or float64 for a single number."""
    values = np.asarray(values)
    floats = np.float32 if values.ndim else np.float64
    return values.astype(np.uint8 if values.dtype in (np.uint8, bool) else floats, order="C")


def shades(maps: Array, each: bool = False, least: float = 0) -> Array:
    """Bytes from 1 to 255, with 128 for zero, on one scale or on one for `each`. 0 is NaN.

    The scale runs to the largest size, or to `least` if that is more.
    """
    finite = np.isfinite(maps)
    sizes = np.where(finite, np.abs(maps), 0)
    top = sizes.max(tuple(range(each, maps.ndim)), keepdims=True, initial=least)
    return np.where(finite, 128 + np.round(127 * (maps / np.where(top, top, 1))), 0).astype(
        np.uint8
    )


def coarse(values: Array) -> Array:
    """The values, exact to a 4,000th of their spread. They then compress far better."""
    grain = np.exp2(np.floor(np.log2(np.median(np.abs(values - np.median(values))))) - 12)
    return np.round(values / grain) * grain if 0 < grain < math.inf else values


def small(maps: Array, most: int = _LARGEST_SIDE) -> Array:
    """Pictures, on the last two axes, averaged down to at most `most` pixels a side."""
    step = math.ceil(max(maps.shape[-2:]) / most)
    for axis in (-2, -1):
        starts = np.arange(0, maps.shape[axis], step)
        counts = np.diff([*starts, maps.shape[axis]]).reshape(-1, *[1] * (-1 - axis))
        maps = np.add.reduceat(maps, starts, axis, float) / counts
    return maps


def resampled(maps: Array, side: int) -> Array:
    """Square maps at `side` points a side, from edge to edge, with the top row first."""
    at = np.linspace(0, maps.shape[-1] - 1, min(side, maps.shape[-1])).round().astype(int)
    return maps[:, at[::-1, None], at]


def of_weights(layer: Layer, image: tuple[int, int, int] | None) -> Array:
    """A first layer's weights as (unit, channel, height, width), if it looks at such an image."""
    if image is None:
        return None
    if layer.kind == "convolution" and layer.weights[0].ndim == 4:
        return _grey_or_colour(real(layer.weights[0]._value))
    if layer.kind == "dense" and layer.matrix.shape[1] == math.prod(image):
        return _grey_or_colour(layer.matrix.reshape(-1, *image))
    return None


def of_samples(images: Array) -> Array:
    """Bytes from 0 for the lowest value to 255 for the highest."""
    images = small(_grey_or_colour(real(images).astype(float)))
    return np.round(255 * (images - images.min()) / (np.ptp(images) or 1)).astype(np.uint8)


def _grey_or_colour(images: Array) -> Array:
    return images if images.shape[1] in (1, 3) else images.mean(1, keepdims=True)


def histogram(values: Array) -> tuple[Array, Array]:
    """The share of the finite values in each bin, and the lowest and the highest of them."""
    values = values.ravel()
    values = values[np.isfinite(values)]
    if not values.size:
        return np.zeros(BINS), np.full(2, np.nan)
    low, high = float(values.min()), float(values.max())
    # Halves cannot overflow.
    places = (values.astype(float) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    bins = np.minimum((places * BINS).astype(int), BINS - 1)
    return np.bincount(bins, minlength=BINS) / values.size, np.array([low, high])


def length(values: Array) -> float:
    """The Euclidean norm, even where the squares would overflow or vanish."""
    top = float(np.max(np.abs(values), initial=0))
    return top * float(np.linalg.norm(values / top)) if 0 < top < math.inf else top


def evenly(total: int, most: int) -> list[int]:
    """At most `most` of the numbers below `total`, with the first and the last."""
    return [round(place) for place in np.linspace(0, total - 1, min(total, most))]
