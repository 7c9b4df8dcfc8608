"""grad and its relatives: any order, any mix of modes, trees and models."""

import collections
import itertools
import math
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.programs import programs
from tests.autograd.tools import assert_close, assert_equal
from tinygrad_nn import Tensor, Value, nn
from tinygrad_nn.autograd import trees

# Each turns a function of one number into its derivative.
MODES = {
    "grad": tn.grad,
    "value_and_grad": lambda f: lambda x: tn.value_and_grad(f)(x)[1],
    "jacobian": tn.jacobian,
    "jvp": lambda f: lambda x: tn.jvp(f, x, 1)[1],
    "vjp": lambda f: lambda x: tn.vjp(f, x)[1](1)[0],
}
each_mode = pytest.mark.parametrize("d", MODES.values(), ids=MODES)
each_pair = pytest.mark.parametrize(
    ("outer", "inner"),
    [pytest.param(MODES[a], MODES[b], id=f"{a}-{b}") for a, b in itertools.product(MODES, MODES)],
)


def plain(tree):
    return trees.map_leaves(Tensor.tolist, tree)


@given(st.lists(st.sampled_from(list(MODES)), min_size=1, max_size=6), st.floats(-2, 2))
def test_any_order_in_any_mix_of_modes(modes, x):
    def f(x):
        return x.exp() * x.sin()

    for mode in modes:
        f = MODES[mode](f)
    n = len(modes)
    assert_close(f(x), 2 ** (n / 2) * math.exp(x) * math.sin(x + n * math.pi / 4), 1e-12)


@each_pair
def test_nested_derivatives_are_not_confused(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y)(1.0))(3.0).item() == 1
    assert outer(lambda x: x * inner(lambda y: x + y)(x))(3.0).item() == 1
    assert outer(lambda x: x * inner(lambda y: x * y * y)(x))(3.0).item() == 54
    assert outer(inner(lambda x: 5 * x + 1))(3.0).item() == 0


@each_mode
@pytest.mark.parametrize("point", [3, 3.0, np.uint8(3), np.array(3), Tensor(3), Value(3.0)])
def test_a_point_in_any_form(d, point):
    found = d(lambda x: x**-1)(point)
    assert isinstance(found, Tensor) and found.dtype == np.float64
    assert_close(found, -1 / 9, 1e-15)


@each_mode
@pytest.mark.parametrize("f", [lambda x: 3.0, lambda x: x > 0, Tensor.detach, Tensor.floor])
def test_a_result_that_does_not_move_has_derivative_zero(d, f):
    found = d(f)(np.float32(1.5))
    assert found.item() == 0
    assert tn.grad(f)(np.float32(1.5)).dtype == np.float32


@each_mode
def test_a_derivative_is_a_constant_unless_it_reads_something_that_needs_a_gradient(d):
    w, x = Value(2.0), Value(3.0)
    assert not d(lambda x: x**3)(3.0).requires_grad
    with tn.no_grad():
        quiet = d(lambda x: w * x**3)(x)
    assert (quiet.item(), quiet.requires_grad) == (54, False)
    slope = d(lambda x: w * x**3)(x)
    assert (w.grad, x.grad) == (None, None)
    slope.backward()
    assert (w.grad.item(), x.grad.item()) == (27, 36)


def test_the_value_is_a_constant_on_the_same_terms():
    w = Value(2.0)
    assert not tn.value_and_grad(tn.square)(3.0)[0].requires_grad
    with tn.no_grad():
        assert not tn.value_and_grad(lambda x: w * x)(w)[0].requires_grad
        assert not tn.value_and_grad(lambda x: w)(1.0)[0].requires_grad
    tn.value_and_grad(lambda x: w * x * x)(w)[0].backward()
    assert w.grad.item() == 12


def test_higher_derivatives_under_no_grad():
    with tn.no_grad():
        assert tn.hessian(lambda x: x**3)(2.0).item() == 12
        assert tn.jvp(tn.grad(lambda x: x**3), 2.0, 1.0)[1].item() == 12


def test_only_the_argument_counts_when_a_tensor_is_also_read_otherwise():
    x = Value(3.0)
    assert tn.grad(lambda a: a * x)(x).item() == 3
    assert plain(tn.grad(lambda a, b: a * b * b, (0, 1))(x, x)) == (9, 18)


