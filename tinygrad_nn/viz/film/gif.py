"""A film as a GIF: the panels of its page, without the controls."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np

from ...autograd.op import Array
from ..colors import ALARM, BLUE, FAINT, FRAME, INK, LINE, PALE_GREY, PAPER, VERMILION, rgb
from ..text import number
from .camera import Camera, Shot
from .canvas import Box, Canvas, Image, paled
from .page import MOST_BYTES
from .pictures import evenly, shades
from .scales import staged

_WIDTH, _HEIGHT = 900, 480
_MOST_FRAMES, _COLORS = 48, 128
_MILLISECONDS, _LAST_MILLISECONDS = 120, 2500
_NET, _VIEW, _LOSS = Box(14, 92, 556, 246), Box(598, 76, 288, 272), Box(636, 390, 246, 62)


def gif(camera: Camera, shots: list[Shot], unit: str) -> bytes:
    """The file's bytes. It has fewer frames, if all of them would make it too large."""
    about = camera.about | {"unit": unit, "steps": [shot.step for shot in shots]}
    scene, tracks = staged(about, [shot.frame for shot in shots])
    with np.errstate(all="ignore"):
        chosen = evenly(len(shots), _MOST_FRAMES)
        images = [_Still(scene, tracks, k, camera.thumbnails).draw() for k in chosen]
    while len(data := _encoded(images)) > MOST_BYTES:
        images = [images[k] for k in evenly(len(images), len(images) * 2 // 3)]
    return data


def _encoded(images: list[Any]) -> bytes:
    # With one palette and no dithering, what stays the same from frame to frame costs nothing.
    some = np.vstack([images[k] for k in evenly(len(images), 4)])
    palette = Image.fromarray(some).quantize(_COLORS, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    file, times = io.BytesIO(), [_MILLISECONDS] * len(rest) + [_LAST_MILLISECONDS]
    first.save(file, "GIF", save_all=True, append_images=rest, duration=times, loop=0)
    return file.getvalue()


def _short(value: float, digits: int = 2) -> str:
    rounded = np.float64(f"{value:.{digits}g}")
    return number(rounded, 5).replace("e+", "e").replace("-", "−")


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0


class _Still:
    """One frame."""

    def __init__(
        self, scene: dict[str, Any], tracks: dict[str, Array], k: int, thumbnails: Array
    ) -> None:
        self.scene, self.tracks, self.index, self.thumbnails = scene, tracks, k, thumbnails
        self.now = {name: values[k] for name, values in tracks.items()}
        self.shades = np.array([rgb(color) for color in scene["shades"]])
        self.canvas = Canvas(_WIDTH, _HEIGHT, "#eef1f5")

    def draw(self) -> Any:
        self.canvas.box(Box(0, 0, _WIDTH, 38), PAPER)
        for card in (Box(6, 44, 574, 430), Box(586, 44, 308, 314), Box(586, 364, 308, 110)):
            self.canvas.box(card, PAPER, radius=8)
        self._header()
        self._net()
        self._loss()
        view = {"plane": self._plane, "line": self._line, "image": self._images}
        title = view.get(self.scene["view"], self._guesses)()
        self.canvas.text(_VIEW.x, 60, title, "l", INK, 13, bold=True, room=_VIEW.width)
        return self.canvas.finished()

    def _header(self) -> None:
        steps, now = self.scene["steps"], self.now
        self.canvas.box(Box(16, 16, 380, 6), PALE_GREY, radius=3)
        self.canvas.box(
            Box(16, 16, 6 + 374 * self.index / max(len(steps) - 1, 1), 6), BLUE, radius=3
        )
        figures = [f"{self.scene['unit']} {steps[self.index]:,}", f"loss {_short(now['loss'], 3)}"]
        figures += [f"accuracy {now['accuracy']:.1%}"] if "accuracy" in now else []
        for k, figure in enumerate(figures):
            self.canvas.text(416 + 155 * k, 19, figure, "l", INK, 16, bold=True)
        if now["diverged"]:
            self.canvas.text(20, 326, "Diverged", "l", ALARM, 14, bold=True)

    def _net(self) -> None:
        scene, layers = self.scene, self.scene["layers"]
        pitch = (_NET.width - 84) / max(len(layers), 1)
        middles = [_NET.x + 42, *(_NET.x + 84 + pitch * (k + 0.5) for k in range(len(layers)))]
        counts = [len(scene["inputs"]) or 1, *(layer["shown"] for layer in layers)]
        columns = []
        for middle, count in zip(middles, counts, strict=True):
            gap = min(_NET.height / count, 76)
            side = min(gap * 0.88, pitch * 0.55, 52 if scene["view"] else 22)
            top = _NET.y + (_NET.height - gap * (count - 1) - side) / 2
            columns.append(
                [
                    Box(round(middle - side / 2), round(top + gap * k), round(side), round(side))
                    for k in range(count)
                ]
            )
        self.canvas.text(middles[0], 60, "input", color=INK, bold=True)
        self.canvas.text(_NET.x, 364, "Gradient", "l", INK, bold=True)
        self.canvas.text(_NET.x, 379, "log scale", "l", size=11)
        self.canvas.text(_NET.x, 428, "Activations", "l", INK, bold=True)
        top = max(
            [scene["reach"], *(_largest(self.now[f"weights{k}"]) for k in range(len(layers)))]
        )
        for k, layer in enumerate(layers):
            name = layer["name"] if pitch > 54 else layer["name"].removeprefix("layer ")
            about = layer["about"] if pitch > 80 else layer["activation"]
            if more := layer["width"] - layer["shown"]:
                self.canvas.text(columns[k + 1][-1].x - 2, 338, f"+{more:,}", "r", size=10)
            self.canvas.text(middles[k + 1], 60, name, color=INK, bold=True, room=pitch)
            self.canvas.text(middles[k + 1], 76, about, size=11, room=pitch - 2)
            self._weights(k, columns[k], columns[k + 1], top)
            self._gauges(k, middles[k + 1], pitch)
        for k, column in enumerate(columns):
            for index, box in enumerate(column):
                self.canvas.box(box, PAPER)
                self._unit(k - 1, index, box) if k else self._input(index, box)
                self.canvas.box(box, None, LINE)

    def _weights(self, k: int, before: list[Box], after: list[Box], top: float) -> None:
        weights, start, end = self.now[f"weights{k}"], before[0].x + before[0].width, after[0].x
        if not self.scene["layers"][k]["joined"]:
            y = _NET.y + _NET.height / 2
            self.canvas.line([start + 3, end - 3], y, FRAME, 2)
            cell = min((end - start - 16) / weights.shape[1], 110 / max(weights.shape), 20)
            height, width = np.multiply(weights.shape, cell)
            if cell > 0 and (k or self.scene["view"] != "image"):
                box = Box((start + end - width) / 2, y - height / 2, width, height)
                self.canvas.picture(box, self.shades[shades(weights)])
            return
        t = np.linspace(0, 1, 41)
        x, rise = start + (end - start) * (1.5 * t - 1.5 * t**2 + t**3), t * t * (3 - 2 * t)
        widest = np.clip(30 / math.sqrt(weights.size), 2, 5)
        for at in np.argsort(np.abs(weights), None):
            j, i = divmod(int(at), weights.shape[1])
            weight = weights[j, i]
            share = abs(weight) / top if np.isfinite(weight) else 0.1
            color = VERMILION if weight < 0 else BLUE if np.isfinite(weight) else FAINT
            low, high = (box.y + box.height / 2 for box in (before[i], after[j]))
            strength = round(4 * share**0.7) / 5 + 0.2  # in steps, so that most frames repeat it
            self.canvas.line(
                x,
                low + (high - low) * rise,
                paled(color, strength),
                0.6 + widest * share,
                weight < 0,
            )

    def _input(self, index: int, box: Box) -> None:
        scene = self.scene
        if scene["view"] == "image":
            self.canvas.picture(box, self._pixels(self.thumbnails[0], is_signed=False))
        elif scene["view"] == "line":
            self.canvas.line([box.x, box.x + box.width], [box.y + box.height, box.y], INK, 1.5)
        elif scene["view"] == "plane":
            low, high = scene["limits"][index]
            ramp = self.shades[shades(np.linspace(low, high, 16))]
            self.canvas.picture(box, ramp[::-1, None] if index else ramp[None], smooth=True)
        if scene["inputs"] and scene["view"]:
            self.canvas.text(
                box.x + box.width / 2,
                box.y + box.height + 9,
                scene["inputs"][index],
                color=INK,
                room=90,
            )
        elif scene["inputs"]:
            self.canvas.text(
                box.x - 3, box.y + box.height / 2, scene["inputs"][index], "r", INK, 11, room=36
            )

    def _pixels(self, picture: Array, is_signed: bool = True) -> Array:
        if len(picture) == 3:
            return picture.transpose(1, 2, 0)
        return self.shades[picture[0]] if is_signed else np.dstack([255 - picture[0]] * 3)

    def _unit(self, k: int, index: int, box: Box) -> None:
        tiles = self.now.get(f"tiles{k}")
        if self.now[f"isdead{k}"][index]:
            self.canvas.box(box, PALE_GREY)
            for ends in ([0.3, 0.7], [0.7, 0.3]):
                self.canvas.line(box.across(ends, (0, 1)), box.up([0.3, 0.7], (0, 1)), ALARM, 2)
        elif tiles is not None and self.scene["view"] == "line":
            self._curve(box, tiles[index, 0], (-20 if tiles.min() < 128 else 110, 275), INK, 1.5)
        elif tiles is not None:
            self.canvas.picture(box, self.shades[tiles[index]], self.scene["view"] == "plane")
        elif not k and "pictures" in self.now:
            self.canvas.picture(box, self._pixels(self.now["pictures"][index]))
        else:
            self.canvas.box(box, self.scene["shades"][shades(self.now[f"responses{k}"])[0, index]])

    def _curve(self, box: Box, values: Array, limits: Any, color: str, width: float) -> None:
        x = np.linspace(box.x, box.x + box.width, len(values))
        self.canvas.line(x, box.up(values, limits), color, width)

    def _gauges(self, k: int, middle: float, pitch: float) -> None:
        layer, now, half = self.scene["layers"][k], self.now, min(pitch * 0.3, 30)
        size, bar = now[f"gradient{k}"], Box(middle - half * 0.6, 356, half * 1.2, 36)
        top = float(bar.up(np.log10(size) if size > 0 else -np.inf, self.scene["bars"]))
        self.canvas.box(bar._replace(y=top, height=bar.y + bar.height - top), layer["color"])
        self.canvas.text(
            middle, top - 8, _short(size, 1 + (pitch > 54)), color=INK, size=11, room=pitch
        )
        axis, counts, violin = now[f"axis{k}"], now[f"counts{k}"], Box(0, 404, 0, 48)
        for end in axis:
            self.canvas.line([middle - half, middle + half], violin.up(end, axis), PALE_GREY)
            if pitch > 100:
                self.canvas.text(
                    middle - half - 3,
                    violin.up(end, axis),
                    f"{end:g}".replace("-", "−"),
                    "r",
                    size=10,
                )
        least, most = now[f"ends{k}"].tolist()
        edges = violin.up(np.linspace(least, most, len(counts) + 1), axis)
        for reach, low, high in zip(
            half * np.sqrt(counts / counts.max()), edges, edges[1:], strict=False
        ):
            if reach > 0 and np.isfinite(low):
                self.canvas.box(
                    Box(middle - reach, high, 2 * reach, max(low - high, 1) + 0.5), layer["color"]
                )
        if (dead := now[f"dead{k}"]) > 0:
            self.canvas.text(middle, 464, f"{dead:.0f} dead", color=ALARM, size=11, room=pitch)

    def _loss(self) -> None:
        scene, done = self.scene, self.index + 1
        limits, is_log, last = scene["losses"], scene["logarithmic"], scene["steps"][-1]
        self.canvas.text(_VIEW.x, 377, "Loss", "l", INK, 13, bold=True)
        for level in limits if is_log else (0, limits[1]):
            self.canvas.line([_LOSS.x, _LOSS.x + _LOSS.width], _LOSS.up(level, limits), PALE_GREY)
            self.canvas.text(
                _LOSS.x - 4,
                _LOSS.up(level, limits) + 3 * (level == limits[1]),
                _short(10.0**level if is_log else level),
                "r",
                size=10,
            )
        self.canvas.text(_LOSS.x, 463, "0", size=10)
        self.canvas.text(_LOSS.x + _LOSS.width, 463, f"{last:,} {scene['unit']}s", "r", size=10)
        if scene["validated"]:
            self.canvas.text(_LOSS.x + _LOSS.width, 377, "validation", "r", VERMILION, 11)
        x = _LOSS.across(scene["steps"], (0, last or 1))
        for name, color in (("validation", VERMILION), ("loss", INK)):
            y = _LOSS.up(np.log10(self.tracks[name]) if is_log else self.tracks[name], limits)
            self.canvas.line(x, y, paled(color, 0.2), 1.5)
            self.canvas.line(x[:done], y[:done], color, 2)
            self.canvas.dots(x[done - 1 : done], y[done - 1], color, 0, 3.5)

    def _class_colors(self, classes: Any) -> Array:
        return np.take(self.scene["palette"], classes, mode="wrap")

    def _plane(self) -> str:
        scene, size = self.scene, (int(_VIEW.width), int(_VIEW.height))
        # The outermost values are on the edges, and not half a pixel inside them.
        inner = (0.5, 0.5, *[self.now["field"].shape[-1] - 0.5] * 2)
        resized = (
            Image.fromarray(f).resize(size, Image.Resampling.BILINEAR, inner)
            for f in self.now["field"]
        )
        field = np.stack([np.asarray(each)[::-1] for each in resized])
        labels = np.array(scene.get("y", 0))
        x, y = np.array(scene["x"]).T
        x, y = _VIEW.across(x, scene["limits"][0]), _VIEW.up(y, scene["limits"][1])
        radius = 3.2 if len(x) > 20 else 7
        if scene["task"] != "classes":

            def level(values: Array) -> Array:
                share = np.clip(
                    1.8 * (values - np.mean(scene["span"])) / np.ptp(scene["span"]), -1, 1
                )
                return shades(share, least=1)

            self.canvas.picture(_VIEW, self.shades[level(field[0])])
            colors = np.take(scene["shades"], level(labels[:, 0])) if labels.ndim else INK
            self.canvas.dots(x, y, colors, 0, radius, FAINT)
            return f"Predicted {scene['output']}"
        field = (
            np.stack([np.full_like(field[0], scene["cut"]), field[0]]) if len(field) == 1 else field
        )
        winners, (second, best) = field.argmax(0), np.sort(field, 0)[-2:]
        strength = 0.08 + 0.32 * np.round(4 * np.tanh((best - second) / scene["sure"])) / 4
        colors = np.array([rgb(color) for color in self._class_colors(range(len(field)))])
        pixels = 255 + (colors[winners] - 255) * strength[..., None]
        for axis in (0, 1):
            pixels[np.diff(winners, axis=axis, prepend=winners.take([0], axis)) != 0] = rgb(INK)
        self.canvas.picture(
            _VIEW, np.where(np.isfinite(pixels), pixels, self.shades[0]), smooth=True
        )
        self.canvas.dots(x, y, self._class_colors(labels), labels, radius)
        return "Decision boundary"

    def _line(self) -> str:
        scene, parts, field = self.scene, self.now.get("parts"), self.now["field"]
        box = _VIEW if parts is None else _VIEW._replace(height=160)
        x, labels = (
            box.across(np.ravel(scene["x"]), scene["limits"][0]),
            np.array(scene.get("y", 0)),
        )
        if scene["task"] == "classes":
            y = box.up(labels if len(field) == 1 else 1.1, scene["span"])
            self.canvas.dots(x, y, self._class_colors(labels), labels, 3)
        elif scene["task"]:
            for targets in labels.T:
                self.canvas.dots(x, box.up(targets, scene["span"]), FRAME, 0, 3)
        for k, values in enumerate(field):
            color = str(self._class_colors(k)) if len(field) > 1 else INK
            self._curve(box, values, scene["span"], color, 2.5)
        self.canvas.box(box, None, FRAME)
        if parts is not None:
            lower, reach = (
                Box(box.x, box.y + 182, box.width, _VIEW.height - 182),
                1.1 * _largest(parts),
            )
            self.canvas.text(box.x, lower.y - 10, "each unit's part: w · a", "l")
            for k, values in enumerate(parts):
                self._curve(
                    lower, values, (-reach, reach), scene["parts"][k % len(scene["parts"])], 1.5
                )
            self.canvas.box(lower, None, FRAME)
        return "Fitted curve"

    def _images(self) -> str:
        across = math.ceil(math.sqrt(len(self.now["pictures"])))
        cell = _VIEW.height / across
        for k, picture in enumerate(self.now["pictures"]):
            row, column = divmod(k, across)
            box = Box(_VIEW.x + 10 + column * cell, _VIEW.y + row * cell, cell * 0.93, cell * 0.93)
            self.canvas.picture(box, self._pixels(picture))
            self.canvas.box(box, None, FRAME)
        return "First layer's weights"

    def _guesses(self) -> str:
        if "confusion" in self.now:
            counts = self.now["confusion"]
            signs = 2 * np.eye(len(counts)) - 1
            self.canvas.picture(_VIEW, self.shades[shades(np.sqrt(counts) * signs)])
            return "Labels (down) and answers (across)"
        if self.scene["task"] != "numbers":
            return ""
        span = self.scene["span"]
        self.canvas.box(_VIEW, None, FRAME)
        self.canvas.line(_VIEW.across(span, span), _VIEW.up(span, span), FRAME)
        targets = _VIEW.across(np.array(self.scene["y"])[:, 0], span)
        self.canvas.dots(targets, _VIEW.up(self.now["guesses"], span), BLUE, 0, 3)
        return "Predictions (up) against targets"
