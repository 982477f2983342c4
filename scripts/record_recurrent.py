"""Records what PyTorch gives for recurrent layers and cells.

usage: record_recurrent.py crates/warpline/tests/networks/recorded/recurrent.npz
"""

import sys
from functools import partial
from typing import Any

import torch
from network_cases import Cases
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

INPUTS, HIDDEN, BATCH, STEPS = 2, 3, 3, 4
LENGTHS = [2, 4, 1]


def from_state(layer: nn.Module, x: Any, *state: torch.Tensor) -> Any:
    return layer(x, state if len(state) == 2 else state[0])


def padded(layer: nn.Module, x: torch.Tensor, *state: torch.Tensor) -> Any:
    packed = pack_padded_sequence(x, torch.tensor(LENGTHS), batch_first=True, enforce_sorted=False)
    output, last = from_state(layer, packed, *state)
    return pad_packed_sequence(output, batch_first=True)[0], last


def only_output(layer: nn.Module, x: torch.Tensor) -> Any:
    return layer(x)[0]


cases = Cases()
kinds: list[tuple[str, Any, Any, int]] = [
    ("tanh", nn.RNN, nn.RNNCell, 1),
    ("relu", partial(nn.RNN, nonlinearity="relu"), partial(nn.RNNCell, nonlinearity="relu"), 1),
    ("gru", nn.GRU, nn.GRUCell, 1),
    ("lstm", nn.LSTM, nn.LSTMCell, 2),
]
for kind, layer, cell, parts in kinds:
    new = partial(layer, INPUTS, HIDDEN, batch_first=True)
    x = cases.normal(BATCH, STEPS, INPUTS)
    cases.record(f"{kind} plain", new(), x, call=only_output)
    state = [cases.normal(4, BATCH, HIDDEN) for _ in range(parts)]
    cases.record(f"{kind} deep", new(num_layers=2, bidirectional=True), x, *state, call=from_state)
    state = [cases.normal(2, BATCH, HIDDEN) for _ in range(parts)]
    cases.record(f"{kind} padded", new(bidirectional=True, bias=False), x, *state, call=padded)
    state = [cases.normal(BATCH, HIDDEN) for _ in range(parts)]
    cases.record(f"{kind} cell", cell(INPUTS, HIDDEN), x[:, 0], *state, call=from_state)
cases.record("single", nn.LSTM(INPUTS, HIDDEN), cases.normal(STEPS, INPUTS))
cases.save(sys.argv[1])
