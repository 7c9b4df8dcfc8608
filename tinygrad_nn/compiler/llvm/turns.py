"""The code that drives a loop: counting its turns, moving its rows, and watching its tapes."""

from __future__ import annotations

from ..ir import Grow, Turn
from ..views import View
from .builder import INT32, INT64, Value
from .kernel import Kernel, Lanes

JUMP = 2  # the status that sends a program to the other end of a loop
_SCALAR = Lanes(0, 1)


def _read(code: Kernel, view: View) -> Value:
    return code.load(view, code.address(view, {}), _SCALAR)


def _slot(code: Kernel, number: int) -> str:
    return code.emit(f"getelementptr i64, ptr %call_arrays, i64 {number + 1}")


def emit_turn(code: Kernel, turn: Turn) -> None:
    counter, limit, *others = turn.operands
    count = code.constant(0, INT64) if turn.is_first else _read(code, counter) + 1
    code.store(counter, code.address(counter, {}), _SCALAR, count)
    end = _read(code, limit)
    index, operands = end - 1 - count if turn.reverse else count, iter(others)
    for slot, step, has_start in turn.moves:
        source = next(operands)
        row = index + _read(code, next(operands)) if has_start else index
        address = code.address(source, {}, row * step)
        code.lines.append(f"  store ptr {address}, ptr {_slot(code, slot)}")
    goes_on = end if turn.is_open_ended else count < end
    code.status = (~goes_on if turn.is_first else goes_on).cast(INT32) * JUMP


def emit_grow(code: Kernel, grow: Grow) -> None:
    capacity = Value(code, code.emit(f"load i64, ptr {_slot(code, grow.capacity)}"), INT64, 1)
    code.status = (_read(code, grow.operands[0]) > capacity).cast(INT32)
