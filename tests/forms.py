"""One convolution written four ways in TE. `padded_too_far` reads past its input."""

from tvm import te

CASE_C = (224, 3, 64, 7, 2, 3)  # size, channels, filters, window, stride, padding
SMALL = (16, 3, 8, 3, 2, 1)


def _inputs(size, channels, filters, window):
    data = te.placeholder((1, channels, size, size), name="data")
    return data, te.placeholder((filters, channels, window, window), name="weight")


def _sums(channels, window):
    extents = {"c": channels, "ky": window, "kx": window}
    return [te.reduce_axis((0, extent), name) for name, extent in extents.items()]


def _guarded(data, n, c, row, column):
    size = data.shape[2]
    inside = te.all(row >= 0, row < size, column >= 0, column < size)
    return te.if_then_else(inside, data[n, c, row, column], 0.0)


def _windows(data, window, stride, padding):
    _, channels, size, _ = data.shape
    side = (size + 2 * padding - window) // stride + 1
    return te.compute(
        (1, side, side, channels, window, window),
        lambda n, y, x, c, ky, kx: _guarded(
            data, n, c, y * stride + ky - padding, x * stride + kx - padding
        ),
        name="windows",
    )


def three_stages(size, channels, filters, window, stride, padding):
    data, weight = _inputs(size, channels, filters, window)
    windows, (c, ky, kx) = _windows(data, window, stride, padding), _sums(channels, window)
    side = windows.shape[1]
    products = te.compute(
        (1, filters, side, side, channels, window, window),
        lambda n, f, y, x, c, ky, kx: windows[n, y, x, c, ky, kx] * weight[f, c, ky, kx],
        name="products",
    )
    out = te.compute(
        (1, filters, side, side),
        lambda n, f, y, x: te.sum(products[n, f, y, x, c, ky, kx], axis=[c, ky, kx]),
        name="out",
    )
    return [data, weight, out]


def two_stages(size, channels, filters, window, stride, padding):
    data, weight = _inputs(size, channels, filters, window)
    windows, (c, ky, kx) = _windows(data, window, stride, padding), _sums(channels, window)
    side = windows.shape[1]
    out = te.compute(
        (1, filters, side, side),
        lambda n, f, y, x: te.sum(
            windows[n, y, x, c, ky, kx] * weight[f, c, ky, kx], axis=[c, ky, kx]
        ),
        name="out",
    )
    return [data, weight, out]


def one_stage(size, channels, filters, window, stride, padding):
    data, weight = _inputs(size, channels, filters, window)
    side, (c, ky, kx) = (size + 2 * padding - window) // stride + 1, _sums(channels, window)
    out = te.compute(
        (1, filters, side, side),
        lambda n, f, y, x: te.sum(
            _guarded(data, n, c, y * stride + ky - padding, x * stride + kx - padding)
            * weight[f, c, ky, kx],
            axis=[c, ky, kx],
        ),
        name="out",
    )
    return [data, weight, out]


def _padded(size, channels, filters, window, stride, padding, end):
    data, weight = _inputs(size, channels, filters, window)
    wide, (c, ky, kx) = size + 2 * padding, _sums(channels, window)
    padded = te.compute(
        (1, channels, wide, wide),
        lambda n, c, y, x: te.if_then_else(
            te.all(y >= padding, y < end, x >= padding, x < end),
            data[n, c, y - padding, x - padding],
            0.0,
        ),
        name="padded",
    )
    side = (wide - window) // stride + 1
    out = te.compute(
        (1, filters, side, side),
        lambda n, f, y, x: te.sum(
            padded[n, c, y * stride + ky, x * stride + kx] * weight[f, c, ky, kx],
            axis=[c, ky, kx],
        ),
        name="out",
    )
    return [data, weight, out]


def padded(size, channels, filters, window, stride, padding):
    return _padded(size, channels, filters, window, stride, padding, end=size + padding)


def padded_too_far(size, channels, filters, window, stride, padding):
    return _padded(size, channels, filters, window, stride, padding, end=size + 2 * padding)
