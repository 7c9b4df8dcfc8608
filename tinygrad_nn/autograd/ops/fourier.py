"""Discrete Fourier transforms along one axis. Their matrices are symmetric, so each is its rule."""

import numpy as np

from ..op import Array, Op, Shape, declare
from .complex_numbers import conj

# The norm under which a transform is scaled as its inverse is under the given one.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}

fft: Op = declare(
    "fft",
    lambda a, axes, norm: np.fft.fft(a, None, axes[0], norm),
    lambda g, out, a, axes, norm: fft(g, axes, norm),
    along_axes=True,
)
ifft: Op = declare(
    "ifft",
    lambda a, axes, norm: np.fft.ifft(a, None, axes[0], norm),
    lambda g, out, a, axes, norm: ifft(g, axes, norm),
    along_axes=True,
)


def _copies(signal: Array, axis: int) -> Array:
    """How often each term of half a spectrum comes in the whole: twice, but for the ends."""
    n = signal.shape[axis]
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(signal.dtype)
    return counts.reshape(-1, *[1] * (signal.ndim - axis - 1))


def _rfft_rule(g: Array, out: Array, a: Array, axes: Shape, norm: str) -> Array:
    return irfft(conj(g) * (1 / _copies(a, *axes)), axes, OPPOSITE_NORM[norm], a.shape[axes[0]])


def _irfft_rule(g: Array, out: Array, a: Array, axes: Shape, norm: str, n: int) -> Array:
    return conj(rfft(g, axes, OPPOSITE_NORM[norm])) * _copies(out, *axes)


# A real signal of length n, and the first n // 2 + 1 terms of its spectrum.
rfft: Op = declare(
    "rfft", lambda a, axes, norm: np.fft.rfft(a, None, axes[0], norm), _rfft_rule, along_axes=True
)
irfft: Op = declare(
    "irfft",
    lambda a, axes, norm, n: np.fft.irfft(a, n, axes[0], norm),
    _irfft_rule,
    along_axes=True,
)
