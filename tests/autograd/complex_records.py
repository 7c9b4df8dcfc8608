"""Records of the functions of complex numbers. Each part is a real input, or half of the result."""

import numpy as np

from tests.autograd.record import Record, positive, real
from tinygrad_nn.autograd import ops

RECORDS = []
V, M, T = real(4), real(2, 3), real(2, 3, 2)


def parts(m, z):
    return m.stack([m.real(z), m.imag(z)])


def add(name, call, *inputs, torch=True):
    RECORDS.append(Record(name, lambda m, *xs: parts(m, call(m, *xs)), inputs, torch=torch))


def of_complex(name, draw, **keywords):
    function = name.partition("/")[0]

    def call(m, x, y):
        return getattr(m.fft if "fft" in name else m, function)(x + 1j * y, **keywords)

    add(name, call, draw, draw)


def written(m, x, y):
    z = m.exp(x * 1j) + y
    if z.ndim:
        z.imag[...] = y
        return z
    return (ops.from_parts if hasattr(z, "grad") else complex_scalar)(m.real(z), y)


def frequencies(name, n):
    """NumPy's are always float64, while ours have the precision of the spacing."""

    def call(m, x, spacing):
        out = getattr(m.fft, name)(n, spacing)
        return x * (out.astype(spacing.dtype) if isinstance(out, np.ndarray) else out)

    return call


def complex_scalar(x, y):
    return np.asarray(x + y * 1j, np.result_type(x, 1j))


for name in ["real", "imag", "conj", "conjugate", "angle"]:
    add(name, lambda m, x, y, f=name: getattr(m, f)(m.multiply(x, 1j) + y), V, V)
add("modulus", lambda m, x, y: m.abs(m.multiply(x, 1j) + y), V, V)
add("from_parts", written, V, V, torch=False)
add("vdot", lambda m, x, y: m.vdot(x + 1j * y, m.exp(x * 1j)), M, M)
add("vecdot", lambda m, x, y: m.vecdot(x + 1j * y, x[0] * 1j), M, M, torch=False)
RECORDS.append(
    Record("p_norm", lambda m, x: m.norm(x, 1.5, 0), (positive(3, 2),)),
)

of_complex("fft", M, n=4, norm="ortho")
of_complex("ifft", M, axis=0)
of_complex("irfft", V, norm="forward")
of_complex("irfft/odd", M, n=5, axis=0)
of_complex("hfft", V, n=3)
for name in ["fft2", "ifft2", "irfft2"]:
    of_complex(name, M)
for name in ["fftn", "ifftn", "irfftn"]:
    of_complex(name, T, s=(3, 2), axes=(0, 1))
add("rfft", lambda m, x: m.fft.rfft(x, norm="forward"), V)
add("rfft/odd", lambda m, x: m.fft.rfft(x, 3, 0), M)
for name, n, terms in [
    ("fftfreq", 4, 4), ("fftfreq/odd", 5, 5), ("rfftfreq", 4, 3), ("rfftfreq/odd", 5, 3),
]:  # fmt: skip
    call = frequencies(name.partition("/")[0], n)
    RECORDS.append(Record(name, call, (real(terms), positive()), torch=False))
for name in ["ihfft", "rfft2", "rfftn", "fftshift", "ifftshift"]:
    add(name, lambda m, x, f=name: getattr(m.fft, f)(x), M)
