"""A little drawing on Pillow, for the GIF. It draws at twice the size, for smooth edges."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...autograd.op import Array
from ...extras import require
from ..colors import FAINT, PAPER, rgb

Image, ImageDraw, ImageFont = (
    require(f"PIL.{name}", "plot", "a film's GIF") for name in ("Image", "ImageDraw", "ImageFont")
)
_FONTS = Path(require("matplotlib", "plot", "a film's GIF").get_data_path(), "fonts", "ttf")
_SCALE = 2
_SHAPES = ((24, 0), (4, 45), (3, 0), (4, 0), (3, 60), (5, 0))  # corners, and turn in degrees


class Box(NamedTuple):
    """A rectangle, from its top left corner."""

    x: float
    y: float
    width: float
    height: float

    def across(self, values: Any, limits: Any) -> Array:
        """Where values lie, from left to right."""
        return self.x + self.width * _share(values, limits)

    def up(self, values: Any, limits: Any) -> Array:
        """Where values lie, from the bottom to the top. Those beyond the limits are at the edge."""
        return self.y + self.height * (1 - np.clip(_share(values, limits), 0, 1))


def _share(values: Any, limits: Any) -> Array:
    return (np.asarray(values, float) - limits[0]) / (limits[1] - limits[0])


def paled(color: str, strength: float) -> str:
    """A colour mixed with white."""
    return "#" + bytes((255 + (rgb(color) - 255) * strength).astype(np.uint8)).hex()


@functools.cache
def _font(size: int, is_bold: bool) -> Any:
    return ImageFont.truetype(_FONTS / f"DejaVuSans{'-Bold' * is_bold}.ttf", size * _SCALE)


class Canvas:
    """A picture in the making."""

    def __init__(self, width: int, height: int, color: str) -> None:
        self._image = Image.new("RGB", (width * _SCALE, height * _SCALE), color)
        self._pen = ImageDraw.Draw(self._image)

    def finished(self) -> Any:
        """The picture, at its true size."""
        return self._image.reduce(_SCALE)

    def text(
        self, x: float, y: float, text: str, align: str = "m", color: str = FAINT, size: int = 12,
        *, bold: bool = False, room: float = math.inf,
    ) -> None:  # fmt: skip
        """`align` is "l", "m" or "r". Text that is wider than `room` is cut short."""
        font = _font(size, bold)
        while len(text) > 2 and room < math.inf and font.getlength(text) > room * _SCALE:
            text = text[:-2] + "…"
        self._pen.text((round(x) * _SCALE, round(y) * _SCALE), text, color, font, align + "m")

    def box(self, box: Box, fill: str | None, edge: str | None = None, radius: float = 0) -> None:
        """A rectangle, with round corners if there is a `radius`."""
        x, y, width, height = (round(part * _SCALE) for part in box)
        corners = (x, y, x + max(width - 1, 0), y + max(height - 1, 0))
        self._pen.rounded_rectangle(corners, radius * _SCALE, fill, edge, _SCALE)

    def line(self, x: Any, y: Any, color: str, width: float = 1, dashed: bool = False) -> None:
        """A line through points, with a gap wherever one is not finite."""
        points = np.stack(np.broadcast_arrays(x, y), 1) * _SCALE
        is_gap = ~np.isfinite(points).all(1)
        if dashed:
            is_gap |= np.arange(len(points)) % 7 == 6
        for run in np.split(np.arange(len(points)), np.flatnonzero(is_gap)):
            if len(kept := points[run[~is_gap[run]]]) > 1:
                self._pen.line(kept.ravel().tolist(), color, max(round(width * _SCALE), 1))

    def dots(
        self, x: Any, y: Any, colors: Any, kinds: Any, radius: float, edge: str = PAPER
    ) -> None:
        """A marker at each point. Each kind has a shape of its own."""
        for across, up, color, kind in zip(*np.broadcast_arrays(x, y, colors, kinds), strict=True):
            if math.isfinite(across + up):
                corners, turn = _SHAPES[kind % len(_SHAPES)]
                reach = radius * (1 + 1.3 / corners) * _SCALE
                circle = (float(across) * _SCALE, float(up) * _SCALE, reach)
                self._pen.regular_polygon(
                    circle, corners, turn - 45 * (corners == 4), str(color), edge
                )

    def picture(self, box: Box, pixels: Array, smooth: bool = False) -> None:
        """Rows of red, green and blue, stretched to fill the box."""
        x, y, width, height = (round(part * _SCALE) for part in box)
        how = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
        image = Image.fromarray(pixels.astype(np.uint8))
        self._image.paste(image.resize((max(width, 1), max(height, 1)), how), (x, y))
