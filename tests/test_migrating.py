"""Each spelling in the table raises with the line to write, which gives PyTorch's result."""

import ast
import inspect
import pickle
import subprocess
import sys
from collections.abc import Iterable

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from docs import make_migrating
from tinygrad_nn import maths, nn
from tinygrad_nn.autograd.safety import habits, hints
from tinygrad_nn.autograd.safety.porting import ROWS, Row

X = np.array([[3.0, -1, 4, 1.5, 5, 9], [2, 6, -5, 3.5, 8, 7]]) / 10
TENSORS = {
    "x": X, "y": np.where(X > 0.55, X, X[::-1] + 1), "z": X + 2, "v": abs(X[0]), "u": X[0, :2],
    "a": X[:, :2], "b": X[:, 2:4], "batch": X.reshape(3, 2, 2), "mask": X > 0.35, "c": np.array(2),
    "index": np.array([[2, 0], [5, 1]]), "labels": np.array([1, 1]), "probs": abs(X),
    "images": np.sin(np.arange(120.0)).reshape(2, 3, 4, 5) * 8,
}  # fmt: skip
SETTINGS = {
    "dim": 1, "d": 1, "i": 0, "j": 1, "k": 1, "m": 2, "n": 3, "p": 1, "t": 0.3, "size": 4,
    "sizes": [1, 3, 2], "order": (1, 0), "axes": (0, 1), "shape": (2, 3), "value": 7.0, "low": 0.1,
    "high": 0.4, "mean": 2.0, "std": 0.5, "data": X.tolist(), "array": X, "device": "cpu",
    "path": "0", "g": None, "op": "+",
}  # fmt: skip
# A call in which to try each keyword that the table gives for any function.
CALLS = {
    "dim": "x.sum(...)", "dims": "x.flip(...)", "keepdim": "x.mean(1, ...)",
    "diagonal": "torch.tril(x, ...)", "shifts": "torch.roll(v, ...)",
    "steps": "torch.linspace(0, 1, ...)", "size": "torch.randn(...)", "unbiased": "x.std(...)",
    "correction": "x.var(...)", "device": "torch.arange(4, ...)", "generator": "torch.rand(4, ...)",
    "size_average": "F.nll_loss(x, labels, ...)", "reduce": "nn.MSELoss(...)(x, y)",
    "inplace": "F.relu(x * 1, ...)",
    "fused": "optim.AdamW([w], ...)", "foreach": "optim.SGD([w], ...)",
    "sparse": "nn.Embedding(4, 2, ...)(labels)",
    "last_epoch": "optim.lr_scheduler.StepLR(optim.SGD([w]), 1, ...).get_last_lr()",
    "map_location": "torch.save({'x': x}, 'saved') or torch.load('saved', ...)['x']",
    "weights_only": "torch.save({'x': x}, 'saved') or torch.load('saved', ...)['x']",
}  # fmt: skip
# PyTorch cannot run these on a CPU, or without a C++ compiler, so this does their job.
STAND_INS = {
    "x.cuda()": "x", "x.pin_memory()": "x", "model.cuda()": "model", "torch.compile(f)": "f",
    "nn.DataParallel(model)": "model", "torch.cuda.is_available()": "False",
    "torch.backends.mps.is_available()": "False", "torch.accelerator.is_available()": "False",
}  # fmt: skip


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    yield torch
    torch.set_default_dtype(before)


def variables(library):
    """Everything that the rows mention, with `library` in the place of torch."""
    make = tn.Tensor if library is tn else library.tensor
    names = {name: make(array) for name, array in TENSORS.items()}
    w = make(X, requires_grad=True)
    w.grad, h = make(X), w * w
    return names | SETTINGS | {
        "torch": library, "nn": library.nn, "F": library.nn.functional, "optim": library.optim,
        "tn": tn, "np": np, "Value": tn.Value, "parts": [names["x"], names["y"]], "w": w, "h": h,
        "loss": h.sum(), "f": lambda w: (w**3).sum(), "dtype": make(np.float32(0)).dtype,
        "model": library.nn.Sequential(library.nn.Tanh()),
    }  # fmt: skip


def code_of(row, side):
    if not row.calls("f"):
        return side
    (keyword,) = row.keywords()
    return CALLS[keyword].replace("...", side.removeprefix("f(...").removeprefix(", ")[:-1])


def is_expression(code):
    return isinstance(ast.parse(code).body[0], ast.Expr)


def plain(result, names):
    """A result from either library as a flat list of arrays."""
    if hasattr(result, "detach"):
        return [result.detach().numpy().copy(), np.array(result.requires_grad)]
    if hasattr(result, "param_groups"):
        result.step()
        return plain(names["w"], names)
    if callable(result):
        return plain(result(names["images"]), names)
    if isinstance(result, np.ndarray):
        return [result, np.array(False)]
    if isinstance(result, Iterable) and not isinstance(result, str):
        return [array for part in result for array in plain(part, names)]
    is_number = isinstance(result, int | float)
    return [np.array(result if is_number else str(result).removeprefix("torch."))]