def test_argnums_and_other_arguments():
    def f(a, label, b, scale=1):
        """Its docstring."""
        assert label == "text"
        return scale * a * b * b

    assert tn.grad(f)(2, "text", 3).item() == 9
    assert tn.grad(f, -1)(2, "text", 3, scale=10).item() == 120
    assert plain(tn.grad(f, [2, 0])(2, "text", 3)) == (12, 9)
    assert plain(tn.grad(f, (0,))(2, "text", 3)) == (9,)
    assert tn.grad(f, -3)(2, "text", 3).item() == 9
    assert plain(tn.hessian(f, (0, 2))(2, "text", 3)) == ((0, 6), (6, 4))
    assert tn.grad(f).__doc__ == tn.hessian(f).__doc__ == "Its docstring."


def test_a_function_may_write_to_its_argument():
    def f(x):
        x[0] = 5 * x[1]
        x *= 2
        return (x * x).sum()

    for point in (np.array([3.0, 1.0]), Value([3.0, 1.0])):
        assert_equal(tn.grad(f)(point), [0, 208])
        assert_equal(point, [3, 1])


def test_each_gradient_is_a_tensor_of_its_own():
    a, b = tn.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))(Value([1.0]), Value([2.0]))
    a[0] = 0
    assert plain([a, b]) == [[0], [6]]


Pair = collections.namedtuple("Pair", "weight bias")


def test_a_gradient_has_the_structure_of_its_argument():
    def f(p):
        (first, second), scale = p["layers"], p["scale"][0]
        return scale * (first.weight @ second).sum() + first.bias

    point = {"layers": [Pair(np.eye(2), 1), [2, 3]], "scale": (10,), "unused": np.ones(1), "no": {}}
    found = tn.grad(f)(point)
    assert plain(found) == {
        "layers": [([[20, 30], [20, 30]], 1), [10, 10]], "scale": (5,), "unused": [0], "no": {}
    }  # fmt: skip
    assert isinstance(found["layers"][0], Pair)


def test_a_list_of_numbers_is_one_array_if_it_can_be():
    def f(p):
        return p[0].sum() * p[1].sum()

    assert_equal(tn.grad(f)([[1, 2], [3, 4]]), [[7, 7], [3, 3]])
    for point, expected in [([[1, 2], 4], [[4, 4], 3]), ([[1, 2], [4]], [[4, 4], [3]])]:
        found = tn.grad(f)(point)
        assert type(found) is list and plain(found) == expected
    assert tn.grad(tn.sum)([]).shape == (0,)


def test_trees_in_and_out():
    def f(p):
        return {"product": p["a"] * p["b"], "rest": (p["b"].sum(), p["b"].argmax())}

    point = {"a": 2, "b": [3, 4]}
    assert plain(tn.jacobian(f)(point)) == {
        "product": {"a": [3, 4], "b": [[2, 0], [0, 2]]},
        "rest": ({"a": 0, "b": [1, 1]}, {"a": 0, "b": [0, 0]}),
    }
    value, tangent = tn.jvp(f, point, {"b": [1, 0], "a": 10})
    assert plain(value) == {"product": [6, 8], "rest": (7, 1)}
    assert plain(tangent) == {"product": [32, 40], "rest": (1, 0)}
    _, pull = tn.vjp(f, point)
    assert plain(pull({"rest": [5, 0], "product": [1, 0]})) == ({"a": 3, "b": [7, 5]},)


def test_nothing_in_or_out():
    assert tn.jacobian(lambda x: x[:0])(np.ones((2, 3))).shape == (0, 3, 2, 3)
    assert plain(tn.vjp(lambda x: [], 1.0)[1]([])) == (0,)
    assert plain(tn.jvp(lambda p: 2.0, {}, {})) == (2, 0)


def test_each_part_keeps_its_dtype():
    point = (np.float32([1, 2]), np.float64(3))
    _, tangents = tn.jvp(lambda a, b: (a * a, a * b), point, ([1, 1], 1))
    cotangents = tn.vjp(lambda a, b: (a * a, a * b), *point)[1](([1, 1], [1, 1]))
    for parts in (tangents, cotangents):
        assert [part.dtype for part in parts] == [np.float32, np.float64]
    assert plain([tangents, cotangents]) == [([2, 4], [4, 5]), ([5, 7], 3)]


