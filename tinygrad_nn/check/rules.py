"""Checking a graph's ops one at a time, each at the values that it saw.

If every op's rules are right and no gradient is lost between ops, the chain rule makes the whole
gradient right, however little of it survives rounding in the whole function.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import Any

import numpy as np

from ..autograd.graph import Node
from ..autograd.ops import Results, conjugated, flat_results, is_complex, noted, result, whole
from ..autograd.safety.unselected import share_of_used
from .comparison import OUTSIDE_THE_DOMAIN, Comparison, index_of, norm, random_direction
from .differences import EPS, Floats
from .functions import Run, TensorFunction
from .pairs import as_pairs, from_pairs
from .report import Entry, Fault

_SAMPLE = 12  # uses of each rule that are checked when nothing calls for more
_SMALL = 256  # up to this size, a doubtful op is checked element by element


def _is_inexact(value: Any) -> bool:
    return isinstance(value, float) or (
        isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "fc"
    )


def _like(value: Any, g: Floats) -> Any:
    """Undo `flat_results` for a gradient."""
    if type(value) is not Results:
        return g
    parts = np.split(g, np.cumsum([part.size for part in value])[:-1])
    return Results(
        (part if is_complex(like) else part.real).reshape(like.shape)[()]
        for part, like in zip(parts, value, strict=True)
    )


def source_of(node: Node) -> str:
    """The user's line that made a node."""
    return getattr(node, "source", "an unknown line")


