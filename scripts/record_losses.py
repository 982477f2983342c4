"""Records what PyTorch gives for the activations and the losses.

usage: record_losses.py crates/warpline/tests/networks/recorded/losses.npz

A loss that PyTorch lacks is its definition in PyTorch's operations.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from network_cases import Cases
from torch import Tensor, nn
from torch.nn import functional

cases = Cases()

corners = torch.tensor([0, 1, -1, 3, -3, 6, 12, -12]).double()
points = torch.cat([corners, cases.normal(16, scale=2)]).reshape(2, 4, 3)
ACTIVATIONS: dict[str, Any] = {
    "relu": nn.ReLU(),
    "relu6": nn.ReLU6(),
    "leaky_relu": nn.LeakyReLU(),
    "elu": nn.ELU(0.7),
    "celu": nn.CELU(0.5),  # Its gradient takes 1 / alpha in f32.
    "selu": nn.SELU(),
    "gelu": nn.GELU(),
    "gelu_tanh": nn.GELU("tanh"),
    "silu": nn.SiLU(),
    "mish": nn.Mish(),
    "softplus": nn.Softplus(),
    "softsign": nn.Softsign(),
    "sigmoid": nn.Sigmoid(),
    "log_sigmoid": nn.LogSigmoid(),
    "hard_tanh": nn.Hardtanh(),
    "hard_sigmoid": nn.Hardsigmoid(),
    "hard_swish": nn.Hardswish(),
    "glu": nn.GLU(1),
    "softmax": nn.Softmax(-1),
    "log_softmax": nn.LogSoftmax(1),
    "prelu": nn.PReLU(4),
}
for name, layer in ACTIVATIONS.items():
    cases.record(name, layer, points)


def focal(logits: Tensor, labels: Tensor) -> Tensor:
    own = logits.softmax(1).gather(1, labels[:, None])
    return (-((1 - own) ** 1.5) * own.log()).mean()


def binary_focal(logits: Tensor, targets: Tensor) -> Tensor:
    right = logits.sigmoid() * targets + (1 - logits.sigmoid()) * (1 - targets)
    plain = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return (plain * (1 - right) ** 2).mean()


def dice(given: Tensor, wanted: Tensor) -> Tensor:
    return 1 - (2 * (given * wanted).sum(1) + 1) / ((given**2).sum(1) + (wanted**2).sum(1) + 1)


x, y = cases.normal(3, 4, scale=2), cases.normal(3, 4)
p, q = cases.uniform(3, 4, low=0.05, high=0.95), cases.uniform(3, 4, low=0.05)
PAIRS: dict[str, tuple[Callable[..., Any], Tensor, Tensor]] = {
    "mse": (functional.mse_loss, x, y),
    "mae": (partial(functional.l1_loss, reduction="sum"), x, y),
    "huber": (partial(functional.huber_loss, reduction="none", delta=1.5), x, y),
    "binary": (functional.binary_cross_entropy, p, q),
    "binary logits": (functional.binary_cross_entropy_with_logits, x, q),
    "binary focal": (binary_focal, x, q),
    "kl": (partial(functional.kl_div, reduction="batchmean"), x, q),
    "hinge": (lambda scores, signs: (1 - scores * signs).relu().mean(), x, y.sign()),
    "poisson": (functional.poisson_nll_loss, y, q),
    "cosine": (partial(functional.cosine_embedding_loss, target=torch.ones(3)), x, y),
    "dice": (dice, p, q),
}
for name, (loss, given, wanted) in PAIRS.items():
    cases.record(name, loss, given, wanted)

entropy, weights = functional.cross_entropy, torch.tensor([0.5, 2, 1, 0.25]).double()
labels, padded = torch.tensor([3, 0, 1]), torch.tensor([[3, -100], [0, 1], [-100, 2]])
images = cases.normal(3, 4, 2)
LABELLED: dict[str, tuple[Callable[..., Any], Tensor, Tensor]] = {
    "plain": (entropy, x, labels),
    "single": (entropy, x[0], labels[0]),
    "empty": (entropy, x[:0], labels[:0]),
    "many": (entropy, cases.normal(2, 150, scale=3), torch.tensor([149, 7])),
    "ignored": (entropy, images, padded),
    "weighted": (partial(entropy, weight=weights), x, labels),
    "smoothed": (partial(entropy, weight=weights, label_smoothing=0.2), images, padded),
    "each": (partial(entropy, weight=weights, reduction="none"), images, padded),
    "last axis": (lambda x, y: entropy(x.movedim(-1, 1), y, reduction="sum"), images.movedim(1, -1), padded),
    "soft": (partial(entropy, weight=weights, label_smoothing=0.2), x, q),
    "nll": (partial(functional.nll_loss, weight=weights), images, padded),
    "focal": (focal, x, labels),
}
for name, (loss, given, wanted) in LABELLED.items():
    cases.record(name, loss, given, wanted)
cases.add("weighted", "weights", weights)
cases.save(sys.argv[1])
