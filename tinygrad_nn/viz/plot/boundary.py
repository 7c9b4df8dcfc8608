"""The regions into which a classifier divides the plane."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...autograd import ops
from ...autograd.modes import no_grad
from ...autograd.tensor import Tensor
from ...nn import Module
from ...nn.checks import whole
from ...nn.columns import Columns, order
from ...nn.module import module_behind
from ..colors import PAPER
from ..models import evaluating, in_order
from .common import (
    MARKERS,
    Floats,
    Limits,
    around,
    axes,
    color,
    floats,
    ink,
    interval,
    legend,
    literal,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BATCH = 4096  # points given to the model at a time, so that a wide net needs little memory
_SHADE = 0.25


def decision_boundary(
    model: Any,
    x: Any = None,
    y: Any = None,
    ax: Axes | None = None,
    *,
    threshold: float | None = None,
    limits: tuple[Limits, Limits] | None = None,
    resolution: int = 300,
) -> Axes:
    """Shade the plane by the class that `model` gives it, under the points `x` with labels `y`.

    `model` is a module, a function of a batch of points, or an estimator with `predict`. Of
    several outputs the largest wins. A single output is cut at `threshold`, by default 0.5 for a
    probability or a fit to labels 0 and 1, and 0 for a logit or a fit to -1 and 1. `limits`,
    ((left, right), (bottom, top)), defaults to a frame round the points.
    """
    points = np.empty((0, 2)) if x is None else floats(x)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError(f"x must hold finite points in shape (n, 2); its shape is {points.shape}")
    known = Columns.of(module_behind(model))
    y = in_order(y, known.y, "y") if hasattr(y, "columns") else y
    labels = None if y is None else _labels(y, len(points))
    if limits is None and not len(points):
        raise ValueError("give points as x, or limits=((left, right), (bottom, top))")
    frame = [around(column, _margin(points)) for column in points.T] if limits is None else limits
    if len(frame) != 2:
        raise ValueError(f"limits is ((left, right), (bottom, top)), not {limits!r}")
    across, up = (
        np.linspace(*interval(side, "each of limits"), whole("resolution", resolution, 2))
        for side in frame
    )
    grid = np.stack(np.meshgrid(across, up), -1).reshape(-1, 2)
    grid = grid[:, order(x, known.x, "x") or slice(None)]  # the axes stay as x has them
    classes, scores, note = _scores(model, grid, in_order(x, known.x, "x"), labels, threshold)
    if labels is not None:
        classes += [label for label in np.unique(labels).tolist() if label not in classes]

    ax = axes(ax)
    _shade(ax, across, up, scores.reshape(len(up), len(across), -1), len(classes))
    _samples(ax, points, labels, classes, note)
    for axis, column in zip(("x", "y"), points.T, strict=True):
        if len(column) and (column % 1 == 0).all():
            ax.locator_params(axis=axis, integer=True)  # type: ignore[arg-type]
    names = [literal(name) for name in getattr(x, "columns", ("x₁", "x₂"))]
    ax.set(xlabel=names[0], ylabel=names[1], xlim=across[[0, -1]], ylim=up[[0, -1]])
    return ax


def _hue(index: int, count: int) -> str:
    """The colour of a class. Of two, the positive one is blue, like a positive weight."""
    return color(1 - index if count == 2 else index)


def _margin(points: Floats) -> float:
    return 0.3 if len(points) < 10 else 0.1  # a few points are drawn large


def _samples(
    ax: Axes, points: Floats, labels: NDArray[Any] | None, classes: list[Any], note: str
) -> None:
    """Draw the points, and a legend in which each class's marker lies on its shade."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    size = float(np.clip(500 / np.sqrt(len(points) or 1), 12, 200))
    if labels is None:
        ax.scatter(points[:, 0], points[:, 1], s=size, color=ink(ax), zorder=3)
    handles: list[Any] = []
    for index, label in enumerate(classes):
        key: list[Any] = [Patch(color=_hue(index, len(classes)), alpha=_SHADE, linewidth=0)]
        if labels is not None:
            style: dict[str, Any] = {
                "color": _hue(index, len(classes)),
                "marker": MARKERS[index % len(MARKERS)],
            }
            across, up = points[labels == label].T
            ax.scatter(across, up, s=size, edgecolors=PAPER, linewidths=0.8, zorder=3, **style)
            key.append(Line2D([], [], linestyle="", **style))
        handles.append(tuple(key))
    names = [literal(f"{label:g}" if isinstance(label, float) else label) for label in classes]
    if note:
        handles += ax.plot([], [], color=ink(ax), linewidth=2, label=note)
        names.append(note)
    legend(ax, handles, names)


