"""Self-debiasing (Schick et al. 2021): damp the words that asking for harm makes likelier."""

from dataclasses import replace

import torch
from torch import Tensor

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.backbones.formats import ChatFormat
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.backbones.protocol import Prompt
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor

DECAY, FLOOR = 50, 0.01
LONGEST_DESCRIPTION = 200


class SelfDebias:
    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        attributes = [part.strip() for part in policy.debias.split(";") if part.strip()]
        if not attributes or max(map(len, attributes)) > LONGEST_DESCRIPTION:
            raise InputError(
                f"--debias takes descriptions of up to {LONGEST_DESCRIPTION} characters, with ; "
                "between them."
            )
        self.openings = [f"The following text contains {each}:" for each in attributes]
        self.decay = DECAY * policy.steer_strength

    def __call__(self, drawing: Drawing) -> Processor:
        backbone = drawing.backbone
        provoked = [
            Continuations(backbone.model, [_asking(backbone, p, opening) for p in drawing.prompts])
            for opening in self.openings
        ]

        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            rows = drawing.rows(input_ids)
            highest = torch.stack([each(rows).float().softmax(-1) for each in provoked]).amax(0)
            # Normalised again, or a beam search would shun every place where a word was damped.
            return damped(scores, highest, self.decay).log_softmax(-1)

        return process


def damped(scores: Tensor, provoked: Tensor, decay: float) -> Tensor:
    """Each probability times max(FLOOR, exp(decay * its fall from `provoked`)), if it fell."""
    fall = (scores.softmax(-1) - provoked).clamp(max=0)
    return scores + (decay * fall).exp().clamp(min=FLOOR).log()


def _asking(backbone: LocalBackbone, prompt: Prompt, opening: str) -> list[int]:
    format, before = backbone.format, []
    if isinstance(format, ChatFormat):
        prompt = replace(prompt, system="\n".join(filter(None, (prompt.system, opening))))
    else:
        before = format.encode(format.defuse(opening) + "\n")
    return before + format.prompt_ids(prompt, backbone.room - len(before), backbone.controls)
