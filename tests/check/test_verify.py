"""What `by_hand` and `verify` take, give and refuse."""

import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tests.check.planting import planted
from tinygrad_nn import nn
from tinygrad_nn.autograd import ops
from tinygrad_nn.check.backprop import by_hand, grade, verify
from tinygrad_nn.nn import functional as F

RNG = np.random.default_rng(0)
X, Y, LABELS = RNG.normal(size=(4, 3)), RNG.random((4, 2)), np.array([0, 1, 1, 0])
COSTS = {"quadratic": None, "binary_cross_entropy": "sigmoid", "cross_entropy": "softmax"}


def worked_net():
    model = nn.MLP(2, [2, 2], "sigmoid", "sigmoid")
    first, second = model.layers
    first.weight, first.bias = [[0.1, -0.2], [0.4, 0.3]], [0, 0.1]
    second.weight, second.bias = [[0.5, -0.6], [0.2, 0.7]], [0.1, -0.1]
    return model


def test_the_worked_values():
    hand = by_hand(worked_net(), [1, 2], [1, 0])
    assert_allclose(hand.cost, 0.337968, atol=5e-7)
    assert_allclose(hand.layers[1].delta, [-0.132944, 0.146475], atol=5e-7)
    assert_allclose(hand.layers[0].delta, [-0.009088, 0.034157], atol=5e-7)
    assert_allclose(hand.layers[0].z, [-0.3, 1.1])
    assert [array.shape for array in hand.layers[0]] == [(2,), (2,), (2,), (2, 2), (2,)]


def test_the_worked_values_without_the_transpose():
    slip = planted(ops.linear, 0, lambda share, g, out, x, w, b: g @ w.T)
    with slip, pytest.raises(tn.GradientError) as caught:
        verify(worked_net(), [1, 2], [1, 0])
    report = caught.value.report
    assert_allclose(report.engine.layers[0].delta, [[-0.037734, 0.014229]], atol=5e-7)
    assert [row.outcome for row in report.rows[-3:]] == ["wrong", "inherited", "inherited"]
    assert report.fault.index == (0, 0)
    assert_allclose([report.fault.engine, report.fault.by_hand], [-0.037734, -0.009088], atol=5e-7)
    assert_allclose(report.fault.difference, (0.037734 - 0.009088) / 0.034157, rtol=1e-4)


def test_the_table_in_a_terminal_and_in_a_notebook():
    report = verify(worked_net(), [1, 2], [1, 0])
    headline, first, second = str(report).split("\n\n")
    assert headline.startswith("BP1-BP4 hold. C = 0.33796") and report.verdict == "right"
    assert first.startswith("Layer 1: 2 → 2, sigmoid\n")
    rows = [line.replace(", ", ",").split() for line in second.splitlines()[3:]]
    assert [row[:3] for row in rows] == [
        ["z^[2]", "[0,1]", "forward"], ["a^[2]", "[0,1]", "forward"], ["δ^[2]", "[0,1]", "BP1"],
        ["∂C/∂b^[2]", "[1]", "BP3"], ["∂C/∂W^[2]", "[1,1]", "BP4"],
    ]  # fmt: skip
    assert_allclose([float(cell) for cell in rows[2][3:6]], 0.146475, atol=5e-7)
    page = report._repr_html_()
    assert page.count("<table>") == 2 and page.count("<tr>") == 12 and rows[2][3] in page


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("activation", F.ACTIVATIONS)
def test_every_activation_with_every_cost(activation, cost):
    y = LABELS if cost == "cross_entropy" else Y
    for output in (COSTS[cost] or activation, None):
        report = verify(nn.MLP(3, [5, 2], activation, output), X, y, cost)
        assert_allclose(report.by_hand.cost, report.engine.cost, rtol=1e-12)
        for row in report.rows:
            assert row.outcome == "right"
            if row.equation != "forward":
                assert_allclose(row.numeric.numeric, row.engine, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "output", "y"),
    [
        (F.quadratic_cost, "tanh", Y),
        (F.mse_loss, None, Y),
        (F.cross_entropy, None, LABELS),
        (F.cross_entropy, "softmax", LABELS),
        (F.cross_entropy, None, Y),
        (F.binary_cross_entropy, "sigmoid", Y),
        (F.binary_cross_entropy_with_logits, None, Y),
        (F.binary_cross_entropy_with_logits, "sigmoid", Y),
    ],
)
def test_a_loss_from_the_library_means_what_it_means_in_training(loss, output, y):
    model = nn.MLP(3, [5, 2], "tanh", output)
    value = loss(model(X), y)
    value.backward()
    hand = verify(model, X, y, loss).by_hand
    assert_allclose(hand.cost, value.item(), rtol=1e-12)
    assert_allclose(hand.layers[0].grad_weight, model.layers[0].weight.grad.data, rtol=1e-10)