class _Rule:
    """One op as a function of one of its inputs. Only the `used` outputs count."""

    def __init__(self, node: Node, position: int, used: Floats) -> None:
        self.node, self.position = node, position
        self.used = np.asarray(used & np.isfinite(flat_results(node.value)))
        self.point = [np.array(as_pairs(node.inputs[position]), np.float64, order="C")]
        self.is_complex = is_complex(flat_results(node.value))
        self.output = self._flat(node.value)
        self.eps = max(EPS, float(np.finfo(np.result_type(flat_results(node.value), 1.0)).eps))

    def _flat(self, value: Any) -> Floats:
        array = np.asarray(flat_results(value))
        if is_complex(array) and not self.is_complex:
            raise ValueError("a step has made real eigenvalues, or a real root, complex")
        return np.ravel(as_pairs(array.astype(complex if self.is_complex else float)[self.used]))

    def at(self, which: int, value: Floats) -> Floats:
        inputs = list(self.node.inputs)
        inputs[self.position] = from_pairs(value, inputs[self.position])[()]
        return self._flat(self.node.op.forward(*inputs))

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        g = np.zeros(self.used.shape, complex if self.is_complex else float)
        g[self.used] = seed[::2] - 1j * seed[1::2] if self.is_complex else seed
        if self.node.op.elementwise and not self.used.all():
            share = share_of_used(self.node, self.position, g[()], self.used)
        else:
            share = whole(self.node.pull(self.position, _like(self.node.value, g[()])))
        return [as_pairs(conjugated(share))], 0.0

    def locate(self, row: int) -> tuple[int, ...]:
        return index_of(
            int(np.flatnonzero(self.used)[row // (1 + self.is_complex)]), self.used.shape
        )

    def is_linear(self, rng: np.random.Generator) -> bool:
        """Whether the rule is proportional to g. One that forgets g is right for g = 1."""
        seed = rng.uniform(0.5, 1.5, self.output.size)
        (once,), (scaled,) = self.pull(seed)[0], self.pull(-4 * seed)[0]
        return norm(scaled + 4 * once) <= 1e-4 * norm(once)

    def check(self, rng: np.random.Generator) -> Entry | None:
        """The worst derivative, or None if the rule gives nothing finite to compare."""
        quick = Comparison(self, rng, mixtures=1, unit=1.0)
        if not (self.output.size and quick.is_finite()):
            return None
        worst = quick.check(0, "", directions=1).worst
        if worst.status != "right" and max(self.point[0].size, self.output.size) <= _SMALL:
            return Comparison(self, rng, unit=1.0).check(0, "").worst
        return worst

    def at_moderate_inputs(self, rng: np.random.Generator) -> _Rule | None:
        """The same rule away from saturation, kinks and huge terms, if the op allows that."""
        op, inputs = self.node.op, list(self.node.inputs)
        for k, value in enumerate(inputs if op.variadic else inputs[: len(op.rules)]):
            if type(value) in (int, float):  # perhaps an exponent, which must stay whole
                inputs[k] = value if op.variadic or 1e-3 < abs(value) < 1e3 else type(value)(2)
            elif _is_inexact(value):
                parts = as_pairs(value)
                inputs[k] = from_pairs(
                    np.copysign(rng.uniform(0.3, 0.9, parts.shape), parts), value
                )
        try:
            node = Node(op, tuple(inputs), self.node.parents, op.forward(*inputs))
        except OUTSIDE_THE_DOMAIN:
            return None
        return _Rule(node, self.position, np.ones(flat_results(node.value).shape, bool))


class RuleCheck:
    """The rules in a function's graph: a sample of the uses of each, or `every` use.

    Within an op too, large derivatives drown small ones. So if the function has `unconfirmed`
    derivatives, the sampled rules are also tried on inputs that make none of them small.
    """

    @np.errstate(all="ignore")
    def __init__(
        self, function: TensorFunction, rng: np.random.Generator, unconfirmed: bool, every: bool
    ) -> None:
        self.rng = rng
        self.faults: list[Fault] = []
        self.unseen: list[Node] = []  # rounding hides their rules even on their own
        self.imprecise: list[Node] = []  # right, but their rules lose digits at these values
        self.kinked: list[Node] = []
        self.complete = True
        grads = function.gradients(rng.uniform(0.5, 1.5, function.output.size))
        uses: Counter[Any] = Counter()
        faulty = set()
        for node in function.nodes:
            for position, parent in enumerate(node.parents):
                kind = (node.op, 0 if node.op.variadic else position)
                is_checkable = parent in grads and node.op is not result and kind not in faulty
                is_checkable &= kind != (noted, 2)  # it reports a use, and is no derivative
                if not (is_checkable and np.size(node.inputs[position])):
                    continue
                if uses[kind] >= _SAMPLE and not every:
                    self.complete = False
                elif (used := flat_results(grads[node]) != 0).any():
                    uses[kind] += 1
                    twice = unconfirmed and uses[kind] <= _SAMPLE
                    if evidence := self._accuse(_Rule(node, position, used), twice):
                        faulty.add(kind)
                        self.faults.append(Fault(node.op.name, position, source_of(node), evidence))

    def _accuse(self, rule: _Rule, twice: bool) -> str | None:
        """What is wrong with a rule, if anything."""
        try:
            return self._evidence(rule, twice)
        except np.linalg.LinAlgError:  # at a repeated eigenvalue, only some losses have a slope
            self.unseen.append(rule.node)
            return None

    def _evidence(self, rule: _Rule, twice: bool) -> str | None:
        if not rule.is_linear(self.rng):
            return "is not proportional to g, the gradient that reaches it"
        worst = rule.check(self.rng)
        if worst is not None and worst.status == "wrong":
            return f"gives a derivative of {worst.values()}"
        if worst is not None and worst.gap:
            self.kinked.append(rule.node)
        elif worst is not None and worst.status == "hidden" and worst.difference > worst.error:
            self.imprecise.append(rule.node)
        if _is_seen(worst) and not twice:
            return None
        moderate = rule.at_moderate_inputs(self.rng)
        again = moderate.check(self.rng) if moderate else None
        if again is not None and again.status == "wrong":
            return f"gives, tried on inputs of size near 1, a derivative of {again.values()}"
        if not (_is_seen(worst) or _is_seen(again)):
            self.unseen.append(rule.node)
        return None


def _is_seen(entry: Entry | None) -> bool:
    return entry is not None and entry.status not in ("hidden", "jump")


@np.errstate(all="ignore")
def find_leak(
    function: TensorFunction, rng: np.random.Generator, names: Container[str]
) -> str | None:
    """Where a value that depends on these inputs enters the graph as a constant, if one does."""
    named = zip(function.variables, function.point, strict=True)
    directions = [random_direction(x, rng) * (name in names) for name, x in named]

    def constants_after(step: float) -> dict[Any, Floats]:
        moved = [np.asarray(x + step * d) for x, d in zip(function.point, directions, strict=True)]
        try:
            return _constants(function.run(moved))
        except OUTSIDE_THE_DOMAIN:
            return {}

    start, nodes = _constants(function.first), function.nodes[::-1]
    for step in (1e-6, 1e-2):  # the larger moves a value whose rounding swallows the smaller
        near, far = constants_after(step), constants_after(2 * step)
        for place, value in start.items():
            if place not in near or place not in far:
                continue
            once, twice = near[place] - value, far[place] - value
            # A mask that flips also changes, but not in proportion to the step.
            if np.any(abs(twice - 2 * once) < 0.25 * abs(once)):
                if not nodes:
                    return "the result"
                node = nodes[place[0]]
                return f"input {place[1]} of {node.op.name}, at {source_of(node)}"
    return None


def _constants(run: Run) -> dict[Any, Floats]:
    """The floats that enter a run's graph with no gradient, by where they enter."""
    nodes = run.nodes()
    if not nodes:
        return {run.output.shape: run.output}
    in_graph = set(nodes)
    return {
        (k, position, node.op, np.shape(value)): value
        for k, node in enumerate(reversed(nodes))
        for position, (parent, value) in enumerate(zip(node.parents, node.inputs, strict=True))
        if parent not in in_graph and _is_inexact(value)
    }
