"""The library's random numbers. Draws are ops, so a compiled step draws afresh on each call."""

import functools

import numpy as np

from .op import declare


@functools.cache  # on first use, because importing numpy.random is slow
def generator() -> "np.random.Generator":
    """The generator behind initial weights, dropout and shuffling."""
    return np.random.default_rng()


def seed(n: int) -> None:
    """Seed every random draw that the library makes. NumPy's global generator is untouched."""
    generator().bit_generator.state = np.random.PCG64(n).state


uniform = declare("uniform", lambda shape, dtype: generator().random(shape, dtype)[()], effect=True)
normal = declare(
    "normal", lambda shape, dtype: generator().standard_normal(shape, dtype)[()], effect=True
)
