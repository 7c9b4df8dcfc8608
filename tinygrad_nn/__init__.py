"""A readable autodiff engine on NumPy that proves its gradients and compiles training steps."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from .autograd.anomaly import AnomalyError as AnomalyError
from .autograd.anomaly import detect_anomaly as detect_anomaly
from .autograd.maths import *  # noqa: F403
from .autograd.maths import linalg as linalg
from .autograd.modes import no_grad as no_grad
from .autograd.ops import seed as seed
from .autograd.primitive import primitive as primitive
from .autograd.tensor import Tensor as Tensor
from .autograd.tensor import Value as Value
from .autograd.transforms import grad as grad
from .autograd.transforms import hessian as hessian
from .autograd.transforms import jacobian as jacobian
from .autograd.transforms import jvp as jvp
from .autograd.transforms import value_and_grad as value_and_grad
from .autograd.transforms import vjp as vjp

if TYPE_CHECKING:
    from . import nn as nn
    from . import optim as optim

__version__ = "0.1.0"

# Loaded on first use, to keep `import tinygrad_nn` quick: name -> "module" or "module:attribute".
_LAZY = {
    "nn": "nn",
    "optim": "optim",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    path, _, attribute = _LAZY[name].partition(":")
    module = importlib.import_module(f"{__name__}.{path}")
    globals()[name] = getattr(module, attribute) if attribute else module
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
