"""`grade`, on a student's backpropagation with one slip after another edited into it."""

import inspect
import sys

import numpy as np
import pytest

from tinygrad_nn.check.backprop import grade


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def slope(z):
    return sigmoid(z) * (1 - sigmoid(z))


def student(weights, biases, x, y):
    a, z = [x], []
    for w, b in zip(weights, biases, strict=True):
        z.append(a[-1] @ w.T + b)
        a.append(sigmoid(z[-1]))
    dw, db, deltas = [], [], []
    delta = (a[-1] - y) * slope(z[-1]) / len(x)
    for k in reversed(range(len(weights))):
        deltas.append(delta)
        db.append(delta.sum(0))
        dw.append(delta.T @ a[k])
        if k:
            delta = (delta @ weights[k]) * slope(z[k - 1])
    return dw[::-1], db[::-1]


def edited(*changes, **names):
    source = inspect.getsource(student)
    for old, new in changes:
        assert old in source
        source = source.replace(old, new)
    namespace = {**globals(), **names}
    exec(source, namespace)
    return namespace["student"]


WITH_DELTAS = ("db[::-1]", "db[::-1], deltas[::-1]")
SLIPS = [
    ("(a[-1] - y)", "(y - a[-1])", "BP1", 3, "the sign is flipped"),
    ("(a[-1] - y)", "2 * (a[-1] - y)", "BP1", 3, "extra factor of 2"),
    ("(a[-1] - y)", "0.5 * (a[-1] - y)", "BP1", 3, "factor of 2 is missing"),
    ("(a[-1] - y)", "-2 * (a[-1] - y)", "BP1", 3, "sign is flipped and there is an extra"),
    ("(a[-1] - y)", "0.01 * (a[-1] - y)", "BP1", 3, "factor of 0.01"),
    ("(a[-1] - y)", "(z[-1] - y)", "BP1", 3, "taken at z"),
    ("/ len(x)", "/ len(x) ** 2", "BP1", 3, "once too often"),
    ("/ len(x)", "/ y.size", "BP1", 3, "averaged over the outputs"),
    ("/ len(x)", "* 2 / y.size", "BP1", 3, "mean squared error"),
    ("/ len(x)", "/ y.shape[1]", "BP1", 3, "number of outputs, not by the batch"),
    ("/ len(x)", "* 2", "BP1", 3, "factor of 2, and no division"),
    (" * slope(z[-1])", "", "BP1", 3, "φ' is left out"),
    (" * slope(z[-1]) / len(x)", "", "BP1", 3, "φ' is left out, and the sum"),
    ("slope(z[-1])", "slope(z[-1]) ** 2", "BP1", 3, "φ' is doubled"),
    ("slope(z[-1])", "slope(a[-1])", "BP1", 3, "applied to a instead of z"),
    ("slope(z[-1])", "z[-1] * (1 - z[-1])", "BP1", 3, "is given z"),
    ("@ weights[k])", "@ weights[k].T)", "BP2", 2, "transpose of W is missing"),
    ("@ weights[k])", "@ weights[k - 1])", "BP2", 2, "this layer's W"),
    (" * slope(z[k - 1])", "", "BP2", 2, "φ' is left out"),
    ("slope(z[k - 1])", "slope(z[k - 1]) ** 2", "BP2", 2, "φ' is doubled"),
    ("slope(z[k - 1])", "slope(a[k])", "BP2", 2, "applied to a instead of z"),
    ("slope(z[k - 1])", "slope(z[k])", "BP2", 2, "next layer's z"),
    ("slope(z[k - 1])", "a[k]", "BP2", 2, "in place of φ'"),
    ("slope(z[k - 1])", "(1 - np.tanh(z[k - 1]) ** 2)", "BP2", 2, "φ' of tanh"),
    ("slope(z[k - 1])", "slope(z[k - 1]) / len(x)", "BP2", 2, "once too often"),
    ("slope(z[k - 1])", "slope(z[k - 1]) * (1 if k > 1 else -1)", "BP2", 1, "sign"),
    ("slope(z[k - 1])", "0", "BP2", 2, "all zeros"),
    ("delta.sum(0)", "delta.mean(0)", "BP3", 3, "once too often"),
    ("delta.sum(0)", "delta", "BP3", 3, "not summed"),
    ("delta.sum(0)", "delta.sum(1)", "BP3", 3, "over the neurons, not"),
    ("delta.sum(0)", "delta.sum()", "BP3", 3, "neurons as well"),
    ("delta.sum(0)", "delta[0]", "BP3", 3, "one sample"),
    ("delta.sum(0)", "delta[-1]", "BP3", 3, "one sample"),
    ("delta.T @ a[k]", "a[k].T @ delta", "BP4", 3, "transposed"),
    ("delta.T @ a[k]", "delta @ a[k]", "BP4", 2, "transpose is missing"),
    ("delta.T @ a[k]", "delta.T @ a[k + 1]", "BP4", 3, "this layer's a"),
    ("delta.T @ a[k]", "delta.T @ [x, *z][k]", "BP4", 3, "uses z"),
    ("delta.T @ a[k]", "-delta.T @ a[k]", "BP4", 3, "sign"),
    ("delta.T @ a[k]", "np.outer(delta[-1], a[k][-1])", "BP4", 3, "one sample"),
    ("w.T + b", "w.T", "forward", None, "biases are left out"),
    ("w.T + b", "w + b", "forward", None, "W is transposed"),
    ("w.T + b", "w.T - b", "forward", None, "biases are subtracted"),
    ("w.T + b", "w.T + b * (w is not weights[-1])", "forward", None, "last layer's bias"),
    ("a[-1] @ w.T", "x @ w.T", "forward", None, "is given x"),
    ("a[-1] @ w.T", "[x, *z][-1] @ w.T", "forward", None, "given the z before it"),
    ("sigmoid(z[-1])", "sigmoid(z[-1] - b) + b", "forward", None, "added after φ"),
    ("sigmoid(z[-1])", "sigmoid(-z[-1])", "forward", None, "sign in exp"),
    ("sigmoid(z[-1])", "sigmoid(sigmoid(z[-1]))", "forward", None, "applied twice"),
    ("sigmoid(z[-1])", "np.tanh(z[-1])", "forward", None, "it uses tanh"),
    ("sigmoid(z[-1])", "z[-1]", "forward", None, "φ is left out"),
    ("slope(z[-1])", "a[-1] * (1 + a[-1])", "BP1", 3, "as a(1 + a), not as a(1 - a)"),
    ("slope(z[-1])", "(1 - a[-1] ** 2)", "BP1", 3, "as 1 - a*a"),
    ("slope(z[k - 1])", "a[k] * (1 + a[k])", "BP2", 2, "as a(1 + a)"),
    ("slope(z[k - 1])", "(1 - a[k])", "BP2", 2, "as 1 - a,"),
]


