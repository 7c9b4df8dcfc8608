"""How `fit` drives a learning-rate schedule."""

from __future__ import annotations

from typing import Any

from ..optim import OneCycleLR, ReduceLROnPlateau


def by_batch(schedule: Any, epochs: int, per_epoch: int) -> OneCycleLR | None:
    """The schedule, if it is to move on after each batch and not after each epoch."""
    if not isinstance(schedule, OneCycleLR):
        return None
    left, length = schedule.total_steps - schedule.last_epoch, schedule.epoch_length
    if length not in (None, 1, per_epoch):
        raise ValueError(
            f"the OneCycleLR has steps_per_epoch={length}, but an epoch here has {per_epoch} "
            "batches. Give it that number"
        )
    counts_epochs = per_epoch > 1 and (length == 1 or (length is None and left == epochs))
    if left < epochs * (1 if counts_epochs else per_epoch):
        raise ValueError(
            f"the OneCycleLR has {left} steps left, which is too few for {epochs} epochs of "
            f"{per_epoch} batches. Make it with epochs={epochs}, steps_per_epoch={per_epoch}"
        )
    return None if counts_epochs else schedule


def check_direction(schedule: ReduceLROnPlateau, monitor: str, maximize: bool | None) -> None:
    """Refuse a schedule that would take every gain in a score for a loss."""
    if maximize is not None and bool(maximize) != (schedule.mode == "max"):
        raise ValueError(
            f"the ReduceLROnPlateau has mode={schedule.mode!r}, but it watches {monitor!r}, where "
            f"{'higher' if maximize else 'lower'} is better. Change its mode, or fit's monitor"
        )
