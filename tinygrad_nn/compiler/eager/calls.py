"""Running a formula's loops on real arrays. A new shape needs a new table, but no new code."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from itertools import repeat, starmap
from operator import attrgetter, call, itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from ...autograd.ops import Array, Shape
from ..errors import JitError
from ..llvm.codegen import Template, machine_code
from ..llvm.loops import LONG_SUM
from ..machine import host, thread_count
from ..passes.memory import size_class
from ..passes.split import parts_of
from ..runtime.native import READ, runtime
from ..runtime.program import canonical, header, record_of, shared
from ..views import Buffer
from .patterns import PRIMES, Pass, Pattern, StandIn, pattern_for, real, start_of, stored_axes

_MOST_SHAPES = 512
_LEAST_PIECE_CYCLES = 30_000  # the other thread is likely to be asleep
_LEAST_HALVED = 32  # rows
_ARRAYS = frozenset((ndarray, np.float32, np.float64, np.bool_))
_NUMBERS = frozenset((float, int, bool))
_layout_of = attrgetter("shape", "strides", "dtype")
_BYTE = np.dtype(np.uint8)
threads = functools.cache(thread_count)


def run(formula: Callable[..., Any], operands: Sequence[Any], settings: Any) -> Array:
    """`formula(*operands, *settings)`, or None if there is no kernel for it."""
    found = _call_on(formula, operands, settings)
    return None if found is None else found.run(operands)


def prepare(
    formula: Callable[..., Any], operands: Sequence[Any], settings: Any, spent: dict[int, int]
) -> tuple[Any, Callable[[], int]] | None:
    """The same with the results unfilled, and a native function that fills them.

    `spent` has, for some of the results, the number of an operand that it may overwrite.
    """
    found = _call_on(formula, operands, settings)
    return None if found is None else found.prepared(operands, spent)


def _call_on(formula: Callable[..., Any], operands: Sequence[Any], settings: Any) -> _Call | None:
    if _ARRAYS.issuperset(kinds := set(map(type, operands))):
        layouts: Any = tuple(map(_layout_of, operands))
    elif kinds <= _ARRAYS | _NUMBERS:
        layouts = tuple([type(x) if type(x) in _NUMBERS else _layout_of(x) for x in operands])
    else:
        return None
    return _call_for(formula, layouts, settings)


@functools.lru_cache(_MOST_SHAPES)
def _call_for(formula: Callable[..., Any], layouts: Any, settings: Any) -> _Call | None:
    dtypes = {layout[2] for layout in layouts if type(layout) is tuple}
    floats = [dtype for dtype in dtypes if dtype.kind != "b"]
    if not floats or not all(dtype.char in "fd" and dtype.isnative for dtype in floats):
        return None
    number: Any = (), (), np.result_type(*floats)  # as in NumPy, it takes the arrays' dtype
    layouts = [layout if type(layout) is tuple else number for layout in layouts]
    lengths = dict.fromkeys(n for shape, _, _ in layouts for n in shape if n != 1)
    if 0 in lengths or len(lengths) > len(PRIMES):
        return None
    primes = {1: 1, **dict(zip(lengths, PRIMES, strict=False))}
    stand_ins = tuple(
        StandIn(tuple(map(primes.__getitem__, shape)), _stored(shape, strides, primes), dtype)
        for shape, strides, dtype in layouts
    )
    _, strides, _ = max(layouts, key=lambda x: math.prod(_stored(x[0], x[1])))
    order = _order(strides)
    pattern = pattern_for(formula, stand_ins, settings, order)
    real_lengths = {prime: n for n, prime in primes.items() if prime > 1}
    try:
        return pattern and _Call(pattern, stand_ins, order, real_lengths)
    except JitError:
        return None


def _stored(shape: Shape, strides: Shape, names: dict[int, int] | None = None) -> Shape:
    return tuple(
        (names[n] if names else n) if step else 1 for n, step in zip(shape, strides, strict=True)
    )


def _order(strides: Shape) -> Shape:
    """The axes from the slowest to the fastest, with each that is repeated left in its place."""
    moving = iter(sorted((k for k, s in enumerate(strides) if s), key=lambda k: -abs(strides[k])))
    return tuple(next(moving) if step else k for k, step in enumerate(strides))


def _cut(block: list[range], axis: int | None, count: int) -> list[list[range]]:
    if axis is None or count < 2:
        return [block]
    parts = parts_of(len(block[axis]), count, axis == len(block) - 1)
    return [[*block[:axis], block[axis][part], *block[axis + 1 :]] for part in parts]


def _picker(layout: Any) -> Callable[[Sequence[Array]], Any]:
    """A function from a tuple of results, which are numbered in order, to their nested tuples."""
    if type(layout) is int:
        return itemgetter(layout)
    if all(type(k) is int for k in layout):
        return itemgetter(slice(layout[0], layout[-1] + 1) if layout else slice(0))
    parts = list(map(_picker, layout))
    return lambda results: tuple(map(call, parts, repeat(results)))


class _Call:
    """A pattern, with the table for one set of lengths."""

    def __init__(
        self, pattern: Pattern, operands: Sequence[StandIn], order: Shape, lengths: dict[int, int]
    ) -> None:
        self._pattern, self._order, self._laid_out = pattern, order, _picker(pattern.layout)
        self._real = resized = functools.cache(lambda number: real(number, lengths))
        self._operands = [operands[k] for k in pattern.used]
        is_in_order = order == tuple(range(len(order)))
        self._unusual = [k for k, x in enumerate(pattern.results) if not (x.shape and is_in_order)]
        self._is_dense = is_in_order and all(x.shape == x.stored for x in self._operands)
        self._numbers = [(k, x.dtype) for k, x in enumerate(self._operands) if not x.shape]
        self._counts = [np.array(resized(n) ** power, dtype) for n, power, dtype in pattern.counts]
        self._made = [(tuple(map(resized, x.shape)), canonical(x.dtype)) for x in pattern.results]
        kinds = [
            (tuple(resized(x.stored[k]) for k in stored_axes(len(x.shape), order)), x.dtype)
            for x in self._operands
        ]
        kinds += [((), count.dtype) for count in self._counts]
        self._scratch_array = len(kinds) + len(self._made)
        self._starts: dict[Buffer, int] = {}
        self._scratch_size = 0
        loops = [*pattern.passes, *(x.merge for x in pattern.passes if x.merge)]
        templates = {id(loop): self._template(loop) for loop in loops}
        code = machine_code(templates.values(), host())
        self._code = {key: code[template] for key, template in templates.items()}
        records = [word for each in pattern.passes for word in self._records(each)]
        self._made.append(((self._scratch_size,), _BYTE))
        arrays = [(shape, dtype, READ) for shape, dtype in kinds + self._made]
        self._table = np.array([*header(arrays, len(arrays)), *records, 0, 0], np.int64)
        self._run = runtime().bound_to(self._table)

    def _template(self, loop: Pass) -> Template:
        """Short sums need no float64, so a loop has two kernels in all."""
        lengths = [self._real(loop.shape[axis]) for axis in loop.summed]
        if len(loop.shape) - 1 in loop.summed:
            lengths[-1] = -(-lengths[-1] // host().lanes(np.dtype(np.float64)))
        return loop.template._replace(has_short_sums=math.prod(lengths) <= LONG_SUM)

    def _records(self, loop: Pass) -> list[int]:
        """The rows of a sum are halved however many threads there are, so that no bit changes."""
        whole = [range(self._real(length)) for length in loop.shape]
        count = int(loop.cycles * math.prod(map(len, whole)) / _LEAST_PIECE_CYCLES)
        is_halved = loop.merge is not None and count > 1 and len(whole[0]) >= _LEAST_HALVED
        halves = _cut(whole, 0, 2) if is_halved else [whole]
        count = min(count, threads()) // len(halves)
        records = [
            self._record(loop, block, loop.spares if is_second else {})
            for is_second, half in enumerate(halves)
            for block in _cut(half, loop.free_axis, count)
        ]
        is_shared = len(records) > 1 < threads()
        words = shared(records) if is_shared else [word for each in records for word in each]
        return words + self._records(loop.merge) if loop.merge and is_halved else words

    def _record(self, loop: Pass, block: list[range], spares: dict[Buffer, Buffer]) -> list[int]:
        words: list[int] = []
        for own, _, strides, _ in loop.operands:
            buffer = spares.get(own, own)
            if buffer.call_array is None:
                words.append(buffer.constant.ctypes.data)  # type: ignore[union-attr]
            else:
                steps = list(map(self._real, strides))
                start = start_of(list(map(self._real, loop.shape)), steps)
                start += sum(part.start * step for part, step in zip(block, steps, strict=True))
                start *= buffer.dtype.itemsize
                words += [buffer.call_array + 1, self._start_of(buffer) + start]
        words += [*map(len, block), *map(self._real, loop.strides)]
        return record_of(self._code[id(loop)], *words)

    def _start_of(self, buffer: Buffer) -> int:
        if buffer.call_array == self._scratch_array and buffer not in self._starts:
            self._starts[buffer] = self._scratch_size
            self._scratch_size += size_class(self._real(buffer.size) * buffer.dtype.itemsize)
        return self._starts.get(buffer, 0)

    def run(self, operands: Sequence[Any]) -> Array:
        given = list(map(operands.__getitem__, self._pattern.used))
        for k, dtype in self._numbers:
            given[k] = np.asarray(given[k], dtype)
        made = list(starmap(np.empty, self._made))
        if not self._is_dense or self._run(given + self._counts + made):
            status = self._run([*map(self._dense, given, self._operands), *self._counts, *made])
            assert not status
        for k in self._unusual:
            made[k] = self._seen(made[k])[()]
        return self._laid_out(tuple(made))

    def prepared(self, operands: Sequence[Any], spent: dict[int, int]) -> tuple[Any, Any]:
        used, may_share = self._pattern.used, self._pattern.may_share
        given = [*map(self._dense, map(operands.__getitem__, used), self._operands), *self._counts]
        made = []
        for k, (shape, dtype) in enumerate(self._made):
            place = used.index(spent[k]) if spent.get(k) in used else -1
            is_free = (place, len(given) + k) in may_share and given[place].dtype is dtype
            is_free = is_free and self._is_dense and given[place].shape == shape
            made.append(operands[spent[k]] if is_free else np.empty(shape, dtype))
        results = [self._seen(x) if k in self._unusual else x for k, x in enumerate(made)]
        return self._laid_out(tuple(results)), functools.partial(self._run, given + made)

    def _dense(self, x: Any, like: StandIn) -> Array:
        """An operand as the runtime takes it: each element once, in the order of the loops."""
        x = np.asarray(x, like.dtype)
        if like.shape != like.stored:
            x = x[tuple(slice(None if n > 1 else 1) for n in like.stored)]
        x = x.transpose(stored_axes(x.ndim, self._order))
        return (x if x.flags.c_contiguous and x.flags.aligned else x.copy()).view(
            canonical(like.dtype)
        )

    def _seen(self, result: Array) -> Array:
        axes = stored_axes(result.ndim, self._order)
        return result.transpose([*map(axes.index, range(result.ndim))])
