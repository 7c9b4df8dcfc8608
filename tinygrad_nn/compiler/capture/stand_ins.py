"""Tensors that stand in for arrays, lists and tables. Each does as its original would, or refuses.

The library takes any data for a tensor, so only what the user's own code does can differ.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ...autograd import trees
from ...autograd.modes import interpreters
from ...autograd.ops import Array, Op
from ...autograd.tensor import Tensor
from ...autograd.writes.bare import FrozenArray
from ..errors import JitError, refusal
from ..origins import Origin, origin_of

_PLAIN_ARRAYS = (np.ndarray, np.memmap, FrozenArray)
_SIDED = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
_OPERATORS = (
    *(f"__{side}{name}__" for name in _SIDED for side in ("", "r")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert")),
)


def _is_asked_by_user() -> bool:
    """Whether the user's code called the caller, if only through NumPy's or Python's."""
    frame: Any = sys._getframe(2)
    while frame is not None and origin_of(frame.f_globals) is Origin.TRUSTED:
        frame = frame.f_back
    return frame is not None and origin_of(frame.f_globals) is Origin.USER


class ArrayArgument(Tensor):
    """Stands in for an array argument. The caller's array would not see a write, so none works."""

    __slots__ = ("_original",)
    _original: type
    _is_internal = True
    _why_not_compiled = "a write into an argument that is not a Tensor"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `case np.ndarray()` matches. The library must still see a tensor."""
        asker = sys._getframe(1 + (type(self) is OtherArgument))  # past its __getattribute__
        return self._original if origin_of(asker.f_globals) is Origin.USER else type(self)


class OtherArgument(ArrayArgument):
    """Stands in for data that is not a plain array: a list joins, and a table pairs by label."""

    __slots__ = ()
    _is_internal = True

    def __getattribute__(self, name: str) -> Any:
        is_own = name.startswith("_") or name in ("shape", "ndim", "size", "dtype")
        if is_own or not _is_asked_by_user():
            return super().__getattribute__(name)
        if _is_table(self) and name in ("values", "to_numpy"):
            array = stand_in(self._value, np.ndarray)
            return (
                array if name == "values" else lambda dtype=None: array.astype(dtype or self.dtype)
            )
        if _is_table(self) and name == "astype":
            return lambda dtype: _like(self, Tensor.astype(self, dtype))
        _refuse(self, f".{name}")

    def __getitem__(self, index: Any) -> Any:
        if not _is_asked_by_user():
            return super().__getitem__(index)
        if self._original is not list:
            _refuse(self, "indexing")
        return _like(self, super().__getitem__(index))

    def __iter__(self) -> Any:
        if not _is_asked_by_user():
            return super().__iter__()
        if self._original is not list:
            _refuse(self, "a loop")
        return iter([_like(self, row) for row in super().__iter__()])

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        result = super().__array_ufunc__(ufunc, method, *args, **kwargs)
        if self._original is list or not _is_asked_by_user():
            return result
        is_elementwise = method == "__call__" and not ufunc.signature
        return _checked(self, f"np.{ufunc.__name__}", args, result, is_elementwise)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if self._original is not list and name not in ("shape", "ndim") and _is_asked_by_user():
            _checked(self, f"np.{name}", trees.leaves(args), None, is_elementwise=False)
        return super().__array_function__(function, types, args, kwargs)


def _operator(name: str) -> Callable[..., Any]:
    def method(self: OtherArgument, *others: Any) -> Any:
        result = getattr(Tensor, name)(self, *others)
        if result is NotImplemented or not _is_asked_by_user():
            return result
        if self._original is list and any(map(_is_array, others)):
            return result
        return _checked(self, name, (self, *others), result, "matmul" not in name)

    return method


for _name in _OPERATORS:
    if hasattr(Tensor, _name):
        setattr(OtherArgument, _name, _operator(_name))


def _checked(
    data: OtherArgument, what: str, operands: Any, result: Any, is_elementwise: bool
) -> Any:
    """The result of an op on a table, unless a tensor's way of doing that op may be another."""
    others = [x for x in operands if x is not data]
    if any(isinstance(x, Tensor) and not _may_be_data(x) for x in others):
        return result  # eagerly too, the tensor does it
    has_labels = any(isinstance(x, OtherArgument) or hasattr(x, "iloc") for x in others)
    if has_labels or not (is_elementwise and _is_table(data)):
        _refuse(data, what)
    return _like(data, result)