def test_right_code_passes():
    result = grade(student)
    assert result and result.passed and result.equation is None
    assert str(result).startswith("Passed") and "3-6-4-7, batch of 5" in result._repr_html_()


@pytest.mark.parametrize("extra", [[], [WITH_DELTAS]], ids=["", "with δ"])
@pytest.mark.parametrize(("old", "new", "equation", "layer", "slip"), SLIPS)
def test_a_slip_is_named_with_its_equation_and_layer(old, new, equation, layer, slip, extra):
    result = grade(edited((old, new), *extra))
    assert not result
    assert (result.equation, result.layer) == (equation, layer)
    assert slip in result.slip and slip in str(result)


def test_the_batch_size_may_be_divided_out_early_or_late_but_not_never():
    never = (" / len(x)", "")
    late = [never, ("delta.sum(0)", "delta.mean(0)"), ("@ a[k]", "@ a[k] / len(x)")]
    assert grade(edited(*late)) and grade(edited(*late, WITH_DELTAS))
    assert "not divided by the batch size" in grade(edited(never)).slip
    assert "not divided by the batch size" in grade(edited(never, WITH_DELTAS)).slip
    assert grade(edited(*late[:2])).equation == "BP4"


def test_of_two_slips_the_first_on_the_way_back_is_named():
    transposed = ("delta.T @ a[k]", "a[k].T @ delta")
    assert grade(edited(("slope(z[k - 1])", "1"), transposed)).equation == "BP4"
    result = grade(edited(("slope(z[-1])", "1"), transposed))
    assert (result.equation, result.slip) == ("BP1", "φ' is left out")
    assert grade(edited(("delta.sum(0)", "delta[0]"), transposed)).equation == "BP3"


