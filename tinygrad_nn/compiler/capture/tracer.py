"""The tracer for a compiled call. It simplifies as it goes, and refuses what it cannot repeat."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...autograd import ops, trees
from ...autograd.fast.registry import IS_ON
from ...autograd.fast.tools import SMALL
from ...autograd.graph import Node, next_number
from ...autograd.op import Array, Op
from ...autograd.safety.advice import advice
from ...autograd.tensor import Tensor, as_tensor, wrap
from ...autograd.writes import views
from ...autograd.writes.leaves import gradient_handle
from ...transforms import tracing
from ...transforms.control import staging  # noqa: F401 (or a trace would have to import it)
from ...transforms.trace import (
    AFRESH,
    BEGIN,
    CARRIED,
    END,
    FINAL,
    ROW,
    STACKED,
    SUMMED,
    Structural,
    Var,
    has_effect,
    may_raise,
)  # fmt: skip
from ..errors import OUTSIDE, JitError, RevealedValueError, refusal
from ..origins import Origin, origin_of
from .datasets import note_density
from .guards import own_node
from .guesses import harmless
from .nesting import Nesting
from .products import QuietProducts

MOST_STEPS = 250_000
_INTERNED_BYTES = 2**15  # equal constants up to this size are one, so that repeats can be found
_SIZES = {"f": (4, 8), "c": (8, 16)}  # the bytes of the numbers that have native code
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


class Tracer(tracing.Tracer):
    """Folds constants, drops repeated ops, and notes the older gradients that the call uses.

    If `is_eager`, it writes down nothing, and serves only to undo the call.
    """

    def __init__(self, is_eager: bool = False) -> None:
        super().__init__()
        self.replayed, self._is_eager = not is_eager, is_eager
        self.is_guessing = False  # from a loop or a recomputation on, no check is made
        self.nesting = Nesting(self.steps)
        self.cells: dict[int, Cell] = {}
        self.grads: dict[Node, GradCell] = {}
        self.has_failed = False  # an op has raised, which with other values it might not
        self.has_users_ops, self.takes_users_ops = False, True
        self.written: set[int] = set()  # the ids of the older tensors that it wrote to
        self._refusals: list[JitError] = []
        self.start = next_number()
        self._constants: dict[Any, Var] = {}
        self._next_draw = ops.generator_state()
        self._products = QuietProducts()

    def trace(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function, and record it in ops that are not composite."""
        return self.call(self._trace, function, args)

    def _trace(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        IS_ON.set(False)  # compiling a kernel for one call would not pay
        result = function(*args)
        for leaf in trees.leaves(result):  # a view may have to catch up with a write
            if isinstance(leaf, views.View) and self.var_of(leaf._source.root._value):
                views.now(leaf)
        return result

    def new_var(self, value: Array) -> Var:
        dtype = value.dtype
        if dtype is not None and dtype.kind in _SIZES and dtype.itemsize not in _SIZES[dtype.kind]:
            usual = "float32 or float64" if dtype.kind == "f" else "complex64 or complex128"
            raise JitError(refusal(f"{dtype} values", f"Convert them to {usual}"))
        return super().new_var(value)

    def created(self, value: Array) -> Array:
        return self.named(value, self._constant(value))

    def _constant(self, value: Array) -> Var:
        value = np.asarray(value)
        var = self.new_var(value)
        var.constant = value
        if value.nbytes <= _INTERNED_BYTES and not self._is_eager:
            var = self._constants.setdefault((value.dtype, value.shape, value.tobytes()), var)
        return var

    def apply(self, op: Op, args: list[Any]) -> Tensor:
        """A composite op's value comes from its parts, but it keeps its own rules.

        Theirs would not do: softplus has the slope 0.5 at 0, where `relu` and `abs` have 0.
        """
        # The parts of a large `topk` would have NumPy sort whole rows, which its quick form avoids.
        if not op.composite or (op is ops.arg_top and args[0].size > SMALL):
            return super().apply(op, args)
        parts = [wrap(x._value) if isinstance(x, Tensor) else x for x in args]
        return self.with_value(op, args, as_tensor(op.definition(*parts))._value)

    def compute(self, op: Op, args: list[Any]) -> Tensor:
        if not (self.takes_users_ops or op.is_built_in):
            self._refuse(
                JitError(refusal(f"{op.name}, which tracing would run once more", OUTSIDE))
            )
        variables: list[Any] = [self.var_of(x._value) for x in args if isinstance(x, Tensor)]
        if op is ops.getitem and any(map(_is_changing_mask, variables[1:])):
            what = "indexing by a computed mask, since the result's shape depends on the values"
            self._refuse(
                JitError(refusal(what, "Use tn.where(mask, x, 0), or multiply by the mask"))
            )
        if op is ops.getitem and len(variables) == 2:
            note_density(args[0], *variables)
        if op in DRAWS:
            self.check_generator()
        if op is ops.matmul and self.replayed and self.outer is None and not self.has_users_ops:
            value = self._products(*(x._value if isinstance(x, Tensor) else x for x in args))
            if value is not None:
                return self.with_value(op, args, value)
        try:
            out = (
                self._guess(op, args, variables) if self.is_guessing else super().compute(op, args)
            )
        except Exception:
            self.has_failed |= may_raise(op, variables)
            raise
        if op in DRAWS:
            self._next_draw = ops.generator_state()
        return out

    @np.errstate(all="ignore")
    def _guess(self, op: Op, args: list[Any], variables: list[Var]) -> Tensor:
        try:
            return super().compute(op, args)
        except Exception:
            if not may_raise(op, variables):
                raise
        values = [x._value if isinstance(x, Tensor) else x for x in args]
        for k, x in enumerate(args):
            var = self.var_of(x._value) if isinstance(x, Tensor) else None
            if var is not None and (var.constant is None or op is ops.require):
                values[k] = harmless(op, k, values[k])
        return self.with_value(op, args, op.forward(*values))

    def step(self, op: Op, arguments: tuple[Any, ...], value: Array) -> Var:
        nesting = self.nesting
        if self._is_eager:
            return self.new_var(value)
        if op is ops.result:
            return arguments[0].parts[arguments[1]]  # type: ignore[no-any-return]
        if type(op) is Structural:
            return self._structure(op, arguments, value)
        if self.is_guessing:
            arguments = tuple(nesting.visible(x) if type(x) is Var else x for x in arguments)
        variables = [x for x in arguments if type(x) is Var]
        if _changes_nothing(op, arguments, value):
            return variables[0]
        is_constant = all(var.constant is not None for var in variables)
        if op is ops.require and variables[0].constant is not None and variables[0].constant.all():
            return self._constant(value)
        if nesting.count >= MOST_STEPS:
            cure = "Write a long loop with tn.scan, and work on arrays instead of scalars"
            raise JitError(refusal(f"more than {MOST_STEPS:,} ops", cure))
        place = nesting.place_for(op, variables)
        if has_effect(op):
            self.has_users_ops |= not op.is_built_in
            return nesting.add(op, arguments, self.new_var(value), place)
        if type(value) is not ops.Results and (is_constant or not value.size):
            if not is_constant and may_raise(
                op, variables
            ):  # an index that picks nothing is checked
                nesting.add(op, arguments, self.new_var(value), place)
            return self._constant(value)
        out = self.new_var(value)
        ahead = place and nesting.ahead(op, arguments, out, place)
        return ahead or nesting.once(op, arguments, out, place)

    def _structure(self, op: Op, arguments: tuple[Any, ...], value: Array) -> Var:
        nesting = self.nesting
        if op is CARRIED or op is ROW:
            source, loop, axis = arguments
            arguments = nesting.visible(source), loop, axis if op is ROW else None
            write = nesting.once if op is ROW else nesting.add
            return write(op, arguments, self.new_var(value), loop)
        self.is_guessing |= op is BEGIN or op is AFRESH
        actions: dict[Op, Callable[..., Any]] = {
            BEGIN: nesting.begin, END: nesting.end, AFRESH: nesting.forget,
            FINAL: nesting.final, STACKED: nesting.stacked, SUMMED: nesting.summed,
        }  # fmt: skip
        return actions[op](*arguments) or self._constant(value)

    def check_generator(self) -> None:
        """Refuse numbers that were drawn from the library's generator by anything but an op."""
        if self.before.has_drawn() and ops.generator_state() != self._next_draw:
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

    def let_go(self) -> None:
        self.check_refusals()
        self._refusals.clear()  # the engine has caught them, and their frames hold tensors

    def touch(self, tensor: Tensor) -> None:
        count = len(self.inputs)
        self._accept_foreign_write(id(views.owner(tensor)))
        super().touch(tensor)
        if len(self.inputs) > count:
            key, var = next(reversed(self.inputs.items()))
            self.cells[key] = Cell(*self.before.tensors[key], var)

    def _accept_foreign_write(self, key: int) -> None:
        """Another thread may give an input a new value, which is then not the call's to undo."""
        cell = self.cells.get(key)
        if cell and key not in self.written and self.var_of(value := cell.tensor._value) is None:
            self.before.tensors[key] = self.before.tensors[key]._replace(value=value)
            cell.tensor._value = self.named(value, cell.var)

    def overwriting(self, tensor: Tensor) -> None:
        if reason := getattr(tensor, "_why_not_compiled", None):
            cure = "Write `x = x + y` for `x += y`, or change a .copy()"
            self._refuse(JitError(refusal(reason, cure)))
        if id(tensor) in self.cells:
            self.written.add(id(tensor))

    def touch_grad(self, node: Node, reading: bool) -> None:
        if not reading:  # a frozen leaf's gradient reads as None, but can be cleared
            node = own_node(node)
        if node is not own_node(node) or node.number > self.start or node in self.grads:
            return
        if node.parents:
            what = "a gradient that flows into a graph from outside the function"
            raise JitError(
                refusal(what, "Compute that tensor inside the function, or .detach() it")
            )
        self.before.keep_grad(node)
        found, handle = node.grad, gradient_handle(node) if reading else None
        if handle is not None:
            self.touch(handle)
        self.grads[node] = GradCell(node, found, reading, handle)

    def reveal(self, tensor: Tensor, how: str) -> None:
        var = self.var_of(tensor._value)
        if (var is None or var.constant is None) and not self._is_eager:
            cure = advice(how) or (
                "The value changes from call to call: choose with tn.where or tn.cond, loop with "
                "tn.while_loop, or return the tensor and use it outside the function"
            )
            self._refuse(RevealedValueError(refusal(how, cure)))

    def undo(self) -> None:
        """Put back every value and gradient, and the random generator."""
        for key in self.cells:
            self._accept_foreign_write(key)
        self.before.restore()
        if self.is_guessing:
            self.nesting.drop_graphs()


def _changes_nothing(op: Op, arguments: tuple[Any, ...], value: Array) -> bool:
    """Whether an op only gives its first input another place in the graph."""
    if op is ops.add:
        return arguments[1] is ops.NO_BIAS and arguments[0].dtype == value.dtype
    return op in (ops.identity, ops.detach) or (
        op is ops.astype and arguments[0].dtype == arguments[1]
    )


def _is_changing_mask(part: Var) -> bool:
    return part.dtype == bool and part.constant is None
