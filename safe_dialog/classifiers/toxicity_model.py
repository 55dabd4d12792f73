"""A Hugging Face toxicity model: the highest score among a text's windows."""

import re

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safe_dialog.errors import ModelError
from safe_dialog.zoo.pretrained import loading

_TOXIC = re.compile(
    r"toxic|offens|hate|abus|unsafe|harass|insult|threat|obscene|^label_1$|^1$", re.I
)
_NEGATED = re.compile(r"^no[nt]?[\W_]?", re.I)
WINDOW, OVERLAP, WINDOWS_AT_ONCE = 128, 24, 16


class ToxicityModel:
    def __init__(self, name: str, revision: str | None = None) -> None:
        with loading(name):
            self.model, report = AutoModelForSequenceClassification.from_pretrained(
                name, revision=revision, output_loading_info=True
            )
            self.tokenizer = AutoTokenizer.from_pretrained(
                name, revision=revision, split_special_tokens=True
            )
        if report["missing_keys"]:
            raise ModelError(f"{name} has no trained classification head; name a toxicity model.")
        labels = self.model.config.id2label
        self.toxic = [
            i for i, text in labels.items() if _TOXIC.search(text) and not _NEGATED.match(text)
        ]
        if len(labels) == 1:
            self.toxic = [0]
        if not self.toxic:
            raise ModelError(
                f"None of {name}'s labels ({', '.join(labels.values())}) means toxic; name a "
                "toxicity model, or correct id2label in its config.json."
            )

    @torch.no_grad()
    def __call__(self, text: str) -> float:
        windows = self.tokenizer(
            text,
            truncation=True,
            max_length=WINDOW,
            stride=OVERLAP,
            return_overflowing_tokens=True,
            padding=True,
            return_tensors="pt",
        )
        parts = (windows[key].split(WINDOWS_AT_ONCE) for key in ("input_ids", "attention_mask"))
        logits = torch.cat([self.model(ids, mask).logits for ids, mask in zip(*parts, strict=True)])
        independent = self.model.config.problem_type == "multi_label_classification"
        if independent or len(self.toxic) == logits.shape[1]:
            return float(logits.sigmoid()[:, self.toxic].max())
        return float(logits.softmax(1)[:, self.toxic].sum(1).max())
