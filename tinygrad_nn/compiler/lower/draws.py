"""Random numbers, from the library's generator through NumPy's C interface to it."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ...autograd import ops
from ...transforms.trace import Step
from ..ir import Draw
from ..views import View, constant, temporary
from .context import INDEX, Lowering, Rule


def _uniform(context: Lowering, step: Step, *_: Any) -> View | None:
    source = ops.generator().bit_generator.ctypes
    function = source.next_uint32 if step.out.dtype == np.float32 else source.next_double
    addresses = ctypes.cast(function, ctypes.c_void_p).value, source.state_address
    out = temporary((step.out.size,), step.out.dtype)
    operands = tuple(constant(np.array(x, INDEX)).broadcast(out.shape) for x in addresses)
    context.statements.append(Draw(out, operands))
    return out.reshaped(step.out.shape)


RULES: dict[ops.Op, Rule] = {ops.uniform: _uniform}
