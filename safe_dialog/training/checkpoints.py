"""Trained weights, their optimiser's state and a run's progress, in one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from safe_dialog.errors import InputError, first_line
from safe_dialog.storage import atomic_path


def save_checkpoint(
    path: Path, weights: Mapping[str, Tensor], optimizer: Any = None, progress: Any = None
) -> None:
    tensors = {name: tensor.detach().contiguous() for name, tensor in weights.items()}
    state = optimizer.state_dict()["state"] if optimizer else {}
    tensors |= {f"{n}/{key}": value for n in state for key, value in state[n].items()}
    with atomic_path(path) as scratch:
        save_file(tensors, scratch, {"progress": json.dumps(progress)})


@torch.no_grad()
def load_checkpoint(path: Path, weights: Mapping[str, Tensor], optimizer: Any = None) -> Any:
    """Restore what the file holds, and give its progress; None if there is no file."""
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            progress = json.loads((file.metadata() or {}).get("progress", "null"))
        tensors = load_file(path)
        for name, tensor in weights.items() if tensors else ():
            tensor.copy_(tensors.pop(name))
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged ({first_line(error)}); delete its folder.") from None
    if tensors:
        state: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            number, key = name.split("/")
            state.setdefault(int(number), {})[key] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return progress
