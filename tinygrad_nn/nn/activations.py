"""The activation functions as modules, for `Sequential`.

`inplace` is accepted for PyTorch's sake and has no effect: use the result.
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

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Tensor:
        """The function's result."""
        return type(self).function(*inputs, **named, **self._keywords())

    def _keywords(self) -> dict[str, Any]:
        """Each is read by name, not with getattr, so that `tn.jit` knows to watch it."""
        return {}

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

    function = F.leaky_relu

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def _keywords(self) -> dict[str, Any]:
        return {"negative_slope": self.negative_slope}


class ELU(FunctionModule):
    """x where it is positive, else alpha · (exp(x) - 1)."""

    function = F.elu

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha

    def _keywords(self) -> dict[str, Any]:
        return {"alpha": self.alpha}


class GELU(FunctionModule):
    """x · Φ(x), where Φ is the normal distribution function. "tanh" approximates Φ."""

    function = F.gelu

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def _keywords(self) -> dict[str, Any]:
        return {"approximate": self.approximate}


class Softplus(FunctionModule):
    """log(1 + exp(beta · x)) / beta."""

    function = F.softplus

    def __init__(self, beta: float = 1.0) -> None:
        self.beta = beta

    def _keywords(self) -> dict[str, Any]:
        return {"beta": self.beta}


class Softmax(FunctionModule):
    """exp(x), scaled to add up to 1 along `dim`."""

    function = F.softmax

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def _keywords(self) -> dict[str, Any]:
        return {"dim": self.dim}


class LogSoftmax(FunctionModule):
    """log(softmax(x)) along `dim`."""

    function = F.log_softmax

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def _keywords(self) -> dict[str, Any]:
        return {"dim": self.dim}
