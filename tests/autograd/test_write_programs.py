"""Drawn programs of aliases, views and writes mean on tensors what they mean on arrays."""

import contextlib
from unittest import mock

import numpy as np
from hypothesis import note, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import tinygrad_nn as tn
from tests.autograd import tools
from tests.autograd.tools import assert_close
from tinygrad_nn.autograd.writes import drafts

START = [
    "a = x * 1",
    "b = m.zeros((5, 4))",
    "c = m.stack([x[0], w], 1)",
    "d = w.copy()",
]
VIEWS = [
    "{}", "{}.T", "{}.reshape(-1)", "{}.ravel()", "{}[..., None]", "m.flip({})", "{}.squeeze()",
    "m.swapaxes({}, 0, -1)", "{}.reshape(2, -1)", "m.split({}, [1])[1]", "list({})[-1]",
    "m.broadcast_to({}, (2, *{}.shape))", "m.diagonal({})", "m.expand_dims({}, 0)",
]  # fmt: skip
COPIES = ["{}.copy()", "{}.flatten()", "m.sin({})", "{} * w[0]", "{}[[0, -1]]", "m.tile({}, 2)"]
WRITES = [
    "for row in {}: row /= 2 + (row * row).sum()",
    "for column in {}.T: column *= w[1]",
    "for k in range(1, len({})): {}[k] += m.sin({}[k - 1])",
    "for k in range(len({})): {}[k][0] = w[2] * k",
    "centre({})",
    "{}.ravel()[::3] = w[5]",
    "{}.reshape(-1)[0] *= w[0]",
    "{}.sort()",
    "{}[{} > 0.123] = w[3]",
]


def centre(a):
    a -= a.mean()


def run(lines, m, x, w):
    """Every variable's last value."""
    names = {"m": m, "x": x, "w": w, "centre": centre, "np": np}
    exec("\n".join(lines), names)
    return [value for name, value in names.items() if name in "abcd" or name[0] == "v"]


def cost(values):
    return sum((np.sin(v) * tools.weights(v.shape)).sum() for v in values)


def source_of(index):
    return repr(index).replace("Ellipsis", "...").replace("array(", "np.array(")


