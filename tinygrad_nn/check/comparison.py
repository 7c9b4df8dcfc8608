"""Comparing a claimed Jacobian with finite differences, for a whole function or for one op."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .differences import EPS, SHARP, Floats, Line, Slopes, estimate, examine
from .report import Entry, InputReport

# What a function raises when a step has taken it somewhere it is not defined.
OUTSIDE_THE_DOMAIN = (ArithmeticError, AssertionError, LookupError, ValueError)

_ENOUGH = 1e-4  # an element counts as seen when its relative error is below this
_MOST_ROWS = 2048
_MOST_ENTRIES = 10**7


class Differentiable(Protocol):
    """A function at a point, with a claim about its derivative there."""

    point: list[Floats]
    output: Floats  # flat
    eps: float  # of the arithmetic that made the output

    def at(self, which: int, value: Floats) -> Floats:
        """The flat output with one input changed."""

    def pull(self, seed: Floats) -> tuple[list[Floats], float]:
        """The claimed gradients of seed · output, and the size of what was rounded on the way."""

    def locate(self, row: int) -> tuple[int, ...]:
        """The index, as the user sees it, of an element of the flat output."""


class Probe(NamedTuple):
    """A way to move an input: one element, given by its flat index, or all along a direction."""

    element: int = 0
    direction: Floats | None = None


def norm(values: Floats) -> float:
    """The root of the sum of the finite elements' squares, without overflow."""
    sizes = np.abs(values).ravel()
    top = sizes.max(initial=0)
    if not math.isfinite(top):
        return norm(sizes[np.isfinite(sizes)])
    return float(top * np.linalg.norm(sizes / top)) if top else 0.0


def random_direction(x: Floats, rng: np.random.Generator, relative: bool = True) -> Floats:
    """A direction in which each element moves in step with its own size, or with the mean size."""
    finite = np.isfinite(x)
    sizes = np.where(finite, abs(x), 0)
    usual = sizes.mean() or 1.0
    draws = rng.uniform(-0.5, 0.5, x.shape)
    weights = draws + np.copysign(0.5, draws)  # none near 0, so that no element is left out
    return np.asarray(weights * finite * (np.where(sizes > 0, sizes, usual) if relative else usual))


