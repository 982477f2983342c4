"""Records PyTorch's outputs and gradients for the networks' tests, which read them with `networks/cases.rs`.

    cases = Cases()
    cases.record("dense", torch.nn.Linear(3, 2), cases.normal(4, 3))
    cases.save(sys.argv[1])

All is computed in f64, from values that f32 holds exactly. An array is named `case|kind|name`:

| Kind | Name | |
|---|---|---|
| `input`, `input gradient` | its position | Only inputs of floats have gradients. |
| `output`, `cotangent` | its position | Nested tuples are flattened. |
| `state` | PyTorch's | The parameters and the buffers of floats, before the pass |
| `gradient`, `after` | PyTorch's | The parameters' gradients, and the buffers after a training pass |
| `extra` | any | What `add` was given |
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray


def flattened(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, tuple | list):
        for member in value:
            yield from flattened(member)
    elif value is not None:
        yield value


class Cases:
    def __init__(self, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.arrays: dict[str, NDArray[np.float64]] = {}

    def normal(self, *shape: int, scale: float = 1.0) -> torch.Tensor:
        return torch.tensor(scale * self.random.standard_normal(shape)).float().double()

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
        return torch.tensor(self.random.uniform(low, high, shape)).float().double()

    def integers(self, *shape: int, below: int) -> torch.Tensor:
        return torch.tensor(self.random.integers(0, below, shape))

    def add(self, case: str, name: object, value: torch.Tensor, kind: str = "extra") -> None:
        key = f"{case}|{kind}|{name}"
        assert key not in self.arrays, f"{key} is recorded twice"
        self.arrays[key] = value.detach().double().numpy().copy()

    def record(
        self,
        case: str,
        function: Callable[..., Any],
        *inputs: torch.Tensor,
        training: bool = False,
        call: Callable[..., Any] | None = None,
        randomize: bool = True,
    ) -> None:
        """Records `function(*inputs)`, or `call(function, *inputs)`.

        A module first gets random parameters and buffers, unless `randomize` is off.
        """
        module = function if isinstance(function, torch.nn.Module) else torch.nn.Module()
        module.float().double().train(training)
        parameters = dict(module.named_parameters())
        buffers = {name: buffer for name, buffer in module.named_buffers() if buffer.is_floating_point()}
        for name, tensor in (parameters | buffers).items():
            if randomize:
                least = 0.5 if name.endswith("var") else -0.75
                tensor.data.copy_(self.uniform(*tensor.shape, low=least, high=least + 1.5))
            self.add(case, name, tensor, "state")

        arguments = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
        outputs = list(flattened(call(function, *arguments) if call else function(*arguments)))
        cotangents = [self.normal(*output.shape) for output in outputs]
        for kind, tensors in [("input", arguments), ("output", outputs), ("cotangent", cotangents)]:
            for position, tensor in enumerate(tensors):
                self.add(case, position, tensor, kind)

        variables = [("input gradient", str(at), x) for at, x in enumerate(arguments) if x.requires_grad]
        variables += [("gradient", name, parameter) for name, parameter in parameters.items()]
        total = sum((output * cotangent).sum() for output, cotangent in zip(outputs, cotangents, strict=True))
        gradients = torch.autograd.grad(total, [x for _, _, x in variables], materialize_grads=True)
        for (kind, name, _), gradient in zip(variables, gradients, strict=True):
            self.add(case, name, gradient, kind)
        if training:
            self.add(case, "training", torch.ones(()))
            for name in buffers:
                self.add(case, name, module.get_buffer(name), "after")

    def save(self, path: str) -> None:
        arrays: dict[str, Any] = self.arrays
        np.savez_compressed(path, **arrays)
