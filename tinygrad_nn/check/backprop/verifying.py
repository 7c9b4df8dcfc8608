"""`verify`: BP1-BP4 by hand, beside the engine's backward pass and finite differences."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import nn
from ...autograd import backward
from ...autograd.graph import Node, history
from ...autograd.tensor import Tensor, TensorLike, wrap
from ...nn import functional as F
from ..comparison import Comparison, index_of, norm
from ..differences import EPS
from ..report import Entry, GradientError
from ..sandbox import sandboxed
from ..spelling import printable
from ..tables import Printable, Table, subscript
from .equations import LayerPass, Pass, Problem, backpropagate, bp1, bp2, bp3, bp4, cost_of, forward
from .formulas import Floats
from .models import CostLike, Derivatives, read, stages

TOLERANCE = 1e-10
_EACH_ELEMENT = 32  # finite differences take a larger array along random directions
_SYMBOLS = LayerPass("z", "a", "δ", "∂C/∂W", "∂C/∂b")  # type: ignore[arg-type]


@dataclass(frozen=True)
class Row:
    """One quantity of one layer. The three values are those of the element at `index`."""

    layer: int  # counted from 1
    quantity: str
    equation: str  # forward, BP1, BP2, BP3 or BP4
    index: tuple[int, ...]
    by_hand: float
    engine: float
    numeric: Entry | None
    difference: float  # the largest between hand and engine, relative to the largest element
    outcome: str  # right; rounding; wrong; inherited, from a wrong row; or not the slope

    def __str__(self) -> str:
        return printable(repr(self))

    @property
    def symbol(self) -> str:
        """The quantity with its layer, such as δ^[2]."""
        return f"{self.quantity}^[{self.layer}]"

    def cells(self) -> list[str]:
        """This row's line of the table."""
        numeric = "-" if self.numeric is None else f"{self.numeric.numeric:.8g}"
        if self.numeric is not None and self.numeric.status not in ("right", "wrong"):
            numeric += f" ({self.numeric.status})"
        values = [f"{self.by_hand:.8g}", f"{self.engine:.8g}", numeric, f"{self.difference:.0e}"]
        return [self.symbol, subscript(self.index), self.equation, *values, self.outcome]


@dataclass(repr=False)
class Verification(Printable):
    """The outcome of `verify`. It prints as a table per layer."""

    by_hand: Pass
    engine: Pass
    rows: list[Row]  # in the order in which they are computed
    titles: list[str]

    @property
    def fault(self) -> Row | None:
        """The first quantity to go wrong."""
        failures = ("wrong", "not the slope")
        return next((row for f in failures for row in self.rows if row.outcome == f), None)

    @property
    def verdict(self) -> str:
        """Either right or wrong."""
        return "wrong" if self.fault else "right"

    def __bool__(self) -> bool:
        return self.fault is None

    def blocks(self) -> list[str | Table]:
        """The verdict, then a title and a table for each layer."""
        headline = f"BP1-BP4 hold. C = {self.by_hand.cost:.8g}"
        if fault := self.fault:
            other = "the engine" if fault.outcome == "wrong" else "finite differences"
            headline = (
                f"{fault.equation} fails in layer {fault.layer}: {fault.symbol} by hand "
                f"disagrees with {other}."
            )
        header = ["", "at", "from", "by hand", "engine", "finite differences", "gap", "outcome"]
        blocks: list[str | Table] = [headline]
        for layer, title in enumerate(self.titles, 1):
            rows = [row.cells() for row in self.rows if row.layer == layer]
            blocks.append(Table(header, rows, f"Layer {layer}: {title}"))
        return blocks


