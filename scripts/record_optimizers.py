"""Records the parameters after several steps of PyTorch's optimisers, and the factors of its schedules.

usage: record_optimizers.py crates/warpline/tests/networks/recorded/optimizers.npz

Each case fits one dense layer to one batch. Its bias is frozen in the steps that the case names.
"""

import copy
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from network_cases import Cases
from torch import nn, optim
from torch.optim import lr_scheduler

STEPS = 7

cases = Cases()
start = nn.Linear(3, 2)
cases.record("start", start, cases.normal(4, 3))
x = torch.tensor(cases.arrays["start|input|0"])


def train(
    name: str,
    make: Callable[..., Any],
    clip: Callable[..., Any] | None = None,
    frozen: tuple[int, ...] = (),
    decay: float = 1.0,
) -> None:
    model = copy.deepcopy(start)
    optimizer = make(list(model.parameters()))
    schedule = lr_scheduler.ExponentialLR(optimizer, decay)
    for step in range(STEPS):
        model.bias.requires_grad_(step not in frozen)
        optimizer.zero_grad()
        model(x).square().sum().backward()
        if clip:
            clip(model.parameters())
        optimizer.step()
        schedule.step()
    for parameter, values in model.named_parameters():
        cases.add(name, parameter, values, "after")


def follow(name: str, make: Callable[..., Any]) -> None:
    optimizer = optim.SGD(start.parameters(), 1.0)
    schedule, factors = make(optimizer), []
    for _ in range(20):
        factors.append(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    cases.add("schedules", name, torch.tensor(factors, dtype=torch.float64))


train("sgd", partial(optim.SGD, lr=0.02))
train("momentum", partial(optim.SGD, lr=0.02, momentum=0.9, weight_decay=0.1))
train("dampening", partial(optim.SGD, lr=0.02, momentum=0.9, dampening=0.3), frozen=(0, 1))
train("nesterov", partial(optim.SGD, lr=0.02, momentum=0.8, nesterov=True))
train("rmsprop", partial(optim.RMSprop, lr=0.01))
train(
    "centered",
    partial(optim.RMSprop, lr=0.01, alpha=0.9, eps=0.01, momentum=0.5, centered=True, weight_decay=0.1),
)
train("adagrad", partial(optim.Adagrad, lr=0.1))
train(
    "rate decay",
    partial(optim.Adagrad, lr=0.1, lr_decay=0.2, initial_accumulator_value=0.5, eps=0.01, weight_decay=0.1),
)
train("adadelta", partial(optim.Adadelta, lr=1.0))
train("rho", partial(optim.Adadelta, lr=0.5, rho=0.7, eps=0.01, weight_decay=0.1))
train("adam", partial(optim.Adam, lr=0.05))
train("amsgrad", partial(optim.Adam, lr=0.2, betas=(0.0, 0.5), eps=0.01, amsgrad=True, weight_decay=0.1))
train("adamw", partial(optim.AdamW, lr=0.05))
train("frozen", partial(optim.AdamW, lr=0.05), frozen=(0, 1, 4))
train("values", partial(optim.SGD, lr=0.05), partial(nn.utils.clip_grad_value_, clip_value=1.0))
train("norm", partial(optim.SGD, lr=0.05), partial(nn.utils.clip_grad_norm_, max_norm=2.0))
train(
    "exempt",
    lambda both: optim.AdamW(
        [{"params": both[:1]}, {"params": both[1:], "weight_decay": 0.0}], lr=0.05, weight_decay=0.5
    ),
    decay=0.8,
)

follow("step", partial(lr_scheduler.StepLR, step_size=3, gamma=0.5))
follow("exponential", partial(lr_scheduler.ExponentialLR, gamma=0.9))
follow("linear", partial(lr_scheduler.LinearLR, start_factor=0.9, end_factor=0.2, total_iters=7))
follow("cosine", partial(lr_scheduler.CosineAnnealingLR, T_max=19, eta_min=0.1))
follow("one cycle", partial(lr_scheduler.OneCycleLR, max_lr=1.0, total_steps=20, cycle_momentum=False))
follow(
    "sequence",
    lambda optimizer: lr_scheduler.SequentialLR(
        optimizer,
        [lr_scheduler.LinearLR(optimizer, 0.25, 1.0, 3), lr_scheduler.CosineAnnealingLR(optimizer, 15)],
        [5],
    ),
)
cases.save(sys.argv[1])
