"""Initial weights. As in PyTorch, a function whose name ends in _ fills the tensor it is given.

Weights have shape (nout, nin, *kernel). Draws come from the generator that `tn.seed` sets.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import maths
from ..autograd.tensor import Tensor, TensorLike
from .checks import number, one_of
from .parameter import Parameter

Init: TypeAlias = str | Callable[[Tensor], Any]

SCHEMES = ("scaled", "normal", "xavier", "he", "uniform")


def _fill(tensor: Tensor, values: TensorLike) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise TypeError("an array cannot be filled; pass the parameter itself, not its .data")
    tensor.data = values
    return tensor


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with 1."""
    return constant_(tensor, 1)


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    """Draw uniformly from [a, b)."""
    return _fill(tensor, maths.rand(tensor.shape) * (b - a) + a)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    """Draw from N(mean, std²)."""
    return _fill(tensor, maths.randn(tensor.shape) * number("std", std) + mean)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The scale that makes up for what an activation takes from a signal's variance."""
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(("linear", "identity", "conv1d", "conv2d", "sigmoid"), 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    return gains[one_of("nonlinearity", nonlinearity, gains)]


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(f"weights have shape (nout, nin, ...), but this has shape {tensor.shape}")
    return {"fan_in": tensor.size // tensor.shape[0], "fan_out": tensor.size // tensor.shape[1]}


def _uniform_with_std(tensor: Tensor, std: float) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _he_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[one_of("mode", mode, fans)])


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Uniform, with variance gain² · 2 / (nin + nout). It suits tanh and sigmoid."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Normal, with variance gain² · 2 / (nin + nout)."""
    return normal_(tensor, std=_xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """He's uniform draw, with variance 2 / nin by default. `a` is a leaky ReLU's slope."""
    return _uniform_with_std(tensor, _he_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """He's normal draw, with variance 2 / nin by default: a ReLU zeroes half of its inputs."""
    return normal_(tensor, std=_he_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    """Draw orthonormal rows, or columns if they are fewer. A recurrent state keeps its length."""
    columns = _fans(tensor)["fan_in"]
    draw = maths.randn(len(tensor), columns).numpy()
    # Setting the singular values to 1 favours no direction.
    u, _, vt = np.linalg.svd(draw, full_matrices=False)
    return _fill(tensor, (u @ vt * gain).reshape(tensor.shape))


def fan_uniform(shape: tuple[int, ...], fan: int, dtype: np.dtype[Any]) -> Parameter:
    """A new parameter, uniform within ±1 / √fan: the default of most of PyTorch's layers."""
    bound = 1 / math.sqrt(fan)
    return Parameter(uniform_(Tensor(np.zeros(shape, dtype)), -bound, bound))


def dense(nin: int, nout: int, init: Init, dtype: np.dtype[Any]) -> tuple[Parameter, Parameter]:
    """The weight and bias of a new layer, by one of `SCHEMES` or a function of the weight."""
    if init == "uniform":
        return fan_uniform((nout, nin), nin, dtype), fan_uniform((nout,), nin, dtype)
    weight, bias = Parameter(np.zeros((nout, nin), dtype)), Parameter(np.zeros(nout, dtype))
    if callable(init):
        returned = init(weight)
        if returned is not None:
            weight.data = returned
    elif one_of("init", init, SCHEMES) == "xavier":
        xavier_uniform_(weight)
    elif init == "he":
        kaiming_normal_(weight)
    else:
        std = 1.0 if init == "normal" else 1 / math.sqrt(nin)
        normal_(weight, std=std)
        normal_(bias, std=std)
    return weight, bias
