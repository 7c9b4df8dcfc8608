"""Finding the op that first makes a NaN or an infinity."""

from __future__ import annotations

import inspect
import linecache
import os
from collections.abc import Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import ops
from ..blocks import Setting
from ..graph import Node, Pull
from ..interpreter import Interpreter
from ..modes import MODE, Mode, call_in_mode, is_replayed
from ..op import Array, Op, Shape
from ..tensor import Tensor
from ..writes.views import array_in

_PACKAGES = (
    os.path.normpath(f"{__file__}/../../..") + os.sep,
    os.path.dirname(np.__file__) + os.sep,
    inspect.getfile(contextmanager),
)


class AnomalyError(FloatingPointError):
    """An op made a NaN or an infinity under `detect_anomaly`."""


def users_line() -> str:
    """The innermost line of the running code that is not in this library or NumPy."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGES):
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    return describe_line(frame.f_code.co_filename, frame.f_lineno)


def describe_line(file: str, number: int) -> str:
    """A line of code with its place, for an error message."""
    return f"{file}, line {number}: {linecache.getline(file, number).strip()}"


def _bare(value: Any) -> Any:
    """The numbers in a value: those of a whole batch under `vmap`, and of all an op's results."""
    value = array_in(value)
    is_several = type(value) is ops.Results
    return ops.flat_results(ops.Results(map(array_in, value))) if is_several else value


def _data(op: Op, inputs: Sequence[Any]) -> list[Array]:
    """An op's inputs as arrays, without its settings."""
    if op.variadic:
        return [_bare(x) for x in inputs if hasattr(x, "shape")]
    data = inputs[: len(op.rules)]
    return [np.asarray(_bare(x), complex if ops.is_complex(x) else float) for x in data]


def _lines_up(value: Array, shape: Shape, op: Op) -> bool:
    """Whether each element of a result of that shape comes from one element of `value`."""
    lengths = zip(np.shape(value)[::-1], shape[::-1], strict=False)
    return op.elementwise and np.ndim(value) <= len(shape) and all(a in (1, b) for a, b in lengths)


def _first_made(result: Array, given: list[Array], op: Op) -> Shape | None:
    """The first index at which `result` is worse than what the op was given."""
    for is_bad in (np.isnan, lambda x: ~np.isfinite(x)):
        made = is_bad(result)
        for value in given if made.any() else ():
            aligned = _lines_up(value, np.shape(result), op)
            made = made & ~(is_bad(value) if aligned else is_bad(value).any())
        if made.any():
            return tuple(np.argwhere(made)[0].tolist())
    return None


def _describe(values: list[Array], index: Shape, shape: Shape, op: Op) -> str:
    def one(value: Array) -> str:
        if _lines_up(value, shape, op):
            return f"{np.broadcast_to(value, shape)[index]:g}"
        if value.size <= 1:
            return str(value)
        if ops.is_complex(value):
            return f"shape {value.shape} of size {abs(value).min():g} to {abs(value).max():g}"
        return f"shape {value.shape} from {value.min():g} to {value.max():g}"

    return "; ".join(map(one, values))


def _add_share(
    totals: dict[Node | None, Array], node: Node, position: int, share: Array
) -> tuple[Array, Shape | None]:
    """Add a share to an input's total. Gives the part that changed, and where that overflowed."""
    parent = node.parents[position]
    values, at = share.pieces[0] if type(share) is ops.Patches else (share, (...,))
    if node.op is ops.result or _bare(values).shape != values.shape:
        return _bare(values), None
    if parent not in totals:
        totals[parent] = np.zeros(share.shape, share.dtype)
    total, values, at = totals[parent], _bare(values), tuple(map(_bare, at))
    before = np.array(total[at])
    if ops.is_fancy(at):
        np.add.at(total, at, values)
    else:
        total[at] += values
    after = total[at]
    # An element picked twice gets two values, so a bad one excuses more than its own place.
    return after, _first_made(after, [before, values], node.op)


class _Detector(Interpreter):
    inspects = True
    rule_source: str | None = None  # while a rule runs: its op takes the blame for what it does

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        out = call_in_mode(np.errstate(all="ignore")(super().apply), op, args)
        if out._node is not None:
            out._node.source = self.rule_source or users_line()
        value = _bare(out)
        if self.rule_source is None and not np.isfinite(value).all():
            given = _data(op, args)
            if (index := _first_made(value, given, op)) is not None:
                raise AnomalyError(
                    f"{op.name} made {value[index]} at index {index} in the forward pass, from "
                    f"input {_describe(given, index, value.shape, op)}\n  at {users_line()}"
                )
        return out

    def around(self, pull: Pull) -> Pull:
        totals: dict[Node | None, Array] = {}
        pull = super().around(pull)

        def checked(node: Node, position: int, g: Array) -> Array:
            source = getattr(node, "source", "a line that ran outside detect_anomaly()")
            earlier, self.rule_source = self.rule_source, source
            try:
                share = pull(node, position, g)
            finally:
                self.rule_source = earlier
            totals.pop(node, None)
            values = _bare(share.pieces[0][0] if type(share) is ops.Patches else share)
            index, what = _first_made(values, [_bare(g)], node.op), "the gradient"
            if index is None:  # finite shares may still add up to an infinity
                values, index = _add_share(totals, node, position, share)
                what = "the sum of the gradients"
            if index is not None:
                inputs = _describe(_data(node.op, node.inputs), index, values.shape, node.op)
                raise AnomalyError(
                    f"{node.op.name} made {values[index]} at index {index} in the backward pass, "
                    f"in {what} of its input {position}, from input {inputs}\n  at {source}"
                )
            return share

        return checked


def detect_anomaly() -> Setting:
    """Raise `AnomalyError` at the first op that makes a NaN or an infinity, in either pass.

    Compiled functions run eagerly in this block, so that their ops are seen.
    """
    return Setting(MODE, _with_detector)


def _with_detector(mode: Mode) -> Mode:
    if is_replayed():
        raise RuntimeError(
            "put `with tn.detect_anomaly():` round the call of the compiled function"
        )
    detector = _Detector()
    detector.nest()
    return mode.changed({"interpreter": detector})
