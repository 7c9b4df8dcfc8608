"""Line plots: an activation, a training history, and the gradient through the layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...autograd.tensor import Tensor, as_tensor
from ...nn import Module
from ...nn.functional.activations import Activation, activation_function
from ...transforms import vjp
from ..colors import LINE
from ..models import activation_name, evaluating
from .common import MARKERS, Floats, Limits, axes, color, floats, ink, interval, legend, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def activation(function: Activation, ax: Axes | None = None, *, limits: Limits = (-5, 5)) -> Axes:
    """An activation, given by name or as a function, with the derivative that the engine finds."""
    name, phi = activation_name(function), activation_function(function)
    z = np.linspace(*interval(limits, "limits"), 1001)
    with evaluating(phi):
        values, pull = vjp(phi, z)
        is_elementwise = values.shape == z.shape and np.allclose(
            floats(phi(Tensor(z[:500]))), floats(values)[:500], equal_nan=True
        )
    if not is_elementwise:
        raise ValueError(f"{name} does not act on each number alone, so it has no one curve")
    ax = axes(ax)
    hue = color(len(_named_lines(ax)) // 2)
    ax.axhline(0, color=LINE, linewidth=0.6)
    ax.axvline(0, color=LINE, linewidth=0.6)
    curve, slopes = floats(values), floats(pull(np.ones_like(z))[0])
    ax.plot(*_broken(z, curve), color=hue, linewidth=4, label=literal(f"{name}(z)"))
    shade = _mixed(hue, ink(ax))  # so that it shows where it lies on the curve
    ax.plot(*_broken(z, slopes), "--", color=shade, linewidth=2, label=literal(f"{name}′(z)"))
    leak = slopes[0]
    if 0 < abs(leak) < 0.05 * abs(slopes).max() and (slopes[:100] == leak).all():
        # A leaky ReLU's slope is too slight to see, and is all that tells it from a ReLU.
        arrow = {"arrowstyle": "->", "color": hue}
        words, point = f"slope {leak:.3g}, not 0", (z[50], curve[50])
        ax.annotate(words, point, (0, 30), textcoords="offset points", color=hue, arrowprops=arrow)
    ax.set(xlabel="z", xlim=(z[0], z[-1]))
    legend(ax, _named_lines(ax))
    return ax


def _mixed(one: Any, other: Any) -> tuple[float, ...]:
    from matplotlib.colors import to_rgb

    return tuple(np.mean([to_rgb(one), to_rgb(other)], axis=0))


def _broken(z: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A curve with a gap at each jump, where a line would show values that it never takes."""
    with np.errstate(invalid="ignore"):
        steps = abs(np.diff(values))
        beside = np.pad(steps, 2, "edge")
        jumps = (steps > 20 * np.maximum(beside[:-4], beside[4:])) & (steps > 1e-9)
    after = np.flatnonzero(jumps) + 1
    return np.insert(z, after, np.nan), np.insert(values, after, np.nan)


def _named_lines(ax: Axes) -> list[Any]:
    """What earlier calls drew, so that a further curve gets a colour of its own."""
    return [line for line in ax.lines if str(line.get_label())[:6] not in ("", "_child")]


def history(
    series: Mapping[str, Sequence[Any]],
    ax: Axes | None = None,
    *,
    keys: str | Sequence[str] | None = None,
    log: bool = False,
    label: str | None = None,
) -> Axes:
    """Values by epoch, such as the history that `tn.fit` returns, or only its `keys`.

    "val_x" is dashed, in the colour of "x". Accuracies drawn beside other series get their own
    scale, on the right. `log` makes the left scale logarithmic. To compare runs, plot each on the
    same axes with a `label`.
    """
    curves = _curves(series, keys)
    accuracies = [name for name in curves if "accuracy" in name]
    ax = axes(ax)
    right = _right_scale(ax, 0 < len(accuracies) < len(curves))
    earlier = _named_lines(ax) + (_named_lines(right) if right is not ax else [])
    taken = len({line.get_color() for line in earlier})
    quantities = list(dict.fromkeys(name.removeprefix("val_") for name in curves))
    lines = []
    for name, values in curves.items():
        lines += (right if name in accuracies else ax).plot(
            np.arange(1, len(values) + 1),
            values,
            linestyle="--" if name.startswith("val_") else "-",
            linewidth=2,
            markersize=9,
            marker="." if len(values) <= 20 else "",
            color=color(taken + quantities.index(name.removeprefix("val_"))),
            label=literal(name if label is None else f"{label}: {name}"),
        )
    on_left = [name for name in quantities if right is ax or "accuracy" not in name]
    ax.set_xlabel("epoch")
    if on_left:
        ax.set_ylabel(literal(on_left[0]) if len(on_left) == 1 else "")
    ax.locator_params(axis="x", integer=True)
    if log:
        ax.set_yscale("log")
    legend(right, earlier + lines)
    return ax


