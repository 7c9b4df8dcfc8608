"""Functions from functions to functions: derivatives, batching and traces. They nest."""

from .batching import vmap
from .forward import jvp
from .jacobians import hessian, jacobian
from .reverse import grad, value_and_grad, vjp

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp", "vmap"]
