"""A run with everything that can be saved. Run by the first release, this wrote the fixture."""

from pathlib import Path

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

FIXTURE = Path(__file__).with_name("released_run.safetensors")


def start():
    tn.seed(3)
    model = nn.Sequential(
        nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Dropout(0.25), nn.Linear(3, 3)
    )
    named = model.named_parameters()
    groups = [
        {"params": [(name, p) for name, p in named if p.ndim == 2]},
        {"params": [p for _, p in named if p.ndim == 1], "weight_decay": 0, "lr": 0.02},
    ]
    optimizer = optim.AdamW(groups, 0.05, amsgrad=True)
    schedule = optim.LambdaLR(optimizer, lambda t: 1 / (1 + t))
    return {"model": model, "optimizer": optimizer, "schedule": schedule, "random": tn.random_state}


def train(run, epochs, history=None):
    x, y = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12) % 3
    return tn.fit(
        run["model"], x, y, "cross_entropy", run["optimizer"], epochs=epochs, batch_size=4,
        schedule=run["schedule"], history=history,
    )  # fmt: skip


def push(run):
    """Steps on given gradients, so that no layer's rounding comes into it."""
    for _ in range(3):
        for p in run["optimizer"].parameters():
            p.grad = tn.rand(p.shape) - 0.5
        run["optimizer"].step()
        run["schedule"].step()
    return {key: run[key].state_dict() for key in run}


if __name__ == "__main__":
    run = start()
    history = train(run, 2)
    saved = {key: run[key].state_dict() for key in run}
    pushed = push(run)
    whole = start()
    later = {"history": train(whole, 4), "model": whole["model"]}
    tn.save(saved | {"history": history, "pushed": pushed, "later": later}, FIXTURE)
