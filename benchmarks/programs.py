"""Whole programs, each written once for every engine, and trained with Adam.

`m` holds an engine's NumPy-like functions, its `scan`, `vmap` and `grad`, and a few layers.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


def _layers(rng, widths, *copies):
    shapes = [shape for nin, nout in pairwise(widths) for shape in ((nout, nin), (nout,))]
    scales = [nin**-0.5 for nin in widths[:-1] for _ in range(2)]
    return [rng.normal(0, s, (*copies, *shape)) for s, shape in zip(scales, shapes, strict=True)]


def _net(m, params, x):
    for weight, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
        x = m.tanh(m.linear(x, weight, bias))
    return m.linear(x, *params[-2:])


def _mean_square(a, b):
    return ((a - b) ** 2).mean()


@dataclass(frozen=True)
class Program:
    name: str
    steps: int  # of its loop; or nets, tasks or tokens
    width: int
    batch: int
    dtype: str = "float32"
    lr = 1e-3
    optimizer = "Adam"
    is_small = True

    def _typed(self, arrays):
        return [a.astype(self.dtype) if a.dtype.kind == "f" else a for a in map(np.asarray, arrays)]

    def weights(self):
        return self._typed(self.draw_weights(np.random.default_rng(0)))

    def data(self):
        return self._typed(self.draw_data(np.random.default_rng(1)))


class Lstm(Program):
    @property
    def description(self):
        return f"8 inputs, {self.width} units, {self.steps} steps, batch {self.batch}"

    def draw_weights(self, rng):
        gates = _layers(rng, (8, 4 * self.width))
        return [
            *gates,
            _layers(rng, (self.width, 4 * self.width))[0],
            *_layers(rng, (self.width, 1)),
        ]

    def draw_data(self, rng):
        return rng.random((self.steps, self.batch, 8)), rng.random((self.batch, 1))

    def cost(self, m, params, xs, y):
        w_in, bias, w_hidden, *head = params

        def step(state, from_input):
            h, c = state
            write, forget, new, read = m.split(from_input + h @ w_hidden.T, 4, -1)
            c = m.sigmoid(forget) * c + m.sigmoid(write) * m.tanh(new)
            return (m.sigmoid(read) * m.tanh(c), c), None

        zeros = m.zeros((self.batch, self.width), self.dtype)
        (h, _), _ = m.scan(step, (zeros, zeros), m.linear(xs, w_in, bias))
        return _mean_square(m.linear(h, *head), y)


class Ode(Program):
    @property
    def description(self):
        return f"2-{self.width}-2 tanh, {self.steps} Runge-Kutta steps, batch {self.batch}"

    def draw_weights(self, rng):
        return _layers(rng, (2, self.width, 2))

    def draw_data(self, rng):
        return rng.normal(size=(self.batch, 2)), rng.normal(size=(self.steps, self.batch, 2))

    def cost(self, m, params, start, track):
        dt = 2 / self.steps

        def step(y, _):
            k1 = _net(m, params, y)
            k2 = _net(m, params, y + dt / 2 * k1)
            k3 = _net(m, params, y + dt / 2 * k2)
            k4 = _net(m, params, y + dt * k3)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
            return y, y

        return _mean_square(m.scan(step, start, None, self.steps)[1], track)


class Kalman(Program):
    @property
    def description(self):
        return f"{self.width} states, {self.batch} observed, {self.steps:,} steps"

    def draw_weights(self, rng):
        states, seen = self.width, self.batch
        move = 0.8 * np.eye(states) + rng.normal(0, 0.05, (states, states))
        return move, rng.normal(size=(seen, states)), np.full(states, -1.0), np.full(seen, -1.0)

    def draw_data(self, rng):
        return [rng.normal(size=(self.steps, self.batch))]

    def cost(self, m, params, observations):
        move, look, log_drift, log_noise = params
        drift, noise = m.diag(m.exp(log_drift)), m.diag(m.exp(log_noise))

        def step(state, y):
            mean, cov = move @ state[0], move @ state[1] @ move.T + drift
            error, spread = y - look @ mean, look @ cov @ look.T + noise
            gain = m.linalg.solve(spread, look @ cov).T
            surprise = error @ m.linalg.solve(spread, error) + m.linalg.slogdet(spread)[1]
            return (mean + gain @ error, cov - gain @ spread @ gain.T), surprise / 2

        start = m.zeros(self.width, self.dtype), m.eye(self.width)
        return m.scan(step, start, observations)[1].mean()


class Pendulum(Program):
    @property
    def description(self):
        return f"3 parameters, {self.steps:,} steps"

    def draw_weights(self, rng):
        return [np.array([9.0, 0.3, 1.2])]

    def draw_data(self, rng):
        times = np.arange(self.steps) * 0.01
        return times, np.cos(3 * times) * np.exp(-times / 5)

    def cost(self, m, params, times, track):
        gravity, damping, drive = params[0]

        def step(state, t):
            angle, speed = state
            speed = speed + 0.01 * (drive * m.sin(2 * t) - gravity * m.sin(angle) - damping * speed)
            return (angle + 0.01 * speed, speed), angle

        return _mean_square(m.scan(step, (1.0, 0.0), times)[1], track)


class Ensemble(Program):
    @property
    def description(self):
        return f"{self.steps} nets of 8-{self.width}-{self.width}-1 tanh, batch {self.batch}"

    def draw_weights(self, rng):
        return _layers(rng, (8, self.width, self.width, 1), self.steps)

    def draw_data(self, rng):
        return rng.random((self.batch, 8)), rng.random((self.batch, 1))

    def cost(self, m, params, x, y):
        return m.vmap(lambda own: _mean_square(_net(m, own, x), y))(params).mean()


class Maml(Program):
    @property
    def description(self):
        net = f"1-{self.width}-{self.width}-1 tanh"
        return f"{net}, {self.steps} tasks of {self.batch} points, 3 inner steps"

    def draw_weights(self, rng):
        return _layers(rng, (1, self.width, self.width, 1))

    def draw_data(self, rng):
        x = rng.uniform(-3, 3, (self.steps, self.batch, 1))
        return x, np.sin(x + rng.random((self.steps, 1, 1)))

    def cost(self, m, params, xs, ys):
        def after_adapting(x, y):
            own, loss = params, lambda own: _mean_square(_net(m, own, x), y)
            for _ in range(3):
                own = [p - 0.01 * g for p, g in zip(own, m.grad(loss)(own), strict=True)]
            return loss(own)

        return m.vmap(after_adapting)(xs, ys).mean()


class Gpt(Program):
    is_small = False

    @property
    def description(self):
        return f"2 blocks of width {self.width}, 4 heads, context {self.steps}, batch {self.batch}"

    def draw_weights(self, rng):
        n, norm = self.width, [np.ones(self.width), np.zeros(self.width)]
        weights = [rng.normal(0, 0.3, (65, n)), rng.normal(0, 0.3, (self.steps, n))]
        for _ in range(2):
            weights += [*norm, *_layers(rng, (n, 3 * n)), *_layers(rng, (n, n))]
            weights += [*norm, *_layers(rng, (n, 4 * n, n))]
        return [*weights, *norm, *_layers(rng, (n, 65))]

    def draw_data(self, rng):
        return rng.integers(0, 65, (2, self.batch, self.steps))

    def cost(self, m, params, tokens, following):
        x = params[0][tokens] + params[1]
        pairs = zip(params[2::2], params[3::2], strict=True)
        for _ in range(2):
            mixed = m.linear(m.layer_norm(x, *next(pairs)), *next(pairs))
            heads = (h.reshape(*x.shape[:2], 4, -1).swapaxes(1, 2) for h in m.split(mixed, 3, -1))
            x = x + m.linear(m.attention(*heads).swapaxes(1, 2).reshape(x.shape), *next(pairs))
            hidden = m.gelu(m.linear(m.layer_norm(x, *next(pairs)), *next(pairs)))
            x = x + m.linear(hidden, *next(pairs))
        logits = m.linear(m.layer_norm(x, *next(pairs)), *next(pairs))
        return m.cross_entropy(logits.reshape(-1, 65), following.reshape(-1))


LISTED = [
    Lstm("lstm", 100, 64, 16),
    Ode("ode", 200, 32, 8),
    Kalman("kalman", 1000, 4, 2, "float64"),
    Pendulum("pendulum", 2000, 0, 0, "float64"),
    Ensemble("ensemble", 32, 16, 32),
    Maml("maml", 8, 40, 10),
    Gpt("gpt", 32, 64, 8),
]


def drawn(seed):
    """The same programs at odd sizes, from half as large to half as large again."""
    rng = np.random.default_rng([seed, 2])

    def odd(size):
        return int(size * rng.uniform(0.5, 1.5)) | 1

    def resized(work):
        width = 4 * odd(work.width / 4) if isinstance(work, Gpt) else odd(work.width)
        sizes = {"steps": odd(work.steps), "width": width, "batch": odd(work.batch)}
        return replace(work, name=f"drawn {work.name}", **sizes)

    return list(map(resized, LISTED))
