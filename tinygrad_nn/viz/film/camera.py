"""Measuring a model as it stands: one frame, of a size that does not grow with the model."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import nn
from ...autograd import ops
from ...autograd.backward import gradients
from ...autograd.graph import history
from ...autograd.modes import changed_mode, no_grad
from ...autograd.op import Array
from ...autograd.tensor import Tensor
from ...nn.columns import Columns
from ...nn.named_losses import Score
from ..undisturbed import cannot_film, measuring
from . import pictures
from .layers import BOUNDED, Layer, Pass, real, watch
from .pictures import Frame
from .replays import Replays
from .samples import read_samples
from .scene import MOST_OUTPUTS, REFUSALS, Scene

_MOST_PARTS, _MOST_PICTURES, _MOST_CONFUSED = 48, 36, 20
_MATRIX = 24  # rows and columns of a weight that is shown as a picture
_REPLAYED = 9000  # layers, over all the frames and samples: a few seconds of work
# Beyond these, the slope is under a fifth of its largest.
_SATURATED = {"sigmoid": (0.05, 0.95), "tanh": (-0.9, 0.9)}

Values: TypeAlias = tuple[Sequence[Tensor], Sequence[Array]]  # tensors, and what each once held


class Shot(NamedTuple):
    """A frame, and a function that gives the rest of it: the numbers of its replays."""

    step: int
    frame: Frame
    replays: Callable[[], Frame]


class Camera:
    """Takes frames of one model. `about` has what they share, in a form that JSON takes."""

    def __init__(
        self,
        model: nn.Module,
        x: Any,
        y: Any,
        loss: Score,
        image: Any,
        rows: Sequence[int],
        frames: int,
    ) -> None:
        self.model, self._loss = model, loss
        precision = np.result_type(*[p._value.real.dtype for p in model.parameters()] or [float])
        self.replays: Replays | None = None
        self.thumbnails: Array = None
        with measuring(model, loss):
            samples = read_samples(x, y, precision, rows, Columns.of(model))
            self._scene = scene = Scene(model, loss, samples, image, len(set(rows)))
            self.about = scene.described()
            work = frames * (len(scene.first.layers) + self.about["parameters"] // 100_000) + 1
            replayed = scene.chosen[: max(_REPLAYED // work, len(set(rows)), 1)]
            with contextlib.suppress(*REFUSALS):
                self.replays = Replays(model, scene.first, scene.samples.take(replayed), loss)
        if scene.image:
            images = scene.samples.x[scene.chosen].reshape(-1, *scene.image)
            self.thumbnails = pictures.of_samples(images)
        del scene.first  # with its graph
        # State that was not put back, such as another library's, shows as a loss that varies.
        first, second = self._cost(), self._cost()
        if not np.isclose(first, second, 16 * np.finfo(precision).eps, 0, equal_nan=True):
            raise cannot_film("gives another result each time, from some state of its own")

    def _cost(self) -> complex:
        scene = self._scene
        with measuring(self.model, self._loss):
            return complex(scene.cost(self.model(Tensor(scene.samples.x)), scene.samples.y).item())

    def shoot(self, step: int, then: Values) -> Shot:
        """A frame of the model as it is, or with the values that it had `then`."""
        scene = self._scene
        with measuring(self.model, self._loss) as before:
            for tensor, value in zip(*then, strict=True):
                before.keep(tensor)
                tensor._value = value
            is_finite = all(np.isfinite(p._value).all() for p in self.model.parameters())
            frame: Frame = {"loss": np.nan, "diverged": not is_finite}
            replays: Callable[[], Frame] = dict
            # What fails now did not at first, as when a layer refuses NaN. The run must go on.
            with contextlib.suppress(*(REFUSALS if step else ())):
                run = watch(self.model, scene.samples.x)
                replays = self.replays.shoot(run.layers) if self.replays else dict
                frame |= self._of_outputs(run) | self._of_layers(run)
                if scene.grid is not None:
                    with no_grad():
                        frame |= self._over_grid(watch(self.model, scene.grid))
            return Shot(step, {name: pictures.stored(it) for name, it in frame.items()}, replays)

    def _of_outputs(self, run: Pass) -> Frame:
        scene, task = self._scene, self._scene.task
        if task.kind != "classes":
            return {"guesses": run.outputs[scene.points, 0]} if task.kind and not scene.view else {}
        guesses = np.where(np.isnan(run.outputs).any(1), -1, task.guesses(run.outputs))
        frame = {"accuracy": np.mean(guesses == task.targets), "guesses": guesses[scene.chosen]}
        if not scene.view and (count := len(task.classes)) <= _MOST_CONFUSED:
            pairs = (task.targets * count + guesses)[guesses >= 0]
            frame["confusion"] = np.bincount(pairs, minlength=count**2).reshape(count, count)
        return frame

    def _of_layers(self, run: Pass) -> Frame:
        scene, grads = self._scene, None
        try:
            cost = scene.cost(run.result, scene.samples.y)
        except ValueError:  # a loss may refuse the outputs of a run that has diverged
            cost = Tensor(np.nan)
        else:
            grads = _gradients(cost)
        frame = {"loss": real(cost.numpy())}
        for k, layer in self._shown(run):
            found = self._of_units(layer) | self._of_weights(layer, scene.layers[k], grads)
            frame |= {f"{name}{k}": values for name, values in found.items()}
        if scene.image:
            weights = pictures.of_weights(run.layers[0], scene.image)[:_MOST_PICTURES]
            frame["pictures"] = pictures.shades(pictures.small(weights), each=True)
        return frame

    def _shown(self, run: Pass) -> list[tuple[int, Layer]]:
        """The layers that the film shows, with their places in it."""
        shown = self._scene.shown
        return [(shown.index(layer.path), layer) for layer in run.layers if layer.path in shown]

    def _of_units(self, layer: Layer) -> Frame:
        scene, most = self._scene, self._scene.most
        units = layer.units.reshape(-1, layer.units.shape[-1])
        is_dead = ~units.any(0) & bool(layer.bends)
        low, high = _SATURATED.get(layer.activation, (-math.inf, math.inf))
        shape = len(scene.chosen), -1, units.shape[1]
        if len(layer.units) == len(scene.samples.x):
            responses = layer.units[scene.chosen].reshape(shape).mean(1)
        else:  # its samples cannot be told apart
            responses = np.tile(units.mean(0), (len(scene.chosen), 1))
        counts, ends = pictures.histogram(units)
        frame = {
            "counts": counts,
            "ends": ends,
            "spread": units.std(dtype=float),
            "saturated": np.mean((units < low) | (units > high)),
            "dead": is_dead.sum(),
            "isdead": is_dead[:most],
            "responses": responses[:, :most],
        }
        if (
            layer.kind == "convolution"
            and scene.image
            and layer.units.shape[:-3] == scene.samples.rows.shape
        ):
            maps = np.moveaxis(layer.units[scene.chosen[0], ..., :most], -1, 0)
            frame["tiles"] = pictures.shades(pictures.small(maps, 24), each=True)
        return frame

    def _of_weights(
        self, layer: Layer, about: dict[str, Any], grads: dict[Any, Array] | None
    ) -> Frame:
        def gradient(weight: Tensor) -> Array:
            node, is_turned = weight._node, False
            # Each use of W.T has a node of its own, but only W has the sum over them.
            while node is not None and node.op is ops.transpose:
                node, is_turned = node.parents[0], not is_turned
            if grads is None or node not in grads:
                return np.broadcast_to(np.nan if grads is None else 0.0, weight.shape)
            return grads[node].T if is_turned else grads[node]

        if about["joined"]:
            side, matrices = self._scene.most, [layer.matrix, layer.in_rows(gradient(layer.seen))]
        else:
            whole = np.atleast_2d(layer.weights[0]._value, gradient(layer.weights[0]))
            side, matrices = _MATRIX, [real(values).reshape(len(values), -1) for values in whole]
        return {
            "weights": matrices[0][:side, :side],
            "slopes": matrices[1][:side, :side],
            "gradient": math.hypot(*(pictures.length(gradient(each)) for each in layer.weights)),
            "frozen": not any(weight.requires_grad for weight in layer.weights),
        }

    def _over_grid(self, run: Pass) -> Frame:
        scene, is_line = self._scene, self._scene.view == "line"
        fields = None if scene.task.kind == "classes" else MOST_OUTPUTS if is_line else 1
        frame = {"field": pictures.coarse(run.outputs[:, :fields].T.reshape(-1, *scene.sides))}
        side = 31 if sum(layer["shown"] for layer in scene.layers) < 24 else 21
        for k, layer in self._shown(run):
            if layer.units.shape[:-1] == (len(run.x),):
                maps = layer.units[:, : scene.most].T.reshape(-1, *scene.sides)
                maps = maps[:, None, ::4] if is_line else pictures.resampled(maps, side)
                frame[f"tiles{k}"] = pictures.shades(maps, not is_line, layer.activation in BOUNDED)
        last = run.layers[-1] if run.layers else None
        if is_line and last and last.kind == "dense" and last.source:
            hidden = last.source.units
            if hidden.shape == (len(run.x), last.matrix.shape[1]):
                parts = (hidden * last.matrix[0]).T[:_MOST_PARTS, ::2]
                frame["parts"] = pictures.coarse(parts)
        return frame


def _gradients(cost: Tensor) -> dict[Any, Array]:
    """The gradient at each node behind the cost. No `.grad` is touched."""
    if cost._node is None or not cost.requires_grad:
        return {}
    with changed_mode(interpreter=None):
        return gradients(history([cost._node]), np.ones_like(cost._value))
