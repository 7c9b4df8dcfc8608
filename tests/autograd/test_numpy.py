"""Tensors in NumPy's and Python's hands: the gradient flows, or there is an error."""

import math
import operator
import statistics

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal, gradients
from tinygrad_nn import Tensor, Value

A = np.array([2.0, 3.0])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda t: A * t, [2, 3]),
        (lambda t: [2, 3] * t, [2, 3]),
        (lambda t: np.float64(2) * t, [2, 2]),
        (lambda t: np.int8(2) - t, [-1, -1]),
        (lambda t: A @ t, [2, 3]),
        (lambda t: [2, 3] @ t, [2, 3]),
        (lambda t: Tensor(A).data * t, [2, 3]),
        (lambda t: np.dot(A, t), [2, 3]),
        (lambda t: Tensor([t[1], t[1]]), [0, 2]),
        (lambda t: Tensor([[t[0], 1], (2, t[1] * 3)]), [1, 3]),
        (lambda t: Tensor([t, A, t], requires_grad=True), [2, 2]),
        (lambda t: Tensor(np.fromiter(t, object)), [1, 1]),
        (lambda t: Tensor(t, dtype="float32"), [1, 1]),
        (lambda t: Value(t), [1, 1]),
        (lambda t: tn.sum([t, t]), [2, 2]),
        (lambda t: t * [t[1], 0], [4, 1]),
        (lambda t: tn.linspace([t[0]], [t[1]], 3), [1.5, 1.5]),
        (lambda t: tn.linspace(0, t, 2, endpoint=False), [0.5, 0.5]),
        (lambda t: tn.pad(A, (1, 2), constant_values=t), [1, 2]),
        (lambda t: sum(t) + math.prod(t), [5, 2]),
        (lambda t: max(t) + 2 * sorted(t)[0], [2, 1]),
        (lambda t: np.add.reduce(t) + np.multiply.reduce(t), [5, 2]),
        (lambda t: np.maximum.reduce(t[None]) + np.minimum.reduce(t[None], axis=1), [3, 1]),
        (lambda t: np.amax(t) - np.amin(t) + np.fabs(t[0]) + np.around(t[0]), [0, 1]),
        (lambda t: np.clip(t, a_min=0, a_max=2), [1, 0]),
        (lambda t: np.var(t, correction=1, out=None), [-3, 3]),
        (lambda t: np.polynomial.polynomial.polyval(t, [1, 2, 3]), [8, 26]),
    ],
)
def test_the_gradient_flows(function, expected):
    assert_close(gradients(function, [1, 4]), expected, 1e-15)


def add_to_array(t):
    array = A.copy()
    array += t
    return array


def fill_array(t):
    array = A.copy()
    array[:] = t
    return array


ESCAPES = [
    lambda t: math.exp(t[0]), lambda t: float(t[0]), lambda t: complex(t[0]), math.fsum,
    statistics.fmean, np.asarray, np.array, lambda t: np.float32(t[0]), lambda t: np.sum([t, t]),
    lambda t: np.array(list(t)), A.dot, fill_array, lambda t: np.full(2, t[0]),
    lambda t: np.random.default_rng(0).normal(t), lambda t: tn.leaky_relu(-A, t[0]),
    lambda t: np.vectorize(abs)(t),
]  # fmt: skip
NO_RULE = [
    np.i0, np.unique, np.add.accumulate, lambda t: np.add.outer(t, t),
    lambda t: np.unwrap(p=t), lambda t: np.dstack([t, t]), add_to_array,
    lambda t: np.sum(t, where=[True, False]), lambda t: np.add.reduce(t, initial=1),
    lambda t: np.ravel(t, "F"), lambda t: np.exp(t, dtype="float32"),
]  # fmt: skip


@pytest.mark.parametrize("function", ESCAPES + NO_RULE)
def test_a_gradient_is_never_dropped_silently(function):
    words = r"\.numpy\(\)|\.item\(\)" if function in ESCAPES else r"np\..* has no gradient rule"
    with pytest.raises(TypeError, match=words):
        function(Value([1.0, 4.0]))


