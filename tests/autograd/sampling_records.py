"""The records of `topk`, and of the draws that are composed from `rand` and `randn`."""

import numpy as np

import tinygrad_nn as tn
from tests.autograd.record import Record, real

RECORDS = [
    Record(
        "topk",
        lambda m, x: tn.topk(x, 2).values,
        (real(3, 4),),
        lambda x: np.sort(x)[:, :1:-1],
        torch=False,
    ),
    Record(
        "arg_top",
        lambda m, x: tn.topk(x, 2).indices,
        (real(3, 4),),
        lambda x: np.argsort(x)[:, :1:-1],
        torch=False,
    ),
    Record(
        "topk/smallest",
        lambda m, x: x.topk(2, 0, largest=False).values,
        (real(3, 4),),
        lambda x: np.sort(x, 0)[:2],
        torch=False,
    ),
]


def fraction(digits, base):
    """Whole numbers as the digits of (3, 4) fractions, so that results seldom coincide."""
    digits = digits.reshape(3, 4, -1)
    return digits @ float(base) ** -np.arange(1, digits.shape[-1] + 1)


DRAWS = [
    Record(name, lambda m, x, draw=draw: x * draw().astype(x.dtype), (real(4),))
    for name, draw in {
        "rand_like": lambda: tn.rand_like(np.ones((3, 4))),
        "randn_like": lambda: tn.randn_like(np.ones((3, 4))),
        "randint": lambda: fraction(tn.randint(100, size=48), 100),
        "permutation": lambda: fraction(tn.permutation(60), 60),
        "bernoulli": lambda: fraction(tn.bernoulli(0.5, 360), 2),
        "categorical": lambda: fraction(tn.categorical(np.ones(100), 48), 100),
        "categorical/without replacement": lambda: fraction(
            tn.categorical(logits=np.ones(100), num_samples=48, replace=False), 100
        ),
    }.items()
]
