"""`grade`: running someone's own backpropagation, and naming the first thing that is wrong."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...nn.checks import one_of
from ..tables import Printable, Table
from .calling import Answer, Failure, Layout, best_trial
from .diagnosis import Finding, diagnose
from .equations import Problem, backpropagate
from .formulas import ACTIVATIONS, COSTS, Floats
from .slips import agree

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


@dataclass(frozen=True, repr=False)
class Grade(Printable, Finding):
    """The outcome of `grade`: the clearest finding, and the finding on each net. True if passed."""

    nets: Sequence[tuple[str, Finding | None]] = ()
    samples: str = "rows"  # the layout in which the function was graded
    advice: Sequence[str] = ()  # on arguments of `grade` that do not suit the function

    __str__ = Printable.__repr__

    @property
    def passed(self) -> bool:
        """Whether every gradient of every net was right, in the layout that was asked for."""
        return not self.advice and all(finding is None for _, finding in self.nets)

    def __bool__(self) -> bool:
        return self.passed

    def blocks(self) -> list[str | Table]:
        """The finding, and a line for each net."""
        lines = ["Passed: BP1-BP4 are right."] if self else [*self.advice, self.words()]
        rows = [[net, "right" if found is None else found.brief()] for net, found in self.nets]
        title = "With samples in columns:" if self.samples == "columns" else ""
        return ["\n".join(lines).strip(), Table(["net", "outcome"], rows, title)]


@np.errstate(all="ignore")
def grade(
    fn: Callable[..., Any],
    activation: str = "sigmoid",
    output_activation: str | None = None,
    cost: str = "quadratic",
    *,
    samples: str | None = None,
    batch: bool = True,
) -> Grade:
    """Run your own NumPy backpropagation on generated nets, and say what is wrong with it.

    `fn(weights, biases, x, y)` gets a list of matrices of shape (nout, nin), a list of vectors,
    and a batch of samples. It returns `(grad_weights, grad_biases)`, two lists, for the mean cost
    over the batch. A third list, of each layer's δ, makes the diagnosis sharper.

    Samples are rows or columns, whichever `fn` takes; `samples` insists on "rows" or "columns".
    With `batch=False` there is one sample. The output layer has the `activation` of the others, or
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
    if samples is not None:
        one_of("samples", samples, ("rows", "columns"))
    rng, nets = np.random.default_rng(0), []
    for widths, count in _NETS:
        if widths[-1] > 1 or not (cost == "cross_entropy" or last == "softmax"):
            weights, biases, x, y = _draw(widths, count, cost, rng)
            activations = [hidden] * (len(weights) - 1) + [output]
            nets.append(Problem(weights, biases, activations, x, y, chosen))

    call, outcomes = best_trial(fn, nets, samples, batch)
    found = [diagnose(call, net, answer) for net, answer in outcomes]
    # An equation with no slip named is trusted only from the first net that fails: a later one may
    # run by an accident of its shapes.
    clearest = min(filter(None, found), key=lambda finding: not finding.slip, default=Finding())
    fields = vars(clearest).copy()
    if clearest.error is not None and found[0] is None and found[1] is clearest:
        hint = "It runs when all layers have one width, so look at the shapes and transposes."
        fields["evidence"] += f"\n{hint}"
    other_net = None if found[0] is None else _on_net(*outcomes[0])
    advice = [_on_layout(call.layout, samples, batch), other_net]
    rows = [(_title(net), finding) for (net, _), finding in zip(outcomes, found, strict=True)]
    return Grade(**fields, nets=rows, samples=call.layout.samples, advice=[*filter(None, advice)])


def _draw(
    widths: Sequence[int], count: int, cost: str, rng: np.random.Generator
) -> tuple[list[Floats], list[Floats], Floats, Floats]:
    shapes = zip(widths[1:], widths, strict=False)
    weights = [rng.normal(0, nin**-0.5, (nout, nin)) for nout, nin in shapes]
    biases = [rng.uniform(0.1, 0.6, nout) for nout in widths[1:]]  # so that most ReLUs are alive
    one_hot = np.eye(widths[-1])[rng.integers(0, widths[-1], count)]
    y = one_hot if cost == "cross_entropy" else rng.integers(0, 2, one_hot.shape) * 1.0
    return weights, biases, rng.normal(size=(count, widths[0])), y


def _title(net: Problem) -> str:
    widths = [net.x.shape[1], *map(len, net.weights)]
    return f"{'-'.join(map(str, widths))}, batch of {len(net.x)}"


def _on_layout(layout: Layout, samples: str | None, batch: bool) -> str | None:
    """What to say if the function was written for another layout than was asked for."""
    needed = [f'samples="{layout.samples}"'] * (samples not in (None, layout.samples))
    needed += [f"batch={layout.batch}"] * (layout.batch != batch)
    if not needed:
        return None
    one = "a flat vector" if layout.flat_samples else f"a {layout.samples.removesuffix('s')}"
    takes = f"a batch with samples in {layout.samples}" if layout.batch else f"one sample, as {one}"
    return (
        f"The function takes {takes}, which is not what was asked for. If you meant that, pass "
        f"{', '.join(needed)} to grade. The outcomes below are for that layout."
    )


def _on_net(net: Problem, answer: Answer | Failure) -> str | None:
    """What to say if the function is right for other activations, or for another cost."""
    if isinstance(answer, Failure):
        return None
    for hidden, cost in itertools.product(ACTIVATIONS, COSTS.values()):
        for last in [cost.absorbs] if cost.absorbs else [hidden, "identity", "sigmoid", "softmax"]:
            activations = [ACTIVATIONS[hidden]] * (len(net.weights) - 1) + [ACTIVATIONS[last]]
            layers = backpropagate(net._replace(activations=activations, cost=cost)).layers
            if layers[0].grad_weight.any() and all(
                agree(weight, layer.grad_weight) and agree(bias, layer.grad_bias)
                for weight, bias, layer in zip(answer.weights, answer.biases, layers, strict=True)
            ):
                return (
                    "The gradients are those of another net. If you meant that one, pass "
                    f'activation="{hidden}", output_activation="{last}", cost="{cost.name}" to '
                    "grade. If not:"
                )
    return None