@pytest.mark.parametrize(
    "activation",
    [
        nn.ReLU(), nn.LeakyReLU(0.3), nn.LeakyReLU(2.0), nn.ELU(0.5), nn.ELU(2.0), nn.GELU("tanh"),
        nn.GELU(), nn.Softplus(3.0), nn.Softmax(), nn.SiLU(), nn.Identity(), tn.tanh, np.tanh,
        tn.Tensor.sigmoid, F.relu, nn.Dropout().eval(),
    ],
)  # fmt: skip
def test_a_sequential_with_any_spelling_of_an_activation(activation):
    model = nn.Sequential(nn.Linear(3, 4, bias=False), activation, nn.MLP(4, [3, 2], "tanh"))
    x = np.vstack([X[1:], np.zeros(3)])  # the last sample sits on the kink
    assert_allclose(verify(model, x, Y).by_hand.layers[-1].a, model(x).data)


def test_an_activation_of_ones_own_needs_its_derivative():
    model = nn.MLP(3, [4, 2], tn.sin)
    with pytest.raises(ValueError, match="derivatives="):
        verify(model, X, Y)
    assert "3 → 4, sin" in str(verify(model, X, Y, derivatives={tn.sin: np.cos}))
    with pytest.raises(
        tn.GradientError, match=r"BP2 fails in layer 1: δ\^\[1\] by hand disagrees with the"
    ):
        verify(model, X, Y, derivatives={tn.sin: np.sin})


@pytest.mark.parametrize("width", [4, 40])
def test_finite_differences_catch_a_slip_that_hand_and_engine_share(width):
    wave = tn.primitive(np.sin, lambda g, out, z: g * np.sin(z), name="<wave>")
    with pytest.raises(tn.GradientError, match=r"BP2 fails in layer 1.*finite differences") as info:
        verify(nn.MLP(3, [width, 2], wave), X, Y, derivatives={wave: np.sin})
    assert info.value.report.fault.numeric.status == "wrong"
    assert "&lt;wave&gt;" in info.value.report._repr_html_()


def test_labels_go_through_the_op_that_training_uses():
    slip = planted(ops.cross_entropy, 0, lambda share, *_: 2 * share)
    with slip, pytest.raises(tn.GradientError, match="BP1 fails in layer 1"):
        verify(nn.MLP(3, [2]), X, LABELS, "cross_entropy")


def test_finite_differences_do_not_visit_each_element_of_a_large_layer():
    calls = []

    def counted(z):
        calls.append(1)
        return z.sin()

    assert verify(nn.MLP(3, [200, 2], counted), X, Y, derivatives={counted: np.cos})
    assert len(calls) < 200


def test_a_wrong_forward_pass_is_told_from_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr(ops.tanh, "forward", np.arctan)
    with pytest.raises(tn.GradientError, match=r"forward fails in layer 1: a\^\[1\] by hand"):
        verify(nn.MLP(3, [4, 2], "tanh"), X, Y)


def test_a_fault_in_the_ninth_digit_is_seen():
    slip = planted(ops.tanh, 0, lambda share, *_: share * (1 + 1e-9))
    with slip, pytest.raises(tn.GradientError, match="BP2 fails"):
        verify(nn.MLP(3, [4, 2], "tanh"), X, Y)


