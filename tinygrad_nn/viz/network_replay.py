"""The steps of a net's forward and backward passes, a layer at a time, with BP1 to BP4."""

from __future__ import annotations

import numpy as np

from .network import Network
from .network_dot import neuron_id, shown, weights
from .page import Step
from .replay import HOW_TO_STEP, block
from .text import number, printable


def network_steps(network: Network, most: int) -> list[Step]:
    """Forward steps if there is a sample, and backward steps if there is also a target."""
    if network.x is None:
        return [
            Step("start", "the weights", [["To replay a pass, draw with a sample and a target."]])
        ]
    columns = range(1, len(network.widths))
    steps = [Step("start", "the sample", [["a⁰ = x =", block(network.x)], [HOW_TO_STEP]])]
    steps += [_forward(network, column, most) for column in columns]
    if network.y is not None:
        cost = [["y =", block(network.y)], ["C =", number(network.cost)]]
        steps.append(Step("forward", "the cost", cost, _neurons(network, columns[-1], most)))
        steps += [_backward(network, column, most) for column in reversed(columns)]
    return steps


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
    formula, terms = f"z{here} = W{here} a{before}", [block(layer.weight), "@", block(inputs)]
    if layer.bias is not None:
        formula, terms = f"{formula} + b{here}", [*terms, "+", block(layer.bias)]
    equations = [
        [formula, "=", *terms, "=", block(layer.z)],
        [f"a{here} = {printable(layer.phi_name)}(z{here})", "=", block(layer.a)],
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
    law, incoming, terms, near = "BP1", "∇ₐC", [block(layer.by_a)], []
    if column < len(network.layers):
        later = network.layers[column]
        law, incoming = "BP2", f"((W{after})ᵀ δ{after})"
        terms = ["(", block(later.weight.T), "@", block(later.delta), ")"]
        near = _edges(network, column + 1, most)
    if layer.slope is None:
        formula = f"{incoming} taken back through {phi}"
        terms.append(f"through {phi}")
    else:
        formula = f"{incoming} ⊙ {phi}′(z{here})"
        terms += ["⊙", block(layer.slope)]
    equations = [[f"{law}  δ{here} = {formula}", "=", *terms, "=", block(layer.delta)]]
    if layer.bias is not None:
        equations.append([f"BP3  ∂C/∂b{here} = δ{here}", "=", block(layer.delta)])
    outer = [block(layer.delta), "⊗", block(inputs), "=", block(np.outer(layer.delta, inputs))]
    equations.append([f"BP4  ∂C/∂W{here} = δ{here} ⊗ a{_raised(column - 1)}", "=", *outer])
    return Step(
        "backward",
        printable(layer.path),
        equations,
        lit=_neurons(network, column, most),
        near=near,
        reveals=[f"d{column}_{index}" for index in _indices(network, column, most)],
    )
