"""Eager ops on large arrays run as kernels, which give NumPy's results at every size."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.records import RECORDS
from tinygrad_nn import Tensor, Value
from tinygrad_nn.autograd.fast import large, plain_forms
from tinygrad_nn.autograd.graph import history
from tinygrad_nn.compiler import machine
from tinygrad_nn.compiler.eager import calls, patterns
from tinygrad_nn.compiler.llvm import codegen
from tinygrad_nn.nn import functional as F

FUNCTIONS = {
    "sigmoid": lambda x: x.sigmoid(),
    "relu": lambda x: x.relu(),
    "tanh": lambda x: x.tanh(),
    "leaky_relu": lambda x: F.leaky_relu(x, 7.0),
    "elu": F.elu,
    "gelu": F.gelu,
    "softplus": F.softplus,
    "where": lambda x: tn.where(x > 0.3, x, -0.5),
    "maximum": lambda x: x.maximum(x[:1]),
    "max": lambda x: x.max(-1),
    "norm": lambda x: x.norm(axis=1),
    "logsumexp": lambda x: x.logsumexp(0),
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(1),
    "layer_norm": lambda x: F.layer_norm(x, x.shape[-1]),
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True),
    "huber": lambda x: F.huber_loss(x, np.zeros(x.shape), "none"),
    "cumsum": lambda x: x.cumsum(1),
    "cumsum down": lambda x: x.cumsum(0),
    "mse": lambda x: F.mse_loss(x, np.ones(x.shape)),
    "silu": F.silu,
    "l1": lambda x: F.l1_loss(x, np.zeros(x.shape), reduction="sum"),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1]),
    "erf": lambda x: tn.special.erf(x),
}


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def value_and_slope(function, data, axes=None):
    x = Value(data)
    out = function(x if axes is None else x.transpose(axes))
    out.backward(normal(out.shape, seed=1))
    return out.numpy(), x.grad.numpy()


def assert_as_plain(function, data, axes=None):
    quick = value_and_slope(function, data, axes)
    with plain_forms():
        plain = value_and_slope(function, data, axes)
    for found, expected in zip(quick, plain, strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        rounding = 20 * np.finfo(found.dtype).eps * scale
        np.testing.assert_allclose(found, expected, rtol=0, atol=rounding)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_kernel_runs_and_gives_what_numpy_gives(name, kernel_results):
    for shape in [(97, 101), (3001, 3), (2, 4099), (1024, 256), (613, 411)]:
        assert_as_plain(FUNCTIONS[name], normal(shape))
    assert kernel_results and all(kernel_results)


@pytest.mark.parametrize("name", ["relu", "softmax", "batch_norm", "maximum"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_in_any_layout_and_in_float64(name, axes):
    assert_as_plain(FUNCTIONS[name], normal((21, 21, 23), float), axes)
    assert_as_plain(lambda x: FUNCTIONS[name](x[::-1, ::2]), normal((21, 42, 23), float), axes)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_at_the_extremes(name):
    data = normal((101, 97))
    data[:5, :5] = np.diag([np.inf, -np.inf, np.nan, 1e30, -1e30])
    data[7] = 2021.3
    with np.errstate(all="ignore"):
        assert_as_plain(FUNCTIONS[name], data)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record.name)
def test_every_op_gives_the_same_if_all_arrays_count_as_large(record, monkeypatch):
    inputs = record.draw("float64")
    if not tools.float_positions(inputs):
        return
    cost = tools.scalar(record.function)
    expected = [record.function(*tools.leaves(inputs)).numpy(), *tools.by_backward(cost, inputs)]
    monkeypatch.setattr(large, "LARGE", 2)
    found = [record.function(*tools.leaves(inputs)).numpy(), *tools.by_backward(cost, inputs)]
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-12, atol=1e-13)


OPTIMIZERS = [
    ("SGD", {"momentum": 0.9, "dampening": 0.1}), ("RMSprop", {"centered": True}),
    ("Adam", {"amsgrad": True}), ("AdamW", {}), ("Adagrad", {"lr_decay": 0.1}), ("Adadelta", {}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_an_optimizer_s_update_is_one_kernel(name, options, kernel_results):
    def train():
        p = Value(normal((90, 101)))
        opt = getattr(tn.optim, name)([p], 0.1, **options)
        cycle = tn.optim.OneCycleLR(opt, 0.1, 9) if name == "AdamW" else None
        for seed in range(4):
            p.grad = normal((101, 90), seed=seed).T
            opt.step()
            cycle and cycle.step()
        return [p.numpy(), *(tensor.numpy() for tensor in opt.buffers())]

    found = train()
    assert kernel_results == [True] * 4
    with plain_forms():
        expected = train()
    assert len(kernel_results) == 4
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=2e-6, atol=1e-7)


def test_new_shapes_and_numbers_need_no_new_code(monkeypatch):
    def step(rows, columns):
        x = Value(normal((rows, columns)))
        y = tn.where(x > 0, F.gelu(F.layer_norm(x, columns)), rows / 100)
        y.softmax(1).sum().backward()

    step(120, 130)
    traced = patterns.pattern_for.cache_info().misses
    monkeypatch.setattr(codegen, "Library", None)
    for rows in range(100, 140):
        step(rows, 2 * rows + 1)
    assert patterns.pattern_for.cache_info().misses == traced


def test_a_formula_that_uses_a_length_in_another_way_is_left_to_numpy():
    x = normal((100, 120))
    assert large.in_one_pass(lambda x: x * len(x) ** 0.5, [x]) is None
    assert large.in_one_pass(lambda x: x + np.arange(x.shape[1]), [x]) is None
    assert large.in_one_pass(lambda x: x[1:], [x]) is None
    found = large.in_one_pass(lambda x: x * 35 + x.size, [x])  # the stand-in has 35 elements
    np.testing.assert_array_equal(found, x * 35 + 12000)


def test_forward_mode_and_the_masked_pass_with_an_input_that_is_broadcast():
    x, w = normal((100, 90), float), normal(90, float)

    def rows(w):
        return F.layer_norm(x, 90, w, w).maximum(w)

    def derivatives():
        with np.errstate(invalid="ignore"):
            masked = tn.grad(lambda w: tn.where(rows(w) > 0, rows(w).sqrt(), 0).sum())(w)
        return masked.numpy(), tn.jvp(rows, (w,), (w[::-1],))[1].numpy()

    found = derivatives()
    with plain_forms():
        expected = derivatives()
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, equal_nan=False)


FUSED = {
    "gelu": lambda x, w: F.gelu(x, "tanh"),
    "layer_norm": lambda x, w: F.layer_norm(x, 30, w, w),
    "group_norm": lambda x, w: F.group_norm(x, 5, w, -w),
    "batch_norm": lambda x, w: F.batch_norm(x, None, None, w, -w, training=True),
    "attention": lambda x, w: F.scaled_dot_product_attention(x, x, x * w, is_causal=True),
    "density": lambda x, w: tn.stats.gamma.logpdf(x * x, 2.5, 0, tn.exp(w[0])),
    "counts": lambda x, w: tn.stats.poisson.pmf(np.arange(30) % 4, (x * w).exp()),
}


@pytest.mark.parametrize("name", FUSED)
def test_a_formula_that_runs_as_one_has_every_derivative(name):
    f, x, w = FUSED[name], normal((10, 30, 30), float), normal(30, float, 1)

    def derivatives():
        leaves = Value(x), Value(w)
        out = f(*leaves)
        out.backward(x)
        with np.errstate(invalid="ignore"):
            unselected = tn.grad(lambda x: tn.where(x > 0, f(x, w).sqrt(), 0)[0, 0].sum())(x)
        slope = tn.grad(lambda x: (f(x, w) ** 2).sum())
        second = tn.grad(lambda x: slope(x).sin().sum())(x)
        found = [out, *(p.grad for p in leaves), second, tn.jvp(f, (x, w), (x, w))[1], unselected]
        return [each.numpy() for each in found if each is not None]

    found = derivatives()
    assert any(node.parents and node.op.name == "fused" for node in history([f(Value(x), w)._node]))
    with plain_forms():
        expected = derivatives()
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("shape", [(700, 301), (90, 5, 21, 21)])
def test_batch_norm_s_statistics_come_from_its_one_kernel(shape, kernel_results):
    layer = (tn.nn.BatchNorm1d if len(shape) == 2 else tn.nn.BatchNorm2d)(shape[1], dtype="f")
    x, axes = normal(shape) * 3 + 100, (0, *range(2, len(shape)))
    layer(x)
    assert kernel_results == [True]
    np.testing.assert_allclose(layer.running_mean.data, x.mean(axes, float) / 10, rtol=1e-6)
    expected = 0.9 + x.var(axes, float, ddof=1) / 10
    np.testing.assert_allclose(layer.running_var.data, expected, rtol=2e-6)


def test_long_sums_down_the_rows_and_over_everything_are_accurate():
    x, bias = Tensor(np.full((10**6, 2), 0.7, np.float32)), Value(np.zeros(2, np.float32))
    F.layer_norm(x, 2, None, bias).backward(x)
    np.testing.assert_allclose(bias.grad.data, 7e5, rtol=3e-7)
    np.testing.assert_allclose(F.l1_loss(x, x * 0).item(), 0.7, rtol=3e-7)


def test_a_nan_in_a_sample_that_is_not_used_stays_out_of_the_weight_s_gradient():
    x, w = normal((100, 90)), Value(normal(90))
    x[7, 3] = np.nan
    F.layer_norm(x, 90, w, w)[10:].sum().backward()
    expected = tn.grad(lambda w: F.layer_norm(x[10:], 90, w, w).sum())(w.detach())
    np.testing.assert_allclose(w.grad.data, expected.data, rtol=1e-5)


def test_a_formula_that_runs_as_one_keeps_the_values_that_it_saw():
    x, w = Value(normal((100, 90))), Value(normal(90))
    h = x * 1
    total = F.layer_norm(h, 90, w).sum()
    expected = tn.grad(lambda x: F.layer_norm(x, 90, w).sum())(x).numpy()
    h[:] = 0
    w.data = np.zeros(90)
    total.backward()
    np.testing.assert_allclose(x.grad.data, expected, atol=1e-6)


def test_a_formula_that_runs_as_one_is_drawn_as_its_ops():
    layer, x = tn.nn.LayerNorm(90), Value(normal((100, 90), float))
    found = tn.draw(layer(x).sum()).dot.source
    assert "standardize" in found and "fused" not in found


def test_pooling_gives_the_gradient_to_the_first_of_equal_pixels(kernel_results):
    images = normal((3, 6, 12, 47)).round()  # as a convolution stores them
    images[0, 0, 0, :2] = np.nan, np.inf
    for size in (2, (3, 2)):
        assert_as_plain(lambda x, size=size: F.max_pool2d(x, size), images, (3, 0, 1, 2))
    assert kernel_results == [True] * 4


def test_a_gradient_that_repeats_one_number():
    x = Value(normal((200, 50)))
    x.sigmoid().sum().backward()
    s = 1 / (1 + np.exp(-x.data.astype(float)))
    np.testing.assert_allclose(x.grad.data, s * (1 - s), atol=2e-7)


def test_a_long_row_is_added_up_accurately():
    x = Tensor(np.full((2, 10**6), 0.7, np.float32))
    np.testing.assert_allclose(x.softmax(1).data, 1e-6, rtol=3e-7)


def test_shapes_that_do_not_fit_are_named_as_they_are():
    with pytest.raises(ValueError, match=r"9000.*9001"):
        tn.logaddexp(Tensor(normal(9000)), Tensor(normal(9001)))


def test_the_threads_change_no_bit(monkeypatch):
    x, found = normal((700, 701)), []
    for threads in (1, 3):
        calls._call_for.cache_clear()
        monkeypatch.setattr(calls, "threads", lambda threads=threads: threads)
        found.append([value_and_slope(FUNCTIONS[k], x) for k in ("batch_norm", "softmax", "gelu")])
    calls._call_for.cache_clear()
    np.testing.assert_array_equal(*found)


def test_python_threads_may_share_a_kernel():
    inputs = [normal((300, 301 + k % 2), seed=k) for k in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: F.elu(x, 0.3).softmax(0).numpy(), inputs))
    for x, out in zip(inputs, found, strict=True):
        np.testing.assert_array_equal(out, F.elu(x, 0.3).softmax(0).numpy())


@pytest.mark.skipif(not machine.host().has("avx512bw"), reason="the other tests ran without masks")
def test_without_free_masks(monkeypatch):
    older = machine.host()._replace(cpu="haswell", features="+avx2,+fma")
    monkeypatch.setattr(patterns, "host", lambda: older)
    monkeypatch.setattr(calls, "host", lambda: older)
    monkeypatch.setattr(calls, "pattern_for", patterns.pattern_for.__wrapped__)
    for shape in [(2741, 3), (513, 16), (211, 43)]:
        assert_as_plain(FUNCTIONS["layer_norm"], normal(shape))


def test_without_llvmlite_numpy_does_it_all():
    code = """
import sys; sys.modules["llvmlite"] = None
import tinygrad_nn as tn
assert abs(tn.zeros(100_000).softmax(0).sum().item() - 1) < 1e-9
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (1, 2)])
@pytest.mark.parametrize("shape", [(67, 67, 67), (50_001, 2, 3), (1, 3, 100_003)])
def test_a_vast_float32_sum_is_as_accurate_as_by_pairs(shape, axis, keepdims, kernel_results):
    data = normal(shape) + 1000
    found = Tensor(data).sum(axis, keepdims=keepdims)
    expected = data.sum(axis, np.float64, keepdims=keepdims)
    assert (found.shape, found.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(found.numpy(), expected, rtol=5e-7)
    assert kernel_results == [True]


def test_a_vast_sum_keeps_each_rows_infinity_or_nan():
    data = np.ones((4, 100_000), np.float32)
    data[0, -1], data[1, :2], data[2, 77] = np.inf, (np.inf, -np.inf), np.nan
    np.testing.assert_array_equal(Tensor(data).sum(1).numpy(), [np.inf, np.nan, np.nan, 1e5])


def test_a_vast_float64_sum_is_numpys():
    data = np.full(1_000_003, 0.1)
    assert Tensor(data).sum().item() == data.sum()
