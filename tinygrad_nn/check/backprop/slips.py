"""The usual slips in a hand-written backpropagation, each as the numbers that it would give."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .equations import Pass, Problem, bp4, forward
from .formulas import ACTIVATIONS, Activation, Floats

Slips: TypeAlias = Iterator[tuple[str, Floats]]

TOLERANCE = 1e-5  # room for float32, or for a small constant under a logarithm


def agree(theirs: Floats, ours: Floats, tolerance: float = TOLERANCE) -> bool:
    """Whether two arrays are the same, up to rounding."""
    if theirs.shape != ours.shape:
        return False
    return bool(abs(theirs - ours).max() <= tolerance * abs(ours).max() + 1e-14)


def factor(theirs: Floats, ours: Floats) -> float | None:
    """The number c, if there is one other than 0, for which theirs = c · ours."""
    if theirs.shape != ours.shape or not (ours.any() and theirs.any()):
        return None
    c = float((theirs * ours).sum() / (ours * ours).sum())
    return c if agree(theirs, c * ours) else None


def name_factor(c: float, net: Problem) -> str | None:
    """The slip that scales a result by `c`, or None if `c` is 1."""
    samples, outputs = net.y.shape
    if c < 0:
        return " and ".join(filter(None, ["the sign is flipped", name_factor(-c, net)]))
    for size, slip in (
        (1, None),
        (2, "there is an extra factor of 2"),
        (1 / 2, "a factor of 2 is missing"),
        (samples, "the sum over the samples is not divided by the batch size"),
        (1 / samples, "it is divided by the batch size once too often"),
        (2 * samples, "there is an extra factor of 2, and no division by the batch size"),
        (1 / outputs, "it is averaged over the outputs, where the cost sums over them"),
        (2 / outputs, "it is the gradient of the mean squared error, not of the quadratic cost"),
        (samples / outputs, "it is divided by the number of outputs, not by the batch size"),
    ):
        if abs(c / size - 1) < 10 * TOLERANCE:
            return slip
    return f"there is an extra factor of {c:.4g}"


def of_delta(net: Problem, right: Pass, k: int) -> Slips:
    """What δ of layer `k` would be after each slip in BP1 or BP2."""
    z, a, delta = right.layers[k][:3]
    activation = net.activations[k]
    if k < len(net.weights) - 1:
        weight, later = net.weights[k + 1], right.layers[k + 1]
        by_a = later.delta @ weight
        with suppress(ValueError):  # these run only if the widths are equal
            yield "the transpose of W is missing", activation.through(later.delta @ weight.T, z)
        with suppress(ValueError):
            mistaken = activation.through(later.delta @ net.weights[k], z)
            yield "it uses this layer's W, not the next layer's", mistaken
        with suppress(ValueError):
            yield "φ' is applied to the next layer's z", activation.through(by_a, later.z)
        if net.activations[-1].slope is not None:
            yield "it uses the φ' of the output layer", net.activations[-1].through(by_a, z)
    elif net.cost_reads_z:
        yield "φ' is doubled: with this cost it has cancelled already", activation.through(delta, z)
        if activation.slope is not None:
            yield "φ' is left out, so it does not cancel", delta / activation.slope(z)
        return
    else:
        by_a = net.cost.gradient(a, net.y) * net.share
        at_z = activation.through(net.cost.gradient(z, net.y) * net.share, z)
        yield "∂C/∂a is taken at z, not at a, or the forward pass leaves out the last φ", at_z
    yield "φ' is left out", by_a
    yield "φ' is doubled: it is applied twice", activation.through(delta, z)
    yield "φ' is applied to a instead of z", activation.through(by_a, a)
    yield "φ is used in place of φ'", by_a * a
    if activation.name in ("sigmoid", "tanh"):
        slope = z * (1 - z) if activation.name == "sigmoid" else 1 - z * z
        yield "φ' is written in terms of a, but is given z", by_a * slope
        written = {"a(1 + a)": a * (1 + a), "1 - a": 1 - a, "1 + a*a": 1 + a * a}
        written |= {"1 - a*a": 1 - a * a} if activation.name == "sigmoid" else {}
        written |= {"a(1 - a)": a * (1 - a)} if activation.name == "tanh" else {}
        wanted = "a(1 - a)" if activation.name == "sigmoid" else "1 - a*a"
        for formula, slope in written.items():
            yield f"φ' is written as {formula}, not as {wanted}", by_a * slope
    for other in ACTIVATIONS.values():
        if other.name != activation.name:
            yield f"it uses the φ' of {other.name}", other.through(by_a, z)


def of_bias(delta: Floats) -> Slips:
    """What ∂C/∂b would be after each slip in BP3."""
    yield "δ is not summed over the samples", delta
    yield "δ is not summed over the samples", delta.T
    yield "δ is summed over the neurons, not over the samples", delta.sum(1)
    yield "δ is summed over the neurons as well as the samples", np.array(delta.sum())
    yield "δ is summed over the neurons as well as the samples", np.full(len(delta.T), delta.sum())
    yield "only one sample is counted", delta[0]
    yield "only one sample is counted", delta[-1]


def of_weight(net: Problem, right: Pass, k: int) -> Slips:
    """What ∂C/∂W would be after each slip in BP4."""
    layer = right.layers[k]
    previous = right.layers[k - 1].a if k else net.x
    yield "the result is transposed: it must be δ aᵀ, with a row per neuron", layer.grad_weight.T
    yield "it uses this layer's a, not the previous layer's", bp4(layer.delta, layer.a)
    if k:
        yield "it uses z of the previous layer, not a", bp4(layer.delta, right.layers[k - 1].z)
    with suppress(ValueError):
        yield "a transpose is missing", layer.delta @ previous
    with suppress(ValueError):
        yield "a transpose is missing", layer.delta.T @ previous.T
    for row in (0, -1):
        yield "only one sample is counted", np.outer(layer.delta[row], previous[row])


def of_difference(net: Problem) -> Iterator[Floats]:
    """What y is taken from after a slip in BP1 that could pass for a wrong a."""
    *before, (z, a) = forward(net, net.x)
    slope = net.activations[-1].through(np.ones_like(z), z)
    yield from (c * a for c in (1, -1, 2, 1 / 2, 0))
    yield from (np.ones_like(a), a * slope, a / slope, a + slope)  # such as brackets left out
    yield from (earlier for _, earlier in before)


def of_forward(net: Problem) -> Iterator[tuple[str, Floats, Floats]]:
    """z and a of the last layer after each slip on the way forward."""
    for slip, mistaken in _mistaken_nets(net):
        yield slip, *forward(mistaken, net.x)[-1]
    a = net.x
    for weight, bias, activation in zip(net.weights, net.biases, net.activations, strict=True):
        z = a @ weight.T
        a = activation.value(z) + bias
    yield "the biases are added after φ, not before it", z, a
    if net.weights[-1].shape[1] == net.x.shape[1]:
        last = forward(net, net.x, len(net.weights) - 1)[-1]
        yield "each layer is given x, not the a of the layer before", *last


def _mistaken_nets(net: Problem) -> Iterator[tuple[str, Problem]]:
    *hidden, last = net.activations
    identity = ACTIVATIONS["identity"]

    def using(hidden: list[Activation], last: Activation) -> Problem:
        return net._replace(activations=[*hidden, last])

    def altered(change: Callable[[Any, Floats], Floats], phi: Activation) -> Activation:
        return phi._replace(value=partial(change, phi.value))

    yield "the biases are left out", net._replace(biases=[0 * bias for bias in net.biases])
    yield "the biases are subtracted", net._replace(biases=[-bias for bias in net.biases])
    without_last = [*net.biases[:-1], 0 * net.biases[-1]]
    yield "the last layer's bias is left out", net._replace(biases=without_last)
    if all(weight.shape == weight.T.shape for weight in net.weights):
        transposed = net._replace(weights=[weight.T for weight in net.weights])
        yield "W is transposed: as given, it has a row for each neuron", transposed
    yield "φ is left out of the last layer", using(hidden, identity)
    yield "each layer is given the z before it, not the a", using([identity] * len(hidden), last)
    yield "φ is left out", using([identity] * len(hidden), identity)
    for slip, change in (
        ("φ is applied to -z: look at the sign in exp", lambda phi, z: phi(-z)),
        ("φ is applied twice", lambda phi, z: phi(phi(z))),
        ("softmax sums over the samples, not over the neurons", lambda phi, z: phi(z.T).T),
        ("softmax sums over the whole batch", lambda phi, z: phi(z.ravel()).reshape(z.shape)),
    ):
        yield slip, using([altered(change, phi) for phi in hidden], altered(change, last))
        yield slip, using(hidden, altered(change, last))
    for name, other in ACTIVATIONS.items():
        yield f"the hidden layers use {name}", using([other] * len(hidden), last)
        yield f"the last layer uses {name}", using(hidden, other)
        yield f"it uses {name}", using([other] * len(hidden), other)
