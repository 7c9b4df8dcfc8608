"""Finding the rows of `habits.py` that explain an error. Only an error imports this file."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from . import habits

# What stands before a dot in a row. Anything else is a tensor.
_OWNERS = "torch autograd linalg nn F init utils optim lr_scheduler model"


class Row(NamedTuple):
    """A spelling, and the line that does its job here."""

    theirs: str
    ours: str
    note: str = ""

    def names(self) -> set[tuple[str, str]]:
        """Each (owner, attribute) that the spelling mentions. A tensor is "x"."""
        pairs = re.findall(r"(\w*)\.(?=([A-Za-z_]\w*))", self.theirs)
        return {(owner if owner in _OWNERS.split() else "x", name) for owner, name in pairs}

    def calls(self, function: str) -> bool:
        """Whether the spelling is one call, of a function or method of this name."""
        return re.match(rf"([\w.]+\.)?{re.escape(function)}\(.*\)$", self.theirs) is not None

    def keywords(self) -> set[str]:
        """Those in the spelling."""
        return set(re.findall(r"(\w+)=", self.theirs))

    def __str__(self) -> str:
        if not self.ours:
            return f"In place of `{self.theirs}`: {self.note}"
        return f"For `{self.theirs}`, write `{self.ours}`" + (self.note and f"; {self.note}")


ROWS = [Row(*row) for rows in habits.RAISING.values() for row in rows]


@functools.lru_cache(256)  # other libraries probe for names such as `values`
def for_name(owner: str, name: str) -> list[Row]:
    """The rows about an attribute. PyTorch has most of a tensor's methods as functions too."""
    rows = [row for row in ROWS if (owner, name) in row.names()]
    return rows or (for_name("x", name) if owner == "torch" else [])


def for_call(function: str, keywords: Iterable[str]) -> list[Row]:
    """The rows about a call's unknown `keywords`, or about its other arguments if there is none."""
    own = [row for row in ROWS if row.calls(function)]
    general = [
        Row(*(part.replace("f(", f"{function}(") for part in row)) for row in ROWS if row.calls("f")
    ]
    rows = [] if keywords else [row for row in own if not row.keywords()]
    for keyword in keywords:
        found = ([row for row in some if keyword in row.keywords()] for some in (own, general))
        rows += next(filter(None, found), [])
    return rows


def explain(problem: str, rows: Iterable[Row]) -> str:
    """`problem`, and below it what to write."""
    return "\n".join([problem, *dict.fromkeys(map(str, rows))])