@np.errstate(all="ignore")
def verify(
    model: nn.Module,
    x: TensorLike,
    y: TensorLike,
    cost: CostLike = "quadratic",
    *,
    derivatives: Derivatives = None,
) -> Verification:
    """Show that the engine and finite differences agree with `by_hand`, or raise `GradientError`.

    The arguments are those of `by_hand`. All three run in float64, and the model is left as it
    was. The result, returned or attached to the error, prints as a table per layer.
    """
    net = read(model, x, y, cost, derivatives)
    hand = backpropagate(net)
    for layer, values in enumerate(hand.layers, 1):
        if not (np.isfinite(values.z).all() and np.isfinite(net.y).all()):
            raise ValueError(
                f"y, or z in layer {layer}, has a NaN or an infinity; nothing to check"
            )
    engine = _by_engine(model, net, cost)
    rows = list(_rows(net, hand, engine))
    titles = [
        f"{weight.shape[1]} → {len(weight)}, {activation.name}"
        for weight, activation in zip(net.weights, net.activations, strict=True)
    ]
    report = Verification(hand, engine, rows, titles)
    if not report:
        raise GradientError(report)
    return report


def _by_engine(model: nn.Module, net: Problem, cost: CostLike) -> Pass:
    """Run the model itself, and read each layer's z and δ off the graph."""
    with sandboxed() as sandbox:

        def lend(parameter: Tensor, value: Floats) -> Node:
            return sandbox.lend(parameter, value.reshape(parameter.shape))

        weights, biases = [], []
        for (layer, _), weight, bias in zip(stages(model), net.weights, net.biases, strict=True):
            weights.append(lend(layer.weight, weight))
            biases.append(None if layer.bias is None else lend(layer.bias, bias))
        output = model(net.x).reshape(net.y.shape)  # a Neuron has no axis of neurons
        behind = history([output._node]) if output.requires_grad else []
        first_use = {parent: node for node in behind for parent in node.parents}
        if not first_use.keys() >= set(weights):
            raise ValueError("an activation drops its gradient; look for .detach() or .numpy()")
        sums = [first_use[w if b is None else b] for w, b in zip(weights, biases, strict=True)]
        z = wrap(sums[-1].value, sums[-1]).reshape(net.y.shape)
        total: Any = _loss(cost, z, output, net)
        grads = backward.gradients(history([total._node]), np.float64(1))
    outputs = [*(node.inputs[0] for node in sums[1:]), output._value]
    layers = []
    for node, a, w, b in zip(sums, outputs, weights, biases, strict=True):
        value, delta = node.value.reshape(a.shape), grads[node].reshape(a.shape)
        by_bias = bp3(delta) if b is None else np.atleast_1d(grads[b])
        layers.append(LayerPass(value, a, delta, np.atleast_2d(grads[w]), by_bias))
    return Pass(total.item(), layers)


def _loss(cost: CostLike, z: Tensor, a: Tensor, net: Problem) -> Tensor:
    if not isinstance(cost, str):
        return cost(a, net.y)
    scores = z if net.cost_reads_z else a
    if cost == "binary_cross_entropy":
        return F.binary_cross_entropy_with_logits(scores, net.y, reduction="sum") / len(net.x)
    if cost == "quadratic":
        return F.quadratic_cost(scores, net.y)
    are_labels = np.isin(net.y, (0, 1)).all() and (net.y.sum(1) == 1).all()
    return F.cross_entropy(scores, net.y.argmax(1) if are_labels else net.y)