def _may_be_data(tensor: Tensor) -> bool:
    """Whether the eager call may have an array or a table here, and not a tensor."""
    known = (getattr(interpreter, "arrays", ()) for interpreter in interpreters())
    return isinstance(tensor, ArrayArgument) or any(id(tensor._value) in each for each in known)


def follow_arrays(tracer: Any, arguments: list[Tensor]) -> None:
    """Have a tracer note what NumPy would compute from arrays, since a table adds its labels."""
    if not arguments or "pandas" not in sys.modules:
        return
    take, reference = type(tracer).take, weakref.ref(tracer)
    arrays = tracer.arrays = {id(x._value): x._value for x in arguments}

    def noting(op: Op, args: tuple[Any, ...]) -> Tensor:
        self: Any = reference()
        out: Tensor = take(self, op, args)
        if op.is_built_in and (table := self.built_in(_note, self, arrays, args, out)):
            return stand_in(out._value, table)
        return out

    tracer.take = noting


def _note(tracer: Any, arrays: dict[int, Array], args: Any, out: Tensor) -> type | None:
    """Note an op's result if it may be an array. If it is a table, give that table's class."""
    values = [x._value for x in args if isinstance(x, Tensor)]
    others = [tracer.var_of(x) for x in values if id(x) not in arrays]
    if len(others) == len(values) or any(var is None or var.constant is None for var in others):
        return None
    entry: Any = sys._getframe()
    while entry.f_back and origin_of(entry.f_back.f_globals) is not Origin.USER:
        entry = entry.f_back
    name = _name_as_arrays_method(entry)
    is_unnamed = entry.f_globals is globals() or entry.f_code.co_name.startswith("<")
    if not (name or is_unnamed or origin_of(entry.f_globals) is Origin.TRUSTED):
        return None  # such as `Tensor(x)`, `tn.sin(x)` or a layer
    arrays[id(out._value)] = out._value
    if not name.startswith("__") or name in ("__array_function__", "__getitem__") or not out.ndim:
        return None
    given = trees.leaves([*entry.f_locals.values()])
    kinds = (x._original if type(x) is OtherArgument else type(x) for x in given)
    return next((kind for kind in kinds if hasattr(kind, "iloc")), None)


def _name_as_arrays_method(frame: FrameType) -> str:
    """The name of the operator or method that is running, if arrays have it too."""
    for name in sorted(vars(Tensor).keys() & vars(np.ndarray).keys() - {"__init__"}):
        member = getattr(vars(Tensor)[name], "fget", vars(Tensor)[name])
        if getattr(member, "__code__", None) is frame.f_code:
            cells = zip(frame.f_code.co_freevars, member.__closure__ or (), strict=True)
            if all(frame.f_locals[free] is cell.cell_contents for free, cell in cells):
                return name
    return ""


def _is_array(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) and not isinstance(value, OtherArgument)


def _is_table(data: ArrayArgument) -> bool:
    return hasattr(data._original, "iloc")


def _like(data: ArrayArgument, result: Tensor) -> Tensor:
    return stand_in(result._value, data._original) if result.ndim else result


def _refuse(data: ArrayArgument, what: str) -> NoReturn:
    kind = data._original.__name__
    cause = f"{what} on a {kind} argument, which an array does differently"
    raise JitError(refusal(cause, "Pass an array, or start with `x = Tensor(x)`"))


def isinstance_as_eager(value: Any, kinds: Any, /) -> bool:
    """`isinstance`, for which a stand-in is its original and is not a tensor."""
    if isinstance(value, ArrayArgument):
        return issubclass(value._original, kinds)
    return isinstance(value, kinds)


def stand_in(value: Array, original: type) -> Tensor:
    """A tensor on `value`, for data of this type."""
    is_array = original in _PLAIN_ARRAYS or issubclass(original, np.generic)
    tensor = object.__new__(ArrayArgument if is_array else OtherArgument)
    tensor._value, tensor._node, tensor._original = value, None, original
    return tensor
