"""`Film`: when to take a frame, which frames to keep, and the forms in which they are saved."""

from __future__ import annotations

import functools
import operator
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...autograd.modes import is_tracing
from ...files import write_whole
from ...nn import Module
from ...nn.checks import whole
from ...nn.columns import Columns
from ...nn.module import module_behind
from ...nn.named_losses import Score, loss_function
from ..page import framed
from ..text import count
from .camera import Camera, Shot, Values
from .page import page

_MOST_FRAMES = 300  # more seldom fit in the file
_value_of = operator.attrgetter("_value")  # an array that is never overwritten


class Film:
    """A record of a training run, to watch in a browser or a notebook, or as a GIF.

    Call it after each step, or give it to `fit` as the `callback`. It measures the model on `x`
    and `y` in eval mode, and changes nothing in the run.

    Args:
        x, y: Arrays, lists, DataFrames or tensors, with one sample per row.
        loss: A function of (outputs, targets), or a name such as "cross_entropy" or "mse".
        frames: The most to keep, up to 300. They lie closer together early in the run.
        replay: Rows of `x`, up to 12, that the replay of BP1-BP4 must offer. Others are added.
        image: The (height, width) or (channels, height, width) of flat samples, or False if they
            are not pictures. By default, a square number of 49 or more inputs is a picture.
    """

    def __init__(
        self,
        model: Module,
        x: Any,
        y: Any,
        loss: str | Score,
        *,
        frames: int = 120,
        replay: Sequence[int] = (),
        image: tuple[int, ...] | Literal[False] | None = None,
    ) -> None:
        module = module_behind(model)
        if module is None:
            raise TypeError(f"the model must be an nn.Module, not {model!r:.60}")
        self._most = whole("frames", frames, 2)
        if frames > _MOST_FRAMES:
            raise ValueError(f"a film keeps at most {_MOST_FRAMES} frames, not {frames}")
        aim = functools.partial(Camera, module, x, y, loss_function(loss), image, replay, frames)
        self._camera = aim()
        self._shapes = [parameter.shape for parameter in module.parameters()]
        self._shots: list[Shot] = []
        self._calls = 0
        self._due: float = 0  # the call that takes the next frame
        self._unit, self._held_out = "step", np.nan
        self._take()
        self._latest = self._state, list(map(_value_of, self._state))
        # A first `fit` names the model's columns, and may have them in another order than x has.
        is_table = hasattr(x, "columns") or hasattr(y, "columns")
        self._start = (aim, Columns.of(module), self._latest) if is_table else None

    def __call__(self, history: Any = None) -> None:
        """Count a step, and take a frame if one is due. `fit` passes its `history`."""
        self._calls += 1
        if history is not None and isinstance(history, Mapping):
            self._unit, self._held_out = "epoch", (history.get("val_loss") or [np.nan])[-1]
        if self._calls >= self._due:
            self._take()
        # The model may go back to its best weights before the film is saved.
        self._latest = self._state, list(map(_value_of, self._state))

    def _take(self, then: Values = ((), ())) -> None:
        model, shots = self._camera.model, self._shots
        self._state = model.parameters() + model.buffers()
        if is_tracing():
            raise RuntimeError(
                "a film cannot take a frame inside tn.jit or tn.vmap. Call it in your loop, after "
                "the compiled step"
            )
        if shots and self._start:
            (aim, columns, start), self._start = self._start, None
            if columns != Columns.of(model):
                self._camera = aim()
                shots[0] = self._shoot(0, start, np.nan)
        if self._shapes != [parameter.shape for parameter in model.parameters()]:
            self._due = np.inf
            warnings.warn(
                f"the model's parameters changed shape, so the film ends at {self._unit} "
                f"{shots[-1].step}. Make a new Film for the rest of the run",
                stacklevel=3,
            )
            return
        shot = self._shoot(self._calls, then, self._held_out)
        # Frames that are evenly spaced in √step end up twice as far apart as even ones.
        self._due = self._calls + max(2 * (self._calls // self._most), 1)
        if shots and shot.frame["diverged"] and shots[-1].frame["diverged"]:
            return  # more of the same would crowd out the frames that show how it happened
        shots.append(shot)
        if len(shots) > self._most:
            roots = np.sqrt([shot.step for shot in shots])
            del shots[1 + int(np.argmin(roots[2:] - roots[:-2]))]

    def _shoot(self, step: int, then: Values, held_out: float) -> Shot:
        shot = self._camera.shoot(step, then)
        shot.frame["validation"] = np.float64(held_out)
        return shot

    def _whole(self) -> list[Shot]:
        """The frames, with one for the last step even if none was due then."""
        if self._shots[-1].step < self._calls and self._due < np.inf:
            self._take(self._latest)
        return self._shots

    @property
    def steps(self) -> list[int]:
        """The number of calls before each frame. The first, 0, is the model as it was given."""
        return [shot.step for shot in self._whole()]

    @property
    def losses(self) -> list[float]:
        """The loss in each frame."""
        return [float(shot.frame["loss"]) for shot in self._whole()]

    @property
    def html(self) -> str:
        """A page of under 5 MB that needs no other file."""
        return page(self._camera, self._whole(), self._unit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .html or a .gif file. On an error, nothing is written."""
        suffix = Path(path).suffix.lower()
        if suffix == ".html":
            write_whole(path, self.html.encode())
        elif suffix == ".gif":
            from .gif import gif  # it needs the plot extra

            write_whole(path, gif(self._camera, self._whole(), self._unit))
        else:
            raise ValueError(
                f"cannot tell the format of {os.fspath(path)!r}; end the name in .html or .gif"
            )

    def _repr_html_(self) -> str:
        return framed(self.html, "A film of a training run", 700)

    def __repr__(self) -> str:
        return f"<Film of {count(self._calls, self._unit)}; write it with .save('film.html')>"
