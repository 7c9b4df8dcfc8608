"""The two kinds of function that can be checked: on tensors, and on arrays with a gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import maths
from ..autograd import backward, ops, passes, trees
from ..autograd.graph import Node, depending_on, history
from ..autograd.ops import flat_results
from ..autograd.tensor import Tensor, as_tensor, wrap
from .arguments import Arguments
from .comparison import index_of, norm
from .differences import EPS, Floats
from .pairs import as_pairs, from_pairs
from .sandbox import sandboxed


class Run(NamedTuple):
    """One evaluation of a function on tensors."""

    output: Floats
    shapes: list[tuple[int, ...]]
    leaves: list[Node]
    root: Node | None

    def nodes(self) -> list[Node]:
        """The nodes that lie between the inputs and the output, newest first."""
        if self.root is None or not self.root.requires_grad:
            return []
        return depending_on(self.leaves, history([self.root], self.leaves[0].number))


def _outputs(result: Any) -> list[Any]:
    parts = trees.leaves(result)
    if any(part is None for part in parts):
        raise TypeError("the function returned None; gradcheck needs it to return its value")
    return parts


def _pair(result: Any) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("with gradient=True, the function must return (value, gradient)")
    return result


class Function:
    """What both kinds share: named inputs at a point, and outputs laid end to end."""

    eps = EPS
    output: Floats
    shapes: list[tuple[int, ...]]

    def __init__(self, variables: dict[str, Tensor]) -> None:
        self.variables = variables
        self.point = [np.array(as_pairs(x._value), float, order="C") for x in variables.values()]

    def evaluate(self, point: Sequence[Floats]) -> Floats:
        """The flat output at a point."""
        raise NotImplementedError

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        """The claimed gradients of seed · output, and the size of what was rounded on the way."""
        raise NotImplementedError

    def values_at(self, point: Sequence[Floats]) -> list[Floats]:
        """The value of each variable at a point."""
        return [*map(from_pairs, point, self.variables.values())]

    def at(self, which: int, value: Floats) -> Floats:
        """The flat output with one input changed."""
        output = self.evaluate([*self.point[:which], value, *self.point[which + 1 :]])
        return output if output.shape == self.output.shape else np.full(self.output.shape, np.nan)

    def locate(self, row: int) -> tuple[int, ...]:
        """The index of an element of the flat output. Of several outputs, the first says which."""
        part = 0
        while row >= math.prod(self.shapes[part]):
            row -= math.prod(self.shapes[part])
            part += 1
        index = index_of(row, self.shapes[part])
        return (part, *index) if len(self.shapes) > 1 else index


class TensorFunction(Function):
    """A function whose gradient comes from the engine. `call` reads the `variables`."""

    def __init__(self, call: Callable[[], Any], variables: dict[str, Tensor]) -> None:
        super().__init__(variables)
        self.call = call
        self.first = self.run(self.point, with_sources=True)
        self.output, self.shapes = self.first.output.ravel(), self.first.shapes
        self.nodes = self.first.nodes()

    def run(self, point: Sequence[Floats], with_sources: bool = False) -> Run:
        """Evaluate the function, and keep its graph."""
        with sandboxed(with_sources) as sandbox:
            leaves = list(map(sandbox.lend, self.variables.values(), self.values_at(point)))
            return self._record(leaves)

    def _record(self, leaves: list[Node]) -> Run:
        parts = [as_pairs(as_tensor(part)) for part in _outputs(self.call())]
        whole = parts[0] if len(parts) == 1 else maths.concatenate([p.ravel() for p in parts])
        output = np.asarray(whole._value, np.float64)
        return Run(output, [part.shape for part in parts], leaves, whole._node)

    def evaluate(self, point: Sequence[Floats]) -> Floats:
        return self.run(point).output.ravel()

    def gradients(self, seed: Floats) -> dict[Node, Floats]:
        """The gradient of seed · output at every node."""
        if not self.nodes:
            return {}
        return backward.gradients(self.nodes, seed.reshape(self.first.output.shape)[()])

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        grads = self.gradients(seed)
        # Rounding a node's value v moves the output by about eps * v * (its gradient).
        rounded = [
            abs(np.ravel(flat_results(g) * flat_results(node.value)))
            for node, g in grads.items()
            if node.parents
        ]
        gradients = [
            as_pairs(ops.conjugated(grads[leaf])) if leaf in grads else np.zeros(x.shape)
            for leaf, x in zip(self.first.leaves, self.point, strict=True)
        ]
        return gradients, norm(np.concatenate([[], *rounded]))

    def derivative(self, rng: np.random.Generator) -> TensorFunction:
        """The function that gives this one's gradients, for a check of the next order.

        The weight of each output is an input too, since a rule must be differentiable in g.
        """
        shape = self.first.output.shape
        weights = Tensor(rng.uniform(0.5, 1.5, shape) if self.output.size > 1 else np.ones(shape))

        def gradients() -> list[Any]:
            inputs = [wrap(x._value, x._node) for x in self.variables.values()]
            run = self._record([x._node for x in inputs if x._node is not None])
            nodes = run.nodes()
            grads = passes.gradients_as_tensors(nodes, weights) if nodes else {}
            return [
                ops.conjugated(grads[leaf]) if leaf in grads else np.zeros(x.shape, x.dtype)
                for leaf, x in zip(run.leaves, inputs, strict=True)
            ]

        name = "output weights"
        while name in self.variables:
            name += "'"
        return TensorFunction(gradients, {**self.variables, name: weights})


class ArrayFunction(Function):
    """A NumPy function with a hand-written gradient, or, if that is True, one that returns both."""

    def __init__(self, function: Callable[..., Any], arguments: Arguments, gradient: Any) -> None:
        super().__init__(arguments.variables)
        self.arguments = arguments
        self.function = (lambda *args: _pair(function(*args))[0]) if gradient is True else function
        result = self._call(self.function, self.point)
        if ops.is_complex(result):
            raise TypeError("with gradient=, the function must be real; check each of its parts")
        if result.dtype.kind == "f":
            self.eps = max(EPS, float(np.finfo(result.dtype).eps))
        self.output, self.shapes = result.astype(np.float64).ravel(), [result.shape]
        claim = function if gradient is True else gradient
        with np.errstate(all="ignore"):
            claimed = claim(*self._arrays(self.point))
        self.claims = self._matched(claimed[1] if gradient is True else claimed)

    def _arrays(self, point: Sequence[Floats]) -> Any:
        """The arguments, with copies that the function is free to overwrite."""
        values = dict(zip(map(id, self.variables.values()), self.values_at(point), strict=True))
        return trees.map_leaves(
            lambda leaf: values[id(leaf)].copy()[()] if id(leaf) in values else leaf,
            self.arguments.values,
        )

    @np.errstate(all="ignore")
    def _call(self, function: Callable[..., Any], point: Sequence[Floats]) -> Floats:
        result = function(*self._arrays(point))
        if isinstance(result, tuple):
            raise TypeError(
                "with gradient=, the function must return one array; if it returns "
                "(value, gradient), pass gradient=True"
            )
        _outputs(result)
        return as_tensor(result).numpy()

    def evaluate(self, point: Sequence[Floats]) -> Floats:
        return self._call(self.function, point).astype(np.float64).ravel()

    def _matched(self, claimed: Any) -> list[Floats]:
        """The gradient of each variable, from a result laid out as the arguments are."""
        varying = {id(x): name for name, x in self.variables.items()}
        found: dict[str, Any] = {}

        def holds_variables(tree: Any) -> bool:
            return any(id(leaf) in varying for leaf in trees.leaves(tree))

        def match(like: Any, given: Any) -> None:
            if id(like) in varying and given is not None:
                found[varying[id(like)]] = given
            elif isinstance(like, list | tuple) and isinstance(given, list | tuple | np.ndarray):
                wanted = like if len(given) == len(like) else [*filter(holds_variables, like)]
                for pair in zip(wanted, given, strict=True) if len(given) == len(wanted) else ():
                    match(*pair)
            elif trees.is_branch(like) and trees.is_branch(given):  # dicts and dataclasses
                ours, theirs = trees.items(like), trees.items(given)
                for key in ours.keys() & theirs.keys():
                    match(ours[key], theirs[key])

        holders = [*filter(holds_variables, self.arguments.values)]
        alone = len(holders) == 1 and not (
            isinstance(claimed, tuple) and isinstance(holders[0], Tensor)
        )
        match(holders[0] if alone else self.arguments.values, claimed)
        if len(found) < len(varying):
            raise ValueError(
                f"the gradient function must return one gradient for each of {[*self.variables]}, "
                "laid out as the inputs are. To hold an input fixed, close over it with a lambda"
            )
        return [self._fitted(name, found[name]) for name in self.variables]

    def _fitted(self, name: str, claim: Any) -> Floats:
        """A Jacobian with a row per output, or the flat diagonal of an elementwise function's."""
        like = self.variables[name]
        array: Floats = as_pairs(
            as_tensor(claim, complex if ops.is_complex(like) else float).numpy()
        )
        shape = as_pairs(like._value).shape
        if array.shape == self.shapes[0] + shape or (self.output.size, array.shape) == (1, shape):
            return array.reshape(self.output.size, math.prod(shape))
        if array.shape == shape == self.shapes[0]:
            return array.ravel()
        raise ValueError(
            f"the gradient for {name} has shape {array.shape}, but an input of shape {shape} and "
            f"an output of shape {self.shapes[0]} need {self.shapes[0] + shape}"
        )

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        gradients = [
            (seed * claim if claim.ndim == 1 else seed @ claim).reshape(x.shape)
            for claim, x in zip(self.claims, self.point, strict=True)
        ]
        return gradients, 0.0
