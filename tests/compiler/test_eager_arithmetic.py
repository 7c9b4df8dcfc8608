"""Arithmetic on vast arrays runs as kernels, with NumPy's results and NumPy's warnings."""

import operator

import llvmlite  # noqa: F401  # so that tests/lacking.py skips this file where there are no kernels
import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.fast import arithmetic, plain_forms

SHAPE = (515, 517)
OPERATORS = [operator.add, operator.sub, operator.mul, operator.truediv]


def positive(shape=SHAPE, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).random(shape) + 0.5).astype(dtype)


@pytest.fixture
def scalar_power(monkeypatch):
    monkeypatch.setattr(arithmetic, "_numpy_has_vector_power", lambda: False)


# The other operand, and whether a kernel takes it.
OTHERS = {
    "alike": (lambda: positive(seed=1), True),
    "row": (lambda: positive(SHAPE[1]), True),
    "column": (lambda: positive((SHAPE[0], 1)), True),
    "stack": (lambda: positive((2, 1, 1)), True),
    "float64": (lambda: positive(dtype=np.float64, seed=1), True),
    "float64 scalar": (lambda: np.float64(0.1), True),
    "float": (lambda: 0.1, True),
    "int": (lambda: 2**40 + 1, True),
    "bool": (lambda: True, True),
    "integers": (lambda: np.arange(1, SHAPE[1] + 1), False),
    "float16": (lambda: positive(dtype=np.float16), False),
    "complex": (lambda: 1 + 2j, False),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("function", OPERATORS)
def test_a_result_is_numpys_to_the_bit(function, other, dtype, kernel_results):
    make, has_kernel = OTHERS[other]
    a, b = positive(dtype=dtype), make()
    np.testing.assert_array_equal(function(Tensor(a), b).numpy(), function(a, b), strict=True)
    np.testing.assert_array_equal(function(b, Tensor(a)).numpy(), function(b, a), strict=True)
    assert kernel_results == [has_kernel] * 2


@pytest.mark.parametrize("shape", [SHAPE, SHAPE[1:], (SHAPE[0], 1), ()])
@pytest.mark.parametrize("function", OPERATORS)
def test_gradients_are_the_plain_ones(function, shape):
    data, seed = (positive(dtype=float), positive(shape, float, seed=1)), positive(seed=2)

    def loss(a, b):
        return (function(a * 1, b * 1) * seed + function(b, a) * 3).sum()

    def by_backward():
        leaves = [Value(x) for x in data]
        loss(*leaves).backward()
        return [leaf.grad for leaf in leaves]

    with plain_forms():
        expected = by_backward()
    for found in (by_backward(), tn.grad(loss, (0, 1))(*map(Tensor, data))):
        for ours, plain in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), plain.numpy(), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(("function", "count"), list(zip(OPERATORS, [0, 1, 2, 2], strict=True)))
def test_each_rule_that_computes_takes_a_kernel(function, count, kernel_results):
    out = function(Value(positive()), Value(positive(seed=1)))
    kernel_results.clear()
    out.backward(positive(seed=2))
    assert kernel_results == [True] * count


@pytest.mark.parametrize("place", [(0, 0), (-1, -1)])
@pytest.mark.parametrize(
    ("function", "a", "b", "kind", "message"),
    [
        (operator.add, 3e38, 3e38, "over", "overflow"),
        (operator.sub, np.inf, np.inf, "invalid", "invalid"),
        (operator.mul, 0, np.inf, "invalid", "invalid"),
        (operator.truediv, 1, 0, "divide", "divide by zero"),
    ],
)
def test_numpy_still_warns_of_one_element(function, a, b, kind, message, place):
    x, y = positive(), positive()
    x[place], y[place] = a, b
    with pytest.warns(RuntimeWarning, match=message):
        function(Tensor(x), Tensor(y))
    with np.errstate(**{kind: "raise"}), pytest.raises(FloatingPointError, match=message):
        function(Tensor(x), Tensor(y))


# Each function of one array, and by how many ulp it may differ from NumPy's.
OF_ONE = {
    "negative": (np.negative, 0), "abs": (lambda x: abs(x - 1), 0), "sqrt": (np.sqrt, 0),
    **{f.__name__: (f, 4) for f in (np.exp, np.log, np.sin, np.cos)},
    **{f"power {n}": (lambda x, n=n: x**n, 6) for n in (-4, -2, 3, 4.0, 7, 8)},
}  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", OF_ONE)
def test_functions_of_one_array(name, dtype, kernel_results):
    (function, ulps), data, seed = (
        OF_ONE[name],
        positive(dtype=dtype),
        positive(dtype=dtype, seed=1),
    )
    x = Value(data)
    out = function(x)
    assert kernel_results and all(kernel_results) and out.dtype == dtype
    np.testing.assert_array_max_ulp(out.numpy(), function(data), ulps)
    kernel_results.clear()
    out.backward(seed)
    assert kernel_results == [True]
    by_transform = tn.grad(lambda x: (function(x * 1) * seed).sum())(Tensor(data))
    with plain_forms():
        function(plain := Value(data)).backward(seed)
    for found in (x.grad, by_transform):
        np.testing.assert_array_max_ulp(found.numpy(), plain.grad.numpy(), 2 * ulps)


