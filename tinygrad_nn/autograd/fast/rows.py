"""A quick form of taking a row of data, as a recurrent net does on each turn."""

from numpy import ndarray

from .. import ops
from ..modes import current_mode
from ..tensor import Tensor, wrap
from ..writes import views
from .registry import quick_function

_plain_row = views.row


@quick_function(views)
def row(tensor: Tensor, index: int) -> Tensor:
    """A constant's row leaves no node, so it needs no `apply` unless something watches."""
    if type(tensor) is Tensor and tensor._node is None and current_mode().interpreter is None:
        whole = tensor._value
        if type(whole) is ndarray and whole.ndim > 1:
            source = views.Source(tensor, (None, ops.getitem, (index,)), False)
            source.shown, source.seen = wrap(whole[index]), whole
            return views.viewing(source)
    return _plain_row(tensor, index)
