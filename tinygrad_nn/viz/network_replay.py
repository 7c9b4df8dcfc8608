"""The steps of a net's forward and backward passes, a layer at a time, with BP1 to BP4."""

from __future__ import annotations

import numpy as np

from ..autograd.ops import Array
from .network import Network
from .network_dot import neuron_id, shown, weights
from .page import HOW_TO_STEP, Step, Term, block
from .text import number, printable

_TALLEST = 6


def network_steps(network: Network, most: int) -> list[Step]:
    """Forward steps if there is a sample, and backward steps if there is also a target."""
    if network.x is None:
        hint = "To replay a pass, give a sample and a target: tn.draw(model, x, y)"
        return [Step("start", "the weights", [[hint]])]
    columns = range(1, len(network.widths))
    steps = [Step("start", "the sample", [["a⁰ = x =", _vector(network.x)], [HOW_TO_STEP]])]
    steps += [_forward(network, column, most) for column in columns]
    if network.y is not None:
        cost: list[list[Term]] = [["y =", _vector(network.y)], ["C =", number(network.cost)]]
        steps.append(Step("forward", "the cost", cost, _neurons(network, columns[-1], most)))
        steps += [_backward(network, column, most) for column in reversed(columns)]
    return steps


def _vector(values: Array) -> Term:
    """A column, as the formulas have it, unless that would be too tall."""
    return block(values[:, None] if len(values) <= _TALLEST else values)


def _raised(column: int) -> str:
    return str(column).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _indices(network: Network, column: int, most: int) -> list[int]:
    return [index for index in shown(network.widths[column], most) if index is not None]


def _neurons(network: Network, column: int, most: int) -> list[str]:
    return [neuron_id(column, index) for index in _indices(network, column, most)]


def _edges(network: Network, column: int, most: int) -> list[str]:
    return [name for name, _, _ in weights(network, column, most)]


def _forward(network: Network, column: int, most: int) -> Step:
    layer, here, before = network.layers[column - 1], _raised(column), _raised(column - 1)
    inputs = network.layers[column - 2].a if column > 1 else network.x
    formula, terms = f"z{here} = W{here} a{before}", [block(layer.weight), "@", _vector(inputs)]
    if layer.bias is not None:
        formula, terms = f"{formula} + b{here}", [*terms, "+", _vector(layer.bias)]
    equations: list[list[Term]] = [
        [formula, "=", *terms, "=", _vector(layer.z)],
        [f"a{here} = {printable(layer.phi_name)}(z{here})", "=", _vector(layer.a)],
    ]
    return Step(
        "forward",
        printable(layer.path),
        equations,
        lit=_neurons(network, column, most),
        near=_edges(network, column, most),
        reveals=[f"a{column}_{index}" for index in _indices(network, column, most)],
    )


def _backward(network: Network, column: int, most: int) -> Step:
    layer, here, after = network.layers[column - 1], _raised(column), _raised(column + 1)
    inputs = network.layers[column - 2].a if column > 1 else network.x
    phi = printable(layer.phi_name)
    law, incoming, terms, near = "BP1", "∇ₐC", [_vector(layer.by_a)], []
    if column < len(network.layers):
        later = network.layers[column]
        law, incoming = "BP2", f"((W{after})ᵀ δ{after})"
        terms = ["(", block(later.weight.T), "@", _vector(later.delta), ")"]
        near = _edges(network, column + 1, most)
    if layer.slope is None:
        formula = f"{incoming} taken back through {phi}"
        terms.append(f"through {phi}")
    else:
        formula = f"{incoming} ⊙ {phi}′(z{here})"
        terms += ["⊙", _vector(layer.slope)]
    equations: list[list[Term]] = [
        [f"{law}  δ{here} = {formula}", "=", *terms, "=", _vector(layer.delta)]
    ]
    if layer.bias is not None:
        equations.append([f"BP3  ∂C/∂b{here} = δ{here}"])
    outer = [_vector(layer.delta), "@", block(inputs), "=", block(np.outer(layer.delta, inputs))]
    equations.append([f"BP4  ∂C/∂W{here} = δ{here} (a{_raised(column - 1)})ᵀ", "=", *outer])
    return Step(
        "backward",
        printable(layer.path),
        equations,
        lit=_neurons(network, column, most),
        near=near,
        reveals=[f"d{column}_{index}" for index in _indices(network, column, most)],
    )
