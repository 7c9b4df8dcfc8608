"""Quick forms of convolution and pooling.

The plain convolution copies an image once for each element of the kernel. Here it is copied once
for each column of the kernel. The rows under the kernel then lie together as one matrix, and each
row of the result is one product. Results are stored as the plain ones are, since that decides
whether a reshape is a view.
"""

import math

import numpy as np
from numpy import ndarray
from numpy.lib.stride_tricks import as_strided

from .. import ops
from ..op import Array
from ..ops.windows import Window
from .large import in_one_pass
from .products import LONG, product_by_kernel
from .registry import PLAIN_RULES, quick_forward, quick_rule
from .tools import LARGE, is_plainly_finite

_BY_ROW, _BATCH_FIRST = (2, 1, 3, 0), (3, 0, 1, 2)
_WIDE = 256  # elements in a row of results, from which a product for each row pays
# Samples that lie a multiple of so many bytes apart compete in the cache, which holds only a few.
_SAME_SETS, _FEW = 1024, 32


def _suits(a: Array, b: Array, window: Window) -> bool:
    is_alike = a.dtype is b.dtype and a.dtype.char in "fd"
    is_tall = window.kernel[0] > 1 == window.dilation[0]
    return is_alike and is_tall and window.output[1] * len(a) >= _WIDE


def _columns(window: Window) -> list[slice]:
    return [columns for _, columns in window.taps()[: window.kernel[1]]]


def _bands(rows: Array, height: int, stride: int) -> Array:
    """Each run of so many rows as a matrix. `rows` is dense, and ends in (column, sample)."""
    width, size = math.prod(rows.shape[-2:]), rows.itemsize
    shape = (len(rows) - height) // stride + 1, height * rows[0].size // width, width
    return as_strided(rows, shape, (stride * rows[0].nbytes, width * size, size), writeable=False)


def _samples_together(x: Array) -> Array:
    """Images, whose last axis is the sample, stored with that axis innermost."""
    if x.strides[3] == x.itemsize:
        return x
    if x.strides[3] % _SAME_SETS:
        return x.copy()
    out = np.empty(x.shape, x.dtype)
    for start in range(0, x.shape[3], _FEW):
        out[..., start : start + _FEW] = x[..., start : start + _FEW]
    return out


def _under_kernel(x: Array, window: Window) -> Array:
    """For each row of results, a matrix with the pixels under the kernel in each column."""
    x = _samples_together(x.transpose(_BY_ROW))
    rows = np.empty((*x.shape[:2], window.kernel[1], window.output[1], x.shape[3]), x.dtype)
    for k, columns in enumerate(_columns(window)):
        rows[:, :, k] = x[:, :, columns]
    return _bands(rows, window.kernel[0], window.stride[0])


@quick_forward(ops.convolve)
def _convolve(x: Array, weight: Array, window: Window) -> Array:
    if not _suits(x, weight, window):
        return ops.convolve.definition(x, weight, window)
    filters = weight.swapaxes(1, 2).reshape(1, len(weight), -1)
    out = np.empty((len(weight), *window.output, len(x)), x.dtype)
    rows, pixels = out.reshape(*out.shape[:2], -1).swapaxes(0, 1), _under_kernel(x, window)
    if filters.shape[2] > LONG:
        rows[...] = ops.matmul.forward(filters, pixels)
    elif product_by_kernel(filters, pixels, out=rows) is None:
        np.matmul(filters, pixels, rows)
    return out.transpose(_BATCH_FIRST)


@quick_forward(ops.convolve_to_weight)
def _convolve_to_weight(g: Array, x: Array, window: Window) -> Array:
    if not _suits(g, x, window):
        return ops.convolve_to_weight.definition(g, x, window)
    rows = np.ascontiguousarray(_samples_together(np.moveaxis(g, 0, -1)))
    rows = rows.reshape(*g.shape[1:3], -1).swapaxes(0, 1)
    total = ops.sum.forward(ops.matmul.forward(rows, _under_kernel(x, window).mT), (0,), False)
    return total.reshape(len(total), window.kernel[0], x.shape[1], -1).swapaxes(1, 2).copy()


@quick_forward(ops.convolve_to_input)
def _convolve_to_input(g: Array, weight: Array, window: Window) -> Array:
    """A row of pixels gathers from the rows of results that it went into, with zeros beyond."""
    if not (_suits(g, weight, window) and window.stride[0] == 1 and is_plainly_finite(weight)):
        return ops.convolve_to_input.definition(g, weight, window)
    g, (_, channels, height, width) = g.transpose(_BY_ROW), weight.shape
    rows = np.zeros((len(g) + 2 * (height - 1), *g.shape[1:]), g.dtype)
    rows[height - 1 : 1 - height] = g
    filters = weight[:, :, ::-1].transpose(1, 3, 2, 0).reshape(1, channels * width, -1)
    shares = ops.matmul.forward(filters, _bands(rows, height, 1))
    shares = shares.reshape(-1, channels, width, *g.shape[2:])
    out = np.zeros((channels, *window.image, g.shape[3]), g.dtype)
    for k, columns in enumerate(_columns(window)):
        out[:, :, columns] += shares[:, :, k].swapaxes(0, 1)
    return out.transpose(_BATCH_FIRST)


def _tiles(x: Array, window: Window) -> Array:
    """Large images as (sample, channel, tile, row, tile, column), if the windows tile them."""
    if type(x) is not ndarray or x.size < LARGE or x.strides[0] != x.itemsize:
        return None
    (height, width), (rows, columns) = window.kernel, window.output
    is_tiled = window.stride == window.kernel and window.image == (rows * height, columns * width)
    if x.ndim != 4 or not is_tiled or window.dilation != (1, 1):
        return None
    return x.reshape(*x.shape[:2], rows, height, columns, width)


@quick_forward(ops.max_pool)
def _max_pool(x: Array, window: Window) -> Array:
    tiles = _tiles(x, window)
    if tiles is None or (out := in_one_pass(ops.max, [tiles], ((3, 5), True))) is None:
        return ops.max_pool.definition(x, window)
    return out[:, :, :, 0, :, 0]


def _to_first_winner(g: Array, out: Array, tiles: Array, order: Array) -> Array:
    first = ops.min(ops.where(tiles == out, order, math.inf), (3, 5), True)
    return ops.where(order == first, g, 0)


@quick_rule(ops.max_pool)
def _max_pool_rule(g: Array, out: Array, x: Array, window: Window) -> Array:
    if type(g) is ndarray and (tiles := _tiles(x, window)) is not None:
        height, width = window.kernel
        order = np.arange(height * width, dtype=x.dtype).reshape(1, 1, 1, height, 1, width)
        operands = g[:, :, :, None, :, None], out[:, :, :, None, :, None], tiles, order
        if (share := in_one_pass(_to_first_winner, operands)) is not None:
            return share.reshape(x.shape)
    return PLAIN_RULES[ops.max_pool][0](g, out, x, window)
