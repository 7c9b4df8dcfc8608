"""NumPy's functions take a tensor with any spelling of the arguments that tn's also have."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from tests.autograd import tools
from tests.autograd.tools import assert_close, assert_equal
from tinygrad_nn import Tensor, Value

M = np.array([[1.0, 4.0, 2.0], [3.0, -2.0, 5.0]])


@pytest.mark.parametrize(
    "call",
    [
        "np.sum(a=m)", "np.sum(m, 0, None, None, True)", "np.var(m, 1, None, None, 1)",
        "np.std(m, dtype=None, correction=1)", "np.max(m, 0, None, True)", "np.ravel(m, 'C')",
        "np.reshape(m, (3, 2), order='C')", "np.sort(m, kind='stable')", "np.sort(m, 0, 'heap')",
        "np.sort(a=m, stable=True)", "np.take(m, [0], axis=1, mode='raise')",
        "np.stack(arrays=[m, m], axis=1)", "np.pad(array=m, pad_width=1, constant_values=2)",
        "np.clip(a=m, a_min=0, a_max=3.5)", "np.einsum('ij->j', m, out=None)",
        "np.linspace(m, 2, 3, False, False, float)", "np.linalg.matmul(m, m.T)",
        "np.linalg.matrix_transpose(m)", "np.linalg.tensordot(m, m)",
    ],
)  # fmt: skip
def test_the_call_has_numpys_value_and_the_right_gradient(call):
    def function(m):
        return eval(call, {"np": np, "m": m})

    assert_close(function(Value(M)), function(M), 1e-14)
    (found,) = tools.by_backward(tools.scalar(function), [M])
    assert_close(found, tools.by_differences(tools.scalar(function), [M])[0], 1e-7)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("np.unwrap(m)", "np.unwrap"),
        ("np.cbrt(m)", "np.cbrt"),
        ("np.add.outer(m, m)", "np.add.outer"),
        ("np.linalg.cond(m)", "np.linalg.cond"),
        ("np.linalg.trace(m)", "np.linalg.trace"),
        ("np.linalg.diagonal(m)", "np.linalg.diagonal"),
        ("np.linalg.outer(m, m)", "np.linalg.outer"),
        ("np.take(m, [9], mode='clip')", "np.take with these arguments"),
        ("np.linspace(m, 2, 3, True, True)", "np.linspace with these arguments"),
        ("np.atleast_1d(m, m)", "np.atleast_1d with these arguments"),
    ],
)
def test_a_call_with_no_rule_is_named_as_it_was_written(call, name):
    with pytest.raises(TypeError, match=f"^{re.escape(name)} has no gradient rule"):
        eval(call, {"np": np, "m": Value(M)})


def test_another_librarys_ufunc_is_not_called_numpys():
    special = pytest.importorskip("scipy.special")
    with pytest.raises(TypeError, match=r"^dawsn has no gradient rule.*tn\.primitive"):
        special.dawsn(Value(M))


def test_some_functions_have_no_gradient_to_lose_whatever_their_arguments():
    assert_equal(np.ones_like(Value(M), shape=2), [1, 1])
    assert_equal(np.argmax(Value(M), 1, np.zeros(2, np.intp)), [1, 2])
    assert_equal(np.any(Value(M), 1, where=M > 4.5), [False, True])


def test_exact_numbers_as_a_database_gives_them():
    assert_equal(Tensor([[Decimal("1.5"), Fraction(1, 4)], [1, True]]), [[1.5, 0.25], [1, 1]])
    assert_equal(Tensor(np.array([Decimal(1), 2j], object)), [1, 2j])
    with pytest.raises(TypeError, match="holds numbers"):
        Tensor(np.array([Decimal(1), np.timedelta64(1, "s")], object))
