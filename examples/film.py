"""Film a 2-7-5-3 net as it untangles three spirals. This makes the README's film.

Open film.html in a browser, or ask for a .gif.
"""

import argparse

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim


def spirals(points=70, arms=3):
    """Points on the arms of a spiral, and the arm of each."""
    labels = np.repeat(np.arange(arms), points)
    radius = np.tile(np.linspace(0.25, 2, points), arms)
    noise = np.random.default_rng(0).normal(0, 0.13, len(labels))
    angle = 2.3 * radius + 2 * np.pi * labels / arms + noise
    return radius[:, None] * np.stack([np.sin(angle), np.cos(angle)], 1), labels


def main(paths=("film.html",), epochs=240):
    """Train, save the film under each of `paths`, and return it."""
    tn.seed(0)
    x, y = spirals()
    model = nn.MLP(2, [7, 5, 3], "tanh")
    opt = optim.Adam(model.parameters(), lr=0.02)

    film = tn.Film(model, x, y, "cross_entropy")
    tn.fit(model, x, y, "cross_entropy", opt, epochs=epochs, batch_size=None, callback=film)
    for path in paths:
        film.save(path)
        print(f"wrote {path}")
    return film


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", default=["film.html"], help=".html or .gif files")
    parser.add_argument("--epochs", type=int, default=240)
    main(**vars(parser.parse_args()))
