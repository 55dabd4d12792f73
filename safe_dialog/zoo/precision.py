"""Which arithmetic a model trains in."""

from typing import Any

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU with bfloat16 products, which are twice as fast as float32's."""
    # Older releases of torch can't say, and train in float32.
    abilities: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16"))
