"""The layers of generators and transformers: beside PyTorch's, compiled, and under vmap."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import nn
from tinygrad_nn.nn import functional as F


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.fixture(scope="module")
def peer():
    pytest.importorskip("torch")
    from tests.nn import test_against_torch

    return test_against_torch


@pytest.mark.parametrize(
    ("name", "args", "shape"),
    [
        ("ConvTranspose1d", (2, 3, 3), (2, 2, 4)),
        ("ConvTranspose1d", (4, 6, 3, 3, 1, 2, 2, False, 2), (4, 5)),
        ("ConvTranspose1d", (1, 1, 2, 1, 0, 2, 1, True, 3), (1, 1, 1)),
        ("ConvTranspose2d", (2, 3, 4, 2, 1), (2, 2, 3, 4)),
        ("ConvTranspose2d", (2, 4, (2, 3), (3, 2), (0, 2), (2, 1), 2, True, (1, 2)), (2, 3, 2)),
        ("ConvTranspose2d", (3, 2, 4, 1, 0, 0, 1, False), (2, 3, 1, 1)),
        ("GroupNorm", (2, 6), (3, 6, 2, 2)),
        ("GroupNorm", (1, 4, 0.1), (3, 4)),
        ("GroupNorm", (3, 3, 1e-5, False), (1, 3, 5)),
        ("RMSNorm", (5,), (2, 3, 5)),
        ("RMSNorm", ((3, 5), 0.1), (2, 3, 5)),
        ("RMSNorm", (5, None, False), (5,)),
    ],
)
def test_a_layer_agrees_with_pytorch(peer, name, args, shape):
    peer.agree(*peer.twins(name, *args), normal(*shape))


def test_an_output_size_picks_the_output_padding(peer):
    ours, theirs = peer.twins("ConvTranspose2d", 2, 2, 3, 2, 1)
    peer.agree(ours, theirs, normal(1, 2, 3, 3), output_size=[1, 2, 6, 5])


def test_a_transposed_convolution_starts_in_pytorchs_range(peer):
    ours, theirs = (
        nn.ConvTranspose2d(40, 6, 3, groups=2),
        peer.torch.nn.ConvTranspose2d(40, 6, 3, groups=2),
    )
    assert abs(ours.weight).max().item() == pytest.approx(
        theirs.weight.abs().max().item(), rel=0.02
    )


@pytest.mark.parametrize(
    ("mode", "shape"),
    [
        ("nearest", (2, 2, 7)), ("nearest", (1, 2, 6, 7)), ("nearest-exact", (1, 2, 6, 7)),
        ("linear", (2, 2, 7)), ("bilinear", (1, 2, 6, 7)), ("bicubic", (1, 2, 6, 7)),
        ("trilinear", (1, 1, 3, 4, 3)),
    ],
)  # fmt: skip
def test_upsample_agrees_with_pytorch(peer, mode, shape):
    sizes = [{"size": n} for n in (1, 3, 9, 14)] + [{"scale_factor": s} for s in (2, 3, 0.5, 1.7)]
    for size, corners in itertools.product(sizes, [None] if "near" in mode else [False, True]):
        peer.agree(
            *peer.twins("Upsample", mode=mode, align_corners=corners, **size), normal(*shape)
        )


def test_the_nearest_pixel_is_pytorchs_at_every_ratio(peer):
    for old, mode in itertools.product(range(1, 30, 3), ("nearest", "nearest-exact")):
        x = np.arange(old, dtype=np.float32)[None, None]
        for size in [{"size": n} for n in range(1, 50)] + [{"scale_factor": 1.1}]:
            theirs = peer.torch.nn.functional.interpolate(peer.torch.tensor(x), mode=mode, **size)
            assert F.interpolate(x, mode=mode, **size).tolist() == theirs.tolist(), (old, size)


HIDDEN = np.array([[False, False, True], [False, False, False]])
LATER = ~np.tri(3, dtype=bool)


@pytest.mark.parametrize(
    ("settings", "shape", "masks"),
    [
        ({}, (3, 2, 4), {}),
        ({"activation": "gelu", "norm_first": True}, (3, 2, 4), {"src_key_padding_mask": HIDDEN}),
        ({"batch_first": True, "bias": False}, (2, 3, 4), {"src_mask": LATER, "is_causal": True}),
        ({"layer_norm_eps": 0.1}, (3, 4), {"src_mask": normal(3, 3)}),
    ],
)
def test_an_encoder_layer_agrees_with_pytorch(peer, settings, shape, masks):
    pair = peer.twins("TransformerEncoderLayer", 4, 2, 6, 0.0, **settings)
    peer.agree(*pair, normal(*shape), **masks)


def encoder(library=nn, dropout=0.0):
    layer = library.TransformerEncoderLayer(4, 2, 6, dropout)
    return library.TransformerEncoder(layer, 2, library.LayerNorm(4), enable_nested_tensor=False)


def test_an_encoder_agrees_with_pytorch(peer):
    ours, theirs = peer.share_state(encoder(), encoder(peer.torch.nn))
    peer.agree(ours, theirs, x := normal(3, 2, 4), mask=LATER, src_key_padding_mask=HIDDEN)
    assert_allclose(ours(x, is_causal=True).data, ours(x, LATER).data)
    assert_allclose(pickle.loads(pickle.dumps(ours))(x).data, ours(x).data)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("beta", [0.0, 0.4, 1.0])
def test_smooth_l1_agrees_with_pytorch(peer, reduction, beta):
    pair = peer.twins("SmoothL1Loss", reduction=reduction, beta=beta)
    peer.agree(*pair, normal(4, 3), normal(4, 3, seed=1))


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("reduction", ["mean", "batchmean", "sum", "none"])
@pytest.mark.parametrize("log_target", [False, True])
def test_kl_div_agrees_with_pytorch(peer, reduction, log_target):
    pair = peer.twins("KLDivLoss", reduction=reduction, log_target=log_target)
    logs = normal(4, 3, seed=1)
    peer.agree(*pair, normal(4, 3), logs if log_target else np.exp(logs))


@pytest.mark.parametrize("target", [[0.0, 0.0, 1.0], [-np.inf, -np.inf, 0.0]])
def test_an_outcome_that_never_happens_costs_nothing(target):
    logs = tn.Value([-np.inf, -1.0, -2.0])
    loss = F.kl_div(logs, target, reduction="sum", log_target=target[0] < 0)
    loss.backward()
    assert (loss.item(), logs.grad.tolist()) == (2, [0, 0, -1])


@pytest.mark.parametrize("shape", [(40, 50, 2, 3), (40, 50, 6)])
def test_dropout2d_drops_whole_channels(shape):
    layer, x = nn.Dropout2d(0.25), tn.ones(shape, "float32", requires_grad=True)
    (out := layer(x)).sum().backward()
    channels = out.numpy().reshape(2000, 6)
    assert (channels == channels[:, :1]).all() and out.dtype == np.float32
    assert_allclose(np.unique(channels), [0, 4 / 3])
    assert (channels == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert len(np.unique(channels.reshape(40, -1), axis=0)) == 40
    assert x.grad.tolist() == out.tolist()
    assert layer.eval()(x).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("size", "dtype"), [(1e30, "float32"), (1e200, "float64"), (300, "float16")]
)
def test_rms_norm_does_not_overflow(size, dtype):
    out = F.rms_norm(np.array([[size, -size], [0, 0]], dtype), 2)
    assert out.dtype == dtype
    assert_allclose(out.data, [[1, -1], [0, 0]], rtol=1e-6)


def against(loss, target):
    return nn.Sequential(nn.Linear(4, 4), lambda x: loss(x, target))


# Each takes shape (2, 2, 4), or for images (2, 2, 3, 4).
ON_SIGNALS = {
    "ConvTranspose1d": partial(nn.ConvTranspose1d, 2, 4, 3, 2, 0, 1, groups=2),
    "nearest": partial(nn.Upsample, 7),
    "GroupNorm": partial(nn.GroupNorm, 2, 2),
    "RMSNorm": partial(nn.RMSNorm, 4),
    "TransformerEncoder": encoder,
    "SmoothL1Loss": lambda: against(nn.SmoothL1Loss(beta=0.5), normal(2, 2, 4)),
    "KLDivLoss": lambda: against(nn.KLDivLoss(reduction="batchmean"), np.eye(4).reshape(2, 2, 4)),
}
ON_IMAGES = {
    "ConvTranspose2d": partial(nn.ConvTranspose2d, 2, 3, 3, 2, 1, 1),
    "bilinear": partial(nn.Upsample, scale_factor=2, mode="bilinear"),
    "Dropout2d": nn.Dropout2d,
}


def prepared(name, dtype):
    """A model, a function from its input to a cost and all the gradients, and three inputs."""
    model = (ON_SIGNALS | ON_IMAGES)[name]().to(dtype)
    inputs = normal(3, 2, 2, *[3] * (name in ON_IMAGES), 4).astype(dtype)
    assert model(inputs[0]).dtype == dtype
    slopes = tn.value_and_grad(lambda model, x: (model(x) + 0.3).sin().sum(), (0, 1))

    def results(x):
        cost, (by_weights, by_input) = slopes(model, x)
        return tn.concatenate([cost, by_input, *by_weights.values()], None)

    return model, results, inputs


@pytest.mark.parametrize("name", ON_SIGNALS | ON_IMAGES)
def test_it_compiles_to_native_code(name):
    pytest.importorskip("llvmlite")
    _, results, inputs = prepared(name, "float32")
    compiled = tn.jit(results)
    for seed, x in enumerate(inputs):
        tn.seed(seed)
        found = compiled(x)
        tn.seed(seed)
        assert_allclose(found.data, results(tn.Tensor(x)).data, rtol=1e-4, atol=1e-4)
    assert compiled.inspect(inputs[0]).numpy_ops == []


@pytest.mark.parametrize("name", sorted({*ON_SIGNALS, *ON_IMAGES} - {"Dropout2d"}))
def test_it_maps(name):
    _, results, inputs = prepared(name, "float64")
    assert_allclose(tn.vmap(results)(inputs).data, [results(x).data for x in inputs], atol=1e-12)


@pytest.mark.parametrize("build", [nn.Dropout2d, partial(encoder, dropout=0.5)])
def test_each_mapped_element_has_its_own_dropout(build):
    out = tn.vmap(build())(np.tile(normal(8, 8, 4), (5, 1, 1, 1)))
    assert len(np.unique(out.numpy(), axis=0)) == 5


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("nn.ConvTranspose2d(3, 2, 2)(x)", "takes 3 input channels, but got 2"),
        ("nn.ConvTranspose2d(2, 2, 2, 2, 0, 2)(x)", "below the stride"),
        ("nn.ConvTranspose2d(2, 2, 2, 1, 2)(x)", "leaves nothing"),
        ("nn.ConvTranspose2d(2, 2, 2, 2)(x, (9, 9))", r"must be \(6, 8\)"),
        ("nn.ConvTranspose2d(2, 3, 2, groups=2)", "must divide"),
        ("F.conv_transpose1d(x[0], x)", "with 3 axes"),
        ("nn.Upsample()(x)", "either size or scale_factor"),
        ("nn.Upsample(4, mode='linear')(x)", "1 spatial axes"),
        ("nn.Upsample(4, align_corners=True)(x)", "leave out"),
        ("nn.Upsample(scale_factor=0.1)(x)", "does not give a size"),
        ("nn.Upsample(4, mode='cubic')", "'bicubic'"),
        ("nn.GroupNorm(3, 4)", "must divide"),
        ("nn.GroupNorm(1, 4)(x)", "C = 4"),
        ("F.group_norm(x, 3)", "3 equal groups"),
        ("nn.RMSNorm(3)(x)", r"ends in \(3,\)"),
        ("nn.Dropout2d()(x[0, 0])", "channels"),
        ("F.kl_div(x, -x)", "log_target"),
        ("F.smooth_l1_loss(x, x, beta=-1)", "at least 0"),
        ("nn.TransformerEncoderLayer(6, 2, 4)(x[0])", "width 6"),
    ],
)
def test_bad_input_is_named(code, message):
    with pytest.raises((ValueError, TypeError), match=message):
        eval(code, {"nn": nn, "F": F, "x": tn.ones((1, 2, 3, 4))})


def test_complex_parameters_are_clipped_and_loaded():
    model = nn.ParameterList([np.complex64([1, 1j])])
    model[0].grad = [3, 4j]
    norm = nn.utils.clip_grad_norm_(model.parameters(), 1)
    assert (norm.item(), norm.dtype) == (5, np.float32)
    assert_allclose(model[0].grad.data, [0.6, 0.8j], rtol=1e-5)
    model.load_state_dict({"0": [0.1j, 2]})
    assert_allclose(model[0].data, [0.1j, 2])
    with pytest.raises(ValueError, match="is complex"):
        nn.ParameterList([[1.0, 2.0]]).load_state_dict(model.state_dict())
