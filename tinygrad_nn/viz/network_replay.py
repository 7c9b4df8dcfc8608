"""The replay of a dense net: its forward pass, its cost, and BP1 to BP4, a layer at a time.

The page is apart from its numbers. Each number in it is a numbered place, which the page's script
fills from two flat lists. So one page can show any sample at any weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..autograd.ops import Array
from ..nn import functional as F
from . import layout, mathml
from .drawing import layouts
from .mathml import HADAMARD, equation, formula
from .models import activation_name, which
from .network import Network
from .network_dot import Factor, Plan, array_of, network_dot, neuron_id
from .page import Step, page
from .text import printable


class _Activation(NamedTuple):
    value: str = ""  # φ(z)
    slope: str = ""  # φ′(z), for the whole layer
    each: str = ""  # and for one neuron
    note: str = ""


_ACTIVATIONS = {
    "sigmoid": _Activation("1 / (1 + e^(−{z}))", "{a} ⊙ (1 − {a})", "{a} × (1 − {a})"),
    "tanh": _Activation("", "1 − {a} ⊙ {a}", "1 − ({a})²"),
    "relu": _Activation("max(0, {z})", "", "φ′({z})", "φ′ is 1 where z > 0, and 0 elsewhere."),
    "leaky_relu": _Activation(
        "max(0.01 {z}, {z})", "", "φ′({z})", "φ′ is 1 where z > 0, and 0.01 elsewhere."
    ),
    "step": _Activation(note="A step is flat, so φ′ is 0: no gradient gets through it."),
    "softplus": _Activation("ln(1 + e^{z})", "1 / (1 + e^(−{z}))", "1 / (1 + e^(−({z})))"),
    "silu": _Activation("{z} / (1 + e^(−{z}))"),
    "elu": _Activation("", "", "φ′({z})", "φ′ is 1 where z > 0, and exp(z) elsewhere."),
    "softmax": _Activation("e^{z} / (∑ e^{z})"),
}


class _Cost(NamedTuple):
    """C is `sign` times `scale` times the sum of a `term` for each of the n outputs."""

    words: str
    sign: str
    scale: str
    term: str
    gradient: str  # ∂C/∂a
    each: str = ""  # the same for one output, if it takes any working out
    p: str = ""  # the function that makes probabilities of the outputs, if the cost has one


_BINARY = "({y} × ln {p} + (1 − {y}) × ln(1 − {p}))"
_COSTS = {
    "quadratic_cost": _Cost(
        "the quadratic cost", "+", "1/2", "({a} − {y})²", "{a} − {y}", "{a} − {y}"
    ),
    "mse_loss": _Cost(
        "the mean squared error", "+", "1/{n}", "({a} − {y})²", *["2/{n} ({a} − {y})"] * 2
    ),
    "l1_loss": _Cost(
        "the mean absolute error", "+", "1/{n}", "|{a} − {y}|", *["1/{n} sign({a} − {y})"] * 2
    ),
    "binary_cross_entropy": _Cost(
        "the binary cross-entropy",
        "−",
        "1/{n}",
        _BINARY.replace("{p}", "{a}"),
        "1/{n} ({a} − {y}) / ({a} ⊙ (1 − {a}))",
        "1/{n} ({a} − {y}) / ({a} × (1 − {a}))",
    ),
    "binary_cross_entropy_with_logits": _Cost(
        "the binary cross-entropy",
        "−",
        "1/{n}",
        _BINARY,
        "1/{n} ({p} − {y})",
        "1/{n} ({p} − {y})",
        "sigmoid",
    ),
    "cross_entropy": _Cost(
        "the cross-entropy", "−", "", "{y} × ln {p}", "{p} − {y}", "{p} − {y}", "softmax"
    ),
    "nll_loss": _Cost("the negative log-likelihood", "−", "", "{y} × ({a})", "−{y}"),
}


class NetworkReplay:
    """The page for nets like `network`, and the numbers that it needs of each.

    A page that holds this one in a frame shows another net by posting it the message
    {weights, sample, caption}, where the first two are what those methods give.
    """

    def __init__(self, network: Network, most: int = 10, direction: str | None = None) -> None:
        self._network, self._direction = network, direction
        self._plan = plan = Plan(network, most)
        self._depth = len(network.layers)
        self._cost = _COSTS.get(which(network.loss, _COSTS) or "")
        self._places: dict[str, dict[Factor, int]] = {"w": {}, "s": {}}
        self.steps = self._steps()
        layers = range(self._depth + 1)
        entries = [e for n in layers for j in plan.neurons(n) for e in plan.in_neuron(n, j)]
        self._edges = []
        for layer in layers[1:]:
            for name, j, k in plan.weights(layer):
                held = plan.in_tag(layer, j, k)
                entries += held * plan.has_tags
                self._edges.append(
                    [plan.edges(name), layer, *(self._name(e.factors) for e in held)]
                )
        self._cells = {entry.id: self._name(entry.factors) for entry in entries}

    def weights(self, network: Network) -> Array:
        """The weights and biases that the page shows, as one vector."""
        return np.array([self._value(network, place) for place in self._places["w"]])

    def sample(self, network: Network) -> Array:
        """All else that it shows, which depends on the sample too."""
        return np.array([self._value(network, place) for place in self._places["s"]])

    @property
    def html(self) -> str:
        """The page, which opens on the first net's numbers."""
        network = self._network
        dots = [network_dot(self._plan, way, is_live=True) for way in layouts(self._direction)]
        vectors = {"weights": self.weights(network), "sample": self.sample(network)}
        # As text, since JSON has no NaN and no infinity.
        numbers = {
            key: [str(v).replace("inf", "Infinity") for v in vectors[key]] for key in vectors
        }
        pictures = [layout.svg(dot.source) for dot in dots]
        places = {"numbers": numbers, "cells": self._cells, "edges": self._edges}
        return page(network.about, pictures, self.steps, **places)

    def _value(self, network: Network, place: Factor) -> float:
        layer, field, index = place
        if field == "p":
            assert self._cost is not None
            return float(getattr(F, self._cost.p)(network.layers[-1].a).numpy()[index])
        if field in ("y", "cost"):
            return float(np.asarray(getattr(network, field))[index])
        return float(array_of(network, layer, field)[index])

    def _name(self, factors: list[Factor]) -> str:
        """What the page's script calls the product of some numbers."""
        names = []
        for place in factors:
            kind = "w" if place[1] in ("weight", "bias", "threshold") else "s"
            names.append(f"{kind}{self._places[kind].setdefault(place, len(self._places[kind]))}")
        return " ".join(names)

    def _number(self, *factors: Factor) -> str:
        value = math.prod(self._value(self._network, place) for place in factors)
        return mathml.number(value, f' data-n="{self._name(list(factors))}"')

    def _matrix(self, layer: int, entry: Callable[..., str], *columns: int) -> str:
        """A row for each neuron of a layer. Any output may be the class, so more of those show."""
        tallest = 10 if layer == self._depth else mathml.WHOLE
        return mathml.matrix((self._network.widths[layer], *columns), entry, tallest)

    def _column(self, layer: int, field: str) -> str:
        return self._matrix(layer, lambda j: self._number((layer, field, (j,))))

    def _row(self, layer: int) -> str:
        shape = 1, self._network.widths[layer]
        return mathml.matrix(shape, lambda _, k: self._number((layer, "a", (k,))))

    def _worked(self, layer: int, template: str, j: int) -> str:
        """`template` with the numbers of one neuron."""
        fields = [field for field in "zayp" if f"{{{field}}}" in template]
        return formula(template, **{f: self._number((layer, f, (j,))) for f in fields})

    def _neurons(self, layer: int) -> list[str]:
        """With their heading, so that it stays in view."""
        return [f"heading{layer}", *(neuron_id(layer, j) for j in self._plan.neurons(layer))]

    def _entries(self, layer: int, *fields: str) -> list[str]:
        return [f"{field}{layer}_{j}" for field in fields for j in self._plan.neurons(layer)]

    def _lines(self, layer: int) -> list[str]:
        return [edge for name, _, _ in self._plan.weights(layer) for edge in self._plan.edges(name)]

    def _tags(self, layer: int) -> list[str]:
        return [f"{name}_tag" for name, _, _ in self._plan.weights(layer)] * self._plan.has_tags

    def _steps(self) -> list[Step]:
        network, layers = self._network, range(1, self._depth + 1)
        key = "Positive weights are solid and blue, negative ones dashed and orange."
        if network.x is None:
            hint = "To replay a pass, give a sample and a target: tn.draw(model, x, y)."
            return [Step("start", "the weights", notes=[key, hint])]
        given = [equation("a^[0] = x = {0}", self._column(0, "a"))]
        notes = ["A raised [1] means layer 1; it is not a power.", key, "Numbers are rounded."]
        steps = [Step("start", "the sample", given, notes), *map(self._forward, layers)]
        if network.y is not None:
            given.append(equation("y = {0}", self._target()))
            steps.append(self._cost_step())
            for layer in reversed(layers):
                steps.append(self._error(layer))
                steps += [self._bp3(layer)] if network.layers[layer - 1].bias is not None else []
                steps.append(self._bp4(layer))
        return steps

    def _target(self) -> str:
        if len(self._network.y) != self._network.widths[-1]:
            return self._number((self._depth, "y", (0,)))
        return self._column(self._depth, "y")

    def _forward(self, n: int) -> Step:
        layer = self._network.layers[n - 1]
        weights = self._matrix(
            n, lambda *at: self._number((n, "weight", at)), layer.weight.shape[1]
        )
        symbols, terms = f"W^[{n}] a^[{n - 1}]", [weights, self._column(n - 1, "a")]
        worked = "{0} · {1}"
        if layer.bias is not None:
            symbols, worked = f"{symbols} + b^[{n}]", "{0} · {1} + {2}"
            terms.append(self._column(n, "bias"))
        value = _ACTIVATIONS.get(layer.kind or "", _Activation()).value
        return Step(
            "forward",
            f"layer {n}",
            [
                equation(f"z^[{n}] = {symbols} = {worked} = {{z}}", *terms, z=self._column(n, "z")),
                equation(
                    _chain(f"a^[{n}]", "{0}({z})", value, "{1}"),
                    mathml.name(printable(layer.phi_name)),
                    self._column(n, "a"),
                    z=formula(f"z^[{n}]"),
                ),
            ],
            lit=self._neurons(n),
            near=self._lines(n) + self._tags(n) + self._neurons(n - 1),
            reveals=self._entries(n, "z", "a"),
        )

    def _for_outputs(self, template: str) -> str:
        """A cost's template for this number of outputs."""
        width = self._network.widths[-1]
        if width == 1:
            template = template.replace("1/{n}", "").replace("2/{n}", "2")
        return template.replace("{n}", str(width))

    def _cost_step(self) -> Step:
        n, cost = self._depth, self._cost
        total = self._number((n, "cost", ()))
        step = Step("forward", cost.words if cost else "the cost", lit=self._neurons(n))
        if cost is None:
            name = activation_name(self._network.loss).replace("φ", "cost")
            given = mathml.name(printable(name)), self._column(n, "a"), self._target()
            step.equations = [
                equation(f"a^[{n}] = {{1}}", *given),
                equation("y = {2}", *given),
                equation(f"C = {{0}}(a^[{n}], y) = {{3}}", *given, total),
            ]
            return step
        if cost.p:
            step.equations = [
                equation(f"p = {cost.p}(a^[{n}]) = {{0}}", self._column(n, "p")),
                equation("y = {0}", self._target()),
            ]
        else:
            columns = self._column(n, "a"), self._target()
            step.equations = [equation(f"a^[{n}] = {{0}}", *columns), equation("y = {1}", *columns)]
        scale, lead = self._for_outputs(cost.scale), cost.sign.strip("+")
        places = mathml.ends(self._network.widths[-1], 10)
        terms = ["<mi>⋯</mi>" if j is None else self._worked(n, cost.term, j) for j in places]
        worked = f" {cost.sign} ".join(f"{scale} {{{k}}}" for k in range(len(terms)))
        symbols = {"a": formula(f"a^[{n}]_j"), "y": formula("y_j"), "p": formula("p_j")}
        law = f"C = {lead} {scale} {{sum}} {cost.term} = {lead} {worked} = {{C}}"
        step.equations.append(equation(law, *terms, **symbols, sum=mathml.SUM, C=total))
        return step

    def _error(self, n: int) -> Step:
        """BP1 for the last layer, and BP2 for any other."""
        layer = self._network.layers[n - 1]
        fields = {key: self._column(n, key) for key in ("by_a", "delta")}
        fields |= {"a": formula(f"a^[{n}]"), "z": formula(f"z^[{n}]"), "y": "<mi>y</mi>"}
        fields |= {"p": "<mi>p</mi>", "φ": mathml.name(printable(layer.phi_name))}
        step = Step("backward", "", lit=self._neurons(n), reveals=self._entries(n, "delta"))
        if n == self._depth:
            step.title, incoming, law = f"BP1: the error of layer {n}", "∇_a C", "∇_a C = {by_a}"
            step.notes.append("∇ₐC is ∂C/∂a for each output, and the error δ is ∂C/∂z.")
            if cost := self._cost:
                each = self._for_outputs(cost.each)
                fields["each"] = self._matrix(n, lambda j: self._worked(n, each, j))
                gradient = self._for_outputs(cost.gradient)
                law = _chain(incoming, gradient, each and "{each}", "{by_a}")
        else:
            step.title, incoming = f"BP2: the error of layer {n}", f"(W^[{n + 1}])ᵀ δ^[{n + 1}]"
            step.near = self._lines(n + 1) + self._tags(n + 1) + self._neurons(n + 1)
            step.notes.append(f"T transposes: the errors of layer {n + 1} go back along its edges.")
            width = self._network.widths[n + 1]
            fields["W"] = self._matrix(
                n, lambda k, j: self._number((n + 1, "weight", (j, k))), width
            )
            fields["later"] = self._column(n + 1, "delta")
            law, incoming = f"{incoming} = {{W}} · {{later}} = {{by_a}}", f"({incoming})"
        laws = [law]
        if layer.kind == "softmax":
            fields |= {"values": self._column(n, "a"), "row": self._row(n)}
            laws.append(
                f"δ^[{n}] = {{a}} ⊙ ({incoming} − ({{a}})ᵀ {incoming}) "
                "= {values} ⊙ ({by_a} − {row} · {by_a}) = {delta}"
            )
            step.notes += ["Softmax ties its neurons together, so it has no φ′ for each.", HADAMARD]
        elif layer.kind == "identity":
            laws.append(f"δ^[{n}] = {incoming} ⊙ φ′({{z}}) = {incoming} = {{delta}}")
            step.notes += ["This layer has φ(z) = z, so φ′ is 1.", HADAMARD]
        elif not layer.is_elementwise():
            laws.append(f"δ^[{n}] = ((∂ {{a}})/(∂ {{z}}))ᵀ {incoming} = {{delta}}")
            step.notes.append("This activation ties its neurons together, so ∂a/∂z is a matrix.")
        else:
            phi = _ACTIVATIONS.get(layer.kind or "", _Activation())
            fields["slope"] = self._column(n, "slope")
            fields["slopes"] = self._matrix(n, lambda j: self._worked(n, phi.each or "φ′({z})", j))
            laws.append(_chain("φ′({z})", phi.slope, "{slopes}", "{slope}"))
            laws.append(f"δ^[{n}] = {incoming} ⊙ φ′({{z}}) = {{by_a}} ⊙ {{slope}} = {{delta}}")
            step.notes += [phi.note or f"φ is {printable(layer.phi_name)}.", HADAMARD]
        step.equations = [equation(law, **fields) for law in laws]
        return step

    def _bp3(self, n: int) -> Step:
        law = equation(f"(∂ C)/(∂ b^[{n}]) = δ^[{n}] = {{0}}", self._column(n, "delta"))
        note = "A bias is added straight to z, so its gradient is its neuron's error."
        return Step(
            "backward", f"BP3: the biases of layer {n}", [law], [note], lit=self._neurons(n)
        )

    def _bp4(self, n: int) -> Step:
        plan, width = self._plan, self._network.widths[n - 1]
        law = equation(
            f"(∂ C)/(∂ W^[{n}]) = δ^[{n}] (a^[{n - 1}])ᵀ = {{0}} · {{1}} = {{2}}",
            self._column(n, "delta"),
            self._row(n - 1),
            self._matrix(n, lambda j, k: self._number(*plan.gradient(n, j, k).factors), width),
        )
        notes = [
            "A weight's gradient is the error δ at the end of its edge times the activation at "
            "its start.",
            "It is written beside each lit weight."
            if plan.has_tags
            else "The lit edges now show it: blue if positive, dashed if not, wider if larger.",
        ]
        return Step(
            "backward",
            f"BP4: the weights of layer {n}",
            [law],
            notes,
            lit=self._tags(n) or self._neurons(n),
            near=self._lines(n) + self._neurons(n) + self._neurons(n - 1),
            reveals=[plan.gradient(n, j, k).id for _, j, k in plan.weights(n)] * plan.has_tags,
            gradients=0 if plan.has_tags else n,
        )


def _chain(*sides: str) -> str:
    return " = ".join(filter(None, sides))