def outcome(code, names, with_value=True):
    """What `code` gives, and the tensors that it may have changed."""
    with np.errstate(all="ignore"):
        value = (eval if is_expression(code) else exec)(code, names)
    return plain([value if with_value else None, names["x"], names["a"], names["w"].grad], names)


def assert_alike(ours, theirs):
    for mine, peer in zip(ours, theirs, strict=True):
        assert (mine.shape, mine.dtype) == (peer.shape, peer.dtype)
        if mine.dtype.kind == "f":
            assert_allclose(mine, peer, rtol=1e-9, atol=1e-12)
        else:
            assert np.array_equal(mine, peer)


def assert_gives_pytorchs_result(row, torch):
    ours, theirs = code_of(row, row.ours), code_of(row, STAND_INS.get(row.theirs, row.theirs))
    with_value = is_expression(ours) and "seed" not in ours
    runs, state = [(ours, tn), (theirs, torch)], torch.get_rng_state()
    names = [variables(library) for _, library in runs]
    found = [outcome(code, each, with_value) for (code, _), each in zip(runs, names, strict=True)]
    if "seed" in ours or torch.equal(state, torch.get_rng_state()) or "DataLoader" in theirs:
        return assert_alike(*found)
    assert [(x.shape, x.dtype) for x in found[0]] == [(x.shape, x.dtype) for x in found[1]]
    # It draws random numbers, so compare the mean and the mean square of each element.
    skip = not with_value  # the None that a statement gives
    draws = np.array(
        [
            [np.concatenate(outcome(code, each, with_value)[skip:], None) for _ in range(150)]
            for (code, _), each in zip(runs, names, strict=True)
        ]
    )
    for powers in (draws, (draws - draws.mean((0, 1))) ** 2):
        error = np.sqrt(powers.var(1).sum(0) / 150)
        assert (abs(np.diff(powers.mean(1), axis=0)) <= 4.5 * error + 1e-12).all()


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.theirs)


@each(ROWS)
def test_a_spelling_raises_with_the_line_to_write(row):
    with pytest.raises((AttributeError, TypeError, ValueError)) as caught:
        exec(code_of(row, row.theirs), variables(tn))
    wanted = row.ours.removeprefix("f") + "`" if row.ours else row.note
    assert wanted in str(caught.value) and row.note in str(caught.value)


MICROGRAD = [Row(*row) for row in habits.RAISING["micrograd"]]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@each([row for row in ROWS if row.ours and row not in MICROGRAD])
def test_the_line_gives_pytorchs_result(row, torch):
    if "jit" in row.ours:
        pytest.importorskip("llvmlite")
    assert_gives_pytorchs_result(row, torch)


def test_the_lines_for_micrograd_name_a_value():
    made, assigned, read = (row.ours for row in MICROGRAD if row.ours)
    names = {"Value": tn.Value, "a": tn.Value(1.0)}
    exec(assigned, names)
    assert eval(made, names).name == eval(read, names) == "a"


@each([Row(*row) for row in habits.SILENT])
def test_a_name_of_numpys_keeps_numpys_meaning(row, torch):
    theirs = row.theirs.removesuffix(".zero_()")  # PyTorch leaves that memory as it finds it
    assert_gives_pytorchs_result(row, torch)
    ours = outcome(theirs, variables(tn))
    with pytest.raises((AssertionError, ValueError)):
        assert_alike(ours, outcome(row.theirs, variables(torch)))


@pytest.mark.parametrize(
    "code",
    [
        "x.transpose(1, 0)", "x.transpose(-1, -2)", "x.norm()", "v.norm(1)", "x.norm(2, 1)",
        "x.norm('fro')", "x.topk(2)", "torch.randn(2, 3).shape", "torch.randint(5, (2, 3)).shape",
        "F.softmax(x, dim=1)", "model.to('cpu')", "x.clip(min=0)", "'%.3f' % loss.item()",
        "f'{loss:.3f}'", "x.reshape(3, -1)", "torch.stack(parts, 1)", "x.tril(1)",
    ],
)  # fmt: skip
def test_a_spelling_that_works_means_the_same(code, torch):
    assert_alike(outcome(code, variables(tn)), outcome(code, variables(torch)))


WITH_AXIS = [k for k in maths.__all__ if "axis" in inspect.signature(getattr(tn, k)).parameters]


@pytest.mark.parametrize("name", WITH_AXIS)
def test_dim_is_explained_wherever_pytorch_takes_it(name, torch):
    x = tn.Tensor(X)
    for ours, theirs in [(tn, torch), (x, torch.Tensor)]:
        if hasattr(ours, name) and hasattr(theirs, name) and name not in ("take", "gradient"):
            with pytest.raises(TypeError, match=rf"'dim'\nFor `.*{name}\(.*dim=d\)`, write `"):
                getattr(ours, name)(*[x] * (ours is tn), dim=1)


