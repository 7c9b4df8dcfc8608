"""Overfitting, and three ways to counter it.

A net with far more weights than samples learns their noise: its training cost keeps falling while
its cost on other samples rises. Weight decay (L2) charges for the large weights that this takes,
dropout stops units from relying on each other, and early stopping quits before the rise.
"""

import argparse

from sklearn.datasets import make_classification

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

REMEDIES = {
    "none": {},
    "weight decay": {"weight_decay": 0.03},
    "dropout": {"dropout": 0.8},
    "early stopping": {"patience": 20},
}


def train(data, validation, seed, weight_decay=0.0, dropout=0.0, patience=None):
    tn.seed(seed)
    model = nn.Sequential(nn.Layer(10, 64), nn.Dropout(dropout), nn.Linear(64, 2))
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=weight_decay)
    history = tn.fit(
        model, *data, "cross_entropy", optimizer, epochs=300, batch_size=None,
        validation=validation, patience=patience,
    )  # fmt: skip
    return model, history


def main(seed=0, plot=None):
    """Return each remedy's history, and its final cost on test samples that no run looks at."""
    x, y = make_classification(2400, 10, n_informative=4, flip_y=0.1, random_state=seed)
    data, validation, test = ((x[a:b], y[a:b]) for a, b in [(0, 150), (150, 400), (400, None)])
    histories, costs = {}, {}
    print(f"{'remedy':15}{'epochs':>7}{'training cost':>15}{'test cost':>11}")
    for name, settings in REMEDIES.items():
        model, histories[name] = train(data, validation, seed, **settings)
        seen, costs[name] = (tn.evaluate(model, *p, "cross_entropy")["loss"] for p in (data, test))
        print(f"{name:15}{histories[name].epochs:7}{seen:15.3f}{costs[name]:11.3f}")
    if plot:
        from matplotlib import pyplot

        figure, panels = pyplot.subplots(1, 4, sharex=True, sharey=True, figsize=(13, 3))
        for panel, (name, history) in zip(panels, histories.items(), strict=True):
            history.plot(ax=panel).set_title(name)
        figure.savefig(plot, bbox_inches="tight")
    return histories, costs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", metavar="FILE", help="save a picture of the curves")
    main(**vars(parser.parse_args()))
