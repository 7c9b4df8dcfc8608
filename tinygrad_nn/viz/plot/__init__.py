"""Plots on matplotlib. Each draws on the `Axes` it is given, or on a new one, and returns it."""

from .boundary import decision_boundary
from .curves import activation, gradient_sizes, history
from .surface import descent

__all__ = ["activation", "decision_boundary", "descent", "gradient_sizes", "history"]
