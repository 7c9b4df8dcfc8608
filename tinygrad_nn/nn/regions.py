"""Nets of step units that are 1 inside a region of the plane and 0 outside, with no training.

A unit in the first layer tells which side of a line a point is on. A unit in the second is the
AND of some of those: a convex part. A third layer, if there are several parts, is their OR.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..autograd.tensor import TensorLike, as_tensor
from .checks import number, whole
from .init import zeros_
from .mlp import MLP

Floats: TypeAlias = NDArray[Any]
Point: TypeAlias = tuple[int, int]  # coordinates times a power of two, so that tests are exact

MOST_CORNERS = 2000  # of a concave polygon, whose second layer grows with their square


def polygon(vertices: TensorLike) -> MLP:
    """A net that is 1 in a polygon and on its outline. The (x, y) vertices may wind either way.

    A convex polygon takes two layers. A concave one is cut into triangles, and takes three.
    """
    corners, unit = _corners(vertices)
    count = len(corners)
    parts = [list(range(count))] if _is_convex(corners) else list(_triangles(corners))
    # Two triangles share the unit of the cut between them, so no point can fall into a crack.
    units: dict[tuple[int, int], int] = {}
    signs = np.zeros((len(parts), count + len(parts) - 1))
    for row, part in zip(signs, parts, strict=True):
        for start, end in _edges(part):
            if (end, start) in units:
                row[units[end, start]] = -1
            else:
                row[units.setdefault((start, end), len(units))] = 1
    lines = np.array([_left_of(corners[start], corners[end], unit) for start, end in units])
    return _network(lines, signs, 0.5 - (signs > 0).sum(1))


def circle(center: TensorLike = (0, 0), radius: float = 1.0, sides: int = 64) -> MLP:
    """A net that is 1 in the regular polygon drawn round a circle.

    Its corners reach out to radius / cos(π / sides): 0.12% too far for 64 sides.
    """
    middle = as_tensor(center, np.float64).numpy()
    if middle.shape != (2,) or not np.isfinite(middle).all():
        raise ValueError(f"the center must be a finite (x, y), not {center!r}")
    if number("radius", radius) == 0:
        raise ValueError("the radius must be above 0")
    angles = np.arange(whole("sides", sides, least=3)) * (2 * math.pi / sides)
    outward = np.column_stack([np.cos(angles), np.sin(angles)])
    lines = np.column_stack([-outward, radius + outward @ middle])
    return _network(lines, np.ones((1, sides)), np.array([0.5 - sides]))


def union(*regions: MLP | TensorLike) -> MLP:
    """A net that is 1 in any of the regions: nets from this module, or polygons' vertices."""
    if len(regions) == 1 and isinstance(regions[0], list | tuple) and not _is_outline(regions[0]):
        regions = tuple(regions[0])
    if not regions:
        raise ValueError("a union needs at least one region")
    nets = [region if isinstance(region, MLP) else polygon(region) for region in regions]
    if not all(map(_is_region, nets)):
        raise ValueError("union joins nets that were made by polygon, circle or union")
    firsts, ands = [net.layers[0] for net in nets], [net.layers[1] for net in nets]
    lines = np.vstack([np.column_stack([part.weight.data, part.bias.data]) for part in firsts])
    signs = np.zeros((sum(layer.nout for layer in ands), len(lines)))
    row = column = 0
    for layer in ands:
        signs[row : row + layer.nout, column : column + layer.nin] = layer.weight.data
        row, column = row + layer.nout, column + layer.nin
    return _network(lines, signs, np.concatenate([layer.bias.data for layer in ands]))


def _is_outline(items: Sequence[Any]) -> bool:
    return len(items) > 0 and not isinstance(items[0], MLP) and as_tensor(items[0]).ndim < 2


def _is_region(net: MLP) -> bool:
    first, last = net.layers[0], net.layers[-1]
    if any(layer.activation != "step" or layer.bias is None for layer in net.layers):
        return False
    ends_in_or = len(net.layers) == 3 and (last.weight.data == 1).all() and last.bias[0] == -0.5
    return (first.nin, last.nout) == (2, 1) and (len(net.layers) == 2 or bool(ends_in_or))


def _network(lines: Floats, signs: Floats, thresholds: Floats) -> MLP:
    """`lines` has a row (w₁, w₂, b) for each half-plane, and `signs` a row for each convex part."""
    layers: list[tuple[Floats, Any]] = [(lines[:, :2], lines[:, 2]), (signs, thresholds)]
    if len(signs) > 1:
        layers.append((np.ones((1, len(signs))), [-0.5]))
    net = MLP(2, [len(weight) for weight, _ in layers], "step", "step", init=zeros_)
    for layer, (weight, bias) in zip(net.layers, layers, strict=True):
        layer.weight.data, layer.bias.data = weight, bias
    return net


