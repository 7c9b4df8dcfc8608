"""Choosing the order in which each array's axes are stored.

Arrays that meet element by element should share an order, or one of them has to be transposed.
So they are gathered into families, and the first member whose order is known settles it.
"""

from __future__ import annotations

from ...autograd import ops
from ...autograd.ops import Shape
from ...transforms.trace import Trace, Var, all_steps
from ..views import View


class Orders:
    def __init__(self, trace: Trace) -> None:
        self._parents: dict[Var, Var] = {}
        self._orders: dict[Var, Shape] = {}
        steps = list(all_steps(trace.steps))
        for step in steps:
            for var in step.inputs if step.op.elementwise else ():
                if var.shape == step.out.shape and var.constant is None:
                    self._parents[self._family(var)] = self._family(step.out)
        for call_array in trace.call_arrays:
            for var in filter(None, call_array[:2]):
                self._orders[self._family(var)] = tuple(range(len(var.shape)))
        for step in reversed(steps):
            if step.op is ops.transpose and (order := self.of(step.out)):
                var, axes = step.arguments
                self._orders.setdefault(self._family(var), tuple(axes[axis] for axis in order))

    def _family(self, var: Var) -> Var:
        while (parent := self._parents.get(var, var)) is not var:
            self._parents[var] = self._parents.get(parent, parent)
            var = parent
        return var

    def of(self, var: Var) -> Shape | None:
        """The order that suits `var`, from the slowest axis to the fastest, if any does yet."""
        return self._orders.get(self._family(var))

    def settle(self, var: Var, view: View) -> None:
        """Note how `var` came to be stored."""
        if view.unbroadcast().shape == view.shape:
            self._orders.setdefault(self._family(var), view.storage_order())
