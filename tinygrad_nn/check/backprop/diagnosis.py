"""From the gradients that a function gave for one net, to the first thing that it got wrong."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..spelling import Words, printable
from . import slips
from .calling import Answer, Caller, Failure
from .equations import Pass, Problem, backpropagate, bp1, bp3, bp4, forward
from .formulas import Floats
from .slips import Slips, agree, factor, name_factor

_REVERSED = "the lists run from the output to the input, and must be reversed"
_FORMULAS = {
    "forward": "z^[{l}] = W^[{l}] a^[{before}] + b^[{l}], and a^[{l}] = φ(z^[{l}])",
    "BP1": "δ^[{l}] = ∂C/∂a^[{l}] ⊙ φ'(z^[{l}])",
    "BP2": "δ^[{l}] = ((W^[{after}])ᵀ δ^[{after}]) ⊙ φ'(z^[{l}])",
    "BP3": "∂C/∂b^[{l}] = δ^[{l}], summed over the samples",
    "BP4": "∂C/∂W^[{l}] = δ^[{l}] (a^[{before}])ᵀ, summed over the samples",
}


@dataclass(frozen=True)
class Finding:
    """What went wrong on one net. The fields that do not apply are None."""

    equation: str | None = None  # forward, BP1, BP2, BP3 or BP4
    layer: int | None = None  # counted from 1
    slip: str | None = None  # in words, if it is a known one
    evidence: str = ""
    error: BaseException | None = None  # raised by the function

    def __post_init__(self) -> None:
        for name in ("slip", "evidence"):
            if type(text := getattr(self, name)) is str:
                object.__setattr__(self, name, Words(text))

    def __str__(self) -> str:
        return printable(self.words())

    def brief(self) -> str:
        """What is wrong and where."""
        if self.error is not None:
            return f"raised {type(self.error).__name__}"
        what = {None: "the result", "forward": "the forward pass"}.get(self.equation, self.equation)
        return f"{what} is wrong" + ("" if self.layer is None else f" in layer {self.layer}")

    def words(self) -> str:
        """What is wrong, what it should be, and the evidence."""
        if self.equation is None:
            return self.evidence
        at, formula = self.layer, _FORMULAS[self.equation]
        if at is None:
            formula = formula.format(l="l", before="l-1")
        else:
            formula = formula.format(l=at, before=at - 1, after=at + 1)
        title = ": ".join(filter(None, [self.brief().replace("the", "The", 1), self.slip]))
        return "\n".join([f"{title}.", f"It should be {formula}.", self.evidence]).strip()


def diagnose(call: Caller, net: Problem, answer: Answer | Failure) -> Finding | None:
    """The first thing to go wrong, on the way to the output and then back to the input."""
    if isinstance(answer, Failure):
        return Finding(evidence=answer.words, error=answer.error)
    right = backpropagate(net)
    wanted = [layer.grad_weight for layer in right.layers]
    if not all(map(agree, answer.weights, wanted)) and all(
        map(agree, answer.weights[::-1], wanted)
    ):
        return Finding(slip=_REVERSED, evidence=f"The gradients are right, but {_REVERSED}.")
    findings = (_in_layer(net, right, k, answer) for k in reversed(range(len(wanted))))
    finding = next(filter(None, findings), None)
    # A wrong output spoils δ of the last layer, just as a slip in BP1 does.
    if finding is not None and finding.equation == "BP1" and not finding.slip:
        return _in_forward(call, net, answer) or finding
    return finding


def _in_forward(call: Caller, net: Problem, answer: Answer) -> Finding | None:
    """Look for the function's outputs, which it does not return.

    δ is a multiple of a - y. So it vanishes when the targets equal the function's own outputs,
    whatever slips there are on the way back.
    """

    def error(net: Problem, y: Floats) -> Floats:
        """∂C/∂b of the last layer, with the targets `y`."""
        given, shape = call(net._replace(y=y)), net.biases[-1].shape
        if isinstance(given, Answer) and given.biases[-1].shape == shape:
            return given.biases[-1]
        return np.full(shape, np.nan)

    def is_output(net: Problem, a: Floats) -> bool:
        return bool(abs(error(net, a)).max() < slips.TOLERANCE * abs(error(net, net.y)).max())

    if is_output(net, forward(net, net.x)[-1][1]):
        return None
    for slip, z, a in slips.of_forward(net):
        delta = (a - net.y) * net.share if net.cost_reads_z else bp1(net, z, a)
        is_telling = not np.isin(a, (0, 1)).all()  # a factor y or 1 - y would vanish there too
        # The numbers serve for code that reads its targets as labels.
        if agree(answer.biases[-1], bp3(delta)) or (is_telling and is_output(net, a)):
            return Finding("forward", slip=slip)
    one = net.first_sample()
    at_0, at_1 = (error(one, np.full_like(one.y, target)) for target in (0, 1))
    ours = forward(one, one.x)[-1][1][0]
    theirs = np.where(at_0 == at_1, ours, at_0 / (at_0 - at_1))  # where the line crosses 0
    is_in_bp1 = any(agree(theirs, numbers[0], 1e-3) for numbers in slips.of_difference(one))
    if is_in_bp1 or not is_output(one, theirs[None]):
        return None
    k = int(abs(theirs - ours).argmax())
    evidence = (
        f"For one sample, your gradients are those of an output a^[{len(net.weights)}] with "
        f"{theirs[k]:.6g} at [{k}], where it should have {ours[k]:.6g}."
    )
    return Finding("forward", evidence=evidence)


def _in_layer(net: Problem, right: Pass, k: int, answer: Answer) -> Finding | None:
    weight, bias = answer.weights[k], answer.biases[k]
    layer, previous = right.layers[k], right.layers[k - 1].a if k else net.x
    weight_is_right, bias_is_right = agree(weight, layer.grad_weight), agree(bias, layer.grad_bias)
    if weight_is_right and bias_is_right:
        return None

    def recognise(theirs: Floats, ours: Floats, known: Slips) -> str | None:
        """The slip that turns our numbers into theirs: a known one, a factor, or both."""
        if not theirs.any():
            return "it is all zeros, as if it were never filled in"
        for slip, numbers in [(None, ours), *known]:
            # One number is a multiple of any other, and so is all that follows from it.
            if min(np.count_nonzero(layer.delta), np.count_nonzero(theirs)) < 2:
                if slip and agree(theirs, numbers):
                    return slip
            elif (c := factor(theirs, numbers)) is not None:
                return ", and ".join(filter(None, [slip, name_factor(c, net)])) or None
        return None

    def explain(equation: str, symbol: str, theirs: Floats, ours: Floats, known: Slips) -> Finding:
        evidence = _evidence(f"{symbol}^[{k + 1}]", theirs, ours)
        return Finding(equation, k + 1, recognise(theirs, ours, known), evidence)

    by_bias = explain("BP3", "∂C/∂b", bias, layer.grad_bias, slips.of_bias(layer.delta))
    by_weight = explain("BP4", "∂C/∂W", weight, layer.grad_weight, slips.of_weight(net, right, k))
    if weight_is_right or bias_is_right:  # so δ is right
        return by_weight if bias_is_right else by_bias
    equation = "BP1" if k == len(net.weights) - 1 else "BP2"
    if answer.deltas is not None:
        delta = answer.deltas[k]
        # Dividing by the batch size may be left to BP3 and BP4.
        if agree(delta, layer.delta) or agree(delta / len(net.x), layer.delta):
            return by_bias
        return explain(equation, "δ", delta, layer.delta, slips.of_delta(net, right, k))

    # A wrong δ spoils both gradients alike.
    def both(delta: Floats) -> Floats:
        return np.append(bp4(delta, previous), bp3(delta))

    known = [(s, d) for s, d in slips.of_delta(net, right, k) if d.shape == layer.delta.shape]
    slip = recognise(np.append(weight, bias), both(layer.delta), ((s, both(d)) for s, d in known))
    if slip is None and by_bias.slip:
        return by_bias
    slip = slip or recognise(bias, layer.grad_bias, ((s, bp3(d)) for s, d in known))
    return Finding(equation, k + 1, slip, by_bias.evidence)


def _evidence(symbol: str, theirs: Floats, ours: Floats) -> str:
    if theirs.shape != ours.shape:
        return f"Your {symbol} has shape {theirs.shape}, but should have shape {ours.shape}."
    index = np.unravel_index(abs(theirs - ours).argmax(), ours.shape)
    place = [int(k) for k in index]
    return f"Your {symbol} has {theirs[index]:.6g} at {place}, but should have {ours[index]:.6g}."
