"""Slopes by finite differences that choose their own step and bound their own error.

A large step is spoilt by curvature and a small one by rounding, and where the good steps lie
depends on the function. `estimate` looks for them. A disagreement that it finds is only a
suspicion: `examine` then tries every scale before it calls a claimed slope wrong.

Everything here works on all of a function's outputs at once.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]

EPS = float(np.finfo(np.float64).eps)
MATCH = 1e-7  # two slopes this close, relatively, are the same
SHARP = 1e-6  # the relative error at which the search for a better step ends
_UNDERFLOW = math.ulp(0.0)  # the rounding error of a result that is 0 or nearly so
_STRIDE = 32.0  # between the steps that `estimate` tries

# A stencil samples at ± these fractions of its step. They are not powers of two, or rounding
# errors could repeat exactly and pass for a slope.
_FRACTIONS = np.array([16, 9, 5]) / 16


def _extrapolation(first: int, second: int) -> Floats:
    """Richardson's weights for quotients q(h) = q(0) + a h^first + b h^second + ...

    Row 0 gives q(0). Row 1 gives what the last term added to it, which bounds the error.
    """
    basis = _FRACTIONS[:, None] ** np.array([0, first, second])
    with_three, with_two = np.linalg.inv(basis)[0], np.linalg.inv(basis[1:, :2])[0]
    return np.array([with_three / _FRACTIONS, 4 * (with_three - [0, *with_two]) / _FRACTIONS])


_CENTRAL, _GAP, _ONE_SIDED = _extrapolation(2, 4), _extrapolation(1, 3), _extrapolation(1, 2)
_NOISE_GAIN = 16  # about the sum of the weights' sizes


class Slopes(NamedTuple):
    """What finite differences say of each output's slope."""

    value: Floats
    error: Floats
    gap: Floats  # at a kink, the one-sided slopes are value ± gap; elsewhere 0
    noise: Floats  # the part of the error that a larger step would shrink
    size: Floats  # the steepest secant: the yardstick where the slope itself is 0
    jumps: Floats  # 1 where the change does not shrink with the step

    def allows(self, claim: Floats, margin: float = 1) -> Floats:
        """Where `claim` is within the error, or between the slopes of a kink."""
        reach = self.gap + margin * self.error + MATCH * abs(self.value)
        return np.isfinite(reach) & (abs(claim - self.value) <= reach)

    def unless(self, condition: Floats, other: Slopes) -> Slopes:
        """These slopes, but the `other` ones where the condition holds."""
        return Slopes(*np.where(condition, other, self))


class Line:
    """A function along a line through the point being checked.

    `change(t)` is f(point + t) - f(point), NaN outside the domain. `noise` is the rounding
    error of f. `position` is the coordinate that t is added to, which sets the scale of steps.
    """

    def __init__(
        self, change: Callable[[float], Floats], noise: Floats, position: float = 1.0
    ) -> None:
        self.change, self.noise = change, noise
        at_zero = abs(position) < 1e-290
        scale = 1.0 if at_zero else abs(position)
        self.grain = 16 * math.ulp(1e-18 if at_zero else scale)  # keeps position + t exact
        self.finest = 1e-18 if at_zero else 4 * self.grain
        self.first = 2e-3 * scale
        self.coarsest = 0.4 * max(scale, 1.0)

    def slopes(self, step: float) -> Slopes:
        """The slopes as six samples within ±step show them."""
        step -= math.fmod(step, self.grain)
        right = np.array([self.change(t) for t in step * _FRACTIONS]) / step
        left = np.array([self.change(-t) for t in step * _FRACTIONS]) / step
        value, error = _CENTRAL @ (right - left) / 2
        gap, gap_error = abs(_GAP @ (right + left)) / 2
        error = abs(error) + gap_error
        if not (two_sided := np.isfinite(value)).all():  # at the edge of the domain
            inside = np.where(np.isfinite(right).all(0), right, -left)
            one_sided, its_error = _ONE_SIDED @ inside
            value = np.where(two_sided, value, one_sided)
            error = np.where(two_sided, error, abs(its_error))
            gap = np.where(two_sided, gap, 0)
        size = np.fmax.reduce(abs(np.concatenate([right, left])))
        noise = _NOISE_GAIN * ((self.noise + _UNDERFLOW) / step + EPS * size)
        error = np.where(np.isfinite(error + noise), error + noise, np.inf)
        is_kink = gap > 10 * error + SHARP * size
        jumps = (size > 1e3 * noise) & (_is_level(right) | _is_level(left))
        return Slopes(value, error + gap * ~is_kink, gap * is_kink, noise, size, jumps * 1.0)


def _is_level(side: Floats) -> Floats:
    return abs(side[0] - side[2]) < 0.01 * abs(side[0])  # type: ignore[no-any-return]


