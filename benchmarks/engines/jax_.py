"""JAX, with the whole step under jax.jit, donated buffers, and data already on the device."""

import jax
import jax.numpy as jnp
import optax

from benchmarks.engines import FIT_BATCHES, Library
from benchmarks.programs import Program

jax.config.update("jax_enable_x64", True)  # arrays keep the dtype that they are given

LOSSES = {
    "quadratic": lambda a, y: ((a - y) ** 2).sum() / (2 * len(y)),
    "mse": lambda a, y: ((a - y) ** 2).mean(),
    "cross_entropy": lambda a, y: optax.softmax_cross_entropy_with_integer_labels(a, y).mean(),
}


def _layer_norm(x, weight, bias):
    return jax.nn.standardize(x, epsilon=1e-5) * weight + bias


def _attention(queries, keys, values):
    scores = queries @ keys.mT * queries.shape[-1] ** -0.5
    return (
        jax.nn.softmax(jnp.where(jnp.tri(scores.shape[-1], dtype=bool), scores, -jnp.inf)) @ values
    )


LIBRARY = Library(
    jnp, scan=jax.lax.scan, vmap=jax.vmap, grad=jax.grad, sigmoid=jax.nn.sigmoid,
    linear=lambda x, weight, bias: x @ weight.T + bias, layer_norm=_layer_norm,
    gelu=lambda x: jax.nn.gelu(x, approximate=False), attention=_attention,
    cross_entropy=LOSSES["cross_entropy"],
)  # fmt: skip


def _cost(params, work, *data):
    if isinstance(work, Program):
        return work.cost(LIBRARY, params, *data)
    return LOSSES[work.loss](_net(work, params, data[0]), data[1])


def _net(work, params, x):
    layers = list(zip(params[::2], params[1::2], strict=False))
    convolutions = len(work.channels[1:])

    def dense(x):
        for weight, bias in layers[convolutions:-1]:
            x = getattr(jax.nn, work.activation)(x @ weight.T + bias)
        x = x @ layers[-1][0].T + layers[-1][1]
        return getattr(jax.nn, work.output)(x) if work.output else x

    if work.kind == "pinn":
        slope = jax.grad(lambda x: dense(x).sum())
        return jax.grad(lambda x: slope(x).sum())(x)
    if work.kind == "rnn":
        (w_in, bias), (w_out, bias_out) = layers
        start = jnp.zeros((work.batch, work.widths[1]), work.dtype)
        h, _ = jax.lax.scan(
            lambda h, x: (jnp.tanh(x @ w_in.T + bias + h @ params[-1].T), None), start, x
        )
        return h @ w_out.T + bias_out
    for weight, bias in layers[:convolutions]:
        x = jax.nn.relu(jax.lax.conv(x, weight, (1, 1), "VALID") + bias[:, None, None])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return dense(x.reshape(len(x), -1))


def _trainer(work):
    rule = getattr(optax, work.optimizer.lower())(work.lr)
    params = jax.device_put(work.weights())

    def step(state, batch):
        params, memory = state
        loss, grads = jax.value_and_grad(_cost)(params, work, *batch)
        updates, memory = rule.update(grads, memory)
        return (optax.apply_updates(params, updates), memory), loss

    return step, jax.block_until_ready((params, rule.init(params)))


def jit(work):
    step, state = _trainer(work)
    step, batch = jax.jit(step, donate_argnums=0), jax.device_put(work.data())

    def run(count):
        nonlocal state
        for _ in range(count):
            state, loss = step(state, batch)
        return float(loss)

    return run


def scan(work):
    """An epoch in one call, over batches that are already cut. It does not shuffle."""
    step, state = _trainer(work)
    batches = jax.device_put(
        [a.reshape(FIT_BATCHES, work.batch, -1) for a in work.data(FIT_BATCHES)]
    )
    epoch = jax.jit(lambda state, batches: jax.lax.scan(step, state, batches), donate_argnums=0)

    def run(count):
        nonlocal state
        used = batches if count >= FIT_BATCHES else [array[:count] for array in batches]
        for _ in range(max(count // FIT_BATCHES, 1)):
            state, losses = epoch(state, used)
        return float(losses.mean())

    return run
