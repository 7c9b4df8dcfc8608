"""The samples on which a film measures its model, and what kind of task they pose."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor
from ...nn.columns import Columns, order
from ...nn.named_losses import Score, threshold
from ..text import printable
from .layers import Pass

MOST_CLASSES = 100
MOST_CHOSEN = 12  # samples that can be followed one by one
_MOST_ROWS, FEWEST_ROWS = 1000, 16
_MOST_NUMBERS = 2**20
_SMALLEST_FLAT_IMAGE = 7  # pixels a side. A table of 25 or 36 columns is seldom a picture.


class Samples(NamedTuple):
    """Some rows of the user's data."""

    x: Array
    y: Array
    rows: Array  # where each is in the data
    total: int
    names: list[str]  # of the columns of x, if they have any
    output: str  # the name of the first column of y

    def take(self, places: Any) -> Samples:
        """Some of them."""
        return self._replace(x=self.x[places], y=self.y[places], rows=self.rows[places])


def read_samples(x: Any, y: Any, precision: np.dtype[Any], wanted: Any, known: Columns) -> Samples:
    """Copies of the `wanted` rows, then others at random, up to a thousand. No more are read.

    A table's columns are put in the order of those that are `known` to the model.
    """
    total, count = _length(x, "x"), _length(y, "y")
    if total != count:
        raise ValueError(f"x has {total} rows, but y has {count}. Give one sample per row in both")
    is_whole = np.ndim(wanted) == 1 and (np.asarray(wanted).dtype.kind in "iu" or not len(wanted))
    if not (is_whole and len(wanted) <= MOST_CHOSEN and all(0 <= row < total for row in wanted)):
        raise ValueError(
            f"replay lists at most {MOST_CHOSEN} rows of x, by their positions from 0 to "
            f"{total - 1}, but is {wanted!r:.60}"
        )
    drawn = np.random.default_rng(0).choice(total, min(total, _MOST_ROWS), replace=False)
    size = sum(_take(data, drawn[:1], name, precision).size for data, name in ((x, "x"), (y, "y")))
    most = min(max(_MOST_NUMBERS // size, FEWEST_ROWS), _MOST_ROWS)
    rows = np.array([*dict.fromkeys([*map(int, wanted), *drawn.tolist()])][:most])
    inputs, names = _matched(x, _take(x, rows, "x", precision), known.x, "x")
    targets, outputs = _matched(y, _take(y, rows, "y", precision), known.y, "y")
    return Samples(inputs, targets, rows, total, names, next(iter(outputs), "y"))


def _matched(
    data: Any, values: Array, known: tuple[str, ...], name: str
) -> tuple[Array, list[str]]:
    if (places := order(data, known, name)) is None:
        return values, _column_names(data)
    return values[:, places], list(map(printable, known))


def _length(data: Any, name: str) -> int:
    if (
        not hasattr(data, "__getitem__")
        or isinstance(data, str | dict)
        or getattr(data, "shape", 1) == ()
    ):
        raise TypeError(
            f"{name} must be an array, a list or a DataFrame with one sample per row, not "
            f"{data!r:.60}"
        )
    if not len(data):
        raise ValueError(f"{name} has no rows; a film needs samples to measure the model on")
    return len(data)


def _take(data: Any, rows: Array, name: str, precision: np.dtype[Any]) -> Array:
    if isinstance(data, list | tuple | range):
        chosen = [data[row] for row in rows]
    else:
        chosen = getattr(data, "iloc", data)[rows]
    try:
        values = as_tensor(chosen).numpy()
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name}: {error}") from None
    if not values.size:
        raise ValueError(f"the rows of {name} are empty")
    if values.dtype.kind != "f":
        return values  # labels and token ids stay integers
    with np.errstate(over="ignore"):
        values = values.astype(precision)
    if not (finite := np.isfinite(values).reshape(len(rows), -1).all(1)).all():
        raise ValueError(
            f"{name} has NaN or infinity in row {rows[~finite].min()}, as {precision}. Drop or "
            "fill the rows that are not finite"
        )
    return values


def _column_names(data: Any) -> list[str]:
    """What a DataFrame calls its columns, or a Series itself, unless they are only numbered."""
    names = list(data.columns) if hasattr(data, "columns") else [getattr(data, "name", None)]
    return list(map(printable, names)) if all(isinstance(name, str) for name in names) else []


def image_shape(row: tuple[int, ...], given: Any) -> tuple[int, int, int] | None:
    """(channels, height, width), if a sample of shape `row` is a picture."""
    size = math.prod(row)
    if given is False:
        return None
    if given is not None:
        sides = tuple(given) if isinstance(given, tuple | list) else ()
        is_whole = all(isinstance(side, int | np.integer) and side > 0 for side in sides)
        if len(sides) not in (2, 3) or not is_whole or math.prod(sides) != size:
            raise ValueError(
                f"image is (height, width) or (channels, height, width) for the {size} numbers of "
                f"a sample, or False; not {given!r:.60}"
            )
        row = tuple(map(int, sides))
    if len(row) == 1:
        for channels in (1, 3):
            side = math.isqrt(size // channels)
            if side >= _SMALLEST_FLAT_IMAGE and channels * side * side == size:
                return channels, side, side
    return (1, *row)[-3:] if len(row) in (2, 3) else None  # type: ignore[return-value]


class Task(NamedTuple):
    """What the outputs mean."""

    kind: str  # "classes", "numbers", or "" if they do not pair off with the targets
    targets: Array = None  # an index into `classes` for each sample, or a row of numbers
    classes: tuple[str, ...] = ()
    cut: float = 0.0  # where a single output parts two classes

    def guesses(self, outputs: Array) -> Array:
        """The class that each row of outputs stands for."""
        return outputs.argmax(1) if outputs.shape[1] > 1 else (outputs[:, 0] > self.cut) * 1


def read_task(run: Pass, y: Array, loss: Score, cost: Score) -> Task:
    """The task that the outputs of `run` serve. `cost` is `loss`, as the film calls it."""
    if run.outputs is None or y.dtype.kind == "c":
        return Task("")
    width, rows = run.outputs.shape[1], y.reshape(len(y), -1).astype(float)
    if width > 1:
        is_one_hot = rows.shape[1] == width and (rows >= 0).all() and np.allclose(rows.sum(1), 1)
        labels = rows.argmax(1) if is_one_hot else rows[:, 0]
        if (is_one_hot or rows.shape[1] == 1) and np.isin(labels, range(width)).all():
            return Task("classes", labels.astype(int), tuple(map(str, range(width))))
    elif rows.shape[1] == 1:
        for low in (0, -1):
            if np.isin(rows, (low, 1)).all():
                cut = threshold(loss, low)
                cut = _even_output(run, cost, y, low) if cut is None else cut
                return Task("classes", (rows[:, 0] > 0) * 1, (f"{low}".replace("-", "−"), "1"), cut)
    return Task("numbers", rows) if rows.shape[1] == width else Task("")


def _even_output(run: Pass, cost: Score, y: Array, low: int) -> float:
    """0 or 0.5: the output for which a loss of the user's own finds both labels equally bad."""

    def unfairness(output: float) -> float:
        try:
            outputs = Tensor(np.full(run.result.shape, output))
            low_cost, high_cost = (cost(outputs, np.full_like(y, k)).item() for k in (low, 1))
        except (ValueError, AttributeError):  # it is outside the loss's domain, or one of several
            return math.inf
        return float(np.nan_to_num(abs(high_cost - low_cost), nan=math.inf))

    return min((0.0, 0.5), key=unfairness)
