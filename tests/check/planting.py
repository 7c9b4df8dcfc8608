"""Ways to make a wrong gradient, and to read the verdict on it."""

from contextlib import contextmanager

import pytest

import tinygrad_nn as tn


@contextmanager
def planted(op, position, spoil):
    """Pass what one of the engine's own rules returns through `spoil`."""
    rules = op.rules
    spoilt = list(rules)
    spoilt[position] = lambda *args: spoil(rules[position](*args), *args)
    op.rules = tuple(spoilt)
    try:
        yield
    finally:
        op.rules = rules


def failure(verdict, *args, **options):
    """The report of a gradient check that must raise with this verdict."""
    with pytest.raises(tn.GradientError) as caught:
        tn.gradcheck(*args, **options)
    report = caught.value.report
    assert report.verdict == verdict, report
    assert not report
    return report
