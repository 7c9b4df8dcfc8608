"""What docs/migrating.md says of PyTorch holds, and the slips of a port name their cure."""

import re

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.autograd.safety.hints import Hints

MATRIX = np.array([[3.0, -1, 4, 1, 5, 9], [2, 6, -5, 3, 8, 7]])


def values(code, library):
    result = eval(code, {"x": library.Tensor(MATRIX), "lib": library})
    parts = result if isinstance(result, list | tuple) else [result]
    return [part.numpy().astype(float).round(4).tolist() for part in parts]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("x.transpose(0, 1)", "x.swapaxes(0, 1)"),
        ("x.transpose(-2, -1)", "x.mT"),
        ("x.split(2, 1)", "x.split(x.shape[1] // 2, 1)"),
        ("x.repeat(2, 1)", "x.tile((2, 1))"),
        ("x.max(1)", "x.max(1), x.argmax(1)"),
        ("x.std(), x.var()", "x.std(ddof=1), x.var(ddof=1)"),
        ("x.norm(1)", "x.ravel().norm(1)"),
        ("lib.Tensor(3).isnan() & False", "lib.zeros(3)"),
    ],
)
def test_the_same_name_has_another_meaning(theirs, ours):
    wanted = values(theirs, pytest.importorskip("torch"))
    assert values(ours, tn) == wanted
    assert values(theirs, tn) != wanted


def test_a_shape_is_not_taken_for_data_and_requires_grad():
    with pytest.raises(TypeError, match=r"tn\.zeros"):
        tn.Tensor(2, 3)


def test_transposing_two_of_three_axes_names_swapaxes():
    with pytest.raises(ValueError, match=r"all 3 axes.*swapaxes"):
        tn.ones((2, 3, 4)).transpose(1, 2)


def test_differentiating_a_stored_gradient_names_the_transform():
    x = tn.Value(2.0)
    (x**3).backward()
    with pytest.raises(RuntimeError, match=r"tn\.grad"):
        (x.grad**2).backward()


@pytest.mark.parametrize("name", [name for name in vars(Hints) if name[0] != "_"])
def test_a_pytorch_method_says_what_to_write_instead(name):
    x = tn.Tensor([1.0])
    with pytest.raises(AttributeError, match=rf"no \.{name}, .*; (write|leave it out)") as caught:
        getattr(x, name)
    assert name not in dir(x)
    assert all(hasattr(x, cure) for cure in re.findall(r"write x\.(\w+)", str(caught.value)))