def _left_of(start: Point, end: Point, unit: int) -> tuple[float, float, float]:
    """w₁, w₂ and b, such that w · x + b ≥ 0 on the left of the line from `start` to `end`."""
    w1, w2 = start[1] - end[1], end[0] - start[0]
    scale = 2 ** max(abs(w1), abs(w2)).bit_length()  # unlike the length, this rounds nothing
    return w1 / scale, w2 / scale, -(w1 * start[0] + w2 * start[1]) / (scale * unit)


def _edges(ring: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    return itertools.pairwise([*ring, ring[0]])


def _turn(a: Point, b: Point, c: Point) -> int:
    """Twice the area of the triangle: positive if a, b, c turn left, and 0 if they are in line."""
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])


def _corners(vertices: TensorLike) -> tuple[list[Point], int]:
    """The vertices at which the outline turns, anticlockwise, and the integer that stands for 1."""
    given = as_tensor(vertices, np.float64).numpy()
    if given.ndim != 2 or given.shape[1] != 2 or len(given) < 3:
        raise ValueError(f"a polygon needs three or more (x, y) rows, not shape {given.shape}")
    if not np.isfinite(given).all():
        raise ValueError("a vertex is NaN or infinite")
    exact = [(Fraction(x), Fraction(y)) for x, y in given.tolist()]
    unit = max(coordinate.denominator for point in exact for coordinate in point)
    ring = [(int(p[0] * unit), int(p[1] * unit)) for p, q in _edges(exact) if p != q]
    corners = [b for a, b, c in _neighbours(ring) if _turn(a, b, c) or (a < b) != (b < c)]
    if not any(itertools.starmap(_turn, _neighbours(corners))):
        raise ValueError("the vertices lie on one line, so the polygon has no inside")
    area = sum(_turn(corners[0], a, b) for a, b in _edges(corners))
    return corners if area > 0 else corners[::-1], unit


def _neighbours(ring: list[Point]) -> Iterator[tuple[Point, Point, Point]]:
    return zip(ring[-1:] + ring[:-1], ring, ring[1:] + ring[:1], strict=True)


def _is_convex(corners: list[Point]) -> bool:
    """A five-pointed star also turns left at every corner, but it goes round twice."""
    peaks = sum(a < b > c for a, b, c in _neighbours(corners))
    return peaks == 1 and all(_turn(*corner) > 0 for corner in _neighbours(corners))


def _ranks(corners: list[Point]) -> NDArray[np.intp]:
    """Small integers in the order of the coordinates, for quick tests of bounding boxes."""
    return np.column_stack(
        [np.unique(column, return_inverse=True)[1] for column in np.array(corners, object).T]
    )


def _check_simple(corners: list[Point]) -> None:
    count, starts = len(corners), _ranks(corners)
    low, high = (extreme(starts, np.roll(starts, -1, 0)) for extreme in (np.minimum, np.maximum))
    edges = list(_edges(corners))
    for k, (a, b) in enumerate(edges):
        for other in np.flatnonzero(((low[:k] <= high[k]) & (high[:k] >= low[k])).all(1)):
            c, d = edges[other]
            if k - other in (1, count - 1):  # neighbours share a corner, but must not fold back
                meet = _turn(a, b, c) == _turn(a, b, d) == 0
            else:
                meet = max(_turn(a, b, c) * _turn(a, b, d), _turn(c, d, a) * _turn(c, d, b)) <= 0
            if meet:
                raise ValueError(
                    "the polygon's outline crosses or touches itself. List the vertices in order "
                    "round it, or join several simple polygons with union"
                )


def _triangles(corners: list[Point]) -> Iterator[list[int]]:
    """Cut off ears one by one: corners that turn left and have no other corner inside."""
    count = len(corners)
    if count > MOST_CORNERS:
        raise ValueError(f"a concave polygon may have {MOST_CORNERS} corners, but this has {count}")
    _check_simple(corners)
    ranks, remains = _ranks(corners), np.ones(count, bool)
    before, after = [count - 1, *range(count - 1)], [*range(1, count), 0]
    pending = list(range(count))
    while pending:
        tip = pending.pop()
        ear = [before[tip], tip, after[tip]]
        a, b, c = (corners[k] for k in ear)
        if not remains[tip] or _turn(a, b, c) <= 0:
            continue
        near = remains & ((ranks >= ranks[ear].min(0)) & (ranks <= ranks[ear].max(0))).all(1)
        others = (corners[k] for k in np.flatnonzero(near).tolist() if k not in ear)
        if not any(
            _turn(c, a, p) >= 0 and min(_turn(a, b, p), _turn(b, c, p)) >= 0 for p in others
        ):
            yield ear
            remains[tip], after[ear[0]], before[ear[2]] = False, ear[2], ear[0]
            pending[:0] = ear[0], ear[2]  # only a neighbour can have become an ear
