"""The parts of a complex number.

For a complex z, a rule's `g` is the number for which dC = Re(g dz). The rule of an analytic op is
then g f'(z), just as for real numbers. Users see the conjugate, ∂C/∂Re z + i ∂C/∂Im z, which
points uphill; it is taken once at each end of a pass.
"""

from typing import NoReturn

import numpy as np

from ..op import Array, Op, elementwise

COMPLEX = frozenset(map(np.dtype, "FDG"))


def is_complex(x: Array) -> bool:
    """Whether an array or a tensor has a complex dtype."""
    return getattr(x, "dtype", None) in COMPLEX


def refuse_complex(what: str) -> NoReturn:
    """Raise, where an imaginary part would be dropped or has no meaning."""
    raise TypeError(
        f"{what} needs real numbers, but got complex ones. Say which are meant, with .real, .imag "
        "or abs()"
    )


def _from_parts(x: Array, y: Array) -> Array:
    out = np.empty(np.broadcast_shapes(x.shape, y.shape), np.result_type(x, y, 1j))
    out.real, out.imag = x, y  # x + 1j * y would turn an infinity into NaN
    return out[()]


real: Op = elementwise("real", lambda z: z.real, lambda g, out, z: g)
imag: Op = elementwise("imag", lambda z: z.imag, lambda g, out, z: g * -1j)
conj: Op = elementwise("conj", np.conjugate, lambda g, out, z: conj(g))
from_parts = elementwise(
    "from_parts", _from_parts, lambda g, out, x, y: real(g), lambda g, out, x, y: -imag(g)
)


def real_part(x: Array) -> Array:
    """`real`, with no op for what is real already."""
    return real(x) if is_complex(x) else x


def conjugated(x: Array) -> Array:
    """`conj`, with no op for what is real."""
    return conj(x) if is_complex(x) else x


def adjoint(a: Array) -> Array:
    """The conjugate transpose of each matrix."""
    return conjugated(a).mT