class Comparison:
    """The claimed Jacobian of `function`: a row per output, or `mixtures` random sums of rows.

    `unit` is the least size to assume for the terms from which the claim was added up.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        function: Differentiable,
        rng: np.random.Generator,
        mixtures: int | None = None,
        unit: float = 0.0,
    ) -> None:
        self.function, self.rng, self.unit = function, rng, unit
        count = function.output.size
        entries = count * sum(x.size for x in function.point)
        if mixtures is None and (count > _MOST_ROWS or entries > _MOST_ENTRIES):
            mixtures = 3
        self.weights = rng.uniform(0.5, 1.5, (mixtures, count)) if mixtures and count > 1 else None
        seeds = np.eye(count) if self.weights is None else self.weights
        self.jacobians = [np.empty((len(seeds), x.size)) for x in function.point]
        self.noise = np.empty(len(seeds))
        for row, seed in enumerate(seeds):
            gradients, rounded = function.pull(seed)
            for jacobian, gradient, x in zip(
                self.jacobians, gradients, function.point, strict=True
            ):
                jacobian[row] = np.where(np.isfinite(x), gradient, 0).ravel()
                rounded += norm(gradient * x)  # the first op on x rounds as if x were rounded
            self.noise[row] = function.eps * (rounded + norm(seed * function.output))

    def is_finite(self) -> bool:
        """Whether the claim is free of NaN and infinity."""
        return all(np.isfinite(jacobian).all() for jacobian in self.jacobians)

    @np.errstate(all="ignore")
    def check(self, which: int, name: str, directions: int = 0) -> InputReport:
        """Check one input element by element, or along some random directions."""
        x = self.function.point[which]
        if directions:
            probes = [
                Probe(direction=random_direction(x, self.rng, relative=k % 2 == 0))
                for k in range(directions)
            ]
        else:
            probes = [Probe(int(element)) for element in np.flatnonzero(np.isfinite(x))]
        steepest = float(abs(self.jacobians[which]).max(initial=0))
        entries = [self._judge(which, probe, steepest) for probe in probes]
        suspects = [k for k, entry in enumerate(entries) if entry.status == "wrong"]
        # One proven fault settles the verdict, so examine the suspects only until then.
        for k in sorted(suspects, key=lambda k: -entries[k].difference):
            entries[k] = self._judge(which, probes[k], steepest, thorough=True)
            if entries[k].status == "wrong":
                worst = self._narrow(which, probes[k]) or entries[k]
                return InputReport(name, x.shape, directions, entries, worst)
        return InputReport(name, x.shape, directions, entries, max(entries, key=Entry.concern))

    @np.errstate(all="ignore")
    def element(self, which: int, element: int) -> Entry:
        """Check one element of an input, given by its flat index."""
        steepest = float(abs(self.jacobians[which]).max())
        entry = self._judge(which, Probe(element), steepest)
        if entry.status == "wrong":
            return self._judge(which, Probe(element), steepest, thorough=True)
        return entry

    def _line(self, which: int, probe: Probe) -> tuple[Line, Floats]:
        """The function along a probe, and the slopes claimed for it."""
        function, x = self.function, self.function.point[which]

        def change(t: float) -> Floats:
            if probe.direction is None:
                moved = x.copy()
                moved.flat[probe.element] += t
            else:
                moved = np.asarray(x + t * probe.direction)
            try:
                difference = function.at(which, moved) - function.output
            except OUTSIDE_THE_DOMAIN:
                return np.full(len(self.noise), np.nan)
            return difference if self.weights is None else self.weights @ difference

        if probe.direction is not None:
            return Line(change, self.noise), self.jacobians[which] @ probe.direction.ravel()
        position = float(x.flat[probe.element])
        return Line(change, self.noise, position), self.jacobians[which][:, probe.element]

    def _judge(self, which: int, probe: Probe, steepest: float, thorough: bool = False) -> Entry:
        """The most worrying output along one probe. Unless `thorough`, "wrong" is a suspicion."""
        line, claim = self._line(which, probe)
        if thorough:
            slopes, wrong = examine(line, claim)
        else:
            slopes = estimate(line, claim)
            wrong = ~slopes.allows(claim) & np.isfinite(slopes.error) & (slopes.jumps == 0)
        length = 1.0 if probe.direction is None else float(abs(probe.direction).sum())
        difference = abs(claim - slopes.value)
        # The claim was rounded too, and may have lost its digits by cancellation.
        excused = wrong & (difference <= 16 * EPS * max(steepest, self.unit) * length)
        seen = slopes.error <= max(_ENOUGH, self.function.eps**0.5) * slopes.size
        seen |= (slopes.size == 0) & (claim == 0)
        # Not measured in itself, but shown to be next to nothing beside the input's largest.
        small = ~seen & (slopes.error <= SHARP * steepest) & (probe.direction is None)
        kink = slopes.gap > 0
        if probe.direction is not None or self.weights is not None:
            # Over a sum of kinks, a right gradient need not lie between the one-sided slopes.
            excused |= kink & (wrong | (probe.direction is not None))
        for status, found in (
            ("wrong", wrong & ~excused),
            ("jump", slopes.jumps > 0),
            ("hidden", excused | ~(seen | small)),
            ("kink", kink),
            ("small", small),
        ):
            if found.any():
                row = np.where(found, np.nan_to_num(difference), -1).argmax()
                return self._entry(status, which, probe, int(row), claim, slopes)
        return self._entry("right", which, probe, int(abs(claim).argmax()), claim, slopes)

    def _entry(
        self, status: str, which: int, probe: Probe, row: int, claim: Floats, slopes: Slopes
    ) -> Entry:
        shape = self.function.point[which].shape
        index = index_of(probe.element, shape) if probe.direction is None else None
        output = self.function.locate(row) if self.weights is None else None
        numbers = (claim, slopes.value, slopes.error, slopes.gap)
        return Entry(status, index, output, *(float(number[row]) for number in numbers))

    def _narrow(self, which: int, probe: Probe) -> Entry | None:
        """An element that is to blame for a wrong direction, if one can be found."""
        if probe.direction is None:
            return None
        direction, shape = probe.direction.ravel(), probe.direction.shape

        def misfit(start: int, end: int) -> Floats:
            part = np.zeros_like(direction)
            part[start:end] = direction[start:end]
            line, claim = self._line(which, Probe(direction=part.reshape(shape)))
            return np.nan_to_num(estimate(line, claim).value - claim)  # type: ignore[no-any-return]

        def blamed(element: int) -> Entry | None:
            entry = self.element(which, element)
            return entry if entry.status == "wrong" else None

        if entry := blamed(int(abs(self.jacobians[which]).max(0).argmax())):
            return entry  # most faults spoil every element, and the largest most
        start, end = 0, direction.size
        whole = misfit(start, end)
        while end - start > 1:
            middle = (start + end) // 2
            lower = misfit(start, middle)
            if abs(lower).max() >= abs(whole - lower).max():
                end, whole = middle, lower
            else:
                start, whole = middle, whole - lower
        return blamed(start)


def index_of(element: int, shape: Sequence[int]) -> tuple[int, ...]:
    """A flat index as one number per axis."""
    return tuple(int(k) for k in np.unravel_index(element, shape))
