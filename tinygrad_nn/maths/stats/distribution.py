"""What distributions share: SciPy's arguments, and what happens outside the support.

A formula is only ever given harmless values. Any other is replaced on the way in, and its result
on the way out, so that no derivative of any order meets a NaN.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np

from ...autograd import ops
from ...autograd.fast.large import fusable
from ...autograd.modes import current_mode
from ...autograd.tensor import Tensor, TensorLike, apply, as_tensor, operand
from .. import elementwise
from ..elementwise import isnan, log, log1p
from ..special import shared_dtype

Domain: TypeAlias = Callable[[Tensor], Tensor]  # where a parameter is valid; 1 always is


def where(is_usual: Tensor, usual: TensorLike, rare: TensorLike) -> Tensor:
    """`tn.where`, with no op if it would change nothing, as it seldom does here."""
    is_plain = isinstance(usual, Tensor) and current_mode().interpreter is None
    if is_plain and is_usual.shape in ((), usual.shape) and is_usual._value.all():  # type: ignore[union-attr]
        return usual  # type: ignore[return-value]
    return elementwise.where(is_usual, usual, rare)


def positive(x: Tensor) -> Tensor:
    return x > 0


def real(x: Tensor) -> Tensor:
    return ~isnan(x)


@np.errstate(all="ignore")
def _rounded(dtype: np.dtype[Any], formula: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    return as_tensor(formula(*(as_tensor(x, np.float64) for x in operands)), dtype)


_rounded_as_one = fusable(_rounded)


def in_double(
    formula: Callable[..., Tensor], *arguments: TensorLike, run: Callable[..., Tensor] = _rounded
) -> Tensor:
    """`formula` worked in float64, and rounded: a log density is a sum of terms that cancel."""
    operands = list(map(operand, arguments))
    floats = (
        x if isinstance(x, Tensor) and x.dtype.kind == "f" else as_tensor(x, np.float64)
        for x in operands
    )
    return run(shared_dtype(*operands), formula, *floats)


@dataclasses.dataclass(frozen=True)
class _Checked:
    """`formula(x, *parameters)`, but NaN, as in SciPy, where a parameter is not valid."""

    formula: Callable[..., Tensor]
    domains: tuple[Domain, ...]

    def __call__(self, x: Tensor, *parameters: Tensor) -> Tensor:
        valid = [domain(p) for domain, p in zip(self.domains, parameters, strict=True)]
        out = self.formula(x, *(where(ok, p, 1) for ok, p in zip(valid, parameters, strict=True)))
        return where(functools.reduce(Tensor.__and__, [*valid, real(x)]), out, math.nan)


class Frozen:
    """A distribution with its parameters given: `norm(0, 2).logpdf(x)`."""

    def __init__(self, distribution: Any, /, *args: Any, **kwargs: Any) -> None:
        self.dist, self.args, self.kwds = distribution, args, kwargs

    def __getattr__(self, name: str) -> Callable[[TensorLike], Tensor]:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self.dist, name)
        return lambda x: method(x, *self.args, **self.kwds)


class Distribution:
    """A distribution of one number. Its methods take (x, *shapes, loc, scale), as SciPy's do."""

    shapes: ClassVar[dict[str, Domain]] = {}
    _point = "x"  # the name of the first argument
    _placing: ClassVar[dict[str, tuple[Domain, int]]]  # loc and perhaps scale, with their defaults

    def __init__(self) -> None:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        shapes = [inspect.Parameter(name, kind) for name in (self._point, *self.shapes)]
        rest = [inspect.Parameter(name, kind, default=x) for name, (_, x) in self._placing.items()]
        self._signature = inspect.Signature(shapes + rest)
        self._domains = (*self.shapes.values(), *(domain for domain, _ in self._placing.values()))

    def __call__(self, *args: TensorLike, **kwargs: TensorLike) -> Frozen:
        self._arguments((0, *args), kwargs)
        return Frozen(self, *args, **kwargs)

    def cdf(self, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The probability of x or less."""
        return self._run(functools.partial(self._tail, self._cdf, 0, 1), args, kwargs)

    def sf(self, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The probability of more than x."""
        return self._run(functools.partial(self._tail, self._sf, 1, 0), args, kwargs)

    def logcdf(self, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The logarithm of `cdf`."""
        return self._run(functools.partial(self._tail, self._logcdf, -math.inf, 0), args, kwargs)

    def logsf(self, *args: TensorLike, **kwargs: TensorLike) -> Tensor:
        """The logarithm of `sf`."""
        return self._run(functools.partial(self._tail, self._logsf, 0, -math.inf), args, kwargs)

    # These take a standardised x within the support, and then the shapes.
    _cdf: Callable[..., Tensor]
    _sf: Callable[..., Tensor]
    # (formula, value below the support, value above it, x, *parameters)
    _tail: Callable[..., Tensor]

    def _logcdf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return _log_of(self._cdf(z, *shapes), self._sf(z, *shapes))

    def _logsf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return _log_of(self._sf(z, *shapes), self._cdf(z, *shapes))

    def _arguments(self, args: Any, kwargs: Any) -> tuple[Any, ...]:
        try:
            call = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{error}: the arguments are {self._signature}") from None
        call.apply_defaults()
        return call.args

    def _run(self, formula: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
        return in_double(_Checked(formula, self._domains), *self._arguments(args, kwargs))

    def _run_density(self, formula: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
        checked = _Checked(formula, self._domains)
        return in_double(checked, *self._arguments(args, kwargs), run=_rounded_as_one)


class Incomplete(Distribution):
    """A distribution whose `cdf` is an incomplete gamma or beta function."""

    _is_upper = False  # `cdf` is the part of the integral above its point
    _integral: Callable[..., tuple[Tensor, ...]]  # (a, x), or (a, b, x)

    def _cdf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return _part(self._is_upper, *self._integral(z, *shapes))

    def _sf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return _part(not self._is_upper, *self._integral(z, *shapes))

    def _logcdf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return log_part(self._is_upper, *self._integral(z, *shapes))

    def _logsf(self, z: Tensor, *shapes: Tensor) -> Tensor:
        return log_part(not self._is_upper, *self._integral(z, *shapes))


def _part(upper: bool, *arguments: Tensor) -> Tensor:
    pair = (ops.gammainc, ops.gammaincc) if len(arguments) == 2 else (ops.betainc, ops.betaincc)
    return apply(pair[upper], *arguments)


def log_part(upper: bool, *arguments: Tensor) -> Tensor:
    """The logarithm of an incomplete function, also where that underflows."""
    p, x, is_gamma = _part(upper, *arguments), arguments[-1], len(arguments) == 2
    is_far = (p < ops.UNDERFLOW) & (x > 0) & (x < (math.inf if is_gamma else 1))
    for shape in arguments[:-1]:  # a tiny shape makes p tiny even where x is not far out
        is_far = is_far & (shape > math.sqrt(ops.UNDERFLOW))
    tail = ops.log_gamma_tail if is_gamma else ops.log_beta_tail
    far = apply(tail, *(where(is_far, each, 0.5) for each in arguments), upper)
    return where(is_far, far, _log_of(where(is_far, 0.5, p), _part(not upper, *arguments)))


def _log_of(p: Tensor, rest: Tensor) -> Tensor:
    """log p, given also 1 - p, which has more digits where p is near 1."""
    small = where(p == 0, -math.inf, log(where(p == 0, 1, p)))
    return where(p > 0.5, log1p(-where(p > 0.5, rest, 0)), small)
