"""`grade`: running someone's own backpropagation, and naming the first thing that is wrong."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...autograd.tensor import as_tensor
from ...nn.checks import one_of
from ..tables import Printable, Table
from . import slips
from .equations import Pass, Problem, backpropagate, bp3, bp4
from .formulas import ACTIVATIONS, COSTS, Floats
from .slips import Slips, agree, factor, name_factor

# Widths, and samples in the batch. With equal widths a misplaced transpose still runs, and so can
# be named. In the first net no two of the factors that `name_factor` knows are equal.
_NETS = (
    ((7, 7, 7, 7), 5),
    ((3, 6, 4, 7), 5),
    ((6, 6, 6), 6),
    ((4, 3), 7),
    ((2, 3, 6, 2, 4, 3), 1),
    ((2, 5, 1), 3),
)
_REVERSED = "the lists run from the output to the input, and must be reversed"
_FORMULAS = {
    "forward": "zˡ = Wˡaˡ⁻¹ + bˡ",
    "BP1": "δᴸ = ∇ₐC ⊙ φ'(zᴸ)",
    "BP2": "δˡ = ((Wˡ⁺¹)ᵀ δˡ⁺¹) ⊙ φ'(zˡ)",
    "BP3": "∂C/∂bˡⱼ = δˡⱼ",
    "BP4": "∂C/∂Wˡⱼₖ = aˡ⁻¹ₖ δˡⱼ",
}


@dataclass(frozen=True)
class Finding:
    """What went wrong on one net. The fields that do not apply are None."""

    equation: str | None = None  # forward, BP1, BP2, BP3 or BP4
    layer: int | None = None  # counted from 1
    slip: str | None = None  # in words, if it is a known one
    evidence: str = ""
    error: BaseException | None = None  # raised by the function

    def __str__(self) -> str:
        if self.equation is None:
            return self.evidence
        where = "" if self.layer is None else f" in layer {self.layer}"
        title = "The forward pass" if self.equation == "forward" else self.equation
        slip = f": {self.slip}" if self.slip else ""
        lines = [f"{title} is wrong{where}{slip}.", f"It should be {_FORMULAS[self.equation]}."]
        return "\n".join([*lines, self.evidence]).strip()


@dataclass(frozen=True, repr=False)
class Grade(Printable, Finding):
    """The outcome of `grade`: the clearest finding, and the finding on each net. True if passed."""

    nets: Sequence[tuple[str, Finding | None]] = ()

    __str__ = Printable.__repr__

    @property
    def passed(self) -> bool:
        """Whether every gradient of every net was right."""
        return all(finding is None for _, finding in self.nets)

    def __bool__(self) -> bool:
        return self.passed

    def blocks(self) -> list[str | Table]:
        """The finding, and a line for each net."""
        headline = "Passed: BP1-BP4 are right." if self else Finding.__str__(self)
        rows = [[net, _in_brief(finding)] for net, finding in self.nets]
        return [headline, Table(["net", "outcome"], rows)]


def _in_brief(finding: Finding | None) -> str:
    if finding is None:
        return "right"
    if finding.error is not None:
        return f"raised {type(finding.error).__name__}"
    where = "" if finding.layer is None else f" in layer {finding.layer}"
    return f"{finding.equation or 'the result'} is wrong{where}"


def grade(
    fn: Callable[..., Any],
    activation: str = "sigmoid",
    output_activation: str | None = None,
    cost: str = "quadratic",
    *,
    samples: str = "rows",
    batch: bool = True,
) -> Grade:
    """Run your own NumPy backpropagation on generated nets, and say what is wrong with it.

    `fn(weights, biases, x, y)` gets a list of matrices of shape (nout, nin), a list of vectors,
    and a batch with one sample per row. It returns `(grad_weights, grad_biases)`, two lists, for
    the mean cost over the batch. A third list, of each layer's δ, makes the diagnosis sharper.

    With `samples="columns"`, samples and biases are columns. With `batch=False` there is one
    sample: a flat vector, or a column. The output layer has the `activation` of the others, or
    the one that a cross-entropy `cost` calls for, unless `output_activation` is given.

    A failure, even an exception in `fn`, is returned and not raised: write `assert grade(fn)`.
    """
    if not callable(fn):
        raise TypeError("grade takes a function: fn(weights, biases, x, y)")
    chosen = COSTS[one_of("cost", cost, COSTS)]
    hidden = ACTIVATIONS[one_of("activation", activation, ACTIVATIONS)]
    last = output_activation or chosen.absorbs or activation
    output = ACTIVATIONS[one_of("output_activation", last, ACTIVATIONS)]
    if "step" in (activation, last):
        raise ValueError("step makes every gradient behind it 0, so there is nothing to grade")
    columns = one_of("samples", samples, ("rows", "columns")) == "columns"
    rng, nets = np.random.default_rng(0), []
    for widths, count in _NETS:
        if widths[-1] == 1 and (cost == "cross_entropy" or last == "softmax"):
            continue
        weights, biases, x, y = _draw(widths, count if batch else 1, cost, rng)
        net = Problem(weights, biases, [hidden] * (len(weights) - 1) + [output], x, y, chosen)
        title = f"{'-'.join(map(str, widths))}, batch of {len(x)}"
        nets.append((title, _try(fn, net, columns, batch)))
    findings = [finding for _, finding in nets if finding is not None]
    clearest = min(findings, key=lambda f: (not f.slip, not f.equation), default=Finding())
    if clearest.error is not None and nets[0][1] is None and nets[1][1] is clearest:
        hint = "It runs when all layers have one width, so look at the shapes and transposes."
        clearest = replace(clearest, evidence=f"{clearest.evidence}\n{hint}")
    return Grade(**vars(clearest), nets=nets)


def _draw(
    widths: Sequence[int], count: int, cost: str, rng: np.random.Generator
) -> tuple[list[Floats], list[Floats], Floats, Floats]:
    shapes = zip(widths[1:], widths, strict=False)
    weights = [rng.normal(0, nin**-0.5, (nout, nin)) for nout, nin in shapes]
    biases = [rng.uniform(0.1, 0.6, nout) for nout in widths[1:]]  # so that most ReLUs are alive
    one_hot = np.eye(widths[-1])[rng.integers(0, widths[-1], count)]
    y = one_hot if cost == "cross_entropy" else rng.integers(0, 2, one_hot.shape) * 1.0
    return weights, biases, rng.normal(size=(count, widths[0])), y


@np.errstate(all="ignore")
def _try(fn: Callable[..., Any], net: Problem, columns: bool, batch: bool) -> Finding | None:
    biases = [(bias[:, None] if columns else bias).copy() for bias in net.biases]
    x, y = ((v.T if columns else v if batch else v[0]).copy() for v in (net.x, net.y))
    try:
        result = _computed(fn([weight.copy() for weight in net.weights], biases, x, y))
    except (Exception, SystemExit) as error:
        return Finding(evidence=_describe(error), error=error)
    try:
        answer = _unpack(result, net, columns)
    except (TypeError, ValueError):
        return Finding(
            evidence="The function must return (grad_weights, grad_biases): two lists, each with "
            f"an array for each of the {len(net.weights)} layers."
        )
    return _diagnose(net, *answer)


def _computed(result: Any) -> Any:
    """Run any generators in a result now, since they hold code of the function's too."""
    return [*map(_computed, result)] if isinstance(result, Iterator | tuple | list) else result