@pytest.mark.parametrize(
    ("code", "cures"),
    [
        ("x.transpose(0, 1)", ["x.swapaxes(", "x.transpose(order)"]),
        ("x.transpose(-2, -1)", ["x.mT", "x.transpose(order)"]),
        ("x.transpose(0, -1)", ["x.swapaxes("]),
        ("batch.transpose(1, 0)", ["all 3 axes", "x.swapaxes("]),
        ("x.split(2, 1)", ["range(size,", "tn.split(x, count, dim)"]),
        ("x.norm(2)", ["x.ravel().norm(p)", "tn.linalg.norm(x, p)"]),
        ("batch.norm(1, (1, 2))", ["tn.linalg.norm(x, p)"]),
        ("x.sum(dim=1, keepdim=True)", ["sum(..., axis=d)", "sum(..., keepdims=True)"]),
        ("torch.zeros(2, 3, 4)", ["tn.zeros((m, n))"]),
        ("torch.Tensor(2, 3)", ["tn.zeros"]),
        ("torch.clamp(x, 0, 1)", ["x.clip(low, high)"]),
        ("nn.Linear(2, 3, device='cpu')", ["`Linear(...)`"]),
        ("nn.RNN(2, 3, device='cpu')", ["`RNN(...)`"]),
        ("w.data.normal_(0, 1)", ["NumPy array", "nn.init.normal_(x"]),
        ("w.data.size(0)", ["x.shape[dim]"]),
        ("w.data.view(-1)", ["x.reshape("]),
        ("x.sum(1, True)", ["keepdims=True"]),
        ("torch.Tensor([1], device='cpu')", ["`Tensor(...)`"]),
        ("F.leaky_relu(x, 0.2, inplace=True)", ["keep the result"]),
        ("F.dropout(x, inplace=True)", ["keep the result"]),
        ("F.mse_loss(x, y, size_average=False)", ['reduction="sum"']),
        ("F.cross_entropy(x, labels, reduce=False)", ['reduction="none"']),
        ("w.data.norm()", ["x.detach()"]),
        ("'%.2f' % loss", [".item()"]),
        ("from tinygrad_nn import tensor", ["tn.Tensor(data)"]),
        ("from tinygrad_nn.autograd import Variable", ["write `x`"]),
        ("loss.backward(); (w.grad**2).sum().backward()", ["tn.grad"]),
        ("torch.vmap(lambda x: x.size(0))(x)", ["x.shape[dim]"]),
        ("".join(f"n{k} = " for k in range(300)) + "0; x.size(dim=0)", ["x.shape[dim]"]),
    ],
)
def test_an_error_names_every_cure(code, cures):
    with pytest.raises(
        (AttributeError, ImportError, RuntimeError, TypeError, ValueError)
    ) as caught:
        exec(code, variables(tn))
    assert [cure for cure in cures if cure not in str(caught.value)] == []


def test_size_stays_a_plain_int_and_is_explained_in_a_hot_loop():
    x = tn.ones(4, "float32")
    for _ in range(100):  # Python rewrites the instructions that it runs often
        assert type(x.size) is int and max(x.size, 0) == 4 and x.size.bit_length() == 3
        with pytest.raises(TypeError, match=r"x\.shape\[dim\]"):
            x.size(0)
    assert (x / x.size).dtype == np.float32


def test_hints_hide_nothing_and_are_not_offered():
    p, model = nn.Parameter([1.0]), nn.Linear(1, 1)
    p.label, p.values, model.half = "w", 2, 3
    assert (p.label, p.values, model.half) == ("w", 2, 3)
    assert not {"view", "label", "cuda"} & {*dir(tn.ones(1)), *dir(model), *dir(tn)}
    assert not hasattr(p, "view") and not hasattr(tn, "cat") and not hasattr(model, "cuda")
    assert pickle.loads(pickle.dumps([tn.zeros, tn.Value])) == [tn.zeros, tn.Value]


def test_each_listed_attribute_has_a_row():
    mentioned = {name for row in ROWS for name in row.names()}
    listed = {"x": hints.OF_TENSORS, "model": hints.OF_MODULES}
    assert {(owner, name) for owner in listed for name in listed[owner].split()} <= mentioned


def test_right_code_never_loads_the_table():
    code = """
import sys, tinygrad_nn as tn
from tinygrad_nn import files, nn, optim
model = nn.MLP(2, [3, 1])
optimizer = optim.Adam(model.parameters())
model(tn.zeros((4, 2))).sum(axis=0).backward()
optimizer.step()
assert "tinygrad_nn.autograd.safety.habits" not in sys.modules
assert not hasattr(tn, "cat") and "tinygrad_nn.autograd.safety.habits" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=make_migrating.PAGE.parents[1])


def test_the_page_prints_the_table():
    page = make_migrating.PAGE.read_text("utf-8")
    assert page == make_migrating.text(), "run python docs/make_migrating.py"
    assert all(f"| `{row.theirs}` |" in page for row in ROWS)
