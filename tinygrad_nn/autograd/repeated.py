"""Second derivatives at repeated eigenvalues or singular values, for a loss of the values alone.

The gradient is V diag(g) Vᵀ. Its derivative has the terms (gᵢ - gⱼ) / (wᵢ - wⱼ), which are 0 / 0 at
a tie. No rule is told their limit, but the graph of g holds it: it is how fast g parts as the equal
values do. So the gradient is written here in a form that has the same value, and that derivative.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops
from .graph import Node, Pull, history
from .modes import call_in_mode, current_mode, interpreters
from .op import Array
from .several import results_of
from .tensor import Tensor, wrap
from .writes.views import array_in

Pass = Callable[[list[Node], Tensor], dict[Node, Array]]


def with_limits(pull: Pull, gradients: Pass) -> Pull:
    """`pull` for a pass on tensors. Where this does not apply, the next derivative is refused."""

    def pull_with_limits(node: Node, position: int, g: Array) -> Array:
        share = pull(node, position, g)
        is_wanted = node.op in (ops.eigh, ops.svd) and current_mode().recording
        if not is_wanted or not _is_of_values_alone(g) or not share.size:
            return share
        if any(getattr(each, "is_guessing", False) for each in interpreters()):
            return share  # a compiled loop leaves ties to Python
        return _smooth_share(node, g[0], share, gradients)

    return pull_with_limits


def _is_of_values_alone(g: ops.Results) -> bool:
    return isinstance(g[0], Tensor) and not any(isinstance(x, Tensor) for x in g[1 : len(g) // 2])


def _smooth_share(node: Node, g: Any, plain: Array, gradients: Pass) -> Array:
    results = results_of(wrap(node.value, node))  # without their marks, as the ties are dealt with
    w, *vectors = results[: len(results) // 2]
    row, eye = w.detach()[..., None, :], np.eye(w.shape[-1], dtype=w.dtype)
    is_tied = ops.is_zero_beside(row - row.mT, row)
    has_twin = is_tied.sum(-1) > 1
    if not array_in(has_twin).any():
        return plain
    if node.op is ops.svd and not _holds(~ops.is_zero_beside(row, row)):
        return plain

    def mean(x: Array) -> Array:
        """Over each group of equal values."""
        return (is_tied * x[..., None, :]).sum(-1) / is_tied.sum(-1).astype(w.dtype)

    try:
        rates = call_in_mode(_rates, node, g, mean, gradients, recording=False)
    except (np.linalg.LinAlgError, TypeError):  # g itself has no derivative
        rates = None
    if rates is None:  # a use of the values beside their vectors has the next derivative refused
        return plain + 0 * ops.where(has_twin, ops.factors(results)[0], 0).sum()
    a: Any = wrap(node.inputs[0], node.parents[0])
    change = a - a.detach()  # 0, with a slope of 1
    change = ops.hermitian_from_lower(change) if node.op is ops.eigh else change
    left, right = ops.conjugated(vectors[0]), ops.conjugated(vectors[-1])
    blocks = ops.adjoint(left) @ ops.conjugated(change) @ right
    blocks = is_tied * (blocks + ops.adjoint(blocks)) / 2
    parting = blocks - eye * mean(np.diagonal(blocks, 0, -2, -1))[..., None]
    share = left @ (eye * mean(g)[..., None] + rates[..., None] * parting) @ ops.adjoint(right)
    return ops.to_lower_triangle(share) if node.op is ops.eigh else share


def _rates(node: Node, g: Any, mean: Callable[[Array], Array], gradients: Pass) -> Array:
    """How fast g parts as equal values do. None unless the loss treats those alike."""
    steps = np.cos(np.arange(g.shape[-1], dtype=g.dtype)) + np.arange(g.shape[-1], dtype=g.dtype)
    parting = steps - mean(steps)  # it leaves the mean of each group where it is
    if not g.requires_grad:
        return parting * 0
    # A Hessian is symmetric, so this pass gives the change of g. It stops at the factorisation.
    behind = {g._node}
    nodes = []
    for each in history([g._node]):
        if each in behind and each is not node:
            behind.update(each.parents)
            nodes.append(each)
    grads = gradients(nodes, parting)
    own = [each for each in nodes if node in each.parents]
    change = sum((grads[each] for each in own if each.inputs[1] == 0), parting * 0)
    spread = mean(parting * parting)
    rates = mean(change * parting) / (spread + (spread == 0))
    # Nothing else may tell equal values apart, be it their own weights or another input.
    others = [grads[x] for x in nodes if x not in own and grads.keys().isdisjoint(x.parents)]
    noise = float(np.finfo(g.dtype).eps) ** 0.5 * (abs(change).max() + abs(g).max())
    is_alike = all(_holds(abs(x) <= noise) for x in [change - rates * parting, *others])
    return rates if is_alike else None


def _holds(condition: Array) -> bool:
    """Whether a condition is true throughout. If so, compiled code checks it again on each call."""
    if not array_in(condition).all():
        return False
    ops.require(condition, condition, np.linalg.LinAlgError, "{}")
    return True