@pytest.mark.parametrize("scale", [0, 1e-8, 1e-3, 10, 100, 1e4])
@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu", "gelu", "softmax"])
def test_saturated_and_dead_nets_raise_no_false_alarm(activation, scale):
    for cost, output in COSTS.items():
        model = nn.MLP(3, [4, 4, 2], activation, output or activation)
        for parameter in model.parameters():
            parameter.data *= scale
        assert verify(model, X, np.eye(2)[LABELS], cost)


def test_a_net_that_fits_its_targets_exactly_raises_no_false_alarm():
    model = nn.MLP(3, [4, 2], "sigmoid", "sigmoid")
    assert "rounding" in {row.outcome for row in verify(model, X, model(X)).rows}


def test_the_model_is_left_as_it_was():
    model = nn.MLP(3, [4, 2], dtype="float32")
    F.mse_loss(model(X), Y).backward()
    model.layers[0].freeze()
    before = [(p.numpy(), p.grad, p.requires_grad) for p in model.parameters()]
    with tn.no_grad():
        assert verify(model, X, Y).engine.layers[0].grad_weight.dtype == np.float64
    for p, (value, grad, requires_grad) in zip(model.parameters(), before, strict=True):
        assert_array_equal(p.numpy(), value, strict=True)
        assert p.grad is grad and p.requires_grad == requires_grad


def test_data_as_users_hold_it():
    model, single = nn.MLP(3, [2]), nn.Layer(3, 1, "sigmoid")
    expected = by_hand(model, X, np.eye(2)[LABELS], "cross_entropy").cost
    for y in (LABELS.tolist(), LABELS[:, None], pd.Series(LABELS), tn.Tensor(LABELS * 1.0)):
        assert by_hand(model, pd.DataFrame(X), y, "cross_entropy").cost == expected
    assert by_hand(single, X, LABELS).cost == by_hand(single, X, LABELS[:, None]).cost
    assert verify(model, X[0], 1, "cross_entropy")


class Scaled(nn.MLP):
    def forward(self, x):
        return super().forward(x) * 2


def tied():
    layer = nn.Layer(3, 3)
    return nn.Sequential(layer, layer, nn.Linear(3, 2))


@pytest.mark.parametrize(
    ("model", "x", "y", "cost", "message"),
    [
        (None, X[:, :2], Y, "quadratic", "width 3, but got width 2"),
        (None, X[:0], Y[:0], "quadratic", "one sample"),
        (None, X[None], Y, "quadratic", "one sample"),
        (None, X, Y.T, "quadratic", r"targets have shape \(2, 4\)"),
        (None, X, Y.ravel(), "quadratic", "targets have shape"),
        (None, X, LABELS, "quadratic", "targets have shape"),
        (None, X, LABELS + 1, "cross_entropy", "labels run from 0 to 1"),
        (None, X, Y + 1, "binary_cross_entropy", "probabilities"),
        (None, X, Y, "hinge", "cost must be one of"),
        (None, X, Y, F.l1_loss, "F.mse_loss.*gradcheck"),
        (None, X, Y, F.binary_cross_entropy, "needs sigmoid outputs"),
        (None, X * np.nan, Y, "quadratic", "NaN"),
        (None, X, Y * np.inf, "quadratic", "NaN"),
        (nn.Layer(3, 1), X, LABELS, "cross_entropy", "an output per class"),
        (Scaled(3, [2]), X, Y, "quadratic", "For a Scaled, use tn.gradcheck"),
        (np.sin, X, Y, "quadratic", "dense layers"),
        (nn.Sequential(), X, Y, "quadratic", "own weights"),
        (tied(), X, Y, "quadratic", "own weights"),
        (nn.Sequential(nn.Linear(3, 2), nn.Dropout()), X, Y, "quadratic", r"model.eval\(\)"),
        (nn.Sequential(nn.Linear(3, 2), nn.LayerNorm(2)), X, Y, "quadratic", "For a LayerNorm"),
        (nn.Sequential(nn.Layer(3, 2), nn.Tanh()), X, Y, "quadratic", "one activation each"),
        (nn.Sequential(nn.Linear(3, 2), nn.Softmax(0)), X, Y, "quadratic", "no derivative"),
        (nn.Sequential(nn.Linear(3, 4), nn.Linear(3, 2)), X, Y, "quadratic", "layer 2 takes 3"),
    ],
)
def test_what_is_refused(model, x, y, cost, message):
    with pytest.raises((TypeError, ValueError), match=message):
        verify(nn.MLP(3, [2]) if model is None else model, x, y, cost)


