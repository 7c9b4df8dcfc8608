"""Data as users hold it, on its way in and out."""

import contextlib
import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tests.autograd.tools import assert_equal, gradients
from tinygrad_nn import Tensor, Value

CLEAN = np.array([[1.0, 0.0], [3.0, 1.0]])
FORMS = {
    "lists": [[1, 0], [3, 1]],
    "tuples and ranges": ((1, False), range(3, 0, -2)),
    "rows": list(CLEAN),
    "constant tensors": [[Tensor(1), Tensor(0.0)], Tensor([3, 1])],
    "integers": CLEAN.astype(np.uint8),
    "objects": CLEAN.astype(object),
    "big-endian": CLEAN.astype(">f8"),
    "Fortran order": np.asfortranarray(CLEAN),
    "a backward view": CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": np.broadcast_to(CLEAN, (2, 2)),
    "nothing masked": np.ma.array(CLEAN),
    "a buffer": memoryview(CLEAN),
    "a tensor's data": Tensor(CLEAN).data,
    "a DataFrame": pd.DataFrame(CLEAN, index=[9, 4]),
    "mixed columns": pd.DataFrame({"a": pd.array([1, 3]), "b": [False, True]}),
    "Series": [pd.Series([1, 0], index=[1, 0]), pd.Series([3, 1], dtype="category")],
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_as_a_clean_array(form):
    data = FORMS[form]
    leaf = Tensor(data, requires_grad=True)
    assert leaf.dtype == np.float64
    assert_equal(leaf, CLEAN)
    assert Tensor(data, dtype="float32").dtype == np.float32
    assert_equal(gradients(lambda w: w * data, CLEAN), CLEAN)
    assert_equal(gradients(lambda w: tn.matmul(data, w), [1, 1]), [4, 1])
    assert_equal(tn.mean(data, 0), [2, 0.5])


def test_pandas_on_the_left_of_an_operator():
    assert_equal(gradients(lambda w: pd.DataFrame(CLEAN) * w, [1, 1]), [4, 1])
    assert_equal(gradients(lambda w: pd.Series([2, 3]) * w, [1, 1]), [2, 3])
    assert_equal(tn.grad(lambda x: (x * x).sum())(pd.DataFrame(CLEAN)), 2 * CLEAN)
    assert_equal(Tensor([5, 6])[pd.Series([False, True])], [6])


@pytest.mark.parametrize("wrapped", [lambda a: a, memoryview, lambda a: pd.Series(a, copy=False)])
@pytest.mark.parametrize("dtype", [None, float])
def test_data_is_copied(wrapped, dtype):
    array = np.zeros(2)
    t = Tensor(wrapped(array), dtype=dtype)
    array[0] = 1
    assert_equal(t, [0, 0])


@pytest.mark.parametrize(
    ("data", "dtype"),
    [(1, np.int64), (True, bool), (1.0, np.float64), (np.float16(1), np.float16), ([], np.float64),
     (10**30, np.float64), (np.zeros((0, 3), object), np.float64)],
)  # fmt: skip
def test_the_dtype_and_shape_are_numpys(data, dtype):
    assert (Tensor(data).dtype, Tensor(data).shape) == (dtype, np.shape(data))
    assert Value(data).dtype == (np.float16 if dtype is np.float16 else np.float64)


@pytest.mark.parametrize("make", [Tensor, Value, tn.exp, lambda data: Value(1.0) * data])
@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ("1.5", TypeError, "strings"),
        ([1, "2"], TypeError, "strings"),
        (b"1", TypeError, "bytes"),
        (None, TypeError, "None"),
        ([1, None], TypeError, "None"),
        ({1: 2}, TypeError, "{1: 2}"),
        (iter([1]), TypeError, "iterator"),
        (np.datetime64("2020"), TypeError, "datetime64"),
        ([[1, 2], [3]], ValueError, "ragged"),
        ([[Value(1), Value(2)], [Value(3)]], ValueError, "ragged"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "masked"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), TypeError, "'x'"),
        (pd.Series([True, None], dtype="boolean"), TypeError, "<NA>"),
    ],
)
def test_what_is_not_numbers_is_refused(make, data, error, words):
    with pytest.raises(error, match=words):
        make(data)


def test_a_dtype_that_cannot_be_had():
    with pytest.raises(TypeError, match="floating-point"):
        Tensor([1.0], requires_grad=True, dtype=int)
    with pytest.raises(TypeError, match="holds numbers"):
        Value(1.0).astype(str)


def test_what_comes_out_is_plain_and_separate():
    t = Value([[1.0, 2.0], [3.0, 4.0]]).T
    assert type(t[0, 0].data) is type(t.data.sum()) is np.float64
    assert t.numpy().flags.c_contiguous
    for plain in (
        t.numpy(), t.data.copy(), t.data + 0, np.array(t.data), np.array(t.detach()),
        pickle.loads(pickle.dumps(t.data)), t.data.clip(0), t.data.cumsum(0),
    ):  # fmt: skip
        assert type(plain) is np.ndarray
        plain[0] = 0
    for other in (copy.deepcopy(t.data), t.data[[0, 1]], t.data.astype("float32")):
        other[0] = 0
        np.add.at(other, 0, 1)
        assert_equal(other, [[1, 1], [2, 4]])
    assert_equal(t, [[1, 3], [2, 4]])


def test_names_stay_with_their_own_tensor():
    x = Value(1.0, name="x")
    constant = Tensor(1.0, name=7)
    assert (Tensor(x, name="y").name, x.name, Tensor(x).name) == ("y", "x", None)
    assert (constant.name, constant.requires_grad, constant.grad) == ("7", False, None)
    (x * constant).backward()
    assert constant.grad is None
    made = tn.ones(2, requires_grad=True, name="w")
    assert (made.name, made.requires_grad, made.is_leaf) == ("w", True, True)


def test_no_write_to_an_array_of_a_tensor_reaches_the_tensor():
    x = Tensor([1.0, 2.0])
    with contextlib.suppress(ValueError):  # some versions of NumPy ignore the read-only flag here
        np.add.at(np.asarray(x), [0], 1)
    assert x.tolist() == [1, 2]
