"""Each engine's best ordinary form of a workload.

A builder takes a `Workload` or a `Program` and returns `run(count)`, which takes that many steps,
waits for them, and returns the last one's loss as a float.
"""

FIT_BATCHES = 500  # the batches in the data set of a whole training loop


def repeated(step, to_float):
    def run(count):
        for _ in range(count):
            loss = step()
        return to_float(loss)

    return run


class Library:
    """A module's functions, with some added or replaced."""

    def __init__(self, module, **functions):
        vars(self).update({name: getattr(module, name) for name in _SHARED}, **functions)


_SHARED = ("tanh", "sin", "exp", "diag", "eye", "zeros", "split", "linalg")