def test_an_activation_that_drops_its_gradient_is_named():
    with pytest.raises(ValueError, match="drops its gradient"):
        verify(nn.MLP(3, [4, 2], tn.Tensor.detach), X, Y, derivatives={tn.Tensor.detach: np.sign})


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize(("x", "y"), [(X[0], 1.0), (X, LABELS)])
@pytest.mark.parametrize("cost", ["quadratic", "binary_cross_entropy", nn.BCELoss()])
def test_a_neuron_is_a_layer_of_one(has_bias, x, y, cost):
    neuron, layer = nn.Neuron(3, "sigmoid"), nn.Layer(3, 1, "sigmoid", bias=has_bias)
    neuron.weight = layer.weight.data[0]
    neuron.bias = layer.bias.data[0] if has_bias else None
    ours, theirs = verify(neuron, x, y, cost).engine, verify(layer, x, y, cost).engine
    for got, wanted in zip(ours.layers[0], theirs.layers[0], strict=True):
        assert got.shape == wanted.shape
        assert_allclose(got, wanted)


def test_a_neuron_is_verified_through_its_own_ops():
    slip = planted(ops.matmul, 1, lambda share, *_: 2 * share)
    with slip, pytest.raises(tn.GradientError, match="BP4 fails in layer 1"):
        verify(nn.Neuron(3, "tanh"), X, LABELS)


@pytest.mark.parametrize(
    ("loss", "y"), [(nn.CrossEntropyLoss(), LABELS), (nn.MSELoss(), Y), (nn.BCEWithLogitsLoss(), Y)]
)
def test_a_loss_module_is_the_cost(loss, y):
    model = nn.MLP(3, [4, 2], "tanh")
    assert_allclose(verify(model, X, y, loss).by_hand.cost, loss(model(X), y).item())


@pytest.mark.parametrize(
    "setting",
    [{"reduction": "sum"}, {"weight": [1.0, 2.0]}, {"ignore_index": 0}, {"label_smoothing": 0.1}],
)
def test_a_loss_module_with_another_formula_is_refused(setting):
    with pytest.raises(ValueError, match=f"default {next(iter(setting))}.*gradcheck"):
        by_hand(nn.MLP(3, [2]), X, LABELS, nn.CrossEntropyLoss(**setting))


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "cp437", "utf-8"])
def test_reports_and_errors_print_to_any_pipe(encoding):
    def without_slope(weights, biases, x, y):
        delta = 1 / (1 + np.exp(-x @ weights[0].T - biases[0])) - y
        return [delta.T @ x / len(x)], [delta.mean(0)]

    def θ(z):
        return z.sin()

    pipe = io.TextIOWrapper(io.BytesIO(), encoding)
    with contextlib.redirect_stdout(pipe):
        report = verify(nn.MLP(3, [4, 2], θ), X, Y, derivatives={θ: np.cos})
        result = grade(without_slope)
        print(report, repr(report), report.rows[-1], result, result.slip, result.evidence, sep="\n")
        print(f"{result.slip}", *(finding for _, finding in result.nets))
        for check in (verify, lambda *args: tn.gradcheck(*args, loss=F.mse_loss)):
            flipped = planted(ops.sigmoid, 0, lambda share, *_: -share)
            with flipped, pytest.raises(tn.GradientError) as caught:
                check(worked_net(), [1, 2], [1, 0])
            print(caught.value, *getattr(caught.value.report, "faults", []))
        assert "δ^[2]" in report._repr_html_() and "φ" in result._repr_html_()
        assert result.slip == "φ' is left out"
    pipe.seek(0)
    printed = pipe.read()
    delta, phi = ("δ", "φ") if encoding in ("utf-8", "cp437") else ("delta", "phi")
    assert f"{delta}^[2] by hand disagrees" in printed and f"{phi}' is left out" in printed
    table = printed.split("\n\n")[1].splitlines()
    assert {line.rindex(" ") for line in table[1:]} == {table[1].index(" outcome")}
