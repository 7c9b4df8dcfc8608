"""`Film`: when to take a frame, which frames to keep, and the forms in which they are saved."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...autograd.modes import is_tracing
from ...autograd.safety.undo import Snapshot
from ...files import write_whole
from ...nn import Module
from ...nn.checks import whole
from ...nn.module import module_behind
from ...nn.named_losses import Score, loss_function
from ..text import count
from .camera import Camera, Frame
from .page import page

_MOST_FRAMES = 1000


class Film:
    """A record of a training run, to watch in a browser or a notebook, or as a GIF.

    Call it after each step, or give it to `fit` as the `callback`. It measures the model on `x`
    and `y` in eval mode, and changes nothing in the run.

    Args:
        x, y: Arrays, lists, DataFrames or tensors, with one sample per row.
        loss: A function of (outputs, targets), or a name such as "cross_entropy" or "mse".
        frames: The most to keep. They lie closer together early in the run.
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
        image: tuple[int, ...] | Literal[False] | None = None,
    ) -> None:
        module = module_behind(model)
        if module is None:
            raise TypeError(f"the model must be an nn.Module, not {model!r:.60}")
        self._most = whole("frames", frames, 2)
        if frames > _MOST_FRAMES:
            raise ValueError(f"a film keeps at most {_MOST_FRAMES} frames, not {frames}")
        self._camera = Camera(module, x, y, loss_function(loss), image)
        self._frames: list[Frame] = []
        self._steps: list[int] = []
        self._calls = 0
        self._due: float = 0
        self._unit = "step"
        self._held_out = np.nan
        self._latest: tuple[int, Snapshot] | None = None
        self._take()

    def __call__(self, history: Any = None) -> None:
        """Count a step, and take a frame if one is due. `fit` passes its `history`."""
        self._calls += 1
        if history is not None and isinstance(history, Mapping):
            self._note(history)
        if self._calls >= self._due:
            self._take()

    def _note(self, history: Mapping[str, list[float]]) -> None:
        self._unit, self._held_out = "epoch", (history.get("val_loss") or [np.nan])[-1]
        # With `patience`, the model may be put back to an earlier epoch before the film is saved.
        self._latest = self._calls, Snapshot(self._state, random_state=False)

    def _take(self, then: Snapshot | None = None) -> None:
        if is_tracing():
            raise RuntimeError(
                "a film cannot take a frame inside tn.jit or tn.vmap. Call it in your loop, after "
                "the compiled step"
            )
        model, frames, steps = self._camera.model, self._frames, self._steps
        self._state = model.parameters() + model.buffers()
        shapes = [parameter.shape for parameter in model.parameters()]
        if frames and shapes != self._shapes:
            self._due = np.inf
            warnings.warn(
                f"the model's parameters changed shape, so the film ends at {self._unit} "
                f"{steps[-1]}. Make a new Film for the rest of the run",
                stacklevel=3,
            )
            return
        self._shapes = shapes
        frame = self._camera.shoot(then) | {"validation": np.float64(self._held_out)}
        # Frames that are evenly spaced in √step are this far apart at the end.
        self._due = (
            self._calls + max(2 * self._calls // self._most, 1)
            if self._calls >= self._most
            else self._calls + 1
        )
        if frames and frame["diverged"] and frames[-1]["diverged"]:
            return  # more of the same would crowd out the frames that show how it diverged
        frames.append(frame)
        steps.append(self._calls)
        if len(frames) > self._most:
            roots = np.sqrt(steps)
            least_missed = int(np.argmin(roots[2:] - roots[:-2])) + 1
            del frames[least_missed], steps[least_missed]

    def _finish(self) -> None:
        """End on the last step, even if no frame was due then."""
        if self._steps[-1] < self._calls and self._due < np.inf:
            call, values = self._latest or (0, None)
            self._take(values if call == self._calls else None)

    @property
    def steps(self) -> list[int]:
        """The number of calls before each frame. The first frame, 0, is the model as it was given."""
        self._finish()
        return list(self._steps)

    @property
    def losses(self) -> list[float]:
        """The loss in each frame."""
        self._finish()
        return [float(frame["loss"]) for frame in self._frames]

    @property
    def html(self) -> str:
        """A page of under 5 MB that needs no other file."""
        self._finish()
        return page(self._camera, self._frames, self._steps, self._unit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .html or a .gif file. On an error, nothing is written."""
        suffix = Path(path).suffix.lower()
        if suffix == ".html":
            write_whole(path, self.html.encode())
        elif suffix == ".gif":
            from .gif import gif

            self._finish()
            write_whole(path, gif(self._camera, self._frames, self._steps, self._unit))
        else:
            raise ValueError(
                f"cannot tell the format of {os.fspath(path)!r}; end the name in .html or .gif"
            )

    def _repr_html_(self) -> str:
        from ..page import framed

        return framed(self.html, "A film of a training run")

    def __repr__(self) -> str:
        return f"<Film of {count(self._calls, self._unit)}; write it with .save('film.html')>"
