"""Train a net on handwritten digits with a compiled step, prove its gradients, and draw it."""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


def main(svg="graph.svg"):
    """Return the accuracy on images that training never sees."""
    images, labels = load_digits(return_X_y=True)  # 8 x 8 pixels, from 0 to 16
    x, x_test, y, y_test = train_test_split(images / 16, labels, train_size=1400, random_state=0)

    tn.seed(0)
    model = nn.MLP(64, [48, 10], activation="tanh")
    optimizer = optim.Adam(model.parameters(), lr=0.01)

    @tn.jit  # optional: the same results, at native speed
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    rng = np.random.default_rng(0)
    print(f"Training a 64-48-10 net on {len(x)} handwritten digits.")
    for epoch in range(1, 31):
        batches = rng.permutation(len(x)).reshape(-1, 50)
        losses = [step(x[rows], y[rows]).item() for rows in batches]
        if epoch in (1, 10, 20, 30):
            print(f"  epoch {epoch:2}  loss {np.mean(losses):.4f}")
    accuracy = (model(x_test).argmax(1) == y_test).mean().item()
    print(f"\nIts accuracy on {len(x_test)} digits that it has never seen is {accuracy:.1%}.\n")

    # Each check raises tn.GradientError unless it shows that the gradients are right.
    # Print what one returns to see its numbers.
    x, y = x_test[:4], y_test[:4]
    tn.backprop.verify(model, x, y, cost=F.cross_entropy)
    print("Checked: its gradients match the four equations of backpropagation, BP1-BP4.")
    tn.gradcheck(model, x, y, loss=F.cross_entropy)
    print("Checked: they match the slopes measured by nudging the weights.")

    model.zero_grad()
    loss = F.cross_entropy(model(x), y)
    loss.backward()
    tn.draw({"loss": loss}).save(svg)
    print(f"Open {svg} in a browser to see each step's values and gradients.")
    print("To learn how it works, start the course: examples/course/1_neurons.ipynb")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--svg", metavar="FILE", default="graph.svg", help="where the picture goes")
    main(**vars(parser.parse_args()))
