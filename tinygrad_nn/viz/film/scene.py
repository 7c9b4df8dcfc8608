"""Choosing what a film shows: which samples, which layers and units, and which view."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ... import nn
from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor
from ...nn import functional as F
from ...nn.named_losses import Score, plain_loss
from ..models import activation_name
from ..plot.common import around
from ..text import input_name, printable
from . import pictures
from .layers import Layer, real, watch
from .samples import FEWEST_ROWS, MOST_CHOSEN, MOST_CLASSES, Samples, image_shape, read_task

MOST_OUTPUTS = 10
_MOST_LAYERS, _MOST_UNITS, _MOST_TILES = 22, 16, 96
_MOST_POINTS = 400
_WORK = 4_000_000  # numbers that a frame's forward pass may make
_FIELD = 10_000  # numbers for the model's outputs over the plane
_CURVE = 161
# What a model raises for inputs that it cannot take.
REFUSALS = (ValueError, IndexError, TypeError)


class Scene:
    """What all the frames share, found from a `first` pass."""

    def __init__(
        self, model: nn.Module, loss: Score, samples: Samples, image: Any, wanted: int
    ) -> None:
        """The first `wanted` samples are those that the user chose to follow."""
        self.model, self.loss = model, loss
        samples = self._affordable(samples)
        # In the data's own order, a loss can pair the rows with others that it holds.
        order = np.argsort(samples.rows)
        self.samples = samples.take(order)
        self.first = first = watch(model, self.samples.x)
        self.cost(first.result, self.samples.y)
        self.task = read_task(first, self.samples.y, loss, self.cost)
        self.points = self._points(np.argsort(order), wanted)
        self.chosen = self.points[:MOST_CHOSEN]

        self.shown = [
            first.layers[k].path for k in pictures.evenly(len(first.layers), _MOST_LAYERS)
        ]
        self.most = min(max(_MOST_TILES // max(len(self.shown), 1), 4), _MOST_UNITS)  # units
        self.image = image_shape(first.x.shape[1:], image)
        if not first.layers or pictures.of_weights(first.layers[0], self.image) is None:
            self.image = None
        self.view = "image" if self.image else ""
        self.grid: Array = None  # inputs that cover the line or the plane
        self.limits: list[tuple[float, float]] = []
        self._lay_grid()
        self.layers = [self._about(k) for k, it in enumerate(first.layers) if it.path in self.shown]

    def cost(self, result: Any, y: Array) -> Tensor:
        """The loss, as a scalar."""
        if y.ndim == 1 and plain_loss(self.loss) is F.quadratic_cost:
            y = y[:, None]  # it would take two flat vectors for a single sample
        value = self.loss(result, Tensor(y))
        if value is None or as_tensor(value).size != 1:
            found = "None" if value is None else f"shape {np.shape(value)}; take its mean"
            raise ValueError(f"the loss must return one number, but returns {found}")
        return as_tensor(value).reshape(())

    def _affordable(self, samples: Samples) -> Samples:
        """As many as the model can take quickly. A flat x is a column, if the model wants that."""
        if samples.x.ndim == 1 and not self._takes_flat(samples):
            samples = samples._replace(x=samples.x[:, None])
        try:
            work = watch(self.model, samples.x[:FEWEST_ROWS]).work
        except REFUSALS:  # it may need all the rows. If that is not why, it will say so again.
            return samples
        return samples.take(slice(max(_WORK * FEWEST_ROWS // (work + 1), FEWEST_ROWS)))

    def _takes_flat(self, samples: Samples) -> bool:
        """A formula such as a * x + b does, and its loss then pairs it with a flat y."""
        if samples.y.ndim > 1 or len(samples.x) == 1 or not self._takes(samples.x):
            return False
        try:
            self.cost(watch(self.model, samples.x).result, samples.y)
        except REFUSALS:
            return False
        return True

    def _takes(self, x: Array) -> bool:
        try:
            return watch(self.model, x).outputs is not None
        except REFUSALS:
            return False

    def _points(self, shuffled: Array, wanted: int) -> Array:
        """The samples to plot. The first are the user's, and then come some of every class."""
        classes = self.task.targets[shuffled] if self.task.kind == "classes" else 0 * shuffled
        turns = np.tril(classes[:, None] == classes).sum(1)
        turns[:wanted] = 0
        first = shuffled[np.argsort(turns, kind="stable")[:MOST_CHOSEN]]
        first[wanted:].sort()
        return np.concatenate([first, shuffled[~np.isin(shuffled, first)]])[:_MOST_POINTS]

    def _lay_grid(self) -> None:
        x, outputs = self.first.x, self.first.outputs
        is_ids = any(isinstance(module, nn.Embedding) for module in self.model.modules())
        is_real = x.dtype.kind != "c"
        if x[0].size > 2 or x.ndim > 2 or is_ids or not is_real or self.image or outputs is None:
            return
        limits = [around(column, 0.08) for column in x.reshape(len(x), -1).T.astype(float)]
        fields = outputs.shape[1] if self.task.kind == "classes" else 1
        affordable = _WORK * len(x) // (self.first.work + 1)
        side = math.isqrt(min(_FIELD // fields, max(affordable, 400), 61**2)) | 1
        self.sides = (side, side) if len(limits) == 2 else (_CURVE,)
        axes = np.meshgrid(*(np.linspace(*pair, self.sides[0]) for pair in limits))
        grid = np.stack(axes, -1).reshape(-1, *x.shape[1:])
        grid = grid.astype(x.dtype if x.dtype.kind == "f" else float)
        if fields <= MOST_CLASSES and self._takes(grid):
            self.view, self.grid, self.limits = ("line", "plane")[len(limits) - 1], grid, limits

    def _about(self, k: int) -> dict[str, Any]:
        layer = self.first.layers[k]
        width = layer.units.shape[-1]
        is_unnamed = re.fullmatch(rf"(layers\.)?\d+|{type(self.model).__name__}", layer.path)
        return {
            "path": printable(layer.path),
            "name": f"layer {k + 1}" if is_unnamed else printable(layer.path),
            "kind": layer.kind,
            "activation": layer.activation,
            "about": f"{width:,} {layer.activation or ('linear' if layer.kind else 'wide')}",
            "shape": layer.weights[0].shape,
            "width": width,
            "shown": min(width, self.most),
            "joined": self._is_joined(layer, self.first.layers[k - 1] if k else None),
        }

    def _is_joined(self, layer: Layer, before: Layer | None) -> bool:
        """Whether each of a layer's weights is an edge from a unit of the column before."""
        is_dense = layer.kind == "dense" and len(layer.matrix) == layer.units.shape[-1]
        if not is_dense or layer.source is not before:
            return False
        if before is None:
            return not self.image and self.first.x.shape[1:] == layer.matrix.shape[1:]
        return before.path in self.shown and before.units.shape[-1] == layer.matrix.shape[1]

    def described(self) -> dict[str, Any]:
        """All of it that the page needs, in a form that JSON takes."""
        first, samples, task = self.first, self.samples, self.task
        x = samples.x[self.chosen if self.grid is None else self.points]
        count = min(x[0].size, self.most) if x.ndim <= 2 and not self.image else 0
        numbered = [input_name(k) if count > 1 else "x" for k in range(count)]
        scene = {
            "model": printable(type(self.model).__name__),
            "parameters": sum(parameter.size for parameter in self.model.parameters()),
            "loss": printable(activation_name(plain_loss(self.loss)).replace("φ", "your own")),
            "view": self.view,
            "task": task.kind,
            "classes": task.classes[:MOST_CLASSES],
            "cut": task.cut,
            "limits": self.limits,
            "shape": x.shape[1:] or (1,),
            "inputs": samples.names[:count] or numbered,
            "x": real(x).reshape(len(x), -1)[:, :count].astype(float).tolist(),
            "output": samples.output,
            "depth": len(first.layers),
            "layers": self.layers,
            "measured": len(samples.x),
            "total": samples.total,
            "rows": samples.rows[self.chosen].tolist(),
            "replays": 0,
        }
        if task.kind:
            targets = task.targets[self.points]
            scene["y"] = (targets[:, :MOST_OUTPUTS] if targets.ndim > 1 else targets).tolist()
        return scene
