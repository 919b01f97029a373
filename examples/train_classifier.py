"""Make a classifier to unlearn from, with plain PyTorch: `digits.npz`, and `classifier.pt` for the network below."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn


class Net(nn.Sequential):
    """A small convolutional network for images of 8 x 8 pixels."""

    def __init__(self) -> None:
        super().__init__(nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 6 * 6, 10))


if __name__ == "__main__":
    torch.manual_seed(0)
    digits, rng = load_digits(), np.random.default_rng(0)
    # Without noise, the network would learn nothing that is particular to one image.
    images = (digits.images[:, None] / 16 + rng.normal(0, 0.5, (len(digits.target), 1, 8, 8))).astype(np.float32)
    train, test = np.split(rng.permutation(len(images)), [1000])
    np.savez(
        "digits.npz",
        x_train=images[train],
        y_train=digits.target[train],
        x_test=images[test],
        y_test=digits.target[test],
    )

    model, inputs, labels = Net(), torch.from_numpy(images[train]), torch.from_numpy(digits.target[train])
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(60):
        for rows in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()
    torch.save(model.state_dict(), "classifier.pt")
