"""Errors that say what to write for a spelling from PyTorch or micrograd.

The lines to write are in `habits.py`, which is loaded at the first such error.
"""

from __future__ import annotations

import functools
import inspect
import math
import opcode
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.exceptions import AxisError

_Function = TypeVar("_Function", bound=Callable[..., Any])

# The attributes that the table has rows for. A `__getattr__` would need no list, but would slow
# every attribute of every tensor.
OF_TENSORS = """
_backward _op _prev abs_ acos add add_ addcdiv_ addcmul_ addmm allclose amax amin asin atan atan2
bernoulli bernoulli_ bincount bmm bool byte chunk clamp clamp_ clamp_max clamp_min clip_ clone
contiguous copy_ count_nonzero cpu cuda detach_ device dim div div_ divide double eq equal erf exp_
expand expand_as exponential_ fill_ fill_diagonal_ float gather ge grad_fn gt half index_add_
index_fill_ index_select indices int inverse is_contiguous is_cuda is_floating_point isclose label
le lerp lerp_ lgamma log_ logit long lt masked_fill masked_fill_ masked_select median mm movedim mul
mul_ multinomial multiply mv nan_to_num narrow ndimension ne neg neg_ nelement new new_empty
new_full new_ones new_tensor new_zeros nonzero normal_ numel permute pin_memory pow pow_ quantile
random_ register_hook relu_ remainder repeat_interleave requires_grad_ reshape_as retain_grad round_
rsqrt scatter scatter_ scatter_add_ select sigmoid_ split sqrt_ squeeze_ sub sub_ subtract t t_
take_along_dim tanh_ to transpose_ tril_ triu_ type type_as unbind unflatten unfold uniform_ unique
unsqueeze unsqueeze_ values view view_as where zero_
"""
OF_MODULES = """
cpu cuda flatten_parameters from_pretrained get_parameter get_submodule half register_forward_hook
register_forward_pre_hook register_full_backward_hook reset_parameters share_memory type
"""
# The functions and methods to which it has rows that pass other arguments.
CALLED_OTHERWISE = """
Value all any arange argsort cross cumprod cumsum diag diff eye flatten flip full full_like linspace
logsumexp median norm ones ones_like permutation prod rand rand_like randint randn randn_like repeat
roll sort split std take_along_axis tile topk trapezoid tril triu var zeros zeros_like
"""


def about_name(problem: str, owner: str, name: str) -> str:
    """`problem`, and what to write for `owner.name`, with the owner as the table calls it."""
    from . import porting

    return porting.explain(problem, porting.for_name(owner, name))


def about_call(problem: str, function: str, keywords: Iterable[str] = ()) -> str:
    """`problem`, and what to write for a call, given any keywords that were not understood."""
    from . import porting

    return porting.explain(problem, porting.for_call(function, list(keywords)))


def refuse(function: str, unknown: Iterable[str]) -> NoReturn:
    """Raise for the keywords that a function caught in `**unknown`.

    That suits a function so quick that `explained` would slow it.
    """
    problem = f"{function}() got an unexpected keyword argument {next(iter(unknown))!r}"
    raise TypeError(about_call(problem, function, unknown))


