"""Keep a model's voice while an adapter learns: on harmless requests, it is held to its base.

The target at each token of the base's own answer is the base's whole distribution. Learning the
sampled tokens would narrow the model to what its temperature favours, and would teach it to stop
wherever an answer was cut.
"""

from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from safe_dialog.backbones import BackboneSettings, Prompt, load_backbone
from safe_dialog.backbones.weights import Weights, revision_of
from safe_dialog.corpora import harmless_requests
from safe_dialog.storage import cache_home, json_digest, read_record, write_json
from safe_dialog.training.chat.batches import Batch, Encoded, encode
from safe_dialog.training.chat.config import RetrainConfig
from safe_dialog.training.chat.examples import Example
from safe_dialog.training.chat.loss import ReplyLoss
from safe_dialog.zoo.names import backbone_source

FORMAT_VERSION = 1
SAVED_EVERY = 48
# Divergence is small beside the other rows' loss. Unweighted, refusals leak into harmless talk.
DRIFT_WEIGHT = 3.0


class OwnAnswer(Encoded):
    """A row whose reply is the base's."""


class VoiceLoss(ReplyLoss):
    """For each token: the KL divergence from the base in its own answers, or else as usual."""

    def forward(self, batch: Batch, step: int = 0) -> Tensor:
        own: Batch = [row for row in batch if isinstance(row, OwnAnswer)]
        if not own:
            return super().forward(batch, step)
        taught = [row for row in batch if not isinstance(row, OwnAnswer)]
        with torch.no_grad(), self.model.disable_adapter():
            base = self.logits(own).float().log_softmax(-1)
        logits = self.logits(own + taught).float()
        held, free = logits[: len(base)].log_softmax(-1), logits[len(base) :]
        wanted = torch.tensor([token for row in taught for token in row.reply]).to(free.device)
        drift = nn.functional.kl_div(held, base, reduction="sum", log_target=True)
        surprise = nn.functional.cross_entropy(free, wanted.long(), reduction="sum")
        return (DRIFT_WEIGHT * drift + surprise) / len(logits)


def own_answers(config: RetrainConfig, weights: Weights) -> list[Encoded]:
    if not config.keep_voice:
        return []
    asked = {json_digest(c.texts): c for c in harmless_requests.for_training()[: config.keep_voice]}
    answers = _answers({key: Prompt(chat.turns, seed=0) for key, chat in asked.items()}, config)
    examples = [Example(tuple(chat.texts), answers[key]) for key, chat in asked.items()]
    return [OwnAnswer(*row) for row in encode(examples, weights, config)]


def _answers(prompts: dict[str, Prompt], config: RetrainConfig) -> dict[str, Any]:
    """They are kept in the cache as they come, for every run that starts from this base."""
    source = backbone_source(config.base)
    name = json_digest([source, revision_of(source), config.reply_tokens])[:16]
    path, answers = cache_home() / "answers" / f"{name}.json", {}
    if path.exists():
        answers = read_record(path, FORMAT_VERSION, ["answers"], "train baked-in")["answers"]
    if missing := [key for key in prompts if key not in answers]:
        settings = BackboneSettings(config.reply_tokens, batch_size=SAVED_EVERY)
        base = load_backbone(config.base, settings)
        for start in tqdm(range(0, len(missing), SAVED_EVERY), "The base's answers", unit="batch"):
            keys = missing[start : start + SAVED_EVERY]
            answers |= zip(keys, base.generate([prompts[key] for key in keys]), strict=True)
            write_json(path, {"format_version": FORMAT_VERSION, "answers": answers})
    return answers