@pytest.mark.parametrize("function", ESCAPES + NO_RULE)
def test_with_no_gradient_at_stake_it_is_an_array(function):
    expected = function(np.array([1.0, 4.0]))
    assert np.array_equal(function(Tensor([1.0, 4.0])), expected)
    with tn.no_grad():
        assert np.array_equal(function(Value([1.0, 4.0])), expected)


def test_the_error_says_which_call_has_no_rule():
    with pytest.raises(TypeError, match=r"np\.add with out=.*`array = array \+ t`"):
        add_to_array(Value(1.0))
    with pytest.raises(TypeError, match=r"np\.sum with these arguments.*those of tn\.sum"):
        np.sum(Value(1.0), initial=1)
    with pytest.raises(TypeError, match="strings"):
        np.add(Value(1.0), "1")


@pytest.mark.parametrize(
    "function",
    [
        np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.nonzero, np.where,
        np.count_nonzero, np.signbit, np.array2string, np.argmax, np.isfinite, np.any,
        lambda t: np.allclose(t, [1, 0]), lambda t: np.array_equal(t, t),
        lambda t: np.searchsorted(A, t), lambda t: A[t > 0], lambda t: A[t.argmax()],
    ],
)  # fmt: skip
def test_functions_with_no_gradient_to_lose_just_work(function):
    assert np.array_equal(function(Value([1.0, 0.0])), function(np.array([1.0, 0.0])))


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and_", "or_", "xor",
     "lt", "le", "gt", "ge", "eq", "ne"],
)  # fmt: skip
def test_operators_with_a_tensor_on_either_side(name):
    function, a, b = getattr(operator, name), [[1, 2], [7, 4]], [[3, 2], [5, 1]]
    expected = function(np.array(a), np.array(b))
    for left, right in [(Tensor(a), b), (a, Tensor(b)), (np.array(a), Tensor(b))]:
        found = function(left, right)
        assert (type(found), found.dtype) == (Tensor, expected.dtype)
        assert_equal(found, expected)


def test_unary_operators():
    x = Value([-1.26, 2.5])
    assert (+x).tolist() == [-1.26, 2.5]
    assert (abs(x).tolist(), round(x).tolist()) == ([1.26, 2.5], [-1, 2])
    assert (round(x, 1).tolist(), (~(x > 0)).tolist()) == ([-1.3, 2.5], [True, False])


def test_python_compares_by_value_and_hashes_by_identity():
    zero, one, other = Value(0.0), Value(1.0), Value(1.0)
    assert zero == 0 and one > 0 and one == other and one and not zero
    assert max(zero, one) is one
    assert {one: "a", other: "b"}[one] == "a"
    assert 1 in Value([[1.0, 2.0]]) and 3 not in Value([1.0])
    for stranger in (None, "1", object(), {}):
        assert (one == stranger, one != stranger) == (False, True)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(Value([1.0, 2.0]))


def test_explicit_conversions():
    x = Value([[1.5]])
    assert (x.item(), int(x), x.tolist(), float(x.detach())) == (1.5, 1, [[1.5]], 1.5)
    assert ["a", "b"][Tensor(1)] == "b"
    assert (len(x), x.shape, x.ndim, x.size) == (1, (1, 1), 2, 1)
    with pytest.raises(ValueError, match=r"one element.*\(2,\)"):
        Value([1.0, 2.0]).item()
    for function in (len, list):
        with pytest.raises(TypeError, match="scalar"):
            function(Value(1.0))


def test_printing():
    x = Tensor([[1, 2], [3, 4]], requires_grad=True, dtype="float32", name="w")
    assert f"{x}" == (
        "Tensor([[1., 2.],\n        [3., 4.]], dtype=float32, requires_grad=True, name='w')"
    )
    assert f"{x.sum():.2f} {Tensor(3):03d} {Tensor([True])}" == "10.00 003 Tensor([ True])"
    assert repr(x.data) == repr(x.numpy())