@pytest.mark.parametrize("wrong", ["np.cos(z[k - 1])", "np.nan"])
def test_an_unknown_slip_still_gets_its_equation_and_numbers(wrong):
    result = grade(edited(("slope(z[k - 1])", wrong)))
    assert (result.equation, result.layer, result.slip) == ("BP2", 2, None)
    assert "Your ∂C/∂b^[2] has" in str(result) and "BP2 is wrong in layer 2." in str(result)
    assert "δ^[2] = ((W^[3])ᵀ δ^[3]) ⊙ φ'(z^[2])" in str(result)


@pytest.mark.parametrize("batch", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "equation"),
    [("slope(z[-1])", "np.cosh(z[-1])", "BP1"), ("slope(z[k - 1])", "np.cosh(z[k - 1])", "BP2")],
)
def test_a_wrong_slope_is_no_constant_factor_though_one_number_makes_it_look_so(
    old, new, equation, batch
):
    result = grade(edited((old, new)), batch=batch)
    assert result.equation == equation
    assert [finding.slip for _, finding in result.nets if finding and finding.slip] == []


def test_the_slope_written_with_a_plus_is_named_for_one_sample_too():
    result = grade(edited(slope=lambda z: sigmoid(z) * (1 + sigmoid(z))), batch=False)
    assert "a(1 + a)" in result.slip
    assert all("a(1 + a)" in finding.slip for _, finding in result.nets)


@pytest.mark.parametrize("back", ["slope(z[-1])", "-2"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("w.T + b", "w.T * b"),
        ("w.T + b", "w.T + 2 * b"),
        ("w.T + b", "w.T + b.sum()"),
        ("w.T + b", "w.T / len(b) + b"),
        ("a[-1] @", "(a[-1] + b[0]) @"),
        ("sigmoid(z[-1])", "1 / (1 - np.exp(-z[-1]))"),
        ("sigmoid(z[-1])", "1 / 1 + np.exp(-z[-1]) / 9"),
    ],
)
def test_an_unknown_slip_on_the_way_forward_is_not_put_down_to_bp1(old, new, back):
    result = grade(edited((old, new), ("slope(z[-1])", back)))
    assert (result.equation, result.slip) == ("forward", None)
    assert {finding.equation for _, finding in result.nets if finding} == {"forward"}
    assert "those of an output a^[3] with" in str(result)


@pytest.mark.parametrize(
    "delta",
    [
        "(a[-1] + y) * slope(z[-1])",
        "(2 * a[-1] - y) * slope(z[-1])",
        "(a[-1] - y * slope(z[-1]))",
        "(a[-1] * slope(z[-1]) - y)",
        "(a[-1] - y) ** 2 * slope(z[-1])",
        "abs(a[-1] - y) * slope(z[-1])",
        "(a[-1] - y) / slope(z[-1])",
        "(a[-1] - y) + slope(z[-1])",
        "(a[-2] - y) * slope(z[-1])",
        "-y / a[-1] * slope(z[-1])",
        "a[-1] * slope(z[-1])",
    ],
)
def test_an_unknown_slip_in_bp1_is_not_put_down_to_the_forward_pass(delta):
    assert grade(edited(("(a[-1] - y) * slope(z[-1])", delta))).equation == "BP1"


@pytest.mark.parametrize("y", ["y", "np.eye(y.shape[1])[y.argmax(1)]"])
@pytest.mark.parametrize(("axis", "slip"), [(0, "over the samples"), (None, "the whole batch")])
def test_softmax_along_the_wrong_axis(axis, slip, y):
    softmax = f"(np.exp(z[-1]) / np.exp(z[-1]).sum({axis}) - {y})"
    result = grade(edited(("(a[-1] - y) * slope(z[-1])", softmax)), cost="cross_entropy")
    assert result.equation == "forward" and slip in result.slip


