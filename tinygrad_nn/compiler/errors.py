"""What `tn.jit` raises when it cannot give what eager code would."""

import sys

from ..autograd.data import HiddenValueError
from .origins import nearest_users_line

OUTSIDE = "Do it outside the function, and pass values in as arguments and out as results"


class JitError(RuntimeError):
    """A function does something that a compiled program could not repeat faithfully."""


class RevealedValueError(JitError, HiddenValueError):
    """Python code asked for a value that differs from call to call."""


class RetraceWarning(UserWarning):
    """A compiled function keeps being traced again, which is slow."""


def refusal(what: str, cure: str, line: str | None = None) -> str:
    """The text of a `JitError`: the cause, the cure and the user's line."""
    return (
        f"tn.jit cannot compile {what}. {cure}.\n  at {line or nearest_users_line(sys._getframe())}"
    )
