"""Calling someone's own backpropagation, in the layout that it was written for."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...autograd.tensor import as_tensor
from .equations import Problem, backpropagate
from .formulas import Floats
from .slips import agree


class Answer(NamedTuple):
    """What a function returned, with vectors for the biases and a row of δ for each sample."""

    weights: list[Floats]
    biases: list[Floats]
    deltas: list[Floats] | None


class Failure(NamedTuple):
    """Why a function gave no answer."""

    words: str
    error: BaseException | None = None


class Layout(NamedTuple):
    """How a function wants its arguments."""

    samples: str  # rows or columns
    batch: bool
    flat_samples: bool = False
    flat_biases: bool = True


# Where two fit a function equally well, the earlier is taken.
LAYOUTS = (
    Layout("rows", batch=True),
    Layout("columns", batch=True, flat_biases=False),
    Layout("columns", batch=True),
    Layout("rows", batch=False, flat_samples=True),
    Layout("columns", batch=False, flat_biases=False),
    Layout("rows", batch=False),
    Layout("columns", batch=False),
)


class Caller(NamedTuple):
    """A function and its layout."""

    fn: Callable[..., Any]
    layout: Layout

    def __call__(self, net: Problem) -> Answer | Failure:
        columns = self.layout.samples == "columns"
        biases = [(b if self.layout.flat_biases else b[:, None]).copy() for b in net.biases]
        x, y = (v[0] if self.layout.flat_samples else v.T if columns else v for v in (net.x, net.y))
        try:
            result = _computed(self.fn([w.copy() for w in net.weights], biases, x.copy(), y.copy()))
        except (Exception, SystemExit) as error:
            return Failure(_describe(error), error)
        try:
            return _unpack(result, net, columns)
        except (TypeError, ValueError):
            return Failure(
                "The function must return (grad_weights, grad_biases): two lists, each with an "
                f"array for each of the {len(net.weights)} layers."
            )


class Trial(NamedTuple):
    """What a function gave for each net, in one layout."""

    call: Caller
    outcomes: list[tuple[Problem, Answer | Failure]]

    def shapes(self, square: bool = False) -> list[bool]:
        """For each gradient that was asked for, whether it came in the right shape.

        Nets of one width, on which almost any layout runs, count only if `square` is set.
        """
        return [
            isinstance(answer, Answer) and getattr(answer, part)[k].shape == array.shape
            for net, answer in self.outcomes
            if square or net.x.shape[1] != net.y.shape[1]
            for part in ("weights", "biases")
            for k, array in enumerate(getattr(net, part))
        ]

    def averages(self) -> bool:
        """Whether any gradient is right for several samples, which shows that they are expected."""
        return any(
            agree(answer.weights[k], layer.grad_weight) or agree(answer.biases[k], layer.grad_bias)
            for net, answer in self.outcomes
            if isinstance(answer, Answer) and len(net.x) > 1
            for k, layer in enumerate(backpropagate(net).layers)
        )

    def clashes(self) -> int:
        """How many nets raised what NumPy raises for shapes that do not match."""
        return sum(isinstance(getattr(out, "error", None), ValueError) for _, out in self.outcomes)


def best_trial(
    fn: Callable[..., Any], nets: Sequence[Problem], samples: str | None, batch: bool
) -> Trial:
    """Run `fn` in the layout that was asked for or, if the shapes go wrong, in the one that fits.

    Shapes decide, so that code with a slip in it is still read in its own layout.
    """

    def is_asked(layout: Layout) -> tuple[bool, bool]:
        return layout.batch == batch, samples in (None, layout.samples)

    def fit(trial: Trial) -> tuple[Any, ...]:
        hints = -trial.clashes(), sum(trial.shapes(square=True))
        return trial.averages(), sum(trial.shapes()), is_asked(trial.call.layout), hints

    trials = []
    for layout in sorted(LAYOUTS, key=is_asked, reverse=True):
        call = Caller(fn, layout)
        given = nets if layout.batch else [net.first_sample() for net in nets]
        trials.append(Trial(call, [(net, call(net)) for net in given]))
        if all(trials[-1].shapes()) and all(is_asked(layout)):
            return trials[-1]
    return max(trials, key=fit)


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


def _unpack(result: Any, net: Problem, columns: bool) -> Answer:
    lists = [[as_tensor(array, np.float64).numpy() for array in part] for part in result]
    weights, biases, *deltas = lists
    if len(deltas) > 1 or any(len(part) != len(net.weights) for part in lists):
        raise ValueError
    sizes = [weight.size for weight in net.weights]
    if [array.size for array in biases] == sizes != [array.size for array in weights]:
        weights, biases = biases, weights  # the order in Nielsen's book
    biases = [b.ravel() if b.ndim < 3 and b.size == max(b.shape, default=0) else b for b in biases]
    rows = [np.atleast_2d(delta.T if columns else delta) for part in deltas for delta in part]
    return Answer(weights, biases, rows or None)