def _steps(start: float, end: float, stride: float, most: int) -> Floats:
    """Steps after `start` up to `end`, about `stride` apart unless that would take too many."""
    count = math.ceil(abs(math.log(end) - math.log(start)) / math.log(stride))
    return np.geomspace(start, end, min(count, most) + 1)[1:]


def _crediting(slopes: Slopes, claim: Floats) -> Slopes:
    """The error bound is pessimistic, and seven digits do not agree by chance."""
    matches = (abs(slopes.value - claim) < MATCH * abs(claim)) & (slopes.gap == 0)
    bound = np.where(matches, np.minimum(slopes.error, MATCH * abs(claim)), slopes.error)
    return slopes._replace(error=bound)


@np.errstate(all="ignore")
def estimate(line: Line, claim: Floats) -> Slopes:
    """The best slopes that a short search over the step finds."""
    best = first = _crediting(line.slopes(line.first), claim)
    # An output that stays still while others move does not depend on this input.
    unrelated = (first.size == 0) & (claim == 0) & (first.size.any() | (line.noise == 0))

    def unsettled() -> Floats:
        return ~(unrelated | (best.error + best.gap <= SHARP * best.size))  # type: ignore[no-any-return]

    def attempt(step: float) -> Slopes:
        nonlocal best
        new = _crediting(line.slopes(step), claim)
        confirms = new.allows(claim) & (new.error + new.gap < SHARP * abs(claim))
        better = confirms | (new.error + new.gap < best.error + best.gap)
        best = best.unless(unsettled() & better, new)
        return new

    if not unsettled().any():
        return best
    latest = first
    for step in _steps(line.first, line.coarsest, _STRIDE / 2, 6):
        if not (unsettled() & (latest.error < 4 * latest.noise)).any():
            break
        latest = attempt(step)
    latest = first
    for step in _steps(line.first, line.finest, _STRIDE, 12):
        if not (unsettled() & ~(latest.error + latest.gap <= 4 * latest.noise)).any():
            break
        latest = attempt(step)
    return best._replace(jumps=latest.jumps * unsettled())


@np.errstate(all="ignore")
def examine(line: Line, claim: Floats) -> tuple[Slopes, Floats]:
    """The slopes that all scales together support, and where they prove `claim` wrong."""
    steps = _steps(line.finest / 2, line.coarsest, 3.0, 48)
    rungs = Slopes(*np.stack([line.slopes(step) for step in steps], axis=1))
    outputs = np.arange(len(claim))

    def at(levels: Floats) -> Slopes:
        return Slopes(*(field[levels, outputs] for field in rungs))

    # A function can look still only because the step is lost in rounding, so stillness counts
    # only if it lasts up to an ordinary step.
    still = rungs.size <= rungs.noise
    still &= still[np.searchsorted(steps, line.first)]
    accuses = ~rungs.allows(claim, margin=4) & (still | (rungs.error < 0.02 * rungs.size))
    accuses &= np.isfinite(rungs.error)
    coarser = Slopes(*(field[1:] for field in rungs))
    steady = abs(np.diff(rungs.value, axis=0)) <= 2 * (rungs.error[:-1] + coarser.error)
    in_a_row = np.zeros_like(accuses)
    in_a_row[1:-1] = accuses[:-2] & accuses[1:-1] & accuses[2:] & steady[:-1] & steady[1:]

    finest = at(in_a_row.argmax(0))
    candidates = in_a_row & finest.allows(rungs.value, margin=4)
    accuser = at(np.where(candidates, rungs.error + rungs.gap, np.inf).argmin(0))
    accused = in_a_row.any(0)

    # Rounding can swallow one term at small steps, and large steps can pass over a narrow
    # feature. Either gives a steady false slope, but then another scale shows the claimed one.
    supports = rungs.allows(claim) & (rungs.error < 0.25 * abs(claim))
    # A claim of 0 is shown by a scale at which the output stays still, as on one stair of a
    # staircase that looks like a ramp from afar.
    ramp = abs(accuser.value)
    level = (np.fmax(rungs.size, abs(claim)) < 1e-9 * ramp) & (rungs.error < 0.01 * ramp)
    supports |= level & (steps <= line.first)[:, None]
    supports &= ~(accused & rungs.allows(accuser.value, margin=4))
    wrong = np.asarray(accused & ~supports.any(0))
    doubt = np.fmax(rungs.error, abs(rungs.value - claim) - rungs.gap)
    closest = np.where(supports | ~supports.any(0), doubt + rungs.gap, np.inf).argmin(0)
    return at(closest)._replace(error=doubt[closest, outputs]).unless(wrong, accuser), wrong
