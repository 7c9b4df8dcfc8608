"""Functions from functions to functions: derivatives, batching, loops and traces. They nest."""

from .batching import vmap
from .control.loops import cond, scan, while_loop
from .control.recomputing import recompute
from .forward import jvp
from .jacobians import hessian, jacobian
from .reverse import grad, value_and_grad, vjp

__all__ = [
    "cond", "grad", "hessian", "jacobian", "jvp", "recompute", "scan", "value_and_grad", "vjp",
    "vmap", "while_loop",
]  # fmt: skip
