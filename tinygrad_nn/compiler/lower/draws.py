"""Random numbers, from the library's generator through NumPy's C interface to it."""

from __future__ import annotations

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from ...autograd import ops
from ...transforms.trace import Step
from ..ir import Draw
from ..views import View, constant, temporary
from .context import INDEX, Lowering, Rule


@functools.cache
def _filler(name: str) -> int | None:
    """The address of one of the functions that NumPy exports for extending its generators."""
    library = ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__)
    return ctypes.cast(library[name], ctypes.c_void_p).value if hasattr(library, name) else None


def _draw(context: Lowering, step: Step, *_: Any) -> View | None:
    function = _filler(f"random_standard_{step.op.name}_fill" + "_f" * (step.out.dtype == "f4"))
    if function is None:
        return None
    addresses = function, ops.generator().bit_generator.ctypes.bit_generator.value
    out = temporary((step.out.size,), step.out.dtype)
    operands = tuple(constant(np.array(x, INDEX)).broadcast(out.shape) for x in addresses)
    context.statements.append(Draw(out, operands))
    return out.reshaped(step.out.shape)


RULES: dict[ops.Op, Rule] = {ops.uniform: _draw, ops.normal: _draw}
