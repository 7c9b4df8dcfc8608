"""What the lowering rules write with: a few whole-array operations that emit statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...autograd import ops
from ...autograd.ops import Shape
from ...transforms.trace import Var
from ..ir import Assign, Call, Lowered, Transpose
from ..machine import CACHE_LINE, Machine
from ..views import Buffer, View, collapsed, constant, dense, temporary
from .orders import Orders

# rule(context, step, *arguments), where the arguments have a view in place of each array.
Rule: TypeAlias = Callable[..., Any]
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
_LEAST_TRANSPOSED = 4  # thinner arrays are quicker to gather
_CACHE_WAY = 512  # rows a multiple of this many bytes apart evict each other


class UnsupportedError(Exception):
    """A rule leaves this case to NumPy."""


class Lowering:
    def __init__(self, machine: Machine, orders: Orders) -> None:
        self.machine = machine
        self.orders = orders
        self.statements: list[Lowered] = []
        self.densities: dict[Any, float] = {}
        self.views: dict[Var, View] = {}
        self._copies: dict[Any, View] = {}
        self._parts: dict[View, tuple[View, View]] = {}

    def view_of(self, argument: Any) -> Any:
        """The view that holds an array. Any other argument stays as it is."""
        if not isinstance(argument, Var):
            return argument
        if argument not in self.views and argument.constant is not None:
            self.views[argument] = constant(argument.constant)
        return self.views[argument]

    def cast(self, value: Any, dtype: np.dtype[Any]) -> View:
        """A view or a Python number, as a view of this dtype."""
        if not isinstance(value, View):
            try:
                return constant(np.asarray(value, dtype))
            except OverflowError:
                raise UnsupportedError from None
        if value.dtype == dtype:
            return value
        if dtype.kind == "c":
            return self.joined(*self.parts(value, dtype))
        if value.dtype.kind == "c":
            raise UnsupportedError
        return self.map("astype", dtype, value)

    def parts(self, value: Any, dtype: np.dtype[Any]) -> tuple[View, View]:
        """The real and imaginary parts of a view or a number, as those of this complex dtype."""
        z = value if isinstance(value, View) else self.cast(value, dtype)
        if z.dtype.kind != "c":
            pair = z, self.cast(0, z.dtype)
        elif z.literal is not None:
            pair = constant(z.literal.real), constant(z.literal.imag)
        elif (pair := self._parts.get(z)) is None:  # type: ignore[assignment]
            half = np.finfo(z.dtype).dtype
            pair = self._parts[z] = self.map("real", half, z), self.map("imag", half, z)
        real, imag = (self.cast(part, np.finfo(dtype).dtype).broadcast(z.shape) for part in pair)
        return real, imag

    def joined(self, real: View, imag: View) -> View:
        """The complex numbers that have these parts."""
        z = self.map("from_parts", np.result_type(real.dtype, 1j), real, imag)
        self._parts[z] = real, imag
        return z

    def assign(self, function: str, target: View, *operands: View, reduces: bool = False) -> None:
        """Emit one assignment, looping in the order that its main view is stored."""
        main = operands[0] if reduces else target
        order = main.long_axes(main.storage_order())
        views = [view.broadcast(main.shape).axes(order) for view in (target, *operands)]
        self.statements.append(Assign(function, views[0], tuple(views[1:]), reduces))

    def call(
        self, op: ops.Op, arguments: tuple[Any, ...], target: View, operands: Sequence[View]
    ) -> None:
        """Run an op in NumPy. That is shown only the program's own memory, which never moves."""
        own = [x if x.buffer.call_array is None else self.copy(x) for x in operands]
        self.statements.append(Call(op, arguments, target, tuple(own)))

    def map(
        self, function: str, dtype: np.dtype[Any], *operands: View, order: Shape | None = None
    ) -> View:
        """Apply a function to each element. Elements that repeat are computed once."""
        shape = np.broadcast_shapes(*(view.shape for view in operands))
        distinct = [view.broadcast(shape).unbroadcast() for view in operands]
        extent = tuple(map(max, zip(*(view.shape for view in distinct), strict=True)))
        if order is None:
            whole = [view.storage_order() for view in distinct if view.shape == extent]
            order = whole[0] if whole else None
        target = temporary(extent, dtype, order)
        inner = fastest_axis(target)
        self.assign(function, target, *(self.contiguous_along(view, inner) for view in distinct))
        return target.broadcast(shape)

    def reduce(self, function: str, view: View, axes: Sequence[int]) -> View:
        """Fold `view` along `axes`, which keep a length of 1."""
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(view.shape))
        if shape == view.shape:
            return view
        distinct = tuple(map(min, shape, view.unbroadcast().shape))  # a repeated result is one
        target = temporary(distinct, view.dtype, view.storage_order())
        extent = tuple(n if k in axes else distinct[k] for k, n in enumerate(view.shape))
        self.assign(function, target, view._replace(shape=extent), reduces=True)
        return target.broadcast(shape)

    def copy(self, source: View, target: View | None = None) -> View:
        """Copy into `target`, by default a new array in C order."""
        target = target or temporary(source.shape, source.dtype)
        if not target.size:
            return target
        source = source.broadcast(target.shape)
        merged = collapsed([view.axes(target.storage_order()) for view in (source, target)])
        across = _transposed_axis(merged[0], len(merged[0].shape) - 1)
        if across is None or merged[1].strides[-1] != 1:
            self.assign("copy", target, source)
        else:
            *outer, last = range(len(merged[0].shape))
            order = [*(axis for axis in outer if axis != across), across, last]
            self.statements.append(Transpose(merged[1].axes(order), (merged[0].axes(order),)))
        return target

    def once(self, key: Any, make: Callable[[], View]) -> View:
        """A rearranged or checked copy, which is made only the first time that it is needed."""
        if key not in self._copies:
            self._copies[key] = make()
        return self._copies[key]

    def is_contiguous_along(self, view: View, axis: int) -> bool:
        """Whether `contiguous_along` would be free."""
        is_free = view.strides[axis] in (0, 1) or view.shape[axis] == 1
        return is_free or _key(view, axis)[0] in self._copies

    def share_of_turn(self, view: View) -> float:
        """How much of the cost of rearranging a view falls on one run of the present statements."""
        return 1.0

    def contiguous_along(self, view: View, axis: int | None, always: bool = False) -> View:
        """The same values, stored so that vectors can be loaded along `axis`.

        Unless `always`, a view that is cheaper to gather from stays as it is.
        """
        if axis is None or view.strides[axis] in (0, 1) or view.shape[axis] == 1:
            return view
        if not always and _transposed_axis(view, axis) is None:
            return view
        key, order = _key(view, axis)
        copy = self.once(key, lambda: self.copy(key[0], _padded(*key)))
        positions = [order.index(k) if k in order else None for k in range(len(view.shape))]
        return copy.axes(positions).broadcast(view.shape)


