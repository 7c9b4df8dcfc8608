"""Makes `np.exp(t)`, `np.sum(t)` and the rest record their gradients, or refuse."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from . import maths, trees
from .data import HiddenValueError, read_only
from .modes import current_mode
from .tensor import Tensor

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(namespace, name): getattr(maths, name)
    for namespace in (np, np.linalg)
    for name in maths.__all__
    if callable(getattr(namespace, name, None))
    and (namespace is np or name in maths.linalg.__all__)
}
_FUNCTIONS |= {np.amax: maths.max, np.amin: maths.min, np.around: maths.round, np.fabs: maths.abs}
_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: maths.sum,
    np.multiply: maths.prod,
    np.maximum: maths.max,
    np.minimum: maths.min,
}

# These need no value at all.
_ABOUT_FORM = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
# These give integers, booleans or text, so there is no gradient to lose.
_ABOUT_VALUES = {
    np.allclose, np.isclose, np.array_equal, np.array_equiv, np.nonzero, np.argwhere,
    np.flatnonzero, np.count_nonzero, np.searchsorted, np.digitize, np.argpartition, np.isin,
    np.signbit, np.isposinf, np.isneginf, np.array2string, np.array_str, np.array_repr,
    np.empty_like, np.shares_memory, np.may_share_memory, np.linalg.matrix_rank,
}  # fmt: skip
# NumPy's names for arguments that are named differently here.
_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape", "correction": "ddof"}


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Carry out a NumPy function or ufunc that was given a tensor."""
    ours = _FUNCTIONS.get(function)
    if ours is None or kwargs.get("out") is not None or (function is np.where and len(args) == 1):
        return _on_values(function, args, kwargs)
    renamed = {_RENAMED.get(key, key): value for key, value in kwargs.items() if key != "out"}
    try:
        return ours(*args, **renamed)
    except TypeError:
        if _accepts(ours, args, renamed):
            raise
    return _on_values(function, args, kwargs)


def _accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def call_ufunc_method(
    ufunc: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Carry out `np.add.reduce(t)` and the like."""
    if method == "reduce" and ufunc in _REDUCTIONS and kwargs.keys() <= {"axis", "keepdims"}:
        return _REDUCTIONS[ufunc](*args, **{"axis": 0, **kwargs})
    if method == "at" and isinstance(args[0], Tensor):  # NumPy would write even to a frozen array
        raise TypeError(f"np.{ufunc.__name__}.at cannot write to a tensor; use t[index] = ...")
    return _on_values(getattr(ufunc, method), args, kwargs)


def _on_values(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run NumPy's own function, provided that no gradient is lost."""
    name = f"np.{function.__name__}"
    if kwargs.get("out") is not None:
        name += " with out= (as in `array += t`)"
    elif function in _FUNCTIONS:
        name += f" with arguments that tn.{function.__name__} does not take"

    def value(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if function in _ABOUT_FORM:
            return leaf._value
        is_harmless = function in _ABOUT_VALUES or function is np.where
        if leaf.requires_grad and current_mode().recording and not is_harmless:
            raise HiddenValueError(
                f"{name} has no gradient rule. Compose it from other functions, declare it with "
                "tn.primitive, or pass t.numpy() if no gradient should flow"
            )
        return read_only(leaf._reveal(name))

    args, kwargs = trees.map_leaves(value, (args, kwargs))
    return function(*args, **kwargs)