def explained(function: _Function) -> _Function:
    """`function`, but if it cannot take its arguments, the error says what to write."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError) as error:
            problem = str(error)
            if type(error) not in (TypeError, ValueError, AxisError) or "\n" in problem:
                raise  # it is not about an argument, or has been explained
            known = inspect.signature(function).parameters if "keyword" in problem else kwargs
            name = type(args[0]).__name__ if call.__name__ == "__init__" else call.__name__
            message = about_call(problem, name, [k for k in kwargs if k not in known])
            if message == problem:
                raise
            raise type(error)(message) from None

    return cast(_Function, call)


def explain_constructors(members: Iterable[Any], base: type | tuple[type, ...]) -> None:
    """Make `explained` the constructor of each subclass of `base` among `members`."""
    kinds = {kind for each in members if isinstance(each, type) for kind in each.__mro__}
    for kind in kinds:
        if issubclass(kind, base) and "__init__" in vars(kind):
            kind.__init__ = explained(kind.__init__)  # type: ignore[method-assign]


def missing_from(module: str, owner: str) -> Callable[[str], Any]:
    """A `__getattr__` for one of our modules, which the table calls `owner`."""

    def missing(name: str) -> NoReturn:
        from importlib.util import find_spec

        problem = f"module {module!r} has no attribute {name!r}"
        is_package = "__path__" in vars(sys.modules[module])
        if (
            name[:1] == "_"
            or not name.isidentifier()
            or (is_package and find_spec(f"{module}.{name}"))
        ):
            raise AttributeError(problem)  # as when Python looks for a file not yet imported
        message, frame = about_name(problem, owner, name), sys._getframe(1)
        if frame.f_code.co_name == "__getattr__" and frame.f_back:
            frame = frame.f_back
        # `from module import name` would drop the message of an AttributeError.
        is_import = frame.f_code.co_name == "_handle_fromlist" and message != problem
        raise (ImportError if is_import else AttributeError)(message)

    return missing


# The first two bytes of the instruction that looks up `x.name` in `x.name(...)`.
_LOAD_METHOD = opcode.opmap["LOAD_ATTR" if sys.version_info >= (3, 12) else "LOAD_METHOD"]
_FLAG = int(sys.version_info >= (3, 12))
_CACHE = 18 * (sys.version_info[:2] == (3, 12))  # 3.12's hot code points this far past it


def size(self: Any) -> int:
    """The number of elements."""
    # `x.size(0)` would say only that an int is not callable, and an int that could be called would
    # widen float32. So this looks at whether the caller is about to make a call.
    frame = sys._getframe(1)
    code, at = frame.f_code.co_code, frame.f_lasti
    if not code[at]:
        at -= _CACHE
    if code[at] == _LOAD_METHOD and code[at + 1] & _FLAG == _FLAG:
        raise TypeError(about_call("x.size is the number of elements, not a method", "size"))
    return self._value.size if hasattr(self, "_node") else math.prod(self.shape)


def view(self: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy's `view`, for a tensor's `.data`. PyTorch's takes a shape."""
    if args and type(args[0]) is int:
        raise TypeError(
            about_name("x.data is a NumPy array, whose view takes a dtype", "x", "view")
        )
    return np.ndarray.view(self, *args, **kwargs)


class _Missing:
    """An attribute that raises, unless an object has one of its own by that name."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: str, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: object, kind: type) -> Any:
        problem = f"{'a module' if self.owner == 'model' else 'a tensor'} has no .{self.name}"
        if isinstance(instance, np.ndarray):
            problem = f"x.data is a NumPy array, which has no .{self.name}; use x or x.detach()"
        raise AttributeError(about_name(problem, self.owner, self.name))


class _Unsettable(_Missing):
    """One that micrograd's programs also assign to."""

    __slots__ = ()

    def __get__(self, instance: object, kind: type) -> Any:
        own = getattr(instance, "__dict__", {})
        return own[self.name] if self.name in own else super().__get__(instance, kind)

    def __set__(self, instance: object, value: object) -> None:
        if not hasattr(instance, "__dict__"):
            super().__get__(instance, type(instance))
        vars(instance)[self.name] = value


def add_hints(kind: type, owner: str, names: Iterable[str]) -> None:
    """Make each of `names` that a class lacks raise with the line to write."""
    present = set(dir(kind))
    for name in names:
        if name not in present:
            is_assigned = name in ("label", "_backward")
            setattr(kind, name, (_Unsettable if is_assigned else _Missing)(owner, name))
    kind.__dir__ = _without_hints  # type: ignore[assignment]


def _without_hints(self: object) -> list[str]:
    """The names for an editor to complete."""
    names = object.__dir__(self)
    return [k for k in names if not isinstance(inspect.getattr_static(self, k, None), _Missing)]
