"""Functions from functions to functions: derivatives, batching, and traces."""

from .derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp

__all__ = ["grad", "hessian", "jacobian", "jvp", "value_and_grad", "vjp"]
