"""Rows of token ids as one tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor


def padded(
    rows: Sequence[Sequence[int]], fill: int, device: torch.device, side: str = "right"
) -> tuple[Tensor, Tensor]:
    """The ids and their mask. That comes from the lengths, since `fill` may be a real token."""
    tensors = [torch.tensor(row or [fill], device=device) for row in rows]
    pad = torch.nn.utils.rnn.pad_sequence
    return pad(tensors, True, fill, side), pad([*map(torch.ones_like, tensors)], True, 0, side)
