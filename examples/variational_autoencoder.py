"""A variational autoencoder learns to draw bars: 6 x 6 images with one row or one column lit.

The encoder gives each image a Gaussian over a small code, and the decoder rebuilds the image from a
draw of it. Written as mean + std * noise, the draw has a gradient. A penalty keeps the codes near
N(0, 1), so that afterwards the decoder turns plain noise into new images.
"""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim
from tinygrad_nn.nn import functional as F

ROWS = np.eye(6)[:, :, None].repeat(6, 2)
BARS = np.concatenate([ROWS, ROWS.mT])[:, None]  # (12 images, 1 channel, 6, 6)


class VAE(nn.Module):
    def __init__(self, width=2):
        self.encoder = nn.Sequential(nn.Flatten(), nn.MLP(36, [48, 2 * width], "tanh"))
        self.decoder = nn.Sequential(
            nn.Linear(width, 48), nn.Tanh(), nn.Linear(48, 72),
            nn.Unflatten(1, (8, 3, 3)), nn.ConvTranspose2d(8, 1, 2, stride=2),  # a logit per pixel
        )  # fmt: skip

    def forward(self, images):
        """The cost of an image in nats, which is an upper bound on -log p(image)."""
        mean, log_variance = tn.split(self.encoder(images), 2, axis=1)
        code = mean + (log_variance / 2).exp() * tn.randn_like(mean)
        error = F.binary_cross_entropy_with_logits(self.decoder(code), images, reduction="sum")
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2  # from N(0, 1)
        return (error + divergence) / len(images)


def main(steps=1500, jit=True):
    """Return the final cost, and the share of new images that are perfect bars."""
    tn.seed(0)
    model = VAE()
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    schedule = optim.CosineAnnealingLR(optimizer, steps)
    bars = tn.Tensor(BARS)

    def step():
        optimizer.zero_grad()
        model(bars[tn.randint(len(bars), size=48)]).backward()
        optimizer.step()
        schedule.step()

    step = tn.jit(step) if jit else step
    for _ in range(steps):
        step()

    with tn.no_grad():
        cost = model(bars.repeat(50, axis=0)).item()
        new = (model.decoder(tn.randn(500, 2)) > 0).numpy()
    perfect = (new[:, None] == BARS).all((2, 3, 4)).any(1).mean()
    for row in range(6):
        print("   ".join("".join(".#"[lit] for lit in image[0, row].tolist()) for image in new[:8]))
    print(f"{cost:.2f} nats an image (the least possible is ln 12 = {np.log(12):.2f})")
    print(f"{perfect:.0%} of the new images are perfect bars")
    return cost, perfect


if __name__ == "__main__":
    main()
