"""A readable autodiff engine on NumPy that proves its gradients and compiles training steps."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from . import autograd as _autograd
from . import kernels as _kernels  # noqa: F401 (importing it registers the quick forms)
from .autograd.modes import no_grad as no_grad
from .autograd.ops import seed as seed
from .autograd.primitive import primitive as primitive
from .autograd.safety import hints as _hints
from .autograd.safety.anomaly import AnomalyError as AnomalyError
from .autograd.safety.anomaly import detect_anomaly as detect_anomaly
from .autograd.tensor import Tensor as Tensor
from .autograd.tensor import Value as Value
from .maths import *  # noqa: F403
from .maths import linalg as linalg
from .transforms import cond as cond
from .transforms import grad as grad
from .transforms import hessian as hessian
from .transforms import jacobian as jacobian
from .transforms import jvp as jvp
from .transforms import recompute as recompute
from .transforms import scan as scan
from .transforms import value_and_grad as value_and_grad
from .transforms import vjp as vjp
from .transforms import vmap as vmap
from .transforms import while_loop as while_loop

if sys.platform == "emscripten":
    from . import freeing as _freeing  # noqa: F401

if TYPE_CHECKING:
    from . import nn as nn
    from . import optim as optim
    from .check import GradientError as GradientError
    from .check import backprop as backprop
    from .check import gradcheck as gradcheck
    from .compiler import JitError as JitError
    from .compiler import jit as jit
    from .maths import fft as fft
    from .maths import special as special
    from .maths import stats as stats
    from .training.batches import batches as batches
    from .training.checkpoint import CheckpointError as CheckpointError
    from .training.checkpoint import load as load
    from .training.checkpoint import save as save
    from .training.estimators import MLPClassifier as MLPClassifier
    from .training.estimators import MLPRegressor as MLPRegressor
    from .training.evaluation import evaluate as evaluate
    from .training.evaluation import predict as predict
    from .training.history import History as History
    from .training.loop import fit as fit
    from .training.objective import Objective as Objective
    from .training.randomness import random_state as random_state
    from .training.stepper import DivergenceError as DivergenceError
    from .viz import draw as draw
    from .viz import plot as plot
    from .viz.film import Film as Film

__version__ = "0.2.0"

# Loaded on first use, to keep `import tinygrad_nn` quick: name -> "module" or "module:attribute".
_LAZY = {
    "nn": "nn",
    "optim": "optim",
    "fft": "maths.fft",
    "special": "maths.special",
    "stats": "maths.stats",
    "backprop": "check.backprop",
    "gradcheck": "check:gradcheck",
    "GradientError": "check:GradientError",
    "draw": "viz:draw",
    "plot": "viz.plot",
    "Film": "viz.film:Film",
    "jit": "compiler:jit",
    "JitError": "compiler:JitError",
    "fit": "training.loop:fit",
    "batches": "training.batches:batches",
    "predict": "training.evaluation:predict",
    "evaluate": "training.evaluation:evaluate",
    "History": "training.history:History",
    "DivergenceError": "training.stepper:DivergenceError",
    "random_state": "training.randomness:random_state",
    "CheckpointError": "training.checkpoint:CheckpointError",
    "save": "training.checkpoint:save",
    "load": "training.checkpoint:load",
    "Objective": "training.objective:Objective",
    "MLPClassifier": "training.estimators:MLPClassifier",
    "MLPRegressor": "training.estimators:MLPRegressor",
}


def _explain(name: str) -> None:
    globals()[name] = _hints.explained(globals()[name])
    globals()[name].__module__ = __name__  # where pickle will look for it


# A spelling from PyTorch raises with the line to write.
for _name in globals().keys() & {*_hints.CALLED_OTHERWISE.split(), "transpose"}:
    _explain(_name)
_missing = _hints.missing_from(__name__, "torch")
vars(_autograd)["__getattr__"] = _hints.missing_from(_autograd.__name__, "autograd")
vars(linalg)["__getattr__"] = _hints.missing_from(linalg.__name__, "linalg")
vars(linalg)["norm"] = globals()["norm"]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        return _missing(name)
    path, _, attribute = _LAZY[name].partition(":")
    module = importlib.import_module(f"{__name__}.{path}")
    globals()[name] = getattr(module, attribute) if attribute else module
    if name == "load":
        _explain(name)
    return globals()[name]


def __dir__() -> list[str]:
    """The public names, without the modules and helpers that importing leaves here."""
    ours = (name for name, value in globals().items() if _is_ours(value) and name[0] != "_")
    return sorted({*ours, *_LAZY, "linalg"})


def _is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").startswith(__name__)
