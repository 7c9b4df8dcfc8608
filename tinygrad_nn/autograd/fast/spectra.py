"""Quick forms of the Fourier transforms, and of the complex arithmetic that goes with them."""

import contextvars
import sys
from typing import Any

import numpy as np
from numpy import ndarray

from .. import ops
from ..op import Array, Op, Shape
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .tools import LARGE, is_plainly_moderate

_EXACTING = contextvars.Context()  # in which an underflow raises too
_EXACTING.run(np.seterr, all="raise")


def _in_single(op: Op, unscaled: str) -> None:
    """NumPy works in float64 unless it has to divide by the length, and takes thrice as long."""

    @quick_forward(op)
    def forward(a: Array, axes: Shape, norm: str, *length: Any) -> Array:
        if norm == unscaled and a.size >= LARGE and a.dtype.char in "fF":
            try:
                out = _EXACTING.copy().run(op.definition, a, axes, ops.OPPOSITE_NORM[norm], *length)
            except FloatingPointError:
                return op.definition(a, axes, norm, *length)
            parts = out.view(np.float32) if out.flags.c_contiguous else out
            parts *= length[0] if length else a.shape[axes[0]]
            return out
        return op.definition(a, axes, norm, *length)


if sys.platform != "emscripten":  # WebAssembly takes no note of an underflow
    _in_single(ops.fft, "backward")
    _in_single(ops.rfft, "backward")
    _in_single(ops.ifft, "forward")
    _in_single(ops.irfft, "forward")


@quick_rule(ops.modulus)
def _modulus_rule(g: Array, out: Array, z: Array) -> Array:
    if type(g) is ndarray and is_plainly_moderate(out) and is_plainly_moderate(ratio := g / out):
        share = np.conjugate(z)
        share *= ratio
        return share
    return PLAIN_RULES[ops.modulus][0](g, out, z)


@quick_rule(ops.subtract, 1)
def _subtract_by_right(g: Array, out: Array, a: Array, b: Array) -> Array:
    """NumPy has no vector code to negate complex numbers."""
    if type(g) is ndarray and g.dtype.kind == "c" and g.ndim and g.flags.c_contiguous:
        return (-g.view(g.real.dtype)).view(g.dtype)
    return -g
