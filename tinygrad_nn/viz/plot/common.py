"""What the plots share: their axes, their data and their legends."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...autograd.tensor import as_tensor
from ...extras import require
from ..colors import SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Floats: TypeAlias = NDArray[np.float64]
Limits: TypeAlias = tuple[float, float]

MARKERS = "os^DvP*X<>"


def axes(ax: Axes | None) -> Axes:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot", "tn.plot")
        ax = pyplot.subplots(figsize=(6, 4.5), layout="constrained")[1]
    return ax


def floats(data: Any) -> Floats:
    """Numbers, arrays or tensors, or lists of them, as a plain array."""
    return as_tensor(data, np.float64).numpy()


def color(index: int) -> str:
    """The colour of a series."""
    return SERIES[index % len(SERIES)]


def ink(ax: Axes) -> Any:
    """The colour of the text, which stands out under a light style and a dark one."""
    return ax.xaxis.label.get_color()


def literal(text: object) -> str:
    """A label that matplotlib shows as it is, where a pair of $ would start a formula."""
    return str(text).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str] | None = None) -> None:
    """A legend under the axes, where it hides nothing and cannot be taken for data."""
    from matplotlib.transforms import offset_copy

    figure: Any = ax.get_figure(root=True)
    # Given in full, because matplotlib would drop a label that starts with an underscore.
    labels = labels or [handle.get_label() for handle in handles]
    drop = 3.8 * float(ax.xaxis.label.get_fontsize())  # in points: past the ticks and their label
    under = offset_copy(ax.transAxes, figure, y=-drop, units="points")
    style: dict[str, Any] = {"loc": "upper center", "frameon": False, "borderaxespad": 0}
    style |= {"borderpad": 0, "columnspacing": 1.2, "handlelength": 2.0, "handletextpad": 0.5}
    even = {math.ceil(len(handles) / rows) for rows in range(1, len(handles) + 1)}
    for columns in sorted((count for count in even if count <= 10), reverse=True):
        box = ax.legend(
            handles, labels, ncols=columns, bbox_to_anchor=(0.5, 0), bbox_transform=under, **style
        ).get_window_extent()
        if box.width <= 1.1 * ax.bbox.width:
            break
    if figure.get_layout_engine() is None and (cell := ax.get_subplotspec()) is not None:
        # Nothing else will make room, so take it from the axes, as a colour bar does.
        left, bottom, width, height = cell.get_position(ax.figure).bounds  # type: ignore[arg-type]
        room = min((box.height + 0.1 * figure.dpi) / ax.figure.bbox.height, height / 2)
        ax.set_position((left, bottom + room, width, height - room))
        ax.set_in_layout(True)


def interval(limits: Any, name: str) -> Limits:
    """`limits` as (low, high)."""
    pair = floats(limits)
    if pair.shape != (2,) or not np.isfinite(pair).all() or pair[0] >= pair[1]:
        raise ValueError(f"{name} must be finite (low, high) with low < high, not {limits!r}")
    return float(pair[0]), float(pair[1])


def around(values: Floats, margin: float) -> Limits:
    """An interval that holds the finite `values`, with a `margin` of its width on each side."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    pad = margin * (high - low) or 0.5 * abs(high) or 1.0
    return low - pad, high + pad
