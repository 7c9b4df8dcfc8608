"""`gradcheck`: from the evidence of finite differences and of single ops to a verdict."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..autograd import ops
from ..autograd.data import HiddenValueError
from ..autograd.modes import changed_mode, is_tracing
from ..autograd.safety.anomaly import AnomalyError, detect_anomaly
from ..autograd.safety.undo import Snapshot
from .arguments import Arguments, is_model
from .comparison import Comparison, index_of
from .functions import ArrayFunction, Function, TensorFunction
from .report import GradientError, Report
from .rules import RuleCheck, find_leak, source_of
from .tables import subscript

_MOST_ELEMENTS = 5000
_MOST_WORK = 10**8  # elements checked one by one, times all the elements
_DIRECTIONS = 4


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    order: int = 1,
    loss: Callable[[Any, Any], Any] | None = None,
    gradient: Callable[..., Any] | bool | None = None,
) -> Report:
    """Show that the gradient of `f` at `inputs` is right, or raise `GradientError`.

        gradcheck(lambda a, b: (a @ b).tanh(), a, b)       # any outputs, any inputs
        gradcheck(model, x, y, loss=F.cross_entropy)       # a model's parameters, and x
        gradcheck(np.sin, x, gradient=np.cos)              # plain NumPy

    Every floating-point input is differentiated, in float64 (a complex one part by part), as
    are the parameters of a model that is `f` or an input. There is no step or tolerance to choose.
    `order=2` also checks the second derivatives. With `loss`, the last input is the target, and is
    held fixed. `gradient` takes the same inputs as `f`; True means that `f` returns both.

    The report, returned or attached to the error, prints as a table. Values, `.grad` and the
    library's random generator are left as they were.
    """
    _validate(f, inputs, order, loss, gradient)
    arguments = Arguments(f, inputs if loss is None else inputs[:-1])

    def call() -> Any:
        result = f(*arguments.given())
        return result if loss is None else loss(result, inputs[-1])

    rng, before = np.random.default_rng(0), Snapshot()
    try:
        with changed_mode(interpreter=None):
            if gradient:
                report = _check(ArrayFunction(f, arguments, gradient), rng)
            else:
                report = _check_orders(TensorFunction(call, arguments.variables), order, rng)
    except HiddenValueError as error:
        error.add_note(
            "gradcheck differentiates every floating-point input; to hold one fixed, close over it "
            "with a lambda. To check a plain NumPy function, pass its gradient as gradient=..."
        )
        raise
    finally:
        before.restore()
    if arguments.integers:
        report.notes.append(f"Integers are held fixed: {', '.join(arguments.integers)}.")
    if report.verdict != "right":
        raise GradientError(report)
    return report


def _validate(f: Any, inputs: Sequence[Any], order: Any, loss: Any, gradient: Any) -> None:
    if is_tracing():
        raise RuntimeError("gradcheck cannot be compiled; pass it the compiled function instead")
    if not callable(f):
        raise TypeError(f"gradcheck takes a function and then its inputs, not a {type(f).__name__}")
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    if loss is not None and not (callable(loss) and len(inputs) >= 2):
        raise TypeError("with a loss function, write gradcheck(model, x, y, loss=F.mse_loss)")
    if not (gradient is None or isinstance(gradient, bool) or callable(gradient)):
        raise TypeError("gradient must be a function of the inputs, or True if f returns it too")
    if gradient and (order > 1 or loss is not None or any(map(is_model, (f, *inputs)))):
        raise ValueError(
            "gradient= is for the first derivative of a function of arrays, with no model or "
            "loss. For a hand-written Hessian, write gradcheck(gradient, x, gradient=hessian)"
        )


def _check_orders(function: TensorFunction, order: int, rng: np.random.Generator) -> Report:
    report = _check(function, rng)
    for reached in range(2, order + 1):
        if report.verdict == "right":
            function = function.derivative(rng)
            report = _check(function, rng)
            report.order = reached
    return report


def _check(function: Function, rng: np.random.Generator) -> Report:
    if not function.output.size:
        raise ValueError("the function's result is empty, so there is no gradient to check")
    if obstacle := _not_finite(function) or _not_movable(function) or _not_repeatable(function):
        return Report("inconclusive", notes=[obstacle])
    comparison = Comparison(function, rng)
    if not comparison.is_finite():
        return Report("inconclusive", notes=[_gradient_not_finite(function, comparison)])
    directions = _directions([x.size for x in function.point])
    checked = [
        comparison.check(which, name, directions[which])
        for which, name in enumerate(function.variables)
        if np.isfinite(function.point[which]).any()
    ]
    found = {entry.worst.status for entry in checked}
    report = Report("right", inputs=checked)
    if isinstance(function, TensorFunction):
        _decide_with_graph(report, function, rng)
    elif "wrong" in found:
        report.verdict = "wrong"
    elif "hidden" in found:
        _doubt(report, "hidden", "Rounding or a kink hides the derivative by {}.")
    if "jump" in found and report.verdict == "right":
        _doubt(report, "jump", "The function jumps at {}, so it has no derivative there.")
    report.notes += _caveats(function, comparison, report)
    return report


def _caveats(function: Function, comparison: Comparison, report: Report) -> Iterator[str]:
    """What the check left out, or saw only in part."""
    if names := [name for name, x in function.variables.items() if ops.is_complex(x)]:
        yield f"The last index of {', '.join(names)} is 0 for a real part, 1 for an imaginary one."
    if report.idle:
        yield f"The result does not change with {', '.join(report.idle)}."
    for name, x in zip(function.variables, function.point, strict=True):
        if not np.isfinite(x).all():
            yield f"The NaN or infinite elements of {name} are held fixed."
    if any(each.count("small") for each in report.inputs):
        yield "The small derivatives are right only to a millionth of their input's largest."
    if any(each.directions for each in report.inputs):
        yield "Large inputs were checked along random directions."
    if comparison.weights is not None:
        yield "The many outputs were checked in random weighted sums."


def _directions(sizes: Sequence[int]) -> list[int]:
    """For each input, 0 to check it element by element, the smallest first while work allows."""
    budget = min(_MOST_ELEMENTS, _MOST_WORK // sum(sizes))
    plan = [_DIRECTIONS] * len(sizes)
    for which in np.argsort(sizes, kind="stable"):
        budget -= sizes[which]
        if budget >= 0 or sizes[which] <= _DIRECTIONS:
            plan[which] = 0
    return plan


def _doubt(report: Report, status: str, message: str) -> None:
    first = next(checked for checked in report.inputs if checked.worst.status == status)
    report.verdict = "inconclusive"
    report.notes.append(message.replace("{}", first.worst.place(first.name), 1))


def _decide_with_graph(report: Report, function: TensorFunction, rng: np.random.Generator) -> None:
    entries = [entry for checked in report.inputs for entry in checked.entries]
    worst = [checked.worst for checked in report.inputs]
    # Where several kinks meet, right rules can add up to a value outside the one-sided slopes.
    wrong = any(entry.status == "wrong" for entry in worst) and any(
        entry.status == "wrong" and not entry.gap for entry in (*worst, *entries)
    )
    unproven = any(entry.status in ("hidden", "wrong") for entry in worst)
    unconfirmed = any(e.status in ("small", "hidden", "wrong") or e.index is None for e in entries)
    rules = RuleCheck(function, rng, unconfirmed, every=False)
    if unproven and not rules.faults and not rules.complete:
        rules = RuleCheck(function, rng, unconfirmed, every=True)
    report.faults = rules.faults
    leak = functools.cache(lambda: find_leak(function, rng, function.variables))

    if rules.faults:
        report.verdict = "wrong"
        if not wrong:
            report.notes.append("In the whole function this fault is hidden, or cancels out.")
    elif wrong and rules.imprecise and not leak():
        node = rules.imprecise[0]
        report.verdict = "inconclusive"
        report.notes.append(
            f"The rule of {node.op.name} is right, but its result here is so small that rounding "
            f"has taken its digits.\n  at {source_of(node)}"
        )
    elif wrong and report.kinks and not leak():
        report.verdict = "inconclusive"
        report.notes.append(
            "No rule is at fault, but kinks meet here, as at a tie in a sort, and the function "
            "has no derivative to compare with. Move the input a little."
        )
    elif wrong:
        report.verdict = "wrong"
        report.notes.append(_without_a_faulty_op(rules, leak()))
    elif unproven:
        _fall_back_on_ops(report, rules, leak())
    elif report.idle and (lost := find_leak(function, rng, report.idle)):
        _fall_back_on_ops(report, rules, lost)  # not unused, but used too faintly to be seen


def _without_a_faulty_op(rules: RuleCheck, leak: str | None) -> str:
    if leak is None and rules.kinked:
        names = ", ".join(sorted({node.op.name for node in rules.kinked}))
        return (
            f"No rule is at fault, but the kinks of {names} cancel here. Move the input a little."
        )
    advice = "Look for .detach(), .data, .item(), .numpy() or no_grad"
    if leak is None:
        return f"No rule is at fault. {advice}, or for a branch on a value."
    return f"No rule is at fault, but a value has lost its gradient. {advice} before {leak}"


def _fall_back_on_ops(report: Report, rules: RuleCheck, leak: str | None) -> None:
    if leak is not None:
        obstacle = f"a value that depends on the inputs has no gradient: {leak}"
    elif rules.unseen:
        node = rules.unseen[0]
        obstacle = f"{node.op.name} cannot be checked on its own either.\n  at {source_of(node)}"
    else:
        report.notes.append(
            "Rounding or kinks hide some derivatives of the whole function, so its ops were "
            "checked one by one, and all are right."
        )
        for checked in report.inputs:
            checked.excuse_kinks()
        return
    report.verdict = "inconclusive"
    report.notes.append(f"Rounding or kinks hide some derivatives, and {obstacle}")


def _not_finite(function: Function) -> str | None:
    bad = np.flatnonzero(~np.isfinite(function.output))
    if not bad.size:
        return None
    value = str(function.output[bad[0]]).replace("nan", "NaN")
    message = f"The function gives {value} at output{subscript(function.locate(int(bad[0])))}."
    for node in reversed(function.nodes) if isinstance(function, TensorFunction) else ():
        if node.parents and not np.isfinite(ops.flat_results(node.value)).all():
            return f"{message} The first op to do so is {node.op.name}.\n  at {source_of(node)}"
    return message


def _not_movable(function: Function) -> str | None:
    if any(np.isfinite(x).any() for x in function.point):
        return None
    return "Every input is NaN or infinite, so there is no step to take."


def _not_repeatable(function: Function) -> str | None:
    before = Snapshot()
    for _ in range(20):  # a tossed coin can fall the same way a few times
        same = np.array_equal(function.evaluate(function.point), function.output)
        if not same or before.has_drawn():
            return (
                "The function draws random numbers or keeps state, so two calls differ. Call "
                "model.eval(), or fix the draws by calling tn.seed(0) inside the function."
            )
    return None


def _gradient_not_finite(function: Function, comparison: Comparison) -> str:
    which = next(k for k, j in enumerate(comparison.jacobians) if not np.isfinite(j).all())
    element = int(np.argwhere(~np.isfinite(comparison.jacobians[which]))[0, 1])
    place = [*function.variables][which] + subscript(index_of(element, function.point[which].shape))
    message = f"The gradient is NaN or infinite at {place}, so it cannot be compared."
    if isinstance(function, TensorFunction):
        try:
            with detect_anomaly():
                function.gradients(np.ones(function.output.size))
        except AnomalyError as error:
            return f"{message}\n{error}"
    return message
