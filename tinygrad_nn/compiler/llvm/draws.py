"""The code for a draw. It gives the very numbers that NumPy's `Generator.random` would."""

from __future__ import annotations

import numpy as np

from ..ir import Draw
from .builder import Value
from .kernel import Carried, Kernel, Lanes, Position


def emit_draw(code: Kernel, draw: Draw) -> None:
    target, scalar = draw.target, Lanes(0, 1)
    function, state = (
        code.emit(f"inttoptr {code.load(view, code.address(view, {}), scalar)} to ptr")
        for view in draw.operands
    )

    def element(position: Position, _: Carried) -> Carried:
        if target.dtype == np.float32:
            bits = Value(code, code.emit(f"call i32 {function}(ptr {state})"), np.dtype("u4"), 1)
            value = (bits >> 8).cast(target.dtype) * 2.0**-24
        else:
            value = Value(code, code.emit(f"call double {function}(ptr {state})"), target.dtype, 1)
        code.store(target, code.address(target, position), scalar, value)
        return ()

    code.over_axes(target.shape, [0], {}, element)
