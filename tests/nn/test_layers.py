import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F


class Unrolled(nn.Module):
    def __init__(self, cell):
        self.cell = cell

    def forward(self, xs):
        state = None
        for x in xs:
            state = self.cell(x, state)
        return state[0] if isinstance(state, tuple) else state


class SelfAttention(nn.Module):
    def __init__(self):
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.2)

    def forward(self, x):
        return self.attention(x, x, x, np.array([[0, 0, 1], [0, 1, 0]], bool), is_causal=True)[0]


LAYERS = {
    **{name: (lambda name=name: nn.Layer(3, 2, name), (4, 3)) for name in F.ACTIVATIONS},
    "Dropout": (lambda: nn.Sequential(nn.Linear(3, 2), nn.Dropout()), (4, 3)),
    "LayerNorm": (lambda: nn.LayerNorm(3), (4, 3)),
    "BatchNorm": (lambda: nn.BatchNorm2d(2, momentum=None), (3, 2, 2, 2)),
    "Conv1d": (lambda: nn.Sequential(nn.Conv1d(2, 2, 2, 2, 1, 2, 2), nn.MaxPool1d(2)), (2, 2, 7)),
    "Conv2d": (
        lambda: nn.Sequential(nn.Conv2d(1, 2, 2), nn.AvgPool2d(2, 2, 1, True, False)),
        (2, 1, 4, 4),
    ),
    "RNNCell": (lambda: Unrolled(nn.RNNCell(2, 3)), (3, 2, 2)),
    "GRUCell": (lambda: Unrolled(nn.GRUCell(2, 3)), (3, 2, 2)),
    "LSTMCell": (lambda: Unrolled(nn.LSTMCell(2, 3)), (3, 2, 2)),
    "attention": (SelfAttention, (3, 2, 4)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_first_and_second_derivatives_match_differences(name):
    build, shape = LAYERS[name]
    model, x, direction = build(), tn.randn(shape), tn.randn(shape)

    def cost(x):
        tn.seed(1)  # the same dropout mask each time
        return (model(x) + 0.3).sin().sum()

    def slope(x):
        return (tn.grad(cost)(x) * direction).sum()

    for f in (cost, slope):
        difference = (f(x + 1e-6 * direction) - f(x - 1e-6 * direction)) / 2e-6
        exact = (tn.grad(f)(x) * direction).sum()
        assert_allclose(exact.data, difference.data, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("name", LAYERS)
def test_float32_is_never_widened(name):
    build, shape = LAYERS[name]
    model = build().to("float32")
    out = model(tn.randn(shape).numpy())
    out.sum().backward()
    assert {out.dtype, *(p.grad.dtype for p in model.parameters())} == {np.dtype("float32")}


@pytest.mark.parametrize("name", F.ACTIVATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_activations_stay_finite(name, dtype):
    z = Tensor([-1e30, -1000, 0, 1000, 1e30], requires_grad=True, dtype=dtype)
    out = F.ACTIVATIONS[name](z)
    out.sum().backward()
    assert np.isfinite(out.data).all() and np.isfinite(z.grad.data).all()


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 3e-14), ("float32", 3e-6)])
def test_gelu_is_accurate_far_into_the_tail(dtype, rtol):
    x = np.linspace(-9, 9, 1153, dtype=dtype)
    exact = [v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()]
    assert_allclose(F.gelu(x).data, exact, rtol=rtol)
    assert_allclose(tn.grad(F.gelu)(0.0).data, 0.5, rtol=1e-15)


@pytest.mark.parametrize(("alpha", "slope"), [(0.5, 0.5), (1, 1), (2, 1)])
def test_elus_gradient_at_its_kink_is_the_least(alpha, slope):
    assert tn.grad(lambda x: F.elu(x, alpha))(0.0).item() == slope


def test_dropout():
    layer, x = nn.Dropout(0.25), tn.ones(20_000, requires_grad=True)
    out = layer(x)
    out.sum().backward()
    assert set(out.tolist()) == {0, 4 / 3}
    assert abs((out.data == 0).mean() - 0.25) < 0.01
    assert_array_equal(x.grad.data, out.data)
    assert (layer(x).data != out.data).any()
    assert_array_equal(layer.eval()(x).data, x.data)
    assert not F.dropout(x, 1).data.any()


def test_convolution_and_pooling_by_hand():
    image = np.arange(9).reshape(1, 3, 3)
    assert F.conv2d(image, [[[[1, 0], [0, -2]]]], [1]).tolist() == [[[-7, -8], [-10, -11]]]
    assert F.max_pool2d(-image, 2, padding=1).tolist() == [[[0, -1], [-3, -4]]]
    assert F.avg_pool2d(image, 2, 1).tolist() == [[[2, 3], [5, 6]]]
    assert tn.grad(lambda x: F.max_pool1d(x, 3).sum())([[1.0, 4.0, 4.0]]).tolist() == [[0, 1, 0]]


def test_batch_norm_tracks_in_training_only():
    layer, x = nn.BatchNorm1d(1, eps=0, momentum=0.5), [[1], [5]]
    assert layer(x).tolist() == [[-1], [1]]
    assert [b.item() for b in layer.buffers()] == [1.5, 4.5, 1]
    assert_allclose(layer.eval()([[3]]).data, [[1.5 / math.sqrt(4.5)]])
    assert [b.item() for b in layer.buffers()] == [1.5, 4.5, 1]


def test_embedding_adds_up_repeats_and_skips_padding():
    layer = nn.Embedding(3, 2, padding_idx=0)
    out = layer([2.0, 0.0, 2.0])
    out.sum().backward()
    assert out.tolist()[1] == [0, 0]
    assert layer.weight.grad.tolist() == [[0, 0], [0, 0], [2, 2]]


def test_causal_attention_never_sees_the_future():
    layer, x = nn.MultiheadAttention(4, 2), tn.randn(5, 4, requires_grad=True)
    layer(x, x, x, is_causal=True)[0][2].sum().backward()
    assert x.grad.data[:3].all() and not x.grad.data[3:].any()


@pytest.mark.parametrize(
    "mask", [[[True, False], [False, False]], [[0, -math.inf], [-math.inf] * 2]]
)
def test_a_query_that_may_look_nowhere_gives_zeros(mask):
    x = tn.randn(2, 3, requires_grad=True)
    out = F.scaled_dot_product_attention(x, x, x, mask)
    out.sum().backward()
    assert out.tolist() == [x.tolist()[0], [0, 0, 0]]
    assert x.grad.tolist() == [[1, 1, 1], [0, 0, 0]]


def test_a_slice_of_a_parameter_can_be_initialised():
    cell = nn.LSTMCell(1, 1)
    nn.init.zeros_(cell.bias_ih)
    with tn.no_grad():
        nn.init.ones_(cell.bias_ih[1:2])
    assert cell.bias_ih.tolist() == [0, 1, 0, 0]


def attend(keys=(3, 2, 4), **masks):
    return nn.MultiheadAttention(4, 2)(np.ones((3, 2, 4)), np.ones(keys), np.ones(keys), **masks)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(3, 1, 2)(np.ones((1, 5, 5, 3))), r"Conv2d\(3, 1.*3 input channels.*5"),
        (lambda: nn.Conv2d(1, 1, 2)(np.ones((5, 5))), "channels, height, width"),
        (lambda: nn.Conv2d(1, 1, 2)(np.ones((0, 1, 5, 5))), "empty batch"),
        (lambda: nn.Conv1d(1, 1, 3, dilation=3)(np.ones((1, 5))), "does not fit"),
        (lambda: nn.Conv2d(1, 1, 2, stride=0), "stride must be at least 1"),
        (lambda: nn.Conv2d(1, 1, (2, 2, 2)), "each of 2 axes"),
        (lambda: nn.Conv2d(1, 1, 3, 2, "same"), "stride of 1"),
        (lambda: nn.Conv2d(3, 2, 1, groups=2), "must divide"),
        (lambda: F.max_pool2d(np.ones((1, 4, 4)), 2, padding=2), "at most half"),
        (lambda: F.avg_pool2d(np.ones((1, 4, 4)), 5), "does not fit"),
        (lambda: F.linear([1, 2], np.ones((3, 2)), [1]), r"bias must have shape \(3,\)"),
        (lambda: nn.LayerNorm(3)(np.ones((3, 2))), r"LayerNorm.*\(3,\).*\(3, 2\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((4, 2))), r"BatchNorm1d.*C = 3.*\(4, 2\)"),
        (lambda: nn.BatchNorm1d(3)(np.ones((1, 3))), "at least 2 values"),
        (lambda: F.batch_norm(np.eye(2), np.ones(2), np.ones(2), training=True), "be tensors"),
        (lambda: nn.Embedding(3, 2)([0, 3]), "0 to 2, but one is 3"),
        (lambda: nn.Embedding(3, 2)([-1]), "0 to 2, but one is -1"),
        (lambda: nn.Embedding(3, 2)([0.5]), "whole numbers"),
        (lambda: nn.Dropout(1.5), "from 0 to 1"),
        (lambda: nn.GRUCell(2, 3)(np.ones((4, 5))), r"GRUCell\(2, 3\).*width 2.*width 5"),
        (lambda: nn.GRUCell(2, 3)(np.ones((4, 2)), np.ones(3)), r"state.*\(4, 3\)"),
        (lambda: nn.LSTMCell(2, 3)(np.ones((2, 2)), np.ones((2, 3))), r"pair \(h, c\)"),
        (lambda: nn.LSTM(2, 3)(np.ones((4, 5))), r"LSTM\(2, 3\).*width 2.*width 5"),
        (lambda: nn.LSTM(2, 3)(np.ones((0, 2))), "none empty"),
        (lambda: nn.GRU(2, 3, 2)(np.ones((4, 2)), np.ones(3)), r"GRU.*num_layers=2.*\(2, 3\)"),
        (lambda: F.pad(np.ones(3), (1, 1, 1, 1)), "up to 1 axes"),
        (lambda: nn.init.normal_(nn.Linear(2, 2).weight.data), "not its .data"),
        (lambda: nn.init.ones_(nn.Linear(2, 2).bias * 2), "computed from others"),
        (lambda: nn.Softmax(None)(np.ones((2, 2))), "axis of the classes"),
        (lambda: setattr(nn.Linear(2, 1, False), "bias", [1.0]), "bias=False"),
        (lambda: nn.MultiheadAttention(5, 2), "multiple of"),
        (lambda: attend(keys=(3, 1, 4)), "one batch size"),
        (lambda: attend(attn_mask=np.ones((3, 3), int)), r"astype\(bool\)"),
        (lambda: attend(key_padding_mask=np.ones((3, 2), bool)), r"\(2, 3\).*batch_first"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()


@pytest.mark.parametrize("order", [1, 2])
def test_the_fused_parts_of_layers_and_losses_pass_gradcheck(order):
    x, y = tn.rand(3, 4) * 0.8 + 0.1, tn.rand(3, 4) * 0.8 + 0.1

    def cost(x, y):
        normalized = F.layer_norm(x, 4) * y + F.batch_norm(x, None, None, training=True) * y
        curved = F.elu(x - 0.5) * F.elu(y - 0.5, 2.0) + normalized**2
        return curved.sum() + F.huber_loss(x, y, delta=0.2) + F.binary_cross_entropy(x, y)

    assert tn.gradcheck(cost, x, y, order=order).verdict == "right"


@pytest.mark.parametrize("wrap", [lambda f: f, tn.jit], ids=["eager", "jit"])
def test_a_row_that_is_not_used_keeps_its_nan_out_of_a_norms_gradient(wrap):
    slope = wrap(tn.grad(lambda x: (F.layer_norm(x, 3)[0] * [1, 2, 0]).sum()))
    alone, beside = slope(np.array([[1.0, 2, 4]])), slope(np.array([[1.0, 2, 4], [np.nan, 1, 1]]))
    np.testing.assert_allclose(beside.numpy(), [alone.numpy()[0], [0, 0, 0]], rtol=1e-12)
