"""Train the two sigmoid nets of Nielsen's "Neural Networks and Deep Learning" on MNIST.

PATH is the mnist.npz that Keras uses:
https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz
"""

import argparse
import sys
import time
import zipfile
import zlib

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

KEYS = ("x_train", "y_train", "x_test", "y_test")


def load(path):
    """The training and the test pair: images with values in [0, 1), and their labels."""
    try:
        with np.lib.npyio.NpzFile(path) as file:
            arrays = [np.asarray(file[key]) for key in KEYS]
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        sys.exit(f"cannot read {path} as mnist.npz: {error}. See --help for where to get it")
    pairs = [arrays[:2], arrays[2:]]
    for x, y in pairs:
        if x.dtype != np.uint8 or y.ndim != 1 or x.shape != (len(y), 28, 28) or not len(y):
            sys.exit(
                f"{path} needs uint8 images (n, 28, 28) with labels (n,), but has "
                f"{x.dtype} {x.shape} with {y.shape}"
            )
        if not np.isin(y, range(10)).all():
            sys.exit(f"{path} has labels other than the digits 0 to 9")
    return [(x / np.float32(256), y.astype(int)) for x, y in pairs]


def quadratic_net(samples):
    """784-30-10, with the quadratic cost and everything drawn from N(0, 1)."""
    model = nn.MLP(784, [30, 10], "sigmoid", "sigmoid", init="normal", dtype="float32")
    return model, F.quadratic_cost, optim.SGD(model.parameters(), lr=3.0)


def cross_entropy_net(samples):
    """784-100-10, with the cross-entropy, weights from N(0, 1 / nin), and weight decay."""
    model = nn.MLP(784, [100, 10], "sigmoid", dtype="float32")
    weights = [layer.weight for layer in model.layers]
    biases = [nn.init.normal_(layer.bias) for layer in model.layers]
    groups = [{"params": weights, "weight_decay": 5 / samples}, {"params": biases}]

    def cost(z, y):  # it applies the last sigmoid itself, which is safe when that saturates
        return F.binary_cross_entropy_with_logits(z, y, reduction="sum") / len(z)

    return model, cost, optim.SGD(groups, lr=0.1)


def main(path, epochs=30, samples=50_000, jit=True):
    """Return each net's best accuracy on the test images."""
    train, test = (
        (x[:most].reshape(-1, 784), np.eye(10, dtype=np.float32)[y[:most]])
        for (x, y), most in zip(load(path), (samples, None), strict=True)
    )
    best = {}
    # Weights from N(0, 1) can saturate an output for good, so that net gets three tries.
    for build, seeds in [(quadratic_net, 3), (cross_entropy_net, 1)]:
        for seed in range(seeds):
            tn.seed(seed)
            start = time.perf_counter()
            model, cost, optimizer = build(len(train[0]))
            history = tn.fit(
                model, *train, cost, optimizer, epochs=epochs, batch_size=10, validation=test,
                metrics="accuracy", progress=True, jit=jit,
            )  # fmt: skip
            name, accuracy = build.__name__, max(history["val_accuracy"])
            best[name] = max(accuracy, best.get(name, 0))
            seconds = time.perf_counter() - start
            print(f"{name}, seed {seed}: best test accuracy {accuracy:.2%} in {seconds:.1f} s")
    return best


def count(text):
    """A command-line number that is at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def arguments(description, epochs, samples):
    """The command line, which lenet.py shares."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--epochs", type=count, default=epochs)
    parser.add_argument("--samples", type=count, default=samples, help="images to train on")
    parser.add_argument("--eager", dest="jit", action="store_false", help="do not compile")
    return vars(parser.parse_args())


if __name__ == "__main__":
    main(**arguments(__doc__, epochs=30, samples=50_000))
