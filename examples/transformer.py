"""Train a small transformer to predict the next character of any text file, then let it write."""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F


class Block(nn.Module):
    """Attention mixes each position with those before it; a net then works on each alone."""

    def __init__(self, width, heads):
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.mlp = nn.MLP(width, [4 * width, width], init="uniform")

    def forward(self, x):
        h = self.norm1(x)
        x = x + self.attention(h, h, h, need_weights=False, is_causal=True)[0]
        return x + self.mlp(self.norm2(x))


class Transformer(nn.Module):
    """For ids of shape (batch, length), a score for each character that could come next."""

    def __init__(self, characters, context, width, depth=2, heads=4):
        self.characters = nn.Embedding(characters, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(depth)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, ids):
        x = self.characters(ids) + self.positions(tn.arange(ids.shape[1]))
        return self.head(self.blocks(x))


def surprise(scores, following):
    """The cross-entropy, in nats for each character."""
    return F.cross_entropy(scores.reshape(-1, scores.shape[-1]), following.reshape(-1))


def read(path, least):
    """The distinct characters of a file, and its text as indices into them."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:  # UTF-16 with no byte order mark can pass for UTF-8 with NULs
        sys.exit(f"{path} is not UTF-8 text. Save it as UTF-8, and try again")
    alphabet = sorted(set(text))
    if len(text) < least or len(alphabet) < 2:
        sys.exit(f"{path} needs at least {least} characters, not all alike, but has {len(text)}")
    index = {character: i for i, character in enumerate(alphabet)}
    return alphabet, np.fromiter(map(index.get, text), np.int32)


def main(path, steps=2000, context=32, width=64, length=300, jit=True):
    """Return the loss on the last tenth of the text, which is held out, and some new text."""
    alphabet, ids = read(path, least=10 * (context + 1))
    parts = np.split(ids, [-(len(ids) // 10)])
    train, held_out = (sliding_window_view(part, context + 1) for part in parts)
    rng = np.random.default_rng(0)
    tn.seed(0)
    model = Transformer(len(alphabet), context, width).to("float32")
    optimizer = optim.AdamW(model.parameters(), lr=5e-3)
    schedule = optim.CosineAnnealingLR(optimizer, steps)

    def step(windows):
        optimizer.zero_grad()
        loss = surprise(model(windows[:, :-1]), windows[:, 1:])
        loss.backward()
        optim.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        return loss

    step = tn.jit(step) if jit else step
    for i in range(steps):
        loss = step(tn.Tensor(train[rng.integers(len(train), size=16)]))
        if i % 200 == 0:
            print(f"step {i:4}  loss {loss:.3f}")
    windows = held_out[::context][:500]
    loss = tn.evaluate(model, windows[:, :-1], windows[:, 1:], surprise)["loss"]
    print(f"held-out loss {loss:.3f}; guessing gives {np.log(len(alphabet)):.3f}")

    written = list(held_out[0, :context])
    for _ in range(length):
        scores = tn.predict(model, [written[-context:]])[0, -1]
        # Adding Gumbel noise and taking the largest is a draw from the softmax.
        written.append(np.argmax(scores / 0.8 + rng.gumbel(size=len(scores))))
    text = "".join(alphabet[i] for i in written[context:])
    print("".join(c if c.isprintable() or c in "\n\t" else "?" for c in text))
    return loss, text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", metavar="PATH", help="a UTF-8 text file")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--eager", dest="jit", action="store_false", help="do not compile")
    sys.stdout.reconfigure(errors="replace")  # a pipe on Windows lacks most alphabets
    main(**vars(parser.parse_args()))