@pytest.mark.parametrize(
    ("function", "value", "message"),
    [
        (np.sqrt, -1, "invalid value encountered in sqrt"),
        (np.log, 0, "divide by zero encountered in log"),
        (np.log, -1, "invalid value encountered in log"),
        (np.exp, 89, "overflow encountered in exp"),
        (np.sin, np.inf, "invalid value encountered in sin"),
        (lambda x: x**3, -1e13, "overflow encountered in power"),
        (lambda x: x**1.5, -1, "invalid value encountered in power"),
        (lambda x: 10**x, 39, "overflow encountered in power"),
        (lambda x: x**-2, 0, "divide by zero encountered in power"),
    ],
)
def test_a_function_of_one_array_still_warns(function, value, message, scalar_power):
    x = positive()
    x[-1, -1] = value
    with pytest.warns(RuntimeWarning, match=message):
        out = function(Tensor(x))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out.numpy(), function(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("other", [name for name in OTHERS if name != "int"])
def test_general_powers_take_a_kernel_in_float32(other, dtype, kernel_results, scalar_power):
    make, has_kernel = OTHERS[other]
    a, b = (positive(dtype=dtype) - 0.5) / 50 + 1, make()
    for found, expected in [(Tensor(a) ** b, a**b), (b ** Tensor(a), b**a)]:
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.numpy(), expected, rtol=2 * np.finfo(found.dtype).eps)
    assert any(kernel_results) == (has_kernel and expected.dtype == np.float32)


@pytest.mark.parametrize(
    "function",
    [operator.pow, lambda a, b: a**1.7 * b**-0.3, lambda a, b: 3**a * (a - 1) ** tn.floor(b + 9)],
)
def test_the_gradients_of_general_powers_are_the_plain_ones(function, kernel_results):
    def gradients():
        a, b = Value(positive() * (np.arange(SHAPE[1]) > 0)), Value(positive(seed=1))
        out = function(a, b)
        kernel_results.clear()
        out.backward(positive(seed=2))
        return a.grad.numpy(), b.grad.numpy()

    with np.errstate(all="ignore"):
        found = gradients()
        assert kernel_results and all(kernel_results)
        with plain_forms():
            np.testing.assert_allclose(found, gradients(), rtol=2e-6, atol=1e-7)


def test_numpy_keeps_a_power_that_it_has_vectors_for(monkeypatch, kernel_results):
    monkeypatch.setattr(arithmetic, "_numpy_has_vector_power", lambda: True)
    np.testing.assert_array_equal((Tensor(positive()) ** 1.7).numpy(), positive() ** 1.7)
    assert not kernel_results


def test_a_changing_exponent_compiles_once(monkeypatch, scalar_power):
    (Value(positive()) ** 1.25).backward(positive())
    monkeypatch.setattr("tinygrad_nn.compiler.eager.calls.machine_code", None)
    for exponent in (1.3, -0.7):
        x = Value(positive())
        (x**exponent).backward(np.ones(SHAPE, np.float32))
        np.testing.assert_allclose(x.grad.numpy(), exponent * positive() ** (exponent - 1), 1e-6)


def test_whole_powers_of_integers_and_of_negative_numbers():
    counts = np.arange(-5000, 5000)
    np.testing.assert_array_equal((Tensor(counts) ** 3).numpy(), counts**3, strict=True)
    np.testing.assert_array_equal((Tensor(counts * 1.0) ** 3).numpy(), counts**3)
    np.testing.assert_array_equal((Tensor(counts) ** 3.0).numpy(), counts**3.0, strict=True)
    with pytest.raises(ValueError, match="negative integer powers"):
        Tensor(counts) ** -2


def test_an_underflow_raises_if_asked_to():
    with np.errstate(under="raise"), pytest.raises(FloatingPointError, match="underflow"):
        Tensor(positive() * 1e-30) * 1e-30


def test_infinities_signed_zeros_and_subnormals_are_kept():
    for special in ([-np.inf, np.nan], [-0.0, 1e-42]):
        x = positive()
        x[0, :2] = special
        assert (Tensor(x) * 1).numpy().tobytes() == x.tobytes()


def test_a_view_is_not_copied_for_a_kernel(kernel_results):
    x = positive((SHAPE[0], SHAPE[0]))
    np.testing.assert_array_equal((Tensor(x) - Tensor(x).T).numpy(), x - x.T)
    assert not kernel_results


def test_a_mismatch_names_the_real_shapes():
    with pytest.raises(ValueError, match=r"\(515,517\) \(5,\)"):
        Tensor(positive()) + positive(5)
