"""The code for a draw: a call of the C function that NumPy's own generator uses."""

from __future__ import annotations

from ..ir import Draw
from .kernel import Kernel, Lanes


def emit_draw(code: Kernel, draw: Draw) -> None:
    function, generator = (
        code.emit(f"inttoptr {code.load(view, code.address(view, {}), Lanes(0, 1))} to ptr")
        for view in draw.operands
    )
    arguments = f"ptr {generator}, i64 {draw.target.size}, ptr {code.address(draw.target, {})}"
    code.lines.append(f"  call void {function}({arguments})")
