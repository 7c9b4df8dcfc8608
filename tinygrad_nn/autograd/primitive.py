"""Users' own ops."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops, trees
from .data import copy_in, read_only
from .modes import changed_mode, current_mode
from .ops import Array, Op, Rule
from .tensor import Tensor, apply, as_tensor


def primitive(
    forward: Callable[..., Any], *vjps: Rule | None, name: str | None = None
) -> Callable[..., Tensor]:
    """Declare an op from a NumPy function and one gradient rule per input.

        cube_root = tn.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))

    A rule `(g, out, *inputs)` returns the gradient for its input; None marks an input that has
    none. If the op broadcasts an input, the rule may return the shape of `out`. Rules written
    with operators and `np.*` functions that tensors support also give higher derivatives.
    Arguments after those that have rules are passed on as they are.
    """
    title = name or getattr(forward, "__name__", "primitive")
    if not callable(forward) or not vjps or not all(r is None or callable(r) for r in vjps):
        raise TypeError("primitive takes a forward function and then one rule (or None) per input")
    rules = [
        _checked(rule, k, title) if rule else _missing(k, title) for k, rule in enumerate(vjps)
    ]
    op = Op(title, functools.partial(_forward, forward, title, len(vjps)), *rules)

    def function(*args: Any) -> Tensor:
        if len(args) < len(vjps):
            raise TypeError(f"{title} has rules for {len(vjps)} inputs, but got {len(args)}")
        settings = [_kept(args[k], k, title) for k in range(len(vjps), len(args))]
        return apply(op, *args[: len(vjps)], *settings)

    function.__name__ = function.__qualname__ = title
    function.__doc__ = getattr(forward, "__doc__", None)
    return function


def _kept(setting: Any, position: int, title: str) -> Any:
    """An argument that has no rule, in a form that later writes to it do not reach."""
    if current_mode().recording and any(
        isinstance(leaf, Tensor) and leaf.requires_grad for leaf in trees.leaves(setting)
    ):
        _missing(position, title)()
    return copy.deepcopy(setting) if isinstance(setting, list | tuple | dict | set) else setting


def _forward(forward: Callable[..., Any], title: str, count: int, *inputs: Any) -> Array:
    out = _on_arrays(forward, title, *inputs)
    if out.dtype.kind == "f":
        return out
    # Integers or booleans could not carry the gradient that the rules expect.
    floats = [x for x in inputs[:count] if hasattr(x, "dtype") and x.dtype.kind == "f"]
    return out.astype(np.result_type(*floats)) if floats else out


def _on_arrays(function: Callable[..., Any], title: str, *inputs: Any) -> Array:
    """Call a user's function so that it can neither change nor keep the engine's values."""
    return copy_in(_one_array(function(*map(read_only, inputs)), title))


def _one_array(result: Any, title: str) -> Any:
    if result is None or isinstance(result, tuple):
        raise TypeError(f"{title} must return one array, not {type(result).__name__}")
    return result


def _missing(position: int, title: str) -> Rule:
    def refuse(*_: Any) -> Array:
        raise TypeError(
            f"input {position} of {title} needs a gradient but has no rule; .detach() it"
        )

    return refuse


def _checked(rule: Rule, position: int, title: str) -> Rule:
    about = f"the rule for input {position} of {title}"

    def refuse(*_: Any) -> Array:
        raise TypeError(
            f"{about} runs only on arrays, so {title} has no second derivative or jvp. Write the "
            "rule with operators and the NumPy functions that tensors support"
        )

    def checked(g: Array, out: Array, *inputs: Any) -> Array:
        args = (g, out, *inputs)
        on_arrays = functools.partial(_on_arrays, rule, about)
        if isinstance(out, Tensor):
            try:
                with changed_mode(in_rule=True):
                    share = as_tensor(_one_array(rule(*args), about))
            except Exception:  # a real fault shows again on arrays
                # Its value is still right. Only differentiating that value is an error.
                opaque = Op(f"{title} rule", on_arrays, refuse, variadic=True)
                share = opaque(*args)
        else:
            share = on_arrays(*args)
        seen = inputs[position]
        if share.shape != seen.shape and not (share.shape == out.shape and _spreads(inputs, out)):
            raise ValueError(
                f"{about} returned shape {share.shape}, but that input has {seen.shape}"
            )
        return ops.unbroadcast(share, seen)

    return checked


def _spreads(inputs: tuple[Any, ...], out: Array) -> bool:
    """Whether the output has the shape that the inputs broadcast to."""
    try:
        return bool(np.broadcast_shapes(*(getattr(x, "shape", ()) for x in inputs)) == out.shape)
    except ValueError:
        return False
