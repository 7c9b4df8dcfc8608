"""Random programs of many ops, with shared subexpressions, broadcasts and views.

    @given(programs())
    def test(program):
        cost = program.function(*map(Tensor, program.draw("float32")))

Every step is smooth and keeps its values moderate, so that finite differences can judge it.
`programs(kinks=True)` adds relu, max, where and the like.
"""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import tinygrad_nn as tn
from tests.autograd.references import NUMPY

# A step is an expression in the namespace `m` and earlier values, so a failure prints as code.
_UNARY = [
    "m.tanh({0})", "m.sin({0})", "m.cos({0})", "m.sigmoid({0})", "m.arctan({0})", "-{0}",
    "m.exp(m.sin({0}))", "m.log(1 + {0} * {0})", "m.sqrt(2 + m.cos({0}))", "m.tanh({0}) ** 3",
    "0.5 * {0} - 1", "1 / (1 + {0} ** 2)", "m.softplus(m.sin({0}))", "m.arcsinh({0})",
]  # fmt: skip
_BINARY = [
    "{0} + {1}", "{0} - {1}", "{0} * m.tanh({1})", "m.sin({0} * {1})", "{0} / (2 + m.sin({1}))",
    "m.logaddexp({0}, {1})", "(2 + m.cos({0})) ** m.sin({1})",
]  # fmt: skip
_KINKED = [
    "m.relu({0} - 0.1)", "m.abs({0} + 0.3)", "m.maximum({0}, 0.7 * {1} + 0.2)",
    "m.where({0} > 0.3, {0}, {1})", "m.clip({0}, -0.6, 0.7)", "m.leaky_relu({0} + 0.2)",
]  # fmt: skip
_LARGEST = 400  # elements in a value


@dataclass(frozen=True)
class Program:
    """Inputs v0, v1, ... of the given shapes. Each step defines the next name."""

    shapes: tuple[tuple[int, ...], ...]
    steps: tuple[str, ...]
    seed: int

    def draw(self, dtype=np.float64, seed=0):
        """An array for each input."""
        rng = np.random.default_rng([self.seed, seed])
        return [np.asarray(rng.uniform(-1.5, 1.5, shape), dtype) for shape in self.shapes]

    def values(self, m, *inputs):
        """The inputs and the result of every step, computed with the namespace `m`."""
        values = list(inputs)
        for step in self.steps:
            values.append(_evaluate(step, m, values))
        return values

    def call(self, m, *inputs):
        """A scalar that depends on every value."""
        return sum(m.mean(m.sin(v + k)) for k, v in enumerate(self.values(m, *inputs)))

    def function(self, *tensors):
        return self.call(tn, *tensors)

    def expected(self, *arrays):
        return self.call(NUMPY, *arrays)


def _written(x, index, values):
    out = x.copy()
    out[index] = values
    return out


def _evaluate(step, m, values):
    names = {f"v{k}": value for k, value in enumerate(values)}
    return eval(step, {"m": m, "written": _written, "s_": np.s_, **names})


def _index(draw, shape):
    parts = []
    for length in shape:
        start = draw(st.integers(0, length - 1))
        choices = [":", f"{start}:", f":{start + 1}", "::2", "::-1", str(start - length)]
        parts.append(draw(st.sampled_from(choices)))
    return ", ".join(parts)


def _along_axes(draw, shape, kinks):
    """Steps for a value that has axes."""
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    axes = tuple(draw(st.sets(st.integers(0, len(shape) - 1), min_size=1)))
    over = f"axis={axes}, keepdims={draw(st.booleans())}"
    picks = draw(st.lists(st.integers(0, shape[axis] - 1), min_size=1, max_size=4))
    index = _index(draw, shape)
    size = math.prod(shape)
    rows = draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0]))
    steps = [
        f"{{0}}[{index}]",
        f"{{0}}[None, {index}]",
        f"m.transpose({{0}}, {tuple(draw(st.permutations(range(len(shape)))))})",
        f"{{0}}.reshape({rows}, -1)",
        f"m.take({{0}}, {picks}, {axis})",
        f"m.tanh(m.sum({{0}}, {over}))",
        f"m.mean({{0}}, {over})",
        f"m.var(m.sin({{0}}), {over})",
        f"m.prod(m.cos({{0}}), {over})",
        f"m.logsumexp(m.sin({{0}}), {over})",
        f"m.softmax(2 * m.sin({{0}}), {axis})",
        f"m.log_softmax(m.sin({{0}}), {axis})",
        f"m.sin(m.cumsum({{0}}, {axis}))",
        f"m.roll({{0}}, 1, {axis})",
        f"m.concatenate([{{0}}, m.cos({{0}})], {axis})",
        f"written({{0}}, s_[{index}], m.mean({{1}}))",
    ]
    return [*steps, f"m.max({{0}}, {over})", f"m.min({{0}}, {over})"] if kinks else steps


def _step(draw, values, kinks):
    """A step that is valid for these values, and its result."""
    while True:
        first = len(values) - 1 - draw(st.integers(0, len(values) - 1))  # recent ones are simplest
        shape = values[first].shape
        kinds = [
            _UNARY,
            _BINARY,
            ["m.broadcast_to({0}, (2, *{0}.shape))", "m.stack([{0}, {0}], -1)"],
        ]
        if kinks:
            kinds.append(_KINKED)
        if shape:
            kinds += 3 * [_along_axes(draw, shape, kinks)]
            kinds.append(["m.tanh({0} @ {1})", "m.tanh({0} @ m.swapaxes({1}, -1, 0))"])
        template = draw(st.sampled_from(draw(st.sampled_from(kinds))))
        fitting = []
        for second in range(len(values)) if "{1}" in template else [first]:
            step = template.format(f"v{first}", f"v{second}")
            try:
                result = _evaluate(step, NUMPY, values)
            except ValueError:  # the shapes do not fit
                continue
            if result.size <= _LARGEST and result.ndim <= 4:
                fitting.append((step, result))
        if fitting:
            return fitting[draw(st.integers(0, len(fitting) - 1))]


@st.composite
def programs(draw, max_steps=12, kinks=False, lengths=(2, 3, 4, 5, 9, 17)):
    """A strategy for `Program`. Its inputs share two lengths, so that many pairs fit together."""
    pool = [draw(st.sampled_from(lengths)), draw(st.sampled_from(lengths[:3])), 1]
    shape = st.lists(st.sampled_from(pool), max_size=3).filter(lambda s: math.prod(s) <= 100)
    shapes = [(pool[0], pool[1]), *map(tuple, draw(st.lists(shape, min_size=1, max_size=2)))]
    values, steps = [np.zeros(shape) for shape in shapes], []
    for _ in range(draw(st.integers(4, max_steps))):
        step, result = _step(draw, values, kinks)
        steps.append(step)
        values.append(result)
    return Program(tuple(shapes), tuple(steps), draw(st.integers(0, 2**16)))
