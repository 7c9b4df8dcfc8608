"""Arguments, results, methods and inspection."""

import collections
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tests.compiler.sealing import sealed_at_once  # noqa: F401
from tests.compiler.tools import Trainer, assert_same, batch, normal, traces
from tinygrad_nn import nn

Pair = collections.namedtuple("Pair", "left right")
X = np.array([1.0, 2.0])


def test_nested_arguments_and_results():
    def function(tree, *, power=2, extra=None):
        total = tree["w"][0] * tree["pair"].left + tree["pair"].right
        return {"out": Pair(total**power, [total.sum(), "text", None]), "fixed": np.ones(2)}

    compiled = tn.jit(function)
    for seed in range(2):
        tree = {"w": [normal(3, seed=seed)], "pair": Pair(tn.Tensor(normal(3)), np.float64(seed))}
        result = compiled(tree, power=3)
        expected = function(tree, power=3)
        assert result["out"].right[1:] == ["text", None]
        assert_same([result["out"].left, result["fixed"]], [expected["out"].left, np.ones(2)])
        result["fixed"][0] = 9
    assert traces(compiled) == 1
    assert_same(compiled(tree)["out"].left, function(tree)["out"].left)


def test_any_leaf_can_be_passed_for_its_gradient():
    compiled = tn.jit(lambda w: (w * w).sum().backward())
    leaves = [tn.Value([float(k)]) for k in range(3)]
    for leaf in leaves:
        compiled(leaf)
    assert [leaf.grad.item() for leaf in leaves] == [0, 2, 4]
    assert traces(compiled) == 1


def test_arguments_that_are_one_tensor_stay_one():
    total = tn.Tensor(1.0)

    @tn.jit
    def bump(a, b):
        a.data = a + 1
        total.data = total * 10
        return b * 1

    one, other = tn.Tensor(0.0), tn.Tensor(5.0)
    results = [bump(one, other), bump(one, one), bump(one, total), bump(other, one)]
    assert [result.item() for result in results] == [5, 2, 1000, 3]


def test_an_older_tensor_is_returned_as_itself_and_a_copy_is_independent():
    w = tn.Value([1.0])
    same = tn.jit(lambda x: (w, x, x))(w * 1)
    assert same[0] is w and same[1] is same[2]
    argument = X.copy()
    copy = tn.jit(lambda x: x)(argument)
    argument[0] = 9
    assert copy.tolist() == [1, 2]


def test_a_model_as_an_argument_and_a_compiled_method():
    class Scaled(nn.Module):
        def __init__(self, factor):
            self.factor = nn.Parameter(factor)

        @tn.jit
        def forward(self, x):
            return x * self.factor

    two, three, through = Scaled(2.0), Scaled(3.0), tn.jit(lambda model, x: model(x) + 1)
    for _ in range(2):
        assert [two(X).tolist(), three(X).tolist()] == [[2, 4], [3, 6]]
        assert [through(two, X).tolist(), through(three, X).tolist()] == [[3, 5], [4, 7]]
    assert two.forward.repeat(2, X).tolist() == [2, 4]
    assert "multiply" in two.forward.inspect(X).kernels


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (lambda x: x + x, [1.0, 2.0], "argument, which an array does differently"),
        (lambda x: x.mean(), pd.DataFrame({"a": X}), "argument, which an array does differently"),
        (lambda x: x.__setitem__("w", x["w"] * 2), {"w": X}, r"a change to `args\[0\]`"),
        (lambda x: {x}, X, "a result of type set"),
    ],
)
def test_what_would_differ_from_eager_is_refused(function, argument, cause):
    with pytest.raises(tn.JitError, match=cause):
        tn.jit(function)(argument)


