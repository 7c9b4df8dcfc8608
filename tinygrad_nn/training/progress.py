"""The progress bar of a run."""

from __future__ import annotations

import sys
from typing import Any

from .batches import Batches
from .history import History


class Progress:
    """A bar over a run's steps. With `show=None` it appears in terminals and notebooks only."""

    def __init__(self, show: bool | None, epochs: int, batches: Batches) -> None:
        if show is None:
            in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
            show = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
        self._epochs, self._steps_per_epoch = epochs, batches.per_epoch
        self._bar: Any = None
        if show:
            from tqdm import tqdm

            if sys.platform == "emscripten":  # or tqdm warns that it cannot start a thread
                tqdm.monitor_interval = 0
            self._bar = tqdm(
                total=epochs * batches.per_epoch,
                miniters=1,
                bar_format="{desc}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            )

    def update(self, steps: int, history: History) -> None:
        """Show that `steps` steps are done in all, with the latest epoch's scores."""
        if self._bar is not None:
            epoch = -(-steps // self._steps_per_epoch)
            self._bar.set_description(f"epoch {epoch}/{self._epochs}", refresh=False)
            self._bar.set_postfix({k: f"{v:.4g}" for k, v in history.last.items()}, refresh=False)
            self._bar.update(steps - self._bar.n)

    def close(self) -> None:
        """Leave the bar as it stands."""
        if self._bar is not None:
            self._bar.close()
