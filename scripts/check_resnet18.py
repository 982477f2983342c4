"""Checks that the `resnet18` example gives timm's logits to 1e-3. It needs PyTorch, timm and safetensors.

usage: check_resnet18.py [--model NAME_OR_FOLDER] [--keep FOLDER] target/release/examples/resnet18
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import load_file

TOLERANCE = 1e-3


def reference(name: str) -> torch.nn.Module:
    model: torch.nn.Module
    if Path(name).is_dir():
        model = timm.create_model("resnet18")
        model.load_state_dict(load_file(Path(name) / "model.safetensors"))
    else:
        model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    return model.eval()


def images() -> torch.Tensor:
    """Noise at three scales, so that each layer has something to respond to."""
    random = np.random.default_rng(0)
    noises = [torch.tensor(random.standard_normal((1, 3, side, side))).float() for side in (7, 32, 224)]
    return torch.cat([torch.nn.functional.interpolate(noise, 224, mode="bilinear") for noise in noises])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    parser.add_argument("--keep", type=Path, help="a folder for input.npy, timm.npy and warpline.npy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder: Path = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        batch = images()
        wanted = reference(options.model)(batch).numpy()
        np.save(folder / "input.npy", batch.numpy())
        np.save(folder / "timm.npy", wanted)
        command = [options.program.resolve(), folder / "input.npy", "--model", options.model]
        subprocess.run([*command, "--logits", folder / "warpline.npy"], check=True)
        found = np.load(folder / "warpline.npy")
    if found.shape != wanted.shape:
        sys.exit(f"the logits have the shape {found.shape}, and timm's have {wanted.shape}")
    distance = np.abs(found - wanted).max()
    print(f"the logits are at most {distance:.2e} from timm's; {TOLERANCE:.0e} is allowed")
    return 0 if distance <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