class Programs(RuleBasedStateMachine):
    @initialize(is_drafted=st.booleans())
    def start(self, is_drafted):
        rng = np.random.default_rng(0)
        self.inputs = rng.uniform(-1, 1, (4, 6)), rng.uniform(0.5, 1, 6)
        self.lines, self.names, self.is_drafted = list(START), list("abcd"), is_drafted

    def pick(self, data, least=0):
        """A variable that has at least so many axes, and its value."""
        values = dict(zip(self.names, run(self.lines, np, *self.inputs), strict=True))
        name = data.draw(
            st.sampled_from([k for k, v in values.items() if v.ndim >= least and v.size])
        )
        return name, values[name]

    def add(self, line, name=None):
        """Keep a line if NumPy runs it. If NumPy refuses a write, so must tensors."""
        lines = [*self.lines, f"{name} = {line}" if name else line]
        try:
            values = run(lines, np, *self.inputs)
        except (ValueError, TypeError, IndexError) as error:
            if "read-only" in str(error):
                with np.testing.assert_raises_regex(ValueError, "read-only"):
                    run(lines, tn, *map(tn.Tensor, self.inputs))
            return
        has_no_axes = type(values[-1]) is np.ndarray and not values[-1].ndim  # a number, for us
        if not has_no_axes and all(v.size <= 200 and np.all(abs(v) < 50) for v in values):
            self.lines, self.names = lines, self.names + [name] * bool(name)

    def define(self, expression):
        self.add(expression, f"v{len(self.names)}")

    def index(self, data, shape):
        basic = arrays.basic_indices(shape, allow_newaxis=True)
        rows = st.lists(st.integers(-shape[0], shape[0] - 1), min_size=1, max_size=3)
        return data.draw(st.integers(-shape[0], shape[0] - 1) | basic | rows)

    def operand(self, data, shape):
        values = zip(self.names, run(self.lines, np, *self.inputs), strict=True)
        fitting = [
            name
            for name, v in values
            if v.ndim <= len(shape) and v.shape == shape[len(shape) - v.ndim :]
        ]
        return data.draw(st.sampled_from([*fitting, *fitting, "w[4]", "1.5"]))

    @rule(data=st.data(), how=st.sampled_from(VIEWS + COPIES))
    def derive(self, data, how):
        self.define(how.replace("{}", self.pick(data, 1)[0]))

    @rule(data=st.data())
    def take(self, data):
        name, value = self.pick(data, 1)
        self.define(f"{name}[{source_of(self.index(data, value.shape))}]")

    @rule(data=st.data(), sign=st.sampled_from(["+=", "-=", "*="]))
    def augment(self, data, sign):
        name, value = self.pick(data)
        self.add(f"{name} {sign} {self.operand(data, value.shape)}")

    @rule(data=st.data(), sign=st.sampled_from(["=", "=", "+=", "*="]))
    def assign(self, data, sign):
        name, value = self.pick(data, 1)
        index = self.index(data, value.shape)
        operand = self.operand(data, value[index].shape)
        # NumPy leaves it open what an index array writes from a view of its own target.
        operand += " * 1" * isinstance(index, list)
        self.add(f"{name}[{source_of(index)}] {sign} {operand}")

    @rule(data=st.data(), how=st.sampled_from(WRITES))
    def idiom(self, data, how):
        self.add(how.replace("{}", self.pick(data, 1)[0]))

    def teardown(self):
        if hasattr(self, "lines"):
            note("\n".join(self.lines))
            with drafts_for_small_tensors() if self.is_drafted else contextlib.nullcontext():
                self.compare()

    def compare(self):
        def on_tensors(x, w):
            return run(self.lines, tn, x, w)

        def with_gradients(x, w):
            return on_tensors(x, w), tn.grad(lambda *xs: cost(on_tensors(*xs)), (0, 1))(x, w)

        expected = run(self.lines, np, *self.inputs)
        along = tools.directions(self.inputs)
        slope = tools.difference(
            lambda *xs: cost(run(self.lines, np, *xs)), self.inputs, along, 1e-7
        )
        tensors = list(map(tn.Tensor, self.inputs))
        with tn.no_grad():
            unrecorded = on_tensors(*tools.leaves(self.inputs))
        by_backward = tools.by_backward(lambda *xs: cost(on_tensors(*xs)), self.inputs)
        # The batch lies innermost in memory, so no element is laid out as it would be alone.
        batches = [np.stack([-x, x], -1) for x in self.inputs]
        batched = [value[1] for value in tn.vmap(on_tensors, -1)(*batches)]
        results = [
            (batched, by_backward),
            (unrecorded, by_backward),
            with_gradients(*tensors),
            compiled(self.lines, self.names)(*tensors),
        ]
        for values, grads in results:
            for found, wanted in zip(values, expected, strict=True):
                assert_close(found, wanted, 1e-11)
            assert_close(tools.flat(list(map(np.asarray, grads))) @ tools.flat(along), slope, 1e-5)


def compiled(lines, names):
    """The program as an ordinary function, under tn.jit."""
    body = "".join(f"    {line}\n" for line in lines)
    module = {"__name__": "drawn", "m": tn, "centre": centre, "np": np}
    exec(f"def program(x, w):\n{body}    return [{', '.join(names)}]", module)
    program = module["program"]
    gradient = tn.grad(lambda x, w: cost(program(x, w)), (0, 1))
    return tn.jit(lambda x, w: (program(x, w), gradient(x, w)))


def drafts_for_small_tensors():
    return mock.patch.multiple(drafts, LARGE=0, _NOTE_SIZE=0, _FEW=2)


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(max_examples=60, stateful_step_count=12)