@given(programs(max_steps=6, lengths=(2, 3, 4)))
def test_jacobian_jvp_and_vjp_are_one_matrix(program):
    x, *rest = program.draw()

    def f(x):
        return (program.values(tn, x, *map(Tensor, rest))[-1].ravel()[:5, None] * x[0]).sin()

    matrix = tn.jacobian(f)(x).numpy()
    (v,), (u,) = tools.directions([x]), tools.directions([f(Tensor(x))], 1)
    assert matrix.shape == u.shape + x.shape
    slope = tools.difference(lambda x: f(Tensor(x)), [x], [v])
    assert_close(np.tensordot(matrix, v), slope, 1e-7)
    assert_close(tn.jvp(f, x, v)[1], np.tensordot(matrix, v), 1e-12)
    assert_close(tn.vjp(f, x)[1](u)[0], np.tensordot(u, matrix), 1e-12)


def test_the_hessian_of_rosenbrocks_function():
    optimize = pytest.importorskip("scipy.optimize")

    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = np.array([1.3, 0.7, 0.8, 1.9])
    assert_close(tn.grad(f)(x), optimize.rosen_der(x), 1e-13)
    assert_close(tn.hessian(f)(x), optimize.rosen_hess(x), 1e-13)


def test_a_pullback_runs_again_at_the_point_that_it_saw():
    x, calls = Value([1.0, 2.0]), []
    _, pull = tn.vjp(lambda x: calls.append(1) or x * x, x)
    x.data = 0
    assert plain([pull([1, 0]), pull([1, 1])]) == [([2, 0],), ([2, 4],)]
    assert calls == [1]


def test_a_derivative_is_differentiable_in_its_direction():
    x = np.array([1.0, 2.0])
    assert_equal(tn.grad(lambda v: tn.jvp(tn.square, x, v)[1].sum())(x), [2, 4])
    _, pull = tn.vjp(tn.square, x)
    assert_equal(tn.grad(lambda u: pull(u)[0].sum())(x), [2, 4])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tn.grad(tn.exp)([1, 2]), ValueError, r"scalar.*\(2,\).*jacobian"),
        (lambda: tn.grad(lambda x: (x, x))(1), ValueError, "scalar.*tuple"),
        (lambda: tn.grad(lambda x: None)(1), TypeError, "returned None"),
        (lambda: tn.grad(tn.exp)("1"), TypeError, "strings"),
        (lambda: tn.grad(tn.exp)(1j), TypeError, "complex"),
        (lambda: tn.grad(tn.exp, 1)(1), TypeError, "argnums is 1.*1 positional"),
        (lambda: tn.grad(tn.exp, -2)(1), TypeError, "argnums is -2"),
        (lambda: tn.grad(tn.exp)(x=1), TypeError, "0 positional"),
        (lambda: tn.grad(tn.add, (1, -1))(1, 2), ValueError, "twice"),
        (lambda: tn.grad(math.exp)(1), TypeError, r"float\(\) would drop"),
        (lambda: tn.no_grad()(tn.grad(math.exp))(1), TypeError, r"float\(\) would drop"),
        (lambda: tn.jvp(tn.exp, [1, 2], 1), ValueError, r"tangents.*\(2,\), not \(\)"),
        (lambda: tn.jvp(tn.exp, 1, None), TypeError, "None"),
        (lambda: tn.jvp(tn.add, (1, 2), (1,)), ValueError, "tangents.*structure"),
        (lambda: tn.jvp(lambda p: p["a"], {"a": 1}, {"b": 1}), ValueError, "structure.*'a'"),
        (lambda: tn.vjp(tn.exp, [1, 2])[1]([[1, 2]]), ValueError, r"cotangent.*\(1, 2\)"),
    ],
)
def test_a_bad_call_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call()


X = np.array([[0.5, -1.0], [2.0, 0.3], [-0.7, 0.1]])


def cost(model):
    return (model(X) ** 2).sum()


@pytest.fixture
def model():
    return nn.MLP(2, [2, 2, 1], activation="tanh")


def by_backward(model, function=cost):
    model.zero_grad()
    function(model).backward()
    return {name: p.grad.numpy() for name, p in model.named_parameters()}


