"""The activation functions as modules, for `Sequential`.

`inplace` is accepted for PyTorch's sake and has no effect, since values never change.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from ..autograd.tensor import Tensor, TensorLike
from . import functional as F
from .module import Module


class FunctionModule(Module):
    """A module that calls `function` on its inputs, with its own attributes as keywords."""

    function: ClassVar[Callable[..., Tensor]]
    settings: ClassVar[tuple[str, ...]] = ()

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Tensor:
        """The function's result."""
        if self.settings:
            named |= self._keywords()
        return type(self).function(*inputs, **named)

    def _keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.settings}

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value!r}"
            for name, value in self._keywords().items()
            if value is not None and not isinstance(value, Tensor)
        )


class Identity(FunctionModule):
    """x itself."""

    function = F.identity


class Step(FunctionModule):
    """1 where x ≥ 0, else 0."""

    function = F.step


class Sigmoid(FunctionModule):
    """1 / (1 + exp(-x))."""

    function = F.sigmoid


class Tanh(FunctionModule):
    """The hyperbolic tangent."""

    function = F.tanh


class ReLU(FunctionModule):
    """max(0, x)."""

    function = F.relu

    def __init__(self, inplace: bool = False) -> None:
        pass


class SiLU(FunctionModule):
    """x · sigmoid(x)."""

    function = F.silu

    def __init__(self, inplace: bool = False) -> None:
        pass


class LeakyReLU(FunctionModule):
    """x where it is positive, else `negative_slope` · x."""

    function, settings = F.leaky_relu, ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope


class ELU(FunctionModule):
    """x where it is positive, else alpha · (exp(x) - 1)."""

    function, settings = F.elu, ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha


class GELU(FunctionModule):
    """x · Φ(x), where Φ is the normal distribution function. "tanh" approximates Φ."""

    function, settings = F.gelu, ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate


class Softplus(FunctionModule):
    """log(1 + exp(beta · x)) / beta."""

    function, settings = F.softplus, ("beta",)

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta


class Softmax(FunctionModule):
    """exp(x), scaled to add up to 1 along `dim`."""

    function, settings = F.softmax, ("dim",)

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim


class LogSoftmax(FunctionModule):
    """log(softmax(x)) along `dim`."""

    function, settings = F.log_softmax, ("dim",)

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim
