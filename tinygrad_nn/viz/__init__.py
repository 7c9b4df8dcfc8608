"""Pictures: computation graphs and network diagrams with `draw`, and plots in `plot`."""

from .drawing import Drawing
from .front import draw

__all__ = ["Drawing", "draw"]
