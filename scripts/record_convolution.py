"""Records what PyTorch gives for convolutions.

usage: record_convolution.py crates/warpline/tests/networks/recorded/convolution.npz
"""

import sys

from network_cases import Cases
from torch import nn

cases = Cases()
cases.record("first", nn.Conv2d(1, 4, 3, padding=1), cases.normal(2, 1, 5, 6))
cases.record("1d", nn.Conv1d(5, 3, 4, stride=2, padding=3, dilation=2), cases.normal(2, 5, 9))
cases.record("2d", nn.Conv2d(8, 6, (3, 2), (2, 1), (1, 2), (1, 2), bias=False), cases.normal(2, 8, 5, 4))
cases.record("3d", nn.Conv3d(4, 6, (2, 3, 1), (1, 2, 2), (1, 0, 1), groups=2), cases.normal(2, 4, 3, 5, 3))
cases.record("depthwise", nn.Conv2d(4, 4, 3, 2, 1, groups=4), cases.normal(2, 4, 6, 5))
cases.record("same", nn.Conv2d(2, 3, (2, 4), padding="same", dilation=(3, 1)), cases.normal(1, 2, 4, 5))
cases.record("no batch", nn.Conv2d(1, 4, 3, padding=1), cases.normal(1, 5, 6))
cases.record("empty", nn.Conv2d(1, 4, 3, padding=1), cases.normal(0, 1, 5, 6))
cases.record("reflect", nn.Conv2d(2, 3, 3, padding=(1, 2), padding_mode="reflect"), cases.normal(2, 2, 3, 4))
cases.record("edge", nn.Conv2d(2, 3, 3, padding=(1, 2), padding_mode="replicate"), cases.normal(2, 2, 3, 4))
cases.record("wrap", nn.Conv2d(2, 3, 3, padding=(1, 2), padding_mode="circular"), cases.normal(2, 2, 3, 4))
cases.record("transposed 1d", nn.ConvTranspose1d(3, 2, 3, 1, 1, 2, dilation=3), cases.normal(2, 3, 4))
cases.record("transposed 2d", nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), 2), cases.normal(2, 4, 3, 4))
cases.record("transposed 3d", nn.ConvTranspose3d(2, 5, 2, (3, 1, 2)), cases.normal(1, 2, 2, 3, 2))
cases.save(sys.argv[1])
