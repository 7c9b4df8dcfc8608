"""A net of one `Value` for each number, forward and backward, in micrograd's style."""

from benchmarks.engines import repeated


def layers_of(work, value):
    arrays = work.weights()
    return [
        [
            ([value(w) for w in row], value(b))
            for row, b in zip(weight.tolist(), bias.tolist(), strict=True)
        ]
        for weight, bias in zip(arrays[::2], arrays[1::2], strict=True)
    ]


def cost(data, layers, value):
    loss = 0.0
    for x, (y,) in zip(*data, strict=True):
        a = [value(number) for number in x]
        for layer in layers:
            z = [sum((w * v for w, v in zip(row, a, strict=True)), b) for row, b in layer]
            a = z if layer is layers[-1] else [unit.relu() for unit in z]
        loss = (a[0] - y) ** 2 + loss  # micrograd has no sigmoid
    return loss


def build(work, value, to_float):
    data = [array.tolist() for array in work.data()]

    def step():
        loss = cost(data, layers_of(work, value), value)
        loss.backward()
        return loss

    return repeated(step, to_float)


def micrograd(work):
    from micrograd.engine import Value

    return build(work, Value, lambda loss: loss.data)
