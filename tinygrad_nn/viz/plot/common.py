"""What the plots share: their axes, their data and their legends."""

from __future__ import annotations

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
        ax = pyplot.subplots(figsize=(6, 4), layout="constrained")[1]
    return ax


def floats(data: Any) -> Floats:
    """Numbers, arrays or tensors, or lists of them, as a plain array."""
    return as_tensor(data).numpy().astype(np.float64)


def color(index: int) -> str:
    """The colour of a series."""
    return SERIES[index % len(SERIES)]


def ink(ax: Axes) -> Any:
    """The colour of the text, which stands out under a light style and a dark one."""
    return ax.xaxis.label.get_color()


def literal(text: object) -> str:
    """A label that matplotlib shows as it is, where a pair of $ would start a formula."""
    return str(text).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], **style: Any) -> None:
    """A legend of the `handles`, even those whose label starts with an underscore."""
    ax.legend(handles, [handle.get_label() for handle in handles], framealpha=0.9, **style)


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