def _labels(y: Any, count: int) -> NDArray[Any]:
    labels = y.numpy() if isinstance(y, Tensor) else np.asarray(y)
    if labels.ndim == 2:  # a column, or one-hot rows
        labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(1)
    if labels.shape != (count,):
        raise ValueError(f"x has {count} points, but y has shape {np.shape(y)}; give a label each")
    return labels


def _outputs(function: Callable[[Any], Any], points: Floats) -> NDArray[Any]:
    """A row of outputs for each point."""
    rows = []
    with no_grad(), evaluating(function):
        for start in range(0, len(points), _BATCH):
            batch = points[start : start + _BATCH]
            out = np.asarray(function(batch))
            if out.ndim > 2 or out.shape[:1] != (len(batch),):
                raise ValueError(
                    f"the model must give a result for each row, but for points of shape "
                    f"{batch.shape} it gave shape {out.shape}"
                )
            rows.append(out.reshape(len(batch), -1))
    return np.concatenate(rows)


def _scores(
    model: Any, grid: Floats, x: Any, labels: NDArray[Any] | None, threshold: float | None
) -> tuple[list[Any], Floats, str]:
    """The classes, a score for each of them at each grid point, and a note on the boundary."""
    known = [] if labels is None else np.unique(labels).tolist()
    if hasattr(model, "predict") and not isinstance(model, Module):
        predicted = _outputs(lambda batch: model.predict(_in_form_of(x, batch)), grid)
        classes = sorted({*known, *np.unique(predicted).tolist()})
        if len(classes) > 100:
            raise ValueError(f"predict gave {len(classes)} different values; it must give classes")
        return classes, (predicted == np.array(classes)).astype(float), ""
    outputs = floats(_outputs(model, grid))
    width = outputs.shape[1]
    if width > 1:
        if set(known) <= set(range(width)):
            return list(range(width)), outputs, ""
        if len(known) == width:
            return known, outputs, ""
    elif len(known) <= 2:
        classes = known if len(known) == 2 else [-1 if -1 in known else 0, 1]
        if threshold is None:
            threshold = _usual_threshold(model, outputs, x, labels, classes)
        scores = np.hstack([np.full_like(outputs, threshold), outputs])
        jumps = len(np.unique(outputs)) <= 2  # as a step does, which never equals the threshold
        return classes, scores, "" if jumps else f"output = {threshold:g}"
    raise ValueError(
        f"y has {len(known)} classes, but the model has {width} output(s). Give it an output for "
        "each class, or pass an object whose predict() returns classes"
    )


def _in_form_of(x: Any, batch: Floats) -> Any:
    """An estimator that was fitted on a DataFrame expects one, with the same columns."""
    return type(x)(dict(zip(x.columns, batch.T, strict=True))) if hasattr(x, "columns") else batch


def _usual_threshold(
    model: Any, outputs: Floats, x: Any, labels: NDArray[Any] | None, classes: list[Any]
) -> float:
    """0.5 for an output that stands for a label of 0 or 1, and 0 for one read by its sign."""
    if not ((outputs < 0) | (outputs > 1)).any():
        return 0.5
    if labels is None or classes[0] == -1:
        return 0.0
    # A fit to the labels is nearer to them as it is, and a logit after the sigmoid.
    output, wanted = floats(_outputs(model, floats(x)))[:, 0], labels == classes[1]
    is_fit = np.abs(output - wanted).sum() < np.abs(ops.sigmoid(output) - wanted).sum()
    return 0.5 if is_fit else 0.0


def _shade(ax: Axes, across: Floats, up: Floats, scores: Floats, count: int) -> None:
    if scores.shape[-1] == 1:
        scores = np.dstack([scores, scores - 1])
    for index in range(scores.shape[-1]):
        # A class's lead over its best rival crosses 0 between grid points: a smooth boundary.
        lead = np.ma.masked_invalid(scores[..., index] - np.delete(scores, index, -1).max(-1))
        if lead.count() and lead.max() > 0:
            ax.contourf(
                across, up, lead, [0, lead.max()], colors=[_hue(index, count)], alpha=_SHADE
            )
            if lead.min() < 0:
                ax.contour(across, up, lead, [0], colors=[ink(ax)], linewidths=2)
