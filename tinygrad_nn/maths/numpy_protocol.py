"""Makes `np.exp(t)`, `np.sum(t)` and the rest record their gradients, or refuse."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..autograd import trees
from ..autograd.data import HiddenValueError, is_foreign, read_only
from ..autograd.modes import current_mode
from ..autograd.tensor import Tensor
from . import (
    arranging,
    complex_numbers,
    creation,
    elementwise,
    factorisations,
    joining,
    linalg,
    matrix_functions,
    picking,
    products,
    reductions,
    sampled,
    shapes,
    special,
    summaries,
)
from .arguments import as_float
from .for_scipy import as_arrays, is_scipy

_FILES = (
    arranging, complex_numbers, creation, elementwise, factorisations, joining, linalg,
    matrix_functions, picking, products, reductions, sampled, shapes, summaries,
)  # fmt: skip
# The maths functions by name.
OURS: dict[str, Callable[..., Any]] = {
    name: function
    for file in _FILES
    for name, function in vars(file).items()
    if inspect.isfunction(function) and function.__module__ == file.__name__ and name[0] != "_"
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(namespace, name): OURS[name]
    for namespace in (np, np.linalg)
    for name in OURS
    if callable(getattr(namespace, name, None))
    # np.linalg's trace and diagonal take other axes than NumPy's own, and its outer no matrices.
    and (namespace is np or name not in ("trace", "diagonal", "outer"))
}
_FUNCTIONS |= {
    np.amax: reductions.max,
    np.amin: reductions.min,
    np.around: elementwise.round,
    np.deg2rad: elementwise.radians,
    np.rad2deg: elementwise.degrees,
    np.fabs: functools.wraps(elementwise.abs)(lambda x: elementwise.abs(as_float(x))),
}
_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: reductions.sum,
    np.multiply: reductions.prod,
    np.maximum: reductions.max,
    np.minimum: reductions.min,
}

# These need no value at all.
_ABOUT_FORM = {
    np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.zeros_like,
    np.ones_like,
}  # fmt: skip
# These give integers, booleans or text, so there is no gradient to lose.
_ABOUT_VALUES = {
    np.allclose, np.isclose, np.array_equal, np.array_equiv, np.nonzero, np.argwhere,
    np.flatnonzero, np.count_nonzero, np.digitize, np.argpartition, np.isin,
    np.signbit, np.isposinf, np.isneginf, np.array2string, np.array_str, np.array_repr,
    np.empty_like, np.shares_memory, np.may_share_memory, np.linalg.matrix_rank, np.argsort,
    np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.any, np.all, np.isreal, np.iscomplex,
}  # fmt: skip
# NumPy's own forms of these take more kinds of argument.
_WIDER_ON_ARRAYS = {np.linalg.qr, np.linalg.pinv}
# NumPy's names for arguments that are named differently here.
_RENAMED = {"a_min": "min", "a_max": "max", "newshape": "shape", "correction": "ddof"}


def is_for_another(types: Iterable[type], protocol: str) -> bool:
    """Whether some argument is of another library's type, which NumPy should ask in our place."""
    return any(is_foreign(kind, protocol) for kind in types)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Carry out a NumPy function or ufunc that was given a tensor."""
    if is_scipy(sys._getframe(2)):  # beyond this function and the tensor's method
        return function(*as_arrays(args), **as_arrays(kwargs))
    ours = _FUNCTIONS.get(function) or special.in_place_of(function) or _fourier(function)
    if ours is None or kwargs.get("out") is not None or (function is np.where and len(args) == 1):
        return _on_values(function, args, kwargs)
    try:
        return ours(*args, **kwargs)
    except (TypeError, ValueError) as error:
        if function in _WIDER_ON_ARRAYS and _are_plain(args, kwargs):
            return _on_values(function, args, kwargs)
        if not isinstance(error, TypeError) or _accepts(ours, args, kwargs):
            raise
    required, optional = _restated(function, args, kwargs)
    if _accepts(ours, required, optional):
        return ours(*required, **optional)
    return _on_values(function, args, kwargs)


def _fourier(function: Any) -> Any:
    """Our form of one of np.fft's functions, or None. The module is loaded only then."""
    if not str(getattr(function, "__module__", None)).startswith("numpy.fft"):
        return None
    return getattr(importlib.import_module(f"{__package__}.fft"), function.__name__, None)