def _key(view: View, axis: int) -> tuple[tuple[View, int], list[int]]:
    """The same for every transposition of one array, so that they share a copy."""
    order = [k for k in view.storage_order() if view.strides[k] and view.shape[k] > 1]
    return (view.axes(order), order.index(axis)), order


def _padded(like: View, inner: int) -> View:
    """Room for `like` with axis `inner` the fastest, and rows that do not collide in the cache."""
    shape = list(like.shape)
    if len(shape) == 2 and shape[inner] * like.dtype.itemsize % _CACHE_WAY == 0:
        shape[inner] += CACHE_LINE // like.dtype.itemsize
    order = [*(axis for axis in range(len(shape)) if axis != inner), inner]
    room = dense(Buffer(like.dtype, int(np.prod(shape))), tuple(shape), order)
    return room._replace(shape=like.shape)


def _transposed_axis(view: View, axis: int) -> int | None:
    """Another axis, along which `view` is contiguous, if swapping the two in blocks pays."""
    if view.strides[axis] in (0, 1) or view.shape[axis] < _LEAST_TRANSPOSED:
        return None
    for other, (size, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        if stride == 1 and size >= _LEAST_TRANSPOSED and view.dtype.itemsize >= 4:
            return other
    return None


def fastest_axis(view: View) -> int | None:
    """The axis along which a view's elements are nearest each other."""
    return view.storage_order()[-1] if view.size > 1 else None
