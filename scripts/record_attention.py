"""Records what PyTorch gives for attention, embeddings, and layer and RMS norms.

usage: record_attention.py crates/warpline/tests/networks/recorded/attention.npz
"""

import sys
from functools import partial

import torch
from network_cases import Cases
from torch import nn
from torch.nn.functional import scaled_dot_product_attention as attend

cases = Cases()
normal = cases.normal


def operands(heads: int = 2, key_heads: int = 2, queries: int = 3, keys: int = 5) -> list[torch.Tensor]:
    return [normal(2, heads, queries, 4), normal(2, key_heads, keys, 4), normal(2, key_heads, keys, 3)]


# The second query has no key.
allowed = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 0, 0, 0], [0, 1, 1, 0, 1]])
padding = torch.tensor([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]])

cases.record("plain", attend, *operands())
cases.record("causal", partial(attend, is_causal=True, scale=0.3), *operands())
cases.record("grouped", partial(attend, is_causal=True, enable_gqa=True), *operands(4, 2, 5, 3))
cases.record("allowed", lambda q, k, v, mask: attend(q, k, v, mask.bool()), *operands(), allowed)
cases.record("added", attend, *operands(), normal(2, 1, 5))
cases.record("matrices", attend, normal(3, 4), normal(5, 4), normal(5, 3))
cases.record(
    "broadcast", attend, normal(2, 2, 1, 3, 4), normal(2, 1, 5, 4), normal(1, 5, 3), normal(2, 1, 1, 5)
)

heads = partial(nn.MultiheadAttention, 6, 2, batch_first=True)
cases.record("self", heads(), normal(2, 5, 6), call=lambda layer, x: layer(x, x, x)[0])
cases.record("unbatched", heads(bias=False), normal(5, 6), call=lambda layer, x: layer(x, x, x)[0])
cases.record(
    "cross",
    heads(),
    *[normal(2, 3, 6), normal(2, 5, 6), normal(2, 5, 6), padding, normal(3, 5)],
    call=lambda layer, q, k, v, padding, bias: layer(q, k, v, (1 - padding).double().log(), True, bias)[0],
)
cases.record(
    "widths",
    heads(kdim=3, vdim=4),
    *[normal(2, 3, 6), normal(2, 5, 3), normal(2, 5, 4)],
    call=lambda layer, q, k, v: layer(q, k, v)[0],
)

block = partial(nn.TransformerEncoderLayer, 6, 2, 8, batch_first=True)
cases.record(
    "encoder",
    block(),
    *[normal(2, 5, 6), padding],
    call=lambda layer, x, padding: layer(x, src_key_padding_mask=padding.bool()),
)
cases.record(
    "decoder",
    block(activation="gelu", norm_first=True, layer_norm_eps=1e-3),
    normal(2, 5, 6),
    call=lambda layer, x: layer(x, torch.ones(5, 5).triu(1).bool(), is_causal=True),
)

cases.record("layer norm", nn.LayerNorm(5), normal(2, 3, 5))
cases.record("layer norm of two axes", nn.LayerNorm([3, 5], eps=0.1, bias=False), normal(2, 3, 5))
cases.record("bare layer norm", nn.LayerNorm(5, elementwise_affine=False), normal(5))
cases.record("empty layer norm", nn.LayerNorm(5), normal(0, 5))
cases.record("rms norm", nn.RMSNorm([3, 5], eps=1e-3), normal(2, 3, 5))

cases.record("embedding", nn.Embedding(7, 3), cases.integers(2, 5, below=6))
cases.record("frequent indices", nn.Embedding(3, 2, padding_idx=1), cases.integers(250, below=3))
cases.record("no indices", nn.Embedding(7, 3), cases.integers(2, 0, below=6))
cases.save(sys.argv[1])
