"""Numbers as short text, and text as the parts of a Graphviz label."""

from __future__ import annotations

import html
import math
import re
import sys
import unicodedata
from collections.abc import Iterable

import numpy as np

from ..autograd.ops import Array
from .colors import INK

FONT = "DejaVu Sans Mono,Menlo,Consolas,monospace"
FONT_SIZE = 11
LONGEST_NAME = 80

# An array is written out if it has so few elements, or fits in so many rows and columns.
_FEW, _ROWS, _COLUMNS = 12, 8, 6
_LINE = 44  # characters, after which a row of more columns than that wraps
_ONE_TERM = re.compile(r"[\d.]+e[-+]\d+|[^-−+*×/@%^ ]+")
_SEPARATOR = re.compile(r"[\n\r\t]")
# Control characters, what XML forbids, and marks that would reverse the text that follows.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufdd0-\ufdef\ufffe\uffff]"
)


def printable(name: object, most: int = LONGEST_NAME) -> str:
    """A user's text on one line, shortened in the middle to `most` characters."""
    text = _UNPRINTABLE.sub("\ufffd", _SEPARATOR.sub(" ", str(name)))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def is_one_term(words: str) -> bool:
    """Whether text can stand in a formula without brackets, unlike "-2" or "a+b"."""
    return bool(_ONE_TERM.fullmatch(words))


def term(words: str) -> str:
    """`words` as one term of a formula, in brackets if they need them."""
    return words if is_one_term(words) else f"({words})"


def shown(length: int, most: int) -> list[int | None]:
    """The places of a row that are shown: all, or those at the ends. None stands for the rest."""
    if length <= most:
        return list(range(length))
    return [*range((most + 1) // 2), None, *range(length - most // 2, length)]


def number(value: Array, digits: int = 4) -> str:
    """A number to a few significant digits. Only 0 is written as 0."""
    value = np.asarray(value).item()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, complex):
        imaginary = number(value.imag, digits)
        return f"{number(value.real, digits)}{'' if imaginary[0] == '-' else '+'}{imaginary}j"
    if math.isnan(value):
        return "NaN"
    return f"{value + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e+")  # -0.0 + 0.0 is 0


def shape(value: Array) -> str:
    """An array's shape, and its dtype unless that is the default. Empty for a plain number."""
    array = np.asarray(value)
    dtype = "" if array.dtype == np.float64 else array.dtype.name
    return f"{array.shape if array.ndim else ''} {dtype}".strip()


def is_small(value: Array) -> bool:
    """Whether every element of a value is shown."""
    size, columns = np.size(value), (1, *np.shape(value))[-1]
    return 0 < size <= _FEW or (0 < size <= _ROWS * columns and columns <= _COLUMNS)


def numbers(value: Array) -> list[str]:
    """The lines that show a value: a small array in full, and a large one by its statistics."""
    array = np.asarray(value)
    if not array.ndim:
        return [number(array)]
    if not is_small(array):
        return _summary(array) if array.size else ["empty"]
    cells = aligned(array.reshape(-1, array.shape[-1]))
    wraps = array.shape[-1] > _COLUMNS and len(" ".join(cells[0])) + 2 * array.ndim > _LINE
    text = np.array2string(
        (aligned(array.reshape(-1, 1)) if wraps else cells).reshape(array.shape),
        _LINE if wraps else sys.maxsize,
        formatter={"all": str},
        threshold=array.size,
        legacy=False,
    )
    return [line for line in text.splitlines() if line]


def aligned(matrix: Array) -> Array:
    """The text of each element, padded so that the decimal points of a column line up."""
    texts = np.array([number(element) for element in matrix.flat]).reshape(matrix.shape)
    whole, point, fraction = np.char.partition(texts, ".").transpose(2, 0, 1)
    rest = np.strings.add(point, fraction)
    return np.strings.add(
        np.strings.rjust(whole, np.strings.str_len(whole).max(0)),
        np.strings.ljust(rest, np.strings.str_len(rest).max(0)),
    )


@np.errstate(all="ignore")
def _summary(array: Array) -> list[str]:
    counts = {"NaN": np.isnan(array).sum(), "infinite": np.isinf(array).sum()}
    lines = [f"{count:,} of {array.size:,} {what}" for what, count in counts.items() if count]
    finite = array[np.isfinite(array)] if lines else array
    if not finite.size:
        return lines
    if np.iscomplexobj(finite):  # complex numbers have no order
        return [*lines, "absolute values:", *_summary(abs(finite))]
    low, high = finite.min(), finite.max()
    if low == high:
        return [*lines, f"{'the rest' if lines else 'all'} {number(low)}"]
    scale = max(abs(float(low)), abs(float(high)))  # so that squares neither overflow nor vanish
    scaled = finite.astype(np.float64) / scale
    mean, spread = number(scaled.mean() * scale, 3), number(scaled.std() * scale, 3)
    return [*lines, f"{number(low, 3)} to {number(high, 3)}", f"mean {mean}, std {spread}"]


def count(amount: int, noun: str) -> str:
    """Such as "1 op" or "2,000 ops"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def input_name(index: int) -> str:
    """Such as "x₁", for the index 0."""
    return "x" + str(index + 1).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def markup(text: str, color: str = INK, style: str = "", size: float = FONT_SIZE) -> str:
    """`text` for an HTML-like label, where it stays text. `style` is "b", "i" or nothing."""
    # Graphviz expands \N and the like even here, and reads a bare ] as the end of a section.
    escaped = html.escape(text or " ").replace("\\", "\\\\").replace("]", "&#93;")
    styled = f"<{style}>{escaped}</{style}>" if style else escaped
    return f'<font color="{color}" point-size="{size}">{styled}</font>'


def cell(
    lines: Iterable[str] | str,
    color: str = INK,
    style: str = "",
    size: float = FONT_SIZE,
    least: int = 0,
    **attributes: object,
) -> str:
    """A table cell of text, at `least` so wide. With an `id`, it is "a_" and that id in the SVG."""
    lines = [lines] if isinstance(lines, str) else list(lines)
    width = max(room(lines, size), least)
    settings = {"align": "left", "valign": "top", "width": width, **attributes}
    settings["balign"] = settings["align"]
    if "id" in settings:
        settings["title"] = " "  # only a cell with a tooltip or a link keeps its id
    written = " ".join(f'{key}="{value}"' for key, value in settings.items())
    return f"<td {written}>{'<br/>'.join(markup(line, color, style, size) for line in lines)}</td>"


def room(lines: Iterable[str], size: float = FONT_SIZE) -> int:
    """The width of a cell, in points. Graphviz would measure a font that the reader may lack."""
    return math.ceil(max(map(_columns, lines)) * size * 0.603) + 4


def _columns(line: str) -> int:
    if line.isascii():
        return len(line)
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in line)


def table(rows: Iterable[str], spacing: int = 0, padding: int = 2) -> str:
    """An HTML-like table. Each of `rows` is some cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="{padding}">{body}</table>'


def label(rows: Iterable[str], spacing: int = 0, padding: int = 2) -> str:
    """A table as the label of a node or a graph."""
    return f"<{table(rows, spacing, padding)}>"
