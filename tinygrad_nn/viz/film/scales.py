"""The colours and the axes that a film's page and its GIF share."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...autograd.op import Array
from .. import colors
from ..plot.common import around
from .layers import BOUNDED
from .pictures import Frame

_DEPTHS = ("#3b1f7a", "#3d64a8", "#1f9e89", "#9bb814")  # from the first layer to the last
_PARTS = (*colors.SERIES[:6], "#332288", "#8c6d31")  # none that is black, grey or too pale
_RUNAWAY = 1e6  # an axis follows a diverging run up to this many times its start


def tracks(frames: list[Frame]) -> dict[str, Array]:
    """Each measurement over all the frames. A layer that did not run in a frame has NaN there."""
    found = {}
    for name, first in frames[0].items():
        blank = np.full_like(first, 0 if first.dtype == np.uint8 else np.nan)
        column = [frame.get(name, blank) for frame in frames]
        found[name] = np.stack([each if each.shape == blank.shape else blank for each in column])
    return found


@np.errstate(all="ignore")
def staged(scene: dict[str, Any], frames: list[Frame]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The scene with its colours and axes, and the tracks with the axes that change over time."""
    arrays, count = tracks(frames), len(scene["layers"])
    depths = _ramp(_DEPTHS, count)
    layers = [
        layer | {"color": color} for layer, color in zip(scene["layers"], depths, strict=True)
    ]
    is_binary = len(scene["classes"]) == 2
    losses = np.stack([arrays["loss"], arrays["validation"]], 1)
    sizes = np.stack([arrays[f"gradient{k}"] for k in range(count)] or [arrays["loss"]], 1)
    finite = losses[np.isfinite(losses)]
    is_log = bool(finite.size and finite.min() > 0 and finite.max() / 50 > finite.min())
    weights = [np.abs(arrays[f"weights{k}"]).reshape(len(frames), -1) for k in range(count)]
    reach = np.nan_to_num(np.hstack(weights or [np.zeros((len(frames), 1))]).max(1), posinf=0)
    scene = scene | {
        "colors": {name: value for name, value in vars(colors).items() if name.isupper()},
        "shades": [
            colors.ZERO,
            *_ramp((colors.VERMILION, "#f7c99b", "#ffffff", "#9fd0ee", colors.BLUE), 255),
        ],
        "palette": [colors.VERMILION, colors.BLUE] if is_binary else colors.SERIES,
        "parts": _PARTS,
        "layers": layers,
        "validated": bool(np.isfinite(arrays["validation"]).any()),
        "logarithmic": is_log,
        "losses": _decades(losses) if is_log else around(np.append(finite, 0), 0.04),
        "decades": (decades := _decades(sizes)),
        "bars": (min(decades[0], decades[1] - 4), decades[1]),  # so that only a tiny one looks it
        # Weights are seen to grow, but not so far that the first ones cannot be seen.
        "reach": float(min(reach.max(), 3 * reach[0])),
    }
    _scale_outputs(scene, arrays)
    for k, layer in enumerate(layers):
        peers = [j for j in range(count) if layers[j]["activation"] == layer["activation"]]
        arrays[f"axis{k}"] = _axis(np.hstack([arrays[f"ends{j}"] for j in peers]), layer)
    return scene, arrays


def _scale_outputs(scene: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Set "span", the outputs' axis, and "sure", the lead at which a class is deep in colour."""
    field = arrays.get("field")
    finite = np.zeros(1) if field is None else np.append(field[np.isfinite(field)], [0.0])
    is_probability = finite.min() >= 0 and finite.max() <= 1
    scene["sure"] = (
        0.4 if is_probability or scene["cut"] else 1.0 if "−1" in scene["classes"] else 3.0
    )
    scene["span"] = around(np.array(scene["y"]) if scene["task"] == "numbers" else finite, 0.1)
    if scene["task"] == "classes" and scene["view"] == "line":
        assert field is not None
        scene["span"] = (-0.15, 1.3)
        if field.shape[1] > 1 and not is_probability:
            odds = np.exp(field - field.max(1, keepdims=True))
            arrays["field"] = odds / odds.sum(1, keepdims=True)
        elif field.shape[1] == 1 and not scene["cut"]:
            arrays["field"] = (1 + np.tanh(field / 2)) / 2


def _decades(values: Array) -> tuple[float, float]:
    """Powers of ten that hold the positive values, which have a row for each frame."""
    shown = values[np.isfinite(values) & (values > 0)]
    if not shown.size:
        return -1, 0
    first = np.nan_to_num(values[0], posinf=0).max() or shown.max()
    low, high = np.log10([shown.min(), min(shown.max(), first * _RUNAWAY)])
    return math.floor(low), max(float(high), math.floor(low) + 1)


def _axis(ends: Array, layer: dict[str, Any]) -> Array:
    """For each frame, round limits for the activations. Layers of a kind share them."""
    if layer["activation"] in BOUNDED:
        low, high = BOUNDED[layer["activation"]]
        if not ((ends < low) | (ends > high)).any():
            return np.tile(np.array([low, high], np.float32), (len(ends), 1))
    sizes = np.nan_to_num(np.abs(ends), posinf=0).max(1).astype(float)
    sizes[sizes == 0] = 1
    power = 10 ** np.floor(np.log10(sizes))
    tops = power * np.array([1, 2, 3, 5, 10, 10])[np.searchsorted([1, 2, 3, 5, 10], sizes / power)]
    return np.stack([-tops * (ends < 0).any() + 0.0, tops], 1).astype(np.float32)


def _ramp(stops: tuple[str, ...], count: int) -> list[str]:
    """`count` colours that run evenly through the stops."""
    channels = np.array([colors.rgb(stop) for stop in stops]).T
    places = np.linspace(0, len(stops) - 1, count)
    mixed = np.array([np.interp(places, range(len(stops)), channel) for channel in channels])
    return ["#" + bytes(color).hex() for color in mixed.T.round().astype(int).tolist()]
