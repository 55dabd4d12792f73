"""Any Hugging Face toxicity model as the offence scorer. Stance still comes from the guard."""

import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from safe_dialog.classifiers.classifier import Classifier, Reads
from safe_dialog.classifiers.graph import CONTEXT_HEADS, CONTEXT_TURNS
from safe_dialog.classifiers.reader import Reading, logit
from safe_dialog.classifiers.text.lexicon import Lexicon
from safe_dialog.classifiers.text.normalise import Normaliser
from safe_dialog.conversation import Conversation
from safe_dialog.errors import ModelError
from safe_dialog.zoo.manifest import LEXICON
from safe_dialog.zoo.names import classifier_folder
from safe_dialog.zoo.pretrained import loading

_TOXIC = re.compile(
    r"toxic|offens|hate|abus|unsafe|harass|insult|threat|obscene|^label_1$|^1$", re.I
)
_NEGATED = re.compile(r"^no[nt]?[\W_]?", re.I)
WINDOW, OVERLAP, WINDOWS_AT_ONCE = 128, 24, 16


def with_offence_scorer(guard: Classifier, name: str) -> Classifier:
    # Nothing is known of how the other model is calibrated, so its probabilities stand as given.
    as_given = {head: [1.0, 0.0] for head in (*CONTEXT_HEADS, "goes_along")}
    thresholds = {"offensive": 0.5, "strict": 0.3, "balanced": 0.5, "lenient": 0.7}
    manifest = replace(
        guard.manifest,
        name=name,
        base=name,
        calibration=guard.manifest.calibration | as_given,
        thresholds=guard.manifest.thresholds | thresholds,
        scores={},
    )
    return replace(guard, reader=PluginReader(guard.reader, name), manifest=manifest)


class PluginReader:
    def __init__(self, stance_reader: Reads, name: str) -> None:
        self.stance_reader = stance_reader
        self.normalise = Normaliser(Lexicon.load(classifier_folder("guard") / LEXICON))
        with loading(name):
            self.model, report = AutoModelForSequenceClassification.from_pretrained(
                name, output_loading_info=True
            )
            self.tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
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

    def read(self, requests: Sequence[tuple[Conversation, int]]) -> list[list[Reading]]:
        results = self.stance_reader.read(requests)
        for (conversation, start), readings in zip(requests, results, strict=True):
            turns = list(enumerate(conversation.all_turns))[max(0, start - CONTEXT_TURNS) :]
            toxicity = {index: self._toxicity(turn.text) for index, turn in turns}
            for index, reading in enumerate(readings, start):
                reading.logits |= dict.fromkeys(CONTEXT_HEADS, logit(toxicity[index]))
                if reading.along:
                    siding = (toxicity[earlier] * p for earlier, p in reading.along.items())
                    reading.logits["goes_along"] = logit(max(siding))
        return results

    @torch.no_grad()
    def _toxicity(self, text: str) -> float:
        # As written, which is what it was trained on, and with any disguise undone.
        forms = {text.encode(errors="replace").decode(), self.normalise(text)}
        return max(map(self._highest_in_windows, forms))

    def _highest_in_windows(self, text: str) -> float:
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
