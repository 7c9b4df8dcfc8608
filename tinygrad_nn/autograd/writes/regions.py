"""The elements that a run of slices, integers and transpositions picks, as one block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from .. import ops
from ..op import Op, Shape
from ..tensor import Tensor, apply

Step: TypeAlias = tuple[Op, tuple[Any, ...]]  # an op that makes a view, and its settings


class Region(NamedTuple):
    """A block of an array, and the way in which a view shows it."""

    ranges: tuple[range, ...]  # along each axis of the array
    axes: tuple[int | None, ...]  # for each axis of the view: the array's, or None for a new one

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(map(_as_slice, self.ranges))

    @property
    def shape(self) -> Shape:
        """That of the view."""
        return tuple(1 if axis is None else len(self.ranges[axis]) for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.ranges))

    def shown(self, block: Tensor) -> Tensor:
        """The view, given `array[self.slices]`."""
        order = self._order()
        return apply(
            ops.reshape, block if order is None else ops.transpose(block, order), self.shape
        )

    def stored(self, view: Tensor) -> Tensor:
        """The other way round."""
        order, lengths = self._order(), tuple(map(len, self.ranges))
        if order is None:
            return apply(ops.reshape, view, lengths)
        turned = apply(ops.reshape, view, tuple(lengths[axis] for axis in order))
        return apply(ops.transpose, turned, ops.inverse_order(order))

    def _order(self) -> Shape | None:
        """The array's axes in the order of the view, if that is another."""
        kept = [axis for axis in self.axes if axis is not None]
        dropped = [axis for axis in range(len(self.ranges)) if axis not in kept]
        return None if kept == sorted(kept) else (*kept, *dropped)

    def overlap(self, other: Region) -> tuple[tuple[slice, ...], ...]:
        """Where the elements that two blocks share lie in this one, and where in the other."""
        return tuple(zip(*map(_overlap, self.ranges, other.ranges), strict=True))

    def indexed(self, index: Sequence[Any]) -> Region | None:
        """The region of `view[index]`. None if it is no block, is empty, or is out of range."""
        spare = len(self.axes) - sum(type(part) in (int, slice) for part in index)
        if ops.is_fancy(index) or spare < 0 or index.count(...) > 1:
            return None
        at = index.index(...) if ... in index else len(index)
        ranges, axes, old = list(self.ranges), list[int | None](), iter(self.axes)
        for part in (*index[:at], *[slice(None)] * spare, *index[at + 1 :]):
            axis = None if part is None else next(old)
            line = range(1) if axis is None else ranges[axis]
            if type(part) is not int:
                axes.append(axis)
                line = line if part is None else line[part]
            else:
                line = line[part:][:1] if part >= -len(line) else range(0)
            if not line:
                return None
            if axis is not None:
                ranges[axis] = line
        return Region(tuple(ranges), tuple(axes))


def region_of(shape: Shape, steps: Sequence[Step]) -> tuple[Region, Sequence[Step]]:
    """The region that as many as can be of `steps` lead to, and the steps that remain."""
    region = Region(tuple(map(range, shape)), tuple(range(len(shape))))
    for done, (op, settings) in enumerate(steps):
        following = region.indexed(settings) if op is ops.getitem else None
        if op is ops.transpose:
            following = Region(region.ranges, tuple(region.axes[axis] for axis in settings[0]))
        if following is None:
            return region, steps[done:]
        region = following
    return region, ()


def _as_slice(line: range) -> slice:
    return slice(line.start, line.stop if line.stop >= 0 else None, line.step)


def _overlap(a: range, b: range) -> list[slice]:
    if a == b:
        return [slice(None)] * 2
    shorter, longer = sorted((a, b), key=len)
    shared = sorted((k for k in shorter if k in longer), reverse=a.step < 0)  # in a's order
    places = []
    for line in (a, b):
        first, last = line.index(shared[0]), line.index(shared[-1])
        step = line.index(shared[1]) - first if len(shared) > 1 else 1
        places.append(_as_slice(range(first, last + step, step)))
    return places
