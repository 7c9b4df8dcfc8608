"""Quicker forms of ops, for plain arrays. The library gives the same results without them.

None of this is needed to follow the mathematics. On small arrays a NumPy call is mostly overhead,
and on large ones each pass over the memory counts.
"""

import numpy as np

from . import (
    activations,
    arithmetic,
    choices,
    costs,
    large,
    norms,
    passes,
    products,
    rows,
    spectra,
    sums,
    windows,
)
from .registry import plain_forms

__all__ = [
    "activations", "choices", "costs", "norms", "passes", "plain_forms", "products", "rows",
    "spectra", "sums", "windows",
]  # fmt: skip

# Last, since these go before the others.
large.register()
arithmetic.register()

# Each step frees its whole graph. glibc hands that memory back to the system, and pays for it
# again page by page, until it has once seen a block this large come and go.
np.empty(2**25 - 2**16, np.uint8)
