"""The rest of `Tensor`'s methods. This is the one place where it reaches up to what is built on it.

`t.f(...)` is `tn.f(t, ...)`. They are listed so that editors can complete them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from numbers import Number
from typing import Any

from ..autograd import ops
from ..autograd.backward import backward
from ..autograd.data import is_foreign
from ..autograd.op import Op, Operand
from ..autograd.safety import hints
from ..autograd.safety.values import Values
from ..autograd.tensor import Tensor, TensorLike, as_tensor, combine
from ..autograd.writes import assignment, views
from ..autograd.writes.bare import FrozenArray
from ..autograd.writes.leaves import InGraph
from . import (
    complex_numbers,
    joining,
    linalg,
    numpy_protocol,
    picking,
    products,
    reductions,
    shapes,
)
from . import elementwise as each
from .arguments import Axes, getitem, index_parts, one_axis, some_axes
from .linalg import norm

_Binary = Callable[[Any, Any], Tensor]


def _operator(op: Op) -> _Binary:
    return lambda self, other: combine(op, self, other)


def _both_ways(op: Op) -> tuple[_Binary, _Binary]:
    return _operator(op), lambda self, other: combine(op, self, other, swapped=True)


def _matmul(self: Any, other: Any, swapped: bool = False) -> Tensor:
    is_number = type(other) in (float, int, bool)  # which is refused for its shape
    return combine(ops.matmul, self, as_tensor(other) if is_number else other, swapped)


def _in_place(op: Op) -> _Binary:
    return lambda self, other: assignment.augmented(op, self, other)


def _is_data(value: Any) -> bool:
    """Whether a tensor can be compared with `value` element by element."""
    is_plain = isinstance(value, Number | list | tuple | range) or hasattr(value, "__array__")
    return is_plain or is_foreign(type(value))


def _check_exchange(ndim: int, first: int, second: int) -> None:
    """Refuse `x.transpose(first, second)`, unless that exchanges the two axes."""
    if ndim != 2:
        problem = f"transpose takes a new order for all {ndim} axes, but got {first, second}"
    elif (one_axis(first, 2), one_axis(second, 2)) == (0, 1):
        problem = f"x.transpose({first}, {second}) would leave a matrix as it is"
    else:
        return
    raise ValueError(hints.about_name(problem, "x", "transpose"))


class Methods(Values, InGraph, Operand):
    __slots__ = ()
    __hash__ = object.__hash__  # by identity, although == compares values
    __pandas_priority__ = 5000  # so that `series * tensor` comes here

    backward = backward

    abs, sign, square, reciprocal = each.abs, each.sign, each.square, each.reciprocal
    sqrt, power, mod, hypot = each.sqrt, each.power, each.mod, each.hypot
    exp, expm1, logaddexp = each.exp, each.expm1, each.logaddexp
    log, log1p, log2, log10 = each.log, each.log1p, each.log2, each.log10
    sin, cos, tan = each.sin, each.cos, each.tan
    arcsin, arccos, arctan, arctan2 = each.arcsin, each.arccos, each.arctan, each.arctan2
    sinh, cosh, tanh = each.sinh, each.cosh, each.tanh
    arcsinh, arccosh, arctanh = each.arcsinh, each.arccosh, each.arctanh
    floor, ceil, round, clip = each.floor, each.ceil, each.round, each.clip
    maximum, minimum, astype, copy = each.maximum, each.minimum, each.astype, each.copy
    isnan, isinf, isfinite = each.isnan, each.isinf, each.isfinite
    logical_and, logical_or = each.logical_and, each.logical_or
    logical_xor, logical_not = each.logical_xor, each.logical_not
    relu, leaky_relu, step = each.relu, each.leaky_relu, each.step
    sigmoid, log_sigmoid, softplus = each.sigmoid, each.log_sigmoid, each.softplus

    sum, mean, prod, cumsum = reductions.sum, reductions.mean, reductions.prod, reductions.cumsum
    cumprod = reductions.cumprod
    max, min, argmax, argmin = reductions.max, reductions.min, reductions.argmax, reductions.argmin
    var, std, any, all = reductions.var, reductions.std, reductions.any, reductions.all
    softmax, log_softmax = reductions.softmax, reductions.log_softmax
    logsumexp = reductions.logsumexp

    ravel, squeeze, expand_dims = shapes.ravel, shapes.squeeze, shapes.expand_dims
    swapaxes, moveaxis, flip = shapes.swapaxes, shapes.moveaxis, shapes.flip
    broadcast_to = shapes.broadcast_to
    pad, tile, topk = joining.pad, joining.tile, picking.topk
    repeat, roll, diff = joining.repeat, joining.roll, joining.diff
    take, take_along_axis, argsort = picking.take, picking.take_along_axis, picking.argsort
    diagonal, diag, trace = picking.diagonal, picking.diag, picking.trace
    tril, triu = picking.tril, picking.triu

    matmul, dot, outer = products.matmul, products.dot, products.outer
    tensordot, solve, inv = products.tensordot, linalg.solve, linalg.inv
    det, slogdet, cholesky = linalg.det, linalg.slogdet, linalg.cholesky

    __pow__, __rpow__ = _both_ways(ops.power)
    __mod__, __rmod__ = _both_ways(ops.mod)
    __floordiv__, __rfloordiv__ = _both_ways(ops.floor_divide)
    __matmul__, __rmatmul__ = _matmul, lambda self, other: _matmul(self, other, swapped=True)
    __and__, __rand__ = _both_ways(ops.bitwise_and)
    __or__, __ror__ = _both_ways(ops.bitwise_or)
    __xor__, __rxor__ = _both_ways(ops.bitwise_xor)
    __lt__, __le__ = _operator(ops.less), _operator(ops.less_equal)
    __gt__, __ge__ = _operator(ops.greater), _operator(ops.greater_equal)
    __abs__, __invert__, __pos__, __round__ = each.abs, each.invert, each.copy, each.round
    __getitem__: Callable[..., Tensor] = getitem

    __iadd__: Callable[..., Tensor]
    __iadd__, __isub__ = _in_place(ops.add), _in_place(ops.subtract)
    __imul__, __itruediv__ = _in_place(ops.multiply), _in_place(ops.divide)
    __ipow__, __imatmul__ = _in_place(ops.power), _in_place(ops.matmul)
    __ifloordiv__, __imod__ = _in_place(ops.floor_divide), _in_place(ops.mod)
    __iand__, __ior__ = _in_place(ops.bitwise_and), _in_place(ops.bitwise_or)
    __ixor__ = _in_place(ops.bitwise_xor)

    @property
    def T(self: Any) -> Tensor:
        """The axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self: Any) -> Tensor:
        """The last two axes exchanged."""
        return shapes.matrix_transpose(self)

    @property
    def real(self: Any) -> Tensor:
        """The real part, as a view."""
        return complex_numbers.real(self)

    @real.setter
    def real(self: Any, values: TensorLike) -> None:
        self.real[...] = values

    @property
    def imag(self: Any) -> Tensor:
        """The imaginary part, as a view."""
        return complex_numbers.imag(self)

    @imag.setter
    def imag(self: Any, values: TensorLike) -> None:
        self.imag[...] = values

    def conj(self: Any) -> Tensor:
        """The complex conjugate. As in NumPy, a real tensor gives itself."""
        return ops.conjugated(self)  # type: ignore[no-any-return]

    conjugate, angle = conj, complex_numbers.angle

    def reshape(self: Any, *shape: Any) -> Tensor:
        """See `tn.reshape`."""
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Tensor:
        """See `tn.transpose`. Two axes that PyTorch would exchange, and this would not, raise."""
        if len(axes) == 2:
            _check_exchange(self._value.ndim, *axes)
        return shapes.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def norm(
        self: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
    ) -> Tensor:
        """See `tn.norm`. A numeric order over several axes raises: PyTorch's is another norm."""
        if not (ord is None or isinstance(ord, str)) and len(some_axes(axis, self.ndim)) > 1:
            problem = f"x.norm({ord}) could be the norm of the elements, or that of a matrix"
            raise ValueError(hints.about_call(problem, "norm"))
        return norm(self, ord, axis, keepdims)

    def flatten(self: Any) -> Tensor:
        """A copy with one axis."""
        return each.copy(shapes.ravel(self))

    def sort(self: Any, axis: int = -1) -> None:
        """Sort in place, as an array's method does. `tn.sort` gives a sorted copy."""
        self[...] = picking.sort(self, axis)

    def __eq__(self: Any, other: Any) -> Any:
        return combine(ops.equal, self, other) if _is_data(other) else NotImplemented

    def __ne__(self: Any, other: Any) -> Any:
        return combine(ops.not_equal, self, other) if _is_data(other) else NotImplemented

    def __setitem__(self: Any, index: Any, value: TensorLike) -> None:
        assignment.set_item(self, index_parts(index)[0], value)

    def __iter__(self: Any) -> Iterator[Tensor]:
        return (views.row(self, k) for k in range(len(self)))

    def __contains__(self: Any, value: TensorLike) -> bool:
        return bool(reductions.any(self == value))

    def __array_ufunc__(self: Any, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        types = map(type, args + kwargs.get("out", ()))
        if numpy_protocol.is_for_another(types, "__array_ufunc__"):
            return NotImplemented
        if method == "__call__":
            return numpy_protocol.call_function(ufunc, args, kwargs)
        return numpy_protocol.call_ufunc_method(ufunc, method, args, kwargs)

    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if numpy_protocol.is_for_another(types, "__array_function__"):
            return NotImplemented
        return numpy_protocol.call_function(function, args, kwargs)


for _part in (Values, InGraph, Methods):
    for _name, _member in vars(_part).items():
        if _name not in vars(Tensor) and not _name.startswith("__static"):
            setattr(Tensor, _name, _member)

_NOT_ON_ARRAYS = "abs detach exp log log10 norm numpy relu sigmoid sign softmax sqrt tanh topk"
# Methods that PyTorch calls with other arguments. The quickest, such as `sum`, check their own.
for _name in hints.CALLED_OTHERWISE.split():
    if _name in vars(Tensor):
        setattr(Tensor, _name, hints.explained(vars(Tensor)[_name]))
Tensor.__init__ = hints.explained(Tensor.__init__)  # type: ignore[method-assign]
Tensor.size = FrozenArray.size = property(hints.size)  # type: ignore[assignment]
FrozenArray.view = hints.view  # type: ignore[method-assign]
hints.add_hints(FrozenArray, "x", f"{hints.OF_TENSORS} {_NOT_ON_ARRAYS}".split())
hints.add_hints(Tensor, "x", hints.OF_TENSORS.split())