def test_right_code_for_another_net_is_told_what_to_pass():
    relu = {"sigmoid": lambda z: np.maximum(z, 0), "slope": lambda z: z > 0}
    result = grade(edited(("(a[-1] - y) * slope(z[-1])", "(z[-1] - y)"), **relu))
    assert result.equation == "forward"
    assert 'activation="relu", output_activation="identity", cost="quadratic"' in str(result)
    assert 'cost="binary_cross_entropy"' in str(grade(edited((" * slope(z[-1])", ""))))
    assert not grade(edited(("slope(z[k - 1])", "1"))).advice


def test_other_activations_and_costs():
    fused = (" * slope(z[-1])", "")
    assert grade(edited(fused), cost="binary_cross_entropy")
    assert "cancelled already" in grade(student, cost="binary_cross_entropy").slip
    by_a = ("* slope(z[-1])", "/ slope(z[-1])")
    assert "left out" in grade(edited(by_a), cost="binary_cross_entropy").slip
    relu = {"sigmoid": lambda z: np.maximum(z, 0), "slope": lambda z: z > 0}
    assert grade(edited(**relu), "relu")
    assert not grade(student, "relu")
    softmax = ("(a[-1] - y)", "(np.exp(z[-1]) / np.exp(z[-1]).sum(1)[:, None] - y)")
    assert grade(edited(fused, softmax, **relu), "relu", cost="cross_entropy")
    linear = ("(a[-1] - y)", "(z[-1] - y)")
    assert grade(edited(fused, linear), output_activation="identity")


def one_column(weights, biases, x, y):
    assert x.shape[1:] == y.shape[1:] == biases[0].shape[1:] == (1,)
    dw, db = student(weights, [b[:, 0] for b in biases], x.T, y.T)
    return [b[:, None] for b in db], dw


def test_other_layouts():
    def flat(weights, biases, x, y):
        return student(weights, biases, x[None], y[None])

    def columns(weights, biases, x, y):
        wrong = edited(("slope(z[k - 1])", "1"), WITH_DELTAS)
        dw, db, deltas = wrong(weights, [b[:, 0] for b in biases], x.T, y.T)
        return dw, db, [delta.T for delta in deltas]

    assert grade(flat, batch=False)
    assert grade(one_column, samples="columns", batch=False)
    assert grade(columns, samples="columns").slip == "φ' is left out"


COLUMNS = [
    ("a[-1] @ w.T + b", "w @ a[-1] + b"),
    ("len(x)", "x.shape[1]"),
    ("delta.sum(0)", "delta.sum(1, keepdims=True)"),
    ("delta.T @ a[k]", "delta @ a[k].T"),
    ("delta @ weights[k]", "weights[k].T @ delta"),
]
FLAT_BIASES = [*COLUMNS, ("+ b", "+ b[:, None]")]
ONE_COLUMN = [*COLUMNS, (" / x.shape[1]", ""), (".sum(1, keepdims=True)", "")]
ONE_VECTOR = [*ONE_COLUMN, ("delta @ a[k].T", "np.outer(delta, a[k])")]
ONE_ROW = [(" / len(x)", ""), (".sum(0)", "")]


@pytest.mark.parametrize("layout", [COLUMNS, FLAT_BIASES])
def test_samples_in_columns_are_found(layout):
    result = grade(edited(*layout))
    assert result and result.samples == "columns" and "samples in columns" in str(result)
    assert grade(edited(*layout), samples="columns")
    result = grade(edited(*layout), samples="rows")
    assert not result and result.equation is None and 'pass samples="columns" to' in str(result)
    assert 'pass samples="rows" to' in str(grade(student, samples="columns"))


@pytest.mark.parametrize(
    ("layout", "words"), [(ONE_COLUMN, "column"), (ONE_VECTOR, "flat vector"), (ONE_ROW, "row")]
)
def test_code_for_one_sample_does_not_pass_for_a_batch_and_is_told_why(layout, words):
    result = grade(edited(*layout))
    assert not result and result.equation is None
    assert f"one sample, as a {words}" in str(result) and "pass batch=False to" in str(result)
    assert grade(edited(*layout), batch=False)


