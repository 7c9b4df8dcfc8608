"""Loading saved state into live tensors: all of it, or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..autograd.data import HiddenValueError
from ..autograd.ops import Array
from ..autograd.tensor import Tensor, as_tensor
from ..autograd.writes.assignment import held
from .atomic import set_all
from .checks import bare

_MOST_LISTED = 8


class UnmatchedKeys(NamedTuple):
    """What `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The present values. Later training does not change them."""
    return {key: held(tensor) for key, tensor in tensors.items()}


def load_into(
    targets: Mapping[str, Tensor], state: Mapping[str, Any], owner: str, strict: bool = True
) -> UnmatchedKeys:
    """Give each of `targets` its value from `state`, once every value is known to fit."""
    values, unmatched = matched(targets, state, owner, strict)
    set_all(values.items())
    return unmatched


def check_is_state(state: Any) -> None:
    """Refuse what is not a state dict."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dict from state_dict() or tn.load(path), "
            f"not a {type(state).__name__}"
        )


def matched(
    targets: Mapping[str, Tensor], state: Mapping[str, Any], owner: str, strict: bool = True
) -> tuple[dict[Tensor, Array], UnmatchedKeys]:
    """The bare value that `state` has for each of `targets`, or an error. Nothing is written."""
    check_is_state(state)
    # A tied tensor needs only one of its names, which is all that other libraries save.
    given = {target for key, target in targets.items() if key in state}
    unmatched = UnmatchedKeys(
        [key for key, target in targets.items() if target not in given],
        [key for key in state if key not in targets],
    )
    faults = []
    if strict:
        faults += [f"{key!r} is missing" for key in unmatched.missing_keys]
        faults += [f"{key!r} is unexpected" for key in unmatched.unexpected_keys]

    values: dict[Tensor, tuple[str, Tensor]] = {}
    for key, target in targets.items():
        if key not in state:
            continue
        try:
            value = _fitted(state[key], target)
        except HiddenValueError:
            raise  # tn.jit's own refusal
        except (TypeError, ValueError) as error:
            faults.append(f"{key!r}: {error}")
            continue
        twin, earlier = values.setdefault(target, (key, value))
        is_other = twin != key and earlier._value is not value._value
        if is_other and not np.array_equal(earlier.numpy(), value.numpy(), equal_nan=True):
            faults.append(f"{twin!r} and {key!r} are tied here, but their saved values differ")

    if faults:
        raise mismatch(owner, faults)
    return {target: bare(value) for target, (_, value) in values.items()}, unmatched


def mismatch(owner: str, faults: list[str]) -> ValueError:
    """The error for a state that was saved from something else."""
    rest = len(faults) - _MOST_LISTED
    listed = "; ".join(faults[:_MOST_LISTED]) + (f"; and {rest} more" if rest > 0 else "")
    return ValueError(
        f"the state does not match this {owner}, so nothing was loaded: {listed}. "
        f"Build the {owner} as it was when the state was saved"
    )


def _fitted(saved: Any, target: Tensor) -> Tensor:
    if not target.is_leaf:
        raise ValueError("the tensor here is part of a graph; write only detached values to it")
    tensor = as_tensor(saved).detach()
    if tensor.shape != target.shape:
        raise ValueError(f"the saved shape is {tensor.shape}, but {target.shape} is needed")
    if tensor.dtype == target.dtype:
        return tensor
    if tensor.dtype.kind == "c" != target.dtype.kind:
        raise ValueError(f"the saved value is complex, but {target.dtype} is needed")
    value = tensor.numpy()
    with np.errstate(all="ignore"):
        cast = value.astype(target.dtype)
    kept = np.isfinite(cast) == np.isfinite(value) if target.dtype.kind in "fc" else cast == value
    if not kept.all():
        raise ValueError(f"the saved value {value[~kept].flat[0]} does not fit in {target.dtype}")
    return as_tensor(cast)
