"""NumPy's conventions for axes, shapes, indices and dtypes as arguments."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..autograd import ops
from ..autograd.modes import is_tracing
from ..autograd.op import Shape
from ..autograd.safety.hints import about_call
from ..autograd.tensor import Tensor, TensorLike, apply, as_tensor
from ..autograd.writes import views

Axes: TypeAlias = int | Sequence[int] | None
_Function = TypeVar("_Function", bound=Callable[..., Tensor])

one_axis = normalize_axis_index


def named(function: _Function, name: str, doc: str) -> _Function:
    """A function that was made from an op, with its name and docstring for `help`."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def some_axes(axis: Axes, ndim: int) -> Shape:
    """Non-negative axes; None means all of them."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    if type(axis) is tuple:  # the usual case, without NumPy's overhead
        axes = tuple([normalize_axis_index(each, ndim) for each in axis])
        if len(set(axes)) == len(axes):
            return axes
    if isinstance(axis, Tensor) and (axis.ndim or axis.dtype.kind == "f"):  # as in max(a, b)
        raise TypeError(about_call(about_call("an axis is an int, not a tensor", "max"), "min"))
    return normalize_axis_tuple(axis, ndim)


def as_shape(shape: Any) -> Shape:
    """A length, or several, as a tuple."""
    is_several = type(shape) is tuple or (
        type(shape) is not int and isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0
    )
    return tuple(map(operator.index, shape)) if is_several else (operator.index(shape),)


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that applies `part` to one non-negative axis."""
    return (slice(None),) * axis + (part,)


def as_float(x: TensorLike) -> Tensor:
    """`x` as a real tensor, with integers and booleans turned to float64."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    return tensor if tensor._value.dtype.kind == "f" else as_tensor(as_real(tensor), np.float64)


def as_inexact(x: TensorLike) -> Tensor:
    """The same, for a function that also takes complex numbers."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    return tensor if tensor._value.dtype.kind in "fc" else as_tensor(tensor, np.float64)


def as_real(x: TensorLike, function: str = "this function") -> Tensor:
    """`x` as a tensor, for a function that has no complex meaning."""
    tensor = x if isinstance(x, Tensor) else as_tensor(x)
    if tensor._value.dtype in ops.COMPLEX:
        ops.refuse_complex(function)
    return tensor


def as_matrices(x: TensorLike, function: str, square: bool = False) -> Tensor:
    """`x` as a matrix of floats, real or complex, or a stack of them."""
    x = as_inexact(x)
    if x.ndim < 2 or (square and x.shape[-2] != x.shape[-1]):
        raise np.linalg.LinAlgError(
            f"{function} takes a {'square ' * square}matrix or a stack of them, not shape {x.shape}"
        )
    return x


_PLAIN_ENDS = frozenset((int, type(None)))


def index_parts(index: Any) -> tuple[tuple[Any, ...], bool]:
    """An index as a tuple whose arrays are tensors, and whether NumPy would copy by it."""
    parts, fancy = [], False
    for part in index if type(index) is tuple else (index,):
        if type(part) is slice:
            ends = (part.start, part.stop, part.step)
            if not _PLAIN_ENDS.issuperset(map(type, ends)):  # a tensor or an array may change
                part = slice(*(end if end is None else operator.index(end) for end in ends))
        elif isinstance(part, np.integer):
            part = int(part)
        elif not (type(part) is int or part is None or part is ...):
            is_many = isinstance(part, Tensor | list | tuple) or np.ndim(part)
            if not (is_many or np.asarray(part).dtype.kind in "iub"):
                raise IndexError(f"an index holds integers, slices or masks, not {part!r}")
            is_array, part = isinstance(part, np.ndarray), as_tensor(part)
            if is_array or part.ndim or part.dtype.kind not in "iu":
                fancy = True
            else:  # a view keeps its index, so that must not be able to change
                parts.append(part.detach() if is_tracing() else int(part))
                continue
            if part.size == 0 and part.dtype.kind == "f":
                part = part.astype(np.intp)  # an empty list
        parts.append(part)
    return tuple(parts), fancy


def getitem(x: Tensor, index: Any) -> Tensor:
    """Carry out `x[index]`."""
    if type(index) is int:
        return views.row(x, index)
    parts, fancy = index_parts(index)
    return apply(ops.getitem, x, *parts) if fancy else views.view(ops.getitem, x, *parts)