def _right_scale(ax: Axes, is_needed: bool) -> Axes:
    """The axes for accuracies that an earlier call laid over `ax`, or new ones, or `ax` itself."""
    tag = f"accuracy over {id(ax)}"
    for other in ax.figure.axes:
        if other.get_label() == tag:
            return other
    if not is_needed:
        return ax
    right = ax.twinx()
    right.set(label=tag, ylabel="accuracy")
    return right


def _curves(series: Any, keys: str | Sequence[str] | None) -> dict[str, Floats]:
    if not hasattr(series, "keys"):
        raise TypeError('a history maps names to lists of values, such as {"loss": losses}')
    known = list(series.keys())
    curves = {}
    for key in known if keys is None else [keys] if isinstance(keys, str) else keys:
        if key not in known:
            raise KeyError(f"the history has no {key!r}; it has {known}")
        values = floats(series[key])
        if values.shape[1:] not in ((), (1,)) or not values.ndim:
            raise ValueError(f"{key!r} must hold a number per epoch, but has shape {values.shape}")
        if len(values):
            curves[str(key)] = values.ravel()
    if not curves:
        raise ValueError("the history has no values to plot")
    return curves


def gradient_sizes(
    source: Module | Sequence[Any],
    ax: Axes | None = None,
    *,
    of: str | None = None,
    label: str | None = None,
) -> Axes:
    """The norm of the gradient in each layer, on a logarithmic scale.

    `source` is a model after `backward()`, or a list with an array or a norm for each layer.
    `of` keeps only the parameters of that name: by BP3, "bias" gives ‖δ‖. To compare nets, plot
    each on the same axes with a `label`.
    """
    layers = _gradients(source, of) if isinstance(source, Module) else list(map(_sizes, source))
    if not layers:
        raise ValueError("there are no layers to plot")
    # hypot, because the squares of a vanishing gradient would round to 0.
    sizes = np.array([np.hypot.reduce(g) for g in layers])
    numbers = np.arange(1, len(sizes) + 1)
    ax = axes(ax)
    index = len(ax.lines)
    hue, marker = color(index), MARKERS[index % len(MARKERS)]
    visible = np.isfinite(sizes) & (sizes > 0)
    name = None if label is None else literal(label)
    shown = np.where(visible, sizes, np.nan)
    ax.plot(numbers, shown, marker=marker, ms=8, lw=2.5, color=hue, label=name)
    ax.update_datalim([(1, 1), (len(sizes), 1)], updatey=False)
    ax.set(xlabel="layer", ylabel=literal(f"norm of the {of or 'whole'} gradient"), yscale="log")
    # A logarithmic scale has no place for 0, inf or NaN, which matter most; write them out.
    for number, size in zip(numbers[~visible], sizes[~visible], strict=True):
        edge = 0.02 if size == 0 else 0.95
        ax.text(
            number, edge, f"{size:g}", color=hue, ha="center", transform=ax.get_xaxis_transform()
        )
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    if label is not None:
        legend(ax, _named_lines(ax))
    return ax


def _sizes(gradient: Any) -> Floats:
    """The size of each element, which may be complex."""
    return floats(np.abs(as_tensor(gradient).numpy())).ravel()


def _gradients(model: Module, of: str | None) -> list[Floats]:
    """For each module that holds parameters, the sizes of its gradients. A frozen one gets 0."""
    layers: dict[str, list[Tensor | None]] = {}
    for path, parameter in model.named_parameters():
        owner, _, name = path.rpartition(".")
        if of in (None, name):
            layers.setdefault(owner, []).append(parameter.grad)
    if not layers:
        raise ValueError("the model has no parameters" + (f" named {of!r}" if of else ""))
    found = [[_sizes(g) for g in grads if g is not None] for grads in layers.values()]
    if not any(found):
        raise ValueError("the model has no gradients yet; call loss.backward() first")
    return [np.concatenate(grads) if grads else np.zeros(1) for grads in found]
