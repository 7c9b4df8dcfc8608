"""The verdicts of `gradcheck`: on hard cases, on planted faults, and where none can be reached."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tests.autograd.programs import programs
from tests.autograd.records import RECORDS
from tests.check.planting import failure, planted
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops
from tinygrad_nn.nn import functional as F

X = np.array([0.3, -1.1, 2.0])
flipped_sin = tn.primitive(np.sin, lambda g, out, x: -g * np.cos(x), name="flipped_sin")


def statuses(report):
    return [entry.status for checked in report.inputs for entry in checked.entries]


@pytest.mark.parametrize("scale", [1e-300, 1e-8, 1, 1e8, 1e300])
def test_a_flipped_sign_is_wrong_at_any_scale(scale):
    report = failure("wrong", lambda x: flipped_sin(x) * scale, X)
    assert report.op == "flipped_sin"
    assert_allclose(report.worst.worst.ratio, -1)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x * x, 1e9),
        (tn.log, 1e-7),
        (tn.sin, np.float32([1, 2, 100])),
        (tn.sin, np.float16([1, 2])),
        (tn.sin, [1e8, 1e12]),
        (tn.sqrt, 1e300),
        (tn.exp, [1e-12, 0, 700]),
        (tn.arcsin, 1 - 1e-7),
        (lambda x: tn.sin(1e6 * x), X),
        (lambda x: tn.exp(-1e12 * (x - 1) ** 2), 1 + 1e-6),
        (lambda x: x**3, 0.0),
        (lambda x: 3 * x, 5e-324),
    ],
)
def test_right_by_finite_differences_alone(f, x):
    report = tn.gradcheck(f, x)
    assert report.verdict == "right" and report and set(statuses(report)) == {"right"}
    assert not report.notes


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: tn.sin(x) + 1e9, X),
        (lambda x: tn.sin(x) + 1e20, X),
        (lambda x: (x + 1e17) - 1e17, X),
        (lambda x: tn.sin(x) ** 2 + tn.cos(x) ** 2, X),
        (lambda x: x * x, 1e-200),
        (lambda x: -tn.log(1 - x.sigmoid()), 30.0),
        (tn.sigmoid, [20.0, 30.0, 40.0, -700.0]),
    ],
)
def test_what_rounding_hides_is_checked_op_by_op(f, x):
    assert "checked one by one" in str(tn.gradcheck(f, x))


def test_an_input_that_is_not_used_is_pointed_out():
    assert tn.gradcheck(lambda x, y: x * x, X, X).notes == ["The result does not change with y."]
    assert tn.gradcheck(lambda x: 3.0, X).notes == ["The result does not change with x."]


def test_a_fault_that_rounding_hides_is_found_op_by_op():
    report = failure("wrong", lambda x: flipped_sin(x) + 1e20, X)
    assert report.op == "flipped_sin" and "hidden, or cancels out" in str(report)
    assert failure("wrong", lambda x: flipped_sin(flipped_sin(x)), X).op == "flipped_sin"


def test_a_fault_in_one_of_many_hidden_uses_is_found():
    patchy = tn.primitive(np.sin, lambda g, out, x: g * np.cos(x) * np.where(x < 0, 2, 1))

    def f(x):
        return sum(patchy(x + k) for k in range(-1, 40)) + 1e20

    assert failure("wrong", f, 0.5).op == "sin"


def test_a_saturated_rule_is_tried_at_moderate_inputs():
    with planted(ops.tanh, 0, lambda share, *_: -share):
        assert "inputs of size near 1" in str(failure("wrong", lambda x: x.tanh(), 30.0))


@pytest.mark.parametrize("x", [[1.0, -30.0], [1.0, -50.0], [1.0] * 6000 + [-50.0] * 6000])
@pytest.mark.parametrize("then", [tn.sum, lambda y: y], ids=["summed", "alone"])
def test_a_fault_that_spoils_only_the_smallest_derivatives_is_found(x, then):
    lopsided = tn.primitive(np.exp, lambda g, out, x: g * out * np.sign(x), name="lopsided")
    assert failure("wrong", lambda x: then(lopsided(x)), x).op == "lopsided"
    assert tn.gradcheck(lambda x: then(x.exp()), x)


def test_a_rule_is_judged_only_where_it_is_used_if_all_derivatives_are_measured():
    for_large_x = tn.primitive(lambda x: abs(x - 2), lambda g, out, x: g)
    assert tn.gradcheck(for_large_x, [3.0, 4.0])


def test_a_derivative_too_small_to_measure_is_not_counted_as_right():
    report = tn.gradcheck(lambda x: x.exp().sum(), [1.0, -50.0])
    assert statuses(report) == ["right", "small"] and "only to a millionth" in str(report)


def test_infinite_elements_are_held_fixed_and_something_must_be_left():
    report = tn.gradcheck(tn.softmax, [1, -np.inf, 2])
    assert statuses(report) == ["right", "right"]
    assert report.notes == ["The NaN or infinite elements of x are held fixed."]
    assert "no step to take" in str(failure("inconclusive", tn.tanh, np.inf))


def test_a_rule_that_has_lost_its_digits_is_not_called_wrong():
    tail = tn.primitive(lambda x: np.exp(-x), lambda g, out, x: g * ((1 - out) - 1), name="tail")
    report = failure("inconclusive", tail, 34.0)
    assert "rule of tail is right" in str(report) and report.op is None


@pytest.mark.parametrize("depth", [10, 25])
def test_a_flipped_first_layer_of_a_deep_sigmoid_net(depth):
    flipped = tn.primitive(ops.sigmoid, lambda g, a, z: -g * a * (1 - a), name="flipped")
    model = nn.MLP(3, [2] * depth, [flipped] + ["sigmoid"] * (depth - 1))
    assert failure("wrong", model, X, [1, 0], loss=F.quadratic_cost).op == "flipped"
    model.layers[0].activation = "sigmoid"
    assert tn.gradcheck(model, X, [1, 0], loss=F.quadratic_cost)


def test_a_forgotten_term_deep_inside_a_function_is_traced_to_its_op_and_line():
    swish = tn.primitive(
        lambda x: x / (1 + np.exp(-x)), lambda g, out, x: g / (1 + np.exp(-x)), name="swish"
    )

    def f(w, x):
        hidden = swish(tn.tanh(w @ x) * 2 + x)
        return tn.logsumexp(w @ hidden.sin()) + (x * x).mean()

    report = failure("wrong", f, tn.randn(3, 3), X)
    assert [(fault.op, fault.position) for fault in report.faults] == [("swish", 0)]
    assert "hidden = swish(" in str(report)


def test_a_failure_gives_the_input_the_index_both_values_and_their_ratio():
    def rule(g, out, a, b):
        return g * a * np.array([[1, 1, 1], [1, 1.5, 3]])

    product = tn.primitive(np.multiply, lambda g, out, a, b: g * b, rule, name="product")
    report = failure("wrong", lambda u, v: product(u, v), np.full((2, 3), 2.0), np.ones((2, 3)))
    entry = report.worst.worst
    assert (report.worst.name, entry.index, entry.output) == ("v", (1, 2), (1, 2))
    assert_allclose([entry.analytic, entry.numeric, entry.ratio], [6, 2, 3])
    text = str(report)
    assert "by v[1, 2], for output[1, 2] is 6, but finite differences give 2 ±" in text
    assert "(ratio 3)" in text and "product: its rule for input 1" in text
    assert "6 right" in text and "4 right, 2 wrong" in text


def test_a_rule_that_forgets_g_is_wrong_even_where_g_is_1():
    forgetful = tn.primitive(np.sin, lambda g, out, x: np.cos(x))
    assert "not proportional to g" in str(failure("wrong", lambda x: forgetful(x).sum(), X))


def test_relu_at_0_is_right_with_a_kink():
    report = tn.gradcheck(lambda x: x.relu(), [0.0, 2.0])
    assert report.kinks == {"x": [(0,)]} and statuses(report) == ["kink", "right"]
    assert "There is a kink at x[0]:" in str(report)
    assert "x[4] and 2 more" in str(tn.gradcheck(lambda x: abs(x), np.zeros(7)))


def test_a_kink_nearby_is_not_a_kink():
    report = tn.gradcheck(lambda x: (x - 1).relu(), [1 + 1e-6, 1 - 1e-6])
    assert not report.kinks


def test_at_a_kink_the_gradient_must_lie_between_the_slopes():
    def ramp(at_zero):
        return tn.primitive(ops.relu, lambda g, out, x: g * np.heaviside(x, at_zero))

    assert all(tn.gradcheck(ramp(slope), 0.0) for slope in (0, 0.5, 1))
    assert "is 1.5, but the one-sided slopes are" in str(failure("wrong", ramp(1.5), 0.0))


def test_kinks_that_meet():
    assert tn.gradcheck(lambda x: x.max(), np.ones(3))
    dead = nn.MLP(3, [4, 4, 4, 2], init="he")  # with no biases, a row of zeros is on every kink
    assert tn.gradcheck(dead, np.vstack([X, 0 * X]), np.eye(2), loss=F.mse_loss).kinks
    assert "kinks meet" in str(failure("inconclusive", tn.sort, np.ones(3)))
    assert "kinks of relu cancel" in str(failure("wrong", lambda x: x.relu() - (-x).relu(), 0.0))


def test_a_staircase_is_flat_on_a_stair_and_has_no_derivative_at_a_step():
    assert tn.gradcheck(tn.floor, [0.5, 1e8 + 0.5])
    assert "jumps at x[1]" in str(failure("inconclusive", lambda x: x.step(), [1.0, 0.0]))


def test_noise_at_tiny_steps_is_not_taken_for_a_slope():
    assert tn.gradcheck(ops.cofactors, 2.0 * np.eye(3))


def test_the_edge_of_a_domain_is_checked_from_one_side():
    assert tn.gradcheck(F.binary_cross_entropy, [0.2, 0.9], [0.0, 1.0])
    steep = tn.primitive(lambda x: x + x**2.5, lambda g, out, x: 2 * g)
    assert_allclose(failure("wrong", steep, 0.0).worst.worst.ratio, 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("f", "place"),
    [
        (lambda x: x * x.detach(), "input 1 of multiply"),
        (lambda x: x.sum().item() + x, "input 0 of add"),
        (lambda x: np.sin(x.numpy()), "the result"),
    ],
)
def test_a_lost_gradient_is_traced_to_where_it_is_lost(f, place):
    report = failure("wrong", f, X)
    assert report.op is None and f"or no_grad before {place}" in str(report)


@pytest.mark.parametrize("lost", [lambda x: x, lambda x: 1e6 * (x - 1), lambda x: x + 1e12])
def test_a_lost_gradient_is_never_passed_because_rounding_hides_it(lost):
    report = failure("inconclusive", lambda x: x + lost(x).detach() + 1e30, 1.0)
    assert "has no gradient: input 1 of add" in str(report)


def test_an_input_that_is_detached_and_faint_is_not_taken_for_unused():
    report = failure("inconclusive", lambda x, y: x.sin() + 1e-20 * y.detach(), X, X)
    assert "has no gradient: input 1 of add" in str(report)
    assert tn.gradcheck(lambda x, y: (x - x.max().detach()).softmax(), X, X).idle == ["y"]


def test_random_and_stateful_functions_are_inconclusive():
    rng, calls = np.random.default_rng(0), iter(range(10**6))
    for f in (
        nn.Dropout(),
        lambda x: x + 0 * tn.rand(()),
        lambda x: x * rng.random(),
        lambda x: x * (1 + (next(calls) % 7 == 6)),
    ):
        assert "draws random numbers" in str(failure("inconclusive", f, X))

    def seeded(x):
        tn.seed(1)
        return F.dropout(x)

    assert tn.gradcheck(seeded, X) and tn.gradcheck(nn.Dropout().eval(), X)


def test_nan_and_infinity_are_inconclusive_and_traced_to_their_op():
    text = str(failure("inconclusive", lambda x: x.log().exp(), X))
    assert "gives NaN at output[1]. The first op to do so is log" in text
    assert "gives inf" in str(failure("inconclusive", lambda x: 1 / x, 0.0))
    text = str(failure("inconclusive", lambda x: x.sqrt().sum(), [1.0, 0.0]))
    assert "NaN or infinite at x[1]" in text and "sqrt made inf" in text


def test_higher_orders():
    assert tn.gradcheck(lambda a, b: (a * b).tanh(), X, 0.7, order=3).order == 3

    def half_right(rule):
        return tn.primitive(np.exp, rule, name="exp")

    for rule in (lambda g, out, x: g * tn.Tensor(out).detach(), lambda g, o, x: g.detach() * o):
        f = half_right(lambda g, out, x, rule=rule: rule(tn.Tensor(g), out, x))
        assert tn.gradcheck(f, X)
        report = failure("wrong", f, X, order=2)
        assert report.order == 2 and "derivatives of order 2" in str(report)
    assert failure("wrong", flipped_sin, X, order=2).order == 1


def test_two_thousand_elements_are_checked_one_by_one():
    report = tn.gradcheck(lambda x: (x * x).sum(), np.linspace(1, 2, 2000))
    assert statuses(report) == ["right"] * 2000 and "each element" in str(report)


def test_a_million_parameters_take_few_evaluations():
    model, calls = nn.MLP(1000, [1000, 3], "tanh"), []

    def loss(outputs, labels):
        calls.append(1)
        return F.cross_entropy(outputs, labels)

    report = tn.gradcheck(model, tn.randn(2, 1000), [0, 2], loss=loss)
    assert "along random directions" in str(report) and len(calls) < 500


@pytest.mark.parametrize("index", [(0, 0), (123, 45), (299, 299)])
def test_one_wrong_element_of_a_large_input_is_found(index):
    def rule(g, out, x):
        share = g * np.cos(x)
        share[index] *= 1.5
        return share

    report = failure("wrong", tn.primitive(np.sin, rule), tn.rand(300, 300) + 0.1)
    assert report.worst.worst.index == index
    assert "random sum of the outputs" in str(report) and "random weighted sums" in str(report)


def has_gradient(record):
    inputs = [tn.Tensor(x, requires_grad=x.dtype == float) for x in record.draw()]
    result = record.function(*inputs)
    return result.requires_grad and result.size > 0 and all(x.size for x in inputs)


@pytest.mark.parametrize("record", [*filter(has_gradient, RECORDS)], ids=lambda r: r.name)
def test_no_false_alarm_on_the_librarys_functions(record):
    inputs = [*map(tn.Tensor, record.draw())]
    assert tn.gradcheck(record.function, *inputs)
    # A large input has each rule tried at moderate inputs too.
    assert tn.gradcheck(lambda big, *x: (big.sum(), record.function(*x)), np.ones(6000), *inputs)


@settings(max_examples=15)
@given(programs(max_steps=7, kinks=True, lengths=(2, 3)), st.integers(-8, 8))
def test_random_programs_are_right_until_a_fault_is_planted(program, exponent):
    def f(*inputs):
        return program.function(*inputs) * 10.0**exponent

    assert tn.gradcheck(f, *program.draw())
    with planted(ops.sin, 0, lambda share, *_: share * 1.001):
        assert [fault.op for fault in failure("wrong", f, *program.draw()).faults] == ["sin"]


def test_the_fault_benchmark_on_a_sample():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/gradcheck_faults.py"))
    totals, alarms = benchmark["measure"](["gradcheck"], benchmark["RULES"][2::5], [1e-8, 1e8])
    assert alarms["faults caught", "gradcheck"] == totals["faults caught"] > 100
    assert alarms["false alarms", "gradcheck"] == 0 < totals["false alarms"]
    assert "| 100.0% |" in benchmark["table"](["gradcheck"], totals, alarms)
