"""Special functions."""

from typing import Any


def in_place_of(function: Any) -> Any:
    """Our form of one of scipy.special's ufuncs, or None."""
    return None
