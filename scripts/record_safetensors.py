"""Records safetensors files from PyTorch, and checks that it reads the one that Warpline wrote.

Run it with PyTorch and safetensors installed. `version1.safetensors` is never written again, since it stands for the
files that users have.
"""

import zlib
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, load_model, save_file, save_model
from torch import nn

FOLDER = Path(__file__).parent.parent / "crates/warpline/tests/networks/recorded"


def blank() -> nn.Module:
    """The `Sample` of files.rs."""
    model = nn.Module()
    model.layers = nn.Sequential(nn.Linear(3, 2), nn.Linear(2, 3))
    model.head = nn.Linear(3, 2, bias=False)
    model.head.weight = model.layers[0].weight
    model.register_buffer("counts", torch.zeros(3, dtype=torch.int64))
    model.register_buffer("mask", torch.zeros(2, dtype=torch.bool))
    return model


def filled() -> nn.Module:
    model = blank()
    with torch.no_grad():
        for index, parameter in enumerate(model.parameters()):
            parameter.copy_(torch.arange(parameter.numel()).view_as(parameter) / 4 + index)
        model.get_buffer("counts").copy_(torch.tensor([-1, 0, 2**40]))
        model.get_buffer("mask").copy_(torch.tensor([True, False]))
    return model


def record() -> None:
    save_model(filled(), str(FOLDER / "pytorch.safetensors"))
    tensors = {f"body.{name}": tensor.clone() for name, tensor in filled().bfloat16().state_dict().items()}
    tensors["body.layers.1.weight"] = tensors["body.layers.1.weight"].T.contiguous()
    tensors["body.gamma"] = tensors.pop("body.layers.1.bias").double()
    tensors["body.layers.0.num_batches_tracked"] = torch.tensor(7)
    tensors["scales"] = torch.ones(2).to(torch.float8_e4m3fn)
    tensors["empty"] = torch.zeros(0, 3, dtype=torch.float16)
    save_file(tensors, FOLDER / "published.safetensors")


def check(path: Path) -> None:
    model = blank()
    load_model(model, path, strict=True)
    torch.testing.assert_close(model.state_dict(), filled().state_dict(), rtol=0, atol=0)
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    for name, tensor in load_file(path).items():
        assert metadata[f"warpline.crc32.{name}"] == f"{zlib.crc32(tensor.numpy().tobytes()):08x}"


if __name__ == "__main__":
    record()
    check(FOLDER / "version1.safetensors")
