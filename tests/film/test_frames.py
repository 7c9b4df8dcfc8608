"""What a frame holds, against the same numbers found in another way."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.film.reading import (
    IDS,
    LABELS,
    PIXELS,
    Custom,
    Reader,
    convolutional,
    diverged,
    filmed,
    needs_graphviz,
    points,
    read,
)
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def shade(values):
    return 128 + 127 * values / np.abs(values).max()


def test_a_frame_has_the_loss_and_each_layers_weights_gradient_and_activations():
    x, y = points()
    model = nn.MLP(2, [4, 3, 2], "tanh")
    before = F.cross_entropy(model(x), y).item()
    film = filmed(model, x, y, "cross_entropy")
    (scene, arrays), truth = read(film), tn.backprop.by_hand(model, x, y, F.cross_entropy)
    assert film.steps == scene["steps"] == [0, 1, 2, 3]
    assert (film.losses[0], film.losses[-1]) == pytest.approx((before, truth.cost))
    assert arrays["accuracy"][-1] == (truth.layers[-1].a.argmax(1) == y).mean()
    assert [layer["about"] for layer in scene["layers"]] == ["4 tanh", "3 tanh", "2 linear"]
    for k, (layer, found) in enumerate(zip(model.layers, truth.layers, strict=True)):
        np.testing.assert_allclose(arrays[f"weights{k}"][-1], layer.weight.data, 1e-6)
        np.testing.assert_allclose(arrays[f"slopes{k}"][-1], found.grad_weight, 1e-6)
        np.testing.assert_allclose(arrays[f"responses{k}"][-1], found.a[scene["rows"]], 1e-6)
        np.testing.assert_allclose(
            arrays[f"counts{k}"][-1] * found.a.size, np.histogram(found.a, 32)[0], 1e-6
        )
        assert arrays[f"gradient{k}"][-1] == pytest.approx(np.linalg.norm(found.grad_weight))
        assert arrays[f"spread{k}"][-1] == pytest.approx(found.a.std())


def test_the_gradient_of_a_deep_sigmoid_net_vanishes_below_what_float32_holds():
    model = nn.MLP(2, [2] * 79 + [1], "sigmoid")
    scene, arrays = read(tn.Film(model, *points(), "mse"))
    assert (scene["layers"][0]["name"], scene["layers"][-1]["name"]) == ("layer 1", "layer 80")
    assert (
        0 < arrays["gradient0"][0] < 1e-50 < 1e-3 < arrays[f"gradient{len(scene['layers']) - 1}"][0]
    )


@pytest.mark.parametrize("make", [Custom, lambda: nn.MLP(2, [5, 2])])
def test_dead_units_are_found_wherever_the_relu_is_written(make):
    model = make()
    model.parameters()[1].data = [1, -99, 1, 1, -99]
    _, arrays = read(tn.Film(model, *points(), "cross_entropy"))
    assert arrays["isdead0"][0].tolist() == [0, 1, 0, 0, 1]
    assert (arrays["dead0"][0], arrays["dead1"][0]) == (2, 0)


def test_two_inputs_give_the_outputs_and_each_unit_over_the_plane():
    model = nn.MLP(2, [3, 2])
    scene, arrays = read(tn.Film(model, *points(), "cross_entropy"))

    def plane(side):
        return np.stack(np.meshgrid(*(np.linspace(*pair, side) for pair in scene["limits"])), -1)

    field, tiles = arrays["field"][0], arrays["tiles0"][0]
    np.testing.assert_allclose(
        field.transpose(1, 2, 0), model(plane(field.shape[1])).data, atol=1e-3
    )
    hidden = model.layers[0](plane(tiles.shape[1])).data[::-1]
    for unit in range(3):
        np.testing.assert_allclose(tiles[unit], shade(hidden[..., unit]), atol=0.51)


@pytest.mark.parametrize(
    ("loss", "last", "low", "cut"),
    [
        ("binary_cross_entropy", "sigmoid", 0, 0.5),
        ("binary_cross_entropy_with_logits", None, 0, 0),
        ("hinge", None, -1, 0),
        (lambda out, y: ((out[:, 0] - y) ** 2).mean(), None, 0, 0.5),
        (lambda out, y: F.binary_cross_entropy_with_logits(out, y), None, 0, 0),
        (lambda out, y: F.binary_cross_entropy(out, y), "sigmoid", 0, 0.5),
    ],
)
@needs_graphviz
def test_the_boundary_of_one_output_is_where_the_loss_puts_it(loss, last, low, cut):
    x, y = points()
    model = nn.MLP(2, [3, 1], "tanh", last)
    scene, arrays = read(tn.Film(model, x, np.where(y, 1, low), loss))
    assert scene["cut"] == cut
    assert arrays["accuracy"][0] == ((model(x).data[:, 0] > cut) == y).mean()
    assert scene["replays"] == 12


def test_the_parts_of_the_units_add_up_to_the_fitted_curve():
    x, model = np.linspace(-2, 2, 30), nn.MLP(1, [4, 1], "tanh")
    scene, arrays = read(filmed(model, x, np.sin(x), "quadratic"))
    curve, parts = arrays["field"][-1, 0], arrays["parts"][-1]
    along = np.linspace(*scene["limits"][0], len(curve))
    np.testing.assert_allclose(curve, model(along[:, None]).data[:, 0], atol=1e-3)
    np.testing.assert_allclose(parts.sum(0) + model.layers[1].bias.data, curve[::2], atol=1e-3)
    assert len(parts) == 4


@pytest.mark.parametrize(
    ("row", "image", "shape"),
    [((784,), None, (1, 28, 28)), ((8, 8), None, (1, 8, 8)), ((3, 4, 5), None, (3, 4, 5)),
     ((30,), (5, 6), (1, 5, 6)), ((64,), False, None), ((36,), None, None)],
)  # fmt: skip
def test_the_first_weights_of_an_image_net_are_pictures(row, image, shape):
    model = nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(row)), 2))
    x = np.random.default_rng(0).random((4, *row))
    _, arrays = read(tn.Film(model, x, [0, 1, 0, 1], "cross_entropy", image=image))
    if shape is None:
        assert "pictures" not in arrays
    else:
        wanted = shade(model[1].weight.data[1].reshape(shape))
        np.testing.assert_allclose(arrays["pictures"][0, 1], wanted, atol=0.51)


def test_a_convolution_has_its_kernels_and_its_activations_after_pooling():
    model, x = convolutional(), PIXELS.reshape(-1, 1, 8, 8)
    scene, arrays = read(tn.Film(model, x, LABELS, "cross_entropy"))
    np.testing.assert_allclose(arrays["pictures"][0, 2], shade(model[0].weight.data[2]), atol=0.51)
    assert arrays["spread0"][0] == pytest.approx(model[:3](x).data.std())
    assert [layer["about"] for layer in scene["layers"]] == ["3 relu", "2 linear"]
    assert not scene["replays"]


def test_a_recurrent_net_has_a_gradient_for_each_part_and_a_table_of_its_answers():
    model, y = Reader(), IDS[:, 0]
    scene, arrays = read(tn.Film(model, IDS, y, nn.CrossEntropyLoss()))
    assert [layer["name"] for layer in scene["layers"]] == ["embed", "rnn", "head"]
    F.cross_entropy(model(IDS), y).backward()
    grads = [model.rnn.weight_ih_l0.grad.numpy(), model.rnn.weight_hh_l0.grad.numpy()]
    assert arrays["gradient1"][0] == pytest.approx(np.linalg.norm(np.hstack(grads)))
    table = np.zeros((4, 4))
    np.add.at(table, (y, model(IDS).data.argmax(1)), 1)
    np.testing.assert_array_equal(arrays["confusion"][0], table)


class Raw(nn.Module):
    def __init__(self, skip=0):
        self.W, self.b, self.V = (nn.Parameter(tn.randn(*s)) for s in [(2, 2), (2,), (2, 2)])
        self.skip = skip

    def forward(self, x):
        h = tn.tanh(x @ self.W + self.b)
        return (h + x if self.skip else h) @ self.V.T


@needs_graphviz
def test_bare_matrices_are_layers_whichever_way_they_are_turned():
    model, (x, y) = Raw(), points()
    scene, arrays = read(tn.Film(model, x, y, "cross_entropy"))
    F.cross_entropy(model(x), y).backward()
    np.testing.assert_allclose(arrays["weights0"][0], model.W.data.T, 1e-6)
    np.testing.assert_allclose(arrays["slopes0"][0], model.W.grad.numpy().T, 1e-6)
    np.testing.assert_allclose(arrays["slopes1"][0], model.V.grad.numpy(), 1e-6)
    assert scene["replays"]


class Columns(Raw):
    def forward(self, x):
        return (self.V @ tn.tanh(self.W.T @ x.T + self.b[:, None])).T


class OneByOne(Raw):
    def forward(self, x):
        return tn.stack([Raw.forward(self, row) for row in x])


@pytest.mark.parametrize("kind", [Columns, OneByOne])
@needs_graphviz
def test_the_same_net_written_in_another_way_has_the_same_film(kind):
    def film_of(make):
        tn.seed(0)
        return read(tn.Film(make(), *points(), "cross_entropy"))[1]

    found, wanted = film_of(kind), film_of(Raw)
    for name in ("weights0", "slopes1", "responses0", "counts0", "tiles0", "replaySamples"):
        np.testing.assert_allclose(found[name], wanted[name], 1e-6)


def test_activations_are_named_through_norms_and_groups():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, groups=2), nn.BatchNorm2d(4), nn.GELU(), nn.Flatten(),
        nn.Linear(4, 3), nn.LayerNorm(3), nn.Tanh(), nn.Layer(3, 2, lambda z: z * z),
    )  # fmt: skip
    scene, _ = read(tn.Film(model, np.ones((2, 2, 3, 3)), [0, 1], "cross_entropy"))
    assert [layer["about"] for layer in scene["layers"]] == ["4 gelu", "3 tanh", "2 φ"]


def test_only_a_model_that_is_its_dense_layers_has_a_replay():
    normalised = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 2))
    for model in (Raw(skip=1), normalised):
        scene, _ = read(tn.Film(model, *points(), "cross_entropy"))
        assert (scene["view"], scene["replays"]) == ("plane", 0)


def test_layers_that_share_their_first_values_are_told_apart_and_one_may_be_frozen():
    model = nn.MLP(2, [2, 2])
    model.layers[1].weight = nn.Parameter(model.layers[0].weight)
    model.layers[0].freeze()
    _, arrays = read(tn.Film(model, *points(), "cross_entropy"))
    assert (arrays["frozen0"][0], arrays["frozen1"][0]) == (1, 0)
    assert arrays["gradient0"][0] == 0 < arrays["gradient1"][0]


@pytest.mark.parametrize(("shape", "index"), [((9,), ...), ((9, 1), ...), ((9,), np.s_[:, 0])])
def test_a_formula_with_scalars_gets_x_in_the_shape_that_pairs_with_y(shape, index):
    class Decay(nn.Module):
        def __init__(self):
            self.rate = nn.Parameter(0.5)

        def forward(self, x):
            return tn.exp(-self.rate * x)

    x = np.linspace(0, 2, 9)
    y = np.exp(-x).reshape(shape)
    film = tn.Film(Decay(), x, y, lambda out, y: ((out[index] - y) ** 2).mean())
    assert film.losses == pytest.approx([((np.exp(-x / 2) - np.exp(-x)) ** 2).mean()])
    assert read(film)[0]["view"] == "line"


@needs_graphviz
def test_data_in_any_form_gives_the_same_film():
    pd = pytest.importorskip("pandas")
    x, y, model = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0], nn.MLP(2, [3, 1], dtype="float32")
    table = pd.DataFrame(x, columns=["left", "right"], index=[7, 3, 9, 1])
    _, clean = read(tn.Film(model, np.float32(x), np.float32(y)[:, None], "quadratic"))
    for data in [(x, y), (tn.Tensor(x), tn.Tensor(y)), (table, pd.Series(y, table.index) > 0)]:
        scene, arrays = read(tn.Film(model, *data, "quadratic"))
        for name in ("loss", "field", "slopes0", "replaySamples"):
            np.testing.assert_array_equal(arrays[name], clean[name])
    assert scene["inputs"] == ["left", "right"]


def test_a_tables_columns_are_matched_by_name_as_in_fit():
    (x, y), model = points(), nn.MLP(2, [3, 2])
    table = pytest.importorskip("pandas").DataFrame(x, columns=["a", "b"])
    first = F.cross_entropy(model(x), y).item()
    before = tn.Film(model, table[["b", "a"]], y, "cross_entropy")
    tn.fit(model, table, y, "cross_entropy", epochs=1, callback=before)
    after = tn.Film(model, table[["b", "a"]], y, "cross_entropy")
    last = F.cross_entropy(model(x), y).item()
    assert before.losses + after.losses == pytest.approx([first, last, last])
    assert read(before)[0]["inputs"] == ["a", "b"]
    with pytest.raises(ValueError, match="is trained on"):
        tn.Film(model, table.rename(columns={"a": "c"}), y, "cross_entropy")


def test_a_run_that_diverges_ends_at_its_first_broken_frame():
    film = diverged()
    assert film.steps == list(range(len(film.steps)))
    assert read(film)[1]["diverged"].tolist() == [0] * (len(film.steps) - 1) + [1]


def test_a_loss_that_refuses_nan_does_not_stop_the_run():
    model = nn.MLP(2, [3, 1], "tanh", "sigmoid")
    film = tn.Film(model, *points(), "binary_cross_entropy")
    model.layers[0].weight.data = np.nan
    film()
    _, arrays = read(film)
    assert np.isnan([arrays["loss"][1], arrays["gradient0"][1]]).all()
    assert arrays["accuracy"][1] == 0


def test_the_last_frame_is_the_last_epoch_even_if_fit_goes_back_to_its_best():
    x, y = points()
    model, losses = nn.MLP(2, [8, 2]), []
    film = tn.Film(model, x, y, "cross_entropy", frames=2)

    def callback(history):
        film(history)
        losses.append(F.cross_entropy(model(x), y).item())

    history = tn.fit(
        model, x, y, "cross_entropy", optim.Adam(model.parameters(), lr=0.05), epochs=90,
        validation=(x, 1 - y), patience=10, callback=callback,
    )  # fmt: skip
    best = F.cross_entropy(model(x), y).item()
    assert film._shots[-1].step < history.epochs == film.steps[-1]
    assert film.losses[-1] == pytest.approx(losses[-1]) != best
    assert read(film)[1]["validation"][-1] == history["val_loss"][-1]
    assert F.cross_entropy(model(x), y).item() == best


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_last_frame_is_the_last_step_of_a_loop_that_then_loads_other_weights(is_compiled):
    (x, y), model = points(), nn.MLP(2, [2])
    film, start = tn.Film(model, x, y, "cross_entropy", frames=2), model.state_dict()
    opt = tn.optim.SGD(model.parameters(), lr=0.1)

    def step():
        opt.zero_grad()
        F.cross_entropy(model(x), y).backward()
        opt.step()

    if is_compiled:
        pytest.importorskip("llvmlite")
        step = tn.jit(step)
    for _ in range(7):
        step()
        film()
    last = F.cross_entropy(model(x), y).item()
    step(), step(), step(), model.load_state_dict(start)
    assert film._shots[-1].step < 7
    assert (film.steps[-1], film.losses[-1]) == (7, pytest.approx(last, 1e-12))
    assert F.cross_entropy(model(x), y).item() == pytest.approx(film.losses[0], 1e-12)
