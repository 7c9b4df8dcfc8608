"""Measuring a model as it stands: one frame, of a size that does not grow with the model."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import nn
from ...autograd.backward import gradients
from ...autograd.graph import history
from ...autograd.modes import changed_mode, no_grad
from ...autograd.op import Array
from ...autograd.tensor import Tensor, as_tensor
from ...nn import functional as F
from ...nn.named_losses import Score, plain_loss
from ..text import printable
from . import pictures
from .layers import BOUNDED, Layer, Watcher
from .replays import Replays
from .samples import MOST_CLASSES, Samples, column_names, image_shape, read_samples, read_task
from .undisturbed import undisturbed

Frame: TypeAlias = dict[str, Array]  # each array has the same shape in every frame

_MOST_LAYERS, _MOST_UNITS, _MOST_TILES = 32, 16, 96
_MOST_OUTPUTS, _MOST_PARTS, _MOST_PICTURES = 10, 48, 36
_MOST_POINTS, _MOST_THUMBNAILS = 400, 12
_WORK = 4_000_000  # numbers that a frame's forward pass may make
_FIELD = 10_000  # numbers for the model's output over the plane
_CURVE = 161
_MATRIX = 24  # rows and columns of a weight that is shown as a picture
_SATURATED = {
    "sigmoid": (0.05, 0.95),
    "tanh": (-0.9, 0.9),
}  # the slope is under a fifth of its most


class Pass(NamedTuple):
    """What one batch did."""

    result: Any  # whatever the model returned
    outputs: Array  # a row for each sample, if it returned that
    layers: list[Layer]
    work: int


class Camera:
    """Takes frames of one model. `scene` has what they share, in a form that JSON takes."""

    def __init__(self, model: nn.Module, x: Any, y: Any, loss: Score, image: Any) -> None:
        self.model, self.loss = model, loss
        dtypes = [parameter.dtype for parameter in model.parameters()]
        with undisturbed(model, loss):
            self.samples = self._affordable(read_samples(x, y, np.result_type(*dtypes or [float])))
            first = self._run(self.samples.x)
            self._cost(first.result, Tensor(self.samples.y))
            self._plan(first, image)
            self._describe(first, column_names(x), column_names(y))
            self.replays = Replays(model, self.samples, self.points, self._cost, self.scene)

    def _affordable(self, samples: Samples) -> Samples:
        """As many as the model can take quickly. A flat x is a column, if the model wants that."""
        if samples.x.ndim == 1:
            try:
                takes_flat = len(samples.x) > 1 and self._run(samples.x).outputs is not None
            except (ValueError, IndexError):
                takes_flat = False
            samples = samples if takes_flat else samples._replace(x=samples.x[:, None])
        few = samples.x[:16]
        try:
            work = self._run(few).work
        except (ValueError, IndexError):  # it may need all the rows. If not, it will say so again.
            work = 0
        return samples.first(max(_WORK * len(few) // (work + 1), len(few)))

    def _run(self, x: Array) -> Pass:
        batch = Tensor(x)
        watcher = Watcher(self.model, batch)
        result = watcher.call(self.model, batch)
        main = result[0] if isinstance(result, tuple | list) and result else result
        has_rows = isinstance(main, Tensor) and main.shape[:1] == (len(x),)
        outputs = main.numpy().reshape(len(x), -1).astype(float) if has_rows else None
        return Pass(result, outputs, watcher.used, watcher.work)

    def _cost(self, result: Any, y: Tensor) -> Tensor:
        if y.ndim == 1 and plain_loss(self.loss) is F.quadratic_cost:
            y = y.reshape(-1, 1)  # it would take two flat vectors for a single sample
        value = self.loss(result, y)
        if value is None or (value := as_tensor(value)).size != 1:
            found = "None" if value is None else f"shape {value.shape}; take its mean"
            raise ValueError(f"the loss must return one number, but returns {found}")
        return value.reshape(())

    def _plan(self, first: Pass, image: Any) -> None:
        """Choose what to show."""
        x, y = self.samples.x, self.samples.y

        def cost_of_constant(output: float, labels: Tensor) -> float:
            return float(self._cost(Tensor(np.full(first.result.shape, output)), labels).item())

        is_plain = isinstance(first.result, Tensor)
        self.task = read_task(
            first.outputs, y, self.loss, cost_of_constant if is_plain else lambda *_: 0.0
        )
        chosen = np.unique(np.linspace(0, len(first.layers) - 1, _MOST_LAYERS).round().astype(int))
        self.shown = {first.layers[k].path: int(k) for k in chosen} if first.layers else {}
        self.most = min(max(_MOST_TILES // max(len(self.shown), 1), 4), _MOST_UNITS)
        self.image = image_shape(x.shape[1:], image)
        if not (first.layers and pictures.of_weights(first.layers[0], self.image) is not None):
            self.image = None
        is_ids = any(isinstance(module, nn.Embedding) for module in self.model.modules())
        width = 0 if first.outputs is None else first.outputs.shape[1]
        self.view, self.grid, self.limits = "image" if self.image else "", None, []
        if x[0].size <= 2 and x.ndim <= 2 and not is_ids and 0 < width <= MOST_CLASSES:
            self._lay_grid(width)
        self.points = np.argsort(np.argsort(self.samples.rows) * 0.6180339887 % 1)[:_MOST_POINTS]
        self.points = self.points[: _MOST_THUMBNAILS if self.image else None]

    def _lay_grid(self, width: int) -> None:
        x = self.samples.x
        limits = [pictures.around(column) for column in x.reshape(len(x), -1).T.astype(float)]
        side = min(math.isqrt(_FIELD // width), 61) | 1 if len(limits) == 2 else _CURVE
        axes = np.meshgrid(*(np.linspace(*pair, side) for pair in limits))
        grid = np.stack(axes, -1).reshape(-1, *x.shape[1:])
        grid = grid.astype(x.dtype if x.dtype.kind == "f" else float)
        try:
            if self._run(grid).outputs is None:
                return
        except (ValueError, IndexError, TypeError):  # its inputs are not points of a continuum
            return
        self.view, self.grid, self.limits = ("line", "plane")[len(limits) - 1], grid, limits
        self.sides = (side,) * len(limits)

    def _describe(self, first: Pass, inputs: list[str], outputs: list[str]) -> None:
        x, task = self.samples.x, self.task
        layers = [self._about(first.layers, k) for k in self.shown.values()]
        count = x[0].size
        names = inputs or [
            f"x{pictures.lowered(k + 1)}" if count > 1 else "x"
            for k in range(min(count, self.most))
        ]
        self.scene: dict[str, Any] = {
            "model": printable(type(self.model).__name__),
            "parameters": sum(parameter.size for parameter in self.model.parameters()),
            "loss": printable(
                getattr(plain := plain_loss(self.loss), "__name__", type(plain).__name__)
            ),
            "view": self.view,
            "task": task.kind,
            "classes": task.classes[:MOST_CLASSES],
            "cut": task.cut,
            "limits": self.limits,
            "shape": x.shape[1:],
            "inputs": names[: self.most] if x.ndim <= 2 and not self.image else [],
            "output": outputs[0] if outputs else "y",
            "depth": len(first.layers),
            "layers": layers,
            "measured": len(x),
            "total": self.samples.total,
            "rows": self.samples.rows[self.points].tolist(),
        }
        if self.scene["inputs"]:
            self.scene["x"] = (
                x[self.points]
                .reshape(len(self.points), -1)[
                    : _MOST_THUMBNAILS if self.grid is None else None, : self.most
                ]
                .astype(float)
                .tolist()
            )
        if task.kind:
            targets = task.targets[self.points]
            self.scene["y"] = (targets[:, :_MOST_OUTPUTS] if targets.ndim > 1 else targets).tolist()
        self.thumbnails = None
        if self.image:
            self.thumbnails = pictures.of_samples(x[self.points].reshape(-1, *self.image))

    def _about(self, layers: list[Layer], k: int) -> dict[str, Any]:
        layer, width = layers[k], layers[k].units.shape[-1]
        before = layers[k - 1] if k else None
        feeding = before.units.shape[-1] if before else self.samples.x[0].size
        is_joined = (
            layer.kind == "dense" and layer.source is before and layer.matrix.shape[1] == feeding
        )
        is_joined &= (
            before.path in self.shown if before else self.samples.x.ndim <= 2 and not self.image
        )
        is_unnamed = re.fullmatch(rf"(layers\.)?\d+|{type(self.model).__name__}", layer.path)
        return {
            "path": printable(layer.path),
            "name": f"layer {k + 1}" if is_unnamed else printable(layer.path),
            "kind": layer.kind,
            "activation": layer.activation,
            "shape": layer.weights[0].shape,
            "width": width,
            "about": f"{width:,} {layer.activation or ('linear' if layer.kind else 'wide')}",
            "shown": min(width, self.most),
            "joined": bool(is_joined),  # each weight is an edge from the column before
            "frozen": not any(weight.requires_grad for weight in layer.weights),
        }

    def shoot(self, then: Any = None) -> Frame:
        """A frame of the model as it is, or with the values of the snapshot `then`."""
        with undisturbed(self.model, self.loss):
            if then is not None:
                then.restore()
            frame = self._measure()
            frame |= self.replays.shoot()
            return {name: pictures.stored(values) for name, values in frame.items()}

    def _measure(self) -> Frame:
        run = self._run(self.samples.x)
        try:
            cost = self._cost(run.result, Tensor(self.samples.y))
        except ValueError:  # a loss may refuse the outputs of a run that has diverged
            cost = Tensor(np.nan)
        with changed_mode(interpreter=None):
            grads = (
                gradients(history([cost._node]), np.ones_like(cost._value))
                if cost.requires_grad
                else {}
            )
        is_finite = all(np.isfinite(p._value).all() for p in self.model.parameters())
        frame: Frame = {"loss": cost.numpy(), "diverged": not is_finite}
        if self.task.kind == "classes":
            guesses = self.task.guesses(run.outputs)
            is_number = ~np.isnan(run.outputs).any(1)
            frame["accuracy"] = np.mean(is_number & (guesses == self.task.targets))
            frame["guesses"] = np.where(is_number, guesses, -1)[self.points]
            if not self.view and (count := len(self.task.classes)) <= 20:
                pairs = (self.task.targets * count + guesses)[is_number]
                frame["confusion"] = np.bincount(pairs, minlength=count**2).reshape(count, count)
        elif self.task.kind and self.grid is None:
            frame["guesses"] = run.outputs[self.points, 0]
        layers = {layer.path: layer for layer in run.layers}
        for k, path in enumerate(self.shown):
            if path in layers:
                found = self._of_layer(layers[path], self.scene["layers"][k], grads)
                frame |= {f"{name}{k}": values for name, values in found.items()}
        if self.image:
            weights = pictures.of_weights(run.layers[0], self.image)[:_MOST_PICTURES]
            frame["pictures"] = pictures.shades(pictures.small(weights), each=True)
        if self.grid is not None:
            with no_grad():
                frame |= self._over_grid(self._run(self.grid))
        return frame

    def _of_layer(self, layer: Layer, about: dict[str, Any], grads: dict[Any, Array]) -> Frame:
        found = [grads.get(w._node, np.zeros(w.shape, w.dtype)) for w in layer.weights]
        units = layer.units.reshape(-1, layer.units.shape[-1])
        is_dead = ~units.any(0) & bool(layer.bends)
        low, high = _SATURATED.get(about["activation"], (-math.inf, math.inf))
        chosen = self.points[:_MOST_THUMBNAILS]
        if len(layer.units) == len(self.samples.x):
            responses = layer.units[chosen].reshape(len(chosen), -1, units.shape[1])
        else:
            responses = np.broadcast_to(units.mean(0), (len(chosen), 1, units.shape[1]))
        counts, ends = pictures.histogram(units)
        frame = {
            "gradient": np.float64(math.hypot(*map(pictures.length, found))),
            "counts": counts,
            "ends": ends,
            "spread": np.float64(units.std(dtype=float)),
            "saturated": np.mean((units < low) | (units > high)),
            "dead": is_dead.sum(),
            "isdead": is_dead[: self.most],
            "responses": responses[:, :, : self.most].mean(1, dtype=float),
        }
        if about["joined"]:
            slopes = grads.get(layer.seen._node, np.zeros_like(layer.seen._value))
            matrices, side = [layer.matrix, layer.in_rows(slopes)], self.most
        else:
            whole = np.atleast_2d(layer.weights[0]._value, found[0])
            matrices, side = [values.reshape(len(values), -1) for values in whole], _MATRIX
        frame["weights"], frame["slopes"] = (matrix[:side, :side] for matrix in matrices)
        if layer.kind == "convolution" and self.image:
            maps = layer.a[self.points[0], : self.most]
            frame["tiles"] = pictures.shades(pictures.small(maps, 20), each=True)
        return frame

    def _over_grid(self, run: Pass) -> Frame:
        outputs = run.outputs if self.task.kind == "classes" else run.outputs[:, :_MOST_OUTPUTS]
        if self.view == "plane" and self.task.kind != "classes":
            outputs = outputs[:, :1]
        frame = {"field": pictures.coarse(outputs.T.reshape(-1, *self.sides))}
        layers = {layer.path: layer for layer in run.layers}
        for k, path in enumerate(self.shown):
            layer = layers.get(path)
            if layer is not None and layer.units.shape[:-1] == (len(outputs),):
                maps = layer.units[:, : self.most].T.reshape(-1, *self.sides)
                maps = (
                    maps[:, None, ::4]
                    if self.view == "line"
                    else pictures.resampled(maps, 31 if self.most * len(self.shown) < 40 else 21)
                )
                least = layer.activation in BOUNDED
                frame[f"tiles{k}"] = pictures.shades(maps, self.view == "plane", least)
        last = run.layers[-1] if run.layers else None
        if self.view == "line" and last and last.kind == "dense" and last.source:
            hidden = last.source.units
            if hidden.shape == (len(outputs), last.matrix.shape[1]):
                frame["parts"] = (hidden * last.matrix[0]).T[:_MOST_PARTS, ::2]
        return frame