TABLE = pd.DataFrame({"a": [1.0, 2.0], "b": [10.0, 40.0]})
OTHER_DATA = {
    "table": TABLE,
    "series": TABLE["b"][::-1],
    "rows": [[1.0, 2.0], [3.0, 5.0]],
    "matrix": np.array([[1.0, 2.0], [3.0, 5.0]]).view(np.matrix),
}
MEAN, LAYER = TABLE.mean()[::-1], nn.Linear(2, 1)
USES = {
    "by label": lambda d, mean: tn.Tensor(d - mean),
    "captured labels": lambda d, _: tn.Tensor(d - MEAN),
    "with itself": lambda d, _: tn.Tensor(d * d),
    "mean of a result": lambda d, _: tn.Tensor((d / 2).mean()),
    "mean of a ufunc": lambda d, _: tn.Tensor(np.exp(d).mean()),
    "numpy's sum": lambda d, _: tn.Tensor(np.sum(d)),
    "joined rows": lambda d, _: tn.Tensor(d[0] + d[1]),
    "each row": lambda d, _: [tn.Tensor(row * 2) for row in d],
    "compared": lambda d, _: tn.Tensor(d == d),
    "has columns": lambda d, _: hasattr(d, "columns"),
    "kind": lambda d, _: [isinstance(d, kind) for kind in (list, np.ndarray, tn.Tensor)],
}


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", OTHER_DATA)
def test_data_that_is_not_an_array_is_as_eager_or_refused(kind, use):
    try:
        actual = tn.jit(USES[use])(OTHER_DATA[kind], MEAN)
    except tn.JitError as error:
        assert "Pass an array" in str(error)
    else:
        assert_same(actual, USES[use](OTHER_DATA[kind], MEAN))


def test_an_array_argument_is_told_from_a_tensor_as_it_is_eagerly():
    def scaled(x):
        match x:
            case np.ndarray():
                shift = 1
            case _:
                shift = 0
        return (x if isinstance(x, tn.Tensor) else tn.Tensor(x) / 255) + shift

    compiled = tn.jit(scaled)
    for x in (X, tn.Tensor(X), X):
        assert_same(compiled(x), scaled(x))
    assert "isinstance" not in globals() and traces(compiled) == 2


def test_a_table_can_be_scaled_and_given_to_the_library():
    def step(d, y):
        scaled = LAYER(d / 255 - 1) + LAYER(d.values) + LAYER(d.to_numpy()) + LAYER(np.log(d))
        return scaled.sum(1) - y, nn.functional.mse_loss(LAYER(d), y), d.shape, len(d)

    compiled = tn.jit(step)
    for table in (TABLE, TABLE[["b", "a"]]):
        assert_same(compiled(table, table["a"]), step(table, table["a"]))
    assert traces(compiled) == 1


def test_bad_data_on_a_later_call_gets_the_eager_error():
    compiled = tn.jit(tn.sum)
    assert compiled([[1.0], [2.0]]).item() == 3
    with pytest.raises(ValueError, match="ragged"):
        compiled([[1.0], [2.0, 3.0]])
    with pytest.raises(TypeError, match="takes a function"):
        tn.jit(3)


def test_inspection_shows_the_program_and_changes_nothing():
    trainer = Trainer(jit=True, dropout=0.5)
    before = trainer.state()
    program = trainer.step.inspect(*batch())
    np.testing.assert_equal(trainer.state(), before)
    assert "float64[5, 6] = tanh(" in program.trace
    assert "add, tanh" in program.kernels and "product over" in program.kernels
    assert program.numpy_ops == []
    assert "define i32 @kernel0(" in program.llvm
    assert program.trace in str(program) and program.kernels in str(program)


def test_without_llvmlite_only_jit_is_missing():
    code = """
import sys; sys.modules["llvmlite"] = None
import tinygrad_nn as tn
tn.fit(tn.nn.Linear(1, 1), [[1.0]], [1.0], loss="mse", epochs=1, progress=False)
try: tn.jit(abs)
except ModuleNotFoundError as error: print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "`jit` extra" in done.stdout, done.stderr
