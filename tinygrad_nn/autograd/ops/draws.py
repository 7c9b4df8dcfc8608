"""The library's random numbers. Draws are ops, so a compiled step draws afresh on each call."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..op import Array, Shape, declare


@functools.cache  # on first use, because importing numpy.random is slow
def generator() -> "np.random.Generator":
    """The generator behind initial weights, dropout and shuffling."""
    return np.random.default_rng()


def seed(n: int) -> None:
    """Seed every random draw that the library makes. NumPy's global generator is untouched."""
    generator().bit_generator.state = np.random.PCG64(n).state


def _drawing(method: str) -> Callable[[Shape, Any], Array]:
    return lambda shape, dtype: getattr(generator(), method)(shape, dtype)[()]


uniform = declare("uniform", _drawing("random"), effect=True)
normal = declare("normal", _drawing("standard_normal"), effect=True)