def _describe(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
    message = f"The function raised {type(error).__name__}: {error}"
    if not frames:
        return f"{message}\nIt is called as fn(weights, biases, x, y)."
    last = [frame for frame in frames if frame.filename == frames[0].filename][-1]
    return f"{message}\n  at {last.filename}, line {last.lineno}: {last.line}"


def _unpack(
    result: Any, net: Problem, columns: bool
) -> tuple[list[Floats], list[Floats], list[Floats] | None]:
    lists = [[as_tensor(array, np.float64).numpy() for array in part] for part in result]
    weights, biases, *deltas = lists
    if len(deltas) > 1 or any(len(part) != len(net.weights) for part in lists):
        raise ValueError
    sizes = [weight.size for weight in net.weights]
    if [array.size for array in biases] == sizes != [array.size for array in weights]:
        weights, biases = biases, weights  # the order in Nielsen's book
    biases = [b.ravel() if b.ndim < 3 and b.size == max(b.shape, default=0) else b for b in biases]
    rows = [np.atleast_2d(delta.T if columns else delta) for part in deltas for delta in part]
    return weights, biases, rows or None


def _diagnose(
    net: Problem, weights: list[Floats], biases: list[Floats], deltas: list[Floats] | None
) -> Finding | None:
    """The first thing to go wrong, on the way from the output to the input."""
    right = backpropagate(net)
    wrong = [k for k, layer in enumerate(right.layers) if not agree(weights[k], layer.grad_weight)]
    if wrong and all(map(agree, weights[::-1], (layer.grad_weight for layer in right.layers))):
        return Finding(slip=_REVERSED, evidence=f"The gradients are right, but {_REVERSED}.")
    for slip, mistaken in slips.of_forward(net) if wrong else ():
        if agree(biases[-1], mistaken.layers[-1].grad_bias) and len(wrong) == len(weights):
            return Finding("forward", slip=slip)
    for k in reversed(range(len(weights))):
        if finding := _in_layer(
            net, right, k, weights[k], biases[k], deltas[k] if deltas else None
        ):
            return finding
    return None


def _in_layer(
    net: Problem, right: Pass, k: int, weight: Floats, bias: Floats, delta: Floats | None
) -> Finding | None:
    layer, previous = right.layers[k], right.layers[k - 1].a if k else net.x
    weight_is_right, bias_is_right = agree(weight, layer.grad_weight), agree(bias, layer.grad_bias)
    if weight_is_right and bias_is_right:
        return None

    def explain(equation: str, symbol: str, theirs: Floats, ours: Floats, known: Slips) -> Finding:
        slip = _recognise(theirs, ours, known, net)
        return Finding(equation, k + 1, slip, _evidence(symbol, theirs, ours))

    by_bias = explain("BP3", "∂C/∂b", bias, layer.grad_bias, slips.of_bias(layer.delta))
    by_weight = explain("BP4", "∂C/∂W", weight, layer.grad_weight, slips.of_weight(net, right, k))
    if weight_is_right or bias_is_right:  # so δ is right
        return by_weight if bias_is_right else by_bias
    equation = "BP1" if k == len(net.weights) - 1 else "BP2"
    if delta is not None:
        # Dividing by the batch size may be left to BP3 and BP4.
        if agree(delta, layer.delta) or agree(delta / len(net.x), layer.delta):
            return by_bias
        return explain(equation, "δ", delta, layer.delta, slips.of_delta(net, right, k))

    # A wrong δ spoils both gradients alike.
    def both(delta: Floats) -> Floats:
        return np.append(bp4(delta, previous), bp3(delta))

    candidates = [
        (slip, wrong)
        for slip, wrong in slips.of_delta(net, right, k)
        if wrong.shape == layer.delta.shape
    ]
    slip = _recognise(
        np.append(weight, bias), both(layer.delta), ((s, both(d)) for s, d in candidates), net
    )
    if slip is None and by_bias.slip:
        return by_bias
    slip = slip or _recognise(bias, layer.grad_bias, ((s, bp3(d)) for s, d in candidates), net)
    return Finding(equation, k + 1, slip, by_bias.evidence)


def _recognise(theirs: Floats, ours: Floats, known: Slips, net: Problem) -> str | None:
    """The slip that turns our numbers into theirs: a known one, a factor, or both."""
    if not theirs.any():
        return "it is all zeros, as if it were never filled in"
    for slip, numbers in [(None, ours), *known]:
        # One number is a multiple of any other, which shows nothing.
        if (c := factor(theirs, numbers)) is not None and (
            theirs.size > 1 or agree(theirs, numbers)
        ):
            return ", and ".join(filter(None, [slip, name_factor(c, net)])) or None
    return None


def _evidence(symbol: str, theirs: Floats, ours: Floats) -> str:
    if theirs.shape != ours.shape:
        return f"Your {symbol} has shape {theirs.shape}, but should have shape {ours.shape}."
    index = np.unravel_index(abs(theirs - ours).argmax(), ours.shape)
    place = f"{symbol}{[int(k) for k in index]}"
    return f"Your {place} is {theirs[index]:.6g}, but should be {ours[index]:.6g}."
