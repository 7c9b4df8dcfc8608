"""Checks on values. As ops, they are also made by compiled code, where an `if` would run once."""

import numpy as np

from ..op import Array, declare


def _require(ok: Array, values: Array, error: type[Exception], message: str) -> Array:
    """Raise `error`, with the first value that is not ok in the {} of `message`."""
    if np.count_nonzero(ok) != ok.size:
        raise error(message.format(np.broadcast_to(values, ok.shape)[~ok].flat[0]))
    return np.True_


def _require_within(values: Array, least: float, most: float, error: type, message: str) -> Array:
    return require((values >= least) & (values <= most), values, error, message)


def _require_unsaturated(a: Array, y: Array) -> Array:
    """Refuse probabilities `a` whose log loss against `y` has no usable gradient."""
    cure = " Pass the values from before the sigmoid to F.binary_cross_entropy_with_logits"
    message = "binary_cross_entropy takes probabilities, from 0 to 1, but one is {}."
    require(~((a < 0) | (a > 1)), a, ValueError, message + cure)
    lost = ((a == 1) & (y < 1)) | ((a < float(np.finfo(a.dtype).tiny)) & (y > 0))
    message = "a probability has rounded to {} against its target, so its gradient is lost."
    return require(~lost, a, ValueError, message + cure)


require = declare("require", _require, None, None, effect=True)
require_within = declare("require_within", _require_within, None, effect=True, composite=True)
require_unsaturated = declare(
    "require_unsaturated", _require_unsaturated, None, None, effect=True, composite=True
)
