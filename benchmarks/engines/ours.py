"""tinygrad_nn, through its public names and with every default check on."""

import functools

import tinygrad_nn as tn
from benchmarks.engines import FIT_BATCHES, repeated, scalars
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


def step_function(work):
    model, opt = _trainer(work)
    net, loss_of = model, LOSSES[work.loss]
    if work.kind == "pinn":
        slope = tn.grad(lambda x: model(x).sum())
        net = tn.grad(lambda x: slope(x).sum())

    def step(x, y):
        opt.zero_grad()
        loss = loss_of(net(x), y)
        loss.backward()
        opt.step()
        return loss

    return step


def eager(work, wrap=lambda step: step):
    step = functools.partial(wrap(step_function(work)), *map(tn.Tensor, work.data()))
    return repeated(step, tn.Tensor.item)


def jit(work):
    return eager(work, tn.jit)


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
