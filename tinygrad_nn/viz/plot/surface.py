"""The path that an optimizer takes over a cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autograd.modes import no_grad
from ...autograd.tensor import Tensor
from ...nn.checks import whole
from ..colors import FAINT, LINE, PAPER
from .common import MARKERS, Floats, Limits, around, axes, color, floats, interval, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIVERGED = 20  # times the cost at the start


def descent(
    cost: Callable[[Tensor], Any],
    path: Any,
    ax: Axes | None = None,
    *,
    limits: Any = None,
    resolution: int = 60,
) -> Axes:
    """A `path` of points over the contours of `cost`, a function of one tensor of two numbers.

    For a cost of one number, the path goes over its curve. A dict of paths by name compares
    optimizers. On 3-D axes the cost is a surface. `limits` has a (low, high) for each variable,
    and defaults to a frame round the paths, which one that diverges runs out of.
    """
    named = path if isinstance(path, Mapping) else {"": path}
    paths = {name: floats(points) for name, points in named.items()}
    shape = _shape_of_a_point(paths)
    paths = {name: points.reshape(len(points), -1) for name, points in paths.items()}

    def costs(points: Floats) -> Floats:
        with no_grad(), np.errstate(all="ignore"):  # the frame may reach outside the domain
            values = [floats(cost(Tensor(point.reshape(shape)))) for point in points]
        if values[0].size != 1:
            raise ValueError(f"the cost must be one number, but has shape {values[0].shape}")
        return np.ravel(values)

    along = {name: costs(points) for name, points in paths.items()}
    has_height = math.prod(shape) == 1 or getattr(ax, "name", "") == "3d"
    frame = _frame(paths, along, has_height) if limits is None else floats(limits).reshape(-1, 2)
    if len(frame) != (variables := math.prod(shape)):
        raise ValueError(f"limits needs a (low, high) for each of {variables} variables")
    count = whole("resolution", resolution, 2) * (4 if len(frame) == 1 else 1)
    grid = np.meshgrid(*(np.linspace(*interval(side, "limits"), count) for side in frame))
    heights = costs(np.stack(grid, -1).reshape(-1, len(frame))).reshape(grid[0].shape)
    if not np.isfinite(heights).any():
        raise ValueError(
            f"the cost is nowhere finite within {np.array(frame).tolist()}; give other limits"
        )
    ax = axes(ax)
    _background(ax, grid, np.ma.masked_invalid(heights), np.concatenate([*paths.values()]))
    lines = []
    for index, (name, points) in enumerate(paths.items()):
        track = [*points.T, along[name]] if has_height else list(points.T)
        style: dict[str, Any] = {"color": color(index), "zorder": 3}
        marker = MARKERS[index % len(MARKERS)]
        lines += ax.plot(*track, marker=marker, ms=5, lw=2, label=literal(name), **style)
        ax.plot(*(axis[:1] for axis in track), "o", ms=11, mfc=PAPER, mew=2.5, **style)
        ax.plot(*(axis[-1:] for axis in track), "*", ms=20, mec=PAPER, color=color(index), zorder=4)
    if isinstance(path, Mapping):
        legend(ax, lines)
    return ax


def _shape_of_a_point(paths: Mapping[Any, Floats]) -> tuple[int, ...]:
    shapes = {points.shape[1:] for points in paths.values()}
    usable = all(
        points.ndim and len(points) and np.isfinite(points[0]).all() for points in paths.values()
    )
    if not usable or len(shapes) != 1 or np.prod(next(iter(shapes))) not in (1, 2):
        found = ", ".join(str(points.shape) for points in paths.values()) or "none"
        raise ValueError(
            "a path is a list of points that starts at a finite one, in shape (steps, 2) or "
            f"(steps,); the shapes given are {found}"
        )
    return shapes.pop()


def _frame(paths: Mapping[Any, Floats], costs: Mapping[Any, Floats], centred: bool) -> list[Limits]:
    """Round the paths, but not round where one diverges: that would shrink the rest to a dot.

    A path comes down one side of a valley. A frame `centred` on its lowest point shows them all.
    """
    first = np.abs(np.concatenate([along[:2] for along in costs.values()]))
    most = _DIVERGED * float(first.max(initial=0, where=np.isfinite(first))) or math.inf
    kept = [points[costs[name] < most] for name, points in paths.items()]
    visited = np.concatenate(kept + [points[:1] for points in paths.values()])
    if centred:
        heights = np.concatenate(list(costs.values()))
        lowest = np.where(np.isfinite(heights), heights, np.inf).argmin()
        visited = np.concatenate(
            [visited, 2 * np.concatenate(list(paths.values()))[lowest] - visited]
        )
    return [around(column, 0.05 if centred else 0.25) for column in visited.T]


def _background(ax: Any, grid: Any, heights: Any, visited: Floats) -> None:
    """Draw the cost: as a curve, as a surface, or by its contours."""
    ax.set_xlim(grid[0].min(), grid[0].max())
    if len(grid) == 1:
        ax.plot(grid[0], heights, color=LINE, linewidth=2.5)
        ax.set(xlabel="v", ylabel="cost", ylim=around(heights.compressed(), 0.08))
        return
    ax.set(xlabel="v₁", ylabel="v₂", ylim=(grid[1].min(), grid[1].max()))
    if ax.name == "3d":
        ax.computed_zorder = False  # or the surface hides the paths that lie on it
        mesh = {"rcount": 30, "ccount": 30, "edgecolor": LINE, "linewidth": 0.3}
        ax.plot_surface(*grid, heights.filled(np.nan), cmap="summer_r", **mesh)
        ax.set(zlabel="cost", zlim=around(heights.compressed(), 0.02))
        ax.zaxis.labelpad = ax.zaxis.label.get_fontsize()
        ax.locator_params(nbins=4)
        if (ax.elev, ax.azim) == (30, -60):  # unless a view was chosen, look into the valley
            ax.view_init(elev=48)
        return
    # Levels by area, not by height, so that a flat valley gets contours too.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0, 1, 12) ** 2))
    if len(levels) > 1:
        greys = [str(shade) for shade in np.linspace(1, 0.78, len(levels) - 1)]
        ax.contourf(*grid, heights, levels, colors=greys)
        contours = ax.contour(*grid, heights, levels, colors=LINE, linewidths=0.8, linestyles="-")
        places = [_clear_place(line, grid, visited) for line in contours.get_paths()[4:-1:2]]
        if places := [place for place in places if place is not None]:
            ax.clabel(contours, manual=places, fmt="%.3g", fontsize="small", colors=FAINT)


def _clear_place(contour: Any, grid: Any, visited: Floats) -> Any:
    """The point of a contour that is furthest from the paths and the frame, for its label."""
    low, size = np.min(grid, axis=(1, 2)), np.ptp(grid, axis=(1, 2))
    points = (contour.vertices - low) / size
    steps = (np.clip(visited[:: 1 + len(visited) // 300], low, low + size) - low) / size
    taken = np.concatenate([steps, *np.linspace(steps[:-1], steps[1:], 8)])
    to_path = np.nanmin(np.linalg.norm(points[:, None] - taken, axis=-1), axis=1)
    room = np.minimum(to_path, 2 * np.minimum(points, 1 - points).min(1))
    return contour.vertices[room.argmax()] if room.max(initial=0) > 0.1 else None
