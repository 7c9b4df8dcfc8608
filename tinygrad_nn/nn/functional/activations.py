"""Activation functions, and the table of those that a layer takes by name."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ... import maths
from ...autograd import ops
from ...autograd.fast.large import fusable
from ...autograd.safety.hints import explained
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ...maths.arguments import as_float
from ...maths.elementwise import (
    leaky_relu,
    log_sigmoid,
    relu,
    sigmoid,
    step,
    tanh,
)
from ..checks import number, one_of

Activation: TypeAlias = str | Callable[[Tensor], Tensor] | None


def identity(x: TensorLike) -> Tensor:
    """x itself: the activation of a regression's output."""
    return as_tensor(x)


def gelu(x: TensorLike, approximate: str = "none") -> Tensor:
    """x · Φ(x), where Φ is the normal distribution function. "tanh" approximates Φ."""
    return _gelu(as_float(x), one_of("approximate", approximate, ("none", "tanh")))


@fusable
def _gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "none":
        return apply(ops.gate, x, apply(ops.normal_cdf, x))
    # (1 + tanh(u)) / 2 is sigmoid(2u).
    near = x.clip(-30, 30)  # by where the gate has settled; a larger cube might overflow
    return apply(ops.gate, x, sigmoid(near * (near * near * 0.044715 + 1) * math.sqrt(8 / math.pi)))


@explained
def silu(x: TensorLike) -> Tensor:
    """x · sigmoid(x), also called swish."""
    return _silu(as_float(x))


@fusable
def _silu(x: Tensor) -> Tensor:
    return apply(ops.gate, x, sigmoid(x))


@explained
def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """x where it is positive, else alpha · (exp(x) - 1)."""
    return apply(ops.elu, as_float(x), number("alpha", alpha))


def softplus(x: TensorLike, beta: float = 1.0) -> Tensor:
    """log(1 + exp(beta · x)) / beta: a smooth ReLU, which does not overflow."""
    if beta == 1:
        return maths.softplus(x)
    if beta == 0:
        raise ValueError("softplus divides by beta, so beta cannot be 0")
    x, beta = as_float(x), float(beta)
    far = min(1000 / abs(beta), float(np.finfo(x.dtype).max))  # beyond this it is x or 0
    curved = maths.softplus(x.clip(-far, far) * beta) / beta
    return maths.where(x >= far if beta > 0 else x <= -far, x, curved)


def _axis(dim: int | None) -> int:
    if dim is None:  # NumPy would take every axis, and PyTorch would guess one
        raise TypeError("dim must name the axis of the classes, such as -1, not None")
    return dim


def softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """exp(x), scaled to add up to 1 along `dim`."""
    return maths.softmax(x, _axis(dim))


def log_softmax(x: TensorLike, dim: int = -1) -> Tensor:
    """log(softmax(x)), without overflow."""
    return maths.log_softmax(x, _axis(dim))


def logsigmoid(x: TensorLike) -> Tensor:
    """log(sigmoid(x)), without overflow."""
    return log_sigmoid(x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "step": step,
    "sigmoid": sigmoid,
    "tanh": tanh,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "identity": identity,
    "gelu": gelu,
    "silu": silu,
    "elu": elu,
    "softplus": softplus,
    "softmax": softmax,
}


def activation_function(activation: Activation) -> Callable[[Tensor], Tensor]:
    """The function meant by a name from `ACTIVATIONS`, a callable, or None for the identity."""
    if activation is None:
        return identity
    if isinstance(activation, str):
        if activation not in ACTIVATIONS:
            one_of("activation", activation, ACTIVATIONS)
        return ACTIVATIONS[activation]
    if isinstance(activation, type):
        raise TypeError(f"the activation is a class; make one with {activation.__name__}()")
    if not callable(activation):
        raise TypeError(f"an activation is a name, a function or None, not {activation!r}")
    return activation
