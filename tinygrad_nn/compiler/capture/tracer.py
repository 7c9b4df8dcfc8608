"""The interpreter that records a call's ops, and notes which older tensors it reads and rebinds."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...autograd import ops
from ...autograd.graph import Node, next_number
from ...autograd.modes import Interpreter, changed_mode
from ...autograd.ops import Array, Op
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...transforms.trace import Step, Var, has_effect, may_raise
from ..errors import JitError, RevealedValueError, refusal
from ..origins import Origin, origin_of
from .guards import own_node

MOST_STEPS = 250_000
_INTERNED_BYTES = 2**15  # equal constants up to this size are one, so that repeats can be found
DRAWS = (ops.uniform, ops.normal)


class Cell(NamedTuple):
    """An older tensor, as the call found it."""

    tensor: Tensor
    value: Array
    node: Node | None
    var: Var


class GradCell(NamedTuple):
    """The gradient of an older leaf, as the call found it. `handle` is set if one was read."""

    node: Node
    grad: Array
    was_read: bool
    handle: Tensor | None


class Tracer(Interpreter):
    """Values are real, so the call runs as it would eagerly. Each is known by its identity."""

    tracing = True

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.cells: dict[int, Cell] = {}
        self.grads: dict[Node, GradCell] = {}
        self.has_failed = False  # an op has raised, which with other values it might not
        self._refusals: list[JitError] = []
        self._start = next_number()
        self._vars: dict[int, tuple[weakref.ref[Any], Var]] = {}
        self._known: dict[Any, Var] = {}
        self._first_draw = self._next_draw = ops.generator().bit_generator.state

    def var_of(self, value: Array) -> Var | None:
        """The trace's name for a value, if it has one."""
        reference, var = self._vars.get(id(value), (None, None))
        return var if reference is not None and reference() is value else None

    def _named(self, value: Array, var: Var) -> Array:
        """`value` as an object of its own, which stands for `var`."""
        view = np.asarray(value).view()
        self._vars[id(view)] = weakref.ref(view), var
        return view

    def _new_var(self, value: Array) -> Var:
        if value.dtype.kind == "f" and value.dtype.itemsize not in (4, 8):
            raise JitError(refusal(f"{value.dtype} values", "Convert them to float32 or float64"))
        return Var(value.shape, value.dtype)

    def unknown(self, value: Array) -> tuple[Array, Var]:
        """An input: a value that the next call may bring another of."""
        var = self._new_var(value)
        return self._named(value, var), var

    def created(self, value: Array) -> Array:
        value = np.asarray(value)
        var = self._new_var(value)
        var.constant = value
        if value.nbytes <= _INTERNED_BYTES:
            var = self._known.setdefault((value.dtype, value.shape, value.tobytes()), var)
        return self._named(value, var)

    def run(self, op: Op, inputs: Sequence[Any]) -> Array:
        if op.composite:
            parts = [wrap(x) if isinstance(x, np.ndarray) else x for x in inputs]
            with changed_mode(updating=False):  # on its own temporaries, `+=` is only a sum
                return as_tensor(op.forward(*parts))._value
        arguments = tuple(self.var_of(x) or x for x in inputs)
        variables = [x for x in arguments if isinstance(x, Var)]
        if op is ops.getitem and any(map(_is_changing_mask, arguments[1:])):
            what = "indexing by a computed mask, since the result's shape depends on the values"
            cure = "Use tn.where(mask, x, 0), or multiply by the mask"
            self._refuse(JitError(refusal(what, cure)))
        try:
            value = self._draw(op, inputs) if op in DRAWS else op.forward(*inputs)
        except Exception:
            self.has_failed |= may_raise(op, variables)
            raise
        if has_effect(op) and (op is not ops.require or variables[0].constant is None):
            return self._named(value, self._record(op, arguments, value))
        if self.var_of(value) is not None:  # the op handed back its input
            return value
        is_constant = all(var.constant is not None for var in variables)
        if is_constant or not np.size(value):
            if not is_constant and may_raise(op, variables):
                self._record(op, arguments, value)  # an index is checked, though it picks nothing
            return self.created(value)
        key = (op, *(x if isinstance(x, Var) else repr(x) for x in arguments))
        if key not in self._known:
            self._known[key] = self._record(op, arguments, value)
        return self._named(value, self._known[key])

    def _record(self, op: Op, arguments: tuple[Any, ...], value: Array) -> Var:
        if len(self.steps) == MOST_STEPS:
            cure = "Work on arrays instead of scalars, or compile one turn of the loop"
            raise JitError(refusal(f"more than {MOST_STEPS:,} ops", cure))
        self.steps.append(Step(op, arguments, self._new_var(value)))
        return self.steps[-1].out

    def _draw(self, op: Op, inputs: Sequence[Any]) -> Array:
        self.check_generator()
        value = op.forward(*inputs)
        self._next_draw = ops.generator().bit_generator.state
        return value

    def check_generator(self) -> None:
        """Refuse numbers that were drawn from the library's generator by anything but an op."""
        if ops.generator().bit_generator.state != self._next_draw:
            cure = "Draw with tn.rand or tn.randn, and build models outside the function"
            raise JitError(refusal("a direct use of the library's random generator", cure))

    def _refuse(self, error: JitError) -> NoReturn:
        self._refusals.append(error)
        raise error

    def check_refusals(self) -> None:
        """Raise again a refusal that the user's code caught, as it then left the eager path."""
        for error in self._refusals:
            catcher = error.__traceback__
            if catcher is not None and origin_of(catcher.tb_frame.f_globals) is Origin.USER:
                raise error

    def touch(self, tensor: Tensor) -> None:
        if self.var_of(tensor._value) is None:
            value = tensor._value
            tensor._value, var = self.unknown(value)
            self.cells[id(tensor)] = Cell(tensor, value, tensor._node, var)

    def touch_grad(self, node: Node, reading: bool) -> None:
        node = (
            node if reading else own_node(node)
        )  # a frozen leaf's reads as None, but can be cleared
        if node is not own_node(node) or node.number > self._start or node in self.grads:
            return
        if node.parents:
            what = "a gradient that flows into a graph from outside the function"
            raise JitError(
                refusal(what, "Compute that tensor inside the function, or .detach() it")
            )
        found, handle = node.grad, None
        if reading and found is not None:
            handle = node.grad = found if isinstance(found, Tensor) else wrap(found)
            self.touch(handle)
        self.grads[node] = GradCell(node, found, reading, handle)

    def reveal(self, tensor: Tensor, how: str) -> None:
        var = self.var_of(tensor._value)
        if var is None or var.constant is None:
            cure = (
                "The value changes from call to call: choose with tn.where, or return the tensor "
                "and use it outside the function"
            )
            self._refuse(RevealedValueError(refusal(how, cure)))

    def undo(self) -> None:
        """Put back every value and gradient, and the random generator."""
        for cell in self.cells.values():
            cell.tensor._value = cell.value
            if not cell.tensor.is_leaf:  # freezing is left to the guards, which saw the start
                cell.tensor._node = cell.node
        for node, grad, _, _ in self.grads.values():
            node.grad = grad
        ops.generator().bit_generator.state = self._first_draw


def _is_changing_mask(part: Any) -> bool:
    return isinstance(part, Var) and part.dtype == bool and part.constant is None