@pytest.mark.parametrize("layout", [COLUMNS, FLAT_BIASES, ONE_COLUMN, ONE_VECTOR])
@pytest.mark.parametrize(
    ("old", "new", "equation", "slip"),
    [
        ("weights[k].T", "weights[k]", "BP2", "transpose of W is missing"),
        ("slope(z[-1])", "slope(a[-1])", "BP1", "applied to a"),
        ("+ b", "- b", "forward", "subtracted"),
    ],
)
def test_a_slip_is_named_in_the_layout_that_the_code_has(layout, old, new, equation, slip):
    result = grade(edited(*layout, (old, new)))
    assert result.equation == equation and slip in result.slip


def test_a_batch_of_columns_with_a_slip_is_not_taken_for_one_sample():
    for change, slip in zip(ONE_COLUMN[-2:], ["not divided", "not summed"], strict=True):
        result = grade(edited(*COLUMNS, change))
        assert slip in result.slip and not result.advice


def test_one_row_with_a_slip_that_runs_only_on_square_nets():
    assert "W is transposed" in grade(edited(("w.T + b", "w + b")), batch=False).slip


def test_an_error_in_code_for_columns_is_its_own_and_not_that_of_the_layout():
    assert isinstance(grade(edited(*COLUMNS, ("db.append", "bd.append"))).error, NameError)


def test_a_product_in_the_wrong_order_is_shown_where_it_raises():
    result = grade(edited(("a[-1] @ w.T", "w @ a[-1]")))
    assert isinstance(result.error, ValueError) and not result.advice


def test_code_that_overwrites_its_arguments_or_uses_float32_passes():
    def careless(weights, biases, x, y):
        single = [[array.astype(np.float32) for array in part] for part in (weights, biases)]
        result = student(*single, np.float32(x), np.float32(y))
        for array in (*weights, *biases, x, y):
            array[:] = 0
        return result

    assert grade(careless)


def test_an_exception_is_a_finding():
    def broken(weights, biases, x, y):
        return np.linalg.inv(biases[0])

    result = grade(broken)
    assert not result and isinstance(result.error, np.linalg.LinAlgError)
    assert "return np.linalg.inv(biases[0])" in str(result) and "one width" not in str(result)
    assert isinstance(grade(lambda *_: sys.exit()).error, SystemExit)
    assert "called as fn(weights, biases, x, y)" in str(grade(lambda x: x))
    square_only = edited(("delta.sum(0)", "np.zeros(len(x.T)) + delta.sum(0)"))
    assert "all layers have one width" in str(grade(square_only))


@pytest.mark.parametrize(
    "returned", ["None", "dw", "dw[1:], db", "dw, db, db, db", "'ab', 'cd'", "dw, [None] * len(db)"]
)
def test_a_malformed_result_is_a_finding(returned):
    result = grade(edited(("dw[::-1], db[::-1]", returned)))
    assert not result and "must return (grad_weights, grad_biases)" in str(result)


def test_a_lazy_result_is_taken_and_may_raise():
    assert grade(edited(("dw[::-1], db[::-1]", "reversed(dw), reversed(db)")))
    result = grade(lambda w, b, x, y: ((1 / 0 for _ in w), b))
    assert isinstance(result.error, ZeroDivisionError) and "1 / 0" in str(result)


def test_the_slope_of_tanh_written_for_a_but_given_z():
    assert "is given z" in grade(edited(sigmoid=np.tanh, slope=lambda z: 1 - z * z), "tanh").slip


def test_lists_in_the_wrong_order_are_a_finding():
    assert "must be reversed" in str(grade(edited(("dw[::-1], db[::-1]", "dw, db"))))


@pytest.mark.parametrize(
    "options",
    [{"activation": "step"}, {"activation": "swish"}, {"cost": "l1"}, {"samples": "x"}, {"fn": 3}],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(
        (TypeError, ValueError), match=r"must be one of|nothing to grade|a function"
    ):
        grade(**{"fn": student, **options})
