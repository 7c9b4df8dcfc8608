"""Data as users hold it trains alike, and bad data is refused by row."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn

X = np.arange(24.0).reshape(12, 2) % 5
Y = np.arange(12.0) % 2


def losses(x, y, loss="mse", inputs=2, outputs=1, **options):
    tn.seed(0)
    model = nn.MLP(inputs, [3, outputs], dtype="float32")
    return tn.fit(model, x, y, loss, epochs=2, batch_size=5, **options)["loss"]


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        tn.Tensor,
        tn.Value,
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(">f4"),
        lambda a: a.astype(object),
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: pd.DataFrame(a, index=range(99, 87, -1)).convert_dtypes(),
        lambda a: a.reshape(12, -1),
    ],
)
@pytest.mark.parametrize(("loss", "outputs"), [("mse", 1), ("cross_entropy", 2)])
def test_every_form_gives_the_same_run(form, loss, outputs):
    assert losses(form(X), form(Y), loss, outputs=outputs) == losses(X, Y, loss, outputs=outputs)


def test_a_flat_x_is_one_feature_per_sample():
    expected = losses(X[:, :1], Y, inputs=1)
    assert losses(pd.Series(X[:, 0]), Y == 1, inputs=1) == expected
    assert losses(X[:, 0].astype(int), Y, inputs=1) == expected
    with pytest.raises(ValueError, match="width 5, but got width 1"):
        losses(X[:, 0], Y, inputs=5)  # a batch of five must not pass for one sample


def test_flat_token_ids_stay_flat(jit):
    ids = np.arange(40) % 4
    model = nn.Embedding(4, 4)
    optimizer = tn.optim.SGD(model.parameters(), 5.0)
    tn.fit(model, ids, (ids + 1) % 4, "cross_entropy", optimizer, batch_size=10, jit=jit)
    assert tn.predict(model, [0, 1, 2, 3]).argmax(1).tolist() == [1, 2, 3, 0]


def test_the_user_s_arrays_are_untouched():
    x = X.astype(np.float32)
    losses(x, Y)
    assert x.flags.writeable and np.array_equal(x, X)


def spoiled(array, at, value):
    copy = array.astype(float if isinstance(value, float) else object)
    copy[at] = value
    return copy


def table(array):
    return pd.DataFrame(array, columns=["age", "size"], index=list("abcdefghijkl"))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (spoiled(X, ([7, 9], 1), np.nan), Y, r"x has NaN in row 7, column 1\..*\(2 of 12\)"),
        (X, spoiled(Y, 3, -np.inf), r"y has -inf in row 3\."),
        (table(spoiled(X, (2, 1), np.nan)), Y, r"NaN in row 2 \(index c\), column 'size'"),
        (table(spoiled(X, (2, 0), np.nan)).convert_dtypes(), Y, r"row 2 \(index c\), column 'age'"),
        (spoiled(X, (4, 0), None).tolist(), Y, "x has None in row 4, column 0"),
        (X, spoiled(Y, 5, "cat").tolist(), "y has 'cat' in row 5"),
        (spoiled(X, (1, 1), 1e300), Y, "row 1, column 1, too large for the model's float32"),
        ([[1, 2], [3]], [0, 1], "x: the data is ragged"),
        (X, Y[:5], "x has 12 rows, but y has 5"),
        (X[:0], Y[:0], r"x needs one sample per row, but has shape \(0, 2\)"),
        (X, 1.0, "y needs one sample per row"),
        (X, None, "y must be an array, a list or a DataFrame, not NoneType"),
        (iter(X), Y, "x must be an array"),
    ],
)
def test_bad_data_is_refused(x, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        losses(x, y)


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ((spoiled(X, (6, 0), np.nan), Y), "validation x has NaN in row 6"),
        ((table(X).rename(columns={"age": "id"}), Y), "validation x has the columns"),
        ((X[:, :1], Y), "width 2, but got width 1"),
        (X, "a pair"),
        (0.01, "leaves none"),
        (1, "leaves none"),
        (np.nan, "leaves none"),
    ],
)
def test_bad_validation_is_refused_before_training(assert_same, validation, message):
    model = nn.MLP(2, [1])
    before = model.state_dict()
    with pytest.raises((TypeError, ValueError), match=message):
        tn.fit(model, table(X), Y, "mse", validation=validation)
    assert_same(model.state_dict(), before)


def test_the_model_must_be_a_module():
    with pytest.raises(TypeError, match=r"nn\.Module, not function"):
        tn.fit(lambda x: x, X, Y, "mse")
