"""Records what PyTorch gives for batch, instance and group norms, pools, upsampling and pixel shuffles.

usage: record_spatial.py crates/warpline/tests/networks/recorded/spatial.npz
"""

import math
import sys

import torch
from network_cases import Cases
from torch import nn

cases = Cases()


def coarse(*shape: int) -> torch.Tensor:
    """Values that every type holds exactly, with many ties."""
    return cases.integers(*shape, below=9).double() / 2 - 2


cases.record("batch norm of vectors", nn.BatchNorm1d(3), cases.normal(6, 3), training=True)
cases.record("batch norm", nn.BatchNorm2d(3), cases.normal(2, 3, 3, 4), training=True)
cases.record("batch norm in a test", nn.BatchNorm2d(3), cases.normal(2, 3, 3, 2))
plain = nn.BatchNorm3d(2, eps=0.1, momentum=0.5, affine=False)
cases.record("plain batch norm", plain, cases.normal(1, 2, 2, 3, 2), training=True)
cases.record("instance norm", nn.InstanceNorm1d(3), cases.normal(2, 3, 11))
cases.record("affine instance norm", nn.InstanceNorm2d(3, affine=True), cases.normal(2, 3, 2, 3))
cases.record("group norm", nn.GroupNorm(2, 6), cases.normal(2, 6, 2, 3))
cases.record("group norm of vectors", nn.GroupNorm(1, 5), cases.normal(2, 5))

cases.record("max", nn.MaxPool2d(2), coarse(2, 3, 5, 4))
cases.record("max 1d", nn.MaxPool1d(3, 2, 1, 2, ceil_mode=True), coarse(2, 10))
cases.record("max overlapping", nn.MaxPool2d(3, 2, 1), coarse(2, 2, 5, 6))
cases.record("max 3d", nn.MaxPool3d((2, 1, 3), (1, 2, 3), (1, 0, 1), ceil_mode=True), coarse(1, 2, 3, 4, 5))
special = coarse(1, 2, 4, 4)
special[0, 0, :2, :2] = -math.inf
special[0, 1, 0, 1] = special[0, 1, 1, 0] = special[0, 1, 2, 2] = math.nan
special[0, 0, 3, 2:] = math.inf
cases.record("max of NaN", nn.MaxPool2d(2), special)
cases.record("overlapping max of NaN", nn.MaxPool2d(2, 1, 1), special)
cases.record("global max of NaN", nn.AdaptiveMaxPool2d(1), special)
cases.record("wide max", nn.MaxPool2d((3, 4)), coarse(1, 2, 7, 9))
cases.record("adaptive max", nn.AdaptiveMaxPool2d((3, 4)), coarse(2, 2, 5, 3))
cases.record("global max", nn.AdaptiveMaxPool2d(1), coarse(2, 2, 3, 4))

cases.record("mean", nn.AvgPool2d(2), coarse(2, 2, 4, 5))
cases.record("padded mean", nn.AvgPool2d(3, 2, 1, ceil_mode=True), coarse(1, 2, 6, 5))
unpadded = nn.AvgPool3d((2, 3, 3), (1, 2, 3), 1, ceil_mode=True, count_include_pad=False)
cases.record("mean without padding", unpadded, coarse(1, 2, 2, 4, 5))
cases.record("adaptive mean", nn.AdaptiveAvgPool2d((3, 4)), coarse(2, 2, 5, 3))
cases.record("global mean", nn.AdaptiveAvgPool3d(1), coarse(2, 2, 2, 3, 2))

cases.record("nearest", nn.Upsample(scale_factor=2), coarse(1, 2, 2, 3))
cases.record("uneven nearest", nn.Upsample(scale_factor=(1.7, 0.6)), coarse(1, 2, 4, 6))
# Output 23 lies exactly on input 7, and rounding in f32 takes it to input 6.
cases.record("nearest to a size", lambda x: nn.Upsample(size=46)(x.float()).double(), coarse(1, 1, 14))
cases.record("linear", nn.Upsample(scale_factor=2.3, mode="linear"), coarse(2, 2, 5))
cases.record("bilinear", nn.Upsample(size=(7, 3), mode="bilinear"), coarse(1, 2, 3, 8))
cases.record("aligned", nn.Upsample(size=(5, 1), mode="bilinear", align_corners=True), coarse(1, 2, 3, 4))
trilinear = nn.Upsample(scale_factor=2, mode="trilinear", align_corners=True)
cases.record("trilinear", trilinear, coarse(1, 2, 1, 2, 3))
cases.record("shuffle", nn.PixelShuffle(2), coarse(1, 8, 2, 3))
cases.record("unshuffle", nn.PixelUnshuffle(2), coarse(1, 2, 4, 6))
cases.save(sys.argv[1])
