"""Values that NumPy would compute from a call's arrays. The trace has tensors in their place.

That shows in two ways: a table would give such a value its labels, and code can ask for its class.
"""

from __future__ import annotations

import dis
import sys
import types
import weakref
from typing import Any, NamedTuple

import numpy as np

from ...autograd import trees
from ...autograd.op import Array, Op
from ...autograd.tensor import Tensor
from ..errors import JitError, refusal
from ..origins import Origin, origin_of
from . import stand_ins
from .reads import Root, reads_of
from .stand_ins import ArrayArgument, OtherArgument, noted_array, stand_in

_NUMPYS = ("__array_ufunc__", "__array_function__")
_OPERATORS = ("BINARY_", "COMPARE_", "UNARY_", "LOAD_ATTR", "FOR_ITER", "UNPACK_")


class _Noted(NamedTuple):
    value: Array  # kept, so that its id is not reused
    is_sure: bool  # if not, the eager call may have a tensor too


def follow_arrays(tracer: Any, arguments: list[Tensor]) -> None:
    """Have a tracer note these values in its `arrays`, by their ids."""
    take, reference = type(tracer).take, weakref.ref(tracer)

    def noting(self: Any, op: Op, args: tuple[Any, ...]) -> Tensor:
        out: Tensor = take(self, op, args)
        for x in args:
            if isinstance(x, Tensor) and id(x._value) in self.arrays:
                return _noted(self, args, out)
        return out

    def instead(op: Op, args: tuple[Any, ...]) -> Tensor:
        self: Any = reference()
        return self.built_in(noting, self, op, args) if op.is_built_in else take(self, op, args)  # type: ignore[no-any-return]

    if arguments:
        tracer.arrays = {id(x._value): _Noted(x._value, True) for x in arguments}
        tracer.take = instead


def _noted(tracer: Any, args: tuple[Any, ...], out: Tensor) -> Tensor:
    """Note an op's result if it may be an array. If it would be a table, give a stand-in."""
    arrays, values = tracer.arrays, [x._value for x in args if isinstance(x, Tensor)]
    others = [tracer.var_of(x) for x in values if id(x) not in arrays]
    if any(var is None or var.constant is None for var in others):
        return out
    entry: Any = sys._getframe()  # the frame that the user's code called
    while entry.f_back and origin_of(entry.f_back.f_globals) is not Origin.USER:
        entry = entry.f_back
    origin, code = origin_of(entry.f_globals), entry.f_code
    name = _name_as_arrays_method(entry) if origin is Origin.ENGINE else ""
    is_numpys = origin is Origin.TRUSTED or entry.f_globals is vars(stand_ins) or name in _NUMPYS
    if not (is_numpys or name or (origin is Origin.ENGINE and code.co_name.startswith("<"))):
        return out  # such as `Tensor(x)`, `tn.sin(x)` or a layer
    given = trees.leaves([*entry.f_locals.values()])
    has_tensor = others and any(isinstance(x, Tensor) and id(x._value) not in arrays for x in given)
    is_sure = all(arrays[id(x)].is_sure for x in values if id(x) in arrays) and not has_tensor
    is_sure = is_sure and (is_numpys or _is_asked_of_the_array(entry.f_back, name))
    arrays[id(out._value)] = _Noted(out._value, is_sure)
    if name.startswith("__") and name not in ("__array_function__", "__getitem__") and out.ndim:
        for kind in (x._original if type(x) is OtherArgument else type(x) for x in given):
            if hasattr(kind, "iloc"):
                return stand_in(out._value, kind)
    return out


def _name_as_arrays_method(frame: types.FrameType) -> str:
    """The name of the operator or method that is running, if arrays have it too."""
    for name, member in vars(Tensor).items():
        function: Any = member.fget if type(member) is property else member
        is_alike = type(function) is types.FunctionType and function.__code__ is frame.f_code
        if is_alike and name in vars(np.ndarray) and name != "__init__":
            cells = zip(frame.f_code.co_freevars, function.__closure__ or (), strict=True)
            if all(frame.f_locals[free] is cell.cell_contents for free, cell in cells):
                return name
    return ""


def _is_asked_of_the_array(frame: types.FrameType, name: str) -> bool:
    """Whether the user's code has `x + 1` or `x.sum()`, and not the same function as `tn.sum`."""
    if frame is None:
        return False
    codes = frame.f_code.co_code[: frame.f_lasti + 1 : 2].rstrip(b"\0")  # less the caches
    if dis.opname[codes[-1]].startswith(_OPERATORS):
        return True
    reads = (read for read in reads_of(frame.f_code).all if read.line == frame.f_lineno)
    paths = [read.path for read in reads if read.path.steps[-1:] == (name,)]
    roots = (frame.f_globals if x.root is Root.GLOBAL else frame.f_locals for x in paths)
    owners = [root.get(x.name) for root, x in zip(roots, paths, strict=True) if type(x.name) is str]
    return bool(paths) and not any(isinstance(owner, types.ModuleType) for owner in owners)


def _eager_classes(value: Any) -> list[type]:
    """Those that a value may have in the eager call."""
    if isinstance(value, ArrayArgument):
        return [value._original]
    if not isinstance(value, Tensor) or (noted := noted_array(value)) is None:
        return []
    kind = np.ndarray if value.ndim else value.dtype.type
    return [kind] if noted.is_sure else [kind, Tensor]


def _agreed(answers: list[Any]) -> Any:
    if len(set(answers)) > 1:
        what = "a test of the class of a value that may be an array or a tensor"
        raise JitError(refusal(what, "Start with `x = Tensor(x)`, or pass a Tensor"))
    return answers[0]


def isinstance_as_eager(value: Any, kinds: Any, /) -> bool:
    """`isinstance`, for which a stand-in is its original and is not a tensor."""
    answers = [issubclass(kind, kinds) for kind in _eager_classes(value)]
    return bool(_agreed(answers or [isinstance(value, kinds)]))


class _Answering(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not TypeAsEager:
            return super().__call__(*args, **kwargs)
        kinds = _eager_classes(args[0]) if len(args) == 1 else []
        kind = _agreed(kinds or [type(*args, **kwargs)])
        return cls if kind is type else kind

    def __getitem__(cls, parameter: Any) -> Any:
        return types.GenericAlias(type, parameter)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, type) if cls is TypeAsEager else super().__instancecheck__(value)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type) if cls is TypeAsEager else super().__subclasscheck__(kind)


class TypeAsEager(type, metaclass=_Answering):
    """`type`, in the same way."""
