"""PyTorch, with F.linear and fused Adam."""

import torch
from torch.nn import functional as F

from benchmarks.engines import Library, repeated
from benchmarks.programs import Program

LOSSES = {
    "quadratic": lambda a, y: F.mse_loss(a, y, reduction="sum") / (2 * len(y)),
    "mse": F.mse_loss,
    "cross_entropy": F.cross_entropy,
}


LIBRARY = Library(
    torch, vmap=torch.vmap, grad=torch.func.grad, linear=F.linear, gelu=F.gelu, split=torch.chunk,
    layer_norm=lambda x, weight, bias: F.layer_norm(x, x.shape[-1:], weight, bias),
    attention=lambda *heads: F.scaled_dot_product_attention(*heads, is_causal=True),
    cross_entropy=F.cross_entropy,
)  # fmt: skip


def _cost(work, params):
    if isinstance(work, Program):
        return lambda x, y: work.cost(LIBRARY, params, x, y)
    net, loss_of = _net(work, params), LOSSES[work.loss]
    return lambda x, y: loss_of(net(x), y)


def _net(work, params):
    layers = list(zip(params[::2], params[1::2], strict=False))
    convolutions, activation = len(work.channels[1:]), getattr(torch, work.activation)

    def dense(x):
        for weight, bias in layers[convolutions:-1]:
            x = activation(F.linear(x, weight, bias))
        x = F.linear(x, *layers[-1])
        return getattr(torch, work.output)(x) if work.output else x

    def conv(x):
        for weight, bias in layers[:convolutions]:
            x = F.max_pool2d(F.conv2d(x, weight, bias).relu(), 2)
        return dense(x.flatten(1))

    def pinn(x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(dense(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x, create_graph=True)[0]

    def rnn(inputs):
        h = inputs.new_zeros(work.batch, work.widths[1])
        for x in inputs:
            h = torch.tanh(F.linear(x, *layers[0]) + F.linear(h, params[-1]))
        return F.linear(h, *layers[1])

    return {"dense": dense, "conv": conv, "pinn": pinn, "rnn": rnn}[work.kind]


def eager(work, wrap=lambda cost: cost):
    params = [torch.tensor(array, requires_grad=True) for array in work.weights()]
    options = {"fused": True} if work.optimizer == "Adam" else {}
    opt = getattr(torch.optim, work.optimizer)(params, lr=work.lr, **options)
    cost, (x, y) = wrap(_cost(work, params)), map(torch.tensor, work.data())

    def step():
        opt.zero_grad()
        loss = cost(x, y)
        loss.backward()
        opt.step()
        return loss

    return repeated(step, torch.Tensor.item)


def compiled(work):
    return eager(work, lambda cost: torch.compile(cost, dynamic=False))
