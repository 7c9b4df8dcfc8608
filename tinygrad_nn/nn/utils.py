"""Gradient clipping. Call it between `backward()` and `step()`. It works under `tn.jit`."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from .. import maths
from ..autograd import ops
from ..autograd.modes import is_tracing
from ..autograd.tensor import Tensor
from .checks import bare, number
from .parameter import Parameter


def _gradients(parameters: Tensor | Iterable[Tensor]) -> dict[Tensor, Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if not listed:
        raise ValueError(
            "there are no parameters to clip. A generator is empty once it has been used, as by "
            "the optimizer; pass model.parameters(), or a list"
        )
    if not isinstance(listed[0], Tensor):
        raise TypeError(f"clipping takes model.parameters(), not a {type(listed[0]).__name__}")
    gradients = {p: g for p in listed if (g := p.grad) is not None}
    if not gradients:
        check_all_frozen(listed, "clipping")
    return {p: g for p, g in gradients.items() if g._value.size}


def check_all_frozen(parameters: Iterable[Tensor], action: str) -> None:
    """Refuse an action that has found no gradient, unless freezing asked for that."""
    for p in parameters:
        is_constant = p._node is None and not isinstance(p, Parameter)
        if p.requires_grad or is_constant:
            raise RuntimeError(
                f"{action} would change nothing, since none of its parameters has a gradient. "
                "Call backward() first, after any zero_grad() or model.to(), on a loss that was "
                "computed from these very parameters and not from a copy"
            )


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients down, if need be, so that their joint norm is at most `max_norm`.

    Returns the norm that they had. `norm_type` may be `math.inf`.
    """
    max_norm = math.inf if max_norm == math.inf else number("max_norm", max_norm)
    if not float(norm_type) > 0:
        raise ValueError(f"norm_type must be above 0, not {norm_type}")
    gradients = _gradients(parameters)
    if not gradients:
        return Tensor(0.0)
    dtype = np.finfo(np.result_type(*(g.dtype for g in gradients.values()))).dtype  # a real one
    norm = _joint_norm([bare(g) for g in gradients.values()], float(norm_type))
    if error_if_nonfinite:
        message = "the gradients' norm is {}, so they cannot be clipped; try tn.detect_anomaly()"
        ops.require(np.isfinite(norm), norm, RuntimeError, message)
    if max_norm < math.inf:
        factor = np.minimum(max_norm / (norm + 1e-6), 1.0)
        is_scaled = is_tracing() or factor != 1  # most steps need none, but a trace serves them all
        for p, g in gradients.items():
            p.grad = g * ops.astype(factor, g.dtype) if is_scaled else g
    return Tensor(norm, dtype=dtype)


def _joint_norm(gradients: list[ops.Array], power: float) -> ops.Array:
    """In float64, since an exploding float32 gradient overflows when it is squared."""
    wide = (ops.astype(abs(g) if g.dtype.kind == "c" else g, np.dtype(float)) for g in gradients)
    if power == math.inf:
        return np.stack([abs(g).max() for g in wide]).max()
    return sum((g * g if power == 2 else abs(g) ** power).sum() for g in wide) ** (1 / power)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of the gradients to the range ±`clip_value`."""
    limit = number("clip_value", clip_value)
    for p, g in _gradients(parameters).items():
        p.grad = maths.minimum(maths.maximum(g, -limit), limit)
