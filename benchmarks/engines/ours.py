"""tinygrad_nn, through its public names and with every default check on."""

import functools

import tinygrad_nn as tn
from benchmarks.engines import FIT_BATCHES, Library, repeated, scalars
from benchmarks.programs import Program
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

LOSSES = {"quadratic": F.quadratic_cost, "mse": F.mse_loss, "cross_entropy": F.cross_entropy}


class Recurrent(nn.Module):
    def __init__(self, weights):
        self.weights = [nn.Parameter(array) for array in weights]

    def forward(self, inputs):
        w_in, bias, w_out, bias_out, w_hidden = self.weights
        h = tn.zeros((inputs.shape[1], len(bias)), bias.dtype)
        for x in inputs:
            h = (F.linear(x, w_in, bias) + F.linear(h, w_hidden)).tanh()
        return F.linear(h, w_out, bias_out)


def _model(work):
    if work.kind == "rnn":
        return Recurrent(work.weights())
    nin, *nouts = work.widths
    model = nn.MLP(nin, nouts, work.activation, work.output, dtype=work.dtype)
    if work.kind == "conv":
        layers = []
        for channels in zip(work.channels, work.channels[1:], strict=False):
            layers += [nn.Conv2d(*channels, 5, dtype=work.dtype), nn.ReLU(), nn.MaxPool2d(2)]
        model = nn.Sequential(*layers, nn.Flatten(), model)
    for parameter, array in zip(model.parameters(), work.weights(), strict=True):
        parameter.data = array
    return model


def _trainer(work):
    model = _model(work)
    return model, getattr(optim, work.optimizer)(model.parameters(), lr=work.lr)


def _python_loop(f, carry, xs, length=None):
    ys = []
    for x in [None] * length if xs is None else xs:
        carry, y = f(carry, x)
        ys.append(y)
    return carry, None if ys[0] is None else tn.stack(ys)


def _program_step(work, scan):
    m = Library(
        tn, scan=scan, vmap=tn.vmap, grad=tn.grad, sigmoid=tn.sigmoid, linear=F.linear, gelu=F.gelu,
        layer_norm=lambda x, weight, bias: F.layer_norm(x, x.shape[-1], weight, bias),
        attention=functools.partial(F.scaled_dot_product_attention, is_causal=True),
        cross_entropy=F.cross_entropy,
    )  # fmt: skip
    params = list(map(nn.Parameter, work.weights()))
    return _step(optim.Adam(params, work.lr), functools.partial(work.cost, m, params))


def _step(opt, cost):
    def step(*data):
        opt.zero_grad()
        loss = cost(*data)
        loss.backward()
        opt.step()
        return loss

    return step


def step_function(work, scan=tn.scan):
    if isinstance(work, Program):
        return _program_step(work, scan)
    model, opt = _trainer(work)
    net, loss_of = model, LOSSES[work.loss]
    if work.kind == "pinn":
        slope = tn.grad(lambda x: model(x).sum())
        net = tn.grad(lambda x: slope(x).sum())
    return _step(opt, lambda x, y: loss_of(net(x), y))


def eager(work, wrap=lambda step: step, scan=tn.scan):
    step = functools.partial(wrap(step_function(work, scan)), *map(tn.Tensor, work.data()))
    return repeated(step, tn.Tensor.item)


def jit(work):
    return eager(work, tn.jit)


def plain_eager(work):
    """With a Python loop in place of `scan`."""
    return _scalar_training(work) if work.name == "scalar" else eager(work, scan=_python_loop)


def plain_jit(work):
    is_scalar = work.name == "scalar"
    return _scalar_training(work, tn.jit) if is_scalar else eager(work, tn.jit, _python_loop)


def fit(work):
    """Whole calls of `tn.fit`, with their set-up, tracing and shuffling."""
    (model, opt), (x, y) = _trainer(work), work.data(FIT_BATCHES)

    def run(count):
        epochs, rows = (
            (count // FIT_BATCHES, len(x)) if count >= FIT_BATCHES else (1, count * work.batch)
        )
        history = tn.fit(
            model, x[:rows], y[:rows], work.loss, opt, epochs=epochs, batch_size=work.batch,
            shuffle=count >= FIT_BATCHES, progress=False, jit=True,
        )  # fmt: skip
        return history["loss"][-1]

    return run


def scalar(work):
    return scalars.build(work, tn.Value, tn.Tensor.item)


def _scalar_training(work, wrap=lambda step: step):
    layers, data = scalars.layers_of(work, tn.Value), [array.tolist() for array in work.data()]
    params = [p for layer in layers for row, bias in layer for p in (*row, bias)]

    def step():
        for p in params:
            p.grad = None
        loss = scalars.cost(data, layers, tn.Value)
        loss.backward()
        for p in params:
            p.data -= 1e-4 * p.grad
        return loss

    return repeated(wrap(step), tn.Tensor.item)