def _steps(net: Problem, engine: Pass) -> Iterator[tuple[int, str, str, Floats, Any]]:
    """Each equation applied to the engine's own inputs to it, with the size of its terms.

    This tells the equation that is wrong from those that were only given something wrong.
    """
    inputs = [net.x, *(layer.a for layer in engine.layers)]
    for k, layer in enumerate(engine.layers):
        terms = abs(inputs[k]) @ abs(net.weights[k].T) + abs(net.biases[k])
        yield k, "z", "forward", inputs[k] @ net.weights[k].T + net.biases[k], terms
        yield k, "a", "forward", net.activations[k].value(layer.z), 1 + abs(layer.z)
    for k, (z, a, delta, _, _) in reversed(list(enumerate(engine.layers))):
        if k == len(net.weights) - 1:
            yield k, "delta", "BP1", bp1(net, z, a), (1 + abs(a) + abs(net.y)) * net.share
        else:
            weight, later = net.weights[k + 1], engine.layers[k + 1].delta
            expected = bp2(weight, later, net.activations[k], z)
            yield k, "delta", "BP2", expected, abs(later) @ abs(weight)
        yield k, "grad_bias", "BP3", bp3(delta), bp3(abs(delta))
        yield k, "grad_weight", "BP4", bp4(delta, inputs[k]), bp4(abs(delta), abs(inputs[k]))


def _rows(net: Problem, hand: Pass, engine: Pass) -> Iterator[Row]:
    rng, faulty = np.random.default_rng(0), False
    # Exactly on a kink, a right gradient need not be a slope that a step can measure.
    on_kink = any((layer.z == 0).any() for layer in hand.layers)
    for k, quantity, equation, expected, terms in _steps(net, engine):
        ours, theirs = getattr(hand.layers[k], quantity), getattr(engine.layers[k], quantity)
        gaps, size = abs(ours - theirs), abs(ours).max()
        difference = float(gaps.max() / size) if gaps.any() else 0.0
        allowed = TOLERANCE * abs(expected).max() + 64 * EPS * np.max(terms)
        if not abs(expected - theirs).max() <= allowed:
            outcome, faulty = "wrong", True
        elif difference <= TOLERANCE:
            outcome = "right"
        else:
            outcome = "inherited" if faulty else "rounding"
        element = int((abs(ours) if outcome == "right" else gaps).argmax())
        numeric = None
        if equation != "forward":
            comparison = Comparison(_CostBy(net, hand, k, quantity), rng)
            worst = comparison.check(0, "", 0 if ours.size <= _EACH_ELEMENT else 2).worst
            if outcome == "right" and worst.status == "wrong" and not (worst.gap or on_kink):
                outcome = "not the slope"
                if worst.index is not None:
                    element = int(np.ravel_multi_index(worst.index, ours.shape))
            numeric = comparison.element(0, element)
        values = float(ours.flat[element]), float(theirs.flat[element])
        index, symbol = index_of(element, ours.shape), getattr(_SYMBOLS, quantity)
        yield Row(k + 1, symbol, equation, index, *values, numeric, difference, outcome)


class _CostBy:
    """C as a function of one layer's z, W or b, with the gradient that was found by hand."""

    eps = EPS

    def __init__(self, net: Problem, hand: Pass, k: int, quantity: str) -> None:
        self.net, self.hand, self.k, self.quantity = net, hand, k, quantity
        varied = {"delta": hand.layers[k].z, "grad_weight": net.weights[k]}
        self.point = [varied.get(quantity, net.biases[k])]
        self.output = self.at(0, self.point[0])

    def at(self, which: int, value: Floats) -> Floats:
        net, k, z = self.net, self.k, value
        if self.quantity != "delta":
            weight, bias = (value, net.biases[k]) if value.ndim == 2 else (net.weights[k], value)
            z = (self.hand.layers[k - 1].a if k else net.x) @ weight.T + bias
        a = net.activations[k].value(z)
        return np.array([cost_of(net, *[(z, a), *forward(net, a, k + 1)][-1])])

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        layers, net = self.hand.layers, self.net
        rounded = norm(net.share * (1 + abs(layers[-1].a)) * (1 + abs(net.y)))
        for k in range(self.k, len(layers)):
            terms = abs(layers[k - 1].a if k else net.x) @ abs(net.weights[k].T)
            rounded += norm(layers[k].delta * (terms + abs(net.biases[k])))
        return [seed[0] * getattr(layers[self.k], self.quantity)], rounded

    def locate(self, row: int) -> tuple[int, ...]:
        return ()
