"""What a gradient check found."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .spelling import printable
from .tables import Printable, Table, subscript

_STATUSES = ("right", "small", "kink", "hidden", "jump", "wrong")  # from the least worrying


class GradientError(AssertionError):
    """A gradient is wrong, or could not be shown to be right. `.report` has the details."""

    def __init__(self, report: Any) -> None:
        super().__init__(report)
        self.report = report


@dataclass(frozen=True, slots=True)
class Entry:
    """One derivative, as claimed and as measured."""

    status: str  # right, small (beside the others), kink, hidden (by rounding), jump or wrong
    index: tuple[int, ...] | None  # in the input; None along a random direction
    output: tuple[int, ...] | None  # in the output; None for a random sum of outputs
    analytic: float
    numeric: float
    error: float  # the bound on the error of `numeric`
    gap: float  # at a kink, the one-sided slopes are numeric ± gap

    @property
    def difference(self) -> float:
        """How far apart the two values are."""
        return abs(self.analytic - self.numeric)

    @property
    def ratio(self) -> float:
        """analytic / numeric: -1 for a flipped sign, 2 for a doubled term, 0 for a lost one."""
        if self.numeric == 0:
            return math.inf * self.analytic if self.analytic else 1.0
        return self.analytic / self.numeric + 0.0

    def concern(self) -> tuple[int, float]:
        """A key by which the worst entry sorts last."""
        return _STATUSES.index(self.status), self.difference

    def place(self, name: str) -> str:
        """Which derivative this is, for the input called `name`."""
        where = name + (" in a random direction" if self.index is None else subscript(self.index))
        if self.output is None:
            return f"{where}, for a random sum of the outputs"
        return f"{where}, for output{subscript(self.output)}" if self.output else where

    def values(self) -> str:
        """Both values and their ratio, in words."""
        if self.gap:
            low, high = self.numeric - self.gap, self.numeric + self.gap
            return f"{self.analytic:.8g}, but the one-sided slopes are {low:.8g} and {high:.8g}"
        return (
            f"{self.analytic:.8g}, but finite differences give {self.numeric:.8g} "
            f"± {self.error:.1g} (ratio {self.ratio:.6g})"
        )


@dataclass(repr=False)
class InputReport:
    """The check of one input."""

    name: str
    shape: tuple[int, ...]
    directions: int  # 0 if it was checked element by element
    entries: list[Entry]  # one per element or direction
    worst: Entry

    @property
    def kinks(self) -> list[tuple[int, ...]]:
        """The indices at which the slopes to the left and to the right differ."""
        return [entry.index for entry in self.entries if entry.gap and entry.index is not None]

    @property
    def is_idle(self) -> bool:
        """Whether the function seems not to use this input, which is often a mistake."""
        return all(e.status == "right" and e.analytic == e.numeric == 0 for e in self.entries)

    def count(self, status: str) -> int:
        """The number of elements or directions with this status."""
        return sum(entry.status == status for entry in self.entries)

    def excuse_kinks(self) -> None:
        """Accept values outside the one-sided slopes, once the ops behind them are proven."""
        self.entries = [
            replace(entry, status="kink") if entry.status == "wrong" else entry
            for entry in self.entries
        ]
        self.worst = max(self.entries, key=Entry.concern)

    def row(self) -> list[str]:
        """This input's line of the table."""
        worst = self.worst
        counts = [f"{n} {status}" for status in _STATUSES if (n := self.count(status))]
        return [
            self.name,
            str(self.shape),
            f"{self.directions} random directions" if self.directions else "each element",
            subscript(worst.index) or "-",
            f"{worst.analytic:.8g}",
            f"{worst.numeric:.8g} ± {worst.error + worst.gap:.1g}",
            ", ".join(counts),
        ]

    def __repr__(self) -> str:
        return f"<InputReport {self.name}: {self.row()[-1]}>"


class Fault(NamedTuple):
    """An op whose rule for one input is wrong."""

    op: str
    position: int
    source: str  # the line that applied the op
    evidence: str

    def __str__(self) -> str:
        return printable(
            f"The op at fault is {self.op}: its rule for input {self.position} {self.evidence}.\n"
            f"  at {self.source}"
        )


@dataclass(repr=False)
class Report(Printable):
    """The outcome of `gradcheck`. It prints as a table."""

    verdict: str  # right, wrong or inconclusive
    order: int = 1
    inputs: list[InputReport] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def worst(self) -> InputReport | None:
        """The input with the most worrying derivative."""
        return max(self.inputs, key=lambda checked: checked.worst.concern(), default=None)

    @property
    def op(self) -> str | None:
        """The name of the op at fault, if one was found."""
        return self.faults[0].op if self.faults else None

    @property
    def kinks(self) -> dict[str, list[tuple[int, ...]]]:
        """The indices of the kinks of each input that has some."""
        return {checked.name: checked.kinks for checked in self.inputs if checked.kinks}

    @property
    def idle(self) -> list[str]:
        """The inputs with which the result does not change."""
        return [checked.name for checked in self.inputs if checked.is_idle]

    def __bool__(self) -> bool:
        return self.verdict == "right"

    def blocks(self) -> list[str | Table]:
        """The verdict, the reasons and the table."""
        order = f" (derivatives of order {self.order})" if self.order > 1 else ""
        lines = [f"gradcheck: {self.verdict}{order}"]
        if self.verdict == "wrong" and self.worst and self.worst.worst.status == "wrong":
            entry = self.worst.worst
            lines.append(f"The derivative by {entry.place(self.worst.name)} is {entry.values()}.")
        lines += [*map(str, self.faults), *self.notes]
        for name, indices in self.kinks.items():
            places = ", ".join(name + subscript(index) for index in indices[:5])
            more = f" and {len(indices) - 5} more" if len(indices) > 5 else ""
            lines.append(f"There is a kink at {places}{more}: the one-sided slopes differ.")
        header = ["input", "shape", "checked by", "worst", "analytic", "numeric", "outcome"]
        table = Table(header, [checked.row() for checked in self.inputs])
        return ["\n".join(lines), table] if self.inputs else ["\n".join(lines)]
