"""What a test record is, and the ways in which it draws inputs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tinygrad_nn as tn
from tests.autograd.references import NUMPY


@dataclass(frozen=True)
class Record:
    """One use of an op or a function, from which all its tests are generated."""

    name: str  # the op or function, then "/" and the variant if it has several records
    call: Callable  # (namespace, *inputs) -> one result; the namespace is tn, NumPy or PyTorch
    inputs: tuple[Callable, ...]  # each draws an array from a generator
    reference: Callable | None = None  # on arrays, if `call` runs only with tn
    torch: bool = True  # whether `call` runs with PyTorch, and should give the same gradient
    static: bool = True  # whether the result's shape follows from the inputs' shapes alone

    @property
    def subject(self):
        return self.name.partition("/")[0]

    def function(self, *tensors):
        """The result as a tensor, given one tensor per input."""
        return self.call(tn, *tensors)

    def expected(self, *arrays):
        """The result by NumPy."""
        return self.reference(*arrays) if self.reference else self.call(NUMPY, *arrays)

    def draw(self, dtype=np.float64, seed=0):
        """Arrays away from every kink and pole. Indices and masks keep their own dtype."""
        rng = np.random.default_rng(seed)
        arrays = [np.asarray(draw(rng)) for draw in self.inputs]
        return [a.astype(dtype) if a.dtype.kind == "f" else a for a in arrays]


def between(low, high, *shape):
    return lambda rng: rng.uniform(low, high, shape)


def real(*shape):
    """Both signs, all different, and no size near a multiple of 0.5."""

    def draw(rng):
        count = int(np.prod(shape))
        fractions = (rng.permutation(count) + rng.uniform(0.2, 0.8, count)) / max(count, 1)
        sizes = 0.05 + 0.4 * fractions + 0.5 * rng.integers(0, 4, count)
        return (sizes * rng.choice([-1, 1], count)).reshape(shape)

    return draw


def positive(*shape):
    return between(0.3, 2.5, *shape)


def indices(length, *shape):
    """Negative ones too, and repeats."""
    return lambda rng: rng.integers(-length, length, shape)


def labels(classes, *shape):
    return lambda rng: rng.integers(0, classes, shape)


def mask(*shape):
    return lambda rng: rng.permutation(int(np.prod(shape))).reshape(shape) % 2 == 0


def invertible(*shape):
    """Well conditioned, with determinants of both signs."""
    size = shape[-1]
    return lambda rng: (
        rng.uniform(-0.5, 0.5, shape) + 2 * np.eye(size) * rng.choice([-1, 1], (*shape[:-1], 1))
    )


def positive_definite(*shape):
    def draw(rng):
        a = rng.normal(size=shape)
        return a @ a.mT + np.eye(shape[-1])

    return draw


def with_real_spectrum(*shape):
    """Not symmetric, with positive eigenvalues that are well apart."""
    steps = np.diag(np.arange(1.0, shape[-1] + 1))
    return lambda rng: rng.uniform(-0.15, 0.15, shape) + steps


def well_spread(*shape):
    """Singular values that are well apart, and far from 0."""

    def draw(rng):
        u, s, vt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
        return u * (np.arange(s.shape[-1]) + rng.uniform(0.8, 1.2, s.shape))[..., None, :] @ vt

    return draw


def rising(count):
    return lambda rng: np.arange(count) + rng.uniform(-0.2, 0.2, count)


def invertible_part(*shape):
    """Of any shape, with a leading square that is well conditioned."""
    return lambda rng: rng.uniform(-0.3, 0.3, shape) + 1.2 * np.eye(*shape[-2:])


def near_identity(*shape):
    return lambda rng: rng.uniform(-0.15, 0.15, shape) + np.eye(shape[-1])
