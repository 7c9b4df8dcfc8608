"""Train LeNet, a small convolutional net, on MNIST.

PATH is the mnist.npz that Keras uses:
https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz
"""

import time

from mnist import arguments, load

import tinygrad_nn as tn
from tinygrad_nn import nn, optim


def lenet():
    return nn.Sequential(
        nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2),  # 28 x 28 -> 6 channels of 12 x 12
        nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),  # -> 16 channels of 4 x 4
        nn.Flatten(),
        nn.Linear(256, 120), nn.ReLU(),
        nn.Linear(120, 84), nn.ReLU(),
        nn.Linear(84, 10),
    ).to("float32")  # fmt: skip


def main(path, epochs=5, samples=60_000, jit=True):
    """Return the accuracy on the test images, which training never sees."""
    (x, y), (x_test, y_test) = load(path)
    tn.seed(0)
    start = time.perf_counter()
    model = lenet()
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    tn.fit(
        model, x[:samples, None], y[:samples], "cross_entropy", optimizer, epochs=epochs,
        batch_size=64, last_batch="fill", schedule=optim.CosineAnnealingLR(optimizer, epochs),
        metrics="accuracy", progress=True, jit=jit,
    )  # fmt: skip
    accuracy = (tn.predict(model, x_test[:, None]).argmax(1) == y_test).mean()
    print(f"test accuracy {accuracy:.2%} in {time.perf_counter() - start:.1f} s")
    return accuracy


if __name__ == "__main__":
    main(**arguments(__doc__, epochs=5, samples=60_000))