def along(model, direction, function):
    """The central difference of `function(model)` as the parameters move."""
    start = model.state_dict()

    def at(*values):
        model.load_state_dict(dict(zip(start, values, strict=True)))
        return function(model)

    slope = tools.difference(at, [np.array(v) for v in start.values()], direction.values())
    model.load_state_dict(start)
    return slope


@pytest.mark.parametrize("tied", [False, True])
def test_a_models_gradient_is_a_dict_by_name(model, tied):
    if tied:
        model.layers[1].weight = model.layers[0].weight
    found = tn.grad(cost)(model)
    assert all(p.grad is None and p.is_leaf for p in model.parameters())
    expected = by_backward(model)
    assert found.keys() == expected.keys()
    for name, g in expected.items():
        assert_close(found[name], g, 1e-14)


def test_second_derivatives_over_a_models_parameters(model):
    names, values = zip(*model.named_parameters(), strict=True)
    v = dict(zip(names, tools.directions(values), strict=True))
    expected = along(model, v, lambda model: tools.flat(by_backward(model).values()))
    blocks = tn.hessian(cost)(model)
    products = [sum(tn.tensordot(blocks[i][j], v[j], v[j].ndim) for j in v) for i in v]
    assert_close(tools.flat(products).detach(), expected, 1e-7)
    _, forward = tn.jvp(tn.grad(cost), model, v)
    assert_close(tools.flat(forward.values()), expected, 1e-7)


def test_a_cost_on_a_models_slope_trains_its_parameters(model):
    def penalty(model):
        return (tn.grad(lambda x: model(x).sum())(X) ** 2).sum()

    names, values = zip(*model.named_parameters(), strict=True)
    v = dict(zip(names, tools.directions(values), strict=True))
    expected = along(model, v, lambda model: penalty(model).item())
    found = tn.grad(penalty)(model)
    assert_close(sum((found[name] * v[name]).sum() for name in v), expected, 1e-7)
    penalty(model).backward()
    assert_close(model.layers[0].weight.grad, found["layers.0.weight"].numpy(), 1e-13)


def test_a_frozen_parameter_has_a_derivative_and_stays_frozen(model):
    expected = by_backward(model)["layers.0.bias"]
    model.layers[0].bias.requires_grad = False
    assert_close(tn.grad(cost)(model)["layers.0.bias"], expected, 1e-14)
    assert not model.layers[0].bias.requires_grad


def test_models_in_a_tree(model):
    found = tn.grad(lambda p: p["scale"] * cost(p["nets"][0]) + cost(p["nets"][1]))(
        {"scale": 2, "nets": [model, model]}
    )
    assert_close(found["scale"], cost(model).item(), 1e-14)
    for each in found["nets"]:  # they are the same parameters, so both entries count both uses
        assert_close(each["layers.2.bias"], 3 * by_backward(model)["layers.2.bias"], 1e-14)
    assert all(p.is_leaf for p in model.parameters())


def test_a_model_is_whole_after_its_function_fails(model):
    expected = by_backward(model)
    with pytest.raises(ZeroDivisionError):
        tn.grad(lambda model: cost(model) * (1 / 0))(model)
    assert all(p.is_leaf for p in model.parameters())
    np.testing.assert_equal(by_backward(model), expected)


def test_parameters_that_the_function_reads_from_their_model_are_refused(model):
    with pytest.raises(ValueError, match="pass the model"):
        tn.grad(lambda parameters: cost(model))(model.parameters())
    weight = model.layers[0].weight
    assert_equal(tn.grad(lambda w: (w * w).sum())(weight), 2 * weight.data)
    assert_equal(tn.grad(lambda w: (w * weight).sum())(weight.copy()), weight.data)


def test_two_threads_differentiate_one_model(model):
    expected, found = by_backward(model)["layers.0.weight"], []
    second_began, first_ended = threading.Event(), threading.Event()

    def late(model):
        second_began.set()
        first_ended.wait(10)
        return cost(model)

    def early(model):
        thread.start()
        second_began.wait(0.1)  # it has to wait its turn, so this times out
        return cost(model)

    thread = threading.Thread(target=lambda: found.append(tn.grad(late)(model)))
    found.append(tn.grad(early)(model))
    first_ended.set()
    thread.join()
    assert len(found) == 2 and all(p.is_leaf for p in model.parameters())
    for gradient in found:
        assert_close(gradient["layers.0.weight"], expected, 1e-14)
