"""Compares the `distilgpt2` example's tokens, logits and continuations with PyTorch's.

usage: check_distilgpt2.py EXAMPLE [NAME_OR_FOLDER]     a published model, against `transformers`
       check_distilgpt2.py EXAMPLE --random FOLDER      a seeded model of the same sizes, which it writes there

The second needs only PyTorch and NumPy, and no network. Its tokens are bytes.
"""

import importlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

TOLERANCE = 1e-3
NEW_TOKENS = 8
PROMPTS = [
    "The tallest mountain in the world is",
    "I'll say it's   3,141.59 --  isn't it?\n\n\tNaïve café, 東京 🙂 हिन्दी Ⅷ ½ 'Tis <|endoftext|> aaaaaaa  ",
]
END = "<|endoftext|>"

Encode = Callable[[str], list[int]]
Logits = Callable[[torch.Tensor], torch.Tensor]


def published(name: str) -> tuple[Encode, Logits]:
    transformers = importlib.import_module("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    return transformers.GPT2Tokenizer.from_pretrained(name).encode, lambda x: model(x[None]).logits[0]


def save_safetensors(tensors: dict[str, torch.Tensor], path: Path) -> None:
    header, start = {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [start, start + tensor.nbytes]}
        start += tensor.nbytes
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(tensor.numpy().tobytes() for tensor in tensors.values())


def seeded(folder: Path) -> tuple[Encode, Logits]:
    width, heads, layers, words, context = 768, 12, 6, 50257, 1024
    shapes: dict[str, tuple[int, ...]] = {"wte": (words, width), "wpe": (context, width), "ln_f": (width,)}
    for layer in range(layers):
        shapes |= {f"h.{layer}.ln_1": (width,), f"h.{layer}.ln_2": (width,)}
        shapes |= {f"h.{layer}.attn.c_attn": (width, 3 * width), f"h.{layer}.attn.c_proj": (width, width)}
        shapes |= {f"h.{layer}.mlp.c_fc": (width, 4 * width), f"h.{layer}.mlp.c_proj": (4 * width, width)}
    torch.manual_seed(0)
    tensors = {
        f"{name}.weight": 0.05 * torch.randn(shape) + ("ln_" in name) for name, shape in shapes.items()
    }
    tensors |= {
        f"{name}.bias": 0.05 * torch.randn(shape[-1]) for name, shape in shapes.items() if name[0] != "w"
    }

    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte): byte for byte in printable} | {
        chr(256 + at): byte for at, byte in enumerate(others)
    }
    config = {
        "n_embd": width,
        "n_head": heads,
        "n_layer": layers,
        "vocab_size": words,
        "n_positions": context,
    }
    folder.mkdir(parents=True)
    save_safetensors(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps(vocabulary | {END: words - 1}))
    (folder / "merges.txt").touch()

    def norm(name: str, x: torch.Tensor) -> torch.Tensor:
        return F.layer_norm(x, [width], tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def dense(name: str, x: torch.Tensor) -> torch.Tensor:
        return x @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def logits(tokens: torch.Tensor) -> torch.Tensor:
        x = tensors["wte.weight"][tokens] + tensors["wpe.weight"][: len(tokens)]
        for block in (f"h.{layer}" for layer in range(layers)):
            packed = dense(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x))
            query, key, value = packed.reshape(len(x), 3, heads, -1).permute(1, 2, 0, 3)
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + dense(f"{block}.attn.c_proj", attended.transpose(0, 1).flatten(1))
            hidden = dense(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x))
            x = x + dense(f"{block}.mlp.c_proj", F.gelu(hidden, approximate="tanh"))
        return norm("ln_f", x) @ tensors["wte.weight"].T

    return lambda text: [token for part in text.split(END) for token in (words - 1, *part.encode())][
        1:
    ], logits


def agrees(example: str, model: str, prompt: str, encode: Encode, logits: Logits) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/logits.npy"
        command = [example, prompt, "--model", model, "--tokens", str(NEW_TOKENS), "--logits", path]
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        print(run.stdout + run.stderr, end="")
        if run.returncode != 0:
            return False
        our_logits = np.load(path)
    our_tokens = json.loads(run.stderr.partition("tokens: ")[2].splitlines()[0])
    tokens = encode(prompt)
    wanted = logits(torch.tensor(tokens)).numpy()
    for _ in range(NEW_TOKENS):
        tokens.append(int(logits(torch.tensor(tokens))[-1].argmax()))
        if tokens[-1:] == encode(END):
            break
    if our_tokens != tokens:
        print(f"PyTorch has other tokens: {tokens}")
        return False
    difference = float(np.abs(our_logits - wanted).max())
    print(f"the tokens are PyTorch's, and the logits differ from its by at most {difference:.1e}\n")
    return difference <= TOLERANCE


def main() -> None:
    match sys.argv[1:]:
        case [example, "--random", model]:
            encode, logits = seeded(Path(model))
        case [example, *names] if len(names) <= 1 and not any(name.startswith("-") for name in sys.argv):
            model = names[0] if names else "distilbert/distilgpt2"
            encode, logits = published(model)
        case _:
            sys.exit(__doc__)
    with torch.no_grad():
        results = [agrees(example, model, prompt, encode, logits) for prompt in PROMPTS]
    sys.exit(0 if all(results) else f"the example disagrees with PyTorch; the tolerance is {TOLERANCE}")


if __name__ == "__main__":
    main()
