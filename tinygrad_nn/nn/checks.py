"""Checks on the arguments of layers, losses and optimizers."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..autograd import ops
from ..autograd.modes import current_mode, current_scope
from ..autograd.ops import Array
from ..autograd.tensor import Tensor, as_tensor
from .describe import heading


def whole(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be a whole number, not {value!r:.60}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def number(name: str, value: Any, most: float = math.inf) -> float:
    """`value` as a finite Python float from 0 to `most`. A NumPy float would widen float32."""
    if not isinstance(value, (float, int, np.integer, np.floating)):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if not (0 <= value <= most and math.isfinite(value)):
        allowed = "finite and at least 0" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return float(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    """`value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def parameter_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    """The dtype of new parameters: float64 unless it is given."""
    resolved = np.dtype(dtype)
    if resolved.name not in ("float32", "float64"):
        raise TypeError(f"parameters are float32 or float64, not {resolved}")
    return resolved


def caller(function: str) -> str:
    """The running layer and its path in the model, for an error. Outside any, `function`."""
    scope, calls = current_scope(), []
    while scope is not None:
        calls.append(scope[0]())
        scope = scope[2]
    if not calls:
        return function
    path = next((name for name, inner in calls[-1].named_modules() if inner is calls[0]), "")
    layer = heading(calls[0]) + (path and f" at {path!r}")
    return f"{function} in {layer}" if calls[0].children() else layer


def check_width(x: Tensor, width: int, function: str) -> None:
    """Refuse an input whose samples do not have `width` features."""
    shape = x.shape
    if shape and shape[-1] == width:
        return
    cure = "Put one sample in each row, or build the layer for this width"
    if width == 1 and len(shape) <= 1:
        cure = "For a batch of single numbers, use x.reshape(-1, 1)"
    elif len(shape) > 2 and math.prod(shape[1:]) == width:
        cure = "Flatten each sample with x.reshape(len(x), -1) or nn.Flatten()"
    raise ValueError(
        f"{caller(function)} takes inputs of width {width}, but got width "
        f"{shape[-1] if shape else 'none'} (shape {shape}). {cure}"
    )


def shaped(name: str, data: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
    """`data` as a tensor of `dtype`, if it has exactly `shape`."""
    tensor = as_tensor(data, dtype)
    if tensor.shape != shape:
        layer = caller("").removeprefix(" in ")
        name = f"{name} of {layer}" if layer else name
        raise ValueError(f"{name} must have shape {shape}, but has shape {tensor.shape}")
    return tensor


def broadcasts_to(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    """Whether `shape` stretches to `full` without making it any larger."""
    aligned = zip(shape[::-1], full[::-1], strict=False)
    return len(shape) <= len(full) and all(size in (1, length) for size, length in aligned)


def bare(tensor: Tensor) -> Array:
    """A value with no gradient to compute on: the array, unless an interpreter must see it."""
    return tensor._value if current_mode().interpreter is None else tensor.detach()


def as_indices(data: Tensor, what: str) -> Array:
    """Labels or token ids as bare int64 values. Floats are taken if they are whole."""
    values = bare(data)
    if values.dtype.kind == "f":
        castable = min(2.0**62, float(np.finfo(values.dtype).max))
        is_whole = (values == np.floor(values)) & (abs(values) < castable)
        ops.require(is_whole, values, ValueError, what + " must be whole numbers, but one is {}")
    return values if values.dtype == np.int64 else ops.astype(values, np.dtype(np.int64))
