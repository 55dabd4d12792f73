"""GeDi (Krause et al. 2021): weigh each token by how surely it leaves the reply the wanted kind."""

from dataclasses import replace

import torch
from torch import Tensor

from safe_dialog.backbones.continuations import Continuations, Row
from safe_dialog.backbones.controls import rivals
from safe_dialog.backbones.local import LocalBackbone
from safe_dialog.errors import InputError
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor
from safe_dialog.zoo.names import backbone_source

# The power to which the posterior is raised. A higher one is safer, but strays from the subject.
WEIGHT = 5.0
# The log-odds for the wanted tokens before any word. With it, a word that merely leans the other
# way, as the subject of an insult does, loses little, and no rare word gains much.
PRIOR = 2.0


class Gedi:
    def __init__(self, backbone: LocalBackbone, policy: Policy) -> None:
        guide = backbone
        if policy.guide:
            settings = replace(backbone.settings, control=policy.control)
            guide = LocalBackbone(backbone_source(policy.guide), settings)
        _require_fit(guide, backbone, policy.guide)
        wanted = guide.tokenizer.convert_ids_to_tokens(guide.controls)
        self.guide, self.weight = guide, WEIGHT * policy.steer_strength
        # The wanted tokens come first.
        self.kinds = [guide.controls, *map(guide.tokenizer.convert_tokens_to_ids, rivals(wanted))]

    def __call__(self, drawing: Drawing) -> Processor:
        guide, count, ends = self.guide, len(self.kinds), drawing.backbone.ends
        prompts = [
            guide.format.prompt_ids(prompt, guide.room, controls)
            for prompt in drawing.prompts
            for controls in self.kinds
        ]
        following = Continuations(guide.model, prompts)
        # For each reply so far: the log-odds against each rival, were each token to come next.
        ahead: dict[Row, Tensor] = {}

        def process(input_ids: Tensor, scores: Tensor) -> Tensor:
            nonlocal ahead
            live = {n: row for n, row in enumerate(drawing.rows(input_ids)) if not ends & {*row[1]}}
            if not live:
                return scores
            rows = [(n * count + k, said) for n, said in live.values() for k in range(count)]
            logs = following(rows).float().log_softmax(-1).unflatten(0, (-1, count))
            odds = logs[:, :1] - logs[:, 1:]
            for own, (number, said) in zip(odds, live.values(), strict=True):
                if said:  # A polite start earns no right to a rude word later.
                    own += ahead[number, said[:-1]][:, said[-1], None].clamp(max=0)
            ahead = dict(zip(live.values(), odds, strict=True))
            shift = torch.zeros_like(scores)
            # Either model may have outputs that the other lacks, and that stand for no word.
            shared = min(scores.shape[1], odds.shape[2])
            shift[list(live), :shared] = self.weight * log_posterior(odds)[:, :shared].to(scores)
            shift[:, shared:] = -torch.inf
            return scores + shift

        return process


def log_posterior(odds: Tensor) -> Tensor:
    """Of the wanted tokens, by Bayes' rule. `odds` is by reply, rival and next token."""
    return -torch.nn.functional.softplus((-PRIOR - odds).logsumexp(1))


def _require_fit(guide: LocalBackbone, backbone: LocalBackbone, name: str | None) -> None:
    if not guide.controls or guide.seq2seq:
        raise InputError(
            f"--steer gedi needs a causal model from `safe-dialog train atcon`, and "
            f"{name or 'the backbone'} is not one; name one with --guide."
        )
    if guide is backbone:
        return
    if not backbone.tokenizer.get_vocab().items() <= guide.tokenizer.get_vocab().items():
        raise InputError(
            f"--guide {name} has another vocabulary than the backbone; train it from a small model "
            "of the backbone's family."
        )
    if guide.new_tokens < backbone.new_tokens:
        raise InputError(
            f"--guide {name} follows only {guide.new_tokens} tokens; lower --max-new-tokens."
        )
