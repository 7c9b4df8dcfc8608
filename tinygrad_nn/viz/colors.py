"""The colours of all pictures. The hues are Okabe and Ito's, which colour-blind readers tell apart.

No meaning rests on colour alone: a shape, a dash or a word always goes with it.
"""

import numpy as np
from numpy.typing import NDArray

BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
PURPLE = "#cc79a7"
ORANGE = "#e69f00"
SKY = "#56b4e9"
YELLOW = "#f0e442"
SERIES = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, "#000000", YELLOW, "#999999", "#332288")

# Drawings bring their own paper, so that they read the same on a light page and a dark one.
PAPER = "#ffffff"
INK = "#1b1f24"
FAINT = "#555d66"
LINE = "#6e7781"
GRADIENT = "#9c3d00"
ALARM = "#a3004f"
ZERO = "#c8ced6"
FRAME = "#b6bec8"
PANELS = ("#f3f5f8", "#e6eaf0")  # for modules; nested ones alternate

PALE_BLUE = "#cfe7f7"
PALE_GREEN = "#c9eee0"
PALE_ORANGE = "#ffe2a8"
PALE_PURPLE = "#f1e0eb"
PALE_GREY = "#e9ecef"


def rgb(color: str) -> NDArray[np.float64]:
    """Red, green and blue, from "#rrggbb"."""
    return np.array(list(bytes.fromhex(color[1:])), float)