def _are_plain(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether arrays could stand for these arguments with nothing lost."""
    tensors = [x for x in trees.leaves((args, kwargs)) if isinstance(x, Tensor)]
    return all(not _is_recorded(x) and x._is_known() for x in tensors)


def _is_recorded(tensor: Tensor) -> bool:
    return tensor.requires_grad and current_mode().recording


def _restated(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call's required arguments by position, and by our names the others that change anything."""
    try:
        call = inspect.signature(function).bind(*args, **kwargs)
    except (TypeError, ValueError):  # some NumPy versions give no signature for functions in C
        return args, kwargs
    required, optional = [], {}
    for name, value in call.arguments.items():
        parameter = call.signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            optional.update(value)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            required.extend(value)
        elif parameter.default is parameter.empty:
            required.append(value)
        elif type(value) is not type(parameter.default) or value != parameter.default:
            optional[_RENAMED.get(name, name)] = value
    if function in (np.sort, np.argsort):  # ours are always stable, which any kind may be
        optional = {name: optional[name] for name in optional.keys() - {"kind", "stable"}}
    return tuple(required), optional


def _accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        call = inspect.signature(function).bind(*args, **kwargs)
    except TypeError:
        return False
    return not call.arguments.keys() & {"options", "unknown"}  # neither holds NumPy's keywords


def call_ufunc_method(
    ufunc: Any, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Carry out `np.add.reduce(t)` and the like."""
    if method == "reduce" and ufunc in _REDUCTIONS and kwargs.keys() <= {"axis", "keepdims"}:
        return _REDUCTIONS[ufunc](*args, **{"axis": 0, **kwargs})
    if method == "at" and isinstance(args[0], Tensor):  # NumPy would write even to a frozen array
        raise TypeError(f"{_name(ufunc)}.at cannot write to a tensor; use t[index] = ...")
    return _on_values(getattr(ufunc, method), args, kwargs)


def _name(function: Any) -> str:
    """The function as its caller wrote it, such as np.linalg.eigh or np.add.outer."""
    name: str = function.__name__
    if isinstance(getattr(function, "__self__", None), np.ufunc):
        return f"{_name(function.__self__)}.{name}"
    if getattr(np, name, None) is function:
        return f"np.{name}"
    module = getattr(function, "__module__", None) or ""
    return f"{module.replace('numpy', 'np')}.{name}" if module.startswith("numpy.") else name


def _on_values(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run NumPy's own function, provided that no gradient is lost."""
    name, cure = _name(function), "Compose it from other functions, declare it with tn.primitive"
    if any(isinstance(x, Tensor) for x in trees.leaves(kwargs.get("out"))):
        raise ValueError(f"to NumPy a tensor is read-only; for out=t, write `t[...] = {name}(...)`")
    if kwargs.get("out") is not None:
        name, cure = f"{name} with out=", "For `array += t`, write `array = array + t`"
    elif function in _FUNCTIONS:
        name += " with these arguments"
        cure = f"Keep to those of tn.{_FUNCTIONS[function].__name__}"

    def value(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        if function in _ABOUT_FORM:
            return np.broadcast_to(leaf.dtype.type(0), leaf.shape)
        is_harmless = function in _ABOUT_VALUES or function is np.where
        if _is_recorded(leaf) and not is_harmless:
            raise HiddenValueError(
                f"{name} has no gradient rule. {cure}, or pass t.numpy() if no gradient should flow"
            )
        return read_only(leaf._reveal(name))

    args, kwargs = trees.map_leaves(value, (args, kwargs))
    return function(*args, **kwargs)
