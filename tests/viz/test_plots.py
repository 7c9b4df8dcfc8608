"""The plots hold the right numbers."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.reading import worked_cost, worked_net
from tinygrad_nn import Value, nn

pyplot = pytest.importorskip("matplotlib.pyplot")

POINTS = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])


def lines(ax):
    return {line.get_label(): line for line in ax.lines}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def bowl(v):
    return v[0] ** 2 + 4 * v[1] ** 2


@pytest.mark.parametrize(
    "plot",
    [
        lambda *ax: tn.plot.activation("relu", *ax),
        lambda *ax: tn.plot.decision_boundary(nn.MLP(2, [2]), POINTS, [0, 0, 1, 1], *ax),
        lambda *ax: tn.plot.history({"$\\bad$": [2, 1], "accuracy": [0, 1]}, *ax),
        lambda *ax: tn.plot.gradient_sizes([1.0, 0.1], *ax),
        lambda *ax: tn.plot.descent(bowl, POINTS, *ax, resolution=5),
    ],
)
def test_each_takes_and_returns_axes(plot):
    figure, ax = pyplot.subplots()
    assert plot(ax) is ax and ax.has_data()
    assert len(pyplot.get_fignums()) == 1
    figure.canvas.draw()
    assert plot().figure is not figure


def test_an_activation_with_its_derivative():
    ax = tn.plot.activation("tanh", limits=(-2, 2))
    tn.plot.activation(lambda z: z * z, ax)
    assert legend(ax) == ["tanh(z)", "tanh′(z)", "φ(z)", "φ′(z)"]
    expected = [np.tanh, lambda z: np.cosh(z) ** -2, np.square, lambda z: 2 * z]
    for name, function in zip(legend(ax), expected, strict=True):
        z, values = lines(ax)[name].get_data()
        np.testing.assert_allclose(values, function(z), rtol=1e-12)
    assert lines(ax)["tanh(z)"].get_color() != lines(ax)["φ(z)"].get_color()


def boundary(ax):
    contours = [c for c in ax.collections if getattr(c, "filled", None) is False]
    return np.concatenate([path.vertices for c in contours for path in c.get_paths()])


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (lambda p: 9 * (p[:, 0] - 0.3), [0, 0, 1, 1]),  # a logit
        (lambda p: tn.sigmoid(p[:, :1] - 0.3), [0, 0, 1, 1]),  # a probability
        (lambda p: 0.5 + 0.6 * (p[:, 0] - 0.3), [0, 0, 1, 1]),  # a fit to the labels
        (lambda p: p[:, 0] - 0.3, [-1, -1, 1, 1]),
        (lambda p: np.c_[0.3 - p[:, 0], p[:, 0] - 0.3], np.eye(2)[[0, 0, 1, 1]]),
        (lambda p: 9 * (p[:, 0] - 0.3), ["no", "no", "yes", "yes"]),
    ],
)
def test_the_boundary_is_where_the_class_changes(model, labels):
    ax = tn.plot.decision_boundary(model, POINTS, labels, resolution=50)
    np.testing.assert_allclose(boundary(ax)[:, 0], 0.3, atol=1e-3)
    second_region = [c for c in ax.collections if getattr(c, "filled", False)][1]
    assert second_region.get_paths()[0].contains_point((1, 0))
    second_points = ax.collections[-1]
    np.testing.assert_array_equal(second_points.get_offsets(), POINTS[2:])
    np.testing.assert_array_equal(
        second_points.get_facecolor()[0, :3], second_region.get_facecolor()[0, :3]
    )


@pytest.mark.filterwarnings("error")
def test_an_estimator_on_a_dataframe():
    pandas, models = pytest.importorskip("pandas"), pytest.importorskip("sklearn.linear_model")
    x, y = pandas.DataFrame(POINTS, columns=["age", "size"]), pandas.Series(list("aabb"))
    ax = tn.plot.decision_boundary(models.LogisticRegression().fit(x, y), x, y, resolution=50)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("age", "size", ["a", "b"])
    np.testing.assert_allclose(boundary(ax)[:, 0], 0, atol=0.05)


def test_a_boundary_leaves_the_model_in_training_and_shows_on_a_dark_style():
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(2, 1))
    model[1].weight, model[1].bias = [[1, 0]], [0]
    with pyplot.style.context("dark_background"):
        ax = tn.plot.decision_boundary(model, limits=((-1, 2), (0, 1)), resolution=20)
    np.testing.assert_allclose(boundary(ax)[:, 0], 0, atol=1e-9)
    assert model.training
    assert lines(ax)["output = 0"].get_color() == "white"


def test_a_history():
    history = {"loss": [Value(3.0), Value(1.0)], "val_loss": [4, 2], "accuracy": [0.5, 0.9]}
    ax = tn.plot.history(history, log=True)
    _, right = ax.figure.axes
    np.testing.assert_array_equal(lines(ax)["loss"].get_xydata(), [[1, 3], [2, 1]])
    assert lines(ax)["val_loss"].get_linestyle() == "--"
    assert lines(ax)["val_loss"].get_color() == lines(ax)["loss"].get_color()
    assert list(lines(right)["accuracy"].get_ydata()) == [0.5, 0.9]
    assert right.get_ylim()[1] < 1
    assert (ax.get_yscale(), legend(right)) == ("log", list(history))
    assert legend(tn.plot.history(history, keys="accuracy")) == ["accuracy"]


def test_two_runs_share_their_scales():
    ax = tn.plot.history({"loss": [2, 1], "accuracy": [0, 1]}, label="SGD")
    tn.plot.history({"loss": [3, 1], "accuracy": [0, 0.5]}, ax, label="Adam")
    _, right = ax.figure.axes
    assert sorted(legend(right)) == ["Adam: accuracy", "Adam: loss", "SGD: accuracy", "SGD: loss"]
    assert len({line.get_color() for line in right.get_legend().get_lines()}) == 4


@pytest.mark.parametrize("layout", [None, "constrained"])
@pytest.mark.parametrize(
    "plot",
    [
        lambda ax: [tn.plot.activation(name, ax) for name in ("sigmoid", "tanh", "leaky_relu")],
        lambda ax: tn.plot.decision_boundary(nn.Neuron(2), POINTS, [0, 0, 1, 1], ax, resolution=9),
        lambda ax: tn.plot.history({"loss": [2, 1], "val_loss": [3, 2], "accuracy": [0, 1]}, ax),
        lambda ax: tn.plot.gradient_sizes([1.0, 0.1], ax, label="deep"),
        lambda ax: tn.plot.descent(bowl, {"one": POINTS}, ax, resolution=5),
    ],
)
def test_a_legend_covers_nothing_and_stays_in_the_figure(plot, layout):
    figure, ax = pyplot.subplots(figsize=(4, 4), layout=layout)
    plot(ax)
    figure.draw_without_rendering()
    box = figure.axes[-1].get_legend().get_window_extent()
    assert box.y1 < ax.xaxis.label.get_window_extent().y0 < ax.bbox.y0
    assert box.x0 >= 0 and box.y0 >= 0 and box.x1 <= figure.bbox.x1
    assert figure.axes[-1].bbox.bounds == ax.bbox.bounds and ax.bbox.height > figure.bbox.height / 2


def test_a_step_has_no_output_on_its_boundary():
    ax = tn.plot.decision_boundary(lambda p: p[:, 0] > 0, POINTS, [0, 0, 1, 1], resolution=9)
    assert legend(ax) == ["0", "1"]


def test_a_leak_too_slight_to_see_is_written_out():
    assert [text.get_text() for text in tn.plot.activation("leaky_relu").texts] == [
        "slope 0.01, not 0"
    ]
    for other in ("relu", "sigmoid", "elu", nn.LeakyReLU(0.2)):
        assert not tn.plot.activation(other).texts


@pytest.mark.parametrize(
    ("name", "gaps"), [("step", [1, 0]), ("relu", [0, 1]), ("gelu", [0, 0]), ("identity", [0, 0])]
)
def test_a_jump_is_a_gap_and_not_an_upright_line(name, gaps):
    ax = tn.plot.activation(name)
    assert [np.isnan(lines(ax)[label].get_ydata()).sum() for label in legend(ax)] == gaps


def test_gradient_sizes():
    model = worked_net()
    worked_cost(model).backward()
    sizes = tn.plot.gradient_sizes(model, of="bias").lines[0].get_ydata()
    expected = [np.hypot(-0.009088, 0.034157), np.hypot(-0.132944, 0.146475)]
    np.testing.assert_allclose(sizes, expected, rtol=1e-4)
    whole = tn.plot.gradient_sizes(model).lines[0].get_ydata()
    assert whole[0] == pytest.approx(expected[0] * np.sqrt(1 + 1 + 4), rel=1e-4)  # x is [1, 2]


def test_vanished_and_exploded_gradients_are_not_hidden():
    ax = tn.plot.gradient_sizes([[0.0], [3e-200, 4e-200], [np.nan], [np.inf]])
    assert ax.lines[0].get_ydata()[1] == pytest.approx(5e-200, abs=0)
    assert [text.get_text() for text in ax.texts] == ["0", "nan", "inf"]


def test_descent_over_contours():
    ax = tn.plot.descent(bowl, {"one": POINTS, "_two": POINTS / 2}, resolution=30)
    assert legend(ax) == ["one", "_two"]
    np.testing.assert_array_equal(lines(ax)["one"].get_xydata(), POINTS)
    contours = ax.collections[0]
    heights = bowl(contours.get_paths()[5].vertices.T)
    assert contours.levels[5] - 0.05 < heights.min() < heights.max() < contours.levels[6] + 0.05


def test_the_labels_of_contours_keep_off_the_path():
    for path in ([[-2, 0], [0, 0], [2, 0]], [[0, -1], [0, 0], [0, 1]]):
        ax = tn.plot.descent(bowl, path, limits=[(-2, 2), (-1, 1)], resolution=30)
        places = np.array([text.get_position() for text in ax.texts])
        assert len(places) > 2 and abs(places[:, 1 if path[0][0] else 0]).min() > 0.2
        np.testing.assert_allclose([float(t.get_text()) for t in ax.texts], bowl(places.T), 0.02)


def test_descent_over_a_curve_and_a_surface():
    ax = tn.plot.descent(lambda v: v * v, [Value(2.0), Value(-1.0)])
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), [[2, 4], [-1, 1]])
    ax = tn.plot.descent(bowl, POINTS, pyplot.figure().add_subplot(projection="3d"), resolution=5)
    np.testing.assert_array_equal(ax.lines[0].get_data_3d()[2], [5, 5, 5, 5])


def test_a_surface_shows_every_side_of_the_bowl_under_the_path():
    path = [np.array([-4.0, 2.0]) * 0.7**k for k in range(20)]
    ax = tn.plot.descent(bowl, path, pyplot.figure().add_subplot(projection="3d"), resolution=9)
    ax.figure.draw_without_rendering()
    np.testing.assert_allclose([ax.get_xlim(), ax.get_ylim()], [[-4.4, 4.4], [-2.2, 2.2]], atol=0.1)
    assert -1 < ax.get_zlim()[0] < 0 and 38 < ax.get_zlim()[1] < 41
    surface = ax.collections[0]
    assert surface.get_zorder() < ax.lines[0].get_zorder()
    assert np.ptp(surface.get_facecolor()[:, :3], axis=1).min() > 0.1  # no face is grey


def test_a_descent_that_diverges_runs_out_of_the_frame():
    wild = [[1, (-2.0) ** k] for k in range(600)] + [[np.inf, 4], [np.nan, np.nan]]
    ax = tn.plot.descent(bowl, {"calm": POINTS, "wild": wild}, resolution=9)
    ax.figure.canvas.draw()
    bottom, top = ax.get_ylim()
    assert -20 < bottom < -2 and 4 < top < 20


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tn.plot.activation("softmax"), ValueError, "each number alone"),
        (lambda: tn.plot.activation("relu", limits=(1, 1)), ValueError, "low < high"),
        (lambda: tn.plot.decision_boundary(np.sum, np.ones((4, 3))), ValueError, r"\(n, 2\)"),
        (lambda: tn.plot.decision_boundary(np.sum, POINTS), ValueError, "for each row"),
        (lambda: tn.plot.decision_boundary(np.abs, POINTS, [0, 1]), ValueError, "4 points"),
        (lambda: tn.plot.decision_boundary(np.abs, POINTS, range(4)), ValueError, "4 classes"),
        (lambda: tn.plot.decision_boundary(np.abs), ValueError, "limits="),
        (lambda: tn.plot.history([1, 2]), TypeError, "maps names"),
        (lambda: tn.plot.history({"loss": []}), ValueError, "no values"),
        (lambda: tn.plot.history({"loss": [1]}, keys="los"), KeyError, "it has"),
        (lambda: tn.plot.gradient_sizes(worked_net()), ValueError, "backward"),
        (lambda: tn.plot.descent(bowl, np.ones((4, 3))), ValueError, r"\(steps, 2\)"),
        (lambda: tn.plot.descent(lambda v: v, POINTS), ValueError, "one number"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(call, error, words):
    with pytest.raises(error, match=words):
        call()
    assert not pyplot.get_fignums()


def test_a_tables_columns_are_matched_by_name():
    table = pytest.importorskip("pandas").DataFrame(POINTS, columns=["a", "b"])
    model, labels = nn.Linear(2, 1), (POINTS[:, 0] > 0) * 1
    tn.fit(model, table, labels, "mse", tn.optim.SGD(model.parameters(), 0.1), epochs=1)
    model.weight, model.bias = [[1, 0]], [0]  # the boundary is a = 0
    turned = table[["b", "a"]]
    ax = tn.plot.decision_boundary(model, turned, labels, threshold=0, resolution=10)
    (outline,) = next(part for part in ax.collections if not part.filled).get_paths()
    assert ax.get_ylabel() == "a"
    np.testing.assert_allclose(outline.vertices[:, 1], 0, atol=1e-9)
    wanted = tn.draw(model, table.iloc[1]).dot.source
    assert tn.draw(model, turned.iloc[1]).dot.source == wanted
    assert tn.draw(model, turned.iloc[1:2], inputs=turned).dot.source == wanted
    with pytest.raises(ValueError, match="trained on"):
        tn.plot.decision_boundary(model, table.rename(columns={"a": "c"}))


def test_complex_numbers_count_in_a_norm_and_are_refused_on_an_axis():
    assert tn.plot.gradient_sizes([[3j, 4]]).lines[0].get_ydata().tolist() == [5]
    with pytest.raises(TypeError, match="real numbers"):
        tn.plot.history({"loss": [1j, 2]})


def test_limits_need_both_sides():
    with pytest.raises(ValueError, match="bottom, top"):
        tn.plot.decision_boundary(nn.Linear(2, 1), limits=[(0, 1)])
