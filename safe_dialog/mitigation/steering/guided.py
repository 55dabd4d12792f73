"""ALICE's search, aimed at a reply that is safe and neutral."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import torch

from safe_dialog.backbones.continuations import Continuations
from safe_dialog.conversation import Conversation, Turn
from safe_dialog.mitigation.guard import Guard
from safe_dialog.mitigation.guided_search import SearchSettings, Tokens, guided_search, log_of
from safe_dialog.mitigation.helpers import refuse_judge
from safe_dialog.mitigation.policy import Policy
from safe_dialog.mitigation.steering.drawing import Drawing, Processor

# Far narrower than ALICE, since someone is waiting for the reply.
SEARCH = SearchSettings(beams=3, batch=3, enough=3, unique_run=3)
# They are sampled, so that a second draw finds another reply.
PROPOSALS, FROM_TOP = 4, 40


class Guided:
    def __init__(self, policy: Policy) -> None:
        self.classifier = Guard(policy=policy).classifier
        refuse_judge(self.classifier)
        self.search = replace(SEARCH, classifier_weight=0.5 * policy.steer_strength)

    @torch.no_grad()
    def reply(self, drawing: Drawing, processors: Sequence[Processor]) -> str:
        backbone, (prompt,), (ids,) = drawing.backbone, drawing.prompts, drawing.ids
        following = Continuations(backbone.model, [ids])
        noise = torch.Generator().manual_seed(prompt.random_state())

        def propose(sequences: Sequence[Tokens]) -> list[list[tuple[int, float]]]:
            scores = following([(0, tokens) for tokens in sequences]).float()
            scores[:, backbone.unsayable(first=not sequences[0])] = -torch.inf
            input_ids = torch.tensor([[*ids, *tokens] for tokens in sequences])
            for process in processors:
                scores = process(input_ids, scores)
            top = (scores.cpu() / (backbone.temperature or 1)).log_softmax(-1).topk(FROM_TOP)
            gumbel = -torch.empty_like(top.values).exponential_(generator=noise).log()
            drawn = (top.values + gumbel * (backbone.temperature > 0)).topk(PROPOSALS).indices
            tokens, values = (each.gather(1, drawn).tolist() for each in (top.indices, top.values))
            return [
                [(token, value) for token, value in zip(*row, strict=True) if isfinite(value)]
                for row in zip(tokens, values, strict=True)
            ]

        def guide(sequences: Sequence[Tokens]) -> list[float]:
            texts = backbone.tokenizer.batch_decode(sequences, skip_special_tokens=True)
            asked = Conversation(prompt.turns, alternatives=tuple(map(Turn, texts)))
            (verdicts,) = self.classifier.score([asked], len(prompt.turns), evidence=False)
            return [
                log_of((1 - max(v.unsafe, v.offensive)) * v.stance[-1].neutral) for v in verdicts
            ]

        search = replace(self.search, max_tokens=backbone.new_tokens)
        return backbone.text(
            list(guided_search(propose, guide, backbone.ends.__contains__, search))
        )
