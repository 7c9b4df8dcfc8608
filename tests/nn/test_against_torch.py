"""Each layer and loss is built from the same arguments in both libraries, and must agree."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import functional as F

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def close(ours, theirs, what=""):
    assert ours.shape == tuple(theirs.shape), what
    assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-9, atol=1e-12, err_msg=what)


def both(data, pairs):
    """`data` for each library. Its floating-point tensors are added to `pairs`."""
    if isinstance(data, tuple) and isinstance(data[0], np.ndarray):
        return tuple(zip(*(both(part, pairs) for part in data), strict=True))
    if not isinstance(data, np.ndarray):
        return data, data
    if id(data) not in pairs:
        is_float = data.dtype.kind == "f"
        pairs[id(data)] = Tensor(data, is_float), torch.tensor(data, requires_grad=is_float)
    return pairs[id(data)]


def for_torch(options):
    return {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}


def flattened(output):
    is_several = isinstance(output, tuple)
    return [part for item in output for part in flattened(item)] if is_several else [output]


def agree(ours, theirs, *inputs, **options):
    """Compare the outputs, and the gradients of the inputs and of the parameters."""
    pairs = {}
    mine, peers = zip(*(both(x, pairs) for x in inputs), strict=True)
    outputs = ours(*mine, **options), theirs(*peers, **for_torch(options))
    total = peer_total = 0
    for out, peer in zip(*map(flattened, outputs), strict=True):
        assert (out is None) == (peer is None)
        if out is not None:
            close(out, peer, "output")
            weights = normal(*out.shape, seed=9)
            total = total + (out * weights).sum()
            peer_total = peer_total + (peer * torch.tensor(weights)).sum()
    total.backward()
    peer_total.backward()
    leaves = [pair for pair in pairs.values() if pair[0].requires_grad]
    if isinstance(ours, nn.Module):
        leaves += zip(ours.parameters(), theirs.parameters(), strict=True)
    for leaf, peer in leaves:
        close(leaf.grad, peer.grad, "gradient")


def share_state(ours, theirs):
    theirs.double()
    with torch.no_grad():
        for k, p in enumerate(theirs.parameters()):  # no bias stays at 0, and no scale at 1
            p.copy_(torch.tensor(normal(*p.shape, seed=k) * 0.5))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    return ours, theirs


def twins(name, *args, **options):
    theirs = getattr(torch.nn, name)(*args, **for_torch(options))
    return share_state(getattr(nn, name)(*args, **options), theirs)


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("Linear", (3, 4), (5, 3)),
        ("Linear", (3, 4, False), (2, 5, 3)),
        ("Linear", (3, 1), (3,)),
        *[(name, (), (4, 5)) for name in ("Identity", "Sigmoid", "Tanh", "ReLU", "SiLU")],
        *[(name, (), (4, 5)) for name in ("LeakyReLU", "ELU", "GELU", "Softplus")],
        ("LeakyReLU", (0.3,), (9,)),
        ("ELU", (1.7,), (9,)),
        ("GELU", ("tanh",), (9,)),
        ("Softplus", (2.5,), (9,)),
        ("Softmax", (0,), (4, 5)),
        ("LogSoftmax", (1,), (4, 5, 2)),
        ("Flatten", (), (2, 3, 4)),
        ("Flatten", (0, 1), (2, 3, 4)),
        ("LayerNorm", (5,), (2, 3, 5)),
        ("LayerNorm", ((3, 5), 0.1), (2, 3, 5)),
        ("LayerNorm", (5, 1e-5, False), (5,)),
        ("LayerNorm", (5, 1e-5, True, False), (2, 5)),
        ("Conv1d", (2, 3, 4, 1, "same"), (2, 7)),
        ("Conv2d", (2, 3, (4, 3), 1, "same", (1, 2)), (2, 2, 6, 7)),
        ("Conv2d", (2, 3, 3, 2, "valid"), (2, 6, 7)),
        *[
            ("Conv2d", (2, 2, 3, 1, (1, 2), 1, 1, True, mode), (2, 2, 4, 5))
            for mode in ("reflect", "replicate", "circular")
        ],
        ("Unflatten", (-2, (2, -1)), (2, 6, 4)),
        ("AdaptiveAvgPool1d", (3,), (2, 8)),
        ("AdaptiveAvgPool2d", (1,), (2, 3, 5, 6)),
        ("AdaptiveAvgPool2d", ((3, 7),), (2, 3, 5, 6)),
        ("Dropout", (0.0,), (4, 5)),
        ("MaxPool2d", (2,), (3, 5, 6)),
        ("AvgPool1d", (2,), (3, 5)),
    ],
)
def test_layer(name, args, shape):
    agree(*twins(name, *args), normal(*shape))


def sizes(rank, low, high):
    return st.tuples(*[st.integers(low, high)] * rank)


@pytest.mark.parametrize("rank", [1, 2])
@given(data=st.data(), groups=st.integers(1, 3), bias=st.booleans())
def test_convolution(rank, data, groups, bias):
    kernel, stride, padding, dilation, image = (
        data.draw(sizes(rank, *ends)) for ends in [(1, 3), (1, 3), (0, 2), (1, 2), (5, 8)]
    )
    args = (2 * groups, 3 * groups, kernel, stride, padding, dilation, groups, bias)
    ours, theirs = twins(f"Conv{rank}d", *args)
    x = normal(2, 2 * groups, *image)
    agree(ours, theirs, x)
    functions = (getattr(library, f"conv{rank}d") for library in (F, torch.nn.functional))
    agree(*functions, x, ours.weight.numpy(), normal(3 * groups), stride, padding, dilation, groups)


@pytest.mark.parametrize("rank", [1, 2])
@settings(max_examples=60)
@given(data=st.data(), ceil_mode=st.booleans(), count_include_pad=st.booleans())
def test_pooling(rank, data, ceil_mode, count_include_pad):
    kernel, stride, padding, dilation, image = (
        data.draw(sizes(rank, *ends)) for ends in [(1, 4), (1, 3), (0, 1), (1, 2), (7, 10)]
    )
    assume(all(side <= size // 2 for side, size in zip(padding, kernel, strict=True)))
    x = normal(2, 2, *image).round() - 2  # with ties, and below the value of zero padding
    agree(*twins(f"MaxPool{rank}d", kernel, stride, padding, dilation, ceil_mode=ceil_mode), x)
    agree(*twins(f"AvgPool{rank}d", kernel, stride, padding, ceil_mode, count_include_pad), x)


@pytest.mark.parametrize("shape", [(6, 3), (4, 3, 2), (2, 3, 4, 2)])
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False, "eps": 0.1}, {"track_running_stats": False}],
)
def test_batch_norm_in_training_and_after(shape, options):
    ours, theirs = twins("BatchNorm2d" if len(shape) == 4 else "BatchNorm1d", 3, **options)
    for k, training in enumerate([True, True, True, False]):
        agree(ours.train(training), theirs.train(training), normal(*shape, seed=k) * 2 + 1)
        for key, value in ours.state_dict().items():
            close(value, theirs.state_dict()[key], key)


@pytest.mark.parametrize("padding_idx", [None, 1, -1])
def test_embedding(padding_idx):
    agree(*twins("Embedding", 5, 3, padding_idx), np.array([[1, 4, 1], [0, 4, 2]]))


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize(
    ("name", "args"),
    [("RNNCell", (True, "relu"))]
    + [(name, (bias,)) for name in ("RNNCell", "GRUCell", "LSTMCell") for bias in (True, False)],
)
def test_cell(name, args, batch):
    ours, theirs = twins(name, 3, 4, *args)
    x, h = normal(*batch, 3), normal(*batch, 4)
    agree(ours, theirs, x)
    agree(ours, theirs, x, (h, normal(*batch, 4, seed=1)) if name == "LSTMCell" else h)


@pytest.mark.parametrize("layout", ["time first", "batch first", "one sequence"])
@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize(
    "options", [{}, {"num_layers": 2, "bidirectional": True}, {"num_layers": 3, "bias": False}]
)
def test_sequences(name, layout, options):
    ours, theirs = twins(name, 3, 4, batch_first=layout == "batch first", **options)
    x = normal(*{"time first": (5, 2), "batch first": (2, 5), "one sequence": (5,)}[layout], 3)
    shape = (ours.num_layers * (1 + ours.bidirectional), *[2][: x.ndim - 2], 4)
    h, c = normal(*shape), normal(*shape, seed=1)
    agree(ours, theirs, x)
    agree(ours, theirs, x, (h, c) if name == "LSTM" else h)


def test_dropout_acts_between_recurrent_layers_alone():
    agree(*twins("RNN", 3, 4, 2, "relu", True, False, 1.0), normal(5, 2, 3))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("pad", ((1, 2),)),
        ("pad", ((0, 1, 2, 0, 1, 1), "constant", 3.0)),
        *[("pad", ((2, 1, 0, 2), mode)) for mode in ("reflect", "replicate", "circular")],
        ("normalize", ()),
        ("normalize", (1, -1, 3.0)),
        ("logsigmoid", ()),
    ],
)
def test_function(name, args):
    agree(getattr(F, name), getattr(torch.nn.functional, name), normal(2, 3, 4), *args)


def test_a_state_dict_of_torch_tensors_loads_as_it_is():
    ours, theirs = nn.Linear(3, 2), torch.nn.Linear(3, 2).double()
    ours.load_state_dict(theirs.state_dict())
    agree(ours, theirs, normal(4, 3))


HIDDEN = np.array([[0, 1, 0, 1], [0, 0, 1, 0], [0, 1, 1, 1]], bool)


@pytest.mark.parametrize("layout", ["time first", "batch first", "one sequence"])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"kdim": 5, "vdim": 2}])
@pytest.mark.parametrize("masks", ["none", "flags", "amounts"])
def test_multihead_attention(layout, options, masks):
    ours, theirs = twins("MultiheadAttention", 6, 3, batch_first=layout == "batch first", **options)
    batch = () if layout == "one sequence" else (2,)
    inputs = [
        normal(*((*batch, length) if layout == "batch first" else (length, *batch)), width, seed=k)
        for k, (length, width) in enumerate([(3, 6), (4, ours.kdim), (4, ours.vdim)])
    ]
    keywords = {
        "none": {"need_weights": False},
        "flags": {"attn_mask": HIDDEN, "key_padding_mask": HIDDEN[:2] if batch else HIDDEN[1]},
        "amounts": {
            "attn_mask": normal(6 if batch else 3, 3, 4),
            "key_padding_mask": normal(*batch, 4),
            "average_attn_weights": False,
        },
    }
    agree(ours, theirs, *inputs, **keywords[masks])


def test_causal_self_attention():
    x = normal(4, 2, 6)
    later = ~np.tri(4, dtype=bool)
    agree(*twins("MultiheadAttention", 6, 2), x, x, x, attn_mask=later, is_causal=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": True}, {"attn_mask": HIDDEN}, {"attn_mask": normal(2, 3, 4), "scale": 0.3}],
)
def test_scaled_dot_product_attention(options):
    inputs = normal(2, 3, 5), normal(2, 4, 5), normal(2, 4, 2)
    peer = torch.nn.functional.scaled_dot_product_attention
    agree(F.scaled_dot_product_attention, peer, *inputs, **options)


def test_a_nested_model_has_the_same_keys_and_gradients():
    def build(lib):
        block = lib.Sequential(
            lib.Conv2d(1, 2, 3), lib.BatchNorm2d(2), lib.ReLU(), lib.MaxPool2d(2)
        )
        tied = lib.Linear(8, 8)
        return lib.Sequential(block, lib.Flatten(), tied, lib.Tanh(), tied)

    agree(*share_state(build(nn), build(torch.nn)), normal(3, 1, 6, 6))


PROBABILITIES = 1 / (1 + np.exp(normal(4, 3, seed=1)))
LABELS = np.array([2, 0, 1, 2])
WEIGHT = np.array([0.5, 2.0, 1.2])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(
    ("name", "options", "target"),
    [
        ("MSELoss", {}, normal(4, 3, seed=1)),
        ("L1Loss", {}, normal(4, 3, seed=1)),
        ("HuberLoss", {}, normal(4, 3, seed=1)),
        ("HuberLoss", {"delta": 0.4}, normal(4, 3, seed=1)),
        ("BCELoss", {}, PROBABILITIES),
        ("BCELoss", {"weight": WEIGHT}, PROBABILITIES),
        ("BCEWithLogitsLoss", {}, PROBABILITIES),
        (
            "BCEWithLogitsLoss",
            {"weight": PROBABILITIES[:, :1], "pos_weight": WEIGHT},
            PROBABILITIES,
        ),
        ("NLLLoss", {}, LABELS),
        ("NLLLoss", {"weight": WEIGHT, "ignore_index": 0}, LABELS),
    ],
)
def test_loss(name, options, target, reduction):
    x = PROBABILITIES[::-1].copy() if name == "BCELoss" else normal(4, 3)
    agree(*twins(name, reduction=reduction, **options), x, target)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, WEIGHT])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
def test_cross_entropy(reduction, weight, smoothing):
    options = {"weight": weight, "reduction": reduction, "label_smoothing": smoothing}
    pair = twins("CrossEntropyLoss", **options)
    agree(*pair, normal(4, 3), LABELS)
    agree(*pair, normal(3), np.array(1))
    agree(*pair, normal(2, 3, 2), LABELS.reshape(2, 2))
    agree(*pair, normal(4, 3), PROBABILITIES)
    agree(*pair, normal(4, 3), np.eye(3)[LABELS])
    agree(*pair, normal(2, 3, 2), PROBABILITIES.reshape(2, 3, 2))
    ignoring = twins("CrossEntropyLoss", ignore_index=-100, **options)
    agree(*ignoring, normal(4, 3), np.array([2, -100, 1, 0]))
