"""The update rules. Each has PyTorch's arguments and follows its trajectory."""

from __future__ import annotations

import numpy as np

from ..autograd.ops import Array, astype
from ..nn.checks import number
from .bundles import by_element
from .optimizer import Optimizer, Options, Params, State

_FLAGS = ("nesterov", "centered", "amsgrad", "maximize", "decoupled_weight_decay")


def _plain(options: Options) -> Options:
    """Flags as bools and numbers as Python floats, which do not widen float32."""
    return {
        key: bool(value) if key in _FLAGS else value if key == "betas" else number(key, value)
        for key, value in options.items()
    }


def _decay_rate(name: str, value: float) -> float:
    if number(name, value, most=1) == 1:
        raise ValueError(f"{name} must be below 1, or the average would never move")
    return float(value)


def _is_on(momentum: Array) -> bool:
    """A momentum that a schedule varies is an array, whose value a rule may not branch on."""
    return type(momentum) is not float or momentum > 0


def _downhill(p: Array, g: Array, maximize: bool, weight_decay: float) -> Array:
    """The gradient of what is minimised: the loss, plus weight_decay · p² / 2."""
    if maximize:
        g = -g
    return g + p * weight_decay if weight_decay else g


class SGD(Optimizer):
    """Gradient descent, p ← p - lr · g, with optional momentum and weight decay."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay,
            nesterov=nesterov, maximize=maximize,
        )  # fmt: skip

    @staticmethod
    def checked(options: Options) -> Options:
        if options["nesterov"] and (not options["momentum"] or options["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0, and no dampening")
        return _plain(options)

    @staticmethod
    def state_names(options: Options) -> list[str]:
        if not options["momentum"]:
            return []
        return ["momentum_buffer", "step"] if options["dampening"] else ["momentum_buffer"]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        g = _downhill(p, g, options["maximize"], options["weight_decay"])
        new = {}
        if state and _is_on(momentum := options["momentum"]):
            if options["dampening"]:  # the first gradient is taken whole
                g = g * astype(1 - options["dampening"] * np.sign(state["step"]), p.dtype)
                new["step"] = state["step"] + 1
            new["momentum_buffer"] = velocity = state["momentum_buffer"] * momentum + g
            g = g + velocity * momentum if options["nesterov"] else velocity
        return p - g * lr, new


class Adagrad(Optimizer):
    """Descent in which each gradient is divided by the root of the sum of its squares so far."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, lr_decay=lr_decay, weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value, eps=eps, maximize=maximize,
        )  # fmt: skip

    checked = staticmethod(_plain)

    @staticmethod
    def state_names(options: Options) -> list[str]:
        return ["step", "sum"]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        g = _downhill(p, g, options["maximize"], options["weight_decay"])
        total = state["sum"] + g * g
        root = np.sqrt(total + options["initial_accumulator_value"])
        size = lr / astype(1 + state["step"] * options["lr_decay"], p.dtype)
        return p - g * size / (root + options["eps"]), {"step": state["step"] + 1, "sum": total}


class Adadelta(Optimizer):
    """Descent in which each gradient is scaled by the size of recent steps over its own."""

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, rho=rho, eps=eps, weight_decay=weight_decay, maximize=maximize)

    @staticmethod
    def checked(options: Options) -> Options:
        _decay_rate("rho", options["rho"])
        if not number("eps", options["eps"]):
            raise ValueError("eps must be above 0, since it sets the size of the first steps")
        return _plain(options)

    @staticmethod
    def state_names(options: Options) -> list[str]:
        return ["square_avg", "acc_delta"]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        g = _downhill(p, g, options["maximize"], options["weight_decay"])
        rho, eps = options["rho"], options["eps"]
        square = state["square_avg"] * rho + g * g * (1 - rho)
        delta = np.sqrt((state["acc_delta"] + eps) / (square + eps)) * g
        moved = state["acc_delta"] * rho + delta * delta * (1 - rho)
        return p - delta * lr, {"square_avg": square, "acc_delta": moved}


class RMSprop(Optimizer):
    """Descent in which each gradient is divided by its recent root mean square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum,
            centered=centered, maximize=maximize,
        )  # fmt: skip

    @staticmethod
    def checked(options: Options) -> Options:
        _decay_rate("alpha", options["alpha"])
        return _plain(options)

    @staticmethod
    def state_names(options: Options) -> list[str]:
        optional = {"grad_avg": options["centered"], "momentum_buffer": options["momentum"]}
        return ["square_avg", *(name for name, wanted in optional.items() if wanted)]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        g = _downhill(p, g, options["maximize"], options["weight_decay"])
        alpha = options["alpha"]
        square = state["square_avg"] * alpha + g * g * (1 - alpha)
        new = {"square_avg": square}
        if options["centered"]:
            new["grad_avg"] = mean = state["grad_avg"] * alpha + g * (1 - alpha)
            square = np.maximum(square - mean * mean, 0)  # rounding can take a variance below 0
        g = g / (np.sqrt(square) + options["eps"])
        if _is_on(options["momentum"]):
            new["momentum_buffer"] = g = state["momentum_buffer"] * options["momentum"] + g
        return p - g * lr, new


class Adam(Optimizer):
    """Descent along the recent mean gradient, divided by its recent root mean square."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params, lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad,
            maximize=maximize, decoupled_weight_decay=decoupled_weight_decay,
        )  # fmt: skip

    @staticmethod
    def checked(options: Options) -> Options:
        if np.shape(options["betas"]) != (2,):
            raise ValueError(f"betas must be two numbers, not {options['betas']!r}")
        betas = tuple(_decay_rate("each of betas", beta) for beta in options["betas"])
        return _plain({**options, "betas": betas})

    @staticmethod
    def state_names(options: Options) -> list[str]:
        return ["step", "exp_avg", "exp_avg_sq", *["max_exp_avg_sq"] * options["amsgrad"]]

    @staticmethod
    @by_element
    def update(
        p: Array, g: Array, state: State, lr: Array, options: Options
    ) -> tuple[Array, State]:
        (beta1, beta2), decay = options["betas"], options["weight_decay"]
        if decay and options["decoupled_weight_decay"]:
            p, decay = p * (1 - lr * decay), 0.0
        g = _downhill(p, g, options["maximize"], decay)
        step = state["step"] + 1
        mean = state["exp_avg"] * beta1 + g * (1 - beta1)
        square = state["exp_avg_sq"] * beta2 + g * g * (1 - beta2)
        new = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        if options["amsgrad"]:
            new["max_exp_avg_sq"] = square = np.maximum(state["max_exp_avg_sq"], square)
        # The averages start at 0, so they fall short by 1 - beta ** step. Correcting the two
        # scalars instead of the two arrays leaves one root and one division per element.
        root = (1 - beta2**step) ** 0.5
        size = lr * astype(root / (1 - beta1**step), p.dtype)
        eps = astype(root * options["eps"], p.dtype)
        return p - mean * size / (np.sqrt(square) + eps), new


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly, not through the gradient."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = (lr, betas, eps, weight_decay, amsgrad)
        super().__init__(params, *settings, maximize=maximize, decoupled_weight_decay=True)
