"""The settings in which a write is tried, and a check that one is refused."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal
from tinygrad_nn import nn


def called(function):
    return function


def unrecorded(function):
    return tn.no_grad()(function)


def in_a_module(function):
    return type("Calling", (nn.Module,), {"forward": staticmethod(function)})()


def in_a_module_under_no_grad(function):
    return unrecorded(in_a_module(function))


MODES = pytest.mark.parametrize(
    "mode", [called, unrecorded, in_a_module, in_a_module_under_no_grad, tn.jit]
)


def refused(statement, error, words, **names):
    """Check that a statement on the matrix `o` raises, and leaves `o` as it was."""
    before = names["o"].numpy()
    with pytest.raises(error, match=words):
        exec(statement, {"np": np, "tn": tn, **names})
    assert_equal(names["o"], before)


def as_function(statement, result="o"):
    names = {"np": np, "tn": tn, "__name__": "statement"}
    exec(f"def function(o):\n    {statement}\n    return {result}", names)
    return names["function"]
