"""Mathematical signs, spelled out for an output that lacks them, such as a pipe on Windows."""

from __future__ import annotations

import codecs
import sys
from typing import Any

_ASCII = {"δ": "delta", "φ": "phi", "∂": "d", "ᵀ": "^T", "⊙": "*", "→": "->", "±": "+-"}


def _spell(error: Any) -> tuple[str, int]:
    signs = error.object[error.start : error.end]
    return "".join(_ASCII.get(sign) or ascii(sign)[1:-1] for sign in signs), error.end


codecs.register_error(__name__, _spell)


def printable(text: str) -> str:
    """`text` as `print` can write it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, __name__).decode(encoding)


class Words(str):
    """Text that keeps its signs, and can always be printed."""

    def __str__(self) -> str:
        return printable(self)
