"""Operators give way to other libraries' types, as NumPy's do (NEP 13)."""

import operator

import numpy as np
import pandas as pd
import pytest

from tinygrad_nn import Tensor

ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor".split()  # noqa: SIM905
MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


class OptsOut:
    __array_ufunc__ = None

    def __array__(self, dtype=None, copy=None):
        return np.ones(2, int)


class Overrides(OptsOut):
    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        return ufunc, int(inputs[1] is self), len(out)


class WithUnits(np.ndarray):
    __array_ufunc__ = Overrides.__array_ufunc__


@pytest.mark.parametrize("name", [*ARITHMETIC, *MIRRORS])
def test_a_type_that_opts_out_is_asked_itself(name):
    other = type("Other", (OptsOut,), {f"__{MIRRORS.get(name, 'r' + name)}__": lambda *_: "theirs"})
    assert getattr(operator, f"__{name}__")(Tensor([1, 2]), other()) == "theirs"


@pytest.mark.parametrize("name", [*ARITHMETIC, *MIRRORS])
def test_an_override_gets_the_call_that_it_would_from_an_array(name):
    function = getattr(operator, f"__{name}__")
    for pair in (lambda x: (x, Overrides()), lambda x: (Overrides(), x)):
        assert function(*pair(Tensor([1, 2]))) == function(*pair(np.array([1, 2])))


@pytest.mark.parametrize("name", ARITHMETIC)
def test_writes_in_place(name):
    function, t = getattr(operator, f"__i{name}__"), Tensor([1, 2])
    assert function(t, Overrides())[1:] == (1, 1)
    with pytest.raises(TypeError, match="does not support ufuncs"):
        function(t, OptsOut())
    assert t.tolist() == [1, 2]


def test_which_arrays_are_data():
    t = Tensor([1.0, 2.0])
    assert t * np.ones(2).view(WithUnits) == (np.multiply, 1, 0)
    for data in (pd.Series([3, 4]), np.ma.array([3, 4]), Tensor([3, 4]).data):
        assert (t * data).tolist() == [3, 8]
