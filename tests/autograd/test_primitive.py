"""Users' own ops."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_close, assert_equal, gradients
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd import ops

cube_root = tn.primitive(np.cbrt, lambda g, out, x: g / (3 * out**2))
product = tn.primitive(np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * a)


def test_a_primitive_has_derivatives_of_any_order():
    f, expected = cube_root, 2.0
    for order in range(4):
        assert_close(f(8), expected, 1e-14)
        f, expected = tn.grad(f), expected * (1 / 3 - order) / 8
    assert_close(tn.jvp(cube_root, [8, 27], [1, 2])[1], [1 / 12, 2 / 27], 1e-14)


def test_it_is_named_checked_and_drawn():
    named = tn.primitive(np.sin, lambda g, out, x: g * np.cos(x), name="wave")
    assert (cube_root.__name__, named.__name__) == ("cbrt", "wave")
    assert cube_root.__doc__ == np.cbrt.__doc__
    assert "wave" not in ops.OPS
    assert "wave" in tn.draw(named(Value(1.0))).svg
    tn.gradcheck(named, [0.5, 2.0], order=2)
    with pytest.raises(tn.GradientError, match="wave"):
        tn.gradcheck(tn.primitive(np.sin, lambda g, out, x: -g * np.cos(x), name="wave"), [0.5])


def test_broadcasting_and_dtype_are_undone_for_the_user():
    a, b = np.float32([[1], [2]]), np.array([1.0, 2.0, 3.0])
    by_a, by_b = gradients(product, a, b)
    assert by_a.dtype == np.float32
    assert_equal(by_a, [[6], [6]])
    assert_equal(by_b, [3, 3, 3])
    assert product(a, 2.0).dtype == np.float32
    assert_equal(gradients(lambda a: product(2.0, a), a), [[2], [2]])


def test_later_arguments_are_settings():
    seen = []

    def forward(x, how, options):
        seen.append((how, options))
        return x * options["factor"]

    scale = tn.primitive(forward, lambda g, out, x, how, options: g * options["factor"])
    x, options = Value(1.0), {"factor": 3}
    y = scale(x, "text", options)
    options["factor"] = 100
    y.backward()
    assert (x.grad.item(), seen) == (3, [("text", {"factor": 3})])


def test_an_input_with_no_rule_cannot_lose_its_gradient():
    by_none = tn.primitive(np.multiply, lambda g, out, a, b: g * b, None, name="scale")
    by_omission = tn.primitive(np.multiply, lambda g, out, a, b: g * b, name="scale")
    for scale in (by_none, by_omission):
        assert_equal(gradients(lambda x, scale=scale: scale(x, Tensor([2, 3])), [1, 1]), [2, 3])
        with pytest.raises(TypeError, match=r"input 1 of scale.*no rule"):
            scale(Value(1.0), Value(2.0)).backward()
        with tn.no_grad():
            assert scale(3, Value(2.0)).item() == 6
    with pytest.raises(TypeError, match="input 1 of scale"):
        by_omission(1.0, [Value(2.0)])


def test_a_forward_that_reads_a_parameter_behind_the_engines_back_is_refused():
    w = Value(2.0)
    with pytest.raises(TypeError, match="would drop"):
        tn.primitive(lambda x: x * w, lambda g, out, x: g * 2)(Value(1.0))


def test_a_whole_number_result_still_carries_a_gradient():
    straight_through = tn.primitive(lambda x: x > 0, lambda g, out, x: g)
    assert_equal(gradients(lambda x: 0.5 * straight_through(x), np.float32([-1, 1])), [0.5, 0.5])
    assert straight_through(np.float32([1])).dtype == np.float32
    assert straight_through([1]).dtype == bool


@pytest.mark.parametrize("differentiate", [gradients, lambda f, x: tn.hessian(f)(x)])
@pytest.mark.parametrize(
    ("forward", "rule", "error", "words"),
    [
        (np.sum, lambda g, out, x: g, ValueError, r"input 0 of mine.*\(\).*\(2, 3\)"),
        (np.transpose, lambda g, out, x: g, ValueError, r"mine.*\(3, 2\).*\(2, 3\)"),
        (np.sin, lambda g, out, x: g[0], ValueError, r"mine returned shape \(3,\)"),
        (np.sin, lambda g, out, x: g[None], ValueError, r"mine returned shape \(1, 2, 3\)"),
        (lambda x: np.stack([x, x]), lambda g, out, x: g, ValueError, "mine returned shape"),
        (np.sin, lambda g, out, x: None, TypeError, "input 0 of mine.*NoneType"),
        (np.sin, lambda g, out, x: (g, g), TypeError, "mine must return one array, not tuple"),
        (np.sin, lambda g, out, x: g * 1j, TypeError, "complex"),
        (np.sin, lambda g, out, x: {}["key"], KeyError, "key"),
        (lambda x: None, lambda g, out, x: g, TypeError, "mine must return one array"),
        (lambda x: (), lambda g, out, x: g, TypeError, "not tuple"),
        (lambda x: (x, None), lambda g, out, x: g, TypeError, "not NoneType"),
    ],
)
def test_a_faulty_op_is_named(forward, rule, error, words, differentiate):
    with pytest.raises(error, match=words):
        differentiate(tn.primitive(forward, rule, name="mine"), np.ones((2, 3)))


def test_inputs_that_do_not_broadcast_need_their_own_shapes():
    matmul = tn.primitive(np.matmul, lambda g, out, a, b: g, None)
    with pytest.raises(ValueError, match=r"\(2, 4\).*\(2, 3\)"):
        matmul(Value(np.ones((2, 3))), np.ones((3, 4))).sum().backward()


def test_a_bad_declaration_or_call():
    for arguments in [(np.sin,), (np.sin, 1.0), (1.0, np.cos), (np.sin, [np.cos])]:
        with pytest.raises(TypeError, match="one rule"):
            tn.primitive(*arguments)
    with pytest.raises(TypeError, match="multiply has rules for 2 inputs, but got 1"):
        product(1.0)


@pytest.mark.parametrize(
    "cosine",
    [
        math.cos,
        lambda x: np.cos(np.asarray(x)),
        lambda x: np.cos(x.item()),
        lambda x: np.cos(x.tolist()),
        lambda x: np.cos(x.data if isinstance(x, Tensor) else x),
        lambda x: np.cos(x.numpy() if isinstance(x, Tensor) else x),
        lambda x: np.i0(0 * x) * np.cos(x),
    ],
)
def test_a_rule_that_runs_only_on_arrays_has_no_second_derivative(cosine):
    sine = tn.primitive(np.sin, lambda g, out, x: g * cosine(x), name="sine")
    assert_close(gradients(sine, 1.0), math.cos(1), 1e-15)
    with pytest.raises(TypeError, match="input 0 of sine runs only on arrays"):
        tn.grad(tn.grad(sine))(1.0)
    with pytest.raises(TypeError, match="only on arrays"):
        tn.grad(sine)(Value(1.0)).backward()


def test_a_rule_that_needs_g_as_an_array_has_no_jvp():
    double = tn.primitive(lambda x: 2 * x, lambda g, out, x: 2 * np.asarray(g))
    with pytest.raises(TypeError, match="jvp"):
        tn.jvp(double, 1.0, 1.0)


def test_jvp_through_a_rule_that_treats_a_zero_gradient_apart():
    log = tn.primitive(np.log, lambda g, out, x: np.where(g == 0, 0, g / x))
    _, found = tn.jvp(lambda x: log(x) - log(x).mean(), [1, 2], [1, 0])
    assert_equal(found, [0.5, -0.5])


def test_a_users_function_can_neither_change_nor_keep_the_engines_values():
    def overwrite(*arrays):
        arrays[-1][0] = 100

    x = Value([1.0, 2.0])
    for faulty in (tn.primitive(overwrite, overwrite), tn.primitive(np.sin, overwrite)):
        with pytest.raises(ValueError, match="read-only"):
            faulty(x).sum().backward()
    buffer = np.empty(2)
    double = tn.primitive(
        lambda x: np.multiply(x, 2, out=buffer), lambda g, out, x: np.multiply(g, 2, out=buffer)
    )
    y = double(x)
    (y * double(x + 1)).sum().backward()
    assert_equal(x, [1, 2])
    assert_equal(y, [2, 4])
    assert_equal(x.grad, [12, 20])


polar = tn.primitive(
    lambda x, y: (np.hypot(x, y), np.arctan2(y, x), x > 0),
    lambda g, out, x, y: (g[0] * x - g[1] * y / out[0]) / out[0],
    lambda g, out, x, y: (g[0] * y + g[1] * x / out[0]) / out[0],
    name="polar",
)


def spiral(x, y):
    radius, angle, _ = polar(x, y)
    return (radius * angle + radius).sum()


def test_an_op_may_have_several_results():
    x, y = Value([3.0, -1.0]), Value(4.0)
    radius, angle, is_right = polar(x, y)
    assert_close(radius, [5, 17**0.5], 1e-15)
    assert is_right.tolist() == [True, False] and not is_right.requires_grad
    angle.sum().backward()  # the unused radius has a gradient of 0
    assert_close(x.grad, [-4 / 25, -4 / 17], 1e-15)
    assert_close(y.grad, 3 / 25 - 1 / 17, 1e-15)


def test_its_rules_run_once_however_many_results_are_used():
    calls = []
    pair = tn.primitive(
        lambda x: (2 * x, 3 * x), lambda g, out, x: calls.append(g) or 2 * g[0] + 3 * g[1]
    )
    a, b = pair(x := Value(1.0))
    (a * a + b).backward()
    assert (x.grad.item(), calls) == (11, [(4, 1)])


def test_several_results_under_every_transform():
    def composed(x, y):
        return (tn.hypot(x, y) * (tn.arctan2(y, x) + 1)).sum()

    x, y = Tensor([3.0, -1.0]), Tensor([4.0, 2.0])
    for transform in [
        tn.hessian,
        lambda f: tn.jit(tn.grad(f)),
        lambda f: tn.vmap(tn.grad(f)),
        lambda f: tn.grad(lambda *xs: tn.vmap(f)(*xs).sum()),
        lambda f: lambda *xs: tn.jvp(f, xs, (y, x))[1],
        lambda f: tn.detect_anomaly()(tn.grad(f)),
    ]:
        assert_close(transform(spiral)(x, y), transform(composed)(x, y).numpy(), 1e-13)
    tn.gradcheck(spiral, x, y, order=2)
    drawing = tn.draw(spiral(Value(x), y))
    assert "polar" in drawing.svg and "polar" in drawing.html


def test_a_wrong_rule_for_several_results_is_named():
    pair = tn.primitive(lambda x: (2 * x, 3 * x), lambda g, out, x: 2 * g[0] + g[1], name="pair")
    with pytest.raises(tn.GradientError, match="pair"):
        tn.gradcheck(lambda x: tn.multiply(*pair(x)), [1.0, 2.0])


def test_several_results_with_a_rule_that_runs_only_on_arrays():
    both = tn.primitive(
        lambda x: (np.sin(x), x), lambda g, out, x: g[0] * math.cos(x) + g[1], name="both"
    )
    slope = tn.grad(lambda x: sum(both(x)))
    assert_close(slope(Value(1.0)), math.cos(1) + 1, 1e-15)
    with pytest.raises(TypeError, match="both runs only on arrays"):
        tn.grad(slope)(1.0)


def test_a_rule_that_writes_to_g_changes_no_other_share():
    def rule(g, out, x):
        g = g * 1 if isinstance(g, np.ndarray) else g
        g *= 2
        return g

    double = tn.primitive(lambda x: 2 * x, rule)
    assert_equal(gradients(lambda x: x + double(x), [1.0, 2.0]), [3, 3])
