"""Records what PyTorch gives for dense layers.

usage: record_dense.py crates/warpline/tests/networks/recorded/dense.npz
"""

import sys

from network_cases import Cases
from torch import nn

cases = Cases()
cases.record("batch", nn.Linear(5, 3), cases.normal(4, 5))
cases.record("vector", nn.Linear(5, 3), cases.normal(5))
cases.record("sequences", nn.Linear(5, 3), cases.normal(2, 3, 5))
cases.record("empty", nn.Linear(5, 3), cases.normal(0, 5))
cases.record("no bias", nn.Linear(5, 3, bias=False), cases.normal(4, 5))
cases.save(sys.argv[1])
